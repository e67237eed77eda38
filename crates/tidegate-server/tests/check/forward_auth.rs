//! The three dialects of forward auth, spoken without a gateway.

use std::time::{Duration, Instant};

use serde_json::json;
use tidegate_testkit::{Call, Client, eventually};

use crate::support::Service;

const RULES: &str = "
trusted_proxies: [127.0.0.1, 10.0.0.0/8]
trusted_headers: [x-plan]
tier_from: header.x-plan
rules:
  - { name: address, match: { path: /a }, key: ip, limit: 2/day, tiers: { pro: 9/day } }
  - { name: site, match: { host: shop.example, method: DELETE }, limit: 0/day }
  - { name: slots, match: { path: /slow }, concurrent: 1 }
  - { name: by-name, match: { path: /login }, key: body.name, limit: 1/day }
  - { name: brief, match: { path: /brief }, limit: 1/300ms, max_delay: 2s }
  - { name: long, match: { path: /long }, limit: 1/25s, max_delay: 30s }
";

/// The call that Traefik would make for `path`.
fn ask(service: &Service, path: &str) -> Call {
    let call = service.client.get(service.node.check_url("/v1/auth/traefik?cost=0"));
    call.header("x-forwarded-method", "GET").header("x-forwarded-uri", path)
}

fn ask_from(service: &Service, path: &str, address: &str) -> Call {
    ask(service, path).header("x-forwarded-for", address)
}

#[tokio::test]
async fn nginx_is_refused_with_an_empty_403_that_carries_the_real_answer() {
    let service = Service::start(RULES);
    let call = |method| {
        let call = service.client.get(service.node.check_url("/v1/auth/nginx"));
        let call = call.header("x-original-method", method).header("x-original-uri", "/");
        call.header("x-forwarded-host", "Shop.Example:443").header("x-forwarded-for", "192.0.2.1")
    };
    let allowed = call("GET").header("x-forwarded-method", "DELETE").send().await;
    assert_eq!((allowed.status, allowed.text()), (200, ""));
    let refused = call("DELETE").header("x-forwarded-method", "GET").send().await;
    assert_eq!(
        (refused.status, refused.text(), refused.number("x-tidegate-status")),
        (403, "", 429)
    );
    assert!(refused.header("x-tidegate-body").unwrap().contains(r#""rule":"site""#));
}

#[tokio::test]
async fn the_address_is_the_last_hop_that_is_not_a_trusted_proxy() {
    let service = Service::start(RULES);
    let mut statuses = Vec::new();
    for hops in ["192.0.2.7:4001", "203.0.113.9, 192.0.2.7, 10.0.0.1", "::ffff:192.0.2.7"] {
        statuses.push(ask_from(&service, "/a?x=1", hops).send().await.status);
    }
    assert_eq!(statuses, [200, 200, 429]);
}

#[tokio::test]
async fn any_caller_gives_the_address_but_only_a_trusted_proxy_gives_a_tier() {
    let mut service = Service::start(RULES);
    let reply = ask_from(&service, "/a", "192.0.2.1").header("x-plan", "pro").send().await;
    assert_eq!(reply.number("x-ratelimit-limit"), 9);
    service.client = Client::new().source([127, 0, 0, 2]);
    let reply = ask_from(&service, "/a", "192.0.2.2").header("x-plan", "pro").send().await;
    assert_eq!(reply.number("x-ratelimit-limit"), 2);
    assert_eq!(service.remaining("address", "192.0.2.2").await, 1);
}

#[tokio::test]
async fn neither_a_grpc_content_type_nor_a_target_that_is_not_text_gets_past_a_limit() {
    let service =
        Service::start("rules: [{ name: closed, match: { path: /closed/** }, limit: 0/day }]");
    let grpc =
        ask_from(&service, "/closed/a", "192.0.2.1").header("content-type", "application/grpc");
    assert_eq!(grpc.send().await.status, 429);
    let call = service.client.get(service.node.check_url("/v1/auth/caddy"));
    let call = call.header("x-forwarded-method", "GET").header("x-forwarded-uri", b"/closed/\xff");
    assert_eq!(call.send().await.status, 429);
}

#[tokio::test]
async fn a_gateway_that_leaves_out_a_header_is_told() {
    let service = Service::start(RULES);
    let bare = service.client.get(service.node.check_url("/v1/auth/nginx")).send().await;
    assert_eq!(bare.status, 400);
    assert!(bare.text().contains("x-original-uri"), "{bare:?}");
    assert_eq!(ask(&service, "/a").send().await.status, 200);
    service.node.process.wait_for_log("x-forwarded-for");
}

#[tokio::test]
async fn rules_that_need_the_response_or_the_body_are_skipped_and_reported() {
    let service = Service::start(RULES);
    for path in ["/slow", "/slow", "/login", "/login"] {
        let reply = ask_from(&service, path, "192.0.2.1").send().await;
        assert_eq!((reply.status, reply.header("x-ratelimit-limit")), (200, None), "{path}");
    }
    service.node.process.wait_for_log("slots");
    service.node.process.wait_for_log("by-name");
    assert_eq!(service.check(json!({ "rule": "slots" })).await.status, 200);
}

#[tokio::test]
async fn a_delay_is_waited_out_and_given_back_to_a_client_that_leaves() {
    let service = Service::start(RULES);
    let start = Instant::now();
    for _ in 0..2 {
        assert_eq!(ask_from(&service, "/brief", "192.0.2.1").send().await.status, 200);
    }
    assert!(start.elapsed() >= Duration::from_millis(290));

    ask_from(&service, "/long", "192.0.2.1").send().await;
    let reset_at = async || {
        service.check(json!({ "rule": "long", "cost": 0 })).await.json()["reset_at"].take()
    };
    let idle = reset_at().await;
    let waiting = tokio::spawn(ask_from(&service, "/long", "192.0.2.1").send());
    eventually("the charge", async || reset_at().await != idle).await;
    waiting.abort();
    eventually("the refund", async || reset_at().await == idle).await;
}
