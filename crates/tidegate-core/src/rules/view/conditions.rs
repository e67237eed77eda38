//! Whether a request meets a condition.
//!
//! Where a request can be read in several ways, a restriction applies if any reading fits, and a
//! favour is granted only if all of them do.

use super::{Lookup, View};
use crate::rules::condition::{Pattern, Test};
use crate::rules::{Attribute, Condition, Invalid, Request, Rule, Source};

/// How many of a request's readings must fit.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Readings {
    Any,
    All,
}

impl<R: Request, L: Lookup> View<'_, R, L> {
    /// Whether the request meets `condition` as a rule's `match` would have it: however it is spelt.
    pub fn matches(&self, condition: &Condition) -> bool {
        self.try_match(condition).unwrap_or(false)
    }

    /// Whether the request meets `condition` as a rule's `except` would have it: beyond doubt, and
    /// going by headers only if a trusted proxy set them.
    pub fn grants(&self, condition: &Condition) -> bool {
        self.grants_with(condition, Some(condition))
    }

    #[inline]
    pub(super) fn is_matched_by(&self, rule: &Rule) -> Result<bool, Invalid> {
        rule.matches.as_ref().map_or(Ok(true), |condition| self.try_match(condition))
    }

    #[inline]
    pub(super) fn is_excepted_by(&self, rule: &Rule) -> bool {
        rule.except.as_ref().is_some_and(|except| self.grants_with(except, rule.matches.as_ref()))
    }

    /// Whether `condition` may hold, going by the head of the request alone.
    pub(super) fn may_match(&self, condition: &Condition) -> bool {
        condition.clauses.iter().any(|clause| {
            let mut known = clause.tests.iter().filter(|test| test.attribute.source().is_in_head());
            known.all(|test| self.passes(test, Some(condition), Readings::Any))
        })
    }

    fn try_match(&self, condition: &Condition) -> Result<bool, Invalid> {
        'clauses: for clause in &condition.clauses {
            for test in &clause.tests {
                self.check_readable(&test.attribute)?;
                if !self.passes(test, Some(condition), Readings::Any) {
                    continue 'clauses;
                }
            }
            return Ok(true);
        }
        Ok(false)
    }

    fn grants_with(&self, condition: &Condition, routes: Option<&Condition>) -> bool {
        condition.clauses.iter().any(|clause| {
            clause.tests.iter().all(|test| {
                self.may_favour(&test.attribute)
                    && self.check_readable(&test.attribute).is_ok()
                    && self.passes(test, routes, Readings::All)
            })
        })
    }

    pub(super) fn may_favour(&self, attribute: &Attribute) -> bool {
        attribute
            .header()
            .is_none_or(|header| self.request.is_trusted() && self.set.options().trusts(header))
    }

    #[inline]
    pub(super) fn passes(
        &self,
        test: &Test,
        routes: Option<&Condition>,
        readings: Readings,
    ) -> bool {
        let mut patterns = test.patterns.iter();
        match test.attribute.source() {
            Source::Ip if let Some(ip) = self.ip() => patterns.any(|pattern| match pattern {
                Pattern::Networks(networks) => networks.contains(ip),
                pattern => matches!(pattern, Pattern::Present(true)),
            }),
            Source::Path if let Some(path) = self.path() => {
                patterns.any(|pattern| match readings {
                    Readings::Any => path.readings().any(|reading| pattern.fits(reading)),
                    Readings::All => {
                        pattern.fits(&path.normalised) && pattern.fits_verbatim(path.raw)
                    }
                })
            }
            // The values of a claim are a signed list, such as roles, not rival spellings.
            Source::Jwt => self.values_pass(test, routes, Readings::Any),
            _ => self.values_pass(test, routes, readings),
        }
    }

    fn values_pass(&self, test: &Test, routes: Option<&Condition>, readings: Readings) -> bool {
        let (mut passed, mut failed) = (false, false);
        self.each_value(&test.attribute, routes, |value| {
            let fits = if value.is_empty() {
                test.accepts_missing()
            } else {
                test.patterns.iter().any(|pattern| pattern.fits(&value))
            };
            *(if fits { &mut passed } else { &mut failed }) = true;
        });
        match (passed, failed) {
            (false, false) => test.accepts_missing(),
            (true, true) => readings == Readings::Any,
            _ => passed,
        }
    }
}
