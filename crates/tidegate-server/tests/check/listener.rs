//! What the `check` listener does with callers that are slow, wrong or not allowed.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use http::Request;
use serde_json::json;
use tidegate_testkit::{Certificates, Client, PATIENCE, Signal, eventually, streamed};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;

use crate::support::{Service, descriptor};

const RULES: &str = "rules: [{ name: api, key: user, limit: 5/day }]";
const CHECK: &str = r#"{"rule":"api","client":"a"}"#;

fn both_versions() -> [Client; 2] {
    [Client::new(), Client::new().http2()]
}

#[tokio::test]
async fn an_unknown_path_or_method_is_told_what_there_is() {
    let service = Service::start(RULES);
    for client in both_versions() {
        let reply = client.get(service.node.check_url("/v1/check")).send().await;
        assert_eq!((reply.status, reply.header("allow")), (405, Some("POST")));
        let reply = client.post(service.node.check_url("/check")).send().await;
        assert!(reply.status == 404 && reply.text().contains("/v1/check"), "{reply:?}");
        let health = client.get(service.node.check_url("/healthcheck")).send().await;
        assert_eq!((health.status, health.text()), (200, "OK"));
        let head = client.request("HEAD", service.node.check_url("/healthcheck")).send().await;
        assert_eq!((head.status, head.text()), (200, ""));
    }
}

#[tokio::test]
async fn a_body_may_come_in_pieces_but_neither_too_large_nor_too_slow() {
    let service = Service::start(&format!("timeouts: {{ client: 1s }}\n{RULES}"));
    for client in both_versions() {
        let post = || client.post(service.node.check_url("/v1/check"));
        let (sender, body) = streamed();
        CHECK.as_bytes().chunks(5).for_each(|piece| sender.send(piece.into()).unwrap());
        drop(sender);
        assert_eq!(post().streamed_body(body).send().await.status, 200);

        let reply = post().body(CHECK.to_owned() + &" ".repeat(1 << 20)).send().await;
        assert_eq!((reply.status, &reply.json()["error"]), (413, &json!("body_too_large")));

        let (sender, body) = streamed();
        sender.send(CHECK.into()).unwrap();
        assert_eq!(post().streamed_body(body).send().await.status, 408);
    }
    assert_eq!(service.remaining("api", "a").await, 3);
}

#[tokio::test]
async fn a_connection_that_says_nothing_useful_is_closed() {
    let service = Service::start(&format!(
        "timeouts: {{ header: 200ms, idle: 200ms, client: 200ms }}\n{RULES}"
    ));
    let preface = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";
    for opening in ["", "P", "POST /v1/check HTTP/1.1\r\n", "PRI * HT", preface, "PRI junk\r\n\r\n"]
    {
        let mut socket = TcpStream::connect(service.node.check).await.unwrap();
        socket.write_all(opening.as_bytes()).await.unwrap();
        let closed = timeout(PATIENCE, socket.read_to_end(&mut Vec::new())).await.is_ok();
        assert!(closed, "after {opening:?}");
    }
}

#[tokio::test]
async fn an_unfinished_http2_head_has_the_header_timeout_and_an_unused_connection_has_not() {
    let service = Service::start("timeouts: { header: 500ms, idle: 1h, client: 1h }");
    let socket = TcpStream::connect(service.node.check).await.unwrap();
    let (mut unused, connection) = h2::client::handshake(socket).await.unwrap();
    tokio::spawn(connection);
    let start = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x04\0\0\0\0\0";
    // A frame without its payload, and one without its continuation.
    for head in ["\0\0\x08\x01\x05\0\0\0\x01", "\0\0\0\x01\x01\0\0\0\x01"] {
        let mut socket = TcpStream::connect(service.node.check).await.unwrap();
        socket.write_all([start, head].concat().as_bytes()).await.unwrap();
        assert!(timeout(PATIENCE, socket.read_to_end(&mut Vec::new())).await.is_ok(), "{head:?}");
    }
    let request = Request::get(service.node.check_url("/healthcheck")).body(()).unwrap();
    assert_eq!(unused.send_request(request, true).unwrap().0.await.unwrap().status(), 200);
}

