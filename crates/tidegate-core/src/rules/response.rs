//! The options that look at the response: `settle` and `charge_when`.

use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;

use serde::de::Error;
use serde::{Deserialize, Deserializer};

use super::de::{OneOrMany, Parsed};
use super::parse::{ParseError, refuse};
use super::{HeaderName, joined};

/// Where the response states what a request really cost.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Settle {
    /// In this header, named in lower case.
    Header(String),
    /// In the sum of these dotted paths of a JSON body or an event stream.
    Json(Vec<String>),
}

#[derive(Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub(super) struct SettleForm {
    /// The response header that holds the real cost.
    header: Option<HeaderName>,
    /// Paths such as `usage.total_tokens`, summed, each at its last value in the body or stream.
    json: Option<OneOrMany<String>>,
}

impl<'de> Deserialize<'de> for Settle {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match SettleForm::deserialize(deserializer)? {
            SettleForm { header: Some(HeaderName(name)), json: None } => Ok(Self::Header(name)),
            SettleForm { header: None, json: Some(OneOrMany(paths)) } if !paths.is_empty() => {
                let is_odd =
                    |name: &str| name.is_empty() || name == "$" || name.contains(['[', '/', ' ']);
                match paths.iter().find(|path| path.split('.').any(is_odd)) {
                    Some(path) => Err(D::Error::custom(format!(
                        "`{path}` is not a path of names and dots, such as `usage.total_tokens`"
                    ))),
                    None => Ok(Self::Json(paths)),
                }
            }
            _ => Err(D::Error::custom("`settle` takes either `header: NAME` or `json: [PATH]`")),
        }
    }
}

impl fmt::Display for Settle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Header(name) => write!(f, "header {name}"),
            Self::Json(paths) => write!(f, "json {}", paths.join(" + ")),
        }
    }
}

/// The responses for which a request is charged. For any other it is refunded.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum ChargeWhen {
    /// Those with one of these statuses.
    Status(Statuses),
    /// Those with this header, named in lower case.
    Header(String),
}

impl ChargeWhen {
    /// Whether a response is one to charge for.
    pub fn is_met(&self, status: u16, has_header: impl Fn(&str) -> bool) -> bool {
        match self {
            Self::Status(statuses) => statuses.contains(status),
            Self::Header(name) => has_header(name),
        }
    }
}

#[derive(Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub(super) struct ChargeWhenForm {
    /// Statuses such as `401`, `4xx` or `400-403`.
    status: Option<Statuses>,
    /// A header whose presence in the response means that the request is charged.
    header: Option<HeaderName>,
}

impl<'de> Deserialize<'de> for ChargeWhen {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match ChargeWhenForm::deserialize(deserializer)? {
            ChargeWhenForm { status: Some(set), header: None } if !set.0.is_empty() => {
                Ok(Self::Status(set))
            }
            ChargeWhenForm { status: None, header: Some(HeaderName(name)) } => {
                Ok(Self::Header(name))
            }
            _ => Err(D::Error::custom(
                "`charge_when` takes either `status: [401]` or `header: NAME`",
            )),
        }
    }
}

impl fmt::Display for ChargeWhen {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Status(statuses) => write!(f, "status {statuses}"),
            Self::Header(name) => write!(f, "header {name}"),
        }
    }
}

/// A set of HTTP statuses: `401, 403`, `4xx`, `500-504`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Statuses(Vec<RangeInclusive<u16>>);

impl Statuses {
    /// Whether the set holds `status`.
    pub fn contains(&self, status: u16) -> bool {
        self.0.iter().any(|range| range.contains(&status))
    }
}

impl FromStr for Statuses {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let range = |entry: &str| {
            let lower = entry.to_ascii_lowercase();
            let (low, high) = lower.split_once('-').unwrap_or((&lower, &lower));
            let status = |text: &str, filler| {
                let digits = text.trim().trim_end_matches('x');
                let digits =
                    format!("{digits}{}", str::repeat(filler, text.trim().len() - digits.len()));
                digits.parse::<u16>().ok().filter(|status| (100..600).contains(status))
            };
            match (status(low, "0"), status(high, "9")) {
                (Some(low), Some(high)) if low <= high => Ok(low..=high),
                _ => refuse!("`{entry}` is not a status; write it like `401`, `4xx` or `500-504`"),
            }
        };
        text.split(',').map(range).collect::<Result<_, _>>().map(Self)
    }
}

impl fmt::Display for Statuses {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ranges = self.0.iter().map(|range| match range.clone().into_inner() {
            (low, high) if low == high => low.to_string(),
            (low, high) => format!("{low}-{high}"),
        });
        f.write_str(&joined(ranges, ", "))
    }
}

impl<'de> Deserialize<'de> for Statuses {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let OneOrMany(sets) = OneOrMany::<Parsed<Self>>::deserialize(deserializer)?;
        Ok(Self(sets.into_iter().flat_map(|Parsed(set)| set.0).collect()))
    }
}
