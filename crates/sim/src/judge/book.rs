//! Turns what clients saw into what a store can have been charged, and when.

use tidegate::rules::Scope;

use super::Case;
use crate::history::{Count, Request, Verdict};
use crate::scenario::{FAR_TIMEOUT, Kind, NEAR_TIMEOUT, Policy, RECOVERY, SYNC_INTERVAL, Trouble};
use crate::time::{DAY, MIDNIGHT, Micros, SECOND, Span};

/// A lease is spent within this time, and accounted for within three times as long.
pub(super) const LEASE_LIFETIME: Micros = SECOND;

/// A slot that is neither renewed nor released is free again after this long.
const SLOT_LIFETIME: Micros = 10 * SECOND;

/// Time for a node's upkeep to come round.
const UPKEEP: Micros = SECOND / 5;

pub(super) const FOREVER: Micros = MIDNIGHT + DAY / 2;

#[derive(Clone, Copy)]
pub(super) enum Entry {
    /// Units that the store may keep, dated within the span.
    Possible(Span),
    /// Units that the store keeps: dated no earlier than the span, and there by its end.
    Reserved(Span),
    /// The same, for units that no limit was applied to.
    Late(Span),
    /// Units that may be held during the span, and are gone by its end.
    Passing(Span),
    /// A slot that is surely held throughout the span.
    Held(Span),
}

/// What each request and each fault may have done to one count.
pub(super) struct Book<'a> {
    case: &'a Case<'a>,
    count: Count,
    pub(super) policy: Policy,
    pub(super) entries: Vec<(Entry, i64)>,
}

impl<'a> Book<'a> {
    pub(super) fn new(case: &'a Case<'a>, count: Count) -> Self {
        let policy = case.scenario.policies[count.policy];
        let mut book = Self { case, count, policy, entries: Vec::new() };
        case.requests_of(count).for_each(|request| book.add_request(request));
        book.add_losses();
        book
    }

    pub(super) fn add(&mut self, entry: Entry, units: u64) {
        if units > 0 {
            self.entries.push((entry, units.cast_signed()));
        }
    }

    fn add_request(&mut self, request: &Request) {
        let is_ours = self.count.is_in(self.case.scenario.fleet.region_of(request.node));
        if request.cost == 0 || !is_ours && self.count.scope != Scope::Global {
            return;
        }
        let Some(answer) = &request.answer else { return self.add_unfinished(request, is_ours) };
        let verdict = answer.verdicts[self.count.policy];
        let is_written_back = self.policy.kind == Kind::DailyQuota || !is_ours;
        if verdict.is_over() || verdict.is_degraded && !is_written_back {
            return;
        }
        match (answer.is_allowed, self.policy.kind) {
            (false, _) if is_ours && !verdict.is_degraded => self.add_unfinished(request, true),
            (false, _) => {}
            (true, Kind::Concurrent) => self.add_slot(request),
            (true, _) if is_ours && !verdict.is_degraded => self.add_charge(request),
            (true, _) => self.add_sent_later(request, verdict),
        }
    }

    /// A request that another rule refused, or whose node died: whatever it took must come back.
    fn add_unfinished(&mut self, request: &Request, is_ours: bool) {
        if is_ours {
            let refund =
                Span::at(request.span.to).widened(0, self.case.scenario.fleet.round_trip());
            self.add_refunded(request, refund, self.policy.cost(request.cost));
        }
    }

    fn add_refunded(&mut self, request: &Request, refund: Span, units: u64) {
        let mut until = refund.to;
        match self.case.history.setback(request.node, refund) {
            Some(setback) if self.policy.kind == Kind::Concurrent => {
                until = until.max(setback.to) + SLOT_LIFETIME;
            }
            Some(_) => {
                until = until.max(self.all_sent_by());
                self.add(Entry::Possible(request.span), units);
            }
            None => {}
        }
        self.add(Entry::Passing(Span::new(request.span.from, until)), units);
    }

    fn add_slot(&mut self, request: &Request) {
        let release = request.ending.map_or(Span::at(FOREVER), |ending| ending.span);
        self.add_refunded(request, release, 1);
        let held = Span::new(request.span.to, release.from);
        let until = self.case.history.setback(request.node, held).map_or(held.to, |it| it.from);
        self.add(Entry::Held(Span::new(held.from, until.max(held.from))), 1);
    }

    /// The units that stay of the reservation, and those that the response adds.
    fn settle(&self, request: &Request) -> (u64, u64) {
        let stated = request.ending.and_then(|ending| ending.cost).filter(|_| self.policy.settles);
        let cost = stated.unwrap_or(request.cost);
        (cost.min(request.cost), cost.saturating_sub(request.cost))
    }

