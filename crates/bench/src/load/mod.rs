//! Load generators. Each reads every answer, and fails the run at one that is not a decision.
//!
//! They are lean on purpose: a generator that costs more than its server leaves the server idle,
//! and an idle server pays for a wake-up on every request.

pub(crate) mod grpc;
pub(crate) mod http;
mod keys;
pub(crate) mod responder;
mod schedule;
pub(crate) mod script;

use std::sync::LazyLock;
use std::time::{Duration, Instant};

use anyhow::Result;
use futures_util::future::try_join_all;
use tokio::runtime::{Builder, Runtime};

pub(crate) use self::keys::{KEY, Keys, Template, client};
pub(crate) use self::schedule::Schedule;

/// No answer for this long means that the server is stuck.
const STALL: Duration = Duration::from_secs(30);

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    Builder::new_current_thread().enable_all().build().expect("a runtime for the load")
});

pub(crate) fn block_on<T>(future: impl Future<Output = T>) -> T {
    // One task holds every caller, so a task's usual budget would stop them all at once.
    RUNTIME.block_on(tokio::task::unconstrained(future))
}

/// Asks one contender for decisions.
pub(crate) trait Driver {
    /// Opens what `in_flight` simultaneous requests need, in place of any earlier connections.
    fn connect(&mut self, in_flight: usize) -> Result<()>;

    fn drive(&mut self, keys: &Keys, schedule: &Schedule) -> Result<Tally>;
}

/// What the answers said.
#[derive(Default)]
pub(crate) struct Tally {
    pub(crate) allowed: u64,
    pub(crate) refused: u64,
    pub(crate) latencies: Vec<Duration>,
}

impl Tally {
    pub(crate) fn count(&mut self, allowed: bool) {
        *(if allowed { &mut self.allowed } else { &mut self.refused }) += 1;
    }

    pub(crate) fn decisions(&self) -> u64 {
        self.allowed + self.refused
    }

    pub(crate) fn p99(&mut self) -> Option<Duration> {
        p99(&mut self.latencies)
    }
}

pub(crate) fn p99(latencies: &mut [Duration]) -> Option<Duration> {
    let rank = latencies.len() * 99 / 100;
    (!latencies.is_empty()).then(|| *latencies.select_nth_unstable(rank).1)
}

/// Keeps each of `callers` making one `call` after another for as long as the schedule lasts.
fn keep_calling<C>(
    callers: &mut [C],
    schedule: &Schedule,
    call: impl AsyncFn(&mut C, &mut Tally) -> Result<()>,
) -> Result<Tally> {
    let loops = callers.iter_mut().map(async |caller| {
        let mut tally = Tally::default();
        while let Some(due) = schedule.next().await {
            call(caller, &mut tally).await?;
            tally.latencies.push(due.elapsed());
        }
        anyhow::Ok(tally)
    });
    let stalled = async {
        while Instant::now() < schedule.last_start() + STALL {
            tokio::time::sleep(STALL).await;
        }
    };
    let tallies = block_on(async {
        tokio::select! {
            tallies = try_join_all(loops) => tallies,
            () = stalled => anyhow::bail!("the server stopped answering"),
        }
    })?;
    Ok(tallies.into_iter().fold(Tally::default(), |mut total, tally| {
        total.allowed += tally.allowed;
        total.refused += tally.refused;
        total.latencies.extend(tally.latencies);
        total
    }))
}
