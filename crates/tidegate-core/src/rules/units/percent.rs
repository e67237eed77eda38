//! Percentages: `5%`, `0.5%`, `0`.

use std::fmt;
use std::str::FromStr;

use super::{decimal, scaled};
use crate::rules::de::serde_as_text;
use crate::rules::parse::{ParseError, refuse};

/// A percentage with up to two decimals.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Percent {
    hundredths: u32,
}

impl Percent {
    /// Nothing.
    pub const ZERO: Self = Self::new(0);

    /// A hundredfold, which keeps a share of the largest count within 53 bits.
    const MAX: Self = Self::new(10_000);

    /// A whole percentage, capped at 10,000.
    pub const fn new(percent: u16) -> Self {
        Self { hundredths: if percent > 10_000 { 10_000 } else { percent as u32 } * 100 }
    }

    /// This share of `whole`, rounded down.
    pub const fn of(self, whole: u64) -> u64 {
        let hundredths = self.hundredths as u64;
        (whole / 10_000)
            .saturating_mul(hundredths)
            .saturating_add(whole % 10_000 * hundredths / 10_000)
    }

    /// Whether this is 0%.
    pub const fn is_zero(self) -> bool {
        self.hundredths == 0
    }
}

impl FromStr for Percent {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let text = text.trim();
        let number = text.strip_suffix('%');
        match scaled(number.unwrap_or(text).trim_end(), 100) {
            Some(0) => Ok(Self::ZERO),
            Some(_) if number.is_none() => {
                refuse!(
                    "`{text}` could be a fraction or a percentage; write it with `%`, like `5%`"
                )
            }
            Some(hundredths) if hundredths <= Self::MAX.hundredths.into() => {
                Ok(Self { hundredths: hundredths as u32 })
            }
            _ => refuse!(
                "`{text}` is not a percentage from `0%` to `10000%`, such as `5%` or `0.25%`"
            ),
        }
    }
}

impl fmt::Display for Percent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}%", decimal(self.hundredths.into(), 2))
    }
}

serde_as_text!(Percent);
