//! Decisions, stores, regions, and what operators have changed.

use tidegate::control::{Health, LinkHealth, Switch};
use tidegate::{Limiter, Stats, StoreStats};

use super::{Family, Number, Scrape};
use crate::admin::state_of;

pub(super) fn collect(limiter: &Limiter, scrape: &mut Scrape) {
    let (stats, health) = (limiter.stats(), limiter.control().health());
    decisions(&stats, scrape);
    rules(limiter, &stats, scrape);
    stores(&stats.stores, scrape);
    regions(&stats.stores, &health.links, scrape);
    control(&health, scrape);
}

fn decisions(stats: &Stats, scrape: &mut Scrape) {
    let outcomes = [
        ("allowed", stats.outcomes.allowed),
        ("limited", stats.outcomes.limited),
        ("banned", stats.outcomes.banned),
        ("blocked", stats.outcomes.blocked),
        ("unavailable", stats.outcomes.unavailable),
        ("invalid", stats.outcomes.invalid),
    ];
    scrape.counter("decisions", "Requests decided.").by("outcome", outcomes);
    scrape.counter("fallback_decisions", "Verdicts that on_store_error gave.").set(stats.degraded);
    scrape.counter("leased_decisions", "Verdicts that a lease paid for.").set(stats.leased);
    scrape.counter("held_denials", "Verdicts that repeated a store's refusal.").set(stats.held);
    scrape.gauge("keys", "Counters in this node's memory.").set(stats.keys);
    scrape.gauge("max_keys", "The most counters that it will hold.").set(stats.max_keys);
}

fn rules(limiter: &Limiter, stats: &Stats, scrape: &mut Scrape) {
    let verdicts = scrape.counter("rule_decisions", "Each rule's verdicts.");
    for counts in &stats.rules {
        let outcomes = [
            ("allowed", counts.allowed),
            ("refused", counts.refused),
            ("shadow_refused", counts.shadow_refused),
            ("overage", counts.overage),
            ("flagged", counts.flagged),
            ("unavailable", counts.unavailable),
            ("skipped", counts.skipped),
        ];
        for (outcome, count) in outcomes {
            verdicts.add(&[("rule", &counts.rule.name), ("outcome", outcome)], count);
        }
    }
    let each = || stats.rules.iter().map(|counts| (counts.rule.name.as_str(), counts));
    scrape
        .counter("rule_delays", "Admitted requests that a rule held back.")
        .by("rule", each().map(|(name, counts)| (name, counts.delayed)));
    scrape.gauge("rule_enforced", "0 while a rule is a shadow or is disabled.").by(
        "rule",
        each().map(|(name, counts)| (name, state_of(limiter, &counts.rule) == Switch::Enabled)),
    );
    let status = limiter.control().status();
    scrape
        .gauge("published_rules_version", "The published version in force; 0 for the file's rules.")
        .set(status.version.unwrap_or(0));
    scrape
        .gauge("published_rules_refused", "1 if the latest published rules do not fit this node.")
        .set(status.error.is_some());
}

fn stores(stores: &[StoreStats], scrape: &mut Scrape) {
    fn each<N: Number>(family: &mut Family, stores: &[StoreStats], of: fn(&StoreStats) -> N) {
        family.by("store", stores.iter().map(|store| (store.name.as_str(), of(store))));
    }
    let up = scrape.gauge("store_up", "1 while every shard of a store is serving.");
    each(up, stores, |it| it.health.is_up());
    let shards = scrape.gauge("store_shard_up", "1 while a shard's breaker is closed.");
    for store in stores {
        for shard in &store.health.shards {
            shards.add(&[("store", &store.name), ("shard", &shard.address)], shard.is_up);
        }
    }
    let evicts = scrape.gauge("store_can_evict", "1 if a store drops counters when it is full.");
    each(evicts, stores, |it| it.health.can_evict);
    let nodes = scrape.gauge("store_nodes", "Live nodes that share a store.");
    each(nodes, stores, |it| u64::from(it.nodes));
    let operations = scrape.counter("store_operations", "Operations that a store answered.");
    each(operations, stores, |it| it.health.operations);
    let trips = scrape.counter("store_round_trips", "Round trips that carried them.");
    each(trips, stores, |it| it.health.round_trips);
    let time = scrape.counter("store_round_trip_seconds", "The time that those took.");
    each(time, stores, |it| it.health.round_trip_time);
    let failures = scrape.counter("store_failures", "Calls that got no answer.");
    each(failures, stores, |it| it.health.failures);
    let backlog =
        scrape.gauge("store_backlog", "Counters with usage that a store has yet to take.");
    each(backlog, stores, |it| it.backlog);
    let dropped = scrape.counter("store_backlog_dropped", "Charges lost to a full backlog.");
    each(dropped, stores, |it| it.dropped);
}

fn regions(stores: &[StoreStats], logs: &[LinkHealth], scrape: &mut Scrape) {
    let links = || stores.iter().filter(|store| store.is_link);
    scrape
        .gauge("region_link_up", "1 while another region's store answers.")
        .by("region", links().map(|link| (link.name.as_str(), link.health.is_up())));
    let lags = links().map(|link| {
        let log = logs.iter().find(|log| log.store == link.name);
        (link.name.as_str(), log.map_or(link.lag, |log| log.lag.max(link.lag)))
    });
    scrape
        .gauge("region_link_lag_seconds", "How far another region may be behind this node.")
        .by("region", lags);
}

fn control(health: &Health, scrape: &mut Scrape) {
    scrape.gauge("client_records", "Client records held.").set(health.records);
    scrape.gauge("bans", "Bans held.").set(health.bans);
    scrape
        .gauge("control_lag_seconds", "The time since records, bans and rules were last in step.")
        .by("store", health.links.iter().map(|link| (link.store.as_str(), link.lag)));
    scrape
        .gauge("control_backlog", "Records, bans and rules that wait to be sent to a store.")
        .by("store", health.links.iter().map(|link| (link.store.as_str(), link.backlog)));
    scrape
        .gauge(
            "peers_differing",
            "Other nodes whose rules, or list of regions, are not this one's.",
        )
        .by(
            "in",
            [
                ("rules", health.peers_with_other_rules),
                ("regions", health.peers_with_other_regions),
            ],
        );
    scrape
        .gauge("data_dir_failing", "1 while the data folder cannot be written.")
        .set(health.data_dir_error.is_some());
    scrape
        .gauge("data_dir_lag_seconds", "The age of the oldest change that a crash could lose.")
        .set(health.data_dir_lag);
}
