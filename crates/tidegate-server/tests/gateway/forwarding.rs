//! What the upstream and the client each get to see.

use http::Response;
use tidegate_testkit::{Client, Upstream, full};

use crate::support::{Raw, gateway, status};

const TWO_A_MINUTE: &str = "rules: [{ name: api, key: ip, limit: 2/minute }]";

#[tokio::test]
async fn forwards_within_the_limit_and_refuses_beyond_it() {
    for client in [Client::new(), Client::new().http2()] {
        let upstream = Upstream::echo();
        let node = gateway(&upstream, TWO_A_MINUTE);
        let send = || client.put(node.proxy_url("/a/../b%2Fc?q=1")).body("order").send();
        for remaining in [1, 0] {
            let reply = send().await;
            assert_eq!((reply.status, reply.text()), (200, "order"));
            assert_eq!(reply.number("x-ratelimit-remaining"), remaining);
        }
        let refusal = send().await;
        assert_eq!((refusal.status, &refusal.json()["rule"]), (429, &"api".into()));

        let seen = upstream.requests();
        assert_eq!(seen.len(), 2);
        assert_eq!(seen[0].method, "PUT");
        assert_eq!(seen[0].uri, "/a/../b%2Fc?q=1");
        assert_eq!(seen[0].headers["host"], node.proxy.to_string());
        assert!(seen[0].headers["via"].to_str().unwrap().ends_with(" tidegate"));
    }
}

#[tokio::test]
async fn hop_by_hop_headers_stop_here_both_ways() {
    let upstream = Upstream::start(|_| async {
        let response = Response::builder().header("connection", "x-inner").header("x-inner", "1");
        response.header("keep-alive", "timeout=5").header("x-kept", "1").body(full("")).unwrap()
    });
    let node = gateway(&upstream, "");
    let reply = Client::new()
        .get(node.proxy_url("/"))
        .header("connection", "X-Outer, host, x-forwarded-for, upgrade")
        .header("x-outer", "1")
        .header("upgrade", "h2c")
        .header("te", "gzip, trailers")
        .header("proxy-authorization", "Basic eA==")
        .send()
        .await;
    let seen = &upstream.requests()[0].headers;
    for name in ["connection", "x-outer", "upgrade", "proxy-authorization"] {
        assert!(!seen.contains_key(name), "{name}");
    }
    assert_eq!(seen["te"], "trailers");
    assert_eq!(seen["x-forwarded-for"], "127.0.0.1");
    assert_eq!(seen["host"], node.proxy.to_string());
    let passed = ["x-inner", "keep-alive", "x-kept"].map(|name| reply.header(name).is_some());
    assert_eq!(passed, [false, false, true]);
}

#[tokio::test]
async fn only_a_trusted_proxy_speaks_for_a_client() {
    let upstream = Upstream::ok();
    let node = gateway(&upstream, "trusted_proxies: [127.0.0.2]\ntrusted_headers: [x-plan]");
    let claims = [
        ("x-forwarded-for", "192.0.2.1"),
        ("x-forwarded-for", "192.0.2.2"),
        ("x-forwarded-proto", "https"),
        ("connection", "x-forwarded-for"),
        ("x-real-ip", "192.0.2.1"),
        ("x_forwarded_for", "192.0.2.1"),
        ("forwarded", "for=192.0.2.1"),
        ("x-plan", "pro"),
    ];
    for host in [1, 2] {
        let call = Client::new().source([127, 0, 0, host]).get(node.proxy_url("/"));
        claims.iter().fold(call, |call, (name, value)| call.header(name, value)).send().await;
    }
    let [stranger, proxy] = [0, 1].map(|position| upstream.requests()[position].headers.clone());
    assert_eq!(stranger.get_all("x-forwarded-for").iter().collect::<Vec<_>>(), ["127.0.0.1"]);
    assert_eq!(stranger["x-forwarded-proto"], "http");
    assert_eq!(proxy["x-forwarded-for"], "192.0.2.1, 192.0.2.2, 127.0.0.2");
    assert_eq!(proxy["x-forwarded-proto"], "https");
    for (name, _) in &claims[4..] {
        assert!(!stranger.contains_key(*name) && proxy.contains_key(*name), "{name}");
    }
}

#[tokio::test]
async fn cookies_split_by_http2_are_joined() {
    let upstream = Upstream::ok();
    let node = gateway(&upstream, "");
    let call = Client::new().http2().get(node.proxy_url("/"));
    call.header("cookie", "a=1").header("cookie", "b=2").send().await;
    assert_eq!(upstream.requests()[0].headers["cookie"], "a=1; b=2");
}

#[tokio::test]
async fn rules_and_the_upstream_see_the_same_host() {
    let upstream = Upstream::ok();
    let node = gateway(&upstream, "rules: [{ name: b, match: { host: b.test }, limit: 1/hour }]");
    for expected in [200, 429] {
        let request = "GET http://b.test?q=1 HTTP/1.1\r\nhost: a.test\r\n\r\n";
        assert_eq!(Raw::open(node.proxy).await.send(request).await.status().await, Some(expected));
    }
    let seen = &upstream.requests()[0];
    assert_eq!(seen.headers["host"], "b.test");
    assert_eq!(seen.uri.to_string(), "/?q=1");
}

#[tokio::test]
async fn http_1_0_and_head_requests_work() {
    let upstream = Upstream::ok();
    let node = gateway(&upstream, "workers: 1");
    let old = Raw::open(node.proxy).await.send("GET / HTTP/1.0\r\n\r\n").await.until_closed().await;
    assert!(old.starts_with("HTTP/1.0 200") && old.ends_with("\r\n\r\nok"), "{old}");
    let head = Client::new().request("HEAD", node.proxy_url("/")).send().await;
    assert_eq!((head.number("content-length"), head.text()), (2, ""));
    assert_eq!(status(&node, "/").await, 200);
    assert_eq!(upstream.connections(), 1);
}

#[tokio::test]
async fn a_refused_client_is_not_told_to_continue() {
    let upstream = Upstream::echo();
    let node = gateway(&upstream, "rules: [{ name: once, limit: 1/hour }]");
    let head = "POST / HTTP/1.1\r\nhost: api\r\nexpect: 100-continue\r\ncontent-length: 5\r\n\r\n";
    let mut first = Raw::open(node.proxy).await;
    assert_eq!(first.send(head).await.status().await, Some(100));
    assert_eq!(first.send("order").await.status().await, Some(200));
    assert_eq!(first.until("order").await, "order");
    assert_eq!(Raw::open(node.proxy).await.send(head).await.status().await, Some(429));
}

#[tokio::test]
async fn a_client_that_is_still_uploading_gets_its_refusal() {
    let upstream = Upstream::ok();
    let node = gateway(&upstream, "rules: [{ name: never, limit: 0/hour }]");
    let mut client = Raw::open(node.proxy).await;
    client.send("POST / HTTP/1.1\r\nhost: api\r\ncontent-length: 8000000\r\n\r\n").await;
    assert_eq!(client.send(vec![b'x'; 8_000_000]).await.status().await, Some(429));
}

#[tokio::test]
async fn a_body_that_a_rule_has_read_arrives_whole() {
    let upstream = Upstream::echo();
    let node = gateway(&upstream, "rules: [{ name: login, key: body.user, limit: 1/hour }]");
    let login =
        |user| Client::new().post(node.proxy_url("/")).json(format!(r#"{{"user":"{user}"}}"#));
    assert_eq!(login("sam").send().await.text(), r#"{"user":"sam"}"#);
    assert_eq!(login("sam").send().await.status, 429);
    assert_eq!(login("kim").send().await.status, 200);
}
