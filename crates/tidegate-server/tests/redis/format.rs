//! A store written in format version 1 must keep its meaning.
//!
//! The fixture is what a node wrote, as Redis commands. Its counters' times were moved to the year
//! 2100 so that it does not age: a node takes that for a clock that was set back, and keeps the usage.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;

use serde_json::json;
use tidegate_testkit::redis::Redis;
use tidegate_testkit::{Client, Tidegate, eventually};

use crate::{BINARY, check};

fn fixture(name: &str) -> String {
    fs::read_to_string(format!("{}/tests/redis/fixtures/{name}", env!("CARGO_MANIFEST_DIR")))
        .unwrap()
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_node_opens_version_1() {
    let redis = Redis::start();
    let (mut socket, mut replies) = (TcpStream::connect(redis.address()).unwrap(), String::new());
    writeln!(socket, "{}QUIT", fixture("version-1.redis")).unwrap();
    socket.read_to_string(&mut replies).unwrap();
    assert!(!replies.contains('-'), "{replies}");

    let store = format!("store: {{ url: '{}', timeout: 10s }}\n", redis.url());
    let node = Tidegate::start(BINARY, &(store + &fixture("version-1.yaml")));
    for (rule, client, remaining) in [
        ("token_bucket", "ann", 4997),
        ("token_bucket", "bob", 4995),
        ("token_bucket", "cy", 3000),
        ("token_bucket", "stranger", 5000),
        ("leaky_bucket", "ann", 0),
        ("fixed_window", "ann", 7),
        ("sliding_window", "ann", 7),
        ("sliding_log", "bob", 5),
        ("quota", "cy", 3000),
        ("slots", "bob", 8),
    ] {
        let look = check(&node, &json!({ "rule": rule, "client": client, "cost": 0 })).await;
        assert_eq!(look.json()["remaining"], remaining, "{rule}, {client}");
    }

    let record = async || Client::new().get(node.admin_url("/v1/clients/user/dee")).send().await;
    eventually("the client's record", async || record().await.status == 200).await;
    let look = check(&node, &json!({ "rule": "quota", "client": "dee", "cost": 0 })).await;
    assert_eq!(look.json()["limit"], 77);
}
