//! The latest entry for each key, in memory, where decisions read it.

use std::collections::hash_map;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use arc_swap::{ArcSwap, Guard};
use foldhash::HashMap;
use parking_lot::{Mutex, RwLock};
use tidegate_core::rules::Attribute;
use tidegate_core::{ClientId, Timestamp};

use super::entry::{Body, Entry, Key, Kind, Value};

/// Enough that growing or scanning one shard of a million entries holds its lock for well under a
/// millisecond.
pub(super) const SHARDS: usize = 128;

type Shard = RwLock<HashMap<ClientId, Entry>>;

/// The entries of one kind.
struct Shelf {
    shards: Box<[Shard]>,
    /// Tombstones included.
    entries: AtomicUsize,
    /// Entries that are not tombstones, ended or not.
    values: AtomicUsize,
}

impl Default for Shelf {
    fn default() -> Self {
        let shards = (0..SHARDS).map(|_| Shard::default()).collect();
        Self { shards, entries: AtomicUsize::new(0), values: AtomicUsize::new(0) }
    }
}

#[derive(Default)]
pub(super) struct Table {
    shelves: [Shelf; Kind::ALL.len()],
    pub(super) record_attributes: Attributes,
    pub(super) ban_attributes: Attributes,
    /// The switches again, by rule name, which spares a decision the name's digest.
    pub(super) switches: ArcSwap<HashMap<Box<str>, Arc<Body>>>,
}

impl Table {
    /// How many entries of a kind hold a value.
    #[inline]
    pub(super) fn values(&self, kind: Kind) -> usize {
        self.shelves[kind as usize].values.load(Relaxed)
    }

    /// How many entries of a kind there are, tombstones included.
    pub(super) fn len(&self, kind: Kind) -> usize {
        self.shelves[kind as usize].entries.load(Relaxed)
    }

    fn shard(&self, key: Key) -> &Shard {
        &self.shelves[key.kind as usize].shards[key.id.low_bits() as usize % SHARDS]
    }

    pub(super) fn get(&self, key: Key) -> Option<Entry> {
        self.shard(key).read().get(&key.id).cloned()
    }

    /// Looks at the value under `key`, if it has one that has not ended.
    #[inline]
    pub(super) fn read<T>(
        &self,
        key: Key,
        now: Timestamp,
        look: impl FnOnce(&Body) -> Option<T>,
    ) -> Option<T> {
        if self.values(key.kind) == 0 {
            return None;
        }
        let shard = self.shard(key).read();
        look(shard.get(&key.id).map(|entry| &entry.body).filter(|body| body.is_live(now))?)
    }

    /// Visits the entries of one shard, with its lock held.
    pub(super) fn scan(&self, kind: Kind, shard: usize, mut visit: impl FnMut(ClientId, &Entry)) {
        let shard = self.shelves[kind as usize].shards[shard].read();
        shard.iter().for_each(|(id, entry)| visit(*id, entry));
    }

    /// Visits every entry of a kind.
    pub(super) fn scan_all(&self, kind: Kind, mut visit: impl FnMut(ClientId, &Entry)) {
        (0..SHARDS).for_each(|shard| self.scan(kind, shard, &mut visit));
    }

    /// Keeps `entry` if it outranks the one held, and says how the two compared.
    pub(super) fn merge(&self, key: Key, entry: Entry) -> std::cmp::Ordering {
        let mut shard = self.shard(key).write();
        match shard.entry(key.id) {
            hash_map::Entry::Vacant(place) => {
                self.count(key.kind, &place.insert(entry).body, 1);
                std::cmp::Ordering::Greater
            }
            hash_map::Entry::Occupied(mut place) => {
                let order = entry.rank().cmp(&place.get().rank());
                if order.is_gt() {
                    // The new one counts first, so that no reader finds the kind unused between.
                    self.count(key.kind, &entry.body, 1);
                    self.count(key.kind, &place.insert(entry).body, -1);
                }
                order
            }
        }
    }

    /// Drops from one shard the entries that need no longer be kept.
    pub(super) fn sweep(&self, shard: usize, now: Timestamp) {
        for kind in [Kind::Temporary, Kind::Ban, Kind::Switch] {
            let mut shard = self.shelves[kind as usize].shards[shard % SHARDS].write();
            for (_, entry) in shard.extract_if(|_, entry| entry.body.kept_until <= now) {
                self.count(kind, &entry.body, -1);
            }
            if shard.len() < shard.capacity() / 4 {
                shard.shrink_to_fit();
            }
        }
    }

    /// Keeps the counts and the indexes in step as an entry comes (1) or goes (-1).
    fn count(&self, kind: Kind, body: &Arc<Body>, step: isize) {
        let shelf = &self.shelves[kind as usize];
        shelf.entries.fetch_add(step.cast_unsigned(), Relaxed);
        match &body.value {
            Value::Deleted => return,
            Value::Record(attribute, _) => self.record_attributes.count(attribute, step),
            Value::Ban(ban) => {
                if let Some(attribute) = &ban.attribute {
                    self.ban_attributes.count(attribute, step);
                }
            }
            Value::Switch(rule, _) => {
                self.switches.rcu(|switches| {
                    let mut switches = HashMap::clone(switches);
                    if step > 0 {
                        switches.insert(rule.clone(), Arc::clone(body));
                    } else if switches.get(rule).is_some_and(|held| Arc::ptr_eq(held, body)) {
                        switches.remove(rule);
                    }
                    switches
                });
            }
            Value::Rules(_) => {}
        }
        shelf.values.fetch_add(step.cast_unsigned(), Relaxed);
    }
}

/// The attributes by which entries name their clients: those that a request is looked up by.
#[derive(Default)]
pub(super) struct Attributes {
    uses: Mutex<Vec<(Attribute, isize)>>,
    in_use: ArcSwap<Vec<Attribute>>,
}

impl Attributes {
    #[inline]
    pub(super) fn load(&self) -> Guard<Arc<Vec<Attribute>>> {
        self.in_use.load()
    }

    fn count(&self, attribute: &Attribute, step: isize) {
        let mut uses = self.uses.lock();
        let before = uses.len();
        match uses.iter_mut().find(|(known, _)| known == attribute) {
            Some((_, count)) => *count += step,
            None => uses.push((attribute.clone(), step)),
        }
        uses.retain(|(_, count)| *count > 0);
        if uses.len() != before {
            // Sorted, so that every node prefers the same record when a request has several.
            uses.sort_by_cached_key(|(attribute, _)| attribute.to_string());
            self.in_use.store(Arc::new(uses.iter().map(|(known, _)| known.clone()).collect()));
        }
    }
}
