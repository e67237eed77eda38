//! What one attribute is compared with.

use std::fmt;
use std::mem::discriminant;

use regex::bytes::{Regex, RegexBuilder};

use super::{Route, glob};
use crate::rules::parse::{ParseError, refuse};
use crate::rules::request::fields;
use crate::rules::{Attribute, Cidrs, Source};

/// Room for a thousand alternatives, and little enough for a thousand rules to have one each.
const MAX_COMPILED_REGEX: usize = 1 << 20;

#[derive(Debug, Clone)]
pub(in crate::rules) enum Pattern {
    Exact(String),
    Glob(String),
    Regex(Regex),
    Route(Route),
    Networks(Cidrs),
    Present(bool),
}

impl Pattern {
    /// Reads a value, a glob, a path or a network, in the form that `attribute`'s values take.
    pub(super) fn parse(attribute: &Attribute, text: &str) -> Result<Self, ParseError> {
        let text = match attribute.source() {
            _ if text.is_empty() => {
                refuse!("an empty value counts as missing; write `{{ present: false }}`")
            }
            Source::Ip => return text.parse().map(Self::Networks),
            Source::Path => return text.parse().map(Self::Route),
            Source::Method if text.contains([',', '|', ' ']) => {
                refuse!("`{text}` is not a method; write several as a list, like `[GET, POST]`")
            }
            Source::Method => text.to_ascii_uppercase(),
            Source::Host => {
                let host = fields::host(text.as_bytes());
                if host.len() < text.trim_end_matches('.').len() || text.contains('/') {
                    refuse!(
                        "a host is matched without scheme, port or path; write it like `api.example.com`"
                    );
                }
                String::from_utf8_lossy(&host).into_owned()
            }
            _ => text.to_owned(),
        };
        Ok(if text.contains(['*', '?']) { Self::Glob(text) } else { Self::Exact(text) })
    }

    pub(super) fn regex(attribute: &Attribute, text: &str) -> Result<Self, ParseError> {
        let any_case = matches!(attribute.source(), Source::Path | Source::Host | Source::Method);
        // Without Unicode, `.` matches any byte, so that invalid UTF-8 is no way out of a rule.
        let built = RegexBuilder::new(text)
            .case_insensitive(any_case)
            .unicode(false)
            .dot_matches_new_line(true)
            .size_limit(MAX_COMPILED_REGEX)
            .build();
        built.map(Self::Regex).or_else(|error| {
            let error = error.to_string();
            let reason = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
            refuse!("`{text}` is not a regular expression: {reason}")
        })
    }

    /// Whether a value that is there, and not empty, fits.
    #[inline]
    pub(in crate::rules) fn fits(&self, value: &[u8]) -> bool {
        match self {
            Self::Exact(text) => text.as_bytes() == value,
            Self::Glob(pattern) => glob::fits(pattern.as_bytes(), value, <[u8]>::eq),
            Self::Regex(regex) => regex.is_match(value),
            Self::Route(route) => route.fits(value),
            Self::Networks(_) => false,
            Self::Present(present) => *present,
        }
    }

    /// Like [`Self::fits`], but a path must be spelt as the pattern spells it.
    pub(in crate::rules) fn fits_verbatim(&self, value: &[u8]) -> bool {
        match self {
            Self::Route(route) => route.fits_verbatim(value),
            _ => self.fits(value),
        }
    }
}

impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        discriminant(self) == discriminant(other) && self.to_string() == other.to_string()
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exact(text) | Self::Glob(text) => f.write_str(text),
            Self::Regex(regex) => write!(f, "regex {regex}"),
            Self::Route(route) => f.write_str(&route.text),
            Self::Networks(networks) => write!(f, "in {networks}"),
            Self::Present(true) => f.write_str("present"),
            Self::Present(false) => f.write_str("missing"),
        }
    }
}
