//! examples/saas.yaml.

use serde_json::json;
use tidegate_testkit::{Client, Upstream, eventually};

use crate::fleet::{Fleet, Store, admitted};

pub(crate) async fn customers_get_the_limits_of_their_plan(store: Store) {
    let api = Upstream::ok();
    let fleet = Fleet::example(store, &api, "saas.yaml");
    let client = Client::new();
    let call = |key: &str, path| client.get(fleet.url(path)).header("x-api-key", key);

    let records = [
        ("k1", json!({ "tier": "pro", "account": "acme" })),
        ("k2", json!({ "tier": "pro", "account": "acme" })),
        ("k3", json!({ "tier": "partner" })),
    ];
    for (key, record) in records {
        let url = fleet.nodes[0].admin_url(&format!("/v1/clients/header.x-api-key/{key}"));
        assert!(client.put(url).json(record).send().await.status < 300);
    }
    let last = fleet.nodes.last().unwrap().admin_url("/v1/clients/header.x-api-key/k3");
    eventually("the records to spread", async || client.get(&last).send().await.status == 200)
        .await;

    for key in ["k1", "k2", "k3"] {
        assert_eq!(admitted(70, || call(key, "/v1/orders")).await, 70, "{key}");
    }
    let reply = call("k1", "/v1/orders").send().await;
    assert_eq!(reply.number("x-ratelimit-limit"), 1_000);
    let acme = json!(["account", "acme"]);
    // Asked by name, the rule knows of no API key, and so of no tier.
    assert_eq!(fleet.remaining("monthly", acme).await, 10_000 - 141);

    let free = || call("unknown", "/v1/orders").header("origin", "https://app.example.com");
    assert_eq!(admitted(60, free).await, 60);
    let refusal = loop {
        match free().send().await {
            reply if reply.status == 200 => assert!(api.hits() < 300, "the free plan has no limit"),
            reply => break reply,
        }
    };
    assert_eq!((refusal.status, refusal.json()["rule"].as_str()), (429, Some("api")));
    assert_eq!(refusal.header("access-control-allow-origin"), Some("https://app.example.com"));
    assert!(refusal.header("access-control-expose-headers").unwrap().contains("Retry-After"));
    let elsewhere = call("unknown", "/v1/orders").header("origin", "https://other.example");
    assert_eq!(elsewhere.send().await.header("access-control-allow-origin"), None);
    assert_eq!(admitted(5, || call("unknown", "/v1/health")).await, 5);
}
