//! True time, which the stores keep and no node can read.

use std::fmt;

/// Microseconds: since the Unix epoch, or between two events.
pub(crate) type Micros = u64;

pub(crate) const MILLISECOND: Micros = 1_000;
pub(crate) const SECOND: Micros = 1_000_000;
pub(crate) const DAY: Micros = 86_400 * SECOND;

/// Every run crosses this instant, at which each window and a day's quota start afresh.
pub(crate) const MIDNIGHT: Micros = 20_000 * DAY;

/// A stretch of time, with both its ends.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Span {
    pub(crate) from: Micros,
    pub(crate) to: Micros,
}

impl Span {
    pub(crate) fn new(from: Micros, to: Micros) -> Self {
        Self { from, to }
    }

    pub(crate) fn at(time: Micros) -> Self {
        Self::new(time, time)
    }

    pub(crate) fn widened(self, before: Micros, after: Micros) -> Self {
        Self::new(self.from - before, self.to + after)
    }

    pub(crate) fn overlaps(self, other: Self) -> bool {
        self.from <= other.to && other.from <= self.to
    }

    pub(crate) fn length(self) -> Micros {
        self.to - self.from
    }
}

/// Seconds before or after [`MIDNIGHT`], to the microsecond.
pub(crate) fn seconds(time: Micros) -> String {
    format!("{:+.6}", time.wrapping_sub(MIDNIGHT).cast_signed() as f64 / SECOND as f64)
}

impl fmt::Debug for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}..{}", seconds(self.from), seconds(self.to))
    }
}
