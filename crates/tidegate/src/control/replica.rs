//! This node's copy of the control log, and the ways by which entries come and go.

use std::cmp::Ordering;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use tidegate_core::Timestamp;
use tokio::sync::watch;

use super::entry::{Entry, Key};
use super::link::Link;
use super::saver::Saver;
use super::status::Followed;
use super::table::Table;
use super::time::FleetTime;
use crate::{Clock, Limiter, WeakLimiter};

pub(super) struct Replica {
    pub(super) table: Table,
    pub(super) time: FleetTime,
    pub(super) saver: Option<Saver>,
    /// The limiter and the stores, this region's first. They are built after the replica.
    pub(super) started: OnceLock<(WeakLimiter, Vec<Link>)>,
    pub(super) loading: watch::Sender<Loading>,
    pub(super) followed: Mutex<Followed>,
    /// Held from the reading that a change rests on until the change is made.
    pub(super) editing: tokio::sync::Mutex<()>,
    /// When the last shard was swept, and how many have been.
    swept: Mutex<(Timestamp, usize)>,
}

/// How far the first reading of this region's store has come.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Loading {
    /// The store is not answering.
    Waiting,
    Reading,
    Done,
}

impl Replica {
    /// The pause between two shards, which brings each one's turn about once a minute.
    const SWEEP_MICROS: u64 = 400_000;

    pub(super) fn new(clock: Clock, saver: Option<Saver>) -> Arc<Self> {
        Arc::new(Self {
            table: Table::default(),
            time: FleetTime::new(clock),
            saver,
            started: OnceLock::new(),
            loading: watch::Sender::new(Loading::Waiting),
            followed: Mutex::default(),
            editing: tokio::sync::Mutex::default(),
            swept: Mutex::default(),
        })
    }

    pub(super) fn now(&self) -> Timestamp {
        self.time.now()
    }

    pub(super) fn limiter(&self) -> Option<Limiter> {
        self.started.get()?.0.upgrade()
    }

    pub(super) fn links(&self) -> &[Link] {
        self.started.get().map_or(&[], |(_, links)| links)
    }

    pub(super) fn home(&self) -> Option<&Link> {
        self.links().first()
    }

    pub(super) fn is_home(&self, link: &Link) -> bool {
        self.home().is_some_and(|home| std::ptr::eq(home, link))
    }

    pub(super) fn note_loading(&self, next: Loading) {
        self.loading.send_if_modified(|state| {
            *state != Loading::Done && std::mem::replace(state, next) != next
        });
    }

    /// Takes in an entry from a store, or else a new one, and queues it for whoever may lack it.
    pub(super) fn merge(&self, key: Key, entry: Entry, source: Option<&Link>) {
        if let Some(source) = source {
            source.outbox.remove(key);
        }
        match (self.table.merge(key, entry), source) {
            (Ordering::Greater, _) => {
                self.share(key, source);
                if let Some(saver) = &self.saver {
                    saver.outbox.add([key]);
                }
            }
            (Ordering::Less, Some(source)) => source.outbox.add([key]),
            _ => {}
        }
    }

    /// Queues a key for every store but the one that it came from.
    pub(super) fn share(&self, key: Key, source: Option<&Link>) {
        for link in self.links() {
            if !source.is_some_and(|source| std::ptr::eq(source, link)) {
                link.outbox.add([key]);
                link.wake.notify_one();
            }
        }
    }

    /// Clears one shard of what has ended, if it is time to.
    pub(super) fn sweep(&self) {
        let now = self.now();
        let Some(mut swept) = self.swept.try_lock() else { return };
        if now.as_micros().abs_diff(swept.0.as_micros()) >= Self::SWEEP_MICROS {
            *swept = (now, swept.1.wrapping_add(1));
            self.table.sweep(swept.1, now);
        }
    }
}