#[tokio::test]
async fn silence_after_a_tls_handshake_has_the_header_timeout() {
    let certificates = Certificates::generate();
    let tls = json!({ "cert": certificates.cert, "key": certificates.key });
    let service = Service::start(&format!(
        "listen: {{ check: {{ address: '{{check}}', tls: {tls} }}, admin: off }}
timeouts: {{ header: 1s, idle: 1h, client: 1h }}"
    ));
    let socket = TcpStream::connect(service.node.check).await.unwrap();
    let connector = TlsConnector::from(Arc::new(certificates.client_config()));
    let mut socket = connector.connect("localhost".try_into().unwrap(), socket).await.unwrap();
    assert!(timeout(PATIENCE, socket.read_to_end(&mut Vec::new())).await.is_ok());
}

#[tokio::test]
async fn an_idle_http2_connection_is_closed_on_time() {
    let service = Service::start("timeouts: { header: 1h, idle: 4s, client: 1h }");
    let socket = TcpStream::connect(service.node.check).await.unwrap();
    let (mut sender, connection) = h2::client::handshake(socket).await.unwrap();
    let request = Request::get(service.node.check_url("/healthcheck")).body(()).unwrap();
    let (_call, since) = (sender.send_request(request, true).unwrap(), Instant::now());
    timeout(PATIENCE, connection).await.unwrap().unwrap();
    let waited = since.elapsed();
    assert!((Duration::from_secs(4)..Duration::from_millis(7500)).contains(&waited), "{waited:?}");
}

/// Sends `requests` in one write, and gives each response that comes before the connection closes.
async fn exchange(service: &Service, requests: &str) -> Vec<String> {
    let mut socket = TcpStream::connect(service.node.check).await.unwrap();
    socket.write_all(requests.as_bytes()).await.unwrap();
    let mut text = String::new();
    timeout(PATIENCE, socket.read_to_string(&mut text)).await.unwrap().unwrap();
    text.split("HTTP/1.1 ").skip(1).map(str::to_owned).collect()
}

fn raw_check(headers: &str, body: &str) -> String {
    format!("POST /v1/check HTTP/1.1\r\nHost: localhost\r\n{headers}\r\n\r\n{body}")
}

