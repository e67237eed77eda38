//! The changes that one store, or the data folder, has yet to be given.

use foldhash::HashSet;
use parking_lot::Mutex;
use tidegate_core::Timestamp;

use super::entry::{Encoded, Key, Kind};
use super::table::{SHARDS, Table};

/// It holds keys, not entries, so however long the receiver is away it never outgrows the table.
#[derive(Default)]
pub(super) struct Outbox(Mutex<HashSet<Key>>);

/// Keys taken from an outbox, with their latest entries.
#[derive(Default)]
pub(super) struct Batch {
    pub(super) keys: Vec<Key>,
    pub(super) entries: Vec<Encoded>,
}

impl Outbox {
    pub(super) fn len(&self) -> usize {
        self.0.lock().len()
    }

    pub(super) fn add(&self, keys: impl IntoIterator<Item = Key>) {
        self.0.lock().extend(keys);
    }

    pub(super) fn remove(&self, key: Key) {
        self.0.lock().remove(&key);
    }

    /// Adds every key, letting other tasks run between shards.
    pub(super) async fn add_all(&self, table: &Table) {
        for kind in Kind::ALL.into_iter().filter(|kind| table.len(*kind) > 0) {
            for shard in 0..SHARDS {
                let mut keys = Vec::new();
                table.scan(kind, shard, |id, _| keys.push(Key::new(kind, id)));
                self.add(keys);
                tokio::task::yield_now().await;
            }
        }
    }

    /// Takes up to `count` keys. If they cannot be delivered, the caller adds them again.
    pub(super) fn take(&self, count: usize, table: &Table, now: Timestamp) -> Batch {
        let mut waiting = self.0.lock();
        let mut keys: Vec<Key> = waiting.extract_if(|_| true).take(count).collect();
        if waiting.is_empty() {
            waiting.shrink_to_fit();
        }
        drop(waiting);
        keys.sort_unstable();
        let entries = keys
            .iter()
            .filter_map(|key| Some((key, table.get(*key).filter(|e| now < e.body.kept_until)?)))
            .map(|(key, entry)| (key.to_string(), entry.encode()))
            .collect();
        Batch { keys, entries }
    }
}
