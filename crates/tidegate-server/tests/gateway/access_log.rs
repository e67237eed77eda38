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

fn replayed(node: &Tidegate) -> Value {
    let replay = Command::new(BINARY)
        .args(["replay", "--json", "--config", "tidegate.yaml", "access.log"])
        .current_dir(node.directory())
        .output()
        .unwrap();
    serde_json::from_slice(&replay.stdout).unwrap_or_else(|_| panic!("{replay:?}"))
}

#[tokio::test]
async fn it_holds_no_secrets_and_replays_to_the_same_decisions() {
    let upstream = Upstream::ok();
    let mut node = gateway(&upstream, LOGGED);
    for key in ["secret-a", "secret-a", "secret-b", "secret-a"] {
        let call = Client::new().get(node.proxy_url("/orders?token=secret-c"));
        call.header("x-api-key", key).header("host", "API.test:8443").send().await;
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

    let report = replayed(&node);
    assert_eq!(fields(&report, &["requests", "allowed", "denied", "skipped"]), json!([4, 3, 1, 0]));
}

#[tokio::test]
async fn a_client_in_the_path_is_logged_as_its_digest() {
    let upstream = Upstream::ok();
    let mut node = gateway(
        &upstream,
        "access_log: access.log
rules:
  - name: hooks
    match: { method: GET, path: '/hooks/t-{token}/**' }
    except: { path: /hooks/t-public }
    key: param.token
    ignore_case: true
    limit: 1/hour
  - { name: all, match: { path: '/hooks/t-{id}/a' }, key: param.id, limit: 9/hour }",
    );
    for (path, expected) in [
        ("/hooks/t-secret1/a", 200),
        ("/hooks//t-S%65cret1/b%3F", 429),
        ("/hooks/t-secret2/b", 200),
        ("/hooks/t-public", 200),
    ] {
        assert_eq!(status(&node, path).await, expected, "{path}");
    }
    Client::new().post(node.proxy_url("/hooks/t-secret2/b")).send().await;
    assert!(node.stop().success());

    let lines = lines(&node, "access.log");
    assert!(!json!(lines).to_string().contains("cret"), "{lines:?}");
    let refused = lines.iter().find(|line| line["status"] == 429).unwrap();
    let parts: Vec<_> = refused["path"].as_str().unwrap().split(['/', '-']).collect();
    assert!(matches!(parts[..], ["", "hooks", "t", id, "b%3F"] if id.len() == 24), "{parts:?}");
    assert!(lines.iter().any(|line| line["path"] == "/hooks/t-public"));
}

#[tokio::test]
async fn clients_in_the_path_are_told_apart_by_a_replay() {
    let upstream = Upstream::ok();
    let rule = "name: users, match: { path: '/users/{id}' }, key: param.id, limit: 1/hour";
    let mut node = gateway(&upstream, &format!("access_log: access.log\nrules: [{{ {rule} }}]"));
    for path in ["/users/ann", "/users/bob", "/users/%61nn/"] {
        status(&node, path).await;
    }
    assert!(node.stop().success());
    let report = replayed(&node);
    assert_eq!([&report["allowed"], &report["denied"]], [2, 1]);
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
