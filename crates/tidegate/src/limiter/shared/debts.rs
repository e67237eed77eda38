//! Sends a store the usage that it has yet to hear of: after an outage, or from this region.

use std::sync::Arc;
use std::time::Duration;

use tidegate_core::backlog::Backlog;
use tidegate_core::{CounterId, Meter, Timestamp};

use super::Shared;
use crate::store::{Call, Ops};

/// Each has one turn in a round. With this many, a turn's parcels hold the store up only briefly.
pub(super) const STRIPES: usize = 128;

/// About 300 MB in all. Past it, the usage of further counters is dropped and counted.
const MAX_COUNTERS: usize = 2_000_000 / STRIPES;

pub(super) fn new(origin: u64) -> Backlog {
    Backlog::new(origin, MAX_COUNTERS)
}

impl Shared {
    /// Queues units for the store, to be counted there exactly once.
    pub(in crate::limiter) fn owe(
        &self,
        counter: CounterId,
        meter: Meter,
        units: i64,
        at: Timestamp,
    ) {
        self.backlogs[counter.tag() as usize % STRIPES].lock().add(counter, meter, units, at);
    }

    /// Sends the parcels whose turn has come, and says how many there were.
    pub(in crate::limiter) fn attend_backlogs(self: &Arc<Self>, now: Timestamp) -> usize {
        let round = self.pace.lock().round;
        let pay = |index| {
            let most = self.pace.lock().counters.div_ceil(STRIPES);
            let sent = self.pay(index, most, &());
            if sent == 0 {
                self.pace.lock().on_idle();
            }
            sent
        };
        self.backlog_rotor.due(now, round, STRIPES).map(pay).sum()
    }

    /// Sends a round of what is owed, and says whether there was any. Each call holds a clone of
    /// `until_done`.
    pub(in crate::limiter) fn pay_all(
        self: &Arc<Self>,
        until_done: &(impl Clone + Send + 'static),
    ) -> bool {
        const PER_STRIPE: usize = 16;
        (0..STRIPES).map(|index| self.pay(index, PER_STRIPE, until_done)).sum::<usize>() > 0
    }

    fn pay(
        self: &Arc<Self>,
        index: usize,
        most: usize,
        until_done: &(impl Clone + Send + 'static),
    ) -> usize {
        let (now, is_reachable) = (self.now(self.clock.steady()), |it| {
            self.remote.is_available(it) && self.has_answered()
        });
        let parcels = self.backlogs[index].lock().poll_parcels(now, most, is_reachable);
        let (count, sent) = (parcels.len(), self.clock.steady());
        for (id, ops) in parcels {
            let (store, until_done) = (Arc::clone(self), until_done.clone());
            let done = Box::new(move |result: Result<_, _>| {
                store.backlogs[index].lock().handle_outcome(id, result.is_ok());
                let trip = store.clock.steady().saturating_since(sent);
                store.pace.lock().on_outcome(result.is_ok().then_some(trip));
                drop(until_done);
            });
            self.remote.submit(Call { ops: Ops::from_slice(&ops), within: None, done });
        }
        count
    }

    /// The counters that wait, how long the oldest has, and the charges dropped for want of room.
    pub(in crate::limiter) fn debts(&self) -> (usize, Duration, u64) {
        let now = self.now(self.clock.steady());
        self.backlogs.iter().fold(Default::default(), |(pending, lag, dropped), backlog| {
            let backlog = backlog.lock();
            let age = now.saturating_since(backlog.oldest().unwrap_or(now));
            (pending + backlog.pending(), age.max(lag), dropped + backlog.dropped())
        })
    }
}
