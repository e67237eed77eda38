//! The unit of the control log, and its stored form.
//!
//! Memory, the data folder and every region's store each hold the latest entry for each key. Any
//! two agree once they have merged each other's entries, in any order and however often.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use tidegate_core::rules::Attribute;
use tidegate_core::{ClientId, RuleId, Timestamp};

use super::{Ban, ClientRecord, Publication, Switch};

/// The time of things that have no end.
pub(super) const NEVER: Timestamp = Timestamp::from_micros(0xF_FFFF_FFFF_FFFF);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Kind {
    Lasting,
    Temporary,
    Ban,
    Switch,
    /// The published rules in force.
    Rules,
    History,
}

impl Kind {
    pub(super) const ALL: [Self; 6] =
        [Self::Lasting, Self::Temporary, Self::Ban, Self::Switch, Self::Rules, Self::History];

    fn letter(self) -> char {
        ['c', 't', 'b', 's', 'r', 'h'][self as usize]
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Key {
    pub(super) kind: Kind,
    pub(super) id: ClientId,
}

impl Key {
    pub(super) fn new(kind: Kind, id: ClientId) -> Self {
        Self { kind, id }
    }

    /// The key of something that has a name rather than a digest.
    pub(super) fn named(kind: Kind, name: &str) -> Self {
        Self::new(kind, ClientId::from_bytes(RuleId::of(name.as_bytes()).to_bytes()))
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.kind.letter(), self.id)
    }
}

impl FromStr for Key {
    type Err = Unreadable;

