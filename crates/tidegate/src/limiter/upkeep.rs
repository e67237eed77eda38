//! The work that no request waits for, from the start to the shutdown.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use std::{io, thread};

use tidegate_core::{Timestamp, micros};
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};

use super::{Limiter, WeakLimiter, slots};
use crate::store::Embedded;

const TICK: Duration = Duration::from_millis(50);

/// A store runs one call at a time, so a burst of parcels holds up the decisions behind it. A tick
/// is therefore divided into steps of about this many, which take little longer than a decision.
const PARCELS_PER_STEP: usize = 5;

/// A call of its own costs the store as much as several parcels, so there are no more steps than this.
const MOST_STEPS: usize = 10;

/// Every recovered entry of the embedded store is dropped within this time.
const SWEEP_ROUND: Duration = Duration::from_secs(13);

/// The longest that a shutdown waits for stores to take back leases and usage.
const FAREWELL: Duration = Duration::from_secs(2);

/// Spreads a round of work on some parts evenly over time.
pub(super) struct Rotor {
    /// By the steady clock. Turns are counted from it, so they do not depend on the time of day.
    began: Timestamp,
    /// The microseconds since then in which the parts have had their turn.
    served: AtomicU64,
}

impl Rotor {
    pub(super) fn new(now: Timestamp) -> Self {
        Self { began: now, served: 0.into() }
    }

    /// Those of `parts` whose turn has come since the last call, if all have one in each `round`.
    pub(super) fn due(
        &self,
        now: Timestamp,
        round: Duration,
        parts: usize,
    ) -> impl Iterator<Item = usize> + use<> {
        let (now, step) = (now.micros_since(self.began), (micros(round) / parts as u64).max(1));
        let turns = self.served.fetch_max(now, Relaxed) / step..now / step;
        turns.take(parts).map(move |turn| (turn % parts as u64) as usize)
    }
}

pub(super) fn start(limiter: &Limiter) -> io::Result<()> {
    if limiter.0.node.clock.is_manual() {
        return Ok(());
    }
    let limiter = limiter.downgrade();
    thread::Builder::new().name("tidegate-upkeep".into()).spawn(move || keep_up(&limiter)).map(drop)
}

/// Runs until the limiter is gone.
fn keep_up(limiter: &WeakLimiter) -> Option<()> {
    let mut parcels = 0;
    loop {
        limiter.upgrade()?.tidy();
        let steps = (std::mem::take(&mut parcels) / PARCELS_PER_STEP).clamp(1, MOST_STEPS);
        for _ in 0..steps {
            parcels += limiter.upgrade()?.send_parcels();
            thread::sleep(TICK / steps as u32);
        }
    }
}

impl Limiter {
    /// Returns expired leases, renews slots, sends usage that is owed and drops recovered entries.
    ///
    /// A thread does this every 50 ms, unless the [`Clock`](crate::Clock) is manual.
    pub fn tick(&self) {
        self.tidy();
        self.send_parcels();
    }

    /// Says how many went to the store that got the most.
    fn send_parcels(&self) -> usize {
        let book = self.0.book.load_full();
        let now = book.node.clock.steady();
        book.stores.iter().map(|store| store.attend_backlogs(now)).max().unwrap_or_default()
    }

    fn tidy(&self) {
        let book = self.0.book.load_full();
        let node = &book.node;
        node.clock.follow_system();
        let now = node.clock.steady();
        book.stores.iter().for_each(|store| store.attend(now));
        slots::attend(node, now);
        for shard in node.sweeper.due(now, SWEEP_ROUND, Embedded::SHARDS) {
            node.local.sweep(shard, node.clock.wall(now));
        }
    }

    /// Waits until every store has answered, for at most `within`, and says whether they have.
    /// Until one has, `on_store_error` decides for it.
    pub async fn connected(&self, within: Duration) -> bool {
        let book = self.0.book.load_full();
        let all_answer = async {
            while !book.stores.iter().all(|it| it.has_answered() && it.remote.health().is_up()) {
                book.stores.iter().for_each(|store| store.attend(book.node.clock.steady()));
                sleep(Duration::from_millis(5)).await;
            }
        };
        timeout(within, all_answer).await.is_ok()
    }

    /// Gives back leases, sends usage that is owed, and saves and releases the data folder.
    pub async fn shutdown(&self) {
        let book = self.0.book.load_full();
        let settle = async {
            loop {
                let (sender, all_done) = oneshot::channel::<()>();
                let (until_done, mut has_paid) = (Arc::new(sender), false);
                for store in book.stores.iter() {
                    store.surrender_all(&until_done);
                    has_paid |= store.pay_all(&until_done);
                }
                drop(until_done);
                let _ = all_done.await;
                if !has_paid {
                    return;
                }
                tokio::task::yield_now().await;
            }
        };
        let _ = timeout(FAREWELL, settle).await;
        for store in book.stores.iter() {
            if let (counters @ 1.., ..) = store.debts() {
                tracing::warn!(store = store.name, counters, "some usage could not be sent");
            }
        }
        book.node.control.shutdown().await;
    }
}
