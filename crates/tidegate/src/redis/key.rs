//! Key names, and the cluster slots that they fall in.
//!
//! A counter's key is the prefix, nine characters of its id, and three that are chosen to put it in
//! its client's slot. Braces would do that too, but a key of over 14 bytes takes 16 more in memory.
//! Nothing that a client sends reaches a key as text.

use std::sync::LazyLock;

use crc16::{State, XMODEM};
use tidegate_core::CounterId;

use crate::settings::store::StoreConfig;

/// Changes, and the counters' names with it, whenever a stored value would be read differently.
const FORMAT_VERSION: char = '1';

/// How many slots a cluster has.
pub(super) const SLOTS: u16 = 16384;

/// Printable ASCII, without the braces of a hash tag or what `xargs` takes for quoting.
const ALPHABET: &[u8; 89] =
    b"!#$%&()*+,-./0123456789:;<=>?@ABCDEFGHIJKLMNOPQRSTUVWXYZ[]^_`abcdefghijklmnopqrstuvwxyz|~";

/// These hold 58 bits of the id, and the slot 14 more.
const ID_LEN: usize = 9;

/// For each slot, three characters that fall in it.
static TAGS: LazyLock<Vec<[u8; 3]>> = LazyLock::new(|| {
    let mut tags = vec![[0; 3]; SLOTS.into()];
    // Eleven first characters are enough to reach every slot.
    for &first in &ALPHABET[..11] {
        for second in *ALPHABET {
            for third in *ALPHABET {
                let tag = [first, second, third];
                tags[usize::from(checksum(&tag))] = tag;
            }
        }
    }
    tags
});

/// The keys of one store.
pub(super) struct Names {
    prefix: String,
    hash_tags: bool,
    tags: &'static [[u8; 3]],
}

impl Names {
    pub(super) fn new(config: &StoreConfig) -> Self {
        Self { prefix: config.prefix.as_str().into(), hash_tags: config.hash_tags, tags: &TAGS }
    }

    /// The length of every counter's key.
    pub(super) fn counter_len(&self) -> usize {
        self.prefix.len() + ID_LEN + if self.hash_tags { 5 } else { 3 }
    }

    /// Replaces `key` with the key of `counter`.
    pub(super) fn write_counter(&self, counter: CounterId, key: &mut Vec<u8>) {
        key.clear();
        key.extend_from_slice(self.prefix.as_bytes());
        let mut id = counter.low_bits();
        for _ in 0..ID_LEN {
            key.push(ALPHABET[(id % ALPHABET.len() as u64) as usize]);
            id /= ALPHABET.len() as u64;
        }
        let slot = counter_slot(counter);
        if self.hash_tags {
            let [first, second, third] = self.tags[usize::from(slot)];
            key.extend([b'{', first, second, third, b'}']);
        } else {
            // The checksum is linear: a tag in place of three zeros changes it by the tag's own.
            let end = key.len();
            key.extend([0; 3]);
            let tag = self.tags[usize::from(slot ^ checksum(key))];
            key[end..].copy_from_slice(&tag);
        }
    }

    /// A pattern for `SCAN` that matches every counter's key.
    pub(super) fn counter_pattern(&self) -> String {
        let escaped = self.prefix.chars().flat_map(|character| ['\\', character]);
        escaped.chain(std::iter::repeat_n('?', self.counter_len() - self.prefix.len())).collect()
    }

    /// The key of something that is not a counter.
    pub(super) fn shared(&self, name: &str) -> String {
        format!("{}{FORMAT_VERSION}:{name}", self.prefix)
    }

    /// The same, with a hash tag that puts it in `slot`.
    pub(super) fn shared_in(&self, slot: u16, name: &str) -> String {
        let tag = String::from_utf8_lossy(&self.tags[usize::from(slot)]);
        self.shared(&format!("{name}{{{tag}}}"))
    }
}

/// The slot of a counter's key, which all of one client's counters share.
pub(super) fn counter_slot(counter: CounterId) -> u16 {
    (counter.tag() % u32::from(SLOTS)) as u16
}

/// The slot of any key: only its hash tag counts, if it has one.
pub(super) fn slot(key: &[u8]) -> u16 {
    let tag = key.iter().position(|&byte| byte == b'{').and_then(|open| {
        let rest = &key[open + 1..];
        rest.iter().position(|&byte| byte == b'}').filter(|&end| end > 0).map(|end| &rest[..end])
    });
    checksum(tag.unwrap_or(key))
}

fn checksum(text: &[u8]) -> u16 {
    State::<XMODEM>::calculate(text) % SLOTS
}

/// A counter in `slot` that is no client's.
pub(super) fn spare_counter(slot: u16) -> CounterId {
    let mut bytes = [0; 12];
    bytes[..4].copy_from_slice(&(u32::from(slot) << 14).to_be_bytes());
    CounterId::from_bytes(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    impl Names {
        pub(in crate::redis) fn counter(&self, counter: CounterId) -> Vec<u8> {
            let mut key = Vec::new();
            self.write_counter(counter, &mut key);
            key
        }
    }

    #[test]
    fn slots_follow_the_cluster_specification() {
        assert_eq!(slot(b"123456789"), 12739);
        assert_eq!(slot(b"a{123456789}{b}"), 12739);
        assert_ne!(slot(b"{}{123456789}"), 12739);
    }

    #[test]
    fn every_key_is_printable_and_in_its_counters_slot() {
        let mut config: StoreConfig = "redis://cache".parse().unwrap();
        assert_eq!(Names::new(&config).counter_len(), 14);
        for (prefix, hash_tags) in [("tg", false), ("tg", true), ("team:limits:", false)] {
            (config.prefix, config.hash_tags) = (prefix.to_owned().try_into().unwrap(), hash_tags);
            let names = Names::new(&config);
            for wanted in 0..SLOTS {
                let rule = tidegate_core::RuleId::of(&wanted.to_le_bytes());
                let key = names.counter(spare_counter(wanted).sibling(rule));
                assert_eq!((slot(&key), key.len()), (wanted, names.counter_len()));
                assert!(key.iter().all(u8::is_ascii_graphic), "{key:?}");
                assert_eq!(slot(names.shared_in(wanted, "name").as_bytes()), wanted);
            }
        }
    }
}
