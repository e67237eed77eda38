//! Stopping on SIGTERM.

use tidegate_testkit::{Client, Signal, Upstream, eventually};

use crate::support::{GET, Load, Raw, gateway, holding, logged, status};

#[tokio::test(flavor = "multi_thread")]
async fn a_drain_under_load_drops_no_request() {
    let upstream = Upstream::ok();
    let mut node = gateway(&upstream, "");
    let clients: Vec<_> = (0..8).map(|_| Client::new()).collect();
    let load = Load::start(&node.proxy_url("/"), &clients, true);
    eventually("load", async || upstream.hits() > 200).await;
    assert!(node.stop().success());
    assert_eq!(load.finish().await, upstream.hits());
}

#[tokio::test]
async fn requests_in_flight_finish_while_the_node_reports_that_it_is_leaving() {
    let (upstream, permits) = holding();
    let mut node = gateway(&upstream, "");
    let held = [Client::new(), Client::new().http2()]
        .map(|client| tokio::spawn(client.get(node.proxy_url("/held")).send()));
    let mut idle = Raw::open(node.proxy).await;
    assert_eq!(idle.send(GET).await.status().await, Some(200));
    eventually("the requests to arrive", async || upstream.hits() == 3).await;

    node.signal(Signal::TERM);
    assert_eq!(idle.until_closed().await, "ok");
    assert!(tokio::net::TcpStream::connect(node.proxy).await.is_err());
    assert_eq!(Client::new().get(node.admin_url("/readyz")).send().await.status, 503);
    permits.add_permits(2);
    for reply in held {
        assert_eq!(reply.await.unwrap().text(), "ok");
    }
    assert!(node.process.wait().success());
}

#[tokio::test]
async fn during_the_delay_clients_are_served_and_a_second_signal_ends_it() {
    let upstream = Upstream::ok();
    let mut node = gateway(&upstream, "timeouts: { drain_delay: 1h }");
    node.signal(Signal::TERM);
    logged(&node, "draining", 1).await;
    let reply = Client::new().get(node.proxy_url("/")).send().await;
    assert_eq!((reply.status, reply.header("connection")), (200, Some("close")));
    assert!(node.stop().success());
}

#[tokio::test]
async fn a_request_that_never_ends_does_not_keep_the_node_up() {
    let (upstream, _permits) = holding();
    let mut node = gateway(&upstream, "timeouts: { drain: 200ms }");
    assert_eq!(status(&node, "/").await, 200);
    let held = tokio::spawn(Client::new().get(node.proxy_url("/held")).try_send());
    eventually("the request to arrive", async || upstream.hits() == 2).await;
    assert!(node.stop().success());
    assert!(held.await.unwrap().is_err());
    assert!(node.logs().contains("outlasted `timeouts.drain`"));
}
