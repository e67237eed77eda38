//! A shared store, with all that this node keeps about it.

mod accounts;
mod debts;
mod pace;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI64, AtomicU64};
use std::time::Duration;

use parking_lot::Mutex;
use tidegate_core::backlog::Backlog;
use tidegate_core::lease::{Terms, Trip};
use tidegate_core::op::{Action, Op, Reply, Take};
use tidegate_core::{Algorithm, CounterId, Meter, RuleId, Timestamp};
use tokio::sync::oneshot;

use self::accounts::Accounts;
use self::pace::Pace;
use super::node::Node;
use super::upkeep::Rotor;
use crate::Clock;
use crate::clock::{difference, shifted};
use crate::store::{Answer, Call, Embedded, Ops, Remote, Replies, StoreError};

/// The store's clock is not known yet.
const UNKNOWN: i64 = i64::MIN;

/// Clocks that differ by less are taken to agree. Replies take time, and shifting by that alone
/// could carry usage into the next window.
const SKEW: u64 = 1_000_000;

pub(super) struct Shared {
    pub(super) name: String,
    pub(super) remote: Arc<dyn Remote>,
    /// How often usage is sent, if this is another region's store.
    pub(super) sync_interval: Option<Duration>,
    clock: Clock,
    local: Arc<Embedded>,
    /// Microseconds by which the store's clock is ahead of the steady one.
    offset: AtomicI64,
    /// The attempts to read its clock.
    looks: AtomicU64,
    accounts: [Mutex<Accounts>; accounts::STRIPES],
    backlogs: [Mutex<Backlog>; debts::STRIPES],
    account_rotor: Rotor,
    backlog_rotor: Rotor,
    pace: Mutex<Pace>,
}

impl Shared {
    pub(super) fn new(
        node: &Node,
        name: &str,
        remote: Arc<dyn Remote>,
        sync_interval: Option<Duration>,
    ) -> Arc<Self> {
        let now = node.clock.steady();
        Arc::new(Self {
            name: name.into(),
            pace: Mutex::new(Pace::new(sync_interval, remote.timeout())),
            remote,
            sync_interval,
            clock: node.clock.clone(),
            local: Arc::clone(&node.local),
            offset: UNKNOWN.into(),
            looks: 0.into(),
            accounts: std::array::from_fn(|_| Mutex::new(accounts::new(node.id))),
            backlogs: std::array::from_fn(|_| Mutex::new(debts::new(node.unique()))),
            account_rotor: Rotor::new(now),
            backlog_rotor: Rotor::new(now),
        })
    }

    /// The store's time when the steady clock shows `steady`, as far as the node can tell.
    #[inline]
    pub(super) fn now(&self, steady: Timestamp) -> Timestamp {
        match self.offset.load(Relaxed) {
            UNKNOWN => self.clock.wall(steady),
            offset => shifted(steady, offset),
        }
    }

    pub(super) fn has_answered(&self) -> bool {
        self.offset.load(Relaxed) != UNKNOWN
    }

    /// A quota's periods come from the calendar. By a clock that is far out they would be others,
    /// and the store would start the count afresh: so they are held against the store's clock.
    pub(super) fn submit(self: &Arc<Self>, call: Call) {
        let Some(quota) = call.ops.iter().find(|op| op.meter.is_dated()) else {
            return self.remote.submit(call);
        };
        let began = self.clock.steady();
        if !self.has_answered() {
            let (store, beside) = (Arc::clone(self), quota.counter);
            return self.read_clock(beside, call.within, move |is_read| {
                let elapsed = store.clock.steady().saturating_since(began);
                let within = Some(store.time_left(call.within, elapsed));
                match is_read {
                    true => store.submit(Call { within, ..call }),
                    false => (call.done)(Err(StoreError::NotRun)),
                }
            });
        }
        match call.ops.iter().all(|op| op.meter.covers(self.now(began))) {
            true => self.remote.submit(call),
            false => (call.done)(Err(StoreError::NotRun)),
        }
    }

    /// How much longer a decision may wait for this store.
    pub(super) fn time_left(&self, within: Option<Duration>, elapsed: Duration) -> Duration {
        self.remote.timeout().min(within.unwrap_or(Duration::MAX)).saturating_sub(elapsed)
    }

    /// Runs one operation in the background.
    pub(super) fn send(
        self: &Arc<Self>,
        op: Op,
        within: Option<Duration>,
        then: impl FnOnce(Result<Reply, StoreError>) + Send + 'static,
    ) {
        self.send_on(Ops::from_buf([Op { joined: false, ..op }]), Terms::default(), within, then);
    }

