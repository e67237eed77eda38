//! Each fault under load. A drill itself fails on a request that hangs or is not decided.

use std::time::Duration;

use tidegate_testkit::drill::{Drill, Fault, LIMIT, NODES, Outcome};

use crate::BINARY;

/// Each node may admit a whole limit alone, and a store that has forgotten it one more.
const WORST_EXCESS: u64 = (NODES as u64 + 1) * LIMIT;

fn drill(fault: Fault, timeout: Duration, outage: Duration) -> Outcome {
    let outcome = Drill { fault, outage, timeout, rate: 400 }.run(BINARY.as_ref());
    assert_eq!(outcome.wrong_denials, 0, "{outcome:#?}");
    outcome
}

/// A fault that no client may notice.
fn unnoticed(fault: Fault) {
    let outcome = drill(fault, Duration::from_secs(10), Duration::from_secs(1));
    let noticed = [outcome.standing_excess, outcome.worst_excess, outcome.unavailable];
    assert_eq!(noticed, [0; 3], "{outcome:#?}");
}

fn outage(fault: Fault, standing_excess: u64) -> Outcome {
    let outcome = drill(fault, Duration::from_millis(300), Duration::from_millis(1500));
    assert!(outcome.unavailable > 0, "the fault was never met: {outcome:#?}");
    assert!(outcome.standing_excess <= standing_excess, "{outcome:#?}");
    assert!(outcome.worst_excess <= WORST_EXCESS, "{outcome:#?}");
    assert!(outcome.recovery < Duration::from_secs(2), "{outcome:#?}");
    outcome
}

#[test]
#[ignore = "needs redis-server"]
fn frozen() {
    outage(Fault::Freeze, 0);
}

#[test]
#[ignore = "needs redis-server"]
fn killed_and_restarted_empty() {
    for log in outage(Fault::RestartEmpty, LIMIT).logs {
        let lines = ["the store is down", "the store is back"].map(|it| log.matches(it).count());
        assert_eq!(lines, [1, 1], "{log}");
    }
}

#[test]
#[ignore = "needs redis-server"]
fn sentinel_failover() {
    outage(Fault::SentinelFailover, 0);
}

#[test]
#[ignore = "needs redis-server"]
fn cluster_failover() {
    outage(Fault::ClusterFailover, 0);
}

#[test]
#[ignore = "needs redis-server"]
fn resharding() {
    unnoticed(Fault::Resharding);
}

#[test]
#[ignore = "needs redis-server"]
fn script_flush() {
    unnoticed(Fault::ScriptFlush);
}

#[test]
#[ignore = "needs redis-server"]
fn out_of_memory() {
    outage(Fault::OutOfMemory, 0);
}

#[test]
#[ignore = "needs redis-server"]
fn absent_at_start() {
    outage(Fault::AbsentAtStart, NODES as u64 * LIMIT);
}

#[test]
#[ignore = "needs redis-server"]
fn outage_during_a_flood_of_keys() {
    outage(Fault::OutageInFlood, LIMIT);
}
