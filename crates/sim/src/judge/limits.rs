//! The promises about one count: P1 to P4, and P6, which is those across a reload.

use tidegate::rules::Scope;
use tidegate::{Algorithm, Ruling};
use tidegate_core::micros;

use super::book::LEASE_LIFETIME;
use super::ledger::Ledger;
use super::reference::Reference;
use super::{Case, Judgement, Promise, Violation};
use crate::history::{Count, Request, Verdict};
use crate::scenario::{Kind, Policy, Rhythm, Trouble};
use crate::time::{MILLISECOND, Micros, SECOND, Span};

/// A node may repeat a refusal for this long, and a changed limit may take as long to apply.
const LONGEST_HOLD: Micros = SECOND;

/// Under a tolerance, a refusal may be repeated for this long though the wait was shorter, if
/// no more than the tolerance refills meanwhile.
const STRETCH: Micros = 10 * MILLISECOND;

pub(super) struct Limits<'a> {
    case: &'a Case<'a>,
    count: Count,
    policy: Policy,
    ledger: &'a Ledger,
    /// While either size may apply.
    reload: Option<Span>,
}

impl<'a> Limits<'a> {
    pub(super) fn new(case: &'a Case<'a>, count: Count, ledger: &'a Ledger) -> Self {
        let reload = case.scenario.when(|it| it == Trouble::Reloaded).next().map(|span| {
            // A node that is paused reloads when it wakes.
            let pauses = case.scenario.when(|it| matches!(it, Trouble::Paused(_)));
            let pauses = pauses.filter(|pause| pause.overlaps(span));
            Span::new(span.from, pauses.map(|it| it.to).fold(span.to, Micros::max) + LONGEST_HOLD)
        });
        Self { case, count, policy: case.scenario.policies[count.policy], ledger, reload }
    }

    pub(super) fn judge(&self) -> Judgement {
        let mut last_refusal = vec![None; self.case.scenario.clients.len()];
        let mut last_admission = 0;
        for (request, verdict) in self.case.verdicts_of(self.count) {
            let earlier = last_refusal[request.client].take();
            if verdict.is_degraded {
                continue;
            }
            if verdict.is_over() && request.cost > 0 {
                self.refusal_is_just(request)?;
                self.wait_is_enough(request, verdict)?;
                earlier.map_or(Ok(()), |earlier| self.retry_may_fail(earlier, request))?;
                // A held denial knows nothing of a cheaper request that was admitted meanwhile.
                let may_be_stale =
                    self.may_be_held(request) && last_admission + LONGEST_HOLD >= request.span.from;
                last_refusal[request.client] = (!may_be_stale).then_some(request);
            } else if is_allowed(request) && request.cost > 0 {
                self.admission_fits(request)?;
                last_admission = request.span.to;
            }
            self.remaining_is_true(request, verdict)?;
        }
        self.flood_gets_its_share()
    }

    /// The smallest and the largest size in force during `span`.
    fn sizes(&self, span: Span) -> (i64, i64) {
        let (old, new) = (self.policy.size.cast_signed(), self.policy.resized.cast_signed());
        match self.reload {
            Some(reload) if reload.overlaps(span) => (old.min(new), old.max(new)),
            Some(reload) if reload.to < span.from => (new, new),
            _ => (old, old),
        }
    }

    /// How much may be in use for `cost` to fit. A leaky bucket waits until nothing is.
    fn room(&self, size: i64, cost: i64) -> i64 {
        if self.is_leaky() { (size - cost).min(0) } else { size - cost }
    }

    fn is_leaky(&self) -> bool {
        self.policy.kind == Kind::Rate(Algorithm::LeakyBucket)
    }

    fn cost(&self, request: &Request) -> i64 {
        self.policy.cost(request.cost).cast_signed()
    }

    fn may_be_held(&self, request: &Request) -> bool {
        let scenario = self.case.scenario;
        let has_asked = request.span.length() > 0 && scenario.policies.len() == 1;
        !has_asked && scenario.fleet.shards > 0 && self.policy.tolerance > 0
    }

