//! Counts: `1000`, `1_000`, `1,000`, `10k`, `1.5M`.

use std::fmt;
use std::str::FromStr;

use super::{scaled, split_number};
use crate::rules::de::serde_as_text;
use crate::rules::parse::{ParseError, refuse};

/// A whole number of units, up to [`Count::MAX`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Count(pub u64);

impl Count {
    /// The largest count. Arithmetic on it stays exact in the 53 bits of a Lua number.
    pub const MAX: u64 = 1_000_000_000_000;
}

impl FromStr for Count {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let text = text.trim();
        let (number, suffix) = split_number(text);
        let scale = match suffix.to_ascii_lowercase().as_str() {
            "" => 1,
            "k" | "thousand" => 1_000,
            "m" | "million" => 1_000_000,
            "b" | "g" | "billion" => 1_000_000_000,
            "t" | "trillion" => 1_000_000_000_000,
            _ => refuse!("`{text}` is not a count; write it like `100`, `1,000` or `10k`"),
        };
        let digits = without_separators(number)?;
        if let Some((whole, fraction)) = digits.split_once('.')
            && (scale, fraction.len()) == (1, 3)
            && whole != "0"
        {
            refuse!(
                "`{text}` could be a fraction or thousands; write `{whole}{fraction}` for thousands"
            );
        }
        match scaled(&digits, scale) {
            Some(count) if count <= Self::MAX => Ok(Self(count)),
            None if digits.is_empty() || !digits.bytes().all(|byte| byte.is_ascii_digit()) => {
                refuse!("`{text}` is not a whole number of 0 or more; write it like `100` or `10k`")
            }
            _ => refuse!("`{text}` is more than the largest count, 1,000,000,000,000"),
        }
    }
}

/// Drops digit separators. Commas, spaces and apostrophes must set off thousands, since `1,5`
/// means one and a half in much of the world.
fn without_separators(number: &str) -> Result<String, ParseError> {
    let mut groups = number.split([',', ' ', '\'', '\u{a0}', '\u{202f}']);
    let mut digits = groups.next().unwrap_or_default().to_owned();
    for group in groups {
        if group.split('.').next().is_some_and(|whole| whole.len() != 3) {
            refuse!(
                "`{number}` is ambiguous: a separator must set off three digits, as in `1,500`"
            );
        }
        digits.push_str(group);
    }
    Ok(digits.replace('_', ""))
}

impl fmt::Display for Count {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

serde_as_text!(Count);
