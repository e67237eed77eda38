//! Routes, balancing, pooled connections, and upstreams that fail.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use http::{Response, Version};
use tidegate_testkit::{Client, Tidegate, Upstream, eventually, free_address, full};
use tokio::net::TcpListener;

use crate::support::{BINARY, Raw, gateway, holding, logged, status};

fn named(name: &'static str) -> Upstream {
    Upstream::start(move |_| async move { Response::new(full(name)) })
}

/// Gives `answer` to the first request on each connection, and hangs up on reading the second.
async fn one_shot(answer: &'static str) -> (String, Arc<AtomicUsize>) {
    let listener = TcpListener::bind(free_address()).await.unwrap();
    let (url, heads) = (format!("http://{}", listener.local_addr().unwrap()), Arc::default());
    let count: Arc<AtomicUsize> = Arc::clone(&heads);
    tokio::spawn(async move {
        loop {
            let (mut peer, count) = (Raw(listener.accept().await.unwrap().0), count.clone());
            tokio::spawn(async move {
                for answer in [answer, ""] {
                    count.fetch_add(peer.until("\r\n\r\n").await.len().min(1), Relaxed);
                    peer.send(answer).await;
                }
            });
        }
    });
    (url, heads)
}

#[tokio::test]
async fn a_dead_upstream_is_a_502_that_frees_its_slot_and_names_no_address() {
    let dead = free_address();
    let yaml = format!("upstream: http://{dead}\nrules: [{{ name: slots, concurrent: 1 }}]");
    let node = Tidegate::start(BINARY, &yaml);
    for _ in 0..3 {
        let reply = Client::new().get(node.proxy_url("/")).send().await;
        assert_eq!((reply.status, &reply.json()["error"]), (502, &"bad_gateway".into()));
        assert_eq!(reply.number("x-ratelimit-limit"), 1);
        assert!(!reply.text().contains(&dead.port().to_string()));
    }
    assert_eq!(node.logs().matches("the upstream server is failing").count(), 1);
}

#[tokio::test]
async fn an_answer_that_is_not_http_is_a_502() {
    let (url, _) = one_shot("SSH-2.0-OpenSSH\r\n\r\n").await;
    assert_eq!(status(&Tidegate::start(BINARY, &format!("upstream: {url}")), "/").await, 502);
}

#[tokio::test]
async fn what_an_upstream_sends_beyond_a_response_never_becomes_the_next_one() {
    let (url, _) = one_shot(
        "HTTP/1.1 103 Early Hints\r\n\r\nHTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\nok\
         HTTP/1.1 200 OK\r\ncontent-length: 5\r\n\r\nstray",
    )
    .await;
    let node = Tidegate::start(BINARY, &format!("workers: 1\nupstream: {url}"));
    for _ in 0..3 {
        assert_eq!(Client::new().post(node.proxy_url("/")).send().await.text(), "ok");
    }
}

#[tokio::test]
async fn a_connection_that_the_upstream_has_closed_is_not_used() {
    let listener = TcpListener::bind(free_address()).await.unwrap();
    let yaml = format!("workers: 1\nupstream: http://{}", listener.local_addr().unwrap());
    let node = Tidegate::start(BINARY, &yaml);
    for answer in ["1.1 200 OK\r\ncontent-length: 2", "1.0 200 OK", "1.1 200 OK"] {
        let serve_once = async {
            let mut peer = Raw(listener.accept().await.unwrap().0);
            peer.until("order").await;
            peer.send(format!("HTTP/{answer}\r\n\r\nok")).await;
        };
        let call = Client::new().post(node.proxy_url("/")).body("order").send();
        assert_eq!(tokio::join!(call, serve_once).0.text(), "ok");
    }
}

#[tokio::test]
async fn an_answer_that_comes_before_the_whole_upload_is_relayed() {
    let upstream = Upstream::start(|request| async move {
        let status = if request.method() == "POST" { 413 } else { 200 };
        Response::builder().status(status).body(full("")).unwrap()
    });
    let node = gateway(&upstream, "workers: 1");
    let request = "POST / HTTP/1.1\r\nhost: api\r\ncontent-length: 100000\r\n\r\nstart";
    assert_eq!(Raw::open(node.proxy).await.send(request).await.status().await, Some(413));
    assert_eq!(status(&node, "/").await, 200);
}

#[tokio::test]
async fn a_late_answer_is_a_504_that_frees_its_slot() {
    let (upstream, _permits) = holding();
    let more = "timeouts: { response: 300ms }\nrules: [{ name: slots, concurrent: 1 }]";
    let node = gateway(&upstream, more);
    assert_eq!(status(&node, "/held").await, 504);
    assert_eq!(status(&node, "/held").await, 504);
    assert_eq!(upstream.hits(), 2, "a request that timed out is not sent again");
}

