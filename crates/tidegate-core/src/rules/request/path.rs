//! The ways in which backends read a path.

use std::borrow::Cow;

use percent_encoding::percent_decode;

use super::fields::split_at_byte;

/// A request's path, as it was sent and as backends may read it.
pub(in crate::rules) struct Path<'a> {
    /// As it was sent, without the query.
    pub(in crate::rules) raw: &'a [u8],
    /// As the most forgiving backend reads it. Its letter case is kept, for path parameters.
    pub(in crate::rules) normalised: Cow<'a, [u8]>,
    /// As a backend reads it that only decodes it, where that may differ: for such a backend
    /// `/users/a%2Fb` and `/users/..` are both a user.
    literal: Option<Cow<'a, [u8]>>,
}

impl<'a> Path<'a> {
    pub(in crate::rules) fn new(target: &'a [u8]) -> Self {
        let target = without_origin(target);
        let (length, is_plain) = scan(target);
        let raw = &target[..length];
        if !is_plain {
            return Self {
                raw,
                normalised: normalise(raw).into(),
                literal: Some(decode_segments(raw)),
            };
        }
        match raw {
            [trimmed @ .., b'/'] if !trimmed.is_empty() => {
                Self { raw, normalised: trimmed.into(), literal: Some(raw.into()) }
            }
            _ => Self { raw, normalised: raw.into(), literal: None },
        }
    }

    /// The readings that a `match` is tried on, so that no spelling escapes it.
    #[inline]
    pub(in crate::rules) fn readings(&self) -> impl Iterator<Item = &[u8]> {
        std::iter::once(&*self.normalised).chain(self.literal.as_deref())
    }
}

/// The query of a request target, without the `?`.
pub(in crate::rules) fn query(target: &[u8]) -> &[u8] {
    split_at_byte(split_at_byte(target, b'#').0, b'?').1
}

/// The segments of a path, leaving out the empty ones.
#[inline]
pub(in crate::rules) fn segments(path: &[u8]) -> impl Iterator<Item = &[u8]> + Clone {
    path.split(|&byte| byte == b'/').filter(|segment| !segment.is_empty())
}

/// Drops `http://host` from a target in absolute form.
fn without_origin(target: &[u8]) -> &[u8] {
    if target.starts_with(b"/") {
        return target;
    }
    match split_at_byte(target, b':') {
        (scheme, [b'/', b'/', rest @ ..]) if scheme.iter().all(u8::is_ascii_alphabetic) => {
            &rest[rest.iter().position(|byte| b"/?#".contains(byte)).unwrap_or(rest.len())..]
        }
        _ => target,
    }
}

/// The length of the path, and whether it is already normal but for a trailing slash.
fn scan(target: &[u8]) -> (usize, bool) {
    let mut is_plain = target.starts_with(b"/");
    let mut previous = 0;
    for (at, &byte) in target.iter().enumerate() {
        match byte {
            b'?' | b'#' => return (at, is_plain),
            b'%' | b'\\' | b';' => is_plain = false,
            b'/' | b'.' if previous == b'/' => is_plain = false,
            _ => {}
        }
        previous = byte;
    }
    (target.len(), is_plain)
}

/// Decodes once, reads `\` as `/`, drops `;parameters`, and resolves `.`, `..` and empty segments.
fn normalise(raw: &[u8]) -> Vec<u8> {
    let decoded = Cow::from(percent_decode(raw));
    let mut path = Vec::with_capacity(decoded.len() + 1);
    for segment in decoded.split(|byte| b"/\\".contains(byte)) {
        match split_at_byte(segment, b';').0 {
            b"" | b"." => {}
            b".." => path.truncate(memchr::memrchr(b'/', &path).unwrap_or(0)),
            name => {
                path.push(b'/');
                path.extend_from_slice(name);
            }
        }
    }
    if path.is_empty() {
        path.push(b'/');
    }
    path
}

/// Decodes everything but `%2F`, so that the segments stay as they were sent.
fn decode_segments(raw: &[u8]) -> Cow<'_, [u8]> {
    if !raw.contains(&b'%') {
        return raw.into();
    }
    let mut path = Vec::with_capacity(raw.len());
    for segment in raw.split(|&byte| byte == b'/') {
        for byte in percent_decode(segment) {
            match byte {
                b'/' => path.extend_from_slice(b"%2F"),
                byte => path.push(byte),
            }
        }
        path.push(b'/');
    }
    path.pop();
    path.into()
}
