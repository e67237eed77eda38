//! The algorithms as the manual words them, over a whole list of charges.
//!
//! They share no code with the limiter, and round nothing until the answer.

use tidegate::Algorithm;

use crate::scenario::{Kind, Policy};
use crate::time::{Micros, Span};

/// Charges in order of time, and the usage that they add up to.
pub(super) struct Reference {
    policy: Policy,
    entries: Vec<Entry>,
}

#[derive(Clone, Copy, Default)]
struct Entry {
    at: Micros,
    /// All units up to and with this one.
    total: i64,
    /// What a bucket lacks after this one, in units times its window.
    depth: i128,
}

impl Reference {
    pub(super) fn new(policy: Policy) -> Self {
        Self { policy, entries: vec![Entry::default()] }
    }

    pub(super) fn of(policy: Policy, mut charges: Vec<(Micros, i64)>) -> Self {
        charges.sort_by_key(|&(at, _)| at);
        let mut reference = Self::new(policy);
        charges.into_iter().for_each(|(at, units)| reference.charge(at, units));
        reference
    }

    /// Adds a charge or, if negative, a refund. It is not earlier than the last.
    pub(super) fn charge(&mut self, at: Micros, units: i64) {
        let last = self.entries[self.entries.len() - 1];
        let depth = self.drained(last, at) + i128::from(units) * i128::from(self.policy.window);
        self.entries.push(Entry { at, total: last.total + units, depth: depth.max(0) });
    }

    /// The units in use at `at`, rounded up, of the charges made until `until`, which is no later.
    pub(super) fn used(&self, until: Micros, at: Micros) -> i64 {
        let (last, window) = (self.last_until(until), self.policy.window);
        let since = |time: Micros| (last.total - self.last_until(time - 1).total).max(0);
        let rounded_up = |scaled: i128| (scaled as u128).div_ceil(window.into()) as i64;
        let start = at - at % window;
        match self.policy.kind {
            Kind::Rate(Algorithm::TokenBucket | Algorithm::LeakyBucket) => {
                rounded_up(self.drained(last, at))
            }
            Kind::Rate(Algorithm::FixedWindow) | Kind::DailyQuota => since(start),
            Kind::Rate(Algorithm::SlidingWindow) => {
                let previous = since(start - window) - since(start);
                since(start) + rounded_up(i128::from(previous) * i128::from(start + window - at))
            }
            Kind::Rate(Algorithm::SlidingLog) => since(at - window + 1),
            Kind::Concurrent => last.total,
        }
    }

    fn last_until(&self, time: Micros) -> Entry {
        self.entries[self.entries.partition_point(|entry| entry.at <= time) - 1]
    }

    fn drained(&self, entry: Entry, at: Micros) -> i128 {
        (entry.depth - i128::from(at - entry.at) * i128::from(self.policy.limit)).max(0)
    }
}

/// Units that each count for a span of time.
pub(super) struct Overlaps {
    begun: Reference,
    ended: Reference,
}

impl Overlaps {
    pub(super) fn of(policy: Policy, spans: &[(Span, i64)]) -> Self {
        let sums = |time: fn(Span) -> Micros| {
            Reference::of(policy, spans.iter().map(|&(span, units)| (time(span), units)).collect())
        };
        Self { begun: sums(|span| span.from), ended: sums(|span| span.to) }
    }

    /// The units that count at any time in `span`.
    pub(super) fn during(&self, span: Span) -> i64 {
        self.begun.last_until(span.to).total - self.ended.last_until(span.from - 1).total
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::time::{MIDNIGHT, SECOND};

    /// Usage under 7 a minute, so many seconds after 5 units at -50 s and 3 at +10 s.
    fn used(algorithm: Algorithm, seconds: u64) -> i64 {
        let policy = Policy { kind: Kind::Rate(algorithm), ..Policy::bucket(7, 60 * SECOND) };
        let charges = vec![(MIDNIGHT - 50 * SECOND, 5), (MIDNIGHT + 10 * SECOND, 3)];
        let at = MIDNIGHT + seconds * SECOND;
        Reference::of(policy, charges).used(at, at)
    }

    #[test]
    fn each_algorithm_gives_the_figures_worked_on_paper() {
        let over_time = |algorithm| [0, 9, 10, 30, 60, 70].map(|at| used(algorithm, at));
        assert_eq!(over_time(Algorithm::TokenBucket), [0, 0, 3, 1, 0, 0]);
        assert_eq!(over_time(Algorithm::FixedWindow), [0, 0, 3, 3, 0, 0]);
        assert_eq!(over_time(Algorithm::SlidingWindow), [5, 5, 8, 6, 3, 3]);
        assert_eq!(over_time(Algorithm::SlidingLog), [5, 5, 3, 3, 3, 0]);
    }
}
