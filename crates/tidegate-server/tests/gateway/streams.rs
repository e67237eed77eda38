//! Bodies and tunnels that pass as they come.

use std::io;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::stream;
use http::{HeaderMap, Response};
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tidegate_testkit::{
    Body, Client, Tidegate, Upstream, eventually, free_address, full, streamed,
};
use tokio::io::{AsyncWriteExt, copy, split};
use tonic::transport::{Channel, Server, server::TcpIncoming};
use tonic_health::ServingStatus;
use tonic_health::pb::{HealthCheckRequest, health_client::HealthClient};

use crate::support::{BINARY, Raw, gateway, peak_memory, status};

const ONE_AT_A_TIME: &str = "rules: [{ name: slots, concurrent: 1 }]";

/// A sequence of whole megabytes, made as it is read.
fn megabytes(count: usize) -> Body {
    let megabyte = Bytes::from(vec![7; 1 << 20]);
    let frames = std::iter::repeat_n(megabyte, count).map(|data| Ok(Frame::data(data)));
    StreamBody::new(stream::iter(frames)).boxed()
}

async fn length_of(mut body: hyper::body::Incoming) -> usize {
    let mut length = 0;
    while let Some(frame) = body.frame().await {
        length += frame.unwrap().data_ref().map_or(0, Bytes::len);
    }
    length
}

#[tokio::test(flavor = "multi_thread")]
async fn a_gigabyte_passes_each_way_in_constant_memory() {
    let upstream = Upstream::echo();
    let node = gateway(&upstream, "workers: 1\nrules: [{ name: api, key: ip, limit: 9/hour }]");
    let echo = async |client: Client, count| {
        let response = client.post(node.proxy_url("/")).streamed_body(megabytes(count)).stream();
        assert_eq!(length_of(response.await.into_body()).await, count << 20);
    };
    echo(Client::new(), 1).await;
    let before = peak_memory(&node);
    echo(Client::new(), 1024).await;
    echo(Client::new().http2(), 64).await;
    let growth = peak_memory(&node) - before;
    assert!(growth < 24, "grew by {growth} MiB");
}

#[tokio::test]
async fn a_client_that_stops_reading_is_dropped_and_not_buffered_for() {
    for client in [Client::new(), Client::new().http2()] {
        let upstream = Upstream::start(|request| async move {
            Response::new(megabytes(if request.uri() == "/large" { 1024 } else { 0 }))
        });
        let node = gateway(&upstream, &format!("timeouts: {{ client: 500ms }}\n{ONE_AT_A_TIME}"));
        let before = peak_memory(&node);
        let unread = client.get(node.proxy_url("/large")).stream().await;
        eventually("the slot to come back", async || status(&node, "/").await == 200).await;
        assert!(unread.into_body().collect().await.is_err());
        assert!(peak_memory(&node) - before < 24);
    }
}

#[tokio::test]
async fn events_arrive_one_by_one_and_hold_their_slot_until_the_client_leaves() {
    let senders = Arc::new(Mutex::new(Vec::new()));
    let shared = senders.clone();
    let upstream = Upstream::start(move |request| {
        let (sender, body) = streamed();
        if request.uri() == "/events" {
            shared.lock().push(sender);
        }
        async {
            Response::builder().header("content-type", "text/event-stream").body(body).unwrap()
        }
    });
    let node = gateway(&upstream, ONE_AT_A_TIME);
    for client in [Client::new(), Client::new().http2()] {
        let mut events = client.get(node.proxy_url("/events")).stream().await.into_body();
        let sender = senders.lock().pop().unwrap();
        for event in ["data: 1\n\n", "data: 2\n\n"] {
            sender.send(event.into()).unwrap();
            assert_eq!(events.frame().await.unwrap().unwrap().into_data().unwrap(), event);
        }
        assert_eq!(status(&node, "/").await, 429);
        drop(events);
        eventually("the upstream to be let go", async || sender.is_closed()).await;
        eventually("the slot to come back", async || status(&node, "/").await == 200).await;
    }
}

#[tokio::test]
async fn a_response_that_breaks_off_or_falls_silent_never_looks_complete() {
    let upstream = Upstream::start(|request| async move {
        let start = stream::iter([Ok(Frame::data(Bytes::from("start")))]);
        let end = stream::once(async move {
            tokio::time::sleep(std::time::Duration::from_millis(50)).await;
            if request.uri() == "/silent" {
                std::future::pending::<()>().await;
            }
            Err(io::Error::other("crashed"))
        });
        Response::new(BodyExt::boxed(StreamBody::new(stream::StreamExt::chain(start, end))))
    });
    let node = gateway(&upstream, "timeouts: { stream: 300ms }");
    for client in [Client::new(), Client::new().http2()] {
        for path in ["/broken", "/silent"] {
            let error = client.get(node.proxy_url(path)).try_send().await.unwrap_err();
            assert!(error.is::<hyper::Error>(), "{path}: {error:?}");
        }
    }
}

