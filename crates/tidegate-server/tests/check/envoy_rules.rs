//! Tidegate's own rules, asked through the Envoy service.

use serde_json::{Value, json};
use tidegate_testkit::free_address;

use crate::support::{Service, descriptor, listed_header, statuses, with};

const RULES: &str = "
rules:
  - { name: user, match: { domain: edge }, key: user, on_missing_key: skip, limit: 2/day }
  - { name: tenant, key: tenant, on_missing_key: skip, limit: 5/day }
  - { name: ceiling, match: { domain: capped }, limit: 10/day }
  - { name: odd, match: { kind: odd }, limit: 4/90m }
  - { name: key, match: { path: /v1/** }, key: header.x-api-key, limit: 1/day }
  - { name: signup, match: { path: /signup }, key: ip, limit: 0/day, flag: true }
  - { name: slots, match: { path: /slow }, concurrent: 1 }
  - { name: secret, match: { path: /secret }, key: token, on_missing_key: deny, limit: 1/day }
block: [198.51.100.0/24]
";

async fn ask(service: &Service, descriptors: &[&str]) -> Value {
    service.ask(descriptors.iter().map(|entries| descriptor(entries))).await.json()
}

#[tokio::test]
async fn each_status_describes_its_own_descriptor_and_a_refusal_charges_none() {
    let service = Service::start(RULES);
    let call = ["user=ann", "other=x", "tenant=acme"];
    assert_eq!(statuses(&ask(&service, &call).await), ["OK 1/2", "OK", "OK 4/5"]);
    ask(&service, &call).await;
    for _ in 0..8 {
        assert_eq!(statuses(&ask(&service, &call).await), ["OVER_LIMIT 0/2", "OK", "OK 3/5"]);
    }
    assert_eq!(statuses(&ask(&service, &["user=bob,tenant=acme"]).await), ["OK 1/2"]);
    assert_eq!(service.remaining("tenant", "acme").await, 2);
}

#[tokio::test]
async fn the_descriptors_of_a_call_describe_one_request() {
    let service = Service::start(RULES);
    let call = |key| ["remote_address=192.0.2.1", "path=/v1/a?page=2", key];
    for key in ["header.x-api-key=k1", "header.X-API-Key=k2"] {
        assert_eq!(statuses(&ask(&service, &call(key)).await), ["OK", "OK", "OK 0/1"]);
    }
    assert_eq!(ask(&service, &call("header.x-api-key=k1")).await["overallCode"], "OVER_LIMIT");
    // Without the key, the address stands in.
    assert_eq!(statuses(&ask(&service, &call("a=b")).await), ["OK", "OK 0/1", "OK"]);
}

#[tokio::test]
async fn descriptors_that_disagree_are_counted_apart_and_a_shared_count_once() {
    let service = Service::start(RULES);
    let descriptors = [descriptor("tenant=a"), descriptor("tenant=b"), descriptor("user=ann")];
    let call = json!({ "domain": "capped", "descriptors": descriptors });
    let answer = service.post("/json", call).await.json();
    assert_eq!(statuses(&answer), ["OK 4/5", "OK 4/5", "OK 9/10"]);
    assert_eq!(service.remaining("user", "ann").await, 2, "the domain is an attribute");
}

#[tokio::test]
async fn a_rule_is_met_whichever_of_two_entries_with_one_key_it_matches() {
    let service =
        Service::start("rules: [{ name: b, match: { generic_key: b }, key: ip, limit: 1/day }]");
    let call = ["generic_key=a", "generic_key=b", "remote_address=192.0.2.1"];
    assert_eq!(statuses(&ask(&service, &call).await), ["OK", "OK 0/1", "OK"]);
    assert_eq!(ask(&service, &call).await["overallCode"], "OVER_LIMIT");
}

#[tokio::test]
async fn a_descriptors_cost_wins_over_the_calls_and_can_be_given_back() {
    let service = Service::start(RULES);
    let tenant = |hits: u64| with(descriptor("tenant=acme"), "hitsAddend", hits);
    let call = json!({ "domain": "edge", "hitsAddend": 2, "descriptors": [descriptor("user=ann"), tenant(4)] });
    assert_eq!(statuses(&service.post("/json", call).await.json()), ["OK 0/2", "OK 1/5"]);
    assert_eq!(statuses(&service.ask([tenant(0)]).await.json()), ["OK 1/5"]);
    let refund = with(tenant(3), "isNegativeHits", true);
    assert_eq!(statuses(&service.ask([refund]).await.json()), ["OK 4/5"]);
}

#[tokio::test]
async fn a_late_charge_is_taken_even_beyond_the_balance() {
    let service = Service::start(RULES);
    assert_eq!(service.ask([with(descriptor("tenant=acme"), "hitsAddend", 7)]).await.status, 429);
    assert_eq!(service.remaining("tenant", "acme").await, 5);
    let late = with(descriptor("tenant=acme,tidegate.charge=tenant,user=ann"), "hitsAddend", 7);
    assert_eq!(service.ask([late]).await.status, 200);
    assert_eq!(service.remaining("user", "ann").await, 2, "only the named rule is charged");
    assert_eq!(statuses(&ask(&service, &["tenant=acme"]).await), ["OVER_LIMIT 0/5"]);
}

#[tokio::test]
async fn headers_and_the_body_are_those_of_the_gateway() {
    let service = Service::start(RULES);
    let header = |answer: &Value, name| listed_header(answer, "responseHeadersToAdd", name);
    let allowed = ask(&service, &["kind=odd"]).await;
    assert_eq!(header(&allowed, "x-ratelimit-remaining").unwrap(), "3");
    assert_eq!((header(&allowed, "retry-after"), allowed.get("rawBody")), (None, None));
    // Envoy has no unit for 90 minutes.
    assert_eq!(allowed["statuses"][0].get("currentLimit"), None);
    assert_eq!(allowed["statuses"][0]["limitRemaining"], 3);

    service.ask([with(descriptor("kind=odd"), "hitsAddend", 3)]).await;
    let refused = ask(&service, &["kind=odd"]).await;
    assert_eq!(header(&refused, "content-type").unwrap(), "application/json");
    let wait = header(&refused, "retry-after").unwrap();
    assert_eq!(refused["statuses"][0]["durationUntilReset"], format!("{wait}s"));

    let flagged = ask(&service, &["path=/signup,remote_address=192.0.2.1"]).await;
    assert_eq!(flagged["overallCode"], "OK");
    assert_eq!(
        listed_header(&flagged, "requestHeadersToAdd", "x-ratelimit-flagged").unwrap(),
        "signup"
    );
}

#[tokio::test]
async fn a_request_that_cannot_be_counted_is_refused_since_an_error_would_let_it_through() {
    let service = Service::start(RULES);
    for entries in ["path=/secret", "remote_address=198.51.100.1"] {
        let answer = ask(&service, &[entries]).await;
        assert_eq!(answer["overallCode"], "OVER_LIMIT", "{entries}");
        assert!(answer["rawBody"].is_string(), "{answer}");
    }
}

#[tokio::test]
async fn a_rule_that_needs_the_response_is_skipped_and_takes_no_slot() {
    let service = Service::start(RULES);
    for _ in 0..3 {
        assert_eq!(statuses(&ask(&service, &["path=/slow"]).await), ["OK"]);
    }
    service.node.process.wait_for_log("slots");
}

#[tokio::test]
async fn a_store_failure_under_deny_is_an_error_and_no_verdict() {
    let rules = "rules: [{ name: strict, key: user, limit: 5/day, on_store_error: deny }]";
    let service = Service::start(&format!("store: redis://{}\n{rules}", free_address()));
    let reply = service.ask([descriptor("user=ann")]).await;
    assert_eq!((reply.status, &reply.json()["error"]), (503, &json!("store_unavailable")));
    let reply = service.check(json!({ "rule": "strict", "client": "ann" })).await;
    assert_eq!((reply.status, reply.json().get("remaining")), (503, None));
}

#[tokio::test]
async fn a_bad_call_is_a_400_that_names_the_cause() {
    let service = Service::start(RULES);
    let one = descriptor("user=ann");
    let wide = descriptor(&vec!["a=b"; 1025].join(","));
    for (body, cause) in [
        (json!("text"), "rate limit request"),
        (json!({ "descriptors": [one] }), "domain"),
        (json!({ "domain": "edge" }), "descriptor"),
        (json!({ "domain": "edge", "descriptors": vec![&one; 257] }), "256"),
        (json!({ "domain": "edge", "descriptors": [wide] }), "1024"),
        (json!({ "domain": "edge", "descriptors": [one], "hitsAddend": -1 }), "-1"),
        (json!({ "domain": "edge", "descriptor": [one] }), "unknown field"),
        (
            json!({ "domain": "edge", "descriptors": [one, descriptor("tidegate.charge=nope")] }),
            "nope",
        ),
    ] {
        let reply = service.post("/json", body).await;
        assert_eq!(reply.status, 400, "{reply:?}");
        assert!(reply.text().contains(cause), "{reply:?}");
    }
    assert_eq!(service.remaining("user", "ann").await, 2);
}
