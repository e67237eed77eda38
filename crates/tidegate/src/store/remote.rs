//! What the limiter needs of a shared store.

use std::time::Duration;

use serde::Serialize;
use smallvec::SmallVec;
use tidegate_core::op::{Op, Reply};
use tidegate_core::{CounterId, Timestamp};

/// The operations of one call. Most calls have one.
pub type Ops = SmallVec<[Op; 1]>;

/// A reply for each operation of a call, in order.
pub type Replies = SmallVec<[Reply; 1]>;

/// Takes a call's result.
pub type Done = Box<dyn FnOnce(Result<Answer, StoreError>) + Send>;

/// A store that a fleet shares. It runs calls as [`execute`](tidegate_core::op::execute) does.
pub trait Remote: Send + Sync + 'static {
    /// Queues a call, from any thread. Calls made from one thread to one shard run in order.
    ///
    /// [`Call::done`] runs exactly once, within the timeout, and possibly before this returns.
    /// It may submit further calls, so the store holds no lock meanwhile.
    fn submit(&self, call: Call);

    /// Counters for which this is equal may be in one call.
    fn shard_of(&self, counter: CounterId) -> u32;

    /// Whether a call for `counter` is worth making: false while its shard's breaker is open.
    fn is_available(&self, counter: CounterId) -> bool;

    /// Keeps every counter for at least this long from now, because a rule's window has grown.
    /// It works in the background. A store whose counters do not expire by themselves ignores it.
    fn prolong(&self, _lifetime: Duration) {}

    /// The longest that a call can take.
    fn timeout(&self) -> Duration;

    /// How many nodes shared the store when it was last heard from; at least 1.
    fn nodes(&self) -> u32;

    /// The store's state, for metrics and the dashboard.
    fn health(&self) -> Health;
}

/// Operations for one shard, and what to do with their replies.
pub struct Call {
    /// Whole groups: the first is not `joined`.
    pub ops: Ops,
    /// How long the caller can wait, if that is less than the store's timeout. Running out of it
    /// fails this call, and says nothing about the store's health.
    pub within: Option<Duration>,
    /// Takes the result.
    pub done: Done,
}

/// The result of a call.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Answer {
    /// The store's clock when the call ran.
    pub now: Timestamp,
    /// A reply for each operation.
    pub replies: Replies,
}

/// Why a call has no answer, which decides what is safe to do next.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum StoreError {
    /// Nothing was charged.
    #[error("the store did not run the call")]
    NotRun,
    /// It may have run, so sending it again could charge twice.
    #[error("the store's reply did not arrive")]
    ReplyLost,
    /// Nothing was charged, and [`Remote::shard_of`] has changed: split the call and submit it again.
    #[error("the call's counters are on different shards")]
    Regroup,
}

/// A store's state, and its work since the start.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Health {
    /// Each primary. Empty until the first is found.
    pub shards: Vec<ShardHealth>,
    /// Whether the store is set up to drop counters when it is full.
    pub can_evict: bool,
    /// Operations answered.
    pub operations: u64,
    /// Round trips in which they were sent.
    pub round_trips: u64,
    /// The sum of those round trips' durations.
    pub round_trip_time: Duration,
    /// Calls that got no answer.
    pub failures: u64,
}

impl Health {
    /// Whether every shard is serving.
    pub fn is_up(&self) -> bool {
        !self.shards.is_empty() && self.shards.iter().all(|shard| shard.is_up)
    }
}

/// One primary's state.
#[derive(Clone, Debug, Serialize)]
pub struct ShardHealth {
    /// Its address, without credentials.
    pub address: String,
    /// Whether its breaker is closed.
    pub is_up: bool,
    /// Why it last failed, while it is down.
    pub error: Option<String>,
}
