//! What happens over the limit, short of a plain refusal.

use std::time::Duration;

use super::fleet::{Backend, START, request};
use crate::{Outcome, Ruling};

on_every_store!(
    fn soft_overage_is_admitted_and_marked_for_as_long_as_it_lasts(store: Backend) {
        let fleet = store.rule("limit: 10/10s, soft: 20%");
        let rulings =
            |count| (0..count).map(|_| fleet.spend(1).verdicts[0].ruling).collect::<Vec<_>>();
        let first = rulings(13);
        assert_eq!(first[..10], [Ruling::Within; 10]);
        assert!(matches!(first[10..], [Ruling::Overage, Ruling::Overage, Ruling::Over { .. }]));
        fleet.at(5.0);
        assert_eq!(rulings(6)[4..], [Ruling::Within, Ruling::Overage]);
    }

    fn elastic_overage_needs_spare_capacity(store: Backend) {
        let fleet = store.rule("limit: 2/min, elastic: 200%");
        let allowed_of_nine = |spare| {
            let allows = || {
                let mut plan = fleet.next_node().plan();
                plan.spare_capacity(spare).add_request(&request("user=ann"), None);
                plan.check().now().unwrap().is_allowed()
            };
            (0..9).filter(|_| allows()).count()
        };
        assert_eq!([allowed_of_nine(false), allowed_of_nine(true)], [2, 4]);
    }

    fn a_flag_refuses_nobody(store: Backend) {
        let fleet = store.rule("limit: 1/s, flag: true, max_delay: 1s");
        let seen = [(); 3]
            .map(|()| fleet.spend(1))
            .map(|it| (it.is_allowed(), it.delay.as_secs(), it.flagged().count()));
        assert_eq!(seen, [(true, 0, 0), (true, 1, 0), (true, 0, 1)]);
    }

    fn a_short_wait_becomes_a_delay(store: Backend) {
        for algorithm in ["token_bucket", "fixed_window", "sliding_log"] {
            let fleet = store.rule(&format!("limit: 1/s, max_delay: 2s, algorithm: {algorithm}"));
            let seen = [(); 4]
                .map(|()| fleet.spend(1))
                .map(|it| it.is_allowed().then_some(it.delay.as_secs()));
            assert_eq!(seen, [Some(0), Some(1), Some(2), None], "{algorithm}");
        }
    }

    fn hanging_up_during_a_delay_refunds_every_rule(store: Backend) {
        let fleet = store.file("rules: [{ name: r, key: user, limit: 1/s, max_delay: 1s }, { name: quota, key: tenant, quota: 9/day }]");
        assert!(fleet.request("user=ann tenant=t").ticket.is_none());
        fleet.request("user=ann tenant=t").ticket.unwrap().abandon();
        assert_eq!(fleet.look("quota", "t").remaining, 8);
        assert_eq!(fleet.spend(1).delay, Duration::from_secs(1));
    }

    fn a_deadline_caps_the_delay(store: Backend) {
        let fleet = store.rule("limit: 1/s, max_delay: 2s");
        assert!(fleet.allows());
        let mut plan = fleet.next_node().plan();
        plan.within(Duration::from_millis(20)).add_request(&request("user=ann"), None);
        assert_eq!(plan.check().now().unwrap().outcome, Outcome::Limited);
    }

    fn an_unlimited_tier_is_not_counted(store: Backend) {
        let fleet = store.file("tier_from: plan\nrules: [{ name: r, key: user, limit: 1/min, tiers: { partner: unlimited } }]");
        assert!((0..5).all(|_| fleet.request("user=ann plan=partner").is_allowed()));
        assert_eq!(fleet.remaining(), 1);
    }

    fn denials_on_all_nodes_add_up_to_a_ban(store: Backend) {
        let fleet = store.rule("limit: 1/min, ban: { after: 4/min, for: 10m }");
        assert_eq!(fleet.allowed_of(4), 1);
        let node = fleet.next_node();
        let outcome = || node.check(&request("user=ann")).now().unwrap().outcome;
        assert_eq!(outcome(), Outcome::Limited);
        assert_eq!(outcome(), Outcome::Banned { until: START + Duration::from_secs(600) });
        assert!(node.check(&request("user=bob")).now().unwrap().is_allowed());
        fleet.at(599.0);
        assert_eq!((fleet.remaining(), outcome() == Outcome::Allowed), (1, false));
        fleet.at(600.0);
        assert_eq!(outcome(), Outcome::Allowed);
    }

    fn a_ban_rests_while_its_rule_is_a_shadow(store: Backend) {
        let file = |shadow| {
            format!(
                "rules: [{{ name: r, key: user, limit: 1/min, ban: {{ after: 1/min, for: 10m }}, shadow: {shadow} }}, {{ name: other, key: user, limit: 9/min }}]"
            )
        };
        let fleet = store.file(&file(false));
        let outcome = || fleet.nodes[0].check(&request("user=ann")).now().unwrap().outcome;
        assert_eq!([(); 2].map(|()| outcome()), [Outcome::Allowed, Outcome::Limited]);
        fleet.reload(&file(true));
        assert_eq!(outcome(), Outcome::Allowed);
        fleet.reload(&file(false));
        assert!(matches!(outcome(), Outcome::Banned { .. }));
    }

    fn rules_that_need_the_response_are_skipped_where_there_is_none(store: Backend) {
        let fleet = store.rule("concurrent: 1");
        let mut plan = fleet.next_node().plan();
        plan.without_response().add_request(&request("user=ann"), None);
        let decision = plan.check().now().unwrap();
        assert_eq!(
            (decision.verdicts[0].ruling, decision.ticket.is_none()),
            (Ruling::Skipped, true)
        );
    }
);
