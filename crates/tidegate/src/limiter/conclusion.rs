//! From replies to a decision: the embedded store, `on_store_error`, and all-or-nothing.

use std::sync::Arc;
use std::time::Duration;

use smallvec::SmallVec;
use tidegate_core::op::{Action, NEVER, Op};
use tidegate_core::rules::OnStoreError;
use tidegate_core::{Meter, Timestamp};

use super::claim::{Claim, Entry, Standing};
use super::draft::Draft;
use super::receipt::{Receipt, local_op, localise, share_of};
use super::rulebook::Rulebook;
use super::shared::Shared;
use super::{Plan, Ticket, bans, slots, stats};
use crate::store::StoreError;
use crate::{Decision, Outcome, Reading, Ruling, Verdict};

/// Gives back what a refused request took from a shared store.
pub(super) struct Refund {
    pub(super) store: Arc<Shared>,
    op: Op,
}

pub(super) type Refunds = Vec<Refund>;

impl Refund {
    pub(super) fn send(self, within: Option<Duration>, until_done: impl Send + 'static) {
        self.store.send(self.op, within, move |_| drop(until_done));
    }
}

/// `now` is by the steady clock.
#[inline]
pub(super) fn conclude(plan: &mut Plan, now: Timestamp, refunds: &mut Refunds) -> Decision {
    let Plan { book, draft, refusal } = plan;
    let (book, wall): (&Arc<Rulebook>, _) = (book, book.node.clock.wall(now));
    if let Some(outcome) = refusal.take() {
        stats::count_outcome(&book.node, &outcome);
        return Decision::new(outcome, wall);
    }

    let mut decision = Decision::new(Outcome::Allowed, wall);
    if let [claim @ Claim { store: None, .. }] = &mut draft.claims[..] {
        localise(&mut claim.op, 1);
        claim.reply = book.node.local.apply(&claim.op, wall);
        claim.standing = Standing::Counted;
        claim.note_admission(true);
        if claim.refuses() {
            decision.outcome = Outcome::Limited;
        }
    } else {
        decision.outcome = decide_together(book, &mut draft.claims, wall);
        close_shared(book, draft, decision.is_allowed(), now, refunds);
        if let Some(store) = draft.claims.iter().find_map(|claim| claim.store) {
            decision.at = book.stores.get(store).now(now);
        }
    }

    if decision.is_allowed() {
        let delaying = draft.claims.iter().filter(|claim| claim.is_enforced && claim.is_charged);
        let delay = delaying.map(|claim| claim.reply.wait).max().unwrap_or_default();
        decision.delay = Duration::from_micros(delay);
        let is_revocable = delay > 0 || draft.is_revocable;
        let is_open = |claim: &Claim| is_revocable || book.policies[claim.policy].needs_response;
        if draft.claims.iter().any(is_open) {
            decision.ticket = Ticket::issue(book, draft, is_revocable, now);
        }
    }
    for entry in &draft.entries {
        let claims = &draft.claims[entry.claims.clone()];
        let verdict = verdict(book, entry, claims);
        if !entry.is_look {
            stats::count_verdict(book, entry, claims, &verdict, &decision);
            if let (Some(ban), Ruling::Over { .. }, false) =
                (verdict.rule.ban, verdict.ruling, verdict.shadow)
            {
                bans::count_denial(book, entry, &claims[0], ban);
            }
        }
        decision.verdicts.push(verdict);
    }
    if draft.entries.is_empty() || draft.entries.iter().any(|entry| !entry.is_look) {
        stats::count_outcome(&book.node, &decision.outcome);
    }
    decision
}

