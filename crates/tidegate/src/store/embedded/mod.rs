//! Counters in this process's memory.
//!
//! Alone, this is the store. In a fleet it holds what the shared store last said of each counter,
//! and takes over from there while that store is down.

mod entry;
mod saved;
mod shard;

use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use smallvec::SmallVec;
use tidegate_core::meter::Log;
use tidegate_core::op::{self, Held, Op, Reply, State};
use tidegate_core::{CounterId, Meter, Timestamp};

pub(crate) use self::saved::SavedCounter;
use self::shard::{Occupancy, Shard};

/// Enough that threads seldom meet, and that growing or sweeping one is a short pause.
const SHARDS: usize = 256;

/// Windows at least this long, in microseconds, are worth keeping across a restart.
const DURABLE_WINDOW: u64 = 3_600_000_000;

/// Aligned, so that threads on neighbouring shards do not share a cache line.
#[derive(Default)]
#[repr(align(64))]
struct Locked(Mutex<Shard>);

pub(crate) struct Embedded {
    shards: Box<[Locked; SHARDS]>,
    occupancy: Occupancy,
    is_saved: bool,
}

/// The first shard gets twice the keys of the last. So the tables double at different moments, and
/// memory per key stays near its average instead of swinging by a factor of two.
#[inline]
fn shard_of(counter: CounterId) -> usize {
    const TAGS: u64 = 1 << 18;
    let tag = u64::from(counter.tag());
    (tag * (4 * TAGS - tag) / (3 * TAGS * TAGS / SHARDS as u64)) as usize % SHARDS
}

impl Embedded {
    pub(crate) const SHARDS: usize = SHARDS;

    /// An empty store. If it `is_saved`, it tracks what [`take_changed`](Self::take_changed) gives.
    pub(crate) fn new(max_keys: usize, is_saved: bool) -> Self {
        Self {
            shards: Box::new(std::array::from_fn(|_| Locked::default())),
            occupancy: Occupancy { keys: 0.into(), max_keys: max_keys.into() },
            is_saved,
        }
    }

    pub(crate) fn keys(&self) -> usize {
        self.occupancy.keys.load(Relaxed)
    }

    pub(crate) fn max_keys(&self) -> usize {
        self.occupancy.max_keys.load(Relaxed)
    }

    pub(crate) fn set_max_keys(&self, max_keys: usize) {
        self.occupancy.max_keys.store(max_keys, Relaxed);
    }

    /// Runs an operation on its own.
    #[inline(always)]
    pub(crate) fn apply(&self, op: &Op, now: Timestamp) -> Reply {
        self.apply_in(&mut self.shards[shard_of(op.counter)].0.lock(), op, now, true)
    }

    /// Runs `ops` as one group, which has been refused elsewhere unless it is `welcome`.
    pub(crate) fn execute(
        &self,
        ops: &[Op],
        welcome: bool,
        now: Timestamp,
        reply: impl FnMut(Reply),
    ) {
        // Every group locks in the same order, so no two can wait for each other.
        let mut order: SmallVec<[usize; 8]> = ops.iter().map(|op| shard_of(op.counter)).collect();
        order.sort_unstable();
        order.dedup();
        let mut locked: SmallVec<[_; 8]> =
            order.iter().map(|&it| self.shards[it].0.lock()).collect();
        let apply = |op: &Op, admitted| {
            let position = order.partition_point(|&index| index < shard_of(op.counter));
            self.apply_in(&mut locked[position], op, now, admitted)
        };
        op::execute_group(ops, welcome, apply, reply);
    }

    #[inline(always)]
    fn apply_in(&self, shard: &mut Shard, op: &Op, now: Timestamp, admitted: bool) -> Reply {
        let reply = shard.apply(op, now, admitted, &self.occupancy);
        if self.is_saved && op.meter.window().is_some_and(|window| window >= DURABLE_WINDOW) {
            shard.note_change(op.counter);
        }
        reply
    }

    /// Notes what a shared store said of a counter.
    pub(crate) fn remember(&self, op: &Op, reply: &Reply, now: Timestamp) {
        let state = match op.meter {
            Meter::Semaphore(_) | Meter::Once { .. } => return,
            // Only the total is known. Dating all of it with the newest entry errs on the safe side.
            Meter::SlidingLog(meter) => {
                let mut log = Log::default();
                log.push(reply.reset_at.minus_micros(meter.window), reply.counter.used);
                State::Log(Box::new(log))
            }
            _ => State::Counter(reply.counter, Held::default()),
        };
        let (id, meter, expires) = (op.counter, &op.meter, reply.reset_at);
        let mut shard = self.shards[shard_of(id)].0.lock();
        if shard.contains(id) || now < expires && shard.make_room(meter, now, &self.occupancy) {
            shard.put(id, state, expires, &self.occupancy);
        }
    }

    /// Drops the recovered entries of one shard.
    pub(crate) fn sweep(&self, shard: usize, now: Timestamp) {
        self.shards[shard].0.lock().sweep(now, &self.occupancy);
    }

    /// Keeps every entry that has not recovered yet until `until`, unless it is used before then.
    pub(crate) fn prolong(&self, now: Timestamp, until: Timestamp) {
        self.shards.iter().for_each(|Locked(shard)| shard.lock().prolong(now, until));
    }

    pub(crate) fn take_changed(&self) -> Vec<SavedCounter> {
        let mut changed = Vec::new();
        for Locked(shard) in self.shards.iter() {
            let mut shard = shard.lock();
            for id in std::mem::take(&mut shard.changed) {
                let found = shard.get(id).map(|(state, expires)| (saved::encode(&state), expires));
                let (state, expires) = found.unwrap_or_default();
                changed.push(SavedCounter { id, expires, state });
            }
        }
        changed
    }

    /// Puts a saved counter back, and says whether its state could be read.
    pub(crate) fn restore(&self, SavedCounter { id, expires, state }: SavedCounter) -> bool {
        let Some(state) = saved::decode(&state) else { return state.is_empty() };
        self.shards[shard_of(id)].0.lock().put(id, state, expires, &self.occupancy);
        true
    }
}
