//! Fields of a JSON, form or multipart body.

use std::borrow::Cow;
use std::fmt;

use memchr::memmem;
use serde::de::{Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::fields::{form, parameters};

/// Finds every value of the field `name`.
///
/// Backends often ignore `Content-Type`, so a body that looks like JSON is read as JSON whatever
/// it claims to be. If it claims to be a form it is read as that too.
pub(in crate::rules) fn each_field<'a>(
    body: &'a [u8],
    content_type: &[u8],
    name: &str,
    found: &mut dyn FnMut(Cow<'a, [u8]>),
) {
    let mut parameters = parameters(content_type);
    let media_type = parameters.next().map_or(&b""[..], |(media_type, _)| media_type);
    let text = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body).trim_ascii_start();
    let is_json = text.starts_with(b"{");
    if is_json {
        json_field(text, name, found);
    }
    if media_type.eq_ignore_ascii_case(b"multipart/form-data") {
        if let Some((_, boundary)) =
            parameters.find(|(name, _)| name.eq_ignore_ascii_case(b"boundary"))
        {
            parts(body, boundary)
                .filter_map(|part| part_value(part, name))
                .map(Cow::from)
                .for_each(found);
        }
    } else if !is_json || media_type.eq_ignore_ascii_case(b"application/x-www-form-urlencoded") {
        form(body, name).for_each(found);
    }
}

/// Whether this is a JSON object in UTF-16 or UTF-32, which Python and Java read unasked.
pub(in crate::rules) fn is_wide_json(body: &[u8]) -> bool {
    let is_padding = |byte: &&u8| matches!(byte, 0 | 0xfe | 0xff) || byte.is_ascii_whitespace();
    body.iter().take(4).any(|&byte| byte == 0)
        && body.iter().find(|b| !is_padding(b)) == Some(&b'{')
}

/// Finds `path`, a name or names joined by dots, in a JSON object.
fn json_field<'a>(object: &'a [u8], path: &str, found: &mut dyn FnMut(Cow<'a, [u8]>)) {
    // What was found before a syntax error counts: a lenient backend may accept the body.
    let _ = serde_json::Deserializer::from_slice(object).deserialize_map(Search { path, found });
}

struct Search<'s, 'a> {
    path: &'s str,
    found: &'s mut dyn FnMut(Cow<'a, [u8]>),
}

impl<'a> Visitor<'a> for Search<'_, 'a> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut object: A) -> Result<(), A::Error> {
        while let Some(name) = object.next_key::<&RawValue>()? {
            let name = json_text(name.get());
            // Go and .NET match names in any case, so `USERNAME` may be the one that counts.
            let rest = match self.path.split_at_checked(name.len()) {
                Some((head, rest)) if head.as_bytes().eq_ignore_ascii_case(&name) => Some(rest),
                _ => None,
            };
            if rest == Some("") {
                let value = object.next_value::<&RawValue>()?.get();
                if value != "null" && !value.starts_with(['{', '[']) {
                    (self.found)(json_text(value));
                }
            } else if let Some(inner) = rest.and_then(|rest| rest.strip_prefix('.')) {
                json_field(object.next_value::<&RawValue>()?.get().as_bytes(), inner, self.found);
            } else {
                object.next_value::<IgnoredAny>()?;
            }
        }
        Ok(())
    }
}

/// The text of a JSON scalar. `7`, `7.0` and `0.7e1` are one value.
fn json_text(scalar: &str) -> Cow<'_, [u8]> {
    let decoded = match scalar.strip_prefix('"').and_then(|text| text.strip_suffix('"')) {
        Some(text) if !text.contains('\\') => return text.as_bytes().into(),
        Some(_) => serde_json::from_str::<String>(scalar).ok(),
        None if scalar.contains(['.', 'e', 'E']) => {
            scalar.parse::<f64>().ok().map(|n| n.to_string())
        }
        None => None,
    };
    decoded.map_or(scalar.as_bytes().into(), |text| text.into_bytes().into())
}

/// What lies between the delimiters of a multipart body.
fn parts<'a>(body: &'a [u8], boundary: &[u8]) -> impl Iterator<Item = &'a [u8]> {
    let delimiter = [b"\r\n--", boundary].concat();
    let mut rest = memmem::find(body, &delimiter[2..]).map(|at| &body[at + delimiter.len() - 2..]);
    let finder = memmem::Finder::new(&delimiter).into_owned();
    std::iter::from_fn(move || {
        let (part, tail) = rest?.split_at(finder.find(rest?)?);
        rest = Some(&tail[delimiter.len()..]);
        Some(part)
    })
}

/// The content of a part, if it is the form field `name`.
fn part_value<'a>(part: &'a [u8], name: &str) -> Option<&'a [u8]> {
    let (head, content) = part.split_at(memmem::find(part, b"\r\n\r\n")?);
    let is_field =
        head.split(|&byte| byte == b'\n').flat_map(parameters).any(|(parameter, value)| {
            parameter.eq_ignore_ascii_case(b"name") && value.eq_ignore_ascii_case(name.as_bytes())
        });
    is_field.then_some(&content[4..])
}