/// Runs the claims on the embedded store, and those that fall back to it, as one group.
#[inline(never)]
fn decide_together(book: &Rulebook, claims: &mut [Claim], now: Timestamp) -> Outcome {
    let is_unavailable = claims.iter().any(|claim| is_denied_unseen(book, claim));
    let is_welcome = !is_unavailable && !claims.iter().any(Claim::refuses);

    let (mut ops, mut members) = (SmallVec::<[Op; 4]>::new(), SmallVec::<[usize; 4]>::new());
    for (position, claim) in claims.iter().enumerate() {
        if let Some(share) = share_of(book, claim) {
            let op = local_op(&claim.op, share);
            ops.push(claim.store.map_or(op, |index| book.stores.get(index).in_node_time(op)));
            members.push(position);
        }
    }
    if !ops.is_empty() {
        let mut positions = members.iter();
        book.node.local.execute(&ops, is_welcome, now, |reply| {
            let Some(claim) = positions.next().map(|&at| &mut claims[at]) else { return };
            claim.reply = reply;
            if claim.store.is_none() {
                claim.standing = Standing::Counted;
            }
        });
    }
    let is_limited = claims.iter().any(Claim::refuses);
    for claim in claims {
        if claim.store.is_none() || matches!(claim.standing, Standing::Failed(_)) {
            claim.note_admission(is_welcome && !is_limited);
        }
    }
    match (is_limited, is_unavailable) {
        (true, _) => Outcome::Limited,
        (false, true) => Outcome::StoreUnavailable,
        (false, false) => Outcome::Allowed,
    }
}

/// Whether the claim's store is down, and its rule would rather refuse than guess.
fn is_denied_unseen(book: &Rulebook, claim: &Claim) -> bool {
    matches!(claim.standing, Standing::Failed(_))
        && claim.is_enforced
        && book.policies[claim.policy].on_store_error == OnStoreError::Deny
}

/// Undoes what a refused request took from shared stores, and passes on what an admitted one used.
#[inline(never)]
fn close_shared(
    book: &Rulebook,
    draft: &mut Draft,
    is_admitted: bool,
    now: Timestamp,
    refunds: &mut Refunds,
) {
    for claim in &mut draft.claims {
        let Some(store) = claim.store.map(|index| book.stores.get(index)) else { continue };
        let is_slot = matches!(claim.op.meter, Meter::Semaphore(_));
        let undo = |action| Refund { store: Arc::clone(store), op: Op { action, ..claim.op } };
        if is_slot {
            let may_be_held = claim.standing == Standing::Failed(StoreError::ReplyLost);
            if is_admitted && claim.is_charged && claim.standing == Standing::Counted {
                slots::mirror(&book.node, &claim.op, now);
            } else if !is_admitted && claim.is_take() && (claim.is_charged || may_be_held) {
                refunds.push(undo(Action::Release { slot: claim.slot() }));
                claim.reply.remaining += 1;
            }
        } else if claim.is_charged && !is_admitted {
            if claim.standing != Standing::Leased || !store.put_back(claim) {
                let charged_at = claim.reply.counter.at;
                refunds.push(undo(Action::Adjust { units: -(claim.cost as i64), charged_at }));
            }
            claim.reply.remaining = (claim.reply.remaining + claim.cost).min(claim.op.meter.size());
        } else {
            Receipt::pass_on(book, claim, now);
        }
    }
}

#[inline(always)]
fn verdict(book: &Rulebook, entry: &Entry, claims: &[Claim]) -> Verdict {
    let rule = Arc::clone(&book.policies[entry.policy].rule);
    let ruling = match claims.iter().find(|claim| claim.is_decisive) {
        None if entry.is_skipped => Ruling::Skipped,
        None => Ruling::Within,
        Some(claim) if is_denied_unseen(book, claim) => Ruling::Unavailable,
        Some(claim) if claim.reply.fits && claims[0].reply.fits => Ruling::Within,
        Some(claim) if claim.reply.fits => Ruling::Overage,
        Some(_) if rule.flag => Ruling::Flagged,
        Some(Claim { reply, .. }) => Ruling::Over {
            retry_after: (reply.wait != NEVER).then(|| Duration::from_micros(reply.wait)),
        },
    };
    Verdict {
        rule,
        client: entry.client,
        shadow: entry.is_shadow,
        degraded: claims.iter().any(|claim| matches!(claim.standing, Standing::Failed(_))),
        ruling,
        reading: claims.first().and_then(reading),
    }
}

#[inline(always)]
fn reading(Claim { op, reply, standing, .. }: &Claim) -> Option<Reading> {
    let window = match op.meter {
        Meter::FixedWindow(quota) if reply.reset_at <= quota.origin => Some(quota.before),
        meter => meter.window(),
    };
    matches!(standing, Standing::Counted | Standing::Leased | Standing::Held).then(|| Reading {
        limit: op.meter.limit(),
        remaining: reply.remaining,
        window: window.map(Duration::from_micros),
        reset_at: reply.reset_at,
    })
}
