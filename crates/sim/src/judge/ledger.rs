//! The least and the most that one count can hold at any time, given what its clients saw.
//!
//! A charge is made at some unknown instant between a request and its answer. The bounds allow for
//! every such instant, and meet when nothing is in flight and nothing has failed.

use tidegate::rules::Scope;

use super::Case;
use super::book::{Book, Entry, FOREVER, LEASE_LIFETIME};
use super::reference::{Overlaps, Reference};
use crate::history::Count;
use crate::scenario::{Policy, Trouble};
use crate::time::{Micros, Span};

pub(super) struct Ledger {
    policy: Policy,
    most: Bound,
    /// Until the store loses its state, and from then on.
    least: [Floor; 2],
    emptied_at: Micros,
    refunds: Overlaps,
}

struct Floor {
    /// What requests reserved in this count's own store.
    reserved: Bound,
    /// With late charges, write-backs and other regions' usage.
    all: Bound,
}

struct Bound {
    charges: Reference,
    /// Units that may or may not count for a time.
    unsure: Overlaps,
}

impl Ledger {
    pub(super) fn new(case: &Case<'_>, count: Count) -> Self {
        let mut book = Book::new(case, count);
        let policy = book.policy;

        let shard = case.history.placement.get(&(count.id, count.region)).copied();
        let emptied = case.scenario.when(|it| Some(it) == shard.map(Trouble::Emptied)).next();
        let emptied_at = emptied.map_or(Micros::MAX, |span| span.from);
        if let Some(emptied) = emptied {
            // Leases from before close those from after, whose unspent units then stay charged.
            let mixed_up = emptied.widened(0, 3 * LEASE_LIFETIME);
            book.add(Entry::Possible(mixed_up), policy.tolerated());
        }
        // Between regions, charges and refunds travel as one sum. Only a window keeps those of
        // different times apart: elsewhere, an old refund can cancel a new charge.
        let is_netted = policy.scope == Scope::Global && policy.settles && !policy.has_periods();
        let floor = |after| {
            let after = if is_netted { FOREVER } else { after };
            Floor { reserved: book.least(after, false), all: book.least(after, true) }
        };
        let refunds: Vec<_> = book.passing().collect();
        Self {
            policy,
            most: book.most(),
            least: [floor(0), floor(book.forgotten_until(emptied_at))],
            emptied_at,
            refunds: Overlaps::of(policy, &refunds),
        }
    }

    /// The most that can be in use at any time in `span`, once the rule's delay has passed.
    pub(super) fn most(&self, span: Span) -> i64 {
        let Bound { charges, unsure } = &self.most;
        charges.used(span.from - 1, span.from + self.policy.max_delay) + unsure.during(span)
    }

    /// The least that is in use throughout `span`, of what began before it.
    pub(super) fn least(&self, span: Span) -> i64 {
        self.floor(span.to).all.least(span, self.policy.max_delay)
    }

    /// The least that is in use just after `time`, by reserved cost alone.
    pub(super) fn least_reserved(&self, time: Micros) -> i64 {
        self.floor(time).reserved.least(Span::at(time + 1), self.policy.max_delay)
    }

    /// Whether units may have been given back during `span`.
    pub(super) fn has_refunds(&self, span: Span) -> bool {
        self.refunds.during(span) > 0
    }

    fn floor(&self, time: Micros) -> &Floor {
        &self.least[usize::from(time >= self.emptied_at)]
    }
}

impl Bound {
    fn least(&self, span: Span, delay: Micros) -> i64 {
        let before = span.from - 1;
        let begun = self.unsure.during(Span::new(span.from, before));
        (self.charges.used(before, span.to + delay) - begun).max(0)
    }
}

impl Book<'_> {
    fn most(&self) -> Bound {
        let (mut charges, mut unsure) = (Vec::new(), Vec::from_iter(self.passing()));
        for &(entry, units) in &self.entries {
            if let Entry::Possible(span) = entry {
                charges.push((span.to, units));
                unsure.push((span, units));
            }
        }
        self.bound(charges, &unsure)
    }

    fn least(&self, after: Micros, with_late: bool) -> Bound {
        let (mut charges, mut unsure) = (Vec::new(), Vec::new());
        for &(entry, units) in &self.entries {
            match entry {
                Entry::Late(_) if !with_late => {}
                Entry::Reserved(span) | Entry::Late(span) if span.from > after => {
                    charges.push((span.from, units));
                    unsure.push((span, units));
                }
                // A bucket may refill before the refund, which then comes on top.
                Entry::Passing(span) if span.to > after && self.policy.is_bucket() => {
                    charges.extend([(span.from, units), (span.to, -units)]);
                    unsure.push((span, units));
                }
                Entry::Held(span) if span.from > after => {
                    charges.extend([(span.from, units), (span.to, -units)]);
                }
                _ => {}
            }
        }
        self.bound(charges, &unsure)
    }

    fn bound(&self, charges: Vec<(Micros, i64)>, unsure: &[(Span, i64)]) -> Bound {
        Bound {
            charges: Reference::of(self.policy, charges),
            unsure: Overlaps::of(self.policy, unsure),
        }
    }
}
