//! The algorithms. Each is a [`Gauge`] in a file of its own; all that they share is in [`crate::op`].
//!
//! Durations are microseconds. Usage is kept in units, so it keeps its meaning when a limit changes.

mod fixed_window;
mod leaky_bucket;
mod sliding_log;
mod sliding_window;
mod slots;
mod token_bucket;

use std::fmt;

use serde::{Deserialize, Serialize};

pub use self::fixed_window::FixedWindow;
pub use self::leaky_bucket::LeakyBucket;
pub use self::sliding_log::{Log, SlidingLog};
pub use self::sliding_window::SlidingWindow;
pub use self::slots::{Semaphore, Slots};
pub use self::token_bucket::TokenBucket;
use crate::time::{SECOND, Timestamp};

/// Costs and usage saturate here: 140 times the largest limit, and well within Lua's 53 bits.
pub const MAX_UNITS: u64 = 1 << 47;

/// Waits saturate at 50 years, which keeps every time within Lua's 53 bits.
pub const MAX_WAIT: u64 = 50 * 365 * 86_400 * SECOND;

/// How a rate is enforced.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Algorithm {
    /// Starts full at the burst, and refills continuously.
    #[default]
    TokenBucket,
    /// Releases requests evenly, holding each for a bounded time.
    LeakyBucket,
    /// Counts in windows aligned to the Unix epoch.
    FixedWindow,
    /// Adds to this window's count the part of the previous one's that is still in range.
    SlidingWindow,
    /// Remembers each request for one window.
    SlidingLog,
}

impl Algorithm {
    /// Every algorithm.
    pub const ALL: [Self; 5] = [
        Self::TokenBucket,
        Self::LeakyBucket,
        Self::FixedWindow,
        Self::SlidingWindow,
        Self::SlidingLog,
    ];

    /// The name that the rules file uses.
    pub fn name(self) -> &'static str {
        match self {
            Self::TokenBucket => "token_bucket",
            Self::LeakyBucket => "leaky_bucket",
            Self::FixedWindow => "fixed_window",
            Self::SlidingWindow => "sliding_window",
            Self::SlidingLog => "sliding_log",
        }
    }

    /// This algorithm at `limit` units per `window`. Only a token bucket has a `burst`.
    #[inline(always)]
    pub fn meter(self, limit: u64, window: u64, burst: Option<u64>) -> Meter {
        let window = window.max(1);
        match self {
            Self::TokenBucket => {
                Meter::TokenBucket(TokenBucket { limit, window, burst: burst.unwrap_or(limit) })
            }
            Self::LeakyBucket => Meter::LeakyBucket(LeakyBucket { limit, window }),
            Self::FixedWindow => Meter::FixedWindow(FixedWindow::aligned(limit, window)),
            Self::SlidingWindow => Meter::SlidingWindow(SlidingWindow { limit, window }),
            Self::SlidingLog => Meter::SlidingLog(SlidingLog { limit, window }),
        }
    }
}

impl fmt::Display for Algorithm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// A way of counting, with its numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Meter {
    /// See [`TokenBucket`].
    TokenBucket(TokenBucket),
    /// See [`LeakyBucket`].
    LeakyBucket(LeakyBucket),
    /// See [`FixedWindow`].
    FixedWindow(FixedWindow),
    /// See [`SlidingWindow`].
    SlidingWindow(SlidingWindow),
    /// See [`SlidingLog`].
    SlidingLog(SlidingLog),
    /// See [`Semaphore`].
    Semaphore(Semaphore),
    /// Lets each serial number through once, in rising order: a take's `cost` is the number.
    /// The rest of its group is thereby safe to send again.
    Once {
        /// How long the latest number is remembered.
        lifetime: u64,
    },
}

impl Meter {
    /// The units per window, or the slots.
    #[inline]
    pub fn limit(&self) -> u64 {
        match *self {
            Self::TokenBucket(TokenBucket { limit, .. })
            | Self::LeakyBucket(LeakyBucket { limit, .. })
            | Self::FixedWindow(FixedWindow { limit, .. })
            | Self::SlidingWindow(SlidingWindow { limit, .. })
            | Self::SlidingLog(SlidingLog { limit, .. })
            | Self::Semaphore(Semaphore { limit, .. }) => limit,
            Self::Once { .. } => 1,
        }
    }

    /// The most that can be spent at once: a token bucket's burst, and any other meter's limit.
    #[inline]
    pub fn size(&self) -> u64 {
        if let Self::TokenBucket(bucket) = self { bucket.size() } else { self.limit() }
    }

    /// The window in microseconds, if it has one.
    #[inline]
    pub fn window(&self) -> Option<u64> {
        match *self {
            Self::TokenBucket(TokenBucket { window, .. })
            | Self::LeakyBucket(LeakyBucket { window, .. })
            | Self::FixedWindow(FixedWindow { window, .. })
            | Self::SlidingWindow(SlidingWindow { window, .. })
            | Self::SlidingLog(SlidingLog { window, .. }) => Some(window),
            Self::Semaphore(_) | Self::Once { .. } => None,
        }
    }

