//! The counters behind one lock.

use std::hash::BuildHasher;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use foldhash::fast::{FixedState, RandomState};
use foldhash::{HashMap, HashSet};
use hashbrown::HashTable;
use tidegate_core::op::{Held, Op, Reply, State};
use tidegate_core::{CounterId, Meter, Timestamp};

use super::entry::Entry;

/// Overflow counters in each shard, for each distinct limit: 4,096 in all.
const OVERFLOW_COUNTERS: u64 = 16;

/// A full store looks for recovered entries no more often than this, in microseconds.
const SWEEP_PAUSE: u64 = 1_000_000;

/// How many keys all shards hold, and may hold.
#[derive(Debug)]
pub(super) struct Occupancy {
    pub(super) keys: AtomicUsize,
    pub(super) max_keys: AtomicUsize,
}

impl Occupancy {
    fn has_room(&self, meter: &Meter) -> bool {
        // A slot must be released where it was taken, so semaphores cannot overflow. They last only
        // while requests are in flight, and get room of their own.
        let allowance = if matches!(meter, Meter::Semaphore(_)) { 2 } else { 1 };
        self.keys.load(Relaxed) < self.max_keys.load(Relaxed).saturating_mul(allowance)
    }
}

#[derive(Default)]
pub(super) struct Shard {
    counters: HashTable<Entry>,
    /// Without a `secret` anyone can compute digests, and could choose keys that pile up in one place.
    hasher: RandomState,
    /// Logs and semaphores, with their expiry.
    collections: HashMap<CounterId, (State, Timestamp)>,
    /// What to save, when there is a data folder.
    pub(super) changed: HashSet<CounterId>,
    overflow_in_use_until: Timestamp,
    swept_at: Timestamp,
}

impl Shard {
    #[inline(always)]
    pub(super) fn apply(
        &mut self,
        op: &Op,
        now: Timestamp,
        admitted: bool,
        occupancy: &Occupancy,
    ) -> Reply {
        if op.meter.is_counted()
            && let Some(entry) =
                self.counters.find_mut(self.hasher.hash_one(op.counter), is(op.counter))
        {
            let mut counter = entry.counter();
            let reply = counter.apply(&mut Held::default(), op, now, admitted);
            *entry = Entry::new(op.counter, counter, reply.reset_at);
            return reply;
        }
        // A copy, so that the operation need not be in memory for the path above.
        self.apply_elsewhere(&{ *op }, now, admitted, occupancy)
    }

    pub(super) fn note_change(&mut self, id: CounterId) {
        if self.contains(id) {
            self.changed.insert(id);
        }
    }

    /// Handles a log, a semaphore or a new key.
    #[inline(never)]
    fn apply_elsewhere(
        &mut self,
        op: &Op,
        now: Timestamp,
        admitted: bool,
        occupancy: &Occupancy,
    ) -> Reply {
        if let Some((state, expires)) = self.collections.get_mut(&op.counter) {
            let reply = state.apply(op, now, admitted);
            *expires = state.expires_at(&op.meter);
            return reply;
        }

        let has_room = self.make_room(&op.meter, now, occupancy);
        let can_overflow = !matches!(op.meter, Meter::Semaphore(_));
        // A client that was limited by an overflow counter must not be freed by getting its own.
        let may_have_overflowed = can_overflow && now < self.overflow_in_use_until;
        let inherited = may_have_overflowed.then(|| self.get(overflow_id(op))).flatten();
        let mut state = inherited.map_or_else(|| State::new(&op.meter), |(state, _)| state);
        let reply = state.apply(op, now, admitted);
        let expires = state.expires_at(&op.meter);
        if has_room && now < expires {
            self.put(op.counter, state, expires, occupancy);
        } else if !has_room && can_overflow {
            self.overflow_in_use_until = self.overflow_in_use_until.max(expires);
            self.put(overflow_id(op), state, expires, occupancy);
        }
        reply
    }

    /// Drops recovered entries if the store is full or a table is about to grow.
    pub(super) fn make_room(
        &mut self,
        meter: &Meter,
        now: Timestamp,
        occupancy: &Occupancy,
    ) -> bool {
        let is_tight = |len: usize, capacity: usize| len > 0 && len == capacity;
        if is_tight(self.counters.len(), self.counters.capacity())
            || is_tight(self.collections.len(), self.collections.capacity())
            || !occupancy.has_room(meter) && now >= self.swept_at.plus_micros(SWEEP_PAUSE)
        {
            self.sweep(now, occupancy);
            // Without some slack, a table that frees little would be swept on every insert.
            self.counters.reserve(self.counters.len() / 16 + 1, |it| self.hasher.hash_one(it.id));
            self.collections.reserve(self.collections.len().div_ceil(16));
        }
        occupancy.has_room(meter)
    }

    pub(super) fn contains(&self, id: CounterId) -> bool {
        self.counters.find(self.hasher.hash_one(id), is(id)).is_some()
            || self.collections.contains_key(&id)
    }

    pub(super) fn get(&self, id: CounterId) -> Option<(State, Timestamp)> {
        match self.counters.find(self.hasher.hash_one(id), is(id)) {
            Some(entry) => {
                Some((State::Counter(entry.counter(), Held::default()), entry.expires()))
            }
            None => self.collections.get(&id).cloned(),
        }
    }

    pub(super) fn put(&mut self, id: CounterId, state: State, expires: Timestamp, of: &Occupancy) {
        let before = self.len();
        if let State::Counter(counter, _) = state {
            let slot = self
                .counters
                .entry(self.hasher.hash_one(id), is(id), |it| self.hasher.hash_one(it.id));
            slot.insert(Entry::new(id, counter, expires));
        } else {
            self.collections.insert(id, (state, expires));
        }
        if self.len() > before {
            of.keys.fetch_add(1, Relaxed);
        }
    }

    pub(super) fn sweep(&mut self, now: Timestamp, occupancy: &Occupancy) {
        let before = self.len();
        self.counters.retain(|entry| now < entry.expires());
        self.collections.retain(|_, (_, expires)| now < *expires);
        occupancy.keys.fetch_sub(before - self.len(), Relaxed);
        self.swept_at = now;

        if self.counters.len() < self.counters.capacity() / 8 {
            self.counters.shrink_to(self.counters.len() * 2, |it| self.hasher.hash_one(it.id));
        }
        if self.collections.len() < self.collections.capacity() / 8 {
            self.collections.shrink_to(self.collections.len() * 2);
        }
    }

    pub(super) fn prolong(&mut self, now: Timestamp, until: Timestamp) {
        let is_short = |expires: Timestamp| now < expires && expires < until;
        for entry in self.counters.iter_mut().filter(|entry| is_short(entry.expires())) {
            *entry = Entry::new(entry.id, entry.counter(), until);
        }
        for (state, expires) in self.collections.values_mut() {
            if matches!(state, State::Log(_)) && is_short(*expires) {
                *expires = until;
            }
        }
    }

    fn len(&self) -> usize {
        self.counters.len() + self.collections.len()
    }
}

#[inline]
fn is(id: CounterId) -> impl Fn(&Entry) -> bool {
    move |entry| entry.id == id
}

fn overflow_id(op: &Op) -> CounterId {
    let limit = (std::mem::discriminant(&op.meter), op.meter.limit(), op.meter.window());
    let bits = FixedState::default().hash_one((limit, op.counter.low_bits() % OVERFLOW_COUNTERS));
    let mut bytes = [0; 12];
    bytes[4..].copy_from_slice(&bits.to_le_bytes());
    CounterId::from_bytes(bytes)
}
