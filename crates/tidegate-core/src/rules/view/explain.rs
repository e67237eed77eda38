//! Why a rule covers a request, or does not.

use super::conditions::Readings;
use super::{Lookup, View};
use crate::rules::condition::Clause;
use crate::rules::{Attribute, Condition, Invalid, Key, Request, Rule, joined};

/// What one rule makes of a request.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Explanation {
    /// The rule counts it.
    Counted {
        /// The client, as text.
        client: String,
        /// The attributes of the key that are missing, for which the address stands in.
        missing: Vec<Attribute>,
        /// What the request costs.
        cost: u64,
    },
    /// The rule leaves it alone, for this reason.
    Passed(String),
    /// The rule cannot count it, and so refuses it.
    Invalid(Invalid),
}

impl<R: Request, L: Lookup> View<'_, R, L> {
    /// What the rule at this position makes of the request. The text may hold secrets.
    pub fn explain(&self, rule: usize) -> Explanation {
        match self.try_explain(rule) {
            Ok(explanation) => explanation,
            Err(invalid) if self.set.rules()[rule].shadow => {
                Explanation::Passed(format!("skipped: {invalid}"))
            }
            Err(invalid) => Explanation::Invalid(invalid),
        }
    }

    fn try_explain(&self, position: usize) -> Result<Explanation, Invalid> {
        let rule = &*self.set.rules()[position];
        if let Some(reason) = self.reason_to_pass(rule)? {
            return Ok(Explanation::Passed(reason));
        }
        let mut missing = Vec::new();
        for attribute in rule.key.attributes() {
            if self.part(attribute, rule.matches.as_ref(), rule.ignore_case)?.is_none() {
                missing.push(attribute.clone());
            } else if matches!(rule.key, Key::FirstOf(_)) {
                missing.clear();
                break;
            }
        }
        // Only the outcome matters here, so any digester does.
        self.client_of_parts(position, &crate::Digester::stable(b""))?;
        Ok(match self.client_text(position) {
            Some(client) => Explanation::Counted { client, missing, cost: self.cost(rule)? },
            None => Explanation::Passed(format!(
                "skipped: the request has no {}",
                joined(missing, " or ")
            )),
        })
    }

    fn reason_to_pass(&self, rule: &Rule) -> Result<Option<String>, Invalid> {
        Ok(match (&rule.matches, &rule.except) {
            _ if rule.envoy => Some("it is matched by Envoy's descriptors only".to_owned()),
            _ if self.is_exempt() => Some("the address is exempt".to_owned()),
            (Some(condition), _) if !self.is_matched_by(rule)? => {
                let reasons = condition
                    .clauses
                    .iter()
                    .filter_map(|clause| self.first_failure(clause, condition));
                Some(joined(reasons, "; "))
            }
            (_, Some(except)) if self.is_excepted_by(rule) => Some(format!("excepted: {except}")),
            _ => None,
        })
    }

    fn first_failure(&self, clause: &Clause, condition: &Condition) -> Option<String> {
        let test =
            clause.tests.iter().find(|test| !self.passes(test, Some(condition), Readings::Any))?;
        let mut values = Vec::new();
        self.each_value(&test.attribute, Some(condition), |value| {
            values.push(String::from_utf8_lossy(&value).into_owned())
        });
        let seen =
            if values.concat().is_empty() { "missing".to_owned() } else { values.join(" and ") };
        Some(format!("{} is {seen}, not {}", test.attribute, joined(&test.patterns, " or ")))
    }
}