    /// The start and end of the window that a charge made at `time` belongs to, if charges do.
    pub fn period(&self, time: Timestamp) -> Option<(Timestamp, Timestamp)> {
        match *self {
            Self::FixedWindow(fixed) => Some(fixed.bounds(time)),
            Self::SlidingWindow(SlidingWindow { limit, window }) => {
                Some(FixedWindow::aligned(limit, window).bounds(time))
            }
            Self::TokenBucket(_)
            | Self::LeakyBucket(_)
            | Self::SlidingLog(_)
            | Self::Semaphore(_)
            | Self::Once { .. } => None,
        }
    }

    /// Whether it is a quota's, which holds only for the two calendar periods that it names.
    #[inline]
    pub fn is_dated(&self) -> bool {
        matches!(self, Self::FixedWindow(it) if it.before > 0)
    }

    /// Whether it holds at `time`.
    pub fn covers(&self, time: Timestamp) -> bool {
        match *self {
            Self::FixedWindow(FixedWindow { origin, before, window, .. }) if self.is_dated() => {
                (origin.minus_micros(before)..origin.plus_micros(window)).contains(&time)
            }
            _ => true,
        }
    }

    /// The units that come back in so many microseconds, at the average rate.
    pub fn refill(&self, elapsed: u64) -> u64 {
        self.window().map_or(0, |window| mul_div(elapsed, self.limit(), 0, window).0)
    }
}

/// The state of every meter that needs only two numbers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counter {
    /// Units in use.
    pub used: u64,
    /// In a bucket, progress towards the next unit, out of `window`. In a sliding window, the
    /// previous window's count.
    pub rest: u64,
    /// The time at which these figures held. It is in the future while a delayed request waits.
    pub at: Timestamp,
}

/// What a gauge keeps for each client.
pub(crate) trait Tally {
    /// The figures as a [`Counter`], however they are kept.
    fn summary(&self) -> Counter;

    /// Moves the figures back to an earlier time, unchanged.
    fn rewind(&mut self, to: Timestamp);
}

impl Tally for Counter {
    #[inline]
    fn summary(&self) -> Counter {
        *self
    }

    fn rewind(&mut self, to: Timestamp) {
        self.at = to;
    }
}

/// One algorithm's arithmetic. Every answer is as of the tally's own time.
pub(crate) trait Gauge {
    type Tally: Tally;

    /// Whether a delayed request is charged at once, as a debt. Otherwise the tally moves forward
    /// to the time of its release, and later requests queue behind it.
    const LENDS: bool = false;

    /// The largest cost that can ever fit.
    fn size(&self) -> u64;

    /// Lets time pass until `to`, which is not before the tally's time.
    fn advance(&self, tally: &mut Self::Tally, to: Timestamp);

    /// The units that would fit now; negative in debt.
    fn balance(&self, tally: &Self::Tally) -> i64;

    /// How long until `cost` fits, which it does not yet. It is at most [`size`](Self::size).
    fn wait(&self, tally: &Self::Tally, cost: i64) -> u64;

    /// Adds units, or takes them away, as of `charged_at`.
    fn adjust(&self, tally: &mut Self::Tally, units: i64, charged_at: Timestamp);

    /// How long until the allowance is whole again.
    fn recovery(&self, tally: &Self::Tally) -> u64;

    /// Zero if `cost` fits, else how long until it does.
    #[inline]
    fn shortfall(&self, tally: &Self::Tally, cost: i64) -> u64 {
        if self.balance(tally) >= cost { 0 } else { self.wait(tally, cost) }
    }

    /// What to tell a client that it has left.
    #[inline]
    fn remaining(&self, tally: &Self::Tally, _patience: u64) -> u64 {
        self.balance(tally).max(0) as u64
    }
}

#[inline]
fn add_units(used: u64, units: i64) -> u64 {
    used.saturating_add_signed(units).min(MAX_UNITS)
}

/// The quotient and remainder of `(a * b + plus) / divisor`, the quotient saturating.
#[inline(always)]
pub(crate) fn mul_div(a: u64, b: u64, plus: u64, divisor: u64) -> (u64, u64) {
    let dividend = u128::from(a) * u128::from(b) + u128::from(plus);
    match u64::try_from(dividend) {
        // Dividing is the slowest step of a decision, and 128 bits are several times slower still.
        Ok(dividend) if dividend < divisor => (0, dividend),
        Ok(dividend) => (dividend / divisor, dividend % divisor),
        Err(_) => {
            let divisor = u128::from(divisor);
            (u64::try_from(dividend / divisor).unwrap_or(u64::MAX), (dividend % divisor) as u64)
        }
    }
}
