//! The example files, run by the gateways that they are for.

use std::net::SocketAddr;

use tidegate_testkit::redis::Redis;
use tidegate_testkit::{Client, Tidegate, Upstream, eventually, full, repository};

use crate::fronts::{Front, example};
use crate::support::{BINARY, Service};

const PER_ROUTE: &str =
    "type.googleapis.com/envoy.extensions.filters.http.ratelimit.v3.RateLimitPerRoute";

/// What a client might send to pass for somebody else.
const FORGERIES: [(&str, &str); 13] = [
    ("x-forwarded-for", "203.0.113.9"),
    ("x-real-ip", "203.0.113.9"),
    ("x-envoy-external-address", "203.0.113.9"),
    ("forwarded", "for=203.0.113.9"),
    ("x-forwarded-uri", "/free"),
    ("x-original-uri", "/free"),
    ("x-forwarded-method", "OPTIONS"),
    ("x-original-method", "OPTIONS"),
    ("x-plan", "pro"),
    ("x-ratelimit-flagged", "forged"),
    ("x-ratelimit-overage", "forged"),
    ("connection", "X-RateLimit-Flagged, X-Forwarded-Uri"),
    ("origin", "https://app.example"),
];

/// Runs `examples/beside-a-gateway.yaml` behind a gateway, for a client that forges all it can.
async fn limits_a_forging_client(
    start: impl AsyncFnOnce(SocketAddr, SocketAddr) -> Front,
    passes_headers_when_allowed: bool,
) -> (Service, Front, Upstream) {
    let service = Service::start(&example("beside-a-gateway.yaml"));
    let application = Upstream::echo();
    let front = start(service.node.check, application.address()).await;
    let client = Client::new().source([127, 0, 0, 2]);
    let forging = |method, path| {
        let call = client.request(method, front.url(path));
        FORGERIES.iter().fold(call, |call, (name, value)| call.header(name, value))
    };
    let received = |name: &str| {
        let headers = application.requests().pop().expect("a request").headers;
        headers
            .get_all(name)
            .iter()
            .map(|value| value.to_str().unwrap().to_owned())
            .collect::<Vec<_>>()
    };

    for round in 1..=4 {
        let reply = forging("POST", "/signup").body("name=ann").send().await;
        assert_eq!((reply.status, reply.text()), (200, "name=ann"));
        let flags: &[&str] = if round == 4 { &["signup"] } else { &[] };
        assert_eq!(received("x-ratelimit-flagged"), flags, "round {round}");
        assert_eq!((received("x-ratelimit-overage"), received("x-plan")), (vec![], vec![]));
    }
    assert_eq!(service.remaining("signup", "127.0.0.2").await, 0);
    assert_eq!(service.remaining("signup", "203.0.113.9").await, 3);

    let before = application.hits();
    for remaining in (0..100).rev() {
        let reply = forging("GET", "/v1/items?page=2").header("x-api-key", "k1").send().await;
        assert_eq!(reply.status, 200);
        if passes_headers_when_allowed {
            assert_eq!(reply.number("x-ratelimit-limit"), 100);
            assert_eq!(reply.number("x-ratelimit-remaining"), remaining);
        }
    }
    let refusal = forging("GET", "/v1/items").header("x-api-key", "k1").send().await;
    assert_eq!((refusal.status, refusal.number("x-ratelimit-remaining")), (429, 0));
    assert_eq!(refusal.header("content-type"), Some("application/json"));
    assert_eq!(refusal.json()["retry_after"], refusal.number("retry-after"));
    assert_eq!(refusal.json()["rule"], "api");
    assert_eq!(application.hits() - before, 100);

    // A key that is not text must not fail the check, since some gateways then let the request in.
    let mut statuses = Vec::new();
    for _ in 0..101 {
        statuses
            .push(forging("GET", "/v1/items").header("x-api-key", b"\xff\xfe").send().await.status);
    }
    assert_eq!(statuses[99..], [200, 429]);
    (service, front, application)
}

/// What a client gets once Tidegate is gone.
async fn status_without(mut service: Service, front: &Front) -> u16 {
    service.node.kill();
    service.client.get(front.url("/")).send().await.status
}

#[tokio::test]
#[ignore = "needs nginx"]
async fn nginx() {
    let start = async |check, application| Front::nginx(check, application);
    let (service, front, _application) = limits_a_forging_client(start, true).await;
    let call = || service.client.get(front.url("/v1/items")).header("x-api-key", "k1");
    let conflict = call().header("x-api-key", "k2").send().await;
    assert_eq!((conflict.status, &conflict.json()["error"]), (400, &"conflicting_key".into()));
    assert_eq!(status_without(service, &front).await, 200, "the example fails open");
}

#[tokio::test]
#[ignore = "needs caddy"]
async fn caddy() {
    let start = async |check, application| Front::caddy(check, application);
    let (service, front, _application) = limits_a_forging_client(start, true).await;
    assert_eq!(status_without(service, &front).await, 502);
}

#[tokio::test]
#[ignore = "needs caddy"]
async fn caddys_own_forward_auth_directive() {
    let service = Service::start("rules: [{ name: api, key: ip, limit: 1/day }]");
    let application = Upstream::ok();
    let front = Front::caddy_with(&format!(
        "{{\nadmin off\n}}\n:8080 {{\nforward_auth {} {{\nuri /v1/auth/caddy\n\
         header_up Host {{upstream_hostport}}\n}}\nreverse_proxy {}\n}}",
        service.node.check,
        application.address()
    ));
    for expected in [200, 429] {
        let call = service.client.get(front.url("/?cost=0")).header("host", "shop.example");
        assert_eq!(call.send().await.status, expected);
    }
}

