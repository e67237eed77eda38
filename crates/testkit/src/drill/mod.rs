//! Fault drills: three nodes under steady load, while their store fails and recovers.

mod stage;
mod traffic;

use std::path::Path;
use std::time::{Duration, Instant};

use tokio::runtime::Builder;

use self::stage::Stage;
pub use self::traffic::LIMIT;
use self::traffic::{RULES, Traffic};
use crate::{Tidegate, wait_until};

/// The size of the fleet.
pub const NODES: usize = 3;

/// How long the canaries must all have been answered before the fleet counts as recovered.
const CALM: Duration = Duration::from_millis(500);

/// What happens to the store.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// It stops with its sockets open, and later goes on.
    Freeze,
    /// It is killed, and later starts empty.
    RestartEmpty,
    /// The primary is killed, and sentinels promote its replica.
    SentinelFailover,
    /// One of three primaries is killed, and the cluster promotes its replica.
    ClusterFailover,
    /// A shard is added, given slots, emptied and removed.
    Resharding,
    /// Its scripts are flushed, again and again.
    ScriptFlush,
    /// It reaches `maxmemory`, and is later given more.
    OutOfMemory,
    /// It starts later than the nodes.
    AbsentAtStart,
    /// It is killed, 50,000 new clients spend quota, and it starts empty.
    OutageInFlood,
}

/// One drill.
#[derive(Clone, Copy, Debug)]
pub struct Drill {
    /// What happens.
    pub fault: Fault,
    /// How long it lasts, unless a failover ends it.
    pub outage: Duration,
    /// The nodes' store timeout.
    pub timeout: Duration,
    /// Requests a second to the whole fleet.
    pub rate: u32,
}

/// What the clients saw.
#[derive(Debug, Default)]
pub struct Outcome {
    /// Requests sent. Each was answered with a decision, or the drill would have panicked.
    pub requests: usize,
    /// Requests admitted over [`LIMIT`] for a client that floods from start to finish.
    pub standing_excess: u64,
    /// The most admitted over [`LIMIT`] for any of the flooding clients that come and go.
    pub worst_excess: u64,
    /// Refusals of clients that stayed within their limits.
    pub wrong_denials: u64,
    /// Checks under `on_store_error: deny` that got 503.
    pub unavailable: u64,
    /// The 99th percentile of latency, from when each request was due.
    pub p99: Duration,
    /// The longest latency.
    pub longest: Duration,
    /// From the store accepting writes again to the last of those 503s.
    pub recovery: Duration,
    /// What each node logged.
    pub logs: Vec<String>,
}

impl Drill {
    /// Runs the drill on `binary`. Call it outside any runtime.
    pub fn run(&self, binary: &Path) -> Outcome {
        let mut stage = Stage::set(self.fault);
        let (url, millis) = (stage.url(), self.timeout.as_millis());
        let file = format!("store: {{ url: '{url}', timeout: {millis}ms }}\n{RULES}");
        let nodes = [(); NODES].map(|()| Tidegate::start(binary, &file));

        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build();
        let runtime = runtime.expect("a runtime for the load");
        let traffic = Traffic::start(&nodes, self.rate, &runtime);
        wait_until("the standing client to reach its limit", || traffic.is_warm());

        stage.strike(self.fault, self.outage, || runtime.block_on(traffic.flood()));
        let healed = Instant::now();
        wait_until("shared counting to resume", || traffic.is_calm(healed, CALM));

        let outcome = runtime.block_on(traffic.stop(healed));
        Outcome { logs: nodes.iter().map(Tidegate::logs).collect(), ..outcome }
    }
}
