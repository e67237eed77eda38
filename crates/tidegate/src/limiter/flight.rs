//! Gets a reply for each claim on a shared store: from a lease, a held denial, or the store itself.

use std::future::Future;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use arc_swap::Guard;
use parking_lot::Mutex;
use smallvec::SmallVec;
use tidegate_core::Timestamp;
use tidegate_core::lease::Trip;
use tidegate_core::op::Op;
use tokio::sync::oneshot;

use super::Plan;
use super::claim::{Claim, Standing};
use super::conclusion::{Refunds, conclude};
use super::draft::Draft;
use super::shared::Shared;
use super::stores::StoreIndex;
use crate::store::{Answer, Call, Ops, StoreError};
use crate::{Decision, Outcome};

/// A cluster that is being resharded can ask for a call to be split, and then split again.
const MAX_REGROUPS: u8 = 3;

/// A decision that is made, or under way. Dropping it does not call it off.
#[derive(Debug)]
#[must_use]
pub struct Check(Progress);

#[derive(Debug)]
enum Progress {
    Made(Decision),
    Waiting(oneshot::Receiver<Decision>),
    Taken,
}

impl Check {
    #[inline]
    pub(super) fn made(decision: Decision) -> Self {
        Self(Progress::Made(decision))
    }

    /// The decision, if no store had to be asked: always so on the embedded store.
    ///
    /// # Errors
    ///
    /// The check itself, to be awaited or asked again.
    #[inline]
    #[expect(clippy::result_large_err, reason = "it is no larger than the decision")]
    pub fn now(self) -> Result<Decision, Self> {
        match self.0 {
            Progress::Made(decision) => Ok(decision),
            Progress::Waiting(mut receiver) => {
                receiver.try_recv().map_err(|_| Self(Progress::Waiting(receiver)))
            }
            Progress::Taken => Err(Self(Progress::Taken)),
        }
    }
}

impl Future for Check {
    type Output = Decision;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Decision> {
        if let Progress::Waiting(receiver) = &mut self.0 {
            // The sender goes missing only with the runtime that the store ran on.
            let lost = |_| Decision::new(Outcome::StoreUnavailable, Timestamp::EPOCH);
            return Pin::new(receiver).poll(cx).map(|received| received.unwrap_or_else(lost));
        }
        match std::mem::replace(&mut self.0, Progress::Taken) {
            Progress::Made(decision) => Poll::Ready(decision),
            _ => panic!("a check was polled after it finished"),
        }
    }
}

/// A plan whose calls are out. Whoever lets go of it last concludes it.
struct Flight {
    plan: Mutex<Plan>,
    sender: oneshot::Sender<Decision>,
}

/// The claims that go in one call, by position.
type Members = SmallVec<[u32; 4]>;

/// A store and its shard, the claims for it, and the reports of leases that go ahead of them.
type Group = ((StoreIndex, u32), Members, Ops);

#[inline]
pub(super) fn launch(plan: &mut Plan) -> Check {
    let is_shared = |claim: &Claim| claim.store.is_some();
    if plan.refusal.is_none() && plan.draft.claims.iter().any(is_shared) {
        settle_alone(plan);
        if plan
            .draft
            .claims
            .iter()
            .any(|claim| is_shared(claim) && claim.standing == Standing::Open)
        {
            return take_off(plan);
        }
    }
    let (now, mut refunds) = (plan.draft.began, Refunds::new());
    let decision = conclude(plan, now, &mut refunds);
    if !refunds.is_empty() {
        refunds.into_iter().for_each(|refund| refund.send(None, ()));
    }
    Check::made(decision)
}

/// Answers what the node can without a store.
#[inline(never)]
fn settle_alone(Plan { book, draft, .. }: &mut Plan) {
    // Envoy-format rules count refused requests too, so their store must hear of every one.
    let may_hold = !draft.claims.iter().any(Claim::is_forced);
    for claim in &mut draft.claims {
        let Some(store) = claim.store.map(|index| book.stores.get(index)) else { continue };
        if claim.is_take() {
            let terms = book.policies[claim.policy].terms(&claim.op.meter);
            store.answer_alone(claim, &terms, may_hold, draft.began);
        } else {
            store.surrender(&claim.op);
        }
        if claim.standing == Standing::Open && !store.remote.is_available(claim.op.counter) {
            claim.standing = Standing::Failed(StoreError::NotRun);
        }
    }
    if draft.claims.iter().any(Claim::refuses) {
        for claim in draft.claims.iter_mut().filter(|claim| claim.standing == Standing::Open) {
            let Some(store) = claim.store.map(|index| book.stores.get(index)) else { continue };
            // A rule that refused a moment ago may well have the longer wait.
            if !store.has_refused(claim, draft.began) {
                claim.standing = Standing::Unasked;
            }
        }
    }
}

