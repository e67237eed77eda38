//! How much a client may use.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};

use super::de::{Parsed, ScalarOrMap};
use super::parse::{ParseError, refuse};
use super::units::split_rate;
use super::{Count, Period, Quota, Rate};

/// How much a client may use under a rule, a tier or its own record.
///
/// As text: `100/minute`, `100/minute burst 200`, `1M/month`, `20` (at once) or `unlimited`.
/// `1000/day` reads as a rate; [`Rule::adapt`](super::Rule::adapt) makes a quota of it where the
/// rule is one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Allowance {
    /// So many units in a window of time.
    Rate {
        /// The sustained rate.
        rate: Rate,
        /// The size of a token bucket, if it is not the rate's count.
        burst: Option<u64>,
    },
    /// So many units in a calendar period.
    Quota(Quota),
    /// So many requests in flight at once.
    Concurrent(u64),
    /// No limit.
    Unlimited,
}

impl Allowance {
    /// The key that sets this kind of allowance in a rule: `limit`, `quota` or `concurrent`.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Rate { .. } | Self::Unlimited => "limit",
            Self::Quota(_) => "quota",
            Self::Concurrent(_) => "concurrent",
        }
    }

    /// The same rate with another burst.
    pub fn with_burst(self, burst: u64) -> Result<Self, ParseError> {
        match self {
            Self::Rate { rate, .. } => Ok(Self::Rate { rate, burst: Some(burst) }),
            _ => refuse!("`burst` goes with a rate such as `100/minute`, not with `{self}`"),
        }
    }

    /// This allowance as the same kind as `base`, which it is to replace.
    pub(super) fn like(self, base: Self) -> Result<Self, ParseError> {
        const DAY: u128 = 86_400_000;
        match (base, self) {
            (_, Self::Unlimited) => Ok(self),
            _ if base.kind() == self.kind() => Ok(self),
            (Self::Quota(_), Self::Rate { rate, burst: None })
                if [DAY, 7 * DAY].contains(&rate.window().as_millis()) =>
            {
                let period =
                    if rate.window().as_millis() == DAY { Period::Day } else { Period::Week };
                Ok(Self::Quota(Quota { count: rate.count(), period }))
            }
            (Self::Quota(_), _) => {
                refuse!(
                    "`{self}` does not fit a `quota` rule, which takes a count per day, week, month or year"
                )
            }
            (Self::Concurrent(_), _) => {
                refuse!(
                    "`{self}` does not fit a `concurrent` rule, which takes a number such as `20`"
                )
            }
            _ => refuse!(
                "`{self}` does not fit a `limit` rule, which takes a rate such as `100/minute` or `1M/30d`"
            ),
        }
    }
}

impl From<Rate> for Allowance {
    fn from(rate: Rate) -> Self {
        Self::Rate { rate, burst: None }
    }
}

impl FromStr for Allowance {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        if text.trim().eq_ignore_ascii_case("unlimited") {
            return Ok(Self::Unlimited);
        }
        if let Ok(Count(slots)) = text.parse() {
            return Ok(Self::Concurrent(slots));
        }
        if let Some((rate, burst)) = text.split_once(" burst ") {
            return Self::from(rate.parse::<Rate>()?).with_burst(burst.parse::<Count>()?.0);
        }
        let (count, window) = split_rate(text)?;
        match window.parse() {
            Ok(period @ (Period::Month | Period::Year)) => Ok(Self::Quota(Quota { count, period })),
            _ => text.parse::<Rate>().map(Self::from),
        }
    }
}

impl fmt::Display for Allowance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Rate { rate, burst: None } => rate.fmt(f),
            Self::Rate { rate, burst: Some(burst) } => write!(f, "{rate} burst {burst}"),
            Self::Quota(quota) => quota.fmt(f),
            Self::Concurrent(slots) => slots.fmt(f),
            Self::Unlimited => f.write_str("unlimited"),
        }
    }
}

impl Serialize for Allowance {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Allowance {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Long {
            limit: Parsed<Allowance>,
            burst: Option<Count>,
        }

        match ScalarOrMap::<Parsed<Self>, Long>::deserialize(deserializer)? {
            ScalarOrMap::Scalar(limit) | ScalarOrMap::Map(Long { limit, burst: None }) => {
                Ok(limit.0)
            }
            ScalarOrMap::Map(Long { limit, burst: Some(burst) }) => {
                limit.0.with_burst(burst.0).map_err(D::Error::custom)
            }
        }
    }
}