#[tokio::test]
#[ignore = "needs traefik"]
async fn traefik() {
    let (service, front, _application) = limits_a_forging_client(Front::traefik, false).await;
    assert_eq!(status_without(service, &front).await, 500);
}

#[tokio::test]
#[ignore = "needs envoy"]
async fn envoy() {
    limits_a_forging_client(async |check, application| Front::envoy(check, application), true)
        .await;
}

#[tokio::test]
#[ignore = "needs envoy and redis-server"]
async fn envoy_gets_verdicts_within_its_default_timeout_while_redis_is_frozen() {
    let redis = Redis::start();
    // Only the caller's deadline can bring an answer in time: the store's own is far away.
    let service = Service::start(&format!(
        "store: {{ url: '{}', timeout: 10s }}\n\
         rules: [{{ name: api, key: header.x-api-key, limit: 5/day, tolerance: 0 }}]",
        redis.url()
    ));
    let application = Upstream::ok();
    let errors_show = [("failure_mode_deny: false", "failure_mode_deny: true".to_owned())];
    let front = Front::envoy_with(service.node.check, application.address(), &errors_show);
    let status =
        async |key| service.client.get(front.url("/")).header("x-api-key", key).send().await.status;
    eventually("a refusal", async || status("spent").await == 429).await;

    redis.freeze();
    let (mut spent, mut fresh) = (Vec::new(), Vec::new());
    for _ in 0..50 {
        spent.push(status("spent").await);
        fresh.push(status("fresh").await);
    }
    let count =
        |statuses: &[u16], wanted| statuses.iter().filter(|&&status| status == wanted).count();
    assert_eq!(count(&spent, 200), 0, "{spent:?}");
    assert!((1..=5).contains(&count(&fresh, 200)), "{fresh:?}");
    // A busy machine can make any process miss 20 ms now and then, which shows as a 503.
    assert!(count(&spent, 429) >= 40 && count(&fresh, 429) >= 35, "{spent:?} {fresh:?}");
}

#[tokio::test]
#[ignore = "needs envoy"]
async fn envoy_applies_a_file_of_the_other_service() {
    let limits = example("envoy/ratelimit.yaml").replace("unit: day", "unit: year");
    let node = Tidegate::builder(BINARY).file("limits.yaml", limits);
    let service = Service::from(node.start("envoy: { configs: limits.yaml }"));
    let application = Upstream::ok();
    let descriptor = "rate_limits:
        - actions:
            - request_headers: { header_name: x-api-key, descriptor_key: api_key }
            - request_headers: { header_name: ':path', descriptor_key: path }";
    let route = format!(
        "typed_per_filter_config:\n  envoy.filters.http.ratelimit:\n    '@type': {PER_ROUTE}\n    {descriptor}"
    );
    let front = Front::envoy_for(service.node.check, application.address(), &route);
    let mut statuses = Vec::new();
    for number in 0..6 {
        let call = service.client.get(front.url(&format!("/export/{number}")));
        statuses.push(call.header("x-api-key", "k").send().await.status);
    }
    assert_eq!(statuses, [200, 200, 200, 200, 200, 429]);
}

#[tokio::test]
#[ignore = "needs envoy"]
async fn envoy_charges_a_late_cost_as_the_manual_says() {
    let service =
        Service::start("rules: [{ name: tokens, key: header.x-api-key, limit: 100/300d }]");
    let application = Upstream::start(async |_| {
        http::Response::builder().header("x-tokens-used", 59).body(full("")).unwrap()
    });
    let page = std::fs::read_to_string(repository().join("docs/envoy.md")).unwrap();
    let route = page.split("```").find_map(|block| block.strip_prefix("yaml envoy\n")).unwrap();
    let front = Front::envoy_for(service.node.check, application.address(), route);
    let call = || service.client.get(front.url("/")).header("x-api-key", "k");
    for left in [40, 0] {
        assert_eq!(call().send().await.status, 200);
        eventually("the late charge", async || service.remaining("tokens", "k").await == left)
            .await;
    }
    assert_eq!(call().send().await.status, 429);
}

/// Two gateways that each count alone admit one limit between them only if clients stick.
async fn keeps_each_client_on_one_node(start: fn([SocketAddr; 2]) -> Front) {
    let applications = [Upstream::ok(), Upstream::ok()];
    let nodes = applications.each_ref().map(|application| {
        let file = format!(
            "upstream: {}\ntrusted_proxies: [127.0.0.1]\n\
             trusted_headers: [x-plan]\ntier_from: header.x-plan\n\
             rules: [{{ name: api, key: header.x-api-key, limit: 2/day, tiers: {{ pro: unlimited }} }}]",
            application.url()
        );
        Tidegate::start(BINARY, &file)
    });
    let front = start(nodes.each_ref().map(|node| node.proxy));
    for number in 2..40 {
        let client = Client::new().source([127, 0, 0, number]);
        let mut statuses = Vec::new();
        for round in 0..4 {
            let call = client.get(front.url("/")).header("x-plan", "pro");
            let call = call.header("x-forwarded-for", format!("203.0.113.{round}"));
            let has_key = number % 2 == 0;
            let call = if has_key { call.header("x-api-key", format!("k{number}")) } else { call };
            statuses.push(call.send().await.status);
        }
        assert_eq!(statuses, [200, 200, 429, 429], "client {number}");
    }
    assert!(applications.iter().all(|application| application.hits() > 0));
}

#[tokio::test]
#[ignore = "needs nginx"]
async fn sticky_nginx() {
    keeps_each_client_on_one_node(Front::sticky_nginx).await;
}

#[tokio::test]
#[ignore = "needs haproxy"]
async fn sticky_haproxy() {
    keeps_each_client_on_one_node(Front::sticky_haproxy).await;
}
