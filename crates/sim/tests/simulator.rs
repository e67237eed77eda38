//! A sample that is quick enough for an unoptimised build. `scripts/test` runs many more seeds.

use tidegate_sim::{Scenario, Totals, Workload};

fn run(scenario: &Scenario) -> Totals {
    scenario.run(false).unwrap_or_else(|violation| panic!("{scenario}{violation}"))
}

#[test]
fn the_promises_hold_through_refusals_and_outages() {
    let mut totals = Totals::default();
    (0..40).for_each(|seed| totals += run(&Scenario::random(seed)));
    assert!(totals.refused > 1000 && totals.decisions > totals.refused + 1000, "{totals:?}");
    assert!(totals.degraded > 100, "{totals:?}");
}

/// A reply that waited out a pause once set the node's idea of the store's time back past midnight.
#[test]
fn a_late_reply_misdates_no_quota() {
    assert!(run(&Scenario::random(45_729)).degraded > 0);
}

#[test]
fn a_seed_always_plays_the_same() {
    for seed in 40..45 {
        assert_eq!(run(&Scenario::random(seed)), run(&Scenario::random(seed)));
    }
}

#[test]
fn a_hot_key_on_fifty_nodes_seldom_reaches_the_store() {
    let totals = run(&Workload::hot_key().scenario);
    assert!(totals.per_decision(totals.operations) <= 0.03 && totals.refused == 0, "{totals:?}");
}

#[test]
fn a_flooding_client_seldom_reaches_the_store() {
    let totals = run(&Workload::flooding_client().scenario);
    assert!(totals.per_decision(totals.operations) <= 0.06, "{totals:?}");
}

#[test]
fn a_hot_key_whose_home_is_abroad_is_decided_locally() {
    let totals = run(&Workload::hot_key_abroad().scenario);
    assert!(totals.per_decision(totals.waited) <= 0.05, "{totals:?}");
}
