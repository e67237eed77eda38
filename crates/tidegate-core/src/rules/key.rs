//! Which attributes tell one client from another.

use std::fmt;
use std::str::FromStr;

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};

use super::de::{OneOrMany, ScalarOrMap};
use super::{Attribute, ParseError, joined};

/// The attributes whose value is the client.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum Key {
    /// No key: one count for everybody.
    #[default]
    Everybody,
    /// One attribute.
    One(Attribute),
    /// Several attributes together.
    All(Vec<Attribute>),
    /// The first of these attributes that the request has.
    FirstOf(Vec<Attribute>),
}

impl Key {
    /// The key made of all these attributes together.
    pub fn all(attributes: impl IntoIterator<Item = Attribute>) -> Self {
        match <[Attribute; 1]>::try_from(Vec::from_iter(attributes)) {
            Ok([one]) => Self::One(one),
            Err(none) if none.is_empty() => Self::Everybody,
            Err(several) => Self::All(several),
        }
    }

    /// The attributes, in order.
    pub fn attributes(&self) -> &[Attribute] {
        match self {
            Self::Everybody => &[],
            Self::One(attribute) => std::slice::from_ref(attribute),
            Self::All(attributes) | Self::FirstOf(attributes) => attributes,
        }
    }
}

impl From<Attribute> for Key {
    fn from(attribute: Attribute) -> Self {
        Self::One(attribute)
    }
}

/// Reads one attribute, or several separated by commas.
impl FromStr for Key {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        text.split(',').map(str::parse).collect::<Result<Vec<_>, _>>().map(Self::all)
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Everybody => f.write_str("everybody"),
            Self::One(attribute) => attribute.fmt(f),
            Self::All(attributes) => write!(f, "[{}]", joined(attributes, ", ")),
            Self::FirstOf(attributes) => write!(f, "first of [{}]", joined(attributes, ", ")),
        }
    }
}

impl<'de> Deserialize<'de> for Key {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Choice {
            first_of: Vec<Attribute>,
        }

        let key = match ScalarOrMap::deserialize(deserializer)? {
            ScalarOrMap::Scalar(OneOrMany(attributes)) => Self::all(attributes),
            ScalarOrMap::Map(Choice { first_of }) => Self::FirstOf(first_of),
        };
        if key.attributes().is_empty() {
            return Err(D::Error::custom(
                "name an attribute, or leave `key` out to count everybody together",
            ));
        }
        Ok(key)
    }
}

/// What a rule does with a request that lacks its key.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum OnMissingKey {
    /// Count it by its address.
    #[default]
    Ip,
    /// Leave it to the other rules.
    Skip,
    /// Refuse it with 400.
    Deny,
}
