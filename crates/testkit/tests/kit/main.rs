//! The kit's own guarantees, which every other suite relies on.

use std::collections::HashSet;
use std::process::Command;
use std::time::{Duration, Instant};

use http::Response;
use tidegate_testkit::{
    Certificates, Client, FaultProxy, Process, Upstream, eventually, free_port, full, wait_until,
};

const BRIEFLY: Duration = Duration::from_millis(100);

fn behind_a_proxy() -> (Upstream, FaultProxy, String) {
    let upstream = Upstream::ok();
    let proxy = FaultProxy::start(upstream.address());
    let url = format!("http://{}/", proxy.address());
    (upstream, proxy, url)
}

#[test]
fn no_port_is_given_twice() {
    let ports: HashSet<_> = (0..500).map(|_| free_port()).collect();
    assert_eq!(ports.len(), 500);
}

#[test]
fn a_dropped_process_takes_its_children_along() {
    let process = Process::spawn(Command::new("sh").args(["-c", "sleep 600 & echo $!; wait"]));
    process.wait_for_log("\n");
    let status = format!("/proc/{}/status", process.logs().trim());
    let is_alive =
        || std::fs::read_to_string(&status).is_ok_and(|status| !status.contains("zombie"));
    assert!(is_alive());
    drop(process);
    wait_until("the grandchild to die", || !is_alive());
}

#[tokio::test]
async fn the_client_and_the_upstream_agree_on_tls_and_http2() {
    let certificates = Certificates::generate();
    let upstream = Upstream::start_tls(&certificates, |request| async move {
        Response::new(full(format!("{:?}", request.version())))
    });
    let client = Client::new().trusting(&certificates);
    assert_eq!(client.get(upstream.url()).send().await.text(), "HTTP/1.1");
    assert_eq!(client.http2().get(upstream.url()).send().await.text(), "HTTP/2.0");
    assert!(Client::new().get(upstream.url()).try_send().await.is_err());
}

#[tokio::test]
async fn a_delay_lengthens_the_round_trip() {
    let (_upstream, proxy, url) = behind_a_proxy();
    proxy.delay(Duration::from_millis(80));
    let start = Instant::now();
    assert_eq!(Client::new().get(url).send().await.status, 200);
    assert!(start.elapsed() >= Duration::from_millis(80));
}

#[tokio::test]
async fn a_cut_link_fails_until_it_heals() {
    let (upstream, proxy, url) = behind_a_proxy();
    proxy.cut();
    assert!(Client::new().get(&url).try_send().await.is_err());
    assert_eq!(upstream.hits(), 0);
    proxy.heal();
    assert_eq!(Client::new().get(&url).send().await.status, 200);
}

#[tokio::test]
async fn a_black_hole_holds_traffic_until_it_heals() {
    let (upstream, proxy, url) = behind_a_proxy();
    proxy.black_hole();
    let mut reply = tokio::spawn(Client::new().get(url).send());
    assert!(tokio::time::timeout(BRIEFLY, &mut reply).await.is_err());
    assert_eq!(upstream.hits(), 0);
    proxy.heal();
    assert_eq!(reply.await.unwrap().status, 200);
}

#[tokio::test]
async fn a_dropped_reply_still_had_its_request_delivered() {
    let (upstream, proxy, url) = behind_a_proxy();
    proxy.drop_replies();
    let mut reply = tokio::spawn(Client::new().get(url).try_send());
    eventually("the request to arrive", async || upstream.hits() == 1).await;
    assert!(tokio::time::timeout(BRIEFLY, &mut reply).await.is_err());
    proxy.cut();
    assert!(reply.await.unwrap().is_err());
}
