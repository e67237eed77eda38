use std::time::Duration;

use tidegate::Algorithm;
use tidegate::rules::{
    Cost, CostFormula, OnStoreError, Percent, Period, Quota, Rate, Rule, Scope, Settle,
};

use crate::time::Micros;

/// A rule, in the plain numbers from which both the real rule and its reference are made.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Policy {
    pub(crate) kind: Kind,
    pub(crate) limit: u64,
    pub(crate) window: Micros,
    /// The burst of a token bucket, and the limit of anything else.
    pub(crate) size: u64,
    /// The size after a reload.
    pub(crate) resized: u64,
    pub(crate) tolerance: u16,
    pub(crate) max_delay: Micros,
    /// Whether each client has a count of its own.
    pub(crate) is_keyed: bool,
    /// Whether the response corrects the cost.
    pub(crate) settles: bool,
    pub(crate) on_store_error: OnStoreError,
    pub(crate) scope: Scope,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Rate(Algorithm),
    DailyQuota,
    Concurrent,
}

impl Policy {
    /// A token bucket for each client, with every default.
    pub(crate) fn bucket(limit: u64, window: Micros) -> Self {
        Self {
            kind: Kind::Rate(Algorithm::TokenBucket),
            limit,
            window,
            size: limit,
            resized: limit,
            tolerance: 5,
            max_delay: 0,
            is_keyed: true,
            settles: false,
            on_store_error: OnStoreError::Local,
            scope: Scope::Region,
        }
    }

    /// The units by which a fleet may exceed the size.
    pub(crate) fn tolerated(&self) -> u64 {
        self.size.max(self.resized) * u64::from(self.tolerance) / 100
    }

    pub(crate) fn is_bucket(&self) -> bool {
        matches!(self.kind, Kind::Rate(Algorithm::TokenBucket | Algorithm::LeakyBucket))
    }

    /// Whether a charge belongs to a window of the clock, however late it arrives.
    pub(crate) fn has_periods(&self) -> bool {
        use Algorithm::{FixedWindow, SlidingWindow};
        matches!(self.kind, Kind::Rate(FixedWindow | SlidingWindow) | Kind::DailyQuota)
    }

    pub(crate) fn cost(&self, of_request: u64) -> u64 {
        if self.kind == Kind::Concurrent { 1 } else { of_request }
    }

    pub(crate) fn to_rule(self, name: String, is_reloaded: bool) -> Rule {
        let size = if is_reloaded { self.resized } else { self.size };
        let rate = |count| Rate::new(count, Duration::from_micros(self.window)).expect("a rate");
        let mut rule = match self.kind {
            Kind::Rate(Algorithm::TokenBucket) => {
                Rule::limit(name, rate(self.limit)).with_burst(size)
            }
            Kind::Rate(algorithm) => Rule::limit(name, rate(size)).with_algorithm(algorithm),
            Kind::DailyQuota => Rule::quota(name, Quota { count: size, period: Period::Day }),
            Kind::Concurrent => Rule::concurrent(name, size),
        };
        if self.is_keyed {
            rule.key = "user".parse().expect("a key");
        }
        if self.kind != Kind::Concurrent {
            let from = Some("cost".parse().expect("an attribute"));
            rule.cost = Cost::Formula(CostFormula { from, ..CostFormula::default() });
        }
        if self.is_bucket() {
            let is_implied = self.max_delay == 0 && self.kind == Kind::Rate(Algorithm::TokenBucket);
            rule.max_delay = (!is_implied).then(|| Duration::from_micros(self.max_delay));
        }
        rule.settle = self.settles.then(|| Settle::Header("cost".into()));
        rule.scope = self.scope;
        rule.with_tolerance(Percent::new(self.tolerance)).with_on_store_error(self.on_store_error)
    }
}
