//! Load shedding by priority.

use std::sync::Arc;
use std::time::Duration;

use http::Response;
use tidegate_testkit::{Client, Reply, Upstream, eventually, full};
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio::time::{MissedTickBehavior, interval, sleep};

use crate::support::{gateway, holding, status};

const PRIORITIES: &str = "priorities:
  - { match: { path: /pay }, priority: critical }
  - { match: { path: /export }, priority: background }";

fn share_served(replies: &[(&str, Reply)], path: &str) -> f64 {
    let statuses = replies.iter().filter(|(it, _)| *it == path).map(|(_, reply)| reply.status);
    statuses.clone().filter(|status| *status == 200).count() as f64 / statuses.count() as f64
}

/// The upstream serves 40 at a time in 400 ms each, so 100 a second. It is offered 300.
#[tokio::test(flavor = "multi_thread")]
async fn at_three_times_overload_critical_requests_are_served() {
    let threads = Arc::new(Semaphore::new(40));
    let upstream = Upstream::start(move |_| {
        let threads = threads.clone();
        async move {
            let _thread = threads.acquire().await;
            sleep(Duration::from_millis(400)).await;
            Response::new(full("ok"))
        }
    });
    let node = gateway(&upstream, &format!("shed: {{ capacity: 40 }}\n{PRIORITIES}"));
    let (client, mut calls) = (Client::new(), JoinSet::new());
    let mut ticks = interval(Duration::from_millis(50));
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    for _ in 0..100 {
        ticks.tick().await;
        for path in [["/pay"].as_slice(), &["/", "/export"].repeat(7)].concat() {
            let call = client.get(node.proxy_url(path));
            calls.spawn(async move { (path, call.send().await) });
        }
    }
    let replies = calls.join_all().await;
    let [critical, normal, background] =
        ["/pay", "/", "/export"].map(|it| share_served(&replies, it));
    println!("served: critical {critical}, normal {normal}, background {background}");
    assert!(critical >= 0.99 && normal > background && background < 0.25);
    for (_, reply) in replies.iter().filter(|(_, reply)| reply.status != 200) {
        assert_eq!((reply.status, &reply.json()["error"]), (503, &"overloaded".into()));
    }
}

#[tokio::test]
async fn elastic_overage_goes_first_then_background_then_normal_and_shedding_is_free() {
    let (upstream, permits) = holding();
    let rules = "rules:
  - { name: elastic, match: { path: /elastic }, limit: 1/day, elastic: 1000% }
  - { name: counted, match: { path: /export }, limit: 100/day }";
    let node = gateway(&upstream, &format!("shed: {{ capacity: 10 }}\n{PRIORITIES}\n{rules}"));
    assert_eq!(status(&node, "/elastic").await, 200);
    let mut held = JoinSet::new();
    for (in_flight, expected) in [
        (3, [200, 200, 200, 200]),
        (4, [429, 200, 200, 200]),
        (6, [429, 503, 200, 200]),
        (8, [503, 503, 503, 200]),
    ] {
        while held.len() < in_flight {
            let hits = upstream.hits();
            held.spawn(Client::new().get(node.proxy_url("/held")).send());
            eventually("it to arrive", async || upstream.hits() > hits).await;
        }
        for (path, expected) in ["/elastic", "/export", "/", "/pay"].into_iter().zip(expected) {
            assert_eq!(status(&node, path).await, expected, "{path} beside {in_flight}");
        }
    }
    assert_eq!(status(&node, "/export/../pay").await, 503, "no spelling gains a priority");

    permits.add_permits(8);
    held.join_all().await;
    let reply = Client::new().get(node.proxy_url("/export")).send().await;
    assert_eq!(reply.number("x-ratelimit-remaining"), 97);
}

#[tokio::test]
async fn a_slow_upstream_sheds_background_requests_until_it_recovers() {
    let upstream = Upstream::start(|request| async move {
        if request.uri() == "/slow" {
            sleep(Duration::from_millis(1000)).await;
        }
        Response::new(full("ok"))
    });
    let node =
        gateway(&upstream, &format!("shed: {{ capacity: 100, latency: 300ms }}\n{PRIORITIES}"));
    assert_eq!(status(&node, "/export").await, 200);
    let slow: JoinSet<_> =
        (0..20).map(|_| Client::new().get(node.proxy_url("/slow")).send()).collect();
    slow.join_all().await;
    assert_eq!(status(&node, "/export").await, 503);
    eventually("recovery", async || {
        assert_eq!(status(&node, "/").await, 200);
        status(&node, "/export").await == 200
    })
    .await;
}
