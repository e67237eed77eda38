use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::time::{SECOND, Timestamp};

/// Admits `limit` holders at a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Semaphore {
    /// Slots.
    pub limit: u64,
    /// Microseconds after which a slot that was not renewed is free again.
    pub lifetime: u64,
}

impl Semaphore {
    /// Nobody knows when a slot will come free, so a refused client is told to try in a second.
    pub const RETRY_HINT: u64 = SECOND;
}

/// The holders of a [`Semaphore`], each with its expiry.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Slots {
    held: BTreeMap<u64, Timestamp>,
    /// Releases that arrived before their acquire, which then takes nothing.
    released: BTreeMap<u64, Timestamp>,
    /// Nothing expires before this, so most calls need not look.
    next_expiry: Timestamp,
    last_expiry: Timestamp,
}

impl Slots {
    /// How many slots are taken.
    pub fn taken(&self) -> u64 {
        self.held.len() as u64
    }

    pub(crate) fn expires_at(&self) -> Timestamp {
        let is_empty = self.held.is_empty() && self.released.is_empty();
        if is_empty { Timestamp::EPOCH } else { self.last_expiry }
    }

    pub(crate) fn expire(&mut self, now: Timestamp) {
        if now < self.next_expiry {
            return;
        }
        self.held.retain(|_, until| *until > now);
        self.released.retain(|_, until| *until > now);
        let expiries = self.held.values().chain(self.released.values());
        self.next_expiry = expiries.copied().min().unwrap_or_default();
    }

    pub(crate) fn acquire(&mut self, id: u64, until: Timestamp) {
        if !self.released.contains_key(&id) {
            self.held.insert(id, until);
            self.note_expiry(until);
        }
    }

    /// Extends a slot, and says whether it was still held.
    pub(crate) fn renew(&mut self, id: u64, until: Timestamp) -> bool {
        let is_held = self.held.contains_key(&id);
        if is_held {
            self.acquire(id, until);
        }
        is_held
    }

    pub(crate) fn release(&mut self, id: u64, until: Timestamp) {
        if self.held.remove(&id).is_none() {
            self.released.insert(id, until);
            self.note_expiry(until);
        }
        if self.held.is_empty() {
            self.last_expiry = self.released.values().copied().max().unwrap_or_default();
        }
    }

    fn note_expiry(&mut self, until: Timestamp) {
        self.next_expiry = self.next_expiry.min(until);
        self.last_expiry = self.last_expiry.max(until);
    }
}
