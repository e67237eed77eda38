use serde::{Deserialize, Serialize};

use super::{Counter, Gauge, MAX_WAIT, add_units, mul_div};
use crate::time::Timestamp;

/// Holds up to `burst` units, and regains `limit` of them per `window`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct TokenBucket {
    /// Units regained per window.
    pub limit: u64,
    /// Microseconds.
    pub window: u64,
    /// The capacity.
    pub burst: u64,
}

impl TokenBucket {
    /// How long until `units` more have come back: `(units * window - rest) / limit`, rounded up.
    #[inline(always)]
    pub(super) fn time_to_regain(&self, counter: &Counter, units: u64) -> u64 {
        match (units, self.limit) {
            (0, _) => 0,
            (_, 0) => self.window,
            (_, limit) => {
                let first = self.window.saturating_sub(counter.rest);
                mul_div(units - 1, self.window, first + limit - 1, limit).0.min(MAX_WAIT)
            }
        }
    }
}

impl Gauge for TokenBucket {
    type Tally = Counter;

    const LENDS: bool = true;

    #[inline(always)]
    fn size(&self) -> u64 {
        if self.limit == 0 { 0 } else { self.burst }
    }

    #[inline(always)]
    fn advance(&self, counter: &mut Counter, to: Timestamp) {
        // Progress made under a longer window must not add up to a unit under this one.
        let progress = counter.rest.min(self.window - 1);
        let elapsed = to.micros_since(counter.at);
        let gained = u128::from(elapsed) * u128::from(self.limit) + u128::from(progress);
        *counter = if gained >= u128::from(counter.used) * u128::from(self.window) {
            Counter { used: 0, rest: 0, at: to }
        } else {
            let (units, rest) = mul_div(elapsed, self.limit, progress, self.window);
            Counter { used: counter.used - units, rest, at: to }
        };
    }

    #[inline(always)]
    fn balance(&self, counter: &Counter) -> i64 {
        self.size() as i64 - counter.used as i64
    }

    #[inline(always)]
    fn wait(&self, counter: &Counter, cost: i64) -> u64 {
        self.time_to_regain(counter, (cost - self.balance(counter)) as u64)
    }

    #[inline(always)]
    fn adjust(&self, counter: &mut Counter, units: i64, _: Timestamp) {
        counter.used = add_units(counter.used, units);
        if counter.used == 0 {
            counter.rest = 0;
        }
    }

    #[inline(always)]
    fn recovery(&self, counter: &Counter) -> u64 {
        self.time_to_regain(counter, counter.used)
    }
}
