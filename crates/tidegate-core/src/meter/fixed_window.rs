use serde::{Deserialize, Serialize};

use super::{Counter, Gauge, add_units};
use crate::time::Timestamp;

/// Admits `limit` units in each window.
///
/// Calendar periods differ in length, so a quota describes the two that meet at the boundary
/// nearest to now. The store's clock then picks between them, whatever the node's clock says.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct FixedWindow {
    /// Units per window.
    pub limit: u64,
    /// The length in microseconds of each window from `origin` on.
    pub window: u64,
    /// A time at which a window starts.
    pub origin: Timestamp,
    /// The length of the window that ends at `origin`.
    pub before: u64,
}

impl FixedWindow {
    /// Equal windows, counted from the Unix epoch.
    pub fn aligned(limit: u64, window: u64) -> Self {
        Self { limit, window, origin: Timestamp::EPOCH, before: 0 }
    }

    /// The start and the end of the window that holds `time`.
    #[inline]
    pub fn bounds(&self, time: Timestamp) -> (Timestamp, Timestamp) {
        if time < self.origin {
            return (self.origin.minus_micros(self.before), self.origin);
        }
        let start = time.minus_micros(time.micros_since(self.origin) % self.window);
        (start, start.plus_micros(self.window))
    }
}

impl Gauge for FixedWindow {
    type Tally = Counter;

    #[inline]
    fn size(&self) -> u64 {
        self.limit
    }

    #[inline]
    fn advance(&self, counter: &mut Counter, to: Timestamp) {
        let used = if counter.at < self.bounds(to).0 { 0 } else { counter.used };
        *counter = Counter { used, rest: 0, at: to };
    }

    #[inline]
    fn balance(&self, counter: &Counter) -> i64 {
        self.limit as i64 - counter.used as i64
    }

    #[inline]
    fn wait(&self, counter: &Counter, _: i64) -> u64 {
        self.recovery(counter)
    }

    #[inline]
    fn adjust(&self, counter: &mut Counter, units: i64, charged_at: Timestamp) {
        if charged_at >= self.bounds(counter.at).0 {
            counter.used = add_units(counter.used, units);
        }
    }

    #[inline]
    fn recovery(&self, counter: &Counter) -> u64 {
        if counter.used == 0 { 0 } else { self.bounds(counter.at).1.micros_since(counter.at) }
    }
}