#[inline(never)]
fn take_off(Plan { book, draft, .. }: &mut Plan) -> Check {
    // A thread has only a few cheap guards, so one that waits becomes a plain reference.
    let book = Guard::from_inner(Arc::clone(book));
    let plan =
        Plan { book, draft: std::mem::replace(draft, Draft::new(draft.began)), refusal: None };
    let (sender, receiver) = oneshot::channel();
    let claims = (0..).zip(&plan.draft.claims);
    let open = claims.filter(|(_, it)| it.standing == Standing::Open).map(|(at, _)| at).collect();
    let began = plan.draft.began;
    dispatch(Arc::new(Flight { plan: Mutex::new(plan), sender }), open, began, 0);
    Check(Progress::Waiting(receiver))
}

/// Sends the claims at `positions`, in one call for each shard.
fn dispatch(flight: Arc<Flight>, positions: Members, now: Timestamp, regroups: u8) {
    let mut calls: SmallVec<[(Arc<Shared>, Call); 1]> = SmallVec::new();
    {
        let Plan { book, draft, .. } = &mut *flight.plan.lock();
        let mut groups: SmallVec<[Group; 2]> = SmallVec::new();
        for position in positions {
            let claim = &mut draft.claims[position as usize];
            let Some(index) = claim.store else { continue };
            let store = book.stores.get(index);
            let shard = (index, store.remote.shard_of(claim.op.counter));
            let nth =
                groups.iter().position(|(existing, ..)| *existing == shard).unwrap_or_else(|| {
                    groups.push((shard, Members::new(), Ops::new()));
                    groups.len() - 1
                });
            let (_, members, reports) = &mut groups[nth];
            members.push(position);
            if regroups == 0 {
                let terms = book.policies[claim.policy].terms(&claim.op.meter);
                store.ask_for_lease(claim, &terms, now, reports);
            }
        }
        for ((index, _), members, mut ops) in groups {
            let store = book.stores.get(index);
            let op =
                |(nth, &at): (usize, &u32)| Op { joined: nth > 0, ..draft.claims[at as usize].op };
            let reports = store.reports(&ops);
            ops.extend(members.iter().enumerate().map(op));
            let within = match regroups {
                0 => draft.within,
                _ => Some(store.time_left(draft.within, now.saturating_since(draft.began))),
            };
            let flight = Arc::clone(&flight);
            let done = Box::new(move |mut result| {
                reports.conclude(&mut result);
                land(flight, members, result, now, regroups);
            });
            calls.push((Arc::clone(store), Call { ops, within, done }));
        }
    }
    // The calls hold the flight now, and a store may answer before `submit` returns.
    drop(flight);
    calls.into_iter().for_each(|(store, call)| store.submit(call));
}

fn land(
    flight: Arc<Flight>,
    members: Members,
    result: Result<Answer, StoreError>,
    sent: Timestamp,
    regroups: u8,
) {
    let mut plan = flight.plan.lock();
    let trip = Trip { sent, received: plan.book.node.clock.steady() };
    if result == Err(StoreError::Regroup) && regroups < MAX_REGROUPS {
        drop(plan);
        return dispatch(flight, members, trip.received, regroups + 1);
    }
    take_in(&mut plan, &members, &result, trip);
    drop(plan);

    let Some(Flight { plan, sender }) = Arc::into_inner(flight) else { return };
    let (mut plan, mut refunds) = (plan.into_inner(), Refunds::new());
    let decision = conclude(&mut plan, trip.received, &mut refunds);
    if refunds.is_empty() {
        return drop(sender.send(decision));
    }
    // Answering after the refunds lets the client's next request, on any node, find them made.
    let delivery = Arc::new(Delivery(Some((sender, decision))));
    let elapsed = trip.received.saturating_since(plan.draft.began);
    for refund in refunds {
        match refund.store.time_left(plan.draft.within, elapsed) {
            left if left > elapsed => refund.send(Some(left), Arc::clone(&delivery)),
            _ => refund.send(None, ()),
        }
    }
}

fn take_in(plan: &mut Plan, members: &Members, result: &Result<Answer, StoreError>, trip: Trip) {
    let Plan { book, draft, .. } = plan;
    let mut admitted = true;
    for (nth, &position) in members.iter().enumerate() {
        let claim = &mut draft.claims[position as usize];
        let Some(store) = claim.store.map(|index| book.stores.get(index)) else { continue };
        let terms = book.policies[claim.policy].terms(&claim.op.meter);
        match store.take_in(&claim.op, &terms, result, nth, trip) {
            Ok(reply) => (claim.standing, claim.reply) = (Standing::Counted, reply),
            Err(error) => claim.standing = Standing::Failed(error),
        }
        admitted &= claim.standing == Standing::Counted && !claim.refuses();
    }
    members.iter().for_each(|&at| draft.claims[at as usize].note_admission(admitted));
}

/// Hands over a decision when it is dropped.
struct Delivery(Option<(oneshot::Sender<Decision>, Decision)>);

impl Drop for Delivery {
    fn drop(&mut self) {
        if let Some((sender, decision)) = self.0.take() {
            drop(sender.send(decision));
        }
    }
}
