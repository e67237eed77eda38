//! Runs the simulator from a shell.

use std::num::NonZeroUsize;
use std::ops::Range;
use std::panic::catch_unwind;
use std::process::ExitCode;
use std::thread;
use std::time::Instant;

use clap::Parser;
use parking_lot::Mutex;
use tidegate_sim::{Scenario, Totals, Workload};

/// Holds a simulated fleet to Tidegate's promises.
#[derive(Parser)]
enum Command {
    /// Runs many random scenarios, and lists the seeds that break a promise.
    Run {
        /// How many seeds.
        #[arg(default_value_t = 1000)]
        count: u64,
        /// The first seed.
        #[arg(long, default_value_t = 0)]
        from: u64,
        /// How many run at once. The default is one for each core.
        #[arg(long)]
        threads: Option<NonZeroUsize>,
    },
    /// Runs one seed again, printing its scenario and every call and decision.
    Replay {
        /// The seed.
        seed: u64,
    },
    /// Measures the store's work for each decision, on fixed kinds of traffic.
    Workloads {
        /// Only those with this in their name.
        #[arg(default_value = "")]
        filter: String,
        /// Prints every call and decision.
        #[arg(long)]
        trace: bool,
    },
}

fn main() -> ExitCode {
    let is_kept = match Command::parse() {
        Command::Run { count, from, threads } => {
            let threads = threads.or(thread::available_parallelism().ok());
            run(from..from.saturating_add(count), threads.map_or(1, NonZeroUsize::get))
        }
        Command::Replay { seed } => replay(seed),
        Command::Workloads { filter, trace } => workloads(&filter, trace),
    };
    if is_kept { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn run(seeds: Range<u64>, threads: usize) -> bool {
    let (began, count) = (Instant::now(), seeds.end - seeds.start);
    let (seeds, results) = (Mutex::new(seeds), Mutex::new((Totals::default(), 0)));
    let next_seed = || seeds.lock().next();
    let work = || {
        while let Some(seed) = next_seed() {
            match catch_unwind(|| Scenario::random(seed).run(false)) {
                Ok(Ok(totals)) => results.lock().0 += totals,
                failure => {
                    let violation = failure.ok().and_then(Result::err);
                    println!(
                        "seed {seed}: {}",
                        violation.map_or("a panic".into(), |it| it.to_string())
                    );
                    results.lock().1 += 1;
                }
            }
        }
    };
    thread::scope(|scope| (0..threads).for_each(|_| drop(scope.spawn(work))));

    let (Totals { decisions, refused, degraded, .. }, failed) = results.into_inner();
    println!(
        "{count} seeds in {:.1?}, {failed} failed; {decisions} decisions, {refused} refused, \
         {degraded} without a store",
        began.elapsed()
    );
    failed == 0
}

fn replay(seed: u64) -> bool {
    let scenario = Scenario::random(seed);
    let result = scenario.run(true);
    print!("\n{scenario}");
    println!(
        "{}",
        result.as_ref().map_or_else(ToString::to_string, |_| "every promise held".into())
    );
    result.is_ok()
}

fn workloads(filter: &str, is_traced: bool) -> bool {
    println!("| Traffic | Store operations | Actions | Decisions that wait | Refused |");
    println!("|---|---|---|---|---|");
    Workload::all().into_iter().filter(|it| it.name.contains(filter)).all(
        |Workload { name, scenario }| {
            let Ok(totals) = scenario.run(is_traced).inspect_err(|why| println!("{name}: {why}"))
            else {
                return false;
            };
            let [operations, actions] =
                [totals.operations, totals.actions].map(|it| totals.per_decision(it));
            let [waited, refused] =
                [totals.waited, totals.refused].map(|it| 100.0 * totals.per_decision(it));
            println!("| {name} | {operations:.3} | {actions:.3} | {waited:.1}% | {refused:.1}% |");
            true
        },
    )
}
