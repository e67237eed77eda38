//! Which shard holds which keys.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU16, AtomicU64};

use arc_swap::ArcSwap;
use parking_lot::Mutex;
use tidegate_core::CounterId;
use tokio::runtime::Handle;
use tokio::sync::Notify;

use super::dial::Dialer;
use super::key::{self, Names, SLOTS};
use super::shard::Shard;
use super::{lane, probe};
use crate::settings::store::{Address, Endpoint, StoreConfig};

/// Slots migrate one or a few at a time. More than this only cost an extra round trip each.
const SCATTERED_SLOTS: usize = 64;

/// The slots from the first to the last, and the server that has them.
pub(super) type SlotRange = (u16, u16, Address);

/// All that the tasks of one store share.
pub(super) struct Router {
    pub config: StoreConfig,
    pub dialer: Dialer,
    pub names: Names,
    /// Runs the background tasks, and the calls of threads that have no runtime.
    pub home: Handle,
    pub stats: Stats,
    /// Asks for the topology to be read again soon.
    pub stale: Notify,
    table: ArcSwap<Table>,
    /// Held while the table is being replaced. True once the store has been dropped.
    closed: Mutex<bool>,
    is_cluster: AtomicBool,
    /// Whether the keys of one call must share a slot.
    by_slot: AtomicBool,
    /// Migrating slots whose keys cannot be used together, each at its own number's position.
    scattered: [AtomicU16; SCATTERED_SLOTS],
}

#[derive(Default)]
pub(super) struct Stats {
    pub operations: AtomicU64,
    pub round_trips: AtomicU64,
    pub round_trip_micros: AtomicU64,
    pub failures: AtomicU64,
}

#[derive(Clone, Default)]
struct Table {
    shards: Vec<Arc<Shard>>,
    /// For each slot, a position in `shards`. Empty while the first shard has them all.
    owners: Vec<u16>,
}

impl Table {
    fn owner(&self, slot: impl FnOnce() -> u16) -> &Arc<Shard> {
        let position = if self.owners.is_empty() { 0 } else { self.owners[usize::from(slot())] };
        &self.shards[usize::from(position)]
    }

    fn shards_not_in(&self, other: &Self) -> impl Iterator<Item = &Arc<Shard>> {
        self.shards.iter().filter(|shard| !other.shards.iter().any(|it| Arc::ptr_eq(it, shard)))
    }
}

impl Router {
    pub(super) fn start(config: &StoreConfig, dialer: Dialer, home: Handle) -> Arc<Self> {
        let is_cluster = matches!(config.endpoint, Endpoint::Cluster(_));
        let router = Arc::new(Self {
            config: config.clone(),
            dialer,
            names: Names::new(config),
            home,
            stats: Stats::default(),
            stale: Notify::new(),
            table: ArcSwap::default(),
            closed: Mutex::new(false),
            is_cluster: is_cluster.into(),
            by_slot: (is_cluster || config.hash_tags).into(),
            scattered: std::array::from_fn(|_| SLOTS.into()),
        });
        let address = match &config.endpoint {
            Endpoint::Single(address) => Some(address),
            _ => None,
        };
        router.change(|table| router.position(table, address));
        router
    }

    pub(super) fn submit(self: &Arc<Self>, job: lane::Job) {
        let table = self.table.load();
        lane::push(self, table.owner(|| key::counter_slot(job.counter())), job);
    }

    pub(super) fn is_available(&self, counter: CounterId) -> bool {
        self.table.load().owner(|| key::counter_slot(counter)).is_available()
    }

    pub(super) fn owner(&self, slot: u16) -> Arc<Shard> {
        Arc::clone(self.table.load().owner(|| slot))
    }

    pub(super) fn shards(&self) -> Vec<Arc<Shard>> {
        self.table.load().shards.clone()
    }

    pub(super) fn is_cluster(&self) -> bool {
        self.is_cluster.load(Relaxed)
    }

    pub(super) fn is_by_slot(&self) -> bool {
        self.by_slot.load(Relaxed)
    }

