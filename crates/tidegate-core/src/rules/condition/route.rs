//! Path patterns: `/v1/**`, `/users/{id}/posts`, `/files/*.json`.

use std::borrow::Cow;
use std::str::FromStr;

use percent_encoding::percent_decode_str;

use super::glob;
use crate::rules::parse::{ParseError, refuse};
use crate::rules::request::path::segments;

/// A pattern for a path.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(in crate::rules) struct Route {
    pub(super) text: String,
    /// To compare with a normalised path.
    pub(in crate::rules) segments: Vec<Segment>,
    /// To compare with a path as it was sent.
    verbatim: Vec<Segment>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(in crate::rules) enum Segment {
    Literal(Box<[u8]>),
    Glob(Box<[u8]>),
    Param {
        prefix: Box<[u8]>,
        name: Box<str>,
        suffix: Box<[u8]>,
    },
    /// `**`: any number of segments, or none.
    Any,
}

impl Route {
    /// Whether a normalised path fits, in any letter case.
    #[inline]
    pub(in crate::rules) fn fits(&self, path: &[u8]) -> bool {
        glob::wildcard(&self.segments, segments(path), Segment::is_any, |segment, text| {
            segment.fit(text, <[u8]>::eq_ignore_ascii_case).is_some()
        })
    }

    /// Whether a path fits byte for byte.
    pub(in crate::rules) fn fits_verbatim(&self, path: &[u8]) -> bool {
        let texts = path.split(|&byte| byte == b'/');
        glob::wildcard(&self.verbatim, texts, Segment::is_any, |segment, text| {
            segment.fit(text, <[u8]>::eq).is_some()
        })
    }

    /// The value of `{wanted}`, if the path fits.
    pub(in crate::rules) fn capture<'p>(&self, path: &'p [u8], wanted: &str) -> Option<&'p [u8]> {
        let mut captured = None;
        let fits =
            glob::wildcard(&self.segments, segments(path), Segment::is_any, |segment, text| {
                let value = segment.fit(text, <[u8]>::eq_ignore_ascii_case);
                if segment.param() == Some(wanted) {
                    captured = value;
                }
                value.is_some()
            });
        captured.filter(|_| fits)
    }

    pub(in crate::rules) fn params(&self) -> impl Iterator<Item = &str> {
        self.segments.iter().filter_map(Segment::param)
    }
}

impl Segment {
    fn is_any(&self) -> bool {
        matches!(self, Self::Any)
    }

    fn param(&self) -> Option<&str> {
        match self {
            Self::Param { name, .. } => Some(name),
            _ => None,
        }
    }

    /// If `text` fits, the part of it that a parameter takes.
    #[inline]
    pub(in crate::rules) fn fit<'t>(
        &self,
        text: &'t [u8],
        same: impl Fn(&[u8], &[u8]) -> bool,
    ) -> Option<&'t [u8]> {
        match self {
            Self::Literal(literal) => same(literal, text).then_some(text),
            Self::Glob(pattern) => glob::fits(pattern, text, same).then_some(text),
            Self::Param { prefix, suffix, .. } => {
                let (before, rest) = text.split_at_checked(prefix.len())?;
                let (value, after) = rest.split_at(rest.len().checked_sub(suffix.len())?);
                (!value.is_empty() && same(before, prefix) && same(after, suffix)).then_some(value)
            }
            Self::Any => Some(text),
        }
    }

    fn parse(text: &str, bytes: fn(&str) -> Cow<'_, [u8]>) -> Result<Self, ParseError> {
        if let Some(name) = text.strip_prefix(':') {
            refuse!("write the path parameter `{text}` as `{{{name}}}`");
        }
        if text.contains(['{', '}']) {
            let parts = text
                .split_once('{')
                .and_then(|(prefix, rest)| Some((prefix, rest.split_once('}')?)));
            let is_name = |name: &str| {
                !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "_-".contains(c))
            };
            return match parts {
                Some((prefix, (name, suffix)))
                    if is_name(name) && ![prefix, suffix].concat().contains(['{', '}', '*']) =>
                {
                    Ok(Self::Param {
                        prefix: bytes(prefix).into(),
                        name: name.into(),
                        suffix: bytes(suffix).into(),
                    })
                }
                _ => refuse!(
                    "`{text}` is not a path parameter such as `{{id}}`; for alternatives, give a list of paths"
                ),
            };
        }
        match text {
            "**" => Ok(Self::Any),
            "." | ".." => refuse!("`{text}` is resolved before paths are matched; leave it out"),
            _ if text.contains("**") => {
                refuse!("`**` stands for whole segments, as in `/v1/**`; within `{text}`, use `*`")
            }
            _ if text.contains('*') => Ok(Self::Glob(bytes(text).into())),
            _ => Ok(Self::Literal(bytes(text).into())),
        }
    }
}

impl FromStr for Route {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        if text.starts_with('^') || text.contains('\\') {
            refuse!(
                "`{text}` looks like a regular expression; write it as `{{ regex: '{text}' }}`"
            );
        }
        if text.contains(['?', '#', ';']) {
            refuse!(
                "a path is matched without `?`, `#` or `;` and what follows; match a query with `query.NAME`"
            );
        }
        if text.starts_with('*') && !text.starts_with("**") {
            refuse!("`*` stays within one segment; for any depth, write `/**/{text}`");
        }
        if !text.starts_with(['/', '*']) {
            refuse!("a path starts with `/`, as in `/v1/**`");
        }
        let verbatim =
            text.split('/').map(|segment| Segment::parse(segment, |text| text.as_bytes().into()));
        let decoded = (text.split('/').filter(|segment| !segment.is_empty()))
            .map(|segment| Segment::parse(segment, |text| percent_decode_str(text).into()));
        Ok(Self {
            text: text.to_owned(),
            segments: decoded.collect::<Result<_, _>>()?,
            verbatim: verbatim.collect::<Result<_, _>>()?,
        })
    }
}
