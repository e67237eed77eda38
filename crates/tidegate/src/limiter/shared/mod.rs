//! A shared store, with all that this node keeps about it.

mod accounts;
mod debts;
mod pace;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64};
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

/// Enough that threads seldom meet, and that going through one is a short pause.
const STRIPES: usize = 32;

/// The store's clock is not known yet.
const UNKNOWN: i64 = i64::MIN;

/// Smaller changes of the offset are only the jitter of round trips, in microseconds.
const JITTER: u64 = 2_000;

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
    /// The attempts to read its clock, and whether any has failed.
    looks: AtomicU64,
    was_missed: AtomicBool,
    accounts: [Mutex<Accounts>; STRIPES],
    backlogs: [Mutex<Backlog>; STRIPES],
    account_rotor: Rotor,
    backlog_rotor: Rotor,
    pace: Mutex<Pace>,
}

fn stripe(counter: CounterId) -> usize {
    counter.tag() as usize % STRIPES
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
            was_missed: false.into(),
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
    /// and the store would start the count afresh: so a node that has missed the store waits until
    /// it has read the store's clock.
    pub(super) fn can_be_asked(&self, op: &Op) -> bool {
        let is_quota = matches!(op.meter, Meter::FixedWindow(it) if it.before > 0);
        self.remote.is_available(op.counter) && (!is_quota || self.knows_the_time())
    }

    /// Until an attempt to read the store's clock has failed, the node's own is trusted.
    fn knows_the_time(&self) -> bool {
        self.has_answered() || !self.was_missed.load(Relaxed)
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
        self.remote.submit(Call { ops, within, done });
    }

    /// Runs operations on one counter, and waits for their replies.
    pub(super) async fn call<const N: usize>(&self, ops: [Op; N]) -> Result<Replies, StoreError> {
        let (sender, receiver) = oneshot::channel();
        let done = Box::new(move |result| drop(sender.send(result)));
        self.remote.submit(Call { ops: Ops::from_slice(&ops), within: None, done });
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
            let offset = difference(answer.now, trip.received);
            if offset.abs_diff(self.offset.load(Relaxed)) > JITTER {
                self.offset.store(offset, Relaxed);
            }
            self.remember(op, reply, answer.now, trip.received);
            Ok(reply)
        });
        self.update_account(op, terms, reply.as_mut().ok(), trip);
        reply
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
        if let Meter::FixedWindow(quota) = &mut op.meter
            && quota.before > 0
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
            self.read_clock();
        }
        self.attend_accounts(now);
        self.attend_backlogs(now);
    }

    /// Calendar periods follow the store's clock, so it is read before any request needs it.
    fn read_clock(self: &Arc<Self>) {
        // Another counter each time, so that one dead shard cannot keep the node waiting.
        let anywhere = RuleId::of(&self.looks.fetch_add(1, Relaxed).to_le_bytes()).to_bytes();
        let meter = Algorithm::TokenBucket.meter(1, 1_000, None);
        let look = Op::new(CounterId::from_bytes(anywhere), meter, Action::Take(Take::of(0)));
        let store = Arc::clone(self);
        self.send(look, None, move |result| {
            _ = store.was_missed.fetch_or(result.is_err(), Relaxed)
        });
    }
}
