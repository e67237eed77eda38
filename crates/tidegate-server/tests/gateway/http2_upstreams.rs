//! Upstreams that speak HTTP/2, played frame by frame.

use http::Request;
use tidegate_testkit::{Client, PATIENCE, Tidegate, free_address};
use tokio::net::TcpListener;
use tokio::task::JoinHandle;
use tokio::time::timeout;

use crate::frames::{
    ACK, DATA, END_HEADERS, END_STREAM, GOAWAY, HEADERS, RST_STREAM, SETTINGS, frame,
};
use crate::support::{BINARY, Raw, http2};

/// `:status: 200`, in HPACK.
const OK: &[u8] = b"\x88";

/// A gateway, and its upstream's socket.
struct Stage {
    node: Tidegate,
    listener: TcpListener,
}

impl Stage {
    async fn start(timeouts: &str) -> Self {
        let listener = TcpListener::bind(free_address()).await.unwrap();
        let yaml = format!(
            "upstream: {{ url: 'http://{}', protocol: http2 }}
workers: 1\ntimeouts: {{ pool: 1h, {timeouts} }}",
            listener.local_addr().unwrap()
        );
        Self { node: Tidegate::start(BINARY, &yaml), listener }
    }

    /// Gives the status of a POST, which nothing sends again unless it cannot have run.
    fn post(&self, body: &'static str) -> JoinHandle<u16> {
        let call = Client::new().post(self.node.proxy_url("/")).body(body);
        tokio::spawn(async { call.send().await.status })
    }

    async fn accept(&self, max_streams: u8) -> Raw {
        let accepted = timeout(PATIENCE, self.listener.accept()).await.expect("a new connection");
        let mut peer = Raw(accepted.unwrap().0);
        peer.until("SM\r\n\r\n").await;
        peer.send(frame(SETTINGS, 0, 0, &[0, 3, 0, 0, 0, max_streams])).await;
        peer.send(frame(SETTINGS, ACK, 0, &[])).await;
        peer
    }
}

async fn answer_next(peer: &mut Raw) {
    let stream = peer.next(HEADERS).await.expect("a request");
    peer.send(frame(HEADERS, END_HEADERS | END_STREAM, stream, OK)).await;
}

#[tokio::test]
async fn a_connection_that_falls_silent_is_replaced() {
    let stage = Stage::start("response: 1s").await;
    let call = stage.post("");
    let mut silent = stage.accept(100).await;
    assert_eq!(call.await.unwrap(), 504);
    silent.until_closed().await;

    let call = stage.post("");
    let mut fresh = stage.accept(100).await;
    answer_next(&mut fresh).await;
    assert_eq!(call.await.unwrap(), 200);
}

#[tokio::test]
async fn small_messages_that_wait_for_their_readers_do_not_close_the_connection() {
    let stage = Stage::start("").await;
    let mut client = http2(stage.node.proxy, 0).await;
    let get = || Request::get(stage.node.proxy_url("/")).body(()).unwrap();
    let _unread = [(); 6].map(|()| client.send_request(get(), true).unwrap());
    let mut peer = stage.accept(100).await;
    for _ in 0..6 {
        let stream = peer.next(HEADERS).await.expect("a request");
        peer.send(frame(HEADERS, END_HEADERS, stream, OK)).await;
        peer.send(frame(DATA, 0, stream, &[7; 10]).repeat(13_000)).await;
    }
    assert!(peer.answers_ping().await);
}

fn go_away(last_stream: u32) -> Vec<u8> {
    frame(GOAWAY, 0, 0, &[last_stream.to_be_bytes(), [0; 4]].concat())
}

async fn refuse_next(peer: &mut Raw) {
    let stream = peer.next(HEADERS).await.expect("a request");
    peer.send(frame(RST_STREAM, 0, stream, &[0, 0, 0, 7])).await;
}

#[tokio::test]
async fn a_declined_request_is_sent_again_if_it_has_no_body_and_is_no_failure() {
    let stage = Stage::start("").await;
    let call = stage.post("");
    let mut leaving = stage.accept(100).await;
    leaving.next(HEADERS).await;
    leaving.send(go_away(0)).await;
    let mut peer = stage.accept(100).await;
    answer_next(&mut peer).await;
    assert_eq!(call.await.unwrap(), 200);

    let call = stage.post("");
    refuse_next(&mut peer).await;
    answer_next(&mut peer).await;
    assert_eq!(call.await.unwrap(), 200);

    for (body, attempts) in [("", 2), ("order", 1), ("order", 1), ("order", 1)] {
        let call = stage.post(body);
        for _ in 0..attempts {
            refuse_next(&mut peer).await;
        }
        assert_eq!(call.await.unwrap(), 502);
    }
    assert!(!stage.node.logs().contains("failing"), "{}", stage.node.logs());
}

#[tokio::test]
async fn a_connection_that_is_full_or_going_away_gets_no_request() {
    let stage = Stage::start("").await;
    let first = stage.post("");
    let mut one = stage.accept(2).await;
    assert!(one.next(HEADERS).await == Some(1) && one.answers_ping().await);
    let _second = stage.post("");
    assert_eq!(one.next(HEADERS).await, Some(3));
    let _third = stage.post("");
    let mut other = stage.accept(2).await;
    assert_eq!(other.next(HEADERS).await, Some(1));
    one.send(frame(HEADERS, END_HEADERS | END_STREAM, 1, OK)).await;
    assert_eq!(first.await.unwrap(), 200);

    assert!(one.send(go_away(3)).await.answers_ping().await);
    assert!(other.send(go_away(1)).await.answers_ping().await);
    let call = stage.post("order");
    let mut fresh = stage.accept(2).await;
    answer_next(&mut fresh).await;
    assert_eq!(call.await.unwrap(), 200);
}