#[tokio::test]
async fn plain_checks_and_others_on_one_connection_are_answered_alike_and_in_order() {
    let service = Service::start(&format!("ietf_headers: true\n{RULES}"));
    let plain = raw_check("Content-Length: 27", CHECK);
    let chunked = raw_check("Transfer-Encoding: chunked", &format!("1b\r\n{CHECK}\r\n0\r\n\r\n"));
    let last = raw_check("Content-Length: 27\r\nConnection: close", CHECK);
    let responses = exchange(&service, &[&*plain, &plain, &chunked, &plain, &last].concat()).await;
    assert_eq!(responses.len(), 5);
    for (response, remaining) in responses.iter().zip((0..5).rev()) {
        assert!(response.contains(&format!(r#""remaining":{remaining}"#)), "{response}");
    }
    let names = |response: &str| -> BTreeSet<String> {
        response.lines().filter_map(|line| Some(line.split_once(": ")?.0.to_owned())).collect()
    };
    assert_eq!(names(&responses[0]), names(&responses[3]));
}

#[tokio::test]
async fn a_check_with_ambiguous_framing_is_never_taken_for_two() {
    let service = Service::start(&format!("timeouts: {{ idle: 200ms }}\n{RULES}"));
    let body = CHECK.to_owned() + &raw_check("Content-Length: 27", CHECK);
    for framing in [
        format!("Content-Length: 27\r\nContent-Length: {}", body.len()),
        "Content-Length: +27".into(),
        "Content-Length: 27\r\nTransfer-Encoding: chunked".into(),
        "Content-Length: 27\r\nTransfer-Encoding : chunked".into(),
    ] {
        let responses = exchange(&service, &raw_check(&framing, &body)).await;
        assert!(
            matches!(&responses[..], [only] if only.starts_with("400")),
            "{framing}: {responses:?}"
        );
    }
    assert_eq!(service.remaining("api", "a").await, 5);
    assert_eq!(exchange(&service, &raw_check("Content-Length: 27", CHECK)).await.len(), 1, "idle");
}

#[tokio::test]
async fn a_web_page_cannot_spend_allowance() {
    let service = Service::start(RULES);
    let envoy = json!({ "domain": "edge", "descriptors": [descriptor("user=a")] }).to_string();
    for (path, body) in [("/v1/check", CHECK), ("/json", &envoy)] {
        let post = || service.client.post(service.node.check_url(path)).body(body.to_owned());
        assert_eq!(post().header("origin", "https://page.example").send().await.status, 403);
        assert_eq!(post().header("host", "rebound.example").send().await.status, 403);
    }
    let auth = service.client.get(service.node.check_url("/v1/auth/caddy"));
    let auth = auth.header("x-forwarded-method", "GET").header("x-forwarded-uri", "/");
    assert_eq!(auth.header("host", "rebound.example").send().await.status, 403);
    assert_eq!(service.remaining("api", "a").await, 5);
}

#[tokio::test]
async fn with_tls_and_a_token_every_call_but_health_needs_the_token() {
    let certificates = Certificates::generate();
    let tls = json!({ "cert": certificates.cert, "key": certificates.key });
    let listener = format!("{{ address: '{{check}}', token: a-long-enough-token, tls: {tls} }}");
    let service = Service::start(&format!("listen: {{ check: {listener}, admin: off }}\n{RULES}"));
    let url = |path| format!("https://localhost:{}{path}", service.node.check.port());
    for client in both_versions().map(|client| client.trusting(&certificates)) {
        for path in ["/v1/check", "/v1/check/batch", "/v1/finish", "/json", "/v1/auth/traefik"] {
            assert_eq!(client.post(url(path)).body(CHECK).send().await.status, 401, "{path}");
        }
        assert_eq!(client.get(url("/healthcheck")).send().await.status, 200);
        let check =
            client.post(url("/v1/check")).header("authorization", "Bearer a-long-enough-token");
        assert_eq!(check.body(CHECK).send().await.status, 200);
        let auth =
            client.get(url("/v1/auth/traefik")).header("x-tidegate-token", "a-long-enough-token");
        let auth = auth.header("authorization", "Bearer the-clients-own");
        let auth = auth.header("x-forwarded-method", "GET").header("x-forwarded-uri", "/");
        assert_eq!(auth.send().await.status, 200);
    }
}

#[tokio::test]
async fn a_drain_fails_the_health_check_and_finishes_the_calls_under_way() {
    let mut service = Service::start(&format!("timeouts: {{ drain_delay: 1s }}\n{RULES}"));
    let calls = both_versions().map(|client| {
        let (sender, body) = streamed();
        sender.send(CHECK.into()).unwrap();
        let call = client.post(service.node.check_url("/v1/check")).streamed_body(body);
        (sender, tokio::spawn(call.send()))
    });
    let health =
        async || service.client.get(service.node.check_url("/healthcheck")).send().await.status;
    assert_eq!(health().await, 200);
    service.node.signal(Signal::TERM);
    eventually("the drain", async || health().await == 500).await;
    eventually("the port to close", async || TcpStream::connect(service.node.check).await.is_err())
        .await;
    for (sender, call) in calls {
        drop(sender);
        assert_eq!(call.await.unwrap().status, 200);
    }
    // Lets this thread's HTTP/2 connection answer the node's goodbye.
    eventually("the exit", async || !service.node.process.is_running()).await;
    assert!(service.node.process.wait().success());
}
