//! What a request costs.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer};

use super::de::{ScalarOrMap, serde_as_text};
use super::parse::{ParseError, refuse};
use super::units::{decimal, scaled};
use super::{Attribute, Count};

/// Far above every limit, so such a cost never fits, and far enough below 2^53 to add to one.
const MAX_COST: u64 = 1_000 * Count::MAX;

/// The units that a request takes from an allowance.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Cost {
    /// The same for every request.
    Fixed(u64),
    /// Worked out from the request.
    Formula(CostFormula),
}

impl Default for Cost {
    fn default() -> Self {
        Self::Fixed(1)
    }
}

/// The value of `from`, or else `default`, plus so much per byte of the body, and at least `min`.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct CostFormula {
    /// The attribute that holds the cost, such as `body.max_tokens`.
    pub from: Option<Attribute>,
    /// The cost of a request that lacks that attribute.
    pub default: Count,
    /// The least that any request costs.
    pub min: Count,
    /// Added for each byte of the body; the sum is rounded up.
    pub per_body_byte: Option<Factor>,
}

impl Default for CostFormula {
    fn default() -> Self {
        Self { from: None, default: Count(0), min: Count(1), per_body_byte: None }
    }
}

impl CostFormula {
    pub(super) fn total(&self, stated: Option<u64>, body_length: u64) -> u64 {
        let for_body = self.per_body_byte.map_or(0, |factor| factor.times(body_length));
        stated.unwrap_or(self.default.0).saturating_add(for_body).max(self.min.0).min(MAX_COST)
    }
}

/// Reads a cost from a request, a response or a log. A fraction is rounded up.
pub fn parse_cost(text: &[u8]) -> Option<u64> {
    let number: f64 = str::from_utf8(text).ok()?.trim().parse().ok()?;
    (number.is_finite() && number >= 0.0).then(|| number.ceil() as u64)
}

impl fmt::Display for Cost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let formula = match self {
            Self::Fixed(cost) => return cost.fmt(f),
            Self::Formula(formula) => formula,
        };
        match &formula.from {
            Some(from) => write!(f, "{from} (or else {})", formula.default)?,
            None => formula.default.fmt(f)?,
        }
        if let Some(factor) = formula.per_body_byte {
            write!(f, " + {factor} per body byte")?;
        }
        write!(f, ", at least {}", formula.min)
    }
}

impl<'de> Deserialize<'de> for Cost {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(match ScalarOrMap::deserialize(deserializer)? {
            ScalarOrMap::Scalar(Count(cost)) => Self::Fixed(cost),
            ScalarOrMap::Map(formula) => Self::Formula(formula),
        })
    }
}

/// A multiplier with up to twelve decimals, such as `0.25`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Factor {
    trillionths: u64,
}

impl Factor {
    const PLACES: usize = 12;
    const ONE: u64 = 10u64.pow(Self::PLACES as u32);

    fn times(self, value: u64) -> u64 {
        let product = u128::from(self.trillionths) * u128::from(value);
        product.div_ceil(Self::ONE.into()).try_into().unwrap_or(u64::MAX)
    }
}

impl FromStr for Factor {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        match scaled(text.trim(), Self::ONE) {
            Some(trillionths) => Ok(Self { trillionths }),
            None => refuse!("`{text}` is not a number such as `1` or `0.25`"),
        }
    }
}

impl fmt::Display for Factor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&decimal(self.trillionths, Self::PLACES))
    }
}

serde_as_text!(Factor);