    /// Counters for which this is equal can be used in one script call.
    pub(super) fn group_of(&self, counter: CounterId) -> u32 {
        if !self.is_by_slot() {
            return 0;
        }
        let slot = key::counter_slot(counter);
        if self.scattered[usize::from(slot) % SCATTERED_SLOTS].load(Relaxed) == slot {
            return counter.low_bits() as u32 | 1 << 31;
        }
        slot.into()
    }

    /// The endpoint has turned out to be sharded.
    pub(super) fn require_one_slot(&self) {
        if !self.by_slot.swap(true, Relaxed) {
            tracing::info!(store = %self.config, "the store is sharded: keeping each call to one slot");
        }
    }

    /// Keeps the counters of `counter`'s slot apart, until the topology is next read.
    pub(super) fn scatter(&self, counter: CounterId) {
        let slot = key::counter_slot(counter);
        self.scattered[usize::from(slot) % SCATTERED_SLOTS].store(slot, Relaxed);
    }

    /// Follows a `MOVED`. One from a single endpoint shows that it is a member of a cluster.
    pub(super) fn moved(self: &Arc<Self>, slot: u16, to: &Address) {
        if self.owner(slot).address() == Some(to) {
            return;
        }
        self.require_one_slot();
        self.is_cluster.store(true, Relaxed);
        self.change(|table| {
            table.owners.resize(SLOTS.into(), 0);
            table.owners[usize::from(slot)] = self.position(table, Some(to));
        });
        self.stale.notify_one();
    }

    /// The shard at `address`, which an `ASK` may name before it has any slot.
    pub(super) fn shard_at(self: &Arc<Self>, address: &Address) -> Option<Arc<Shard>> {
        let find = || self.shards().into_iter().find(|shard| shard.address() == Some(address));
        find().or_else(|| {
            self.change(|table| self.position(table, Some(address)));
            find()
        })
    }

    /// Replaces the whole map. Slots that no range covers go to a shard that has no address.
    pub(super) fn assign(self: &Arc<Self>, ranges: &[SlotRange]) {
        self.scattered.iter().for_each(|slot| slot.store(SLOTS, Relaxed));
        self.change(|table| {
            let mut spare = std::mem::take(&mut table.shards);
            let mut position = |table: &mut Table, address: Option<&Address>| {
                table.shards.extend(spare.extract_if(.., |shard| shard.address() == address));
                self.position(table, address)
            };
            let mut owners = vec![u16::MAX; SLOTS.into()];
            for (first, last, address) in ranges {
                owners[usize::from(*first)..=usize::from(*last)]
                    .fill(position(table, Some(address)));
            }
            if owners.contains(&u16::MAX) {
                let nobody = position(table, None);
                owners.iter_mut().for_each(|owner| *owner = nobody.min(*owner));
            }
            table.owners = if table.shards.len() == 1 { Vec::new() } else { owners };
        });
    }

    /// Stops every shard's tasks.
    pub(super) fn close(&self) {
        *self.closed.lock() = true;
        self.shards().iter().for_each(|shard| shard.retire());
    }

    fn change<T>(self: &Arc<Self>, edit: impl FnOnce(&mut Table) -> T) {
        let closed = self.closed.lock();
        if *closed {
            return;
        }
        let before = self.table.load_full();
        let mut table = Table::clone(&before);
        edit(&mut table);
        let after = Arc::new(table);
        self.table.store(Arc::clone(&after));
        // Only now, so that probes, and the calls of a retired shard, find the new table.
        for shard in after.shards_not_in(&before) {
            self.home.spawn(probe::keep(Arc::clone(self), Arc::clone(shard)));
        }
        before.shards_not_in(&after).for_each(|shard| shard.retire());
    }

    /// The position in `table` of the shard at `address`, which is added if there is none.
    fn position(&self, table: &mut Table, address: Option<&Address>) -> u16 {
        let found = table.shards.iter().position(|shard| shard.address() == address);
        found.unwrap_or_else(|| {
            table.shards.push(Arc::new(Shard::new(address.cloned(), &self.config)));
            table.shards.len() - 1
        }) as u16
    }
}
