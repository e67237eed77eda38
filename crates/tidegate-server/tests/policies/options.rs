//! What happens at the edge of a limit, and who is believed.

use std::time::{Duration, Instant};

use tidegate_testkit::redis::Redis;
use tidegate_testkit::{Client, Upstream, eventually};

use crate::fleet::{Fleet, Store, admitted, client_at, last_header};

pub(crate) async fn soft_overage_is_admitted_and_marked(store: Store) {
    let api = Upstream::ok();
    let fleet =
        Fleet::start(store, &api, "rules: [{ name: api, key: ip, limit: 10/day, soft: 20% }]");
    let client = Client::new();
    let call = || client.get(fleet.url("/")).header("x-ratelimit-overage", "forged");
    assert_eq!(admitted(10, call).await, 10);
    assert_eq!(last_header(&api, "x-ratelimit-overage"), None);
    assert_eq!(admitted(5, call).await, 2);
    assert_eq!(last_header(&api, "x-ratelimit-overage").as_deref(), Some("api"));
}

pub(crate) async fn a_short_wait_is_spent_in_the_gateway_and_refunded_on_hang_up(store: Store) {
    let api = Upstream::ok();
    let rules = "rules:
      - { name: paced, match: { path: /paced }, limit: 10/second, burst: 1, max_delay: 2s }
      - { name: slow, match: { path: /slow }, limit: 1/50m, max_delay: 1h }
      - { name: total, match: { path: /slow }, limit: 100/365d }";
    let fleet = Fleet::start(store, &api, rules);
    let client = Client::new();
    let began = Instant::now();
    assert_eq!(admitted(4, || client.get(fleet.url("/paced"))).await, 4);
    assert!(began.elapsed() >= Duration::from_millis(290));

    assert_eq!(client.get(fleet.url("/slow")).send().await.status, 200);
    for _ in 0..2 {
        let waiting = tokio::spawn(client.get(fleet.url("/slow")).send());
        eventually("a request to wait", async || fleet.remaining("total", "").await == 98).await;
        assert_eq!(
            client.get(fleet.url("/slow")).send().await.status,
            429,
            "the queue is too long"
        );
        waiting.abort();
        eventually("the refund", async || fleet.remaining("total", "").await == 99).await;
    }
    assert_eq!(api.hits(), 5);
}

pub(crate) async fn a_ban_reaches_every_node(store: Store) {
    let api = Upstream::ok();
    let rules = "rules:
      - { name: search, match: { path: /search }, key: ip, limit: 1/day, ban: { after: 4/hour, for: 1h } }
      - { name: rest, key: ip, limit: 1000000/second }";
    let fleet = Fleet::start(store, &api, rules);
    let client = client_at(2);
    assert_eq!(admitted(4, || client.get(fleet.url("/search"))).await, 1);
    assert_eq!(admitted(4, || client.get(fleet.url("/"))).await, 4, "three denials earn no ban");
    assert_eq!(admitted(1, || client.get(fleet.url("/search"))).await, 0);
    for node in &fleet.nodes {
        let call = || client.get(node.proxy_url("/")).send();
        eventually("the ban", async || call().await.status == 429).await;
        let refusal = call().await;
        assert_eq!(refusal.json()["error"], "banned");
        assert!((3_500..=3_600).contains(&refusal.number("retry-after")));
    }
    assert_eq!(admitted(2, || client_at(3).get(fleet.url("/"))).await, 2);
}

pub(crate) async fn proxies_vouch_for_addresses_and_tiers(store: Store) {
    let api = Upstream::ok();
    let rules = "
trusted_proxies: 127.0.0.2
trusted_headers: [x-plan]
tier_from: header.x-plan
block: [203.0.113.0/24, 127.0.0.4]
exempt: 198.51.100.0/24
rules: [{ name: api, key: ip, limit: 2/day, tiers: { pro: 4/day, partner: unlimited } }]";
    let fleet = Fleet::start(store, &api, rules);
    let (proxy, stranger) = (client_at(2), client_at(3));
    let call = |client: &Client, address, plan| {
        client.get(fleet.url("/")).header("x-forwarded-for", address).header("x-plan", plan)
    };
    for (client, address, plan, expected) in [
        (&proxy, "192.0.2.1:4001", "unheard-of", 2),
        (&proxy, "192.0.2.1:4002", "free", 0),
        (&proxy, "192.0.2.1", "pro", 2),
        (&proxy, "192.0.2.2", "pro", 4),
        (&proxy, "192.0.2.3", "partner", 6),
        (&proxy, "198.51.100.1", "free", 6),
        (&proxy, "198.51.100.1, 192.0.2.4", "free", 2),
        (&stranger, "198.51.100.1", "partner", 2),
        (&stranger, "192.0.2.5", "pro", 0),
    ] {
        assert_eq!(admitted(6, || call(client, address, plan)).await, expected, "{address} {plan}");
    }
    let blocked = call(&proxy, "203.0.113.9", "partner").send().await;
    assert_eq!((blocked.status, blocked.json()["error"].as_str()), (403, Some("blocked")));
    assert!(client_at(4).get(fleet.url("/")).try_send().await.is_err());
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_tier_counts_in_a_store_of_its_own() {
    let (api, mut dedicated) = (Upstream::ok(), Redis::start());
    let rules = format!(
        "stores: {{ dedicated: {{ url: '{}', timeout: 20s }} }}
trusted_proxies: loopback
trusted_headers: x-plan
tier_from: header.x-plan
rules:
  - name: api
    key: ip
    limit: 3/day
    on_store_error: deny
    tiers: {{ partner: {{ limit: 5/day, store: dedicated }} }}",
        dedicated.url()
    );
    let fleet = Fleet::start(Store::Single, &api, &rules);
    let call = |host, plan| client_at(host).get(fleet.url("/")).header("x-plan", plan);
    assert_eq!(admitted(8, || call(2, "partner")).await, 5);
    dedicated.kill();
    assert_eq!(call(3, "partner").send().await.status, 503);
    assert_eq!(admitted(8, || call(4, "free")).await, 3);
}
