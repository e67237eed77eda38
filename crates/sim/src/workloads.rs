//! Fixed kinds of traffic, on which the store's work for each decision is measured.

use crate::scenario::{Client, Fleet, Policy, Rhythm, Routing, Scenario};
use crate::time::{MIDNIGHT, Micros, SECOND, Span};
use tidegate::rules::Scope;

/// One client's traffic under one token bucket, with every default and no faults.
#[derive(Clone, Debug)]
pub struct Workload {
    /// What it stands for.
    pub name: &'static str,
    /// The traffic.
    pub scenario: Scenario,
}

impl Workload {
    /// Every workload.
    pub fn all() -> Vec<Self> {
        let (minute, sticky) = (60 * SECOND, Routing::Sticky);
        vec![
            Self::new("100/minute, within the limit", 100, minute, 1, 60),
            Self::flooding_client(),
            Self::new("1,000/s at half load", 1_000, SECOND, 500, 20),
            Self::new("1,000/s at half load, sticky routing", 1_000, SECOND, 500, 20)
                .routed(sticky),
            Self::hot_key(),
            Self::new("100,000/s at twice the limit", 100_000, SECOND, 200_000, 4),
            Self::hot_key_abroad(),
        ]
    }

    /// A key that all nodes count, well within its limit.
    pub fn hot_key() -> Self {
        Self::new("100,000/s at half load", 100_000, SECOND, 50_000, 3)
    }

    /// A client that sends a thousand times its limit, to all nodes.
    pub fn flooding_client() -> Self {
        Self::new("100/minute, flooded 1,000 times", 100, 60 * SECOND, 1_667, 60)
    }

    /// A key with `scope: home` whose traffic is spread over three regions.
    pub fn hot_key_abroad() -> Self {
        let name = "100,000/s at 5% load, `scope: home`, 9 nodes in 3 regions";
        let mut workload = Self::new(name, 100_000, SECOND, 5_000, 10);
        workload.scenario.fleet = Fleet { nodes: 9, regions: 3, ..workload.scenario.fleet };
        workload.scenario.policies[0].scope = Scope::Home;
        workload
    }

    fn new(name: &'static str, limit: u64, window: Micros, per_second: u64, seconds: u64) -> Self {
        let (rhythm, routing, interval) = (Rhythm::Steady, Routing::Random, SECOND / per_second);
        let scenario = Scenario {
            seed: 0,
            span: Span::at(MIDNIGHT).widened(0, seconds * SECOND),
            fleet: Fleet { nodes: 50, regions: 1, shards: 1, latency: 400 },
            policies: vec![Policy::bucket(limit, window)],
            clients: vec![Client { rhythm, routing, interval, max_cost: 1, max_work: 1 }],
            faults: Vec::new(),
        };
        Self { name, scenario }
    }

    fn routed(mut self, routing: Routing) -> Self {
        self.scenario.clients[0].routing = routing;
        self
    }
}