    /// When the store can have made the refusal that `request` got.
    fn refused_during(&self, request: &Request) -> Span {
        if !self.may_be_held(request) {
            return request.span;
        }
        let hold = request.span.widened(LONGEST_HOLD, 0);
        let rate = if self.policy.is_bucket() {
            self.policy.limit
        } else {
            self.policy.size.min(self.policy.resized)
        };
        let stretch = STRETCH.min(self.policy.tolerated() * self.policy.window / rate);
        if self.ledger.has_refunds(hold) { hold } else { request.span.widened(stretch, 0) }
    }

    fn violation(&self, promise: Promise, request: &Request, why: String) -> Judgement {
        let is_after_reload = self.reload.is_some_and(|it| it.overlaps(request.span));
        let promise = if is_after_reload { Promise::NothingLost } else { promise };
        Err(Violation::of(promise, request, format!("policy {}: {why}", self.count.policy)))
    }

    fn refusal_is_just(&self, request: &Request) -> Judgement {
        let span = self.refused_during(request);
        let (most, (size, _)) = (self.ledger.most(span), self.sizes(span));
        if most > self.room(size, self.cost(request)) {
            return Ok(());
        }
        self.violation(
            Promise::NeverRefused,
            request,
            format!("refused at {most} of {size} at most"),
        )
    }

    fn admission_fits(&self, request: &Request) -> Judgement {
        let tolerated = self.policy.tolerated().cast_signed();
        let leased_since = if tolerated > 0 { LEASE_LIFETIME + self.round_trip() } else { 0 };
        let span = request.span.widened(leased_since, 0);
        let (_, size) = self.sizes(span);
        let before = self.ledger.least(span);
        if self.policy.kind != Kind::Concurrent
            && before > self.room(size, self.cost(request)) + tolerated
        {
            let why = format!("admitted with {before} of {size} in use already");
            return self.violation(Promise::HeldToIt, request, why);
        }

        let costs = self.case.scenario.clients.iter().map(|client| client.max_cost.cast_signed());
        let size = if self.is_leaky() { costs.max().unwrap_or(1) } else { size };
        // What was admitted under a larger size may still be in use, or still be being answered.
        let is_shrunk = self.policy.resized < self.policy.size;
        let size =
            if is_shrunk && self.is_slow(request) { self.policy.size.cast_signed() } else { size };
        let after = self.ledger.least_reserved(request.span.to);
        if after <= size + tolerated {
            return Ok(());
        }
        self.violation(Promise::HeldToIt, request, format!("admitted up to {after} of {size}"))
    }

    fn is_slow(&self, request: &Request) -> bool {
        request.span.length() > self.round_trip()
    }

    fn round_trip(&self) -> Micros {
        self.case.scenario.fleet.round_trip()
    }

    /// Going by what had surely been charged, the request will fit once its wait has passed.
    fn wait_is_enough(&self, request: &Request, verdict: Verdict) -> Judgement {
        let (Ruling::Over { retry_after }, cost) = (verdict.ruling, self.cost(request)) else {
            return Ok(());
        };
        let held = if self.policy.tolerance > 0 { LONGEST_HOLD } else { 0 };
        let span = request.span.widened(held, retry_after.map_or(0, micros));
        let (small, large) = self.sizes(span);
        let in_use = self.ledger.least(span) - self.early_refill();
        let is_honest = match retry_after {
            Some(_) => self.policy.kind == Kind::Concurrent || in_use <= self.room(large, cost),
            None => cost > small,
        };
        if is_honest {
            return Ok(());
        }
        let why = format!("after the wait, {in_use} of {large} are in use");
        self.violation(Promise::HonestHeaders, request, why)
    }

    /// A bucket starts to refill when a lease is granted, not when it is spent.
    fn early_refill(&self) -> i64 {
        if self.policy.is_bucket() { self.policy.tolerated().cast_signed() / 2 } else { 0 }
    }

