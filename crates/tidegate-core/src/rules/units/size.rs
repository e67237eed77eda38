//! Sizes in bytes: `4096`, `64KiB`, `1 MB`.

use std::fmt;
use std::str::FromStr;

use super::{scaled, split_number};
use crate::rules::de::serde_as_text;
use crate::rules::parse::{ParseError, refuse};

/// A number of bytes. `kB`, `MB` and `GB` are decimal; `KiB` or `k`, and so on, are binary.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Size(pub usize);

impl FromStr for Size {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let (number, unit) = split_number(text);
        let scale = match unit.to_ascii_lowercase().as_str() {
            "" | "b" | "bytes" => Some(1),
            "kb" => Some(1_000),
            "mb" => Some(1_000_000),
            "gb" => Some(1_000_000_000),
            "k" | "ki" | "kib" => Some(1 << 10),
            "m" | "mi" | "mib" => Some(1 << 20),
            "g" | "gi" | "gib" => Some(1 << 30),
            _ => None,
        };
        match scale.and_then(|scale| scaled(&number.replace('_', ""), scale)?.try_into().ok()) {
            Some(bytes) => Ok(Self(bytes)),
            None => refuse!("`{text}` is not a size; write it like `4096`, `64KiB` or `1MiB`"),
        }
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let units = [(30, "GiB"), (20, "MiB"), (10, "KiB")];
        match units.iter().find(|(shift, _)| self.0 > 0 && self.0.trailing_zeros() >= *shift) {
            Some((shift, unit)) => write!(f, "{}{unit}", self.0 >> shift),
            None => write!(f, "{} bytes", self.0),
        }
    }
}

serde_as_text!(Size);
