//! Envoy-format files behave as they do in envoyproxy/ratelimit.

use serde_json::{Value, json};
use tidegate_testkit::redis::Redis;
use tidegate_testkit::{Tidegate, eventually, repository};

use crate::support::{BINARY, Service, descriptor, statuses, with};

pub(crate) const EDGE: &str = include_str!("fixtures/edge.yaml");

/// A node with the limits of `fixtures/edge.yaml`, more `envoy` settings and more top-level keys.
pub(crate) fn start_with(settings: &str, rest: &str) -> Service {
    let file = format!("envoy: {{ configs: limits, {settings} }}\n{rest}");
    Tidegate::builder(BINARY).file("limits/edge.yaml", EDGE).start(&file).into()
}

/// Makes each call in turn. Descriptors are separated by spaces; `*N` is a cost, and `*-N` a refund.
async fn expect(service: &Service, calls: &[(&str, u16, &str)]) {
    let parse = |text: &str| match text.split_once('*') {
        None => descriptor(text),
        Some((entries, hits)) => {
            let priced = with(descriptor(entries), "hitsAddend", hits.trim_start_matches('-'));
            with(priced, "isNegativeHits", hits.starts_with('-'))
        }
    };
    for (step, (call, status, expected)) in calls.iter().enumerate() {
        let reply = service.ask(call.split(' ').map(parse)).await;
        let got = (reply.status, statuses(&reply.json()).join(", "));
        assert_eq!(got, (*status, expected.to_string()), "step {step}: {call}");
    }
}

const COUNTING: &[(&str, u16, &str)] = &[
    // Statuses keep the order of the descriptors, unmatched ones included.
    ("other=x user=ann team=a", 200, "OK, OK 2/3, OK 9/10"),
    // A descriptor sent twice is charged twice.
    ("user=ann user=ann", 200, "OK 0/3, OK 0/3"),
    // Looking at a counter that is exactly full is fine.
    ("user=ann*0", 200, "OK 0/3"),
    // A refused call is counted on every descriptor.
    ("user=ann team=a", 429, "OVER_LIMIT 0/3, OK 8/10"),
    ("user=ann*0", 429, "OVER_LIMIT 0/3"),
    // A refund is always accepted, and stops at zero.
    ("user=ann*-2", 200, "OK 1/3"),
    ("user=ann*-99 team=a*3", 200, "OK 3/3, OK 5/10"),
    // A late charge larger than the balance is not lost.
    ("team=b*25", 429, "OVER_LIMIT 0/10"),
    ("team=b", 429, "OVER_LIMIT 0/10"),
    ("team=c*18446744073709551615", 429, "OVER_LIMIT 0/10"),
    ("team=c", 429, "OVER_LIMIT 0/10"),
    // No limit, no limit said aloud, and a limit of nothing.
    ("user=friend user=partner", 200, "OK, OK"),
    ("user=foe", 429, "OVER_LIMIT 0/0"),
    // An empty value is a value.
    ("user=", 200, "OK 2/3"),
    // Wildcards count each value apart, unless they share.
    ("user=bob,file=own/1 user=bob,file=own/2", 200, "OK 0/1, OK 0/1"),
    (
        "user=bob,file=pool/1 user=bob,file=pool/2 user=cy,file=pool/1",
        200,
        "OK 0/2, OK 0/2, OK 1/2",
    ),
    // A replaced limit is neither reported nor counted.
    ("user=bob pass=1", 200, "OK, OK 49/50"),
    ("user=bob", 200, "OK 2/3"),
    ("trial=1*5", 200, "OK 0/1"),
    // Quota limits refuse only together.
    ("model=large model=small", 200, "OK 0/1, OK 1/2"),
    ("model=large model=small", 200, "OVER_LIMIT 0/1, OK 0/2"),
    ("model=large model=small team=d", 429, "OVER_LIMIT 0/1, OVER_LIMIT 0/2, OK 9/10"),
];

