//! Durations: `50ms`, `10m`, `1.5 hours`, `1h30m`.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use super::{scaled, split_number};
use crate::rules::de::serde_as_text;
use crate::rules::parse::{ParseError, nearest, refuse};

const DAY: u64 = 86_400_000;

/// Milliseconds and spellings, longest unit first. The first two spellings are the ones we write.
const UNITS: [(u64, &[&str]); 6] = [
    (7 * DAY, &["w", "week", "weeks", "wk"]),
    (DAY, &["d", "day", "days"]),
    (3_600_000, &["h", "hour", "hours", "hr", "hrs"]),
    (60_000, &["m", "minute", "minutes", "min", "mins"]),
    (1_000, &["s", "second", "seconds", "sec", "secs"]),
    (1, &["ms", "millisecond", "milliseconds", "msec"]),
];

/// A century: longer than any use, and short enough to add to any time without overflow.
const MAX_MILLIS: u64 = 36_525 * DAY;

/// A duration as it is typed, in whole milliseconds.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Span(pub Duration);

impl Span {
    /// A span of so many seconds.
    pub const fn from_secs(seconds: u64) -> Self {
        Self(Duration::from_secs(seconds))
    }

    /// A span of so many milliseconds.
    pub const fn from_millis(millis: u64) -> Self {
        Self(Duration::from_millis(millis))
    }

    /// The unit's name, if the span is exactly one of it.
    pub(super) fn unit_name(self) -> Option<&'static str> {
        let unit = UNITS.iter().find(|(millis, _)| self == Self::from_millis(*millis));
        unit.map(|(_, names)| names[1])
    }
}

impl From<Span> for Duration {
    fn from(span: Span) -> Self {
        span.0
    }
}

impl From<Duration> for Span {
    fn from(duration: Duration) -> Self {
        Self(duration)
    }
}

impl FromStr for Span {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let text = text.trim();
        if text == "0" {
            return Ok(Self::default());
        }
        let mut total = 0u64;
        let mut rest = text;
        loop {
            let (number, tail) = split_number(rest);
            let unit_end = tail.find(|c: char| !c.is_alphabetic()).unwrap_or(tail.len());
            let (unit, tail) = tail.split_at(unit_end);
            if number.is_empty() {
                refuse!("`{text}` is not a duration; write it like `50ms`, `30s` or `10m`");
            }
            if unit.is_empty() {
                refuse!("`{text}` needs a unit: `ms`, `s`, `m`, `h`, `d` or `w`");
            }
            let Some(millis) = scaled(&number.replace('_', ""), unit_millis(unit)?) else {
                refuse!("`{text}` is not a duration of whole milliseconds, such as `1.5s`");
            };
            total = total.saturating_add(millis);
            rest = tail.trim_start();
            if total > MAX_MILLIS {
                refuse!("`{text}` is longer than a century");
            }
            if rest.is_empty() {
                return Ok(Self::from_millis(total));
            }
        }
    }
}

fn unit_millis(unit: &str) -> Result<u64, ParseError> {
    if unit == "M" {
        refuse!(
            "`M` could mean minutes or months; write `min` for minutes, or `month` in a `quota`"
        );
    }
    let lower = unit.to_lowercase();
    if let Some((millis, _)) = UNITS.iter().find(|(_, names)| names.contains(&lower.as_str())) {
        return Ok(*millis);
    }
    if lower.parse::<super::Period>().is_ok() {
        refuse!(
            "months and years vary in length and belong to `quota`, as in `quota: 1000/month`; \
             here, write days, such as `30d`"
        );
    }
    match nearest(unit, UNITS.iter().map(|(_, names)| names[1]).chain(["month", "year"])) {
        Some(name) => refuse!("unknown unit of time `{unit}`; did you mean `{name}`?"),
        None => refuse!("unknown unit of time `{unit}`; use `ms`, `s`, `m`, `h`, `d` or `w`"),
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let total = self.0.as_millis();
        // Weeks are left out: `28d` reads better than `4w`.
        match UNITS[1..].iter().find(|(millis, _)| total.is_multiple_of((*millis).into())) {
            Some((millis, names)) if total > 0 => {
                write!(f, "{}{}", total / u128::from(*millis), names[0])
            }
            _ => f.write_str("0s"),
        }
    }
}

serde_as_text!(Span);
