use serde_json::json;
use tidegate_testkit::eventually;

use crate::support::{Node, RULES, column, start};

#[tokio::test]
async fn bans_are_added_listed_and_lifted() {
    let node = start(RULES);
    let address =
        json!({"attribute": "ip", "value": "192.0.2.1", "for": "1h", "reason": "scraping"});
    node.ok("POST", "/v1/bans", address).await;
    let key =
        node.ok("POST", "/v1/bans", json!({"rule": "api", "client": "k1", "for": "1h"})).await;
    assert_eq!(node.request("k2").await, 429);
    let listed = node.get("/v1/bans").await;
    assert_eq!(column(&listed["bans"], "address"), json!([null, "192.0.2.1"]));
    assert_eq!(node.get("/v1/bans?limit=1").await, json!({"total": 2, "bans": [key]}));

    node.ok("DELETE", "/v1/bans?client=192.0.2.1", "").await;
    assert_eq!((node.request("k2").await, node.request("k1").await), (200, 429));
    node.ok("DELETE", &format!("/v1/bans?client={}", key["id"].as_str().unwrap()), "").await;
    assert_eq!(node.request("k1").await, 200);
    node.refuses(("DELETE", "/v1/bans?client=k1"), "", 404, "not banned").await;
}

#[tokio::test]
async fn a_ban_needs_no_rule_that_counts_by_its_attribute_and_ends_by_itself() {
    let node = start(RULES);
    let request = json!({"attributes": {"ip": "192.0.2.1", "user": "sam"}});
    let ban = |lasts: &str| json!({"attribute": "user", "value": "sam", "for": lasts});
    node.ok("POST", "/v1/bans", ban("1h")).await;
    assert_eq!(node.check(request.clone()).await.status, 429);
    assert_eq!(node.get("/v1/usage?client=sam").await["blocked"], true);
    node.ok("POST", "/v1/bans", ban("50ms")).await;
    eventually("the ban to end", async || node.check(request.clone()).await.status == 200).await;
    assert_eq!(node.get("/v1/bans").await["total"], 0);
}

#[tokio::test]
async fn after_a_reset_a_client_has_to_earn_its_ban_anew() {
    let rule = "{ name: api, key: header.x-api-key, limit: 1/30d, ban: { after: 3/30d, for: 1h } }";
    let node = start(&format!("rules: [{rule}]"));
    eventually("a ban", async || {
        node.request("k1").await;
        node.get("/v1/bans").await["total"] == 1
    })
    .await;
    assert_eq!(column(&node.get("/v1/usage?client=k1").await["bans"], "rule"), json!(["api"]));

    node.ok("DELETE", "/v1/usage?client=k1", "").await;
    assert_eq!((node.request("k1").await, node.request("k1").await), (200, 429));
    assert_eq!(node.get("/v1/bans").await["total"], 0);
}

#[tokio::test]
async fn an_invalid_ban_is_refused() {
    let node = start(RULES);
    for (body, reason) in [
        (r#"{"attribute":"ip","value":"192.0.2.1"}"#, "missing field `for`"),
        (r#"{"attribute":"ip","value":"192.0.2.0/24","for":"1h"}"#, "ranges go in `block`"),
        (r#"{"attribute":"param.id","value":"7","for":"1h"}"#, "one rule's path"),
        (r#"{"attribute":"x-api-key","value":"k1","for":"1h"}"#, "mean `header.x-api-key`"),
        (r#"{"attribute":"header.x-api-kye","value":"k1","for":"1h"}"#, "mean `header.x-api-key`"),
        (r#"{"value":"k1","for":"1h"}"#, "name the client"),
    ] {
        node.refuses(("POST", "/v1/bans"), body, 400, reason).await;
    }
    assert_eq!(node.get("/v1/bans").await["total"], 0);
}