#[tokio::test]
async fn a_stale_connection_is_retried_only_when_that_is_safe() {
    let (url, heads) = one_shot("HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n").await;
    let more = "workers: 1\ntimeouts: { pool: 1h }\nrules: [{ name: api, limit: 10/day }]";
    let node = Tidegate::start(BINARY, &format!("upstream: {url}\n{more}"));
    let client = Client::new();
    assert_eq!(status(&node, "/").await, 200);

    let retried = client.get(node.proxy_url("/")).send().await;
    assert_eq!((retried.status, heads.load(Relaxed)), (200, 3));
    assert_eq!(retried.number("x-ratelimit-remaining"), 8, "a retry is not charged");

    assert_eq!(client.post(node.proxy_url("/")).send().await.status, 502);
    assert_eq!(heads.load(Relaxed), 4, "a POST that may have run is not sent again");
}

#[tokio::test]
async fn connections_are_reused_and_then_closed_when_idle() {
    let upstream = Upstream::ok();
    let node = gateway(&upstream, "workers: 1\ntimeouts: { pool: 1h }");
    for _ in 0..20 {
        assert_eq!(Client::new().post(node.proxy_url("/")).body("x").send().await.status, 200);
    }
    assert_eq!(upstream.connections(), 1);

    let listener = TcpListener::bind(free_address()).await.unwrap();
    let yaml =
        format!("upstream: http://{}\ntimeouts: {{ pool: 200ms }}", listener.local_addr().unwrap());
    let node = Tidegate::start(BINARY, &yaml);
    let serve_once = async {
        let mut peer = Raw(listener.accept().await.unwrap().0);
        peer.until("\r\n\r\n").await;
        peer.send("HTTP/1.1 204 No Content\r\n\r\n").await.until_closed().await
    };
    assert_eq!(tokio::join!(status(&node, "/"), serve_once), (204, String::new()));
}

#[tokio::test]
async fn requests_share_http2_connections() {
    let (upstream, permits) = holding();
    let yaml = format!("workers: 1\nupstream: {{ url: '{}', protocol: http2 }}", upstream.url());
    let node = Tidegate::start(BINARY, &yaml);
    let client = Client::new().http2();
    let calls = (0..150).map(|_| client.get(node.proxy_url("/held")).send());
    let calls: tokio::task::JoinSet<_> = calls.collect();
    eventually("all to arrive", async || upstream.hits() == 150).await;
    permits.add_permits(150);
    assert!(calls.join_all().await.iter().all(|reply| reply.status == 200));
    assert_eq!(upstream.connections(), 2);
    assert_eq!(upstream.requests()[0].version, Version::HTTP_2);
}

#[tokio::test]
async fn servers_share_the_load_and_a_dead_one_costs_no_request() {
    let (one, other, dead) = (named("one"), named("other"), free_address());
    let yaml = format!("workers: 1\nupstream: [{}, http://{dead}, {}]", one.url(), other.url());
    let node = Tidegate::start(BINARY, &yaml);
    for _ in 0..20 {
        assert_eq!(Client::new().post(node.proxy_url("/")).body("x").send().await.status, 200);
    }
    assert_eq!((one.hits(), other.hits()), (10, 10));
}

#[tokio::test]
async fn a_failing_server_sits_out_and_comes_back() {
    let code = Arc::new(AtomicUsize::new(503));
    let shared = code.clone();
    let flaky = Upstream::start(move |_| {
        let response = Response::builder().status(shared.load(Relaxed) as u16).body(full(""));
        async { response.unwrap() }
    });
    let good = named("good");
    let node = Tidegate::start(
        BINARY,
        &format!("workers: 1\nupstream: [{}, {}]", flaky.url(), good.url()),
    );
    for _ in 0..20 {
        status(&node, "/").await;
    }
    // A slow machine may give it another trial.
    assert!((3..6).contains(&flaky.hits()), "{}", flaky.hits());
    code.store(204, Relaxed);
    eventually("its return", async || status(&node, "/").await == 204).await;
    logged(&node, "the upstream server is back", 1).await;
}

#[tokio::test]
async fn the_first_route_that_fits_wins() {
    let [users, site, rest] = ["users", "site", "rest"].map(named);
    let routes = format!(
        "routes:
  - {{ match: {{ path: /users/** }}, upstream: '{}' }}
  - {{ match: {{ host: site.test }}, upstream: {{ url: '{}', host: upstream }} }}",
        users.url(),
        site.url()
    );
    let node = gateway(&rest, &routes);
    for (host, path, expected) in [
        ("site.test", "/users/7", "users"),
        ("api.test", "//users/../users/7", "users"),
        ("SITE.test:80", "/", "site"),
        ("api.test", "/", "rest"),
    ] {
        let reply = Client::new().get(node.proxy_url(path)).header("host", host).send().await;
        assert_eq!(reply.text(), expected);
    }
    let seen = &site.requests()[0].headers;
    assert_eq!(seen["host"], site.address().to_string());
    assert_eq!(seen["x-forwarded-host"], "SITE.test:80");
    assert_eq!(status(&Tidegate::start(BINARY, &routes), "/").await, 404);
}

#[tokio::test]
async fn a_gateway_that_is_its_own_upstream_says_so() {
    assert_eq!(status(&Tidegate::start(BINARY, "upstream: http://{proxy}"), "/").await, 508);
}
