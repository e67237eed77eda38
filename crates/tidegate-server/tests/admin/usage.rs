use serde_json::json;

use crate::support::{Node, RULES, column, start};

#[tokio::test]
async fn usage_shows_what_remains_without_spending_it() {
    let node = start(RULES);
    node.request("k1").await;
    for _ in 0..2 {
        let usage = node.get("/v1/usage?rule=api&client=k1").await;
        assert_eq!((&usage["limit"], &usage["remaining"]), (&json!(3), &json!(2)));
        assert!(usage["reset_at"].is_u64());
    }
    node.ok("DELETE", "/v1/usage?rule=api&client=k1", "").await;
    assert_eq!(node.get("/v1/usage?rule=api&client=k1").await["remaining"], 3);
    assert_eq!(node.get("/v1/usage?rule=yearly&client=k1").await["remaining"], 499);
}

#[tokio::test]
async fn a_blocked_client_is_found_by_value_label_or_digest() {
    let node = start(RULES);
    let record = node.set_record("k1", json!({"label": "Acme"})).await;
    for _ in 0..5 {
        node.request("k1").await;
    }
    for name in ["k1", "Acme", record["id"].as_str().unwrap()] {
        let why = node.get(&format!("/v1/usage?client={name}")).await;
        assert_eq!(why["blocked"], true);
        assert_eq!(column(&why["rules"], "rule"), json!(["api", "yearly"]));
        assert_eq!(column(&why["rules"], "remaining"), json!([0, 497]));
        assert_eq!(column(&why["records"], "label"), json!(["Acme"]));
        assert_eq!(column(&why["denials"], "count"), json!([2]));
        assert!(!why.to_string().contains("k1"), "{why}");
        assert_eq!(node.get(&format!("/v1/usage?rule=api&client={name}")).await["remaining"], 0);
    }
}

#[tokio::test]
async fn a_value_that_looks_like_a_digest_is_still_a_value() {
    let (node, key) = (start(RULES), "507f1f77bcf86cd799439011");
    node.request(key).await;
    let usage = node.get(&format!("/v1/usage?rule=api&client={key}")).await;
    assert_eq!(usage["remaining"], 2);
    let by_digest = format!("/v1/usage?rule=api&client={}", usage["id"].as_str().unwrap());
    assert_eq!(node.get(&by_digest).await["remaining"], 2);
}

#[tokio::test]
async fn a_reset_lifts_bans_and_rates_but_spares_quotas_and_shared_counts() {
    let node = start(&format!("{RULES}  - {{ name: ceiling, limit: 100/365d }}"));
    for _ in 0..3 {
        node.request("k1").await;
    }
    let ban = json!({"attribute": "header.x-api-key", "value": "k1", "for": "1h"});
    node.ok("POST", "/v1/bans", ban).await;
    let why = node.get("/v1/usage?client=k1").await;
    assert_eq!(column(&why["rules"], "remaining"), json!([0, 497, 97]));
    assert_eq!(column(&why["bans"], "attribute"), json!(["header.x-api-key"]));

    let reset = node.ok("DELETE", "/v1/usage?client=k1", "").await;
    assert_eq!(reset, json!({"reset": ["api"], "bans_lifted": 1}));
    assert_eq!(node.request("k1").await, 200);
    let why = node.get("/v1/usage?client=k1").await;
    assert_eq!(column(&why["rules"], "remaining"), json!([2, 496, 96]));

    node.ok("DELETE", "/v1/usage?rule=yearly&client=k1", "").await;
    node.ok("DELETE", "/v1/usage?rule=ceiling", "").await;
    let why = node.get("/v1/usage?client=k1").await;
    assert_eq!(column(&why["rules"], "remaining"), json!([2, 500, 100]));
}

#[tokio::test]
async fn compound_keys_accounts_and_stand_in_addresses_are_found() {
    let node = start(
        "block: [198.51.100.0/24]
rules:
  - { name: login, key: [ip, user], ignore_case: true, on_missing_key: skip, limit: 5/30d }
  - { name: team, key: account, on_missing_key: skip, limit: 9/30d }
  - { name: session, key: cookie.session, limit: 7/30d }",
    );
    node.set_record("k1", json!({"account": "acme"})).await;
    let attributes = json!({"ip": "192.0.2.1", "user": "Sam", "header.x-api-key": "k1"});
    node.check(json!({ "attributes": attributes })).await;

    let remaining = async |query: &str| {
        let why = node.get(&format!("/v1/usage?{query}")).await;
        let used =
            why["rules"].as_array().unwrap().iter().filter(|it| it["remaining"] != it["limit"]);
        json!(used.map(|usage| [&usage["rule"], &usage["remaining"]]).collect::<Vec<_>>())
    };
    assert_eq!(
        remaining("client=192.0.2.1&client=SAM").await,
        json!([["login", 4], ["session", 6]])
    );
    assert_eq!(remaining("client=k1").await, json!([["team", 8]]));
    assert_eq!(node.get("/v1/usage?client=198.51.100.7").await["on_block_list"], true);
}

#[tokio::test]
async fn a_tier_that_requests_carry_can_be_named() {
    let node = start(&format!("tier_from: plan{RULES}"));
    let attributes = json!({"header.x-api-key": "k1", "plan": "pro"});
    node.check(json!({"attributes": attributes, "cost": 10})).await;
    let usage = node.get("/v1/usage?rule=api&client=k1&tier=pro").await;
    assert_eq!((&usage["limit"], &usage["remaining"]), (&json!(50), &json!(40)));
}

#[tokio::test]
async fn a_mistaken_call_is_refused_and_resets_nothing() {
    let node = start(RULES);
    node.request("k1").await;
    for (query, status, reason) in [
        ("", 400, "name a `client`"),
        ("?rul=yearly&client=k1", 400, "unexpected `rul`"),
        ("?rule=&client=k1", 400, "`rule` is empty"),
        ("?rule=apj&client=k1", 404, "did you mean `api`"),
        ("?rule=api", 400, "counts by header.x-api-key"),
    ] {
        node.refuses(("DELETE", &format!("/v1/usage{query}")), "", status, reason).await;
    }
    node.refuses(("PUT", "/v1/usage"), "", 405, "method").await;
    node.refuses(("GET", "/v1/usages"), "", 404, "openapi.json").await;
    assert_eq!(node.get("/v1/usage?rule=api&client=k1").await["remaining"], 2);
}
