//! What a client is told is true.

use std::time::Duration;

use super::fleet::{Backend, reading, refusing_rule};
use crate::{Algorithm, Ruling};

on_every_store!(
    fn retry_after_is_rounded_up(store: Backend) {
        let fleet = store.rule("limit: 1/5s");
        assert!(fleet.allows());
        assert_eq!(fleet.at(0.3).spend(1).retry_after_secs(), Some(5));
        assert!(fleet.at(5.3).allows());
    }

    fn retry_after_is_at_least_one(store: Backend) {
        let fleet = store.rule("limit: 1/min, algorithm: fixed_window");
        assert!(fleet.allows());
        assert_eq!(fleet.at(59.6).spend(1).retry_after_secs(), Some(1));
        assert!(fleet.at(60.0).allows());
    }

    fn remaining_counts_down_to_zero_and_stays(store: Backend) {
        let fleet = store.rule("limit: 2/min");
        assert_eq!([(); 4].map(|()| reading(&fleet.spend(1)).remaining), [1, 0, 0, 0]);
    }

    fn a_denial_describes_the_longest_wait(store: Backend) {
        let fleet = store.file(
            "defaults: { algorithm: fixed_window }
rules: [{ name: minute, key: user, limit: 2/min }, { name: day, key: user, limit: 4/day }]",
        );
        let third =
            |time| [(); 3].map(|()| fleet.at(time).request("user=ann")).into_iter().last().unwrap();
        let refusal = third(10.0);
        assert_eq!((refusing_rule(&refusal), refusal.retry_after_secs()), ("minute", Some(50)));
        let refusal = third(70.0);
        assert_eq!((refusing_rule(&refusal), refusal.retry_after_secs()), ("day", Some(86_330)));
    }

    fn an_admission_describes_the_rule_nearest_its_limit(store: Backend) {
        let fleet = store.file(
            "rules: [{ name: wide, limit: 9/min }, { name: narrow, key: user, limit: 3/min }]",
        );
        assert_eq!(fleet.request("user=ann").headline().unwrap().rule.name, "narrow");
    }

    fn slots_are_described_only_when_they_refuse_or_nothing_else_has_figures(store: Backend) {
        let fleet = store.file(
            "rules:
- { name: slots, key: user, concurrent: 1 }
- { name: rate, match: { plan: paid }, key: user, limit: 9/min }",
        );
        let held = fleet.request("user=ann plan=paid");
        assert_eq!((held.is_allowed(), reading(&held).remaining), (true, 8));
        assert_eq!(refusing_rule(&fleet.request("user=ann plan=paid")), "slots");
        assert_eq!(reading(&fleet.request("user=bob")).limit, 1);
    }

    fn the_wait_and_the_remainder_are_exact_from_both_sides(store: Backend) {
        let mut rng = fastrand::Rng::with_seed(4);
        let fleet = store.rule("limit: 1/s");
        for round in 0..150 {
            let algorithm = Algorithm::ALL[round % Algorithm::ALL.len()];
            let (limit, window) = (magnitude(&mut rng, 12), magnitude(&mut rng, 9));
            let delay = if algorithm == Algorithm::LeakyBucket { ", max_delay: 0s" } else { "" };
            let rule =
                format!("limit: {limit}/{window}ms, algorithm: {algorithm}, tolerance: 0{delay}");
            fleet.reload(&format!("rules: [{{ name: r, key: user{round}, {rule} }}]"));
            for _ in 0..rng.usize(..6) {
                let _ = fleet
                    .pass(Duration::from_micros(rng.u64(..window * 500)))
                    .spend(rng.u64(1..=limit));
            }
            let remaining = fleet.remaining();
            if algorithm != Algorithm::LeakyBucket {
                assert!(!fleet.spend(remaining + 1).is_allowed(), "{rule}");
                assert!(fleet.spend(remaining).is_allowed(), "{rule}");
            }
            let cost = rng.u64(1..=limit);
            let wait = std::iter::repeat_with(|| fleet.spend(cost).verdicts[0].ruling).find_map(
                |ruling| match ruling {
                    Ruling::Over { retry_after } => retry_after,
                    _ => None,
                },
            );
            let tick = Duration::from_micros(1);
            assert!(!fleet.pass(wait.unwrap() - tick).spend(cost).is_allowed(), "early: {rule}");
            assert!(fleet.pass(tick).spend(cost).is_allowed(), "late: {rule}");
        }
    }
);

/// A number of up to so many digits, each length being as likely as any other.
fn magnitude(rng: &mut fastrand::Rng, digits: u32) -> u64 {
    let ceiling = 10_u64.pow(rng.u32(..=digits));
    rng.u64(1..=ceiling)
}
