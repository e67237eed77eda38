//! Makes a change, and returns only once it is safe.

use std::sync::Arc;
use std::time::Duration;

use tidegate_core::Timestamp;
use tokio::sync::MutexGuard;

use super::ControlError;
use super::entry::{Body, Decoder, Encoded, Entry, Key, Kind, NEVER, Value};
use super::link::{Link, PAGE};
use super::replica::Replica;

/// A value for a key.
pub(super) struct Change {
    pub(super) key: Key,
    pub(super) value: Value,
    /// How long it applies, if not for good.
    pub(super) lasts: Option<Duration>,
}

impl Change {
    pub(super) fn delete(key: Key) -> Self {
        Self { key, value: Value::Deleted, lasts: Some(Duration::ZERO) }
    }
}

impl Kind {
    /// What entries of this kind are called, and how many there may be, tombstones included.
    fn capacity(self) -> (&'static str, usize) {
        match self {
            // Ten times the design load, and under 3 GB even with labels.
            Self::Lasting => ("client records, deleted ones included", 10_000_000),
            Self::Temporary => ("temporary client records", 1_000_000),
            // Clients earn these themselves. Past the limit, rules still refuse them.
            Self::Ban => ("bans", 1_000_000),
            Self::Switch | Self::Rules | Self::History => ("rule switches and versions", 10_000),
        }
    }
}

impl Replica {
    /// Starts a change, on the store's latest state.
    pub(super) async fn edit(self: &Arc<Self>) -> Result<Edit<'_>, ControlError> {
        let lock = self.editing.lock().await;
        if let Some(home) = self.home() {
            home.pull(self).await?;
        }
        Ok(Edit { replica: self, link: self.home(), _lock: lock })
    }

    /// Refuses `count` more entries of a kind that has no room for them.
    pub(super) fn check_room(&self, kind: Kind, count: usize) -> Result<(), ControlError> {
        let (what, limit) = kind.capacity();
        if count > 0 && self.table.len(kind) + count > limit {
            return Err(ControlError::Full { what, limit });
        }
        Ok(())
    }

    /// The entry that makes a change. It outranks the one held, whatever the clocks say.
    pub(super) fn entry_at(&self, change: Change, now: Timestamp) -> Entry {
        let (old_stamp, old_kept_until) = self
            .table
            .get(change.key)
            .map_or_else(Default::default, |old| (old.stamp, old.body.kept_until));
        let ends = change.lasts.map_or(NEVER, |lasts| (now + lasts).min(NEVER));
        Entry {
            stamp: now.max(Timestamp::plus_micros(old_stamp, 1)),
            body: Body::new(change.value, ends, ends.max(old_kept_until)),
        }
    }
}

/// The right to make one change.
pub(super) struct Edit<'a> {
    replica: &'a Arc<Replica>,
    /// The store that takes the change first.
    pub(super) link: Option<&'a Link>,
    _lock: MutexGuard<'a, ()>,
}

impl Edit<'_> {
    /// Deletes those of the keys that hold a value, and says how many did.
    pub(super) async fn delete(self, keys: &[Key]) -> Result<usize, ControlError> {
        let (table, now) = (&self.replica.table, self.replica.now());
        let held = keys.iter().filter(|key| table.read(**key, now, |_| Some(())).is_some());
        let changes: Vec<_> = held.copied().map(Change::delete).collect();
        let count = changes.len();
        self.commit(changes).await.map(|()| count)
    }

    /// Makes the changes, whose keys all differ.
    pub(super) async fn commit(self, changes: Vec<Change>) -> Result<(), ControlError> {
        self.commit_unless(changes, None).await.map(|_| ())
    }

    /// Makes the changes, unless the first one's key has an entry stamped after `stamp`.
    pub(super) async fn commit_unless(
        self,
        changes: Vec<Change>,
        stamp: Option<Timestamp>,
    ) -> Result<bool, ControlError> {
        let replica = self.replica;
        let mut added = [0; Kind::ALL.len()];
        for change in changes.iter().filter(|change| replica.table.get(change.key).is_none()) {
            added[change.key.kind as usize] += 1;
        }
        Kind::ALL
            .into_iter()
            .try_for_each(|kind| replica.check_room(kind, added[kind as usize]))?;
        let now = replica.now();
        let encode =
            |change: Change| (change.key.to_string(), replica.entry_at(change, now).encode());
        let entries: Vec<Encoded> = changes.into_iter().map(encode).collect();

        match (self.link, &replica.saver) {
            _ if entries.is_empty() => {}
            (Some(link), _) => {
                for page in entries.chunks(PAGE) {
                    if !link.write(replica, page, stamp).await? {
                        return Ok(false);
                    }
                }
                // The store has it, so a folder that fails is reported and does not undo it.
                replica.save().await;
            }
            (None, Some(_)) => replica.save_and_merge(entries).await?,
            (None, None) => replica.load(&mut Decoder::default(), &entries),
        }
        replica.follow_published();
        Ok(true)
    }
}

impl Replica {
    /// Merges entries that this node made and has no need to save.
    pub(super) fn load(&self, decoder: &mut Decoder, entries: &[Encoded]) {
        for (key, entry) in entries.iter().flat_map(|(key, text)| decoder.decode(key, text)) {
            self.table.merge(key, entry);
        }
    }
}
