//! One `rate_limit` of an Envoy-format file.

use std::str::FromStr;
use std::time::Duration;

use crate::rules::{Allowance, Rate};

/// A limit in a descriptor tree. Counting is left to the rule that it names.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Limit {
    /// The name of the rule that counts for this limit.
    pub rule: String,
    /// `None` when unlimited.
    pub rate: Option<PerUnit>,
    /// The name given in the file, or empty. Callers see it, and `replaces` refers to it.
    pub name: String,
    /// Names of the limits that do not apply to a call in which this one does.
    pub replaces: Vec<String>,
    /// Its descriptor is reported as within the limit even when it is not.
    pub shadow_mode: bool,
    /// It refuses a call only when all of that call's quota limits are spent.
    pub quota_mode: bool,
    /// Handed to Envoy as dynamic metadata while the descriptor is within the limit.
    pub metadata: serde_json::Map<String, serde_json::Value>,
}

impl Limit {
    /// Whether `other` is cancelled when one call matches both.
    pub fn cancels(&self, other: &Limit) -> bool {
        other.rate.is_some() && self.replaces.contains(&other.name)
    }
}

/// A rate as Envoy states it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PerUnit {
    /// How many hits fit in one window. Zero refuses all.
    pub requests: u32,
    /// The window.
    pub unit: Unit,
}

impl From<PerUnit> for Allowance {
    fn from(PerUnit { requests, unit }: PerUnit) -> Self {
        Rate::new(requests.into(), unit.window()).expect("32 bits and a year are in range").into()
    }
}

/// The windows that Envoy's protocol can name, with their numbers on the wire.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    /// One second.
    Second = 1,
    /// One minute.
    Minute = 2,
    /// One hour.
    Hour = 3,
    /// One day.
    Day = 4,
    /// Seven days from the Unix epoch, so it turns on Thursdays.
    Week = 7,
    /// Thirty days, not a calendar month.
    Month = 5,
    /// 365 days, not a calendar year.
    Year = 6,
}

impl Unit {
    const ALL: [Self; 7] =
        [Self::Second, Self::Minute, Self::Hour, Self::Day, Self::Week, Self::Month, Self::Year];

    /// The unit with this number on the wire.
    pub fn from_number(number: i32) -> Option<Self> {
        Self::ALL.into_iter().find(|unit| *unit as i32 == number)
    }

    /// The unit that is exactly this long.
    pub fn from_window(window: Duration) -> Option<Self> {
        Self::ALL.into_iter().find(|unit| unit.window() == window)
    }

    /// How long one window lasts.
    pub fn window(self) -> Duration {
        const DAY: u64 = 86_400;
        Duration::from_secs(match self {
            Self::Second => 1,
            Self::Minute => 60,
            Self::Hour => 3_600,
            Self::Day => DAY,
            Self::Week => 7 * DAY,
            Self::Month => 30 * DAY,
            Self::Year => 365 * DAY,
        })
    }

    /// Its name in the protocol's JSON form.
    pub fn name(self) -> &'static str {
        match self {
            Self::Second => "SECOND",
            Self::Minute => "MINUTE",
            Self::Hour => "HOUR",
            Self::Day => "DAY",
            Self::Week => "WEEK",
            Self::Month => "MONTH",
            Self::Year => "YEAR",
        }
    }
}

/// Text that names no [`Unit`].
#[derive(Debug, thiserror::Error)]
#[error("`{0}` is not a unit: use second, minute, hour, day, week, month or year")]
pub struct UnknownUnit(String);

impl FromStr for Unit {
    type Err = UnknownUnit;

    fn from_str(text: &str) -> Result<Self, UnknownUnit> {
        let named = Self::ALL.into_iter().find(|unit| unit.name().eq_ignore_ascii_case(text));
        named.ok_or_else(|| UnknownUnit(text.to_owned()))
    }
}
