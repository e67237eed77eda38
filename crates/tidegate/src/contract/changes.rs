//! Reloads, resets and late charges.

use super::fleet::{Backend, one_rule, settings};
use crate::{Algorithm, BuildError, Gist, Plan};

fn plan_for(fleet: &super::fleet::Fleet, cost: u64) -> Plan {
    let mut plan = fleet.next_node().plan();
    plan.add_rule("r", &["ann"], Some(cost)).unwrap();
    plan
}

const COUNTING: [Algorithm; 4] = [
    Algorithm::TokenBucket,
    Algorithm::FixedWindow,
    Algorithm::SlidingWindow,
    Algorithm::SlidingLog,
];

on_every_store!(
    fn a_changed_limit_applies_to_the_units_used(store: Backend) {
        for algorithm in COUNTING {
            let limit = |limit| one_rule(&format!("limit: {limit}/hour, algorithm: {algorithm}"));
            let fleet = store.file(&limit(3));
            assert_eq!(fleet.allowed_of(9), 3);
            fleet.reload(&limit(10));
            assert_eq!((fleet.allowed_of(2), fleet.remaining()), (2, 5), "{algorithm}");
            fleet.reload(&limit(4));
            assert_eq!((fleet.allowed_of(2), fleet.remaining()), (0, 0), "{algorithm}");
        }
    }

    fn a_shortened_window_applies_at_once(store: Backend) {
        for algorithm in Algorithm::ALL {
            let fleet = store.rule(&format!("limit: 1/day, algorithm: {algorithm}"));
            assert_eq!(fleet.allowed_of(9), 1);
            fleet.reload(&one_rule(&format!("limit: 1/s, algorithm: {algorithm}")));
            assert!(fleet.at(2.0).allows(), "{algorithm}");
        }
    }

    fn usage_starts_afresh_only_with_a_new_algorithm_or_key(store: Backend) {
        let fleet = store.rule("limit: 1/hour");
        assert!(fleet.allows());
        fleet.reload("rules: [{ name: new, limit: 9/s }, { name: r, key: user, limit: 1/hour, match: { path: /a } }]");
        assert!(!fleet.allows());
        fleet.reload(&one_rule("limit: 1/hour, algorithm: fixed_window"));
        assert!(fleet.allows());
    }

    fn an_upgrade_in_mid_month_keeps_what_was_used(store: Backend) {
        let fleet = store.file("tier_from: plan\nrules: [{ name: r, key: user, quota: 3/month, tiers: { pro: 5/month } }]");
        let allowed = |request| (0..9).filter(|_| fleet.request(request).is_allowed()).count();
        assert_eq!(allowed("user=ann plan=unknown"), 3);
        fleet.at(20.0 * 86_400.0);
        assert_eq!(allowed("user=ann plan=pro"), 2);
    }

    fn a_late_charge_can_leave_a_debt_that_refill_pays_off(store: Backend) {
        let fleet = store.rule("limit: 20/20s");
        assert!(plan_for(&fleet, 30).charge().now().unwrap().is_allowed());
        assert_eq!((fleet.remaining(), fleet.spend(1).retry_after_secs()), (0, Some(11)));
        assert!(fleet.at(11.0).allows());
    }

    fn refunds_and_resets_give_back_no_more_than_was_used(store: Backend) {
        for algorithm in COUNTING {
            let fleet = store.rule(&format!("limit: 5/hour, algorithm: {algorithm}"));
            assert_eq!(fleet.allowed_of(4), 4);
            drop(plan_for(&fleet, 1).refund());
            assert_eq!(fleet.remaining(), 2, "{algorithm}");
            drop(plan_for(&fleet, 50).refund());
            assert_eq!(fleet.allowed_of(9), 5, "{algorithm}");
            drop(plan_for(&fleet, 0).reset());
            assert_eq!(fleet.allowed_of(9), 5, "{algorithm}");
        }
    }
);

#[test]
fn a_lengthened_window_applies_to_a_client_that_stays_away() {
    for algorithm in COUNTING {
        let fleet = Backend::Embedded.rule(&format!("limit: 3/2s, algorithm: {algorithm}"));
        assert_eq!(fleet.allowed_of(9), 3);
        fleet.at(1.0).reload(&one_rule(&format!("limit: 3/hour, algorithm: {algorithm}")));
        assert!(!fleet.at(600.0).allows(), "{algorithm}");
        assert_eq!(fleet.at(7_300.0).nodes[0].stats().keys, 0, "{algorithm}");
    }
}

#[test]
fn a_reload_that_needs_a_restart_changes_nothing() {
    let fleet = Backend::Embedded.rule("limit: 1/hour");
    let error = fleet.nodes[0].reload(settings("secret: a-secret-of-some-length\nrules: []"));
    assert!(matches!(error, Err(BuildError::NeedsRestart("secret"))));
    assert_eq!(fleet.allowed_of(2), 1);
}

#[test]
fn a_reload_gives_leases_back_and_keeps_the_statistics() {
    let rule = "limit: 100000/day, algorithm: fixed_window";
    let fleet = Backend::Sharded.rule(rule);
    assert_eq!(fleet.allowed_of(300), 300);
    assert!(fleet.nodes[0].stats().leased > 50);
    fleet.reload(&one_rule(rule));
    assert_eq!(fleet.remaining(), 99_700);
    assert_eq!(fleet.nodes[0].stats().rules[0].allowed, 100);
}

#[test]
fn a_handle_answers_as_a_full_check_does_through_reloads() {
    let [short, full] = [(); 2].map(|()| Backend::Embedded.rule("limit: 1/s"));
    let (handle, mut rng) = (short.nodes[0].rule("r").unwrap(), fastrand::Rng::with_seed(1));
    let options = ["soft: 50%", "flag: true", "shadow: true", "max_delay: 1s", "burst: 3"];
    let algorithms = Algorithm::ALL.map(|algorithm| format!("algorithm: {algorithm}"));
    for option in algorithms.iter().map(String::as_str).chain(options) {
        for fleet in [&short, &full] {
            fleet.reload(&one_rule(&format!("limit: 6/s, {option}")));
        }
        for _ in 0..200 {
            let (cost, pause) = (rng.u64(..8), std::time::Duration::from_millis(rng.u64(..400)));
            short.pass(pause);
            let expected = Gist::from(&full.pass(pause).spend(cost));
            assert_eq!(handle.check_now("ann", cost).unwrap(), expected, "{option}");
        }
    }
    assert_eq!(short.nodes[0].stats().outcomes, full.nodes[0].stats().outcomes);
    short.reload(&one_rule("concurrent: 1"));
    assert!(handle.check_now("ann", 1).unwrap_err().now().unwrap().ticket.is_some());
}