    fn from_str(text: &str) -> Result<Self, Unreadable> {
        Kind::ALL
            .into_iter()
            .find_map(|kind| Some(Self::new(kind, text.strip_prefix(kind.letter())?.parse().ok()?)))
            .ok_or(Unreadable)
    }
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Value {
    /// A tombstone, which keeps an older copy from bringing the value back.
    Deleted,
    Record(#[serde(with = "shared")] Arc<Attribute>, #[serde(with = "shared")] Arc<ClientRecord>),
    Ban(Box<Ban>),
    Switch(Box<str>, Switch),
    Rules(#[serde(with = "shared")] Arc<Publication>),
}

/// Serde for an `Arc`, without turning on serde's `rc` feature for every dependent crate.
mod shared {
    use super::{Arc, Deserialize, Serialize};

    pub(super) fn serialize<T: Serialize, S: serde::Serializer>(
        value: &Arc<T>,
        to: S,
    ) -> Result<S::Ok, S::Error> {
        T::serialize(value, to)
    }

    pub(super) fn deserialize<'de, T: Deserialize<'de>, D: serde::Deserializer<'de>>(
        from: D,
    ) -> Result<Arc<T>, D::Error> {
        T::deserialize(from).map(Arc::new)
    }
}

/// What an entry says. Entries that say the same share one.
#[derive(Debug, PartialEq)]
pub(super) struct Body {
    pub(super) value: Value,
    /// When the value stops applying, on the store's clock.
    pub(super) ends: Timestamp,
    /// When the entry can go, because everything that it overwrote has ended too.
    pub(super) kept_until: Timestamp,
    /// Of the stored form. It shows damage, and settles a tie between two writers.
    checksum: u32,
}

impl Body {
    pub(super) fn new(value: Value, ends: Timestamp, kept_until: Timestamp) -> Arc<Self> {
        let checksum = checksum(&body_text(&value, ends, kept_until));
        Arc::new(Self { value, ends, kept_until, checksum })
    }

    pub(super) fn is_live(&self, now: Timestamp) -> bool {
        now < self.ends && !matches!(self.value, Value::Deleted)
    }
}

/// `KEPT_UNTIL ENDS JSON`, where a time of 0 is never.
fn body_text(value: &Value, ends: Timestamp, kept_until: Timestamp) -> String {
    let micros = |time| if time >= NEVER { 0 } else { Timestamp::as_micros(time) };
    let json = serde_json::to_string(value).expect("a value has only text for map keys");
    format!("{} {} {json}", micros(kept_until), micros(ends))
}

fn checksum(text: &str) -> u32 {
    let [a, b, c, d, ..] = *blake3::hash(text.as_bytes()).as_bytes();
    u32::from_be_bytes([a, b, c, d])
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Entry {
    /// When it was written, on the store's clock, and later than whatever its writer knew.
    pub(super) stamp: Timestamp,
    pub(super) body: Arc<Body>,
}

impl Entry {
    /// The greater of two entries for one key wins. `exchange.lua` compares the same way.
    pub(super) fn rank(&self) -> (Timestamp, u32) {
        (self.stamp, self.body.checksum)
    }

    /// `STAMP CHECKSUM BODY`.
    pub(super) fn encode(&self) -> String {
        let body = body_text(&self.body.value, self.body.ends, self.body.kept_until);
        format!("{} {} {body}", self.stamp.as_micros(), checksum(&body))
    }
}

/// A key and its entry, as they are stored.
pub(super) type Encoded = (String, String);

/// Stored text that is not an entry.
#[derive(Debug, thiserror::Error)]
#[error("an entry cannot be read")]
pub(super) struct Unreadable;

/// Reads entries, giving equal ones the same body: a million records of a few tiers are then
/// little more than their keys.
#[derive(Default)]
pub(super) struct Decoder {
    bodies: HashMap<Box<str>, Arc<Body>>,
    attributes: Vec<Arc<Attribute>>,
}

impl Decoder {
    /// Far more than there are tiers. Labelled records are all different, and pass through.
    const MAX_BODIES: usize = 4096;

    /// Longer bodies are rule sets, which do not repeat.
    const MAX_BODY_LEN: usize = 1024;

    pub(super) fn decode(&mut self, key: &str, text: &str) -> Result<(Key, Entry), Unreadable> {
        let (stamp, rest) = number(text)?;
        let body = match self.bodies.get(rest) {
            Some(body) => Arc::clone(body),
            None => self.decode_body(rest)?,
        };
        Ok((key.parse()?, Entry { stamp: Timestamp::from_micros(stamp), body }))
    }

    fn decode_body(&mut self, text: &str) -> Result<Arc<Body>, Unreadable> {
        let (sum, rest) = number(text)?;
        let checksum = checksum(rest);
        if sum != u64::from(checksum) {
            return Err(Unreadable);
        }
        let (kept_until, rest) = number(rest)?;
        let (ends, json) = number(rest)?;
        let mut value = serde_json::from_str(json).map_err(|_| Unreadable)?;
        if let Value::Record(attribute, _) = &mut value {
            match self.attributes.iter().find(|known| *known == attribute) {
                Some(known) => *attribute = Arc::clone(known),
                None => self.attributes.push(Arc::clone(attribute)),
            }
        }
        let time = |micros| if micros == 0 { NEVER } else { Timestamp::from_micros(micros) };
        let body =
            Arc::new(Body { value, ends: time(ends), kept_until: time(kept_until), checksum });
        if self.bodies.len() == Self::MAX_BODIES {
            *self = Self::default();
        }
        if text.len() <= Self::MAX_BODY_LEN {
            self.bodies.insert(text.into(), Arc::clone(&body));
        }
        Ok(body)
    }
}

fn number(text: &str) -> Result<(u64, &str), Unreadable> {
    let (digits, rest) = text.split_once(' ').ok_or(Unreadable)?;
    Ok((digits.parse().map_err(|_| Unreadable)?, rest))
}

/// Whether a stored entry is still needed.
#[cfg(feature = "data-dir")]
pub(super) fn is_kept(text: &str, now: Timestamp) -> bool {
    let kept_until = text.split(' ').nth(2).and_then(|digits| digits.parse().ok());
    kept_until.is_none_or(|micros: u64| micros == 0 || micros > now.as_micros())
}
