//! Where each scope counts a client.

use std::sync::Arc;
use std::time::Duration;

use super::fleet::{START, reading, settings};
use super::store::{Fault, TestStore};
use crate::config::Config;
use crate::{Clock, Limiter};

/// One node and one store in each region.
struct World {
    clock: Clock,
    stores: Vec<Arc<TestStore>>,
    nodes: Vec<Limiter>,
}

impl World {
    fn new(regions: &[&str], rule: &str) -> Self {
        let clock = Clock::manual(START);
        let stores: Vec<_> = regions.iter().map(|_| TestStore::in_memory(&clock)).collect();
        let urls: Vec<_> =
            regions.iter().map(|name| format!("{name}: 'redis://{name}.invalid'")).collect();
        let node = |(seed, region)| {
            let rules = super::fleet::one_rule(rule);
            let file = format!("region: {region}\nregions: {{ {} }}\n{rules}", urls.join(", "));
            let builder = Limiter::builder(settings(&file)).clock(clock.clone()).seed(seed);
            let linked = regions
                .iter()
                .zip(&stores)
                .fold(builder, |it, (name, store)| it.remote(*name, store.clone()));
            linked.build().unwrap()
        };
        let nodes = (0..).zip(regions).map(node).collect();
        Self { clock, stores, nodes }
    }

    fn allowed(&self, region: usize, count: usize) -> usize {
        let check = || self.nodes[region].check_rule("r", "ann", 1).unwrap().now().unwrap();
        (0..count).filter(|_| check().is_allowed()).count()
    }

    fn remaining(&self) -> Vec<u64> {
        let look = |node: &Limiter| node.check_rule("r", "ann", 0).unwrap().now().unwrap();
        self.nodes.iter().map(|node| reading(&look(node)).remaining).collect()
    }

    fn exchange(&self) -> &Self {
        self.clock.advance(Duration::from_millis(500));
        self.nodes.iter().for_each(Limiter::tick);
        self
    }

    fn home_of(&self, client: u32) -> usize {
        let operations = || self.stores.iter().map(|store| store.operations()).collect::<Vec<_>>();
        let before = operations();
        drop(self.nodes[0].check_rule("r", client.to_string(), 1).unwrap());
        operations().iter().zip(before).position(|(after, before)| *after > before).unwrap()
    }
}

const THREE: [&str; 3] = ["eu", "us", "asia"];

#[test]
fn each_region_counts_alone_by_default() {
    let world = World::new(&THREE, "limit: 5/hour");
    assert_eq!([0, 1, 2].map(|region| world.exchange().allowed(region, 9)), [5, 5, 5]);
}

#[test]
fn a_roaming_client_has_one_limit_at_home() {
    let world = World::new(&THREE, "limit: 5/hour, scope: home");
    assert_eq!([0, 1, 2].map(|region| world.allowed(region, 2)), [2, 2, 1]);
}

#[test]
fn a_new_region_takes_its_share_of_homes_and_moves_no_others() {
    let rule = "limit: 5/hour, scope: home";
    let (three, four) =
        (World::new(&THREE, rule), World::new(&["eu", "us", "asia", "africa"], rule));
    let mut homes = [0; 4];
    for client in 0..4_000 {
        let home = four.home_of(client);
        assert!(home == 3 || home == three.home_of(client));
        homes[home] += 1;
    }
    assert!(homes.iter().all(|count| (900..1_100).contains(count)), "{homes:?}");
}

#[test]
fn global_usage_reaches_every_region_within_one_interval() {
    for rule in ["quota: 100/day", "limit: 100/day", "limit: 100/day, algorithm: sliding_log"] {
        let world = World::new(&THREE, &format!("{rule}, scope: global, tolerance: 0"));
        assert_eq!(world.allowed(0, 10) + world.allowed(1, 5), 15);
        assert_eq!(world.remaining(), [90, 95, 100], "{rule}");
        assert_eq!(world.exchange().remaining(), [85; 3], "{rule}");
        assert_eq!(world.exchange().exchange().remaining(), [85; 3], "{rule}");
    }
}

#[test]
fn repeated_and_late_exchanges_count_once() {
    let world = World::new(&THREE, "quota: 100/day, scope: global");
    for fault in [Fault::Mute, Fault::Down, Fault::Mute] {
        world.stores[2].set_fault(Some(fault));
        assert_eq!(world.allowed(0, 10), 10);
        world.exchange().exchange();
    }
    let link = world.nodes[0].stats().stores.into_iter().find(|it| it.name == "asia").unwrap();
    assert_eq!((link.is_link, link.backlog, link.lag.as_secs()), (true, 1, 3));
    world.stores[2].set_fault(None);
    assert_eq!(world.exchange().exchange().remaining(), [70; 3]);
}

#[test]
fn a_global_settlement_and_reset_reach_every_region() {
    let world = World::new(&THREE, "quota: 100/day, scope: global, settle: { header: x-cost }");
    let mut ticket =
        world.nodes[0].check_rule("r", "ann", 50).unwrap().now().unwrap().ticket.unwrap();
    assert_eq!(world.exchange().remaining(), [50; 3]);
    ticket.settle(|_| Some(20));
    assert_eq!(world.exchange().remaining(), [80; 3]);
    let mut plan = world.nodes[1].plan();
    plan.add_rule("r", &["ann"], Some(0)).unwrap();
    drop(plan.reset());
    assert_eq!(world.remaining(), [100; 3]);
}

#[test]
fn a_reset_reaches_regions_that_count_alone() {
    let world = World::new(&THREE, "limit: 5/hour");
    assert_eq!([0, 1, 2].map(|region| world.allowed(region, 3)), [3; 3]);
    let mut plan = world.nodes[1].plan();
    plan.add_rule("r", &["ann"], Some(0)).unwrap();
    drop(plan.reset());
    assert_eq!(world.remaining(), [5; 3]);
}

#[test]
fn what_cannot_work_is_refused_with_the_reason() {
    let regions = "region: eu\nregions: { eu: 'redis://a', us: 'redis://b' }";
    for (file, reason) in [
        (
            "region: ue\nregions: { eu: 'redis://a' }\nrules: []".to_owned(),
            "`ue` is not in `regions`",
        ),
        ("regions: { eu: 'redis://a' }\nrules: []".into(), "set `region`"),
        ("rules: [{ name: r, limit: 1/s, scope: home }]".into(), "needs `region` and `regions`"),
        (
            format!("{regions}\nrules: [{{ name: r, concurrent: 1, scope: global }}]"),
            "within one region",
        ),
        (format!("{regions}\nsync_interval: 1ms\nrules: []"), "every `100ms` to `10m`"),
        (
            format!(
                "{regions}\nstores: {{ big: 'redis://c' }}\nrules: [{{ name: r, limit: 1/s, scope: home, store: big }}]"
            ),
            "the regions' own stores",
        ),
    ] {
        let error = Config::parse(&file, "test.yaml").unwrap_err().to_string();
        assert!(error.contains(reason), "{error}");
    }
}
