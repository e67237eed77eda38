//! Tokens that were verified lately. A signature costs as much as dozens of whole requests.

use std::hash::BuildHasher;
use std::mem;
use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use parking_lot::Mutex;
use tidegate_core::Timestamp;
use tidegate_core::rules::Claims;

const SHARDS: usize = 32;

/// Token bytes in one generation of one shard: 32 MiB in all, or 40,000 tokens of the usual size.
const GENERATION_BYTES: usize = 512 << 10;

#[derive(Clone)]
pub(super) struct Verified {
    pub(super) claims: Arc<Claims>,
    pub(super) valid: Range<Timestamp>,
}

/// Only tokens that verify are kept, so only the issuer can fill it.
#[derive(Default)]
pub(super) struct Cache {
    shards: [Mutex<Shard>; SHARDS],
    hasher: RandomState,
}

/// A token that goes unused for a whole generation is forgotten.
#[derive(Default)]
struct Shard {
    recent: HashMap<Box<[u8]>, Verified>,
    recent_bytes: usize,
    older: HashMap<Box<[u8]>, Verified>,
}

impl Cache {
    pub(super) fn get_or_verify(
        &self,
        token: &[u8],
        verify: impl FnOnce() -> Option<Verified>,
    ) -> Option<Verified> {
        // A token ends in its signature, which is as good as random.
        let tail = &token[token.len().saturating_sub(16)..];
        let shard = &self.shards[self.hasher.hash_one(tail) as usize % SHARDS];
        let older = {
            let mut shard = shard.lock();
            if let Some(verified) = shard.recent.get(token) {
                return Some(verified.clone());
            }
            shard.older.remove(token)
        };
        let verified = older.or_else(verify)?;
        shard.lock().insert(token, verified.clone());
        Some(verified)
    }
}

impl Shard {
    fn insert(&mut self, token: &[u8], verified: Verified) {
        if self.recent_bytes + token.len() > GENERATION_BYTES {
            self.older = mem::take(&mut self.recent);
            self.recent_bytes = 0;
        }
        self.recent_bytes += token.len();
        self.recent.insert(token.into(), verified);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeps_tokens_in_use_within_a_bound() {
        let cache = Cache::default();
        let valid = Timestamp::EPOCH..Timestamp::EPOCH;
        let verified = Verified { claims: Arc::default(), valid };
        cache.get_or_verify(b"in use", || Some(verified.clone()));
        for serial in 0..8_000 {
            let token = format!("{}{serial}", "x".repeat(8_000));
            cache.get_or_verify(token.as_bytes(), || Some(verified.clone()));
            assert!(cache.get_or_verify(b"in use", || None).is_some());
        }
        for shard in &cache.shards {
            let shard = shard.lock();
            let tokens = shard.recent.keys().chain(shard.older.keys());
            assert!(tokens.map(|token| token.len()).sum::<usize>() <= 2 * GENERATION_BYTES);
        }
    }
}