    /// Runs operations on one counter. Only the last one's reply is of interest.
    fn send_on(
        self: &Arc<Self>,
        ops: Ops,
        terms: Terms,
        within: Option<Duration>,
        then: impl FnOnce(Result<Reply, StoreError>) + Send + 'static,
    ) {
        let Some((last, &op)) = ops.iter().enumerate().next_back() else { return };
        let (store, sent) = (Arc::clone(self), self.clock.steady());
        let done = Box::new(move |result| {
            let trip = Trip { sent, received: store.clock.steady() };
            then(store.take_in(&op, &terms, &result, last, trip));
        });
        self.submit(Call { ops, within, done });
    }

    /// Runs operations on one counter, and waits for their replies.
    pub(super) async fn call<const N: usize>(
        self: &Arc<Self>,
        ops: [Op; N],
    ) -> Result<Replies, StoreError> {
        let (sender, receiver) = oneshot::channel();
        let done = Box::new(move |result| drop(sender.send(result)));
        self.submit(Call { ops: Ops::from_slice(&ops), within: None, done });
        Ok(receiver.await.unwrap_or(Err(StoreError::ReplyLost))?.replies)
    }

    /// Learns what it can from the `nth` reply of a call, which is to `op`.
    pub(super) fn take_in(
        &self,
        op: &Op,
        terms: &Terms,
        result: &Result<Answer, StoreError>,
        nth: usize,
        trip: Trip,
    ) -> Result<Reply, StoreError> {
        let mut reply = result.as_ref().map_err(|error| *error).and_then(|answer| {
            let reply = *answer.replies.get(nth).ok_or(StoreError::ReplyLost)?;
            self.note_time(answer.now, trip);
            self.remember(op, reply, answer.now, trip.received);
            Ok(reply)
        });
        self.update_account(op, terms, reply.as_mut().ok(), trip);
        reply
    }

    /// The store read its clock at some moment of the trip. A slow one, as across a pause of this
    /// process, says little, so the offset changes only if the trip rules it out.
    fn note_time(&self, store_now: Timestamp, trip: Trip) {
        let [least, most] = [trip.received, trip.sent].map(|steady| difference(store_now, steady));
        if !(least..=most).contains(&self.offset.load(Relaxed)) {
            self.offset.store(least, Relaxed);
        }
    }

    /// Notes a reply on the embedded store, in the node's own time, to fall back on.
    fn remember(&self, op: &Op, mut reply: Reply, store_now: Timestamp, steady: Timestamp) {
        let now = self.clock.wall(steady);
        let ahead = difference(now, store_now);
        if ahead.unsigned_abs() > SKEW {
            reply.counter.at = shifted(reply.counter.at, ahead);
            reply.reset_at = shifted(reply.reset_at, ahead);
        }
        self.local.remember(op, &reply, now);
    }

    /// `op` for the fallback, which runs on the node's wall clock: a quota's periods move with it.
    pub(super) fn in_node_time(&self, mut op: Op) -> Op {
        if op.meter.is_dated()
            && let Meter::FixedWindow(quota) = &mut op.meter
        {
            let steady = self.clock.steady();
            let ahead = difference(self.clock.wall(steady), self.now(steady));
            if ahead.unsigned_abs() > SKEW {
                quota.origin = shifted(quota.origin, ahead);
            }
        }
        op
    }

    /// Does the work that has come due by `now`, on the steady clock.
    pub(super) fn attend(self: &Arc<Self>, now: Timestamp) {
        if !self.has_answered() {
            // Another counter each time, so that one dead shard cannot keep the node waiting.
            let anywhere = RuleId::of(&self.looks.fetch_add(1, Relaxed).to_le_bytes()).to_bytes();
            self.read_clock(CounterId::from_bytes(anywhere), None, drop);
        }
        self.attend_accounts(now);
    }

    /// Asks the shard that has the counter `beside`, and tells `then` whether it answered.
    fn read_clock(
        self: &Arc<Self>,
        beside: CounterId,
        within: Option<Duration>,
        then: impl FnOnce(bool) + Send + 'static,
    ) {
        let meter = Algorithm::TokenBucket.meter(1, 1_000, None);
        let look = Op::new(beside.sibling(RuleId::of(b"clock")), meter, Action::Take(Take::of(0)));
        self.send(look, within, move |result| then(result.is_ok()));
    }
}
