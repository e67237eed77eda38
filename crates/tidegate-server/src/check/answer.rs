//! One check's result, in JSON.
//!
//! A batch writes a million of these a second, so the names of fields are copied, not escaped.

use tidegate::http::error_of;
use tidegate::{Decision, Outcome, Verdict};

use super::Problem;

/// About how long a result is.
pub(super) const USUAL_BYTES: usize = 128;

/// A decision whose ticket, if it has one, is text that any node can finish.
pub(super) struct Answer {
    pub(super) decision: Decision,
    ticket: Option<String>,
}

impl Answer {
    pub(super) async fn of(mut decision: Decision) -> Self {
        // A request that is only delayed has nothing to finish.
        let ticket = match decision.ticket.take().filter(|ticket| ticket.rules().next().is_some()) {
            Some(ticket) => Some(Box::pin(ticket.seal()).await),
            None => None,
        };
        Self { decision, ticket }
    }

    pub(super) fn write(&self, out: &mut Vec<u8>) {
        write_decision(&self.decision, self.ticket.as_deref(), out);
    }
}

pub(super) fn write_decision(decision: &Decision, ticket: Option<&str>, out: &mut Vec<u8>) {
    let mut fields = Fields::begin(decision.is_allowed(), out);
    if let Some(error) = error_of(decision) {
        fields.json(r#","error":"#, error);
    }
    if let Some(verdict) = decision.headline() {
        fields.json(r#","rule":"#, &verdict.rule.name);
        if let Some(reading) = &verdict.reading {
            fields.number(r#","limit":"#, reading.limit);
            fields.number(r#","remaining":"#, reading.remaining);
            fields.number(r#","reset_at":"#, reading.reset_secs());
        }
    }
    if let Some(seconds) = if decision.is_allowed() { Some(0) } else { decision.retry_after_secs() }
    {
        fields.number(r#","retry_after":"#, seconds);
    }
    if let Outcome::Invalid(invalid) = &decision.outcome {
        fields.json(r#","message":"#, &invalid.to_string());
    }
    if !decision.delay.is_zero() {
        fields.number(r#","delay_ms":"#, decision.delay.as_micros().div_ceil(1000) as u64);
    }
    if let Some(ticket) = ticket {
        fields.json(r#","ticket":"#, ticket);
    }
    if decision.is_degraded() {
        fields.json(r#","degraded":"#, &true);
    }
    fields.rules(r#","flagged":"#, decision.flagged());
    fields.rules(r#","overage":"#, decision.overage());
    fields.end();
}

/// The result of a check in a batch that could not be decided.
pub(super) fn write_problem(problem: &Problem, out: &mut Vec<u8>) {
    let mut fields = Fields::begin(false, out);
    fields.json(r#","error":"#, problem.code);
    fields.json(r#","message":"#, &problem.message);
    fields.end();
}

struct Fields<'a>(&'a mut Vec<u8>);

impl<'a> Fields<'a> {
    #[inline]
    fn begin(is_allowed: bool, out: &'a mut Vec<u8>) -> Self {
        out.extend_from_slice(if is_allowed {
            br#"{"allowed":true"#
        } else {
            br#"{"allowed":false"#
        });
        Self(out)
    }

    #[inline]
    fn number(&mut self, opening: &str, number: u64) {
        self.0.extend_from_slice(opening.as_bytes());
        self.0.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
    }

    #[inline]
    fn json(&mut self, opening: &str, value: &(impl serde::Serialize + ?Sized)) {
        self.0.extend_from_slice(opening.as_bytes());
        serde_json::to_writer(&mut *self.0, value).expect("text and lists always serialize");
    }

    #[inline]
    fn rules<'v>(&mut self, opening: &str, verdicts: impl Iterator<Item = &'v Verdict>) {
        let names: Vec<_> = verdicts.map(|verdict| &verdict.rule.name).collect();
        if !names.is_empty() {
            self.json(opening, &names);
        }
    }

    #[inline]
    fn end(self) {
        self.0.push(b'}');
    }
}
