//! All or nothing, and rules that have no say.

use super::fleet::{Backend, refusing_rule, request};
use crate::{Outcome, Ruling};

on_every_store!(
    fn a_refusal_costs_nothing_under_other_rules(store: Backend) {
        let fleet = store.file("rules: [{ name: user, key: user, limit: 2/min }, { name: tenant, key: tenant, limit: 5/min }]");
        let allowed = |user, count| (0..count).filter(|_| fleet.request(user).is_allowed()).count();
        assert_eq!([allowed("user=a tenant=t", 10), allowed("user=b tenant=t", 2)], [2, 2]);
        assert_eq!(fleet.look("tenant", "t").remaining, 1);
    }

    fn that_holds_across_rate_quota_and_concurrency(store: Backend) {
        let fleet = store.file(
            "rules:
- { name: rate, key: ip, limit: 2/min, algorithm: sliding_log }
- { name: quota, key: tenant, quota: 10/month }
- { name: slots, key: user, concurrent: 1 }",
        );
        let send = || fleet.request("ip=192.0.2.1 tenant=t user=a");
        let left = || {
            [("rate", "192.0.2.1"), ("quota", "t"), ("slots", "a")]
                .map(|(rule, client)| fleet.look(rule, client).remaining)
        };
        let running = send();
        assert_eq!((refusing_rule(&send()), left()), ("slots", [1, 9, 0]));
        drop(running);
        assert!(send().is_allowed());
        assert_eq!((refusing_rule(&send()), left()), ("rate", [0, 8, 1]));
    }

    fn a_leased_unit_is_put_back_when_another_rule_refuses(store: Backend) {
        let fleet = store.file("rules: [{ name: all, key: tenant, limit: 100000/day }, { name: user, key: user, limit: 30/day }]");
        assert_eq!((0..500).filter(|_| fleet.request("user=a tenant=t").is_allowed()).count(), 30);
        fleet.nodes.iter().for_each(|_| _ = fleet.look("all", "t"));
        assert_eq!(fleet.look("all", "t").remaining, 99_970);
    }

    fn like_rules_do_not_share_a_counter(store: Backend) {
        let fleet = store.file(
            "rules: [{ name: a, key: user, limit: 500/min }, { name: b, key: user, limit: 6/min }]",
        );
        assert_eq!((0..7).filter(|_| fleet.request("user=ann").is_allowed()).count(), 6);
    }

    fn a_rule_without_its_key_leaves_the_others_in_force(store: Backend) {
        let fleet = store.file(
            "rules:
- { name: org, key: header.x-org, limit: 100/min, on_missing_key: skip }
- { name: address, key: ip, limit: 1/min }",
        );
        assert_eq!(fleet.request("ip=192.0.2.1").verdicts[0].ruling, Ruling::Skipped);
        assert_eq!(refusing_rule(&fleet.request("ip=192.0.2.1")), "address");
    }

    fn a_shadow_counts_and_changes_nothing(store: Backend) {
        let fleet = store.file("rules: [{ name: shadow, key: user, limit: 1/min, shadow: true }, { name: real, key: tenant, limit: 3/min }]");
        let decisions = [(); 4].map(|()| fleet.request("user=a tenant=t"));
        assert_eq!(decisions.each_ref().map(|it| it.is_allowed()), [true, true, true, false]);
        assert!(decisions.iter().all(|it| it.headline().unwrap().rule.name == "real"));
        let would_refuse: u64 =
            fleet.nodes.iter().map(|node| node.stats().rules[0].shadow_refused).sum();
        assert_eq!(would_refuse, 3);
    }

    fn a_rule_named_twice_is_charged_twice_or_not_at_all(store: Backend) {
        let fleet = store.rule("limit: 3/min");
        let twice = || {
            let mut plan = fleet.next_node().plan();
            assert_eq!([(); 2].map(|()| plan.add_rule("r", &["ann"], None).unwrap()), [0, 1]);
            plan.check().now().unwrap().is_allowed()
        };
        assert_eq!((twice(), twice(), fleet.remaining()), (true, false, 1));
    }

    fn two_views_of_one_request_are_charged_once(store: Backend) {
        let fleet = store.rule("limit: 3/min");
        let mut plan = fleet.next_node().plan();
        assert_eq!(
            plan.add_request(&request("user=ann"), None),
            plan.add_request(&request("user=ann a=b"), None)
        );
        assert!(plan.check().now().unwrap().is_allowed());
        assert_eq!(fleet.remaining(), 2);
    }

    fn blocked_and_exempt_addresses_are_not_counted(store: Backend) {
        let fleet = store.file("block: [192.0.2.0/24]\nexempt: [198.51.100.0/24]\nrules: [{ name: r, key: user, limit: 1/min }]");
        assert_eq!(fleet.request("ip=192.0.2.9 user=ann").outcome, Outcome::Blocked);
        assert!((0..3).all(|_| fleet.request("ip=198.51.100.9 user=ann").is_allowed()));
        assert_eq!(fleet.remaining(), 1);
    }
);
