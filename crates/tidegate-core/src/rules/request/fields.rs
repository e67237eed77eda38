//! Values inside a query string or a header, whichever way they are spelt.

use std::borrow::Cow;

use percent_encoding::percent_decode;

/// Every value of the field `name` in a query string or a form.
///
/// Some backends ignore the case of the name, so we do too.
pub(in crate::rules) fn form<'a>(
    encoded: &'a [u8],
    name: &str,
) -> impl Iterator<Item = Cow<'a, [u8]>> {
    encoded.split(|&byte| byte == b'&').filter_map(move |pair| {
        let (field, value) = split_at_byte(pair, b'=');
        form_decoded(field).eq_ignore_ascii_case(name.as_bytes()).then(|| form_decoded(value))
    })
}

/// Unlike `form_urlencoded`, this keeps bytes that are not UTF-8, which could tell clients apart.
fn form_decoded(text: &[u8]) -> Cow<'_, [u8]> {
    if !text.contains(&b'+') {
        return percent_decode(text).into();
    }
    let spaced: Vec<u8> = text.iter().map(|&byte| if byte == b'+' { b' ' } else { byte }).collect();
    percent_decode(&spaced).collect()
}

/// Every value of the cookie `name` in one `Cookie` line.
pub(in crate::rules) fn cookies<'a>(
    line: &'a [u8],
    name: &str,
) -> impl Iterator<Item = Cow<'a, [u8]>> {
    parameters(line)
        .filter(move |(cookie, _)| *cookie == name.as_bytes())
        .map(|(_, value)| percent_decode(value).into())
}

/// The names and unquoted values in `a=1; b="2"`.
pub(super) fn parameters(line: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    line.split(|&byte| byte == b';').map(|pair| {
        let (name, value) = split_at_byte(pair, b'=');
        (name.trim_ascii(), unquoted(value.trim_ascii()))
    })
}

/// The token of `Authorization: Bearer TOKEN`.
pub(in crate::rules) fn bearer(line: &[u8]) -> Option<&[u8]> {
    let (scheme, token) = line.trim_ascii().split_at_checked(6)?;
    let is_bearer = scheme.eq_ignore_ascii_case(b"bearer") && token.first()?.is_ascii_whitespace();
    is_bearer.then(|| token.trim_ascii_start())
}

/// A host in lower case, without its port or a trailing dot.
pub(in crate::rules) fn host(authority: &[u8]) -> Cow<'_, [u8]> {
    let authority = authority.trim_ascii();
    let host = match authority.iter().rposition(|&byte| byte == b']') {
        Some(bracket) => &authority[..=bracket],
        None => split_at_byte(authority, b':').0,
    };
    lowercase(host.strip_suffix(b".").unwrap_or(host))
}

pub(in crate::rules) fn lowercase(text: &[u8]) -> Cow<'_, [u8]> {
    if text.iter().any(u8::is_ascii_uppercase) {
        text.to_ascii_lowercase().into()
    } else {
        text.into()
    }
}

pub(in crate::rules) fn uppercase(text: &[u8]) -> Cow<'_, [u8]> {
    if text.iter().any(u8::is_ascii_lowercase) {
        text.to_ascii_uppercase().into()
    } else {
        text.into()
    }
}

pub(super) fn unquoted(text: &[u8]) -> &[u8] {
    text.strip_prefix(b"\"").and_then(|text| text.strip_suffix(b"\"")).unwrap_or(text)
}

/// What comes before the first `separator`, and what comes after it.
pub(super) fn split_at_byte(text: &[u8], separator: u8) -> (&[u8], &[u8]) {
    match memchr::memchr(separator, text) {
        Some(at) => (&text[..at], &text[at + 1..]),
        None => (text, &[]),
    }
}
