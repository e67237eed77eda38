//! Clients that speak HTTP/2, whose streams share a connection but not a fate.

use bytes::Bytes;
use futures_util::stream;
use http::{Request, Response};
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use tidegate_testkit::{
    Client, PATIENCE, Tidegate, Upstream, eventually, free_address, full, streamed,
};
use tokio::task::JoinSet;
use tokio::time::timeout;

use crate::frames::{DATA, END_HEADERS, HEADERS, POST, frame};
use crate::support::{BINARY, Raw, gateway, holding, http2, status};

#[tokio::test]
async fn the_servers_own_answer_to_head_has_a_length_and_no_body() {
    let yaml =
        format!("upstream: http://{}\nrules: [{{ name: api, limit: 1/30d }}]", free_address());
    let node = Tidegate::start(BINARY, &yaml);
    for (address, expected) in [(node.proxy, 502), (node.proxy, 429), (node.admin, 403)] {
        let request = Request::head("http://other.example/v1/bans").body(()).unwrap();
        let mut client = http2(address, 1 << 16).await;
        let mut response = client.send_request(request, true).unwrap().0.await.unwrap();
        assert_eq!(response.status(), expected);
        assert_ne!(response.headers()["content-length"], "0");
        assert!(response.body_mut().data().await.is_none());
    }
}

#[tokio::test]
async fn a_stream_that_is_not_read_is_reset_alone_however_busy_its_neighbours_are() {
    let (others, permits) = holding();
    let files = Upstream::start(|request| async move {
        if request.method() == "GET" {
            return Response::new(full(""));
        }
        tokio::spawn(request.into_body().collect());
        let endless = std::iter::repeat(Bytes::from(vec![7; 1 << 16]));
        Response::new(StreamBody::new(stream::iter(endless.map(Frame::data).map(Ok))).boxed())
    });
    for protocol in ["http1", "http2"] {
        let yaml = format!(
            "upstream: {}\ntimeouts: {{ client: 500ms }}
routes: [{{ match: {{ path: /file }}, upstream: {{ url: '{}', protocol: {protocol} }} }}]
rules: [{{ name: slots, match: {{ path: /file }}, concurrent: 1 }}]",
            others.url(),
            files.url()
        );
        let node = Tidegate::start(BINARY, &yaml);
        let client = Client::new().http2();
        let (upload, body) = streamed();
        upload.send("never ends".into()).unwrap();
        let unread = client.post(node.proxy_url("/file")).streamed_body(body).stream().await;
        let neighbour = tokio::spawn(client.get(node.proxy_url("/held")).send());
        eventually("the slot to come back", async || {
            assert_eq!(client.get(node.proxy_url("/")).send().await.status, 200);
            status(&node, "/file").await == 200
        })
        .await;
        assert!(timeout(PATIENCE, unread.into_body().collect()).await.expect(protocol).is_err());
        permits.add_permits(1);
        assert_eq!(neighbour.await.unwrap().status, 200);
    }
}

#[tokio::test]
async fn an_upload_that_is_held_back_leaves_its_connection_usable() {
    let upstream = Upstream::ok();
    let rule = "{ name: paced, match: { path: / }, limit: 1/20s, max_delay: 1m }";
    let node = gateway(&upstream, &format!("timeouts: {{ client: 5s }}\nrules: [{rule}]"));
    let mut client = http2(node.proxy, 1 << 16).await;
    let mut post = |path, length| {
        let request = Request::post(node.proxy_url(path)).body(()).unwrap();
        let (response, mut body) = client.send_request(request, false).unwrap();
        body.send_data(vec![7; length].into(), true).unwrap();
        response
    };
    assert_eq!(post("/", 2).await.unwrap().status(), 200);
    let _held = post("/", 2 << 20);
    assert_eq!(post("/other", 2).await.unwrap().status(), 200);

    let mut client = Raw::open_http2(node.proxy).await;
    client.send(frame(HEADERS, END_HEADERS, 1, POST)).await;
    assert!(client.send(frame(DATA, 0, 1, &[7; 10]).repeat(6000)).await.answers_ping().await);
}

#[tokio::test]
async fn requests_in_flight_count_against_the_cap_of_their_address() {
    let (upstream, permits) = holding();
    let node = gateway(&upstream, "connections: { per_address: 3 }\nexempt: [127.0.0.8]");
    let [capped, other, exempt] =
        [2, 3, 8].map(|host| Client::new().http2().source([127, 0, 0, host]));
    // The second round needs all that the first has held.
    for _ in 0..2 {
        let before = upstream.hits();
        let clients = [&capped; 3].into_iter().chain([&exempt; 4]);
        let held: JoinSet<_> = clients.map(|it| it.get(node.proxy_url("/held")).send()).collect();
        eventually("all to arrive", async || upstream.hits() == before + 7).await;
        let refusal = capped.get(node.proxy_url("/")).try_send().await.unwrap_err();
        assert!(format!("{refusal:?}").contains("REFUSED_STREAM"), "{refusal:?}");
        assert_eq!(other.get(node.proxy_url("/")).send().await.status, 200);
        permits.add_permits(7);
        assert!(held.join_all().await.iter().all(|reply| reply.status == 200));
    }
}
