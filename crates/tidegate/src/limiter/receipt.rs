//! Where a charge was booked, so that it can be corrected there later.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tidegate_core::meter::{MAX_UNITS, MAX_WAIT, Semaphore};
use tidegate_core::op::{Action, Op};
use tidegate_core::rules::{OnStoreError, Scope};
use tidegate_core::{CounterId, Meter, Timestamp};

use super::claim::{Claim, Standing};
use super::rulebook::Rulebook;
use super::shared::Shared;
use super::stores::MAIN;
use crate::store::StoreError;

/// Units, or a slot, taken from one counter.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Receipt {
    pub(super) counter: CounterId,
    pub(super) meter: Meter,
    pub(super) units: u64,
    pub(super) slot: u64,
    /// By the clock of the store that is to hear of it.
    at: Timestamp,
    booking: Booking,
    is_quota: bool,
    is_global: bool,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
enum Booking {
    /// In the shared store.
    Shared,
    /// In the embedded store, if it has a `share`, as of `at`. If it `is_owed`, in the backlog too.
    Local { share: Option<u32>, at: Timestamp, is_owed: bool },
}

/// Among how many nodes the claim's limit is divided on the embedded store, if it is run there.
pub(super) fn share_of(book: &Rulebook, claim: &Claim) -> Option<u32> {
    let Some(store) = claim.store else { return Some(1) };
    match (claim.standing, book.policies[claim.policy].on_store_error) {
        (Standing::Failed(_), OnStoreError::Local) => Some(1),
        (Standing::Failed(_), OnStoreError::Share) => Some(book.stores.get(store).remote.nodes()),
        _ => None,
    }
}

pub(super) fn local_op(op: &Op, share: u32) -> Op {
    let mut op = *op;
    localise(&mut op, share);
    op
}

/// Fits `op` to the embedded store, on one `share` of the limit.
///
/// Costs are multiplied instead of the limit being divided, so that the usage which the shared
/// store last reported keeps its meaning, and what was left of the allowance is what is shared out.
#[inline]
pub(super) fn localise(op: &mut Op, share: u32) {
    let share = u64::from(share);
    match (&mut op.meter, &mut op.action) {
        // Here a slot lasts as long as its ticket, which cannot outlive the process.
        (Meter::Semaphore(semaphore), _) => {
            let limit = (semaphore.limit / share.max(1)).max(semaphore.limit.min(1));
            *semaphore = Semaphore { limit, lifetime: MAX_WAIT };
        }
        (meter, Action::Take(take)) => {
            take.lease = None;
            if share > 1 && take.cost <= meter.size() {
                // A share is at least one request, but a bucket must refill for all of it.
                take.cost = take.cost.saturating_mul(share).min(MAX_UNITS);
                match meter {
                    Meter::TokenBucket(bucket) => bucket.burst = bucket.burst.max(take.cost),
                    _ => take.cost = take.cost.min(meter.size()),
                }
            }
        }
        (_, Action::Adjust { units, .. }) => {
            let bound = MAX_UNITS as i64;
            *units = units.saturating_mul(share as i64).clamp(-bound, bound);
        }
        _ => {}
    }
}

impl Receipt {
    /// `now` is by the steady clock.
    pub(super) fn new(book: &Rulebook, claim: &Claim, now: Timestamp) -> Self {
        let (policy, charged_at) = (&book.policies[claim.policy], claim.reply.counter.at);
        let local =
            |is_owed| Booking::Local { share: share_of(book, claim), at: charged_at, is_owed };
        let store_now = claim.store.map_or(charged_at, |index| book.stores.get(index).now(now));
        let (booking, at) = match (claim.store, claim.standing) {
            (None, _) => (local(false), charged_at),
            // A charge whose reply was lost may have been made, and must not be made again.
            (_, Standing::Failed(error)) => {
                (local(policy.is_quota() && error != StoreError::ReplyLost), store_now)
            }
            _ => (Booking::Shared, charged_at),
        };
        Self {
            counter: claim.op.counter,
            meter: claim.op.meter,
            units: claim.cost,
            slot: claim.slot(),
            at,
            booking,
            is_quota: policy.is_quota(),
            is_global: policy.rule.scope == Scope::Global,
        }
    }

    /// Queues what a claim on a shared store did, for the stores that have yet to hear of it.
    pub(super) fn pass_on(book: &Rulebook, claim: &Claim, now: Timestamp) {
        let scope = book.policies[claim.policy].rule.scope;
        if claim.op.action == Action::Reset && scope != Scope::Home && claim.store == Some(MAIN) {
            return book.stores.abroad().iter().for_each(|store| store.send(claim.op, None, drop));
        }
        if scope != Scope::Global && !matches!(claim.standing, Standing::Failed(_)) {
            return;
        }
        let units = match claim.op.action {
            Action::Take(take) if take.cost > 0 && (claim.is_charged || take.forced) => {
                take.cost as i64
            }
            Action::Adjust { units, .. } => units,
            _ => return,
        };
        let store = claim.store.map(|index| book.stores.get(index));
        Self::new(book, claim, now).queue(book, store, units);
    }

    /// Changes the charge to `units`. `until_done` is dropped once the store has answered.
    pub(super) fn correct(
        &mut self,
        book: &Rulebook,
        store: Option<&Arc<Shared>>,
        units: u64,
        until_done: impl Send + 'static,
    ) {
        let units = units.min(MAX_UNITS);
        let change = units as i64 - std::mem::replace(&mut self.units, units) as i64;
        if change == 0 {
            return;
        }
        let adjust = |charged_at| {
            Op::new(self.counter, self.meter, Action::Adjust { units: change, charged_at })
        };
        match (self.booking, store) {
            (Booking::Shared, Some(store)) => {
                let (receipt, owed_to) = (*self, Arc::clone(store));
                store.send(adjust(self.at), None, move |result| {
                    if receipt.is_quota && result == Err(StoreError::NotRun) {
                        owed_to.owe(receipt.counter, receipt.meter, change, receipt.at);
                    }
                    drop(until_done);
                });
            }
            (Booking::Local { share: Some(share), at, .. }, _) => {
                let op = local_op(&adjust(at), share);
                let op = store.map_or(op, |store| store.in_node_time(op));
                book.node.local.apply(&op, book.node.clock.now());
            }
            _ => {}
        }
        self.queue(book, store, change);
    }

    fn queue(&self, book: &Rulebook, store: Option<&Arc<Shared>>, units: i64) {
        let own = store.filter(|_| matches!(self.booking, Booking::Local { is_owed: true, .. }));
        let abroad = if self.is_global { book.stores.abroad() } else { &[] };
        for store in own.into_iter().chain(abroad) {
            store.owe(self.counter, self.meter, units, self.at);
        }
    }

    pub(super) fn is_slot(&self) -> bool {
        matches!(self.meter, Meter::Semaphore(_))
    }

    /// Whether the shared store has it.
    pub(super) fn is_shared(&self) -> bool {
        matches!(self.booking, Booking::Shared)
    }
}
