//! A shared store that fails, and nodes that disagree about the time.

use super::fleet::{Backend, Fleet, START, one_rule, request, settings};
use super::store::{Fault, TestStore};
use crate::{Clock, Limiter, Outcome};

fn cut_off(rule: &str) -> Fleet {
    let fleet = Backend::Sharded.rule(rule);
    fleet.store().set_fault(Some(Fault::Down));
    fleet
}

fn healed(fleet: &Fleet, at: f64) -> &Fleet {
    fleet.store().set_fault(None);
    fleet.at(at)
}

#[test]
fn each_mode_admits_what_it_promises_on_three_nodes() {
    for (mode, admitted) in [("local", 90), ("share", 30), ("allow", 300), ("deny", 0)] {
        let fleet = cut_off(&format!("limit: 30/hour, on_store_error: {mode}"));
        assert_eq!(fleet.allowed_of(300), admitted, "{mode}");
        let decision = fleet.spend(1);
        assert!(decision.is_degraded() && decision.verdicts[0].reading.is_none());
    }
}

#[test]
fn deny_is_not_mistaken_for_a_limit_and_costs_nothing_elsewhere() {
    let fleet = Backend::Sharded.file(
        "rules: [{ name: r, key: user, limit: 1/hour }, { name: strict, key: tenant, limit: 9/s, on_store_error: deny }]",
    );
    fleet.store().set_fault(Some(Fault::Down));
    assert_eq!(fleet.request("user=ann tenant=t").outcome, Outcome::StoreUnavailable);
    assert_eq!(fleet.allowed_of(9), 3);
}

#[test]
fn a_denial_is_not_a_store_error() {
    let fleet = Backend::Sharded.rule("limit: 2/min, on_store_error: allow");
    assert_eq!(fleet.allowed_of(9), 2);
    assert!(!fleet.spend(1).is_degraded());
}

#[test]
fn fallback_starts_from_what_the_node_last_knew() {
    for algorithm in ["token_bucket", "fixed_window", "sliding_window", "sliding_log"] {
        let fleet = Backend::Sharded.rule(&format!("limit: 10/hour, algorithm: {algorithm}"));
        assert_eq!(fleet.allowed_of(13), 10);
        fleet.store().set_fault(Some(Fault::Down));
        assert_eq!(fleet.at(5.0).allowed_of(30), 0, "{algorithm}");
    }
}

#[test]
fn fallback_counts_the_slots_that_the_node_holds() {
    let fleet = Backend::Sharded.rule("concurrent: 1");
    let send = || fleet.nodes[0].check(&request("user=ann")).now().unwrap();
    let running = send();
    fleet.store().set_fault(Some(Fault::Down));
    assert!(!send().is_allowed());
    drop(running);
    assert!(send().is_allowed());
}

#[test]
fn a_rate_used_in_an_outage_is_not_added_to_a_later_window() {
    let fleet = cut_off("limit: 5/10s, algorithm: fixed_window");
    assert_eq!(fleet.at(1.0).allowed_of(4), 4);
    assert_eq!(healed(&fleet, 21.0).at(22.0).allowed_of(6), 5);
}

#[test]
fn a_quota_used_in_an_outage_is_written_back_once() {
    let fleet = cut_off("quota: 90/day");
    assert_eq!(fleet.allowed_of(20), 20);
    fleet.store().set_fault(Some(Fault::Mute));
    (1..5).for_each(|second| _ = fleet.at(second.into()));
    assert_eq!(healed(&fleet, 5.0).at(6.0).remaining(), 70);
    assert_eq!(fleet.nodes[0].stats().stores[0].backlog, 0);
}

#[test]
fn it_is_written_back_to_its_own_period() {
    let fleet = cut_off("quota: 90/day");
    assert_eq!(fleet.at(86_399.0).allowed_of(20) + fleet.at(86_401.0).allowed_of(6), 26);
    assert_eq!(healed(&fleet, 86_402.0).remaining(), 84);
}

#[test]
fn a_charge_whose_reply_was_lost_is_not_made_again() {
    let fleet = Backend::Sharded.rule("quota: 90/day");
    fleet.store().set_fault(Some(Fault::Mute));
    assert_eq!(fleet.allowed_of(5), 5);
    assert_eq!(healed(&fleet, 1.0).remaining(), 85);
}

#[test]
fn a_reservation_made_in_an_outage_is_written_back_as_settled() {
    let fleet = cut_off("quota: 900/day, settle: { header: x-cost }");
    fleet.spend(100).ticket.unwrap().settle(|_| Some(40));
    assert_eq!(healed(&fleet, 1.0).remaining(), 860);
}

#[test]
fn a_nodes_clock_changes_no_shared_decision() {
    for rule in ["limit: 4/min", "limit: 4/min, algorithm: fixed_window", "quota: 4/day"] {
        let store = TestStore::in_memory(&Clock::manual(START));
        let nodes = [-40, 0, 3].map(|days: i64| {
            let clock = Clock::manual(START);
            clock.step(days * 86_400_000_000);
            let builder = Limiter::builder(settings(&one_rule(rule))).clock(clock);
            builder.remote("default", store.clone()).build().unwrap()
        });
        nodes.iter().for_each(Limiter::tick);
        let decisions: Vec<_> = nodes
            .iter()
            .cycle()
            .take(9)
            .map(|node| node.check(&request("user=ann")).now().unwrap())
            .collect();
        assert_eq!(decisions.iter().filter(|it| it.is_allowed()).count(), 4, "{rule}");
        assert!(
            decisions[4..]
                .iter()
                .all(|it| it.retry_after_secs() == decisions[4].retry_after_secs())
        );
    }
}

#[test]
fn a_wrong_clock_resets_no_quota_before_the_stores_has_been_read() {
    for days in [-40, 3] {
        let store = TestStore::in_memory(&Clock::manual(START));
        let [right, wrong] = [0, days].map(|days: i64| {
            let clock = Clock::manual(START);
            clock.step(days * 86_400_000_000);
            let builder = Limiter::builder(settings(&one_rule("quota: 4/day"))).clock(clock);
            builder.remote("default", store.clone()).build().unwrap()
        });
        let ask = |node: &Limiter, cost| node.check_rule("r", "ann", cost).unwrap().now().unwrap();
        let first = ask(&right, 4);
        assert!(first.is_allowed() && !first.is_degraded());
        assert!(ask(&wrong, 1).is_degraded());
        assert_eq!([&wrong, &right].map(|node| ask(node, 1).is_allowed()), [false; 2]);
    }
}

#[test]
fn leases_count_nothing_twice_and_keep_the_last_unit() {
    let fleet = Backend::Sharded.rule("limit: 6/min, algorithm: fixed_window");
    assert_eq!((0..7).filter(|&step| fleet.at(f64::from(step) * 2.0).allows()).count(), 6);

    let fleet = Backend::Sharded.rule("limit: 4000/hour, algorithm: fixed_window");
    assert_eq!(fleet.allowed_of(4_000), 4_000);
    assert!(fleet.store().operations() < 2_000);
    assert!(fleet.allowed_of(4_000) <= 200);
}