#[tokio::test]
async fn trailers_pass_both_ways_between_any_versions() {
    let upstream = Upstream::start(|request| async {
        let body = request.into_body().map_err(io::Error::other).boxed();
        Response::builder().header("trailer", "x-sum").body(body).unwrap()
    });
    for protocol in ["http1", "http2"] {
        let yaml = format!("upstream: {{ url: '{}', protocol: {protocol} }}", upstream.url());
        let node = Tidegate::start(BINARY, &yaml);
        for client in [Client::new(), Client::new().http2()] {
            let trailers = HeaderMap::from_iter([("x-sum".parse().unwrap(), 7.into())]);
            let frames = [Frame::data(Bytes::from("data")), Frame::trailers(trailers)];
            let body = StreamBody::new(stream::iter(frames.map(Ok))).boxed();
            let call = client.post(node.proxy_url("/")).header("te", "trailers");
            let reply = call.header("trailer", "x-sum").streamed_body(body).send().await;
            assert_eq!((reply.text(), reply.header("x-sum")), ("data", None));
            assert_eq!(reply.trailers["x-sum"], "7", "{protocol}");
        }
    }
}

/// Switches to the protocol named by the path, says `hello`, and echoes.
fn switching() -> Upstream {
    Upstream::start(|mut request| async move {
        if request.uri() == "/" {
            return Response::new(full("plain"));
        }
        let upgrade = hyper::upgrade::on(&mut request);
        tokio::spawn(async move {
            let (mut reader, mut writer) = split(TokioIo::new(upgrade.await.ok()?));
            writer.write_all(b"hello").await.ok()?;
            copy(&mut reader, &mut writer).await.ok()
        });
        let response = Response::builder().status(101).header("connection", "upgrade");
        response.header("upgrade", &request.uri().path()[1..]).body(full("")).unwrap()
    })
}

fn handshake(path: &str, protocol: &str) -> String {
    let wish = format!("connection: keep-alive, Upgrade\r\nupgrade: {protocol}");
    format!("GET {path} HTTP/1.1\r\nhost: api\r\n{wish}\r\n\r\n")
}

#[tokio::test]
async fn a_websocket_is_a_tunnel_that_holds_its_slot() {
    let upstream = switching();
    let node = gateway(&upstream, ONE_AT_A_TIME);
    let mut socket = Raw::open(node.proxy).await;
    let head = socket.send(handshake("/websocket", "WebSocket")).await.until("\r\n\r\n").await;
    assert!(head.starts_with("HTTP/1.1 101") && head.contains("upgrade: websocket"), "{head}");
    assert!(head.contains("x-ratelimit-remaining: 0"), "{head}");
    assert_eq!(socket.send("ping").await.until("ping").await, "helloping");
    assert_eq!(status(&node, "/").await, 429);

    socket.send("last").await.0.shutdown().await.unwrap();
    assert_eq!(socket.until_closed().await, "last");
    eventually("the slot to come back", async || status(&node, "/").await == 200).await;
}

#[tokio::test]
async fn a_silent_tunnel_closes_and_no_other_protocol_gets_one() {
    let upstream = switching();
    let node = gateway(&upstream, "timeouts: { stream: 500ms }");
    for (path, protocol) in [("/h2c", "h2c"), ("/h2c", "websocket"), ("/websocket", "h2c")] {
        let mut client = Raw::open(node.proxy).await;
        assert_eq!(client.send(handshake(path, protocol)).await.status().await, Some(502));
    }
    let mut socket = Raw::open(node.proxy).await;
    assert_eq!(socket.send(handshake("/websocket", "websocket")).await.status().await, Some(101));
    assert_eq!(socket.until_closed().await, "hello");
}

#[tokio::test]
async fn grpc_calls_and_streams_pass_and_are_refused_with_a_grpc_status() {
    let (reporter, health) = tonic_health::server::health_reporter();
    let address = free_address();
    let incoming = TcpIncoming::bind(address).unwrap();
    tokio::spawn(Server::builder().add_service(health).serve_with_incoming(incoming));
    let yaml = format!("upstream: http://{address}\nrules: [{{ name: api, limit: 3/hour }}]");
    let node = Tidegate::start(BINARY, &yaml);
    let channel = Channel::from_shared(node.proxy_url("")).unwrap().connect().await.unwrap();
    let mut client = HealthClient::new(channel);
    let about = |service: &str| HealthCheckRequest { service: service.into() };

    let reply = client.check(about("")).await.unwrap();
    assert_eq!(reply.metadata().get("x-ratelimit-remaining").unwrap(), "2");
    assert_eq!(client.check(about("other")).await.unwrap_err().code(), tonic::Code::NotFound);

    let mut changes = client.watch(about("")).await.unwrap().into_inner();
    assert_eq!(changes.message().await.unwrap().unwrap().status, 1);
    reporter.set_service_status("", ServingStatus::NotServing).await;
    assert_eq!(changes.message().await.unwrap().unwrap().status, 2);

    assert_eq!(client.check(about("")).await.unwrap_err().code(), tonic::Code::ResourceExhausted);
}
