use super::{Terms, Trip};
use crate::op::{NEVER, Reply};
use crate::time::{SECOND, Timestamp};

/// A reset or a raised limit is noticed within this time.
const LONGEST_HOLD: u64 = SECOND;

/// A run of refusals ends when none has come for this long.
const CALM: u64 = 2 * LONGEST_HOLD;

/// The current run of refusals from the store.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Denials {
    /// The cost last refused. Any other has a different wait, which only the store knows.
    cost: u64,
    first: Timestamp,
    last: Timestamp,
    held_until: Timestamp,
    /// From when it is worth asking again, so that the answer is back before the hold ends.
    scout_at: Timestamp,
    retry_at: Timestamp,
}

impl Denials {
    pub(super) fn record(&mut self, terms: &Terms, cost: u64, reply: &Reply, trip: Trip) {
        if reply.wait == NEVER {
            return;
        }
        let first = if self.is_over(trip.sent) { trip.sent } else { self.first };
        // A refusal can be due to a reservation that is about to be refunded. So it is trusted only
        // for as long as the client has been refused already: not at all, the first time.
        let trusted = trip.sent.micros_since(first).min(LONGEST_HOLD);
        let hold = reply.soonest.max(terms.shortest_hold).min(trusted);
        let hold = if terms.holds_denials { hold } else { 0 };
        let lead = (2 * trip.received.micros_since(trip.sent)).min(hold / 2);
        *self = Self {
            cost,
            first,
            last: trip.received,
            held_until: trip.sent.plus_micros(hold),
            scout_at: trip.sent.plus_micros((hold - lead).max(reply.soonest)),
            retry_at: trip.received.plus_micros(reply.wait),
        };
    }

    /// The store has admitted a request, so a scout has nothing more to learn.
    pub(super) fn recall_scout(&mut self) {
        self.scout_at = self.held_until;
    }

    /// The wait to state for a request of this `cost`, if its refusal is held.
    pub(super) fn held(&self, cost: u64, now: Timestamp) -> Option<u64> {
        let wait = self.retry_at.max(self.held_until).micros_since(now);
        (cost == self.cost && now < self.held_until).then_some(wait)
    }

    pub(super) fn is_about_to_end(&self, now: Timestamp) -> bool {
        (self.scout_at..self.held_until).contains(&now)
    }

    pub(super) fn is_waiting(&self, now: Timestamp) -> bool {
        now < self.retry_at
    }

    pub(super) fn is_over(&self, now: Timestamp) -> bool {
        self.cost == 0 || now >= self.last.plus_micros(CALM)
    }
}