    /// A client waited as it was told, and was refused again: something else must have spent.
    fn retry_may_fail(&self, first: &Request, retry: &Request) -> Judgement {
        let scenario = self.case.scenario;
        let wait = first.answer.as_ref().and_then(|answer| answer.retry_after);
        let has_waited = wait.is_some_and(|wait| retry.span.from >= first.span.to + wait);
        let between = Span::new(first.span.from, retry.span.to).widened(LONGEST_HOLD, 0);
        let is_alone = scenario.clients[retry.client].rhythm == Rhythm::Sequential
            && (self.policy.is_keyed || scenario.clients.len() == 1)
            && (self.policy.scope == Scope::Home || scenario.fleet.regions == 1);
        let is_calm = scenario.faults.iter().all(|fault| fault.what.is_about_clocks())
            || between.to < scenario.faults.iter().map(|it| it.span.from).min().unwrap_or(0);
        if !(has_waited && is_alone && is_calm) || self.policy.kind == Kind::Concurrent {
            return Ok(());
        }
        self.violation(Promise::HonestHeaders, retry, format!("refused again after {first:?}"))
    }

    /// Remaining is exact without a tolerance. With one, it is by the audit: every lease is back.
    fn remaining_is_true(&self, request: &Request, verdict: Verdict) -> Judgement {
        let is_audit = request.cost == 0;
        if self.policy.max_delay > 0 || self.policy.tolerance > 0 && !is_audit {
            return Ok(());
        }
        let Some(remaining) = verdict.remaining.map(u64::cast_signed) else {
            // Another rule's held denial may have settled the matter without this one being asked.
            if !is_allowed(request) && !verdict.is_over() {
                return Ok(());
            }
            return self.violation(Promise::HonestHeaders, request, "no remaining is given".into());
        };
        let (small, large) = self.sizes(request.span);
        let own = if is_allowed(request) && !self.policy.settles { request.cost } else { 0 };
        let at_most = match self.policy.kind {
            Kind::Concurrent => large,
            _ => {
                (large + self.early_refill() - self.ledger.least(request.span)).max(0)
                    - own.cast_signed()
            }
        };
        let at_least = small - self.ledger.most(request.span);
        if (at_least..=at_most).contains(&remaining) {
            return Ok(());
        }
        let was_refused_elsewhere = self.case.scenario.policies.len() > 1 && remaining < at_least;
        let promise =
            if was_refused_elsewhere { Promise::AllOrNothing } else { Promise::HonestHeaders };
        self.violation(promise, request, format!("{remaining} remain, not {at_least} to {at_most}"))
    }

    /// Compares a calm run with what one exact limiter would have made of the same requests.
    fn flood_gets_its_share(&self) -> Judgement {
        let (scenario, policy) = (self.case.scenario, self.policy);
        let is_plain = scenario.policies.len() == 1
            && scenario.faults.iter().all(|fault| fault.what.is_about_clocks())
            && scenario.clients.iter().all(|client| client.max_cost == 1)
            && policy.scope != Scope::Global
            && !policy.settles
            && policy.max_delay == 0;
        if !is_plain || policy.tolerance == 0 {
            return Ok(());
        }
        // Which of two requests is first, and in which window, is up to the network. So the exact
        // limiter gets each at the moment of its decision, and a round trip's requests are spared.
        let requests = self.case.verdicts_of(self.count).map(|(request, _)| request);
        let mut requests: Vec<_> = requests.filter(|request| request.cost > 0).collect();
        requests.sort_by_key(|request| request.span.to);
        let (mut exact, room) = (Reference::new(policy), self.room(policy.size.cast_signed(), 1));
        let (mut due, mut got) = (0, 0);
        for request in &requests {
            let at = request.span.to;
            if exact.used(at, at) <= room {
                exact.charge(at, 1);
                due += 1;
            }
            got += u64::from(is_allowed(request));
        }
        let is_jittery = self.round_trip() * policy.limit * 20 > policy.size * policy.window;
        let least = due * u64::from(100 - policy.tolerance) / 100;
        match requests.last() {
            Some(last) if got + 1 < least && !is_jittery => {
                self.violation(Promise::HeldToIt, last, format!("a flood got {got} of its {due}"))
            }
            _ => Ok(()),
        }
    }
}

fn is_allowed(request: &Request) -> bool {
    request.answer.as_ref().is_some_and(|answer| answer.is_allowed)
}
