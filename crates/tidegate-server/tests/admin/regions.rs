use std::time::Duration;

use futures_util::future::join_all;
use serde_json::json;
use tidegate_testkit::redis::Redis;
use tidegate_testkit::{FaultProxy, Tidegate, eventually};

use crate::fleet::spread_each_change;
use crate::support::{Node, RULES, api_limit, assert_within_a_second, column, start};

const NAMES: [&str; 3] = ["asia", "eu", "us"];

/// Three regions, each of which the others reach at a round trip of 80 ms.
struct World {
    stores: [Redis; 3],
    links: [FaultProxy; 3],
}

impl World {
    fn new() -> Self {
        let stores = [(); 3].map(|()| Redis::start());
        let links = stores.each_ref().map(|store| FaultProxy::start(store.address()));
        links.iter().for_each(|link| link.delay(Duration::from_millis(80)));
        Self { stores, links }
    }

    /// A node of region `here` that knows of the regions `known`.
    async fn node(&self, here: usize, known: &[usize]) -> Tidegate {
        let mut file = format!("rules_from: store\nregion: {}\nregions:\n", NAMES[here]);
        for &at in known {
            let address =
                if at == here { self.stores[at].address() } else { self.links[at].address() };
            file += &format!("  {}: {{ url: 'redis://{address}', timeout: 2s }}\n", NAMES[at]);
        }
        let node = start(&(file + RULES));
        node.connected().await;
        for &at in known.iter().filter(|at| **at != here) {
            eventually("a link", async || link_up(&node, at).await == Some(1.0)).await;
        }
        node
    }

    async fn nodes(&self) -> Vec<Tidegate> {
        join_all((0..3).map(|here| self.node(here, &[0, 1, 2]))).await
    }
}

async fn link_up(node: &Tidegate, to: usize) -> Option<f64> {
    node.metric(&format!("tidegate_region_link_up{{region=\"{}\"}}", NAMES[to])).await
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn records_bans_and_rules_reach_every_region() {
    let world = World::new();
    let nodes = world.nodes().await;
    assert_within_a_second(spread_each_change(&nodes[1], &nodes[2]).await);
    eventually("the third region", async || nodes[0].limit_of("k1").await == 10).await;

    let replies =
        join_all(nodes.iter().map(async |node| node.publish(1, &api_limit(20)).await)).await;
    let mut statuses: Vec<_> = replies.iter().map(|reply| reply.status).collect();
    statuses.sort_unstable();
    assert_eq!(statuses, [200, 409, 409]);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_reset_in_one_region_frees_a_client_in_all() {
    let world = World::new();
    let nodes = world.nodes().await;
    let rule = |scope| format!("- {{ name: {scope}, key: user, limit: 5/30d, scope: {scope} }}\n");
    nodes[0].ok("PUT", "/v1/rules?base_version=0", rule("home") + &rule("global")).await;
    let all_have = async |remaining: u32| {
        let standings = join_all(nodes.iter().map(|node| node.get("/v1/usage?client=sam"))).await;
        standings
            .iter()
            .all(|it| column(&it["rules"], "remaining") == json!([remaining, remaining]))
    };
    eventually("the rules", async || all_have(5).await).await;
    nodes[1].check(json!({"attributes": {"user": "sam"}, "cost": 5})).await;
    eventually("the usage", async || all_have(0).await).await;
    nodes[2].ok("DELETE", "/v1/usage?client=sam", "").await;
    eventually("the reset", async || all_have(5).await).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn after_a_partition_the_later_write_wins_everywhere() {
    let world = World::new();
    let nodes = world.nodes().await;
    let limit = |count: u32| json!({"limits": {"api": format!("{count}/30d")}});
    nodes[0].set_record("gone", limit(5)).await;
    eventually("the record", async || nodes[2].limit_of("gone").await == 5).await;

    world.links.iter().for_each(FaultProxy::cut);
    nodes[2].set_record("k1", limit(60)).await;
    nodes[1].set_record("k1", limit(70)).await;
    nodes[1].set_record("gone", limit(6)).await;
    nodes[2].delete_record("gone").await;
    assert_eq!(nodes[2].publish(0, &api_limit(10)).await.status, 200);
    assert_eq!(nodes[1].publish(0, &api_limit(20)).await.status, 200);
    eventually("a link to be down", async || link_up(&nodes[1], 2).await == Some(0.0)).await;
    assert_eq!(nodes[1].metric(r#"tidegate_control_backlog{store="us"}"#).await, Some(4.0));

    world.links.iter().for_each(FaultProxy::heal);
    for node in &nodes {
        let limits = async || [node.limit_of("k1").await, node.limit_of("gone").await];
        eventually("the regions to agree", async || limits().await == [70, 20]).await;
    }
    // The rules that lost can still be read.
    let texts = async || column(&nodes[0].get("/v1/rules/history").await["versions"], "text");
    eventually("both", async || texts().await == json!([api_limit(20), api_limit(10)])).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn nodes_whose_region_lists_differ_are_reported() {
    let world = World::new();
    let (all, fewer) = (world.node(0, &[0, 1, 2]).await, world.node(1, &[0, 1]).await);
    let differing =
        async |node: &Tidegate| node.metric(r#"tidegate_peers_differing{in="regions"}"#).await;
    for node in [&all, &fewer] {
        eventually("a report", async || differing(node).await == Some(1.0)).await;
        assert!(node.logs().contains("lists other regions"), "{}", node.logs());
    }
    assert!(all.run("rules").contains("other regions"));
}
