use serde::{Deserialize, Serialize};

use super::{Counter, Gauge, add_units, mul_div};
use crate::time::Timestamp;

/// Admits while this window's count, plus the previous one's times the part of it that is still
/// in range, stays within `limit`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SlidingWindow {
    /// Units per window.
    pub limit: u64,
    /// Microseconds.
    pub window: u64,
}

impl SlidingWindow {
    fn start(&self, time: Timestamp) -> Timestamp {
        time.minus_micros(time.as_micros() % self.window)
    }

    fn time_left(&self, counter: &Counter) -> u64 {
        self.window - counter.at.as_micros() % self.window
    }

    /// The time left in a window at which the previous one's `count` has faded to `room`.
    fn fades_to(&self, count: u64, room: i64) -> u64 {
        mul_div(room as u64, self.window, 0, count).0
    }
}

impl Gauge for SlidingWindow {
    type Tally = Counter;

    fn size(&self) -> u64 {
        self.limit
    }

    fn advance(&self, counter: &mut Counter, to: Timestamp) {
        let start = self.start(to);
        let (used, rest) = if counter.at >= start {
            (counter.used, counter.rest)
        } else if counter.at >= start.minus_micros(self.window) {
            (0, counter.used)
        } else {
            (0, 0)
        };
        *counter = Counter { used, rest, at: to };
    }

    fn balance(&self, counter: &Counter) -> i64 {
        let round_up = self.window - 1;
        let (previous, _) = mul_div(counter.rest, self.time_left(counter), round_up, self.window);
        self.limit as i64 - (counter.used + previous) as i64
    }

    fn wait(&self, counter: &Counter, cost: i64) -> u64 {
        let room = self.limit as i64 - cost;
        match room - counter.used as i64 {
            beside @ 0.. => self.time_left(counter) - self.fades_to(counter.rest, beside),
            _ => self.time_left(counter) + self.window - self.fades_to(counter.used, room),
        }
    }

    fn adjust(&self, counter: &mut Counter, units: i64, charged_at: Timestamp) {
        let start = self.start(counter.at);
        if charged_at >= start {
            counter.used = add_units(counter.used, units);
        } else if charged_at >= start.minus_micros(self.window) {
            counter.rest = add_units(counter.rest, units);
        }
    }

    fn recovery(&self, counter: &Counter) -> u64 {
        match (counter.used, counter.rest) {
            (0, 0) => 0,
            (0, _) => self.time_left(counter),
            _ => self.time_left(counter) + self.window,
        }
    }
}
