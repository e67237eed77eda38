//! Rates: `100/minute`, `100 per minute`, `5/15m`, `10k/hour`.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use super::{Count, Span};
use crate::rules::de::serde_as_text;
use crate::rules::parse::{ParseError, refuse};

/// So many units in a window of time.
///
/// ```
/// use tidegate_core::rules::Rate;
///
/// assert_eq!("1,000 per minute".parse(), Ok(Rate::per_minute(1000)));
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Rate {
    count: u64,
    window: Duration,
}

impl Rate {
    /// The longest window: a leap year.
    pub const MAX_WINDOW: Duration = Duration::from_secs(366 * 86_400);

    /// `count` units, at most 10^12, in a window of 1 ms to a year.
    pub fn new(count: u64, window: Duration) -> Result<Self, ParseError> {
        if count > Count::MAX {
            refuse!("{count} is more than the largest count, 1,000,000,000,000");
        }
        let is_whole = window.subsec_nanos().is_multiple_of(1_000_000);
        if window.is_zero() || !is_whole || window > Self::MAX_WINDOW {
            refuse!("a window is a whole number of milliseconds, from `1ms` to `366d`");
        }
        Ok(Self { count, window })
    }

    /// `count` units a second.
    pub const fn per_second(count: u32) -> Self {
        Self { count: count as u64, window: Duration::from_secs(1) }
    }

    /// `count` units a minute.
    pub const fn per_minute(count: u32) -> Self {
        Self { count: count as u64, window: Duration::from_secs(60) }
    }

    /// `count` units an hour.
    pub const fn per_hour(count: u32) -> Self {
        Self { count: count as u64, window: Duration::from_secs(3600) }
    }

    /// The units allowed in one window.
    pub const fn count(self) -> u64 {
        self.count
    }

    /// The length of the window.
    pub const fn window(self) -> Duration {
        self.window
    }
}

/// Splits `100 requests per minute` into its count and the text of its window.
pub(in crate::rules) fn split_rate(text: &str) -> Result<(u64, &str), ParseError> {
    let text = text.trim();
    let lower = text.to_ascii_lowercase();
    let around = |separator: &str| {
        lower.find(separator).map(|at| (&lower[..at], text[at + separator.len()..].trim()))
    };
    let abbreviated = |(suffix, unit)| Some((lower.strip_suffix(suffix)?, unit));
    let parts = ["/", " per ", " every "]
        .into_iter()
        .find_map(around)
        .or_else(|| [("rps", "s"), ("rpm", "m")].into_iter().find_map(abbreviated));
    let Some((count, window)) =
        parts.filter(|(count, window)| !count.is_empty() && !window.is_empty())
    else {
        refuse!("`{text}` is not a rate; write a count and a time, like `100/minute` or `5/15m`");
    };
    let count = count.trim_end();
    let nouns = ["requests", "request", "reqs", "req", "r", "tokens"];
    let count = nouns.iter().find_map(|noun| count.strip_suffix(noun)).unwrap_or(count);
    Ok((count.parse::<Count>()?.0, window))
}

impl FromStr for Rate {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let (count, window) = split_rate(text)?;
        let one = if window.starts_with(char::is_alphabetic) { "1" } else { "" };
        Self::new(count, format!("{one}{window}").parse::<Span>()?.0)
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let window = Span(self.window);
        match window.unit_name() {
            Some(unit) => write!(f, "{}/{unit}", self.count),
            None => write!(f, "{}/{window}", self.count),
        }
    }
}

serde_as_text!(Rate);
