//! The store call: a list of operations, run atomically at one instant of the store's clock.
//!
//! [`execute`] defines what a call means. The embedded store runs it; Redis runs its twin in Lua.

mod counting;
mod held;
mod state;

use std::collections::HashMap;
use std::hash::BuildHasher;

pub use self::held::Held;
pub use self::state::State;
use crate::digest::CounterId;
use crate::meter::{Counter, Meter};
use crate::time::Timestamp;

/// The wait of a cost that can never fit.
pub const NEVER: u64 = u64::MAX;

/// One thing to do to one counter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Op {
    /// Whose usage.
    pub counter: CounterId,
    /// How it is counted. A counter always has the same kind of meter, though its numbers change.
    pub meter: Meter,
    /// What to do.
    pub action: Action,
    /// Whether this is in one group with the operation before it. If any binding take in a group
    /// does not fit, nothing in it is done, apart from forced takes.
    pub joined: bool,
}

/// What an [`Op`] does. One that makes no sense for its meter only looks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// Asks for units, or for a slot.
    Take(Take),
    /// A late charge or, if negative, a refund, in the window that `charged_at` was in.
    Adjust {
        /// At most [`MAX_UNITS`](crate::meter::MAX_UNITS) either way.
        units: i64,
        /// When the original charge was made.
        charged_at: Timestamp,
    },
    /// Accounts for a lease. It does nothing once the lease has lapsed.
    Return {
        /// The lease's size.
        granted: u64,
        /// The part of it to refund.
        unspent: u64,
        /// When it was granted.
        granted_at: Timestamp,
    },
    /// Extends a slot. The reply `fits` if it was still held.
    Renew {
        /// The slot's id.
        slot: u64,
    },
    /// Frees a slot, even if its take has yet to arrive.
    Release {
        /// The slot's id.
        slot: u64,
    },
    /// Forgets all usage.
    Reset,
}

/// A request for units.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Take {
    /// At most [`MAX_UNITS`](crate::meter::MAX_UNITS). Zero only looks.
    pub cost: u64,
    /// The longest delay, in microseconds, with which it still fits.
    pub patience: u64,
    /// Whether its group depends on it. A group has at most one binding take for each counter.
    pub binding: bool,
    /// Whether it is charged even when it, or its group, is refused.
    pub forced: bool,
    /// Further units to lease, if it fits. With a cost of zero, it asks for a lease alone.
    pub lease: Option<LeaseRequest>,
    /// The id under which a semaphore holds the slot.
    pub slot: u64,
}

impl Take {
    /// A plain take: binding, with no delay and no lease.
    pub const fn of(cost: u64) -> Self {
        Self { cost, patience: 0, binding: true, forced: false, lease: None, slot: 0 }
    }
}

/// How much a node would like to lease, and how much all nodes together may hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LeaseRequest {
    /// What the node expects to use.
    pub want: u64,
    /// The most that may be out at once.
    pub ceiling: u64,
    /// What may be out however low the balance is, within the ceiling.
    pub floor: u64,
}

/// The answer to one [`Op`], with the figures as they stand after it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Reply {
    /// Whether this take fits, whatever became of its group.
    pub fits: bool,
    /// Microseconds. If it fits, its delay. If not, the time until it surely will, or [`NEVER`].
    pub wait: u64,
    /// If it does not fit, the time before which it cannot, even if every lease comes back unspent.
    pub soonest: u64,
    /// Units leased beyond the cost.
    pub leased: u64,
    /// The units left, without those that are leased.
    pub remaining: u64,
    /// When the allowance is whole again.
    pub reset_at: Timestamp,
    /// The state, or a log's or semaphore's total. Its time is that of the charge.
    pub counter: Counter,
}

/// Where [`execute`] finds counters.
pub trait States {
    /// Runs `update` on the state of `op`'s counter, which is [`State::new`] if there is none,
    /// and keeps the result until [`State::expires_at`].
    fn update<T>(&mut self, op: &Op, now: Timestamp, update: impl FnOnce(&mut State) -> T) -> T;
}

/// The plainest store there is, for tests and simulations.
impl<S: BuildHasher> States for HashMap<CounterId, State, S> {
    fn update<T>(&mut self, op: &Op, now: Timestamp, update: impl FnOnce(&mut State) -> T) -> T {
        let state = self.entry(op.counter).or_insert_with(|| State::new(&op.meter));
        let result = update(state);
        if state.expires_at(&op.meter) <= now {
            self.remove(&op.counter);
        }
        result
    }
}

/// The groups that `ops` consists of.
pub fn groups(ops: &[Op]) -> impl Iterator<Item = &[Op]> {
    ops.chunk_by(|_, next| next.joined)
}

/// Runs `ops` in order, and gives a reply for each.
pub fn execute(ops: &[Op], states: &mut impl States, now: Timestamp, mut reply: impl FnMut(Reply)) {
    for group in groups(ops) {
        let apply =
            |op: &Op, admitted| states.update(op, now, |state| state.apply(op, now, admitted));
        execute_group(group, true, apply, &mut reply);
    }
}

/// Runs one group through `apply`, which is [`State::apply`] on the operation's counter.
/// A group that is not `welcome` has been refused elsewhere already.
#[inline]
pub fn execute_group(
    group: &[Op],
    welcome: bool,
    mut apply: impl FnMut(&Op, bool) -> Reply,
    mut reply: impl FnMut(Reply),
) {
    let mut binding = group.iter().filter(|op| op.is_binding());
    let admitted =
        welcome && (group.len() == 1 || binding.all(|op| apply(&op.unforced(), false).fits));
    for op in group {
        reply(apply(op, admitted));
    }
}

impl Op {
    /// An operation in a group of its own.
    pub const fn new(counter: CounterId, meter: Meter, action: Action) -> Self {
        Self { counter, meter, action, joined: false }
    }

    /// Whether its group depends on it.
    pub fn is_binding(&self) -> bool {
        matches!(self.action, Action::Take(Take { binding: true, .. }))
    }

    fn unforced(mut self) -> Self {
        if let Action::Take(take) = &mut self.action {
            take.forced = false;
        }
        self
    }
}
