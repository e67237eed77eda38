//! Three regions on real servers, 80 ms apart.

use std::time::Duration;

use futures_util::future::join_all;
use tidegate::config::Config;
use tidegate::{Decision, Limiter, Settings};
use tidegate_testkit::redis::Regions;
use tidegate_testkit::{FaultProxy, eventually};

async fn nodes(regions: &Regions, rule: &str) -> Vec<Limiter> {
    let node = async |here| {
        let rules = format!("sync_interval: 100ms\nrules: [{{ name: r, key: user, {rule} }}]");
        let config =
            Config::parse(&(regions.file(here, &[0, 1, 2]) + &rules), "test.yaml").unwrap();
        let node = Limiter::new(Settings { data_dir: None, ..config.settings }).unwrap();
        assert!(node.connected(Duration::from_secs(20)).await);
        node
    };
    join_all((0..3).map(node)).await
}

async fn ask(node: &Limiter, cost: u64) -> Decision {
    node.check_rule("r", "ann", cost).unwrap().await
}

async fn allowed_of(node: &Limiter, count: usize) -> usize {
    let decisions = join_all((0..count).map(|_| ask(node, 1))).await;
    decisions.iter().filter(|decision| decision.is_allowed()).count()
}

async fn used(node: &Limiter) -> Option<u64> {
    ask(node, 0).await.verdicts[0].reading.map(|reading| reading.limit - reading.remaining)
}

async fn until_all_count(nodes: &[Limiter], units: u64) {
    eventually("every exchange is acknowledged", async || {
        nodes.iter().flat_map(|node| node.stats().stores).all(|store| store.backlog == 0)
    })
    .await;
    assert!(join_all(nodes.iter().map(used)).await.iter().all(|used| *used == Some(units)));
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_client_that_roams_gets_its_limit_at_home_and_no_more() {
    let regions = Regions::start();
    let nodes = nodes(&regions, "limit: 20000/365d, scope: home").await;
    let mut admitted = 0;
    for _ in 0..10 {
        admitted +=
            join_all(nodes.iter().map(|node| allowed_of(node, 600))).await.iter().sum::<usize>();
    }
    assert_eq!(admitted, 18_000, "within the limit, nothing is refused");
    for _ in 0..5 {
        admitted +=
            join_all(nodes.iter().map(|node| allowed_of(node, 600))).await.iter().sum::<usize>();
    }
    assert!((20_000..=21_000).contains(&admitted), "{admitted}");
    assert!(nodes.iter().all(|node| node.stats().degraded == 0));
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_home_quota_used_across_a_cut_link_is_written_back() {
    let regions = Regions::start();
    let nodes = nodes(&regions, "quota: 1000/year, scope: home").await;
    regions.links.iter().for_each(FaultProxy::cut);
    eventually("every node notices", async || {
        let stores = nodes.iter().flat_map(|node| node.stats().stores);
        stores.filter(|store| store.is_link).all(|link| !link.health.is_up())
    })
    .await;
    assert_eq!(join_all(nodes.iter().map(|node| allowed_of(node, 7))).await, [7; 3]);
    regions.links.iter().for_each(FaultProxy::heal);
    join_all(nodes.iter().map(|node| node.connected(Duration::from_secs(20)))).await;
    until_all_count(&nodes, 21).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn global_usage_counts_once_through_lost_replies_a_partition_and_a_crash() {
    let regions = Regions::start();
    let mut nodes = nodes(&regions, "quota: 1000/year, scope: global").await;
    assert_eq!(join_all(nodes.iter().map(|node| allowed_of(node, 10))).await, [10; 3]);
    until_all_count(&nodes, 30).await;

    // The exchange arrives and its sender never learns so. It dies, or it sends it again.
    regions.links.iter().for_each(FaultProxy::drop_replies);
    assert_eq!(join_all(nodes.iter().map(|node| allowed_of(node, 10))).await, [10; 3]);
    eventually("the exchanges arrive", async || {
        join_all(nodes.iter().map(used)).await == [Some(60); 3]
    })
    .await;
    drop(nodes.pop());

    regions.links.iter().for_each(FaultProxy::cut);
    assert_eq!(join_all(nodes.iter().map(|node| allowed_of(node, 10))).await, [10; 2]);
    assert!(nodes.iter().all(|node| node.stats().degraded == 0));
    regions.links.iter().for_each(FaultProxy::heal);
    until_all_count(&nodes, 80).await;
}
