//! Key names, and the cluster slots that they fall in.
//!
//! A counter's key is the prefix, the format version, then its id in base64url with braces around
//! the first three characters: `tg:1{abc}defghijklmnop`. Those are the client's tag, so all of a
//! client's counters share a slot. Nothing that a client sends reaches a key as text.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use tidegate_core::CounterId;

/// Changes whenever a stored value would be read differently, so that old keys simply expire.
const FORMAT_VERSION: char = '1';

/// How many slots a cluster has.
pub(super) const SLOTS: u16 = 16384;

/// The length of a key without its prefix.
pub(super) const NAME_LEN: usize = 19;

/// A counter's key without the prefix.
pub(super) fn name(counter: CounterId) -> [u8; NAME_LEN] {
    let mut text = [0; 16];
    // Twelve bytes are exactly sixteen characters, so this cannot fail.
    let _ = URL_SAFE_NO_PAD.encode_slice(counter.to_bytes(), &mut text);
    let mut name = [0; NAME_LEN];
    name[..6].copy_from_slice(&[FORMAT_VERSION as u8, b'{', text[0], text[1], text[2], b'}']);
    name[6..].copy_from_slice(&text[3..]);
    name
}

/// The key of the set of live nodes.
pub(super) fn nodes(prefix: &str) -> String {
    format!("{prefix}{FORMAT_VERSION}:nodes")
}

/// The slot of a counter's key, under any prefix.
pub(super) fn counter_slot(counter: CounterId) -> u16 {
    slot(&name(counter))
}

/// The slot of any key: only its hash tag counts, if it has one.
pub(super) fn slot(key: &[u8]) -> u16 {
    let tag = key.iter().position(|&byte| byte == b'{').and_then(|open| {
        let rest = &key[open + 1..];
        rest.iter().position(|&byte| byte == b'}').filter(|&end| end > 0).map(|end| &rest[..end])
    });
    crc16::State::<crc16::XMODEM>::calculate(tag.unwrap_or(key)) % SLOTS
}

/// One counter for each tag, none of which is a client's.
pub(super) fn spare_counters() -> impl Iterator<Item = CounterId> {
    (0..=u32::MAX).step_by(1 << 14).map(|leading| {
        let mut bytes = [0; 12];
        bytes[..4].copy_from_slice(&leading.to_be_bytes());
        CounterId::from_bytes(bytes)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slots_follow_the_cluster_specification() {
        assert_eq!(slot(b"123456789"), 12739);
        assert_eq!(slot(b"a{123456789}{b}"), 12739);
        assert_ne!(slot(b"{}{123456789}"), 12739);
    }

    #[test]
    fn tags_spread_evenly_over_the_slots() {
        let mut tags_per_shard = [0_u32; 16];
        for counter in spare_counters() {
            tags_per_shard[usize::from(counter_slot(counter) / 1024)] += 1;
        }
        assert!(tags_per_shard.iter().all(|tags| tags.abs_diff(16384) < 164), "{tags_per_shard:?}");
    }
}
