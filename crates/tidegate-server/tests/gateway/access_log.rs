//! The access log.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};
use tidegate_testkit::{Client, Signal, Tidegate, Upstream, eventually};

use crate::support::{BINARY, Raw, gateway, holding, logged, status};

const LOGGED: &str = "access_log: access.log
rules: [{ name: api, key: header.x-api-key, limit: 2/hour }]";

fn lines(node: &Tidegate, name: &str) -> Vec<Value> {
    let text = fs::read_to_string(node.directory().join(name)).unwrap();
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[tokio::test]
async fn it_holds_no_secrets_and_replays_to_the_same_decisions() {
    let upstream = Upstream::ok();
    let mut node = gateway(&upstream, LOGGED);
    for key in ["secret-a", "secret-a", "secret-b", "secret-a"] {
        let call = Client::new().get(node.proxy_url("/orders?token=secret-c"));
        call.header("x-api-key", key).header("host", "api.test").send().await;
    }
    assert!(node.stop().success());

    let lines = lines(&node, "access.log");
    assert!(!json!(lines).to_string().contains("secret"));
    let fields =
        |line: &Value, names: &[&str]| names.iter().map(|it| line[it].clone()).collect::<Value>();
    assert_eq!(
        fields(&lines[0], &["ip", "method", "host", "path", "status", "bytes", "upstream"]),
        json!(["127.0.0.1", "GET", "api.test", "/orders", 200, 2, upstream.url()])
    );
    assert_eq!(
        fields(&lines[3], &["status", "error", "rule"]),
        json!([429, "rate_limit_exceeded", "api"])
    );

    let replay = Command::new(BINARY)
        .args(["replay", "--json", "--config", "tidegate.yaml", "access.log"])
        .current_dir(node.directory())
        .output()
        .unwrap();
    let report: Value =
        serde_json::from_slice(&replay.stdout).unwrap_or_else(|_| panic!("{replay:?}"));
    assert_eq!(fields(&report, &["requests", "allowed", "denied", "skipped"]), json!([4, 3, 1, 0]));
}

#[tokio::test]
async fn it_is_reopened_on_sighup_and_records_a_client_that_left() {
    let (upstream, _permits) = holding();
    let node = gateway(&upstream, LOGGED);
    status(&node, "/before").await;
    fs::rename(node.directory().join("access.log"), node.directory().join("access.log.1")).unwrap();
    node.signal(Signal::HUP);
    logged(&node, "reloaded", 1).await;

    let mut client = Raw::open(node.proxy).await;
    client.send("GET /held HTTP/1.1\r\nhost: api\r\n\r\n").await;
    eventually("the request to arrive", async || upstream.hits() == 2).await;
    drop(client);
    eventually("its line", async || !lines(&node, "access.log").is_empty()).await;
    assert_eq!(lines(&node, "access.log")[0]["status"], 499);
    assert_eq!(lines(&node, "access.log.1")[0]["path"], "/before");
}
