//! Requests that are malformed, or that two parsers could read differently.

use tidegate_testkit::Upstream;

use crate::support::{GET, Raw, gateway, status};

const INNER: &str = "GET /inner HTTP/1.1\r\nhost: api\r\n\r\n";

#[tokio::test]
async fn malformed_requests_are_refused_and_reach_nobody() {
    let upstream = Upstream::ok();
    let node = gateway(&upstream, "");
    let post = |lines: &str| format!("POST / HTTP/1.1\r\nhost: api\r\n{lines}\r\n\r\n0\r\n\r\n");
    for (request, expected) in [
        ("\u{16}\u{3}\u{1} not HTTP at all, nor short\r\n\r\n".into(), 400),
        ("GET / HTTP/1.1\r\n\r\n".into(), 400),
        ("GET / HTTP/1.1\r\nhost: a\r\nhost: b\r\n\r\n".into(), 400),
        ("GET / HTTP/1.1\r\nhost: a@b\r\n\r\n".into(), 400),
        ("GET / HTTP/1.1\r\nhost: a/b\r\n\r\n".into(), 400),
        ("GET api HTTP/1.1\r\nhost: api\r\n\r\n".into(), 400),
        ("CONNECT api:80 HTTP/1.1\r\nhost: api\r\n\r\n".into(), 501),
        (post("content-length: 5\r\ncontent-length: 0"), 400),
        (post("content-length: +5"), 400),
        (post("content-length: 5, 0"), 400),
        (post("transfer-encoding : chunked"), 400),
        (post("transfer-encoding:\r\n chunked"), 400),
        (post("transfer-encoding: chunked, identity"), 400),
        (post("transfer-encoding: gzip, chunked"), 501),
        (post("transfer-encoding: chunked\r\ntransfer-encoding: chunked"), 501),
        (post(&format!("cookie: {}", "x".repeat(66_000))), 431),
        (post(&"a: b\r\n".repeat(150)), 431),
    ] {
        let answer = Raw::open(node.proxy).await.send(&request).await.status().await;
        assert_eq!(answer, Some(expected), "{:.80?}", request);
    }
    assert_eq!(upstream.hits(), 0);
    assert_eq!(status(&node, "/").await, 200);
}

#[tokio::test]
async fn one_request_never_reaches_the_upstream_as_two() {
    let upstream = Upstream::echo();
    let node = gateway(&upstream, "workers: 1");
    let length = INNER.len();
    let chunked = format!("{length:x}\r\n{INNER}\r\n0\r\n\r\n");
    let requests = [
        ("POST", "content-length: 4\r\ntransfer-encoding: chunked".into(), chunked.as_str()),
        ("POST", "transfer-encoding: chunked\r\ncontent-length: 4".into(), &chunked),
        ("GET", "transfer-encoding: chunked".into(), &chunked),
        ("GET", format!("content-length: {length}"), INNER),
        ("GET", format!("connection: content-length\r\ncontent-length: {length}"), INNER),
    ];
    for (method, framing, body) in &requests {
        let mut client = Raw::open(node.proxy).await;
        client.send(format!("{method} / HTTP/1.1\r\nhost: api\r\n{framing}\r\n\r\n{body}")).await;
        assert_eq!(client.status().await, Some(200), "{framing}");
        assert!(client.until(INNER).await.ends_with(INNER), "the body is echoed: {framing}");
    }

    // By its length the body holds a request, and by its chunks that request follows it.
    let framing = format!("content-length: {}\r\ntransfer-encoding: chunked", length + 5);
    let request = format!("POST / HTTP/1.1\r\nhost: api\r\n{framing}\r\n\r\n0\r\n\r\n{INNER}");
    let answers = Raw::open(node.proxy).await.send(request).await.until_closed().await;
    assert_eq!(answers.matches("HTTP/1.1").count(), 1);

    let seen = upstream.requests();
    assert_eq!(seen.len(), requests.len() + 1);
    for request in seen {
        let has = |name| request.headers.contains_key(name);
        assert!(request.uri == "/" && has("content-length") != has("transfer-encoding"));
    }
}

#[tokio::test]
async fn a_broken_chunk_is_the_clients_fault() {
    let upstream = Upstream::ok();
    let node = gateway(&upstream, "");
    let request =
        "POST / HTTP/1.1\r\nhost: api\r\ntransfer-encoding: chunked\r\n\r\n1\r\nx\r\nzz\r\n";
    assert_eq!(Raw::open(node.proxy).await.send(request).await.status().await, Some(400));
    assert_eq!(status(&node, "/").await, 200);
}

#[tokio::test]
async fn pipelined_requests_are_each_counted() {
    let upstream = Upstream::ok();
    let node = gateway(&upstream, "rules: [{ name: two, limit: 2/hour }]");
    let mut client = Raw::open(node.proxy).await;
    client.send(GET.repeat(3)).await;
    for expected in [200, 200, 429] {
        assert_eq!(client.status().await, Some(expected));
    }
}
