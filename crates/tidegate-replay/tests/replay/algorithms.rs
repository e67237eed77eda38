//! The worst bursts in `docs/algorithms.md` are what the engine does.

use std::fs;
use std::time::Duration;

use tidegate::rules::{Rate, Rule};
use tidegate::{Algorithm, Clock, Limiter, Timestamp};

use super::*;

/// The times at which requests go ahead, when a new client takes all that it can every 100 ms from
/// `lead` before the end of a window.
fn greedy_client(algorithm: Algorithm, lead: Duration) -> Vec<Timestamp> {
    let rules = vec![Rule::limit("r", Rate::per_minute(100)).with_algorithm(algorithm)];
    let clock = Clock::manual(Timestamp::from_secs(START) - lead);
    let builder = Limiter::builder(Settings { rules, ..Settings::default() });
    let limiter = builder.clock(clock.clone()).build().unwrap();
    let mut passes = Vec::new();
    for _ in 0..1_300 {
        let decisions =
            std::iter::repeat_with(|| limiter.check_rule("r", "", 1).unwrap().now().ok().unwrap());
        passes.extend(decisions.take_while(|it| it.is_allowed()).map(|it| clock.now() + it.delay));
        clock.advance(Duration::from_millis(100));
    }
    passes
}

#[test]
fn the_documented_worst_bursts_are_measured() {
    let page = fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/algorithms.md"))
        .unwrap();
    for algorithm in Algorithm::ALL {
        let runs = [100, 500, 30_000, 59_900]
            .map(|lead| greedy_client(algorithm, Duration::from_millis(lead)));
        let [second, minute] = [1, 60].map(|seconds| {
            let most_from = |passes: &[Timestamp]| {
                passes.partition_point(|at| *at < passes[0] + Duration::from_secs(seconds))
            };
            runs.iter()
                .flat_map(|passes| (0..passes.len()).map(|first| most_from(&passes[first..])))
                .max()
                .unwrap()
        });
        let row = format!("| `{}` | {second} | {minute} |", algorithm.name());
        assert!(page.contains(&row), "the page lacks {row}");
    }
}
