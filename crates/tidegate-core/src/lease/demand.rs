use super::LIFETIME;
use crate::meter::mul_div;
use crate::time::Timestamp;

/// A key that saw fewer requests in the last second is cold: a lease would mostly go back unspent.
pub(super) const WARM_REQUESTS: u64 = 4;

/// Traffic in the current second, and in the one before it.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Demand {
    since: Timestamp,
    requests: u64,
    units: u64,
    units_before: u64,
}

impl Demand {
    pub(super) fn record(&mut self, cost: u64, now: Timestamp) {
        let age = now.micros_since(self.since);
        if age >= LIFETIME {
            let stays_warm = age < 2 * LIFETIME && self.requests >= WARM_REQUESTS;
            let units_before = if stays_warm { self.units } else { 0 };
            *self = Self { since: now, units_before, ..Self::default() };
        }
        self.requests += 1;
        self.units = self.units.saturating_add(cost);
    }

    /// The units that the next second is likely to need.
    fn expected(&self) -> u64 {
        let lately = if self.requests >= WARM_REQUESTS { self.units } else { 0 };
        lately.max(self.units_before)
    }

    /// Enough for the next second even if chance brings more: requests arrive at random, so a lease
    /// of just the expected size would run out early every other time.
    pub(super) fn ample(&self) -> u64 {
        let expected = self.expected();
        expected.saturating_add(2 * expected.isqrt())
    }

    /// The units that are expected in so many microseconds.
    pub(super) fn within(&self, span: u64) -> u64 {
        mul_div(self.expected(), span, 0, LIFETIME).0
    }

    /// Whether there has been no traffic that is worth remembering.
    pub(super) fn is_over(&self, now: Timestamp) -> bool {
        let quiet = if self.requests >= WARM_REQUESTS { 2 * LIFETIME } else { LIFETIME };
        now >= self.since.plus_micros(quiet)
    }
}
