//! `concurrent`: a slot is held while its request lasts, and comes back on every exit.

use std::io;
use std::sync::{Arc, Mutex};

use futures_util::future::join_all;
use futures_util::stream;
use http::Response;
use http_body_util::{BodyExt, StreamBody};
use tidegate_testkit::{Client, Upstream, eventually, full, streamed};

use crate::fleet::{Fleet, Store, admitted, respond};

const ONE_SLOT: &str = "rules: [{ name: slots, key: ip, concurrent: 1 }]";

fn backend() -> Upstream {
    let open = Arc::new(Mutex::new(Vec::new()));
    Upstream::start(move |request| {
        let open = Arc::clone(&open);
        async move {
            match request.uri().path() {
                "/silent" => std::future::pending().await,
                "/error" => respond(500),
                "/empty" => respond(204),
                "/broken" => {
                    let failure = stream::iter([Err(io::Error::other("the backend breaks down"))]);
                    Response::new(StreamBody::new(failure).boxed())
                }
                path @ ("/endless" | "/chunked") => {
                    let (chunks, body) = streamed();
                    chunks.send("a start".into()).unwrap();
                    open.lock().unwrap().extend((path == "/endless").then_some(chunks));
                    Response::new(body)
                }
                _ => Response::new(full("ok")),
            }
        }
    })
}

pub(crate) async fn a_sequential_client_is_never_refused(store: Store) {
    let backend = backend();
    let fleet = Fleet::start(store, &backend, ONE_SLOT);
    for client in [Client::new(), Client::new().http2()] {
        assert_eq!(admitted(100, || client.get(fleet.url("/"))).await, 100);
        assert_eq!(admitted(100, || client.get(fleet.url("/chunked"))).await, 100);
        assert_eq!(admitted(50, || client.request("HEAD", fleet.url("/"))).await, 50);
        for (path, status) in [("/empty", 204), ("/error", 500)].repeat(25) {
            assert_eq!(client.get(fleet.url(path)).send().await.status, status);
            assert_eq!(client.get(fleet.url(path)).send().await.status, status);
        }
    }
}

pub(crate) async fn slots_come_back_however_a_request_ends(store: Store) {
    let backend = backend();
    let fleet = Fleet::start(store, &backend, ONE_SLOT);
    let client = Client::new();
    let status = async |path| client.get(fleet.url(path)).send().await.status;
    // Well within a slot's lifetime, so that its expiry cannot pass for its release.
    let comes_back = async |after| {
        let free = eventually(after, async || fleet.remaining("slots", "127.0.0.1").await == 1);
        tokio::time::timeout(std::time::Duration::from_secs(6), free).await.expect(after);
    };

    let download = client.get(fleet.url("/endless")).stream().await;
    assert_eq!([status("/").await, status("/").await], [429, 429]);
    drop(download);
    comes_back("a hang-up within the body").await;

    let waiting = tokio::spawn(client.get(fleet.url("/silent")).send());
    eventually("the request to arrive", async || backend.hits() == 2).await;
    assert_eq!(status("/").await, 429);
    waiting.abort();
    comes_back("a hang-up before the response").await;

    let broken = client.get(fleet.url("/broken")).try_send().await;
    assert!(broken.is_err() || broken.unwrap().status == 502);
    comes_back("a broken response").await;

    let impatient =
        Fleet::start(store, &backend, &format!("{ONE_SLOT}\ntimeouts: {{ response: 50ms }}"));
    for _ in 0..3 {
        assert_eq!(client.get(impatient.url("/silent")).send().await.status, 504);
    }
    drop(backend);
    for _ in 0..6 {
        assert_eq!(status("/").await, 502);
    }
}

/// All three at once, since each waits out a slot's lifetime.
#[tokio::test]
#[ignore = "needs redis-server"]
async fn the_slots_of_a_killed_node_expire() {
    let backend = backend();
    let rules = "rules: [{ name: slots, key: ip, concurrent: 3 }]";
    let stores = [Store::Single, Store::Sentinel, Store::Cluster];
    let fleets = stores.map(|store| Fleet::start(store, &backend, rules));
    let scenario = async |mut fleet: Fleet| {
        let client = Client::new();
        let open = |node: usize| client.get(fleet.nodes[node].proxy_url("/endless")).stream();
        let _downloads = [open(1).await, open(0).await, open(0).await];
        fleet.nodes.remove(0).kill();
        assert_eq!(client.get(fleet.url("/")).send().await.status, 429);
        eventually("a slot", async || client.get(fleet.url("/")).send().await.status == 200).await;
        eventually("both slots", async || fleet.remaining("slots", "127.0.0.1").await >= 2).await;
        let remaining = fleet.remaining("slots", "127.0.0.1").await;
        assert_eq!(remaining, 2, "the living node's older slot is still held");
    };
    join_all(fleets.map(scenario)).await;
}
