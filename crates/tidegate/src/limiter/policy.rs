//! A rule, as the meters that enforce it.

use std::cell::RefCell;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use smallvec::SmallVec;
use thread_local::ThreadLocal;
use tidegate_core::lease::Terms;
use tidegate_core::meter::{FixedWindow, MAX_UNITS, Semaphore};
use tidegate_core::rules::{Allowance, OnStoreError, Percent, Period, Rule};
use tidegate_core::{Algorithm, Meter, RuleId, Timestamp, micros};

use super::slots::SLOT_LIFETIME;
use super::stats::{Counts, Event};

pub(super) struct Policy {
    pub(super) rule: Arc<Rule>,
    pub(super) id: RuleId,
    /// `soft`, then `elastic`, as far as the rule has them.
    pub(super) overages: SmallVec<[Overage; 2]>,
    pub(super) on_store_error: OnStoreError,
    pub(super) needs_response: bool,
    pub(super) counts: Arc<Counts<Event>>,
    tolerance: Percent,
    calendar: ThreadLocal<RefCell<Vec<Season>>>,
}

/// A wider limit beside the rule's own. It has its own counter, since a bucket that merely grew
/// would never tell a steady overage from a client within its limit.
pub(super) struct Overage {
    /// Tells its counter from the rule's.
    pub(super) role: RuleId,
    pub(super) extra: Percent,
    pub(super) needs_spare_capacity: bool,
}

/// The periods on either side of a calendar boundary, for as long as it is the nearest one.
struct Season {
    of: (Period, Option<u8>),
    during: Range<Timestamp>,
    window: FixedWindow,
}

impl Policy {
    pub(super) fn new(rule: &Arc<Rule>, counts: Arc<Counts<Event>>) -> Self {
        let overage = |name: &str, extra, needs_spare_capacity| Overage {
            role: RuleId::of(name.as_bytes()),
            extra,
            needs_spare_capacity,
        };
        let soft = rule.soft.map(|extra| overage("soft", extra, false));
        let elastic = rule.elastic.filter(|_| rule.elastic > rule.soft);
        let elastic = elastic.map(|extra| overage("elastic", extra, true));
        Self {
            rule: Arc::clone(rule),
            id: rule.id(),
            overages: soft.into_iter().chain(elastic).collect(),
            on_store_error: rule.on_store_error(),
            needs_response: rule.needs_response(),
            counts,
            tolerance: rule.tolerance(),
            calendar: ThreadLocal::new(),
        }
    }

    /// The meter of `allowance`, widened by `extra`. An unlimited one has none.
    #[inline(always)]
    pub(super) fn meter(
        &self,
        allowance: Allowance,
        extra: Percent,
        anchor_day: Option<u8>,
        now: impl FnOnce() -> Timestamp,
    ) -> Option<Meter> {
        let widened = |count: u64| match extra.is_zero() {
            true => count,
            false => (count + extra.of(count)).min(MAX_UNITS),
        };
        Some(match allowance {
            Allowance::Rate { rate, burst } => {
                let (limit, window) = (widened(rate.count()), micros(rate.window()));
                self.rule.algorithm.meter(limit, window, burst.map(widened))
            }
            Allowance::Quota(quota) => {
                let window = self.periods((quota.period, anchor_day), now());
                Meter::FixedWindow(FixedWindow { limit: widened(quota.count), ..window })
            }
            Allowance::Concurrent(slots) => {
                Meter::Semaphore(Semaphore { limit: widened(slots), lifetime: SLOT_LIFETIME })
            }
            Allowance::Unlimited => return None,
        })
    }

    /// How long a request may be held back, in microseconds.
    #[inline]
    pub(super) fn patience(&self, meter: &Meter) -> u64 {
        match meter {
            Meter::LeakyBucket(it) => micros(self.rule.patience(Duration::from_micros(it.window))),
            _ => self.rule.max_delay.map_or(0, micros),
        }
    }

    /// What a node may decide alone. A refund or a queue could overturn any of it, so rules with
    /// those, and exact ones, always ask the store.
    pub(super) fn terms(&self, meter: &Meter) -> Terms {
        if self.needs_response || self.patience(meter) > 0 || self.tolerance.is_zero() {
            return Terms::default();
        }
        Terms::new(meter, self.tolerance.of(meter.size()))
    }

    /// How long usage must now be remembered, if one of the rule's windows is longer than `before`.
    pub(super) fn grown_memory(&self, before: &Self, now: Timestamp) -> Option<u64> {
        let (rule, old) = (&self.rule, &before.rule);
        let window = |policy: &Self, allowance| {
            policy.meter(allowance, Percent::ZERO, None, || now)?.window()
        };
        let of_tiers = rule.tiers.iter().map(|(name, tier)| {
            (tier.allowance, old.tiers.get(name).map_or(old.allowance, |tier| tier.allowance))
        });
        let grown = of_tiers.chain([(rule.allowance, old.allowance)]).filter_map(|(new, old)| {
            window(self, new).filter(|&new| window(before, old).is_some_and(|old| new > old))
        });
        // A sliding window still weighs the one before it.
        let windows = if rule.algorithm == Algorithm::SlidingWindow { 2 } else { 1 };
        grown.max().filter(|_| self.id == before.id).map(|window| window * windows)
    }

    pub(super) fn is_quota(&self) -> bool {
        matches!(self.rule.allowance, Allowance::Quota(_))
    }

    fn periods(&self, of: (Period, Option<u8>), now: Timestamp) -> FixedWindow {
        let mut seasons = self.calendar.get_or_default().borrow_mut();
        if let Some(season) = seasons.iter().find(|it| it.of == of && it.during.contains(&now)) {
            return season.window;
        }
        let bounds = |time| of.0.bounds(time, &self.rule.timezone, of.1);
        let (start, end) = bounds(now);
        let middle = start.plus_micros(end.micros_since(start) / 2);
        let (during, [before, origin, after]) = if now < middle {
            (start..middle, [bounds(start.minus_micros(1)).0, start, end])
        } else {
            (middle..end, [start, end, bounds(end).1])
        };
        let (before, window) = (origin.micros_since(before), after.micros_since(origin).max(1));
        let window = FixedWindow { limit: 0, window, origin, before };
        seasons.retain(|season| season.of != of);
        seasons.push(Season { of, during, window });
        window
    }
}
