//! Holds every decision of a run to the promises.

mod availability;
mod book;
mod ledger;
mod limits;
mod reference;

use std::fmt;

use tidegate::rules::Scope;

use self::ledger::Ledger;
use crate::history::{Booked, Count, History, Request, Verdict};
use crate::scenario::Scenario;
use crate::time::{Micros, Span, seconds};

/// A promise of `docs/promises.md`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Promise {
    /// P1: within the limit, never refused.
    NeverRefused = 1,
    /// P2: over the limit, held to it.
    HeldToIt,
    /// P3: all or nothing.
    AllOrNothing,
    /// P4: honest headers.
    HonestHeaders,
    /// P5: the store cannot take the API down.
    StoreCannotHurt,
    /// P6: a change loses nothing. Nor does an outage, and neither counts anything twice.
    NothingLost,
    /// P7: bounded.
    Bounded,
    /// P8: one clock.
    OneClock,
}

/// A broken promise.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Violation {
    /// Which.
    pub promise: Promise,
    at: Micros,
    evidence: String,
}

impl Violation {
    fn of(promise: Promise, request: &Request, why: impl fmt::Display) -> Self {
        Self { promise, at: request.span.to, evidence: format!("{why}\n  {request:?}") }
    }
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "P{} broken at {}: {}", self.promise as u8, seconds(self.at), self.evidence)
    }
}

type Judgement = Result<(), Violation>;

/// A run, as it was planned and as it went.
struct Case<'a> {
    scenario: &'a Scenario,
    history: &'a History,
}

impl Case<'_> {
    /// The requests that `count`'s key covers, in every region.
    fn requests_of(&self, count: Count) -> impl Iterator<Item = &Request> {
        let requests = self.history.requests.iter();
        requests.filter(move |request| count.client.is_none_or(|client| client == request.client))
    }

    /// The requests that were decided by `count`, or in its place.
    fn verdicts_of(&self, count: Count) -> impl Iterator<Item = (&Request, Verdict)> {
        let fleet = self.scenario.fleet;
        let ours = self.requests_of(count).filter(move |it| count.is_in(fleet.region_of(it.node)));
        ours.filter_map(move |it| Some((it, it.answer.as_ref()?.verdicts[count.policy])))
    }
}

/// The first promise that `history` breaks, if any.
pub(crate) fn judge(scenario: &Scenario, history: &History) -> Judgement {
    let case = Case { scenario, history };
    let mut findings = vec![availability::answers_in_time(&case), leaves_nothing(&case)];
    for &count in &history.counts {
        let mut homes = history.placement.keys().filter(|(id, _)| *id == count.id);
        let home = homes.next().filter(|_| count.scope == Scope::Home);
        let count = home.map_or(count, |&(_, region)| Count { region, ..count });
        let ledger = Ledger::new(&case, count);
        findings.push(limits::Limits::new(&case, count, &ledger).judge());
        findings.push(counts_each_unit_once(&case, count, &ledger));
        findings.push(availability::falls_back_as_told(&case, count));
    }
    findings.into_iter().filter_map(Result::err).min_by_key(|it| it.at).map_or(Ok(()), Err)
}

/// `Remaining` stops at zero, so usage that is written back or exchanged is checked in the store.
fn counts_each_unit_once(case: &Case<'_>, count: Count, ledger: &Ledger) -> Judgement {
    let leased = case.scenario.policies[count.policy].tolerated().cast_signed() / 2;
    let totals = case.history.totals.iter();
    for &Booked { units, at, .. } in
        totals.filter(|it| it.counter == count.id && count.is_in(it.region))
    {
        let (least, most) = (ledger.least(Span::at(at)), ledger.most(Span::at(at)) + leased);
        if !(least..=most).contains(&units.cast_signed()) {
            let evidence = format!("the store holds {units}, not {least} to {most}, for {count:?}");
            return Err(Violation { promise: Promise::NothingLost, at, evidence });
        }
    }
    Ok(())
}

fn leaves_nothing(case: &Case<'_>) -> Judgement {
    case.history.leftovers.first().map_or(Ok(()), |what| {
        let evidence = format!("days after the last request, {what}");
        Err(Violation { promise: Promise::Bounded, at: Micros::MAX / 2, evidence })
    })
}

/// Demands that a run with wrong clocks went exactly as its `twin` with true ones.
pub(crate) fn clocks_change_nothing(history: &History, twin: &History) -> Judgement {
    let mut pairs = history.requests.iter().zip(&twin.requests);
    pairs.find(|(ours, theirs)| ours != theirs).map_or(Ok(()), |(ours, theirs)| {
        Err(Violation::of(Promise::OneClock, ours, format!("with true clocks it is {theirs:?}")))
    })
}
