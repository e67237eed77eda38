use serde_json::json;
use tidegate_testkit::eventually;

use crate::support::{Node, RULES, api_limit, column, start};

#[tokio::test]
async fn a_rule_is_disabled_shadowed_or_enabled_for_a_time() {
    let node = start(&format!("{RULES}  - {{ name: trial, limit: 0/day, shadow: true }}"));
    let switch = async |rule: &str, state: &str, lasts: &str| {
        let path = format!("/v1/rules/{rule}/switch");
        node.ok("PUT", &path, json!({"state": state, "for": lasts})).await
    };
    let remaining = async || node.get("/v1/usage?rule=api&client=k1").await["remaining"].clone();

    switch("api", "disabled", "1h").await;
    assert_eq!((node.request("k1").await, remaining().await), (200, json!(3)));
    switch("api", "shadow", "1h").await;
    for _ in 0..4 {
        assert_eq!(node.request("k1").await, 200);
    }
    assert_eq!(remaining().await, 0);
    let states = column(&node.get("/v1/rules").await["rules"], "state");
    assert_eq!(states, json!(["enabled", "shadow", "enabled", "shadow"]));
    node.ok("DELETE", "/v1/rules/api/switch", "").await;
    assert_eq!(node.request("k1").await, 429);

    assert!(switch("trial", "enabled", "1h").await["switched_until"].is_u64());
    assert_eq!(node.request("k2").await, 429);
    switch("trial", "enabled", "50ms").await;
    eventually("the switch to end", async || node.request("k2").await == 200).await;
}

#[tokio::test]
async fn rules_are_published_and_rolled_back_without_losing_usage() {
    let node = start(&format!("rules_from: store{RULES}"));
    node.request("k1").await;
    assert_eq!(node.get("/v1/rules").await["source"], "file");
    assert_eq!(node.publish(0, &api_limit(10)).await.json()["version"], 1);
    node.ok("PUT", "/v1/rules?base_version=1&comment=sale", api_limit(20)).await;
    assert_eq!(node.get("/v1/usage?rule=api&client=k1").await["remaining"], 19);

    let rollback = ("POST", "/v1/rules/rollback");
    node.refuses(rollback, r#"{"to":1,"base_version":1}"#, 409, "at version 2").await;
    node.refuses(rollback, r#"{"to":9,"base_version":2}"#, 404, "not in the history").await;
    node.ok(rollback.0, rollback.1, json!({"to": 1, "base_version": 2})).await;
    assert_eq!(node.limit_of("k1").await, 10);
    let history = node.get("/v1/rules/history").await;
    assert_eq!(column(&history["versions"], "comment"), json!(["back to version 1", "sale", null]));

    // A reload of the file leaves the published rules in force.
    node.rewrite(&format!("rules_from: store\n{}", api_limit(99)));
    let reloads = async || node.metric(r#"tidegate_reloads_total{outcome="applied"}"#).await;
    eventually("the reload", async || reloads().await == Some(1.0)).await;
    assert_eq!(node.limit_of("k1").await, 10);
    node.rewrite(&api_limit(99));
    eventually("the file's own rules", async || node.limit_of("k1").await == 99).await;
    assert_eq!(node.get("/v1/rules").await["source"], "file");
}

#[tokio::test]
async fn an_invalid_rule_set_is_refused_whole() {
    let node = start(&format!("rules_from: store{RULES}"));
    let publish = ("PUT", "/v1/rules?base_version=0");
    for (rules, reason) in [
        (format!("{}  - {{ name: b, limt: 1/s }}", api_limit(9)), "limit"),
        (format!("{}  - {{ name: api, limit: 1/s }}", api_limit(9)), "api"),
        (format!("{}  - {{ name: b, limit: 1/s, store: far }}", api_limit(9)), "far"),
        (format!("upstream: http://127.0.0.1:9\n{}", api_limit(9)), "upstream"),
        (String::new(), "empty"),
    ] {
        node.refuses(publish, &rules, 400, reason).await;
    }
    node.refuses(("PUT", "/v1/rules"), &api_limit(9), 400, "base_version").await;
    assert_eq!(
        (node.limit_of("k1").await, &node.get("/v1/rules").await["version"]),
        (json!(3), &json!(0))
    );
    start(RULES).refuses(publish, &api_limit(9), 400, "rules_from: store").await;
}