    fn add_charge(&mut self, request: &Request) {
        let (kept, added) = self.settle(request);
        // A leased unit was charged when its lease was granted, which makes no difference to a
        // window, and can only help a bucket.
        self.add(Entry::Possible(request.span), kept);
        self.add(Entry::Reserved(request.span), kept);
        let Some(ending) = request.ending else { return };
        self.add_refunded(request, ending.span, request.cost - kept);

        let is_set_back = self.case.history.is_set_back(request.node, ending.span);
        let there_by = if is_set_back { self.all_sent_by() } else { 0 }.max(ending.span.to);
        let span = Span::new(request.span.from, there_by);
        self.add(
            Entry::Possible(if self.policy.has_periods() { request.span } else { span }),
            added,
        );
        if !is_set_back {
            self.add(Entry::Late(span), added);
        }
    }

    /// Usage that reaches this store after the fact: from an outage, or from another region.
    fn add_sent_later(&mut self, request: &Request, verdict: Verdict) {
        let Case { scenario, history, .. } = self.case;
        let ended = request.ending.map_or(request.span.to, |ending| ending.span.to);
        let on_time = Span::new(request.span.from, ended + SYNC_INTERVAL + FAR_TIMEOUT + UPKEEP);
        let is_on_time = !verdict.is_degraded && !history.is_set_back(request.node, on_time);
        let there_by = if is_on_time { on_time.to } else { self.all_sent_by().max(on_time.to) };

        // The node dates it by what it last heard of the store's clock.
        let mut dated = request.span.widened(FAR_TIMEOUT, FAR_TIMEOUT);
        let way = Span::new(dated.from, there_by);
        let is_skewed = scenario.faults.iter().any(|fault| fault.what.is_about_clocks());
        let is_misdated = request.is_blind && verdict.is_degraded && is_skewed;
        if is_misdated {
            dated.to = FOREVER;
        } else if !self.policy.has_periods() {
            dated = way;
        }
        let (kept, added) = self.settle(request);
        self.add(Entry::Possible(dated), kept + added);
        self.add_refunded(request, Span::new(ended, there_by), request.cost - kept);

        let node = request.node;
        let mut deaths =
            scenario.when(|it| [Trouble::Crashed(node), Trouble::Restarted(node)].contains(&it));
        let dies = !is_on_time && deaths.any(|death| death.overlaps(way));
        let wears_off = !self.policy.has_periods() && !is_on_time;
        // A charge whose reply was lost is never sent again, though it may not have arrived.
        let may_be_lost = verdict.is_degraded && request.span.length() >= NEAR_TIMEOUT;
        if !(dies || wears_off || is_misdated || may_be_lost) {
            self.add(Entry::Late(way), kept + added);
        }
    }

    /// What a fault may cost a client: the call whose reply was lost, and the leases of the node.
    fn add_losses(&mut self) {
        let (history, count) = (self.case.history, self.count);
        let strays = history.strays.iter();
        for stray in strays.filter(|it| it.counter == count.id && count.is_in(it.region)) {
            let entry = match self.policy.kind {
                Kind::Concurrent => Entry::Passing(Span::at(stray.at).widened(0, SLOT_LIFETIME)),
                _ => Entry::Possible(Span::at(stray.at)),
            };
            self.add(entry, stray.units);
        }
        for (lease, &units) in &history.open_leases {
            let granted = Span::at(lease.second).widened(0, SECOND - 1);
            let life = granted.widened(0, 2 * LEASE_LIFETIME);
            let is_ours = lease.counter == count.id && count.is_in(lease.region);
            if is_ours && history.is_set_back(lease.node, life) {
                self.add(Entry::Possible(granted), units);
            }
        }
    }

    /// By then every node has recovered, and has sent what it had kept back.
    fn all_sent_by(&self) -> Micros {
        self.case.scenario.healed_at() + RECOVERY + 3 * SYNC_INTERVAL
    }

    pub(super) fn passing(&self) -> impl Iterator<Item = (Span, i64)> {
        self.entries.iter().filter_map(|&(entry, units)| match entry {
            Entry::Passing(span) => Some((span, units)),
            _ => None,
        })
    }

    /// A store that was emptied knows nothing of the leases and reservations from before, and their
    /// refunds come off later charges. Only those made after this time are sure to count.
    pub(super) fn forgotten_until(&self, emptied_at: Micros) -> Micros {
        let leases = if self.policy.tolerance > 0 { 3 * LEASE_LIFETIME } else { 0 };
        let spanning = self.passing().filter(|(span, _)| span.from <= emptied_at);
        spanning.map(|(span, _)| span.to).fold(emptied_at.saturating_add(leases), Micros::max)
    }
}