#[tokio::test]
async fn descriptors_are_matched_and_counted() {
    expect(&start_with("", ""), COUNTING).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn descriptors_are_matched_and_counted_on_redis() {
    let redis = Redis::start();
    let store = format!("store: {{ url: '{}', timeout: 10s }}", redis.url());
    expect(&start_with("", &store), COUNTING).await;
}

#[tokio::test]
async fn a_status_is_proto3_json_with_the_limit_and_its_reset() {
    let service = start_with("response_headers: false", "");
    let call = json!({
        "domain": "edge", "hits_addend": 2,
        "descriptors": [descriptor("user=ann"), descriptor("user=partner"), descriptor("a=b")],
    });
    let mut answer = service.post("/json", call).await.json();
    let reset = answer["statuses"][0]["durationUntilReset"].take();
    let seconds: u64 = reset.as_str().unwrap().strip_suffix('s').unwrap().parse().unwrap();
    assert!((1..=365 * 86_400).contains(&seconds));
    let limit = json!({ "requestsPerUnit": 3, "unit": "YEAR", "name": "usual" });
    let statuses = json!([
        { "code": "OK", "currentLimit": limit, "limitRemaining": 1, "durationUntilReset": null },
        { "code": "OK", "limitRemaining": u32::MAX },
        { "code": "OK" },
    ]);
    assert_eq!(answer, json!({ "overallCode": "OK", "statuses": statuses }));
}

#[tokio::test]
async fn an_override_replaces_the_lookup_in_a_known_domain() {
    let service = start_with("", "");
    let limited = |entries, unit: Value| {
        with(descriptor(entries), "limit", json!({ "requestsPerUnit": 1, "unit": unit }))
    };
    let call = [limited("user=friend", json!("YEAR")), limited("trial=1", json!(6))];
    assert_eq!(statuses(&service.ask(call.clone()).await.json()), ["OK 0/1", "OK 0/1"]);
    assert_eq!(statuses(&service.ask(call.clone()).await.json()), ["OVER_LIMIT 0/1"; 2]);
    let monthly = service.ask([limited("user=friend", json!("MONTH"))]).await.json();
    assert_eq!(statuses(&monthly), ["OK 0/1"]);
    assert_eq!(monthly["statuses"][0]["currentLimit"]["unit"], "MONTH");

    let elsewhere = service.post("/json", json!({ "domain": "other", "descriptors": call })).await;
    assert_eq!(statuses(&elsewhere.json()), ["OK", "OK"]);
    assert_eq!(service.ask([limited("user=ann", json!(0))]).await.status, 400);
}

#[tokio::test]
async fn the_global_modes_cover_every_limit() {
    let shadow = [("user=foe", 200, "OVER_LIMIT 0/0"), ("model=large*2", 200, "OVER_LIMIT 0/1")];
    expect(&start_with("shadow_mode: true", ""), &shadow).await;
    let quota =
        [("user=foe team=a", 200, "OVER_LIMIT 0/0, OK 9/10"), ("user=foe", 429, "OVER_LIMIT 0/0")];
    expect(&start_with("quota_mode: true", ""), &quota).await;
}

#[tokio::test]
async fn in_global_quota_mode_every_descriptor_but_an_unlimited_one_is_a_quota() {
    let service = start_with("quota_mode: true", "");
    let own = |limit| {
        with(descriptor("other=x"), "limit", json!({ "requestsPerUnit": limit, "unit": "YEAR" }))
    };
    for (call, expected) in [
        ([descriptor("user=foe"), descriptor("other=x")], 200),
        ([descriptor("user=foe"), own(9)], 200),
        ([descriptor("team=a"), own(0)], 200),
        ([descriptor("user=foe"), own(0)], 429),
        ([descriptor("user=foe"), descriptor("user=partner")], 429),
    ] {
        assert_eq!(service.ask(call.clone()).await.status, expected, "{call:?}");
    }
}

#[tokio::test]
async fn an_unlimited_limit_is_not_replaced() {
    let limits = "domain: edge\ndescriptors:
  - { key: free, rate_limit: { unlimited: true, name: free } }
  - { key: spent, rate_limit: { unit: year, replaces: [{ name: free }] } }";
    let node = Tidegate::builder(BINARY).file("edge.yaml", limits);
    let service = node.start("envoy: { configs: edge.yaml, quota_mode: true }").into();
    expect(&service, &[("free=1 spent=1", 429, "OK, OVER_LIMIT 0/0")]).await;
}

#[tokio::test]
async fn metadata_comes_from_the_limits_that_passed() {
    let service = start_with("dynamic_metadata: true", "");
    let call = [descriptor("model=large"), descriptor("model=small")];
    let tags = json!(["cheap", true, null]);
    let expected = json!({
        "domain": "edge",
        "descriptors": [{ "entries": ["model=large"] }, { "entries": ["model=small"] }],
        "metadata": { "route": { "to": "large", "weight": 0.5, "tags": tags } },
    });
    assert_eq!(service.ask(call.clone()).await.json()["dynamicMetadata"], expected);
    let metadata = service.ask(call).await.json()["dynamicMetadata"]["metadata"].take();
    assert_eq!(metadata, json!({ "route": { "to": "small", "tags": tags } }));
}

#[tokio::test]
async fn a_call_that_a_file_refuses_costs_nothing_under_native_rules() {
    let service = start_with("", "rules: [{ name: native, key: user, limit: 100/30d }]");
    expect(&service, &[("user=ann", 200, "OK 2/3"), ("user=foe", 429, "OVER_LIMIT 0/0")]).await;
    assert_eq!(service.remaining("native", "ann").await, 99);
    assert_eq!(service.remaining("native", "foe").await, 100);
}

#[tokio::test]
async fn the_admin_api_knows_each_limit_by_name() {
    let service = start_with("", "");
    expect(&service, &[("user=ann*3", 200, "OK 0/3")]).await;
    let usage = service.node.admin_url("/v1/usage?rule=envoy:edge:user&client=ann");
    assert_eq!(service.client.get(&usage).send().await.json()["remaining"], 0);
    assert!(service.client.delete(&usage).send().await.status < 300);
    expect(&service, &[("user=ann", 200, "OK 2/3")]).await;
}

#[tokio::test]
async fn files_reload_and_keep_usage_and_a_broken_one_never_applies() {
    let service = start_with("", "");
    let write = |name, text: &str| {
        std::fs::write(service.node.directory().join("limits").join(name), text).unwrap();
    };
    let look = async |domain: &str| {
        let descriptors = [with(descriptor("user=ann"), "hitsAddend", 0)];
        let reply = service.post("/json", json!({ "domain": domain, "descriptors": descriptors }));
        statuses(&reply.await.json()).remove(0)
    };
    expect(&service, &[("user=ann", 200, "OK 2/3")]).await;
    write("edge.yaml", &EDGE.replace("requests_per_unit: 3,", "requests_per_unit: 8,"));
    eventually("the new limit", async || look("edge").await == "OK 7/8").await;
    write("more.yaml", &EDGE.replace("domain: edge", "domain: more"));
    eventually("the new file", async || look("more").await == "OK 3/3").await;
    write("edge.yaml", &EDGE.replace("unit: Year", "unit: aeon"));
    service.node.process.wait_for_log("`aeon` is not a unit");
    assert_eq!(look("edge").await, "OK 7/8");
}

#[tokio::test]
async fn the_example_file_limits_what_it_says() {
    let example = repository().join("examples/envoy/ratelimit.yaml");
    let service = Service::start(&format!("envoy: {{ configs: '{}' }}", example.display()));
    let call = "remote_address=192.0.2.1 remote_address=192.0.2.10 api_key=k,path=/export/a";
    expect(&service, &[(call, 200, "OK 599/600, OK, OK 4/5")]).await;
}
