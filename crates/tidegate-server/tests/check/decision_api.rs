//! `/v1/check`, `/v1/check/batch` and `/v1/finish`.

use serde_json::{Value, json};
use tidegate_testkit::Client;
use tidegate_testkit::redis::Redis;

use crate::support::Service;

const RULES: &str = "
rules:
  - { name: api, match: { path: /v1/** }, key: header.x-api-key, limit: 3/hour }
  - { name: pair, match: { path: /pair }, key: [tenant, user], limit: 1/hour }
  - { name: slots, match: { path: /slow }, key: user, concurrent: 1 }
  - { name: paced, match: { path: /paced }, key: user, limit: 1/10s, max_delay: 20s }
  - { name: signup, match: { path: /signup }, key: user, limit: 1/hour, flag: true }
  - name: tokens
    match: { path: /chat }
    key: user
    limit: 1000/30d
    cost: 100
    settle: { json: [usage.total_tokens] }
  - name: login
    match: { path: /login }
    key: user
    limit: 5/hour
    charge_when: { status: [401] }
  - name: marked
    match: { path: /marked }
    key: user
    limit: 5/hour
    charge_when: { header: x-failed }
";

async fn ticket(service: &Service, rule: &str) -> Value {
    let answer = service.check(json!({ "rule": rule, "client": "ann" })).await.json();
    assert!(answer["ticket"].is_string(), "{answer}");
    answer["ticket"].clone()
}

#[tokio::test]
async fn a_rule_admits_its_limit_and_then_says_when_to_retry() {
    let service = Service::start(RULES);
    let check = json!({ "rule": "api", "client": "alice" });
    for remaining in [2, 1, 0] {
        let reply = service.check(check.clone()).await;
        let reset_at = reply.number("x-ratelimit-reset");
        let expected = json!({
            "allowed": true, "rule": "api", "limit": 3, "remaining": remaining,
            "reset_at": reset_at, "retry_after": 0,
        });
        assert_eq!((reply.status, reply.json()), (200, expected));
        assert_eq!(reply.number("x-ratelimit-remaining"), remaining);
        assert_eq!(reply.header("content-type"), Some("application/json"));
    }
    let refusal = service.check(check).await;
    let answer = refusal.json();
    assert_eq!((refusal.status, &answer["allowed"]), (429, &json!(false)));
    assert_eq!(answer["error"], "rate_limit_exceeded");
    assert_eq!(answer["retry_after"], refusal.number("retry-after"));
    assert!((1100..=1200).contains(&refusal.number("retry-after")));
}

#[tokio::test]
async fn a_client_has_one_count_whether_it_is_named_or_found_in_attributes() {
    let service = Service::start(RULES);
    service.check(json!({ "rule": "api", "client": "k\"é" })).await;
    let attributes = json!({ "path": "/v1/a?b", "header.X-Api-Key": "k\"é" });
    assert_eq!(service.check(json!({ "attributes": attributes })).await.json()["remaining"], 1);

    service.check(json!({ "rule": "pair", "client": ["acme", 7] })).await;
    let attributes = json!({ "path": "/pair", "tenant": "acme", "user": 7 });
    assert_eq!(service.check(json!({ "attributes": attributes })).await.status, 429);
}

#[tokio::test]
async fn a_cost_of_zero_only_looks_and_an_impossible_one_names_no_wait() {
    let service = Service::start(RULES);
    assert_eq!(service.remaining("api", "alice").await, 3);
    let refusal = service.check(json!({ "rule": "api", "client": "alice", "cost": 4 })).await;
    assert_eq!((refusal.status, refusal.header("retry-after")), (429, None));
    assert_eq!(refusal.json().get("retry_after"), None);
    let huge = json!({ "rule": "api", "client": "alice", "cost": u64::MAX });
    assert_eq!(service.check(huge).await.status, 429);
    service.check(json!({ "rule": "api", "client": "alice", "cost": 2 })).await;
    assert_eq!(service.remaining("api", "alice").await, 1);
}

#[tokio::test]
async fn a_request_that_no_rule_covers_is_allowed_without_figures() {
    let reply = Service::start(RULES).check(json!({ "attributes": { "path": "/" } })).await;
    assert_eq!(reply.json(), json!({ "allowed": true, "retry_after": 0 }));
    assert_eq!(reply.header("x-ratelimit-limit"), None);
}

#[tokio::test]
async fn delays_and_flags_are_in_the_answer() {
    let service = Service::start(RULES);
    let mut answers = Vec::new();
    for rule in ["paced", "paced", "signup", "signup"] {
        answers.push(service.check(json!({ "rule": rule, "client": "ann" })).await.json());
    }
    assert!(answers.iter().all(|answer| answer["allowed"] == true));
    assert_eq!((answers[0].get("delay_ms"), answers[2].get("flagged")), (None, None));
    assert!((1..=10_000).contains(&answers[1]["delay_ms"].as_u64().unwrap()));
    assert_eq!(answers[3]["flagged"], json!(["signup"]));
}

#[tokio::test]
async fn a_mistake_is_named_and_costs_nothing() {
    let service = Service::start(RULES);
    let deep = format!(r#"{{"attributes":{{"a":{}}}}}"#, "[".repeat(100_000));
    for (body, status, cause) in [
        (r#"{"rule":"apl","client":"a"}"#, 404, "did you mean `api`"),
        ("", 400, "line 1"),
        ("rule=api", 400, "line 1"),
        ("{}", 400, "`rule` or `attributes`"),
        (r#"["api","a"]"#, 400, "object"),
        (r#"{"rule":"api"}"#, 400, "client"),
        (r#"{"rule":"api","client":""}"#, 400, "required"),
        (r#"{"rule":"pair","client":"a"}"#, 400, "2"),
        (r#"{"rule":"api","client":"a","attributes":{}}"#, 400, "not both"),
        (r#"{"client":"a","attributes":{}}"#, 400, "`client`"),
        (r#"{"rule":"api","client":"a","cost":-1}"#, 400, "-1"),
        (r#"{"rule":"api","client":"a","cost":1.5}"#, 400, "1.5"),
        (r#"{"rule":"api","client":"a","cost":-1.0}"#, 400, "a whole number as the `cost`"),
        (r#"{"rule":"api","client":"a","cost":"1"}"#, 400, "a whole number as the `cost`"),
        (r#"{"rule":"api","client":"a","cots":2}"#, 400, "cots"),
        (r#"{"rule":"api","client":{"a":1}}"#, 400, "map"),
        (r#"{"attributes":{"haeder.x-api-key":"a"}}"#, 400, "`header.x-api-key`"),
        (&deep, 400, "line 1"),
    ] {
        let reply = service.post("/v1/check", body).await;
        assert_eq!(reply.status, status, "{reply:?}");
        assert!(reply.json()["message"].as_str().unwrap().contains(cause), "{reply:?}");
    }
    assert_eq!(service.remaining("api", "a").await, 3);
}

#[tokio::test]
async fn a_whole_cost_may_be_written_as_a_float() {
    let body = r#"{"rule":"api","client":"a","cost":2.0}"#;
    assert_eq!(Service::start(RULES).post("/v1/check", body).await.json()["remaining"], 1);
}

#[tokio::test]
async fn a_body_saved_with_a_byte_order_mark_and_crlf_is_read() {
    let body = "\u{feff}{\r\n  \"rule\": \"api\",\r\n  \"client\": \"a\"\r\n}\r\n";
    assert_eq!(Service::start(RULES).post("/v1/check", body).await.status, 200);
}

#[tokio::test]
async fn http2_gets_the_same_answers() {
    let service = Service { client: Client::new().http2(), ..Service::start(RULES) };
    service.check(json!({ "rule": "api", "client": "a" })).await;
    assert_eq!(service.remaining("api", "a").await, 2);
    let batch =
        json!({ "checks": vec![json!({ "rule": "api", "client": "a".repeat(200) }); 1000] });
    assert_eq!(
        service.post("/v1/check/batch", batch).await.json()["results"][999]["allowed"],
        false
    );
}

async fn a_batch_is_decided_in_order(service: &Service) {
    let check = |cost| json!({ "rule": "api", "client": "a", "cost": cost });
    let by_attributes = json!({ "attributes": { "path": "/v1/a", "header.x-api-key": "a" } });
    let checks = json!([check(2), check(2), { "rule": "nope" }, {}, by_attributes, check(1)]);
    let reply = service.post("/v1/check/batch", json!({ "checks": checks })).await;
    let results = reply.json()["results"].take();
    let column = |name: &str| results.as_array().unwrap().iter().map(|r| r[name].clone()).collect();
    let (allowed, errors): (Value, Value) = (column("allowed"), column("error"));
    assert_eq!((reply.status, allowed), (200, json!([true, false, false, false, true, false])));
    let over = "rate_limit_exceeded";
    assert_eq!(errors, json!([null, over, "unknown_rule", "bad_request", null, over]));
}

#[tokio::test]
async fn a_batch_is_decided_in_order_and_one_mistake_spoils_no_other_check() {
    a_batch_is_decided_in_order(&Service::start(RULES)).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_batch_is_decided_in_order_on_redis() {
    let redis = Redis::start();
    let store = format!("store: {{ url: '{}', timeout: 10s }}", redis.url());
    a_batch_is_decided_in_order(&Service::start(&(store + RULES))).await;
}

#[tokio::test]
async fn a_batch_past_its_limit_or_malformed_is_refused_whole() {
    let service = Service::start(RULES);
    let check = json!({ "rule": "api", "client": "a" });
    let reply = service.post("/v1/check/batch", json!({ "checks": vec![&check; 1001] })).await;
    assert_eq!(reply.status, 400);
    assert!(reply.text().contains("1000"), "{reply:?}");
    let malformed = json!({ "checks": [check, { "rule": 5 }] });
    assert_eq!(service.post("/v1/check/batch", malformed).await.status, 400);
    assert_eq!(service.remaining("api", "a").await, 3);
    let empty = service.post("/v1/check/batch", json!({ "checks": [] })).await;
    assert_eq!(empty.json(), json!({ "results": [] }));
}

#[tokio::test]
async fn a_ticket_frees_its_slot_once_and_a_forged_one_frees_nothing() {
    let service = Service::start(RULES);
    let check = json!({ "rule": "slots", "client": "ann" });
    let first = ticket(&service, "slots").await;
    let forged: String = first.as_str().unwrap().chars().rev().collect();
    assert_eq!(service.post("/v1/finish", json!({ "ticket": forged })).await.status, 400);
    assert_eq!(service.check(check.clone()).await.status, 429);

    assert_eq!(service.post("/v1/finish", json!({ "ticket": first })).await.status, 200);
    assert_eq!(service.check(check.clone()).await.status, 200);
    assert_eq!(service.post("/v1/finish", json!({ "ticket": first })).await.status, 400);
    assert_eq!(service.check(check).await.status, 429);
}

#[tokio::test]
async fn finishing_settles_a_reservation_or_lets_it_stand() {
    let service = Service::start(RULES);
    for (rule, mut outcome, remaining) in [
        ("tokens", json!({ "cost": 30 }), 970),
        ("tokens", json!({ "status": 200, "cost": 400 }), 570),
        ("tokens", json!({ "status": 200 }), 470),
        ("login", json!({ "status": 200 }), 5),
        ("login", json!({ "status": 401 }), 4),
        ("login", json!({}), 3),
        ("marked", json!({ "status": 200, "headers": [] }), 5),
        ("marked", json!({ "status": 200, "headers": ["X-Failed"] }), 4),
        ("marked", json!({ "status": 200 }), 3),
    ] {
        outcome["ticket"] = ticket(&service, rule).await;
        assert_eq!(service.post("/v1/finish", &outcome).await.status, 200);
        assert_eq!(service.remaining(rule, "ann").await, remaining, "{rule} after {outcome}");
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_ticket_works_once_on_any_node() {
    let redis = Redis::start();
    let file = format!("store: {{ url: '{}', timeout: 10s }}{RULES}", redis.url());
    let (one, two) = (Service::start(&file), Service::start(&file));
    let check = json!({ "rule": "slots", "client": "ann" });
    let finish = json!({ "ticket": ticket(&one, "slots").await });
    assert_eq!(two.check(check.clone()).await.status, 429);
    assert_eq!(two.post("/v1/finish", &finish).await.status, 200);
    assert_eq!(one.post("/v1/finish", &finish).await.status, 400);
    assert_eq!(one.check(check).await.status, 200);
}
