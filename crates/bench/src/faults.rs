//! What clients see while the store fails: the table in `docs/faults.md`.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use tidegate::settings::store::StoreConfig;
use tidegate_testkit::drill::{Drill, Fault, LIMIT, NODES};

use crate::machine;
use crate::report::{Table, number};

const FAULTS: [(Fault, &str); 9] = [
    (Fault::Freeze, "Frozen"),
    (Fault::RestartEmpty, "Killed, restarted empty"),
    (Fault::SentinelFailover, "Sentinel failover"),
    (Fault::ClusterFailover, "Cluster failover"),
    (Fault::Resharding, "Shard added and removed"),
    (Fault::ScriptFlush, "`SCRIPT FLUSH`"),
    (Fault::OutOfMemory, "Out of memory"),
    (Fault::AbsentAtStart, "Absent at start"),
    (Fault::OutageInFlood, "Killed, 50,000 new keys"),
];

const HEADINGS: [&str; 7] = [
    "Fault",
    "Excess, standing",
    "Excess, newcomer",
    "Wrong denials",
    "p99 ms",
    "Longest ms",
    "Recovery ms",
];

#[derive(clap::Args)]
pub(crate) struct Args {
    /// How long each outage lasts, unless a failover ends it
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u64).range(1..=20))]
    seconds: u64,

    /// Requests a second to the whole fleet
    #[arg(long, default_value_t = 2000, value_parser = clap::value_parser!(u32).range(100..=10_000))]
    rate: u32,
}

pub(crate) fn run(&Args { seconds, rate }: &Args, binary: &Path) -> Result<()> {
    println!("{}\n", machine::description()?);
    println!("{NODES} nodes, {rate} requests a second, a limit of {LIMIT} for each client.\n");
    let milliseconds = |time: Duration| number(time.as_secs_f64() * 1e3);
    let lines = FAULTS.map(|(fault, name)| {
        eprintln!("{name}");
        let (outage, timeout) = (Duration::from_secs(seconds), StoreConfig::DEFAULT_TIMEOUT);
        let outcome = Drill { fault, outage, timeout, rate }.run(binary);
        [
            name.to_owned(),
            outcome.standing_excess.to_string(),
            outcome.worst_excess.to_string(),
            outcome.wrong_denials.to_string(),
            milliseconds(outcome.p99),
            milliseconds(outcome.longest),
            outcome.recovery.as_millis().to_string(),
        ]
    });
    println!("{}", Table::new(HEADINGS, lines));
    Ok(())
}
