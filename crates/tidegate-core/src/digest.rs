//! Digests stand in for clients everywhere that a client is kept.
//!
//! They have a fixed size whatever the client sends, and reveal nothing of an API key. At 96 bits,
//! the odds that any two of a billion clients collide are below one in a hundred billion.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::str::FromStr;

use polymur_hash::PolymurHash;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Text that is not the 24 hexadecimal digits of a digest.
#[derive(Debug, thiserror::Error)]
#[error("a digest is 24 hexadecimal digits")]
pub struct InvalidDigest;

macro_rules! digest {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
        pub struct $name([u32; 3]);

        impl $name {
            /// The digest with these bytes.
            #[inline]
            pub fn from_bytes(bytes: [u8; 12]) -> Self {
                let (words, _) = bytes.as_chunks();
                Self([words[0], words[1], words[2]].map(u32::from_be_bytes))
            }

            /// The digest's bytes, in their stored order.
            pub fn to_bytes(self) -> [u8; 12] {
                let words = self.0.map(u32::to_be_bytes);
                std::array::from_fn(|index| words[index / 4][index % 4])
            }

            /// Sixty-four evenly spread bits.
            #[inline]
            pub fn low_bits(self) -> u64 {
                u64::from(self.0[1]) | u64::from(self.0[2]) << 32
            }
        }

        impl Hash for $name {
            #[inline]
            fn hash<H: Hasher>(&self, state: &mut H) {
                state.write_u64(self.low_bits());
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.iter().try_for_each(|word| write!(f, "{word:08x}"))
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(self, f)
            }
        }

        impl FromStr for $name {
            type Err = InvalidDigest;

            fn from_str(text: &str) -> Result<Self, InvalidDigest> {
                parse_words(text).map(Self)
            }
        }

        impl Serialize for $name {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
            }
        }
    };
}

digest! {
    /// A client: the digest of a key's value.
    ClientId
}

digest! {
    /// What a rule's usage follows: its name, algorithm and key.
    RuleId
}

digest! {
    /// One client's usage under one rule.
    CounterId
}

fn parse_words(text: &str) -> Result<[u32; 3], InvalidDigest> {
    if text.len() != 24 || !text.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        return Err(InvalidDigest);
    }
    let bits = u128::from_str_radix(text, 16).map_err(|_| InvalidDigest)?;
    Ok([(bits >> 64) as u32, (bits >> 32) as u32, bits as u32])
}

fn truncated(hash: blake3::Hash) -> [u8; 12] {
    std::array::from_fn(|index| hash.as_bytes()[index])
}

impl RuleId {
    /// The digest of the text that identifies a rule. It is the same in every process.
    pub fn of(identity: &[u8]) -> Self {
        Self::from_bytes(truncated(blake3::hash(identity)))
    }
}

/// Sixteen tags for each slot of a cluster, and exactly three characters of base64.
const TAG_BITS: u32 = 18;

impl CounterId {
    /// The counter of `client` under `rule`.
    #[inline]
    pub fn new(rule: RuleId, client: ClientId) -> Self {
        Self(client.0).sibling(rule)
    }

    /// Another counter with the same [`tag`](Self::tag), told apart by `role`.
    #[inline]
    #[must_use]
    pub fn sibling(self, role: RuleId) -> Self {
        let ([a, b, c], [x, y, z]) = (self.0, role.0);
        Self([a ^ (x >> TAG_BITS), b ^ y, c ^ z])
    }

    /// The leading 18 bits, which all of a client's counters share, so that they share a shard.
    #[inline]
    pub fn tag(self) -> u32 {
        self.0[0] >> (32 - TAG_BITS)
    }
}

/// Turns key values into [`ClientId`]s, such that nobody can craft one that lands on another's.
#[derive(Clone)]
pub struct Digester(Function);

#[derive(Clone)]
enum Function {
    Stable([u8; 32]),
    Local([PolymurHash; 2]),
}

impl Digester {
    /// Keyed BLAKE3: the same in every process that has the same `secret`.
    pub fn stable(secret: &[u8]) -> Self {
        Self(Function::Stable(blake3::derive_key("tidegate 1 client digest", secret)))
    }

    /// A universal hash, several times faster, for digests that never leave the process.
    /// It is safe only while `seed` is random and the digests stay unseen.
    pub fn local(seed: [u128; 2]) -> Self {
        Self(Function::Local(seed.map(PolymurHash::new)))
    }

    /// The digest of `bytes`. Equal bytes in different domains are different clients.
    #[inline(always)]
    pub fn digest(&self, domain: u64, bytes: &[u8]) -> ClientId {
        match &self.0 {
            Function::Stable(key) => keyed(key, domain, bytes),
            Function::Local([first, second]) => {
                // The library adds to the tweak without wrapping, which panics in a debug build.
                let tweak = domain & (u64::MAX >> 4);
                let low = first.hash_with_tweak(bytes, tweak);
                let high = second.hash_with_tweak(bytes, tweak);
                ClientId([high as u32, low as u32, (low >> 32) as u32])
            }
        }
    }
}

fn keyed(key: &[u8; 32], domain: u64, bytes: &[u8]) -> ClientId {
    let mut key = *key;
    for (byte, mask) in key.iter_mut().zip(domain.to_le_bytes()) {
        *byte ^= mask;
    }
    ClientId::from_bytes(truncated(blake3::keyed_hash(&key, bytes)))
}

impl fmt::Debug for Digester {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Digester").finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_digest_depends_on_secret_domain_and_value() {
        let (stable, local) = (Digester::stable, |seed| Digester::local([seed, seed + 1]));
        for (digester, other) in [(stable(b"a"), stable(b"b")), (local(1), local(3))] {
            let alice = digester.digest(1, b"alice");
            assert_eq!(alice, digester.digest(1, b"alice"));
            assert_ne!(alice, digester.digest(2, b"alice"));
            assert_ne!(alice, digester.digest(1, b"Alice"));
            assert_ne!(alice, other.digest(1, b"alice"));
        }
    }

    #[test]
    fn text_and_bytes_round_trip() {
        let id = ClientId::from_bytes([0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 255]);
        assert_eq!(id.to_string(), "000102030405060708090aff");
        assert_eq!("000102030405060708090AFF".parse::<ClientId>().unwrap(), id);
        assert_eq!(ClientId::from_bytes(id.to_bytes()), id);
        assert!("+00102030405060708090aff".parse::<ClientId>().is_err());
    }

    #[test]
    fn a_clients_counters_differ_but_share_a_tag() {
        let client = Digester::stable(b"").digest(0, b"alice");
        let [api, login] = [b"api", b"log"].map(|name| CounterId::new(RuleId::of(name), client));
        assert_ne!(api, login);
        assert_eq!(api.tag(), login.tag());
    }

    #[test]
    fn a_local_digest_takes_any_domain_at_any_length() {
        let digester = Digester::local([1, 2]);
        for bytes in (0..120).map(|length| vec![0xff; length]) {
            assert_ne!(digester.digest(u64::MAX, &bytes), digester.digest(0, &bytes));
        }
    }
}
