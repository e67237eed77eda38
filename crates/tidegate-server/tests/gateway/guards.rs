//! Who may use the listeners that can spend and grant allowance.

use tidegate_testkit::{Call, Client, Tidegate, eventually};

use crate::support::{BINARY, GET, Raw};

const RULES: &str = "rules: [{ name: api, key: user, limit: 1000/second }]";

fn calls(node: &Tidegate) -> [Call; 2] {
    let check = Client::new().post(node.check_url("/v1/check"));
    [check.json(r#"{"rule":"api","client":"sam"}"#), Client::new().get(node.admin_url("/v1/bans"))]
}

async fn statuses(node: &Tidegate, name: &str, value: &str) -> [u16; 2] {
    let [check, admin] = calls(node).map(|call| call.header(name, value).send());
    [check.await.status, admin.await.status]
}

#[test]
fn off_loopback_they_do_not_start_unguarded() {
    for listener in ["check", "admin"] {
        let mut node =
            Tidegate::builder(BINARY).spawn(&format!("listen: {{ {listener}: '0.0.0.0:0' }}"));
        assert!(!node.process.wait().success());
        assert!(node.logs().contains("add a `token`"), "{}", node.logs());
    }
}

#[tokio::test]
async fn a_token_is_required_except_for_health_and_a_withdrawn_one_stops_working() {
    let with_token = |token| {
        let listener = |name| format!("{name}: {{ address: '{{{name}}}', token: {token} }}");
        format!("{RULES}\nlisten: {{ {}, {} }}", listener("check"), listener("admin"))
    };
    let node = Tidegate::start(BINARY, &with_token("first-secret"));
    assert_eq!(statuses(&node, "accept", "*/*").await, [401; 2]);
    assert_eq!(statuses(&node, "authorization", "Bearer first").await, [401; 2]);
    assert_eq!(statuses(&node, "authorization", "bearer first-secret").await, [200; 2]);
    for path in ["/healthz", "/readyz", "/metrics"] {
        assert_eq!(Client::new().get(node.admin_url(path)).send().await.status, 200);
    }
    node.rewrite(&with_token("second-secret"));
    let with = async |token| statuses(&node, "x-tidegate-token", token).await;
    eventually("the new token", async || with("second-secret").await == [200; 2]).await;
    assert_eq!(with("first-secret").await, [401; 2]);
    assert!(!node.logs().contains("-secret"));
}

#[tokio::test]
async fn on_loopback_another_sites_page_is_refused() {
    let node = Tidegate::start(BINARY, RULES);
    assert_eq!(statuses(&node, "host", "localhost:8081").await, [200; 2]);
    assert_eq!(statuses(&node, "host", "rebound.example").await, [403; 2]);
    assert_eq!(statuses(&node, "origin", "https://other.example").await, [403; 2]);
    assert_eq!(statuses(&node, "origin", "null").await, [403; 2]);
    assert_eq!(statuses(&node, "sec-fetch-site", "cross-site").await, [403; 2]);
}

#[tokio::test]
async fn an_allow_list_keeps_others_from_connecting() {
    let listen = "listen: { admin: off, check: { address: '{check}', allow: [127.0.0.2] } }";
    let node = Tidegate::start(BINARY, listen);
    for (host, is_answered) in [(2, true), (3, false)] {
        let answer = Raw::open_from(host, node.check).await.send(GET).await.status().await;
        assert_eq!(answer.is_some(), is_answered);
    }
}
