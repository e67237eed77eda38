use serde_json::json;
use tidegate_testkit::eventually;

use crate::support::{Node, RULES, start};

const K1: &str = "/v1/clients/header.x-api-key/k1";

#[tokio::test]
async fn a_record_changes_the_limit_and_keeps_the_usage() {
    let node = start(RULES);
    node.request("k1").await;
    node.set_record("k1", json!({"tier": "pro"})).await;
    assert_eq!(node.get("/v1/usage?rule=api&client=k1").await["remaining"], 49);
    node.set_record("k1", json!({"tier": "pro", "limits": {"api": "70/30d"}})).await;
    assert_eq!((node.limit_of("k1").await, node.limit_of("k2").await), (json!(70), json!(3)));

    // What a GET shows can be edited and sent back.
    let mut record = node.get(K1).await;
    record["limits"] = json!({});
    node.set_record("k1", record).await;
    assert_eq!(node.limit_of("k1").await, 50);

    node.delete_record("k1").await;
    assert_eq!(node.limit_of("k1").await, 3);
    node.refuses(("GET", K1), "", 404, "no such record").await;
    node.refuses(("DELETE", K1), "", 404, "no such record").await;
}

#[tokio::test]
async fn an_upgrade_within_a_quota_s_period_keeps_what_was_used() {
    let mut node = start(RULES);
    node.check(json!({"rule": "yearly", "client": "k1", "cost": 500})).await;
    assert_eq!(node.request("k1").await, 429);
    node.set_record("k1", json!({"limits": {"yearly": "2000/year"}})).await;
    assert_eq!(node.request("k1").await, 200);
    assert!(node.stop().success());
    node.restart();
    assert_eq!(node.get("/v1/usage?rule=yearly&client=k1").await["remaining"], 1_499);
}

#[tokio::test]
async fn a_temporary_record_lies_over_the_lasting_one() {
    let node = start(RULES);
    let lasting = node.set_record("k1", json!({"tier": "pro", "label": "Acme"})).await;
    let boost = |lasts: &str| json!({"limits": {"api": "900/30d"}, "expires_in": lasts});
    let shown = node.set_record("k1", boost("1h")).await;
    assert_eq!((&shown["label"], &shown["lasting"]), (&json!("Acme"), &lasting));
    assert_eq!(node.limit_of("k1").await, 900);
    node.ok("DELETE", &format!("{K1}?temporary=true"), "").await;
    assert_eq!(node.get(K1).await, lasting);

    node.set_record("k1", boost("100ms")).await;
    eventually("the boost to end", async || node.limit_of("k1").await == 50).await;
    assert_eq!(node.get(K1).await, lasting);
}

#[tokio::test]
async fn a_temporary_tier_lies_over_lasting_limits_where_a_rule_has_that_tier() {
    let node = start(RULES);
    node.set_record("k1", json!({"limits": {"api": "7/30d", "yearly": "2000/year"}})).await;
    node.set_record("k1", json!({"tier": "pro", "expires_in": "1h"})).await;
    assert_eq!(node.limit_of("k1").await, 50);
    assert_eq!(node.get("/v1/usage?rule=yearly&client=k1").await["limit"], 2000);
    node.ok("DELETE", &format!("{K1}?temporary=true"), "").await;
    assert_eq!(node.limit_of("k1").await, 7);
}

#[tokio::test]
async fn a_client_is_named_by_any_spelling_or_by_its_digest() {
    let node = start(RULES);
    let record = node.set_record("a%2Fb%20c", json!({"tier": "pro"})).await;
    assert_eq!(node.limit_of("a/b c").await, 50);
    assert_eq!(node.get("/v1/clients/header.X-API-Key/a/b%20c").await, record);
    let id = record["id"].as_str().unwrap();
    assert_eq!(node.get(&format!("/v1/clients/header.x-api-key/{id}?by=id")).await, record);

    node.ok("PUT", "/v1/clients/ip/2001:db8::1", json!({"limits": {"address": "7/30d"}})).await;
    assert_eq!(node.get("/v1/usage?rule=address&client=2001:db8::2").await["limit"], 7);
}

#[tokio::test]
async fn an_invalid_record_is_refused_whole() {
    let node = start(RULES);
    let before = node.set_record("k1", json!({"tier": "pro"})).await;
    for (body, reason) in [
        (r#"{"teir":"free"}"#, "unknown field `teir`"),
        (r#"{"tier":"Pro"}"#, "did you mean `pro`"),
        (r#"{"tier":"por"}"#, "did you mean `pro`"),
        (r#"{"limits":{"apj":"1/s"}}"#, "`apj`, which is not a rule"),
        (r#"{"limits":{"api":"1/month"}}"#, "does not fit a `limit` rule"),
        (r#"{"limits":{"api":"fast"}}"#, "fast"),
        (r#"{"anchor_day":32}"#, "from 1 to 31"),
        (r#"{"label":"a\u001b[2Jb"}"#, "control character"),
        (r#"{"home":"mars"}"#, "`mars`, which is not a region"),
        (r#"{"expires_in":"0"}"#, "above zero"),
        (r#"{"expires_at":1}"#, "has passed"),
        (r#"{"expires_at":18446744073709551615}"#, "ten years"),
        (r#"{"value":"k2"}"#, "the path names the client"),
        ("[]", "JSON object"),
        ("{", "EOF"),
    ] {
        node.refuses(("PUT", K1), body, 400, reason).await;
    }
    node.refuses(("PUT", "/v1/clients/haeder.x-api-key/k1"), "{}", 400, "did you mean").await;
    node.refuses(("PUT", "/v1/clients/x-api-key/k1"), "{}", 400, "`header.x-api-key`").await;
    node.refuses(("PUT", "/v1/clients/ip/10.0.0.0/8"), "{}", 400, "not one address").await;
    assert_eq!(node.get(K1).await, before);
}

#[tokio::test]
async fn a_name_that_no_rule_has_is_stored_and_outlasts_rules_that_make_it_a_slip() {
    let mut node = start("rules: [{ name: a, key: ip, limit: 1/s, tiers: { tier1: 2/s } }]");
    node.set_record("k1", json!({"tier": "tier2"})).await;
    let record = node.ok("PUT", "/v1/clients/x-api-key/k1", json!({"tier": "Pro"})).await;
    assert!(node.stop().success());
    node.rewrite(RULES);
    node.restart();
    assert_eq!(node.get("/v1/clients/x-api-key/k1").await, record);
    node.ok("DELETE", "/v1/clients/x-api-key/k1", "").await;
}
