//! What the limiter answers.

use std::sync::Arc;
use std::time::Duration;

use smallvec::SmallVec;
use tidegate_core::rules::{Client, Invalid, Rule};
use tidegate_core::{Timestamp, secs_ceil};

use crate::Ticket;

/// Whether a request may go ahead, and what each rule made of it.
#[derive(Debug)]
#[must_use]
pub struct Decision {
    /// The answer.
    pub outcome: Outcome,
    /// One for each rule that covered the request, in order.
    pub verdicts: SmallVec<[Verdict; 1]>,
    /// How long to wait before going ahead.
    pub delay: Duration,
    /// Present if a rule needs to hear how the request ends. Keep it until then.
    pub ticket: Option<Ticket>,
    /// When it was decided, by the store's clock.
    pub at: Timestamp,
}

/// The answer to a request.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// It may go ahead.
    Allowed,
    /// It is over a limit.
    Limited,
    /// Its client is banned.
    Banned {
        /// When the ban ends.
        until: Timestamp,
    },
    /// Its address is on the `block` list.
    Blocked,
    /// The store is down, and a rule has `on_store_error: deny`.
    StoreUnavailable,
    /// It cannot be judged as it stands.
    Invalid(Invalid),
}

/// What one rule made of a request.
#[derive(Clone, Debug)]
pub struct Verdict {
    /// The rule.
    pub rule: Arc<Rule>,
    /// Whom it counted.
    pub client: Client,
    /// Whether the rule only reports, and had no say.
    pub shadow: bool,
    /// Whether the store was down, so that `on_store_error` decided.
    pub degraded: bool,
    /// How the request stands with the rule.
    pub ruling: Ruling,
    /// The client's allowance. Absent if it is unlimited, was not looked at, or the store is down.
    pub reading: Option<Reading>,
}

/// How a request stands with one rule.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ruling {
    /// Within the limit.
    Within,
    /// Over the limit, and admitted by `soft` or `elastic`.
    Overage,
    /// Over the limit, and admitted by `flag`.
    Flagged,
    /// Over the limit.
    Over {
        /// How long until it would fit. Absent if it never will.
        retry_after: Option<Duration>,
    },
    /// The store is down, and the rule has `on_store_error: deny`.
    Unavailable,
    /// The rule could not be applied: the request has no key, or the interface sees no response.
    Skipped,
}

/// A client's allowance under one rule.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reading {
    /// Units per window, or slots.
    pub limit: u64,
    /// What is left.
    pub remaining: u64,
    /// Absent for a `concurrent` rule.
    pub window: Option<Duration>,
    /// When the allowance is whole again.
    pub reset_at: Timestamp,
}

impl Reading {
    /// [`reset_at`](Self::reset_at) in Unix seconds, rounded up.
    pub fn reset_secs(&self) -> u64 {
        self.reset_at.as_secs_ceil()
    }

    /// Slots are few and come straight back, so they would hide an allowance that is running out.
    fn is_nearer_its_limit(&self, other: &Self) -> bool {
        (self.window.is_none(), self.remaining, other.reset_at)
            < (other.window.is_none(), other.remaining, self.reset_at)
    }
}

impl Decision {
    /// A decision in which no rule had a part.
    pub fn new(outcome: Outcome, at: Timestamp) -> Self {
        Self { outcome, verdicts: SmallVec::new(), delay: Duration::ZERO, ticket: None, at }
    }

    /// Whether the request may go ahead, after [`delay`](Self::delay).
    pub fn is_allowed(&self) -> bool {
        matches!(self.outcome, Outcome::Allowed)
    }

    /// Whether a store was down, so that `on_store_error` had a part in it.
    pub fn is_degraded(&self) -> bool {
        self.enforced().any(|verdict| verdict.degraded)
    }

    /// The verdict to tell the client of: the refusal with the longest wait or, if there is none,
    /// the rule with the least remaining, which is a `concurrent` one only if no other has figures.
    pub fn headline(&self) -> Option<&Verdict> {
        self.enforced().reduce(|best, next| {
            let is_more_telling = match (severity(next), severity(best)) {
                (next, best) if next != best => next > best,
                _ => match (&next.reading, &best.reading) {
                    (Some(next), Some(best)) => next.is_nearer_its_limit(best),
                    (next, _) => next.is_some(),
                },
            };
            if is_more_telling { next } else { best }
        })
    }

    /// The whole seconds after which a refused request may be retried: rounded up, and at least 1.
    /// Absent if it was allowed, or waiting will not help.
    pub fn retry_after_secs(&self) -> Option<u64> {
        let wait = match (&self.outcome, self.headline().map(|verdict| verdict.ruling)) {
            (Outcome::Limited, Some(Ruling::Over { retry_after })) => retry_after?,
            (Outcome::Banned { until }, _) => until.saturating_since(self.at),
            (Outcome::StoreUnavailable, _) => Duration::ZERO,
            _ => return None,
        };
        Some(secs_ceil(wait).max(1))
    }

    /// The rules with `flag` whose limit the request is over.
    pub fn flagged(&self) -> impl Iterator<Item = &Verdict> {
        self.enforced().filter(|verdict| verdict.ruling == Ruling::Flagged)
    }

    /// The rules that admitted the request as `soft` or `elastic` overage.
    pub fn overage(&self) -> impl Iterator<Item = &Verdict> {
        self.enforced().filter(|verdict| verdict.ruling == Ruling::Overage)
    }

    fn enforced(&self) -> impl Iterator<Item = &Verdict> {
        self.verdicts.iter().filter(|it| !it.shadow && it.ruling != Ruling::Skipped)
    }
}

fn severity(verdict: &Verdict) -> (u8, Duration) {
    match verdict.ruling {
        Ruling::Over { retry_after } => (2, retry_after.unwrap_or(Duration::MAX)),
        Ruling::Unavailable => (1, Duration::ZERO),
        _ => (0, Duration::ZERO),
    }
}
