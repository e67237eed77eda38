//! The request headers by which the application learns that a client is over a limit.

use http::{HeaderMap, HeaderName, HeaderValue};
use percent_encoding::{AsciiSet, CONTROLS, PercentEncode, utf8_percent_encode};

use super::names::{FLAGGED, OVERAGE};
use crate::{Decision, Verdict};

/// Sets [`FLAGGED`] and [`OVERAGE`] as the decision says, and removes any that the client sent.
#[inline]
pub fn mark_request(decision: &Decision, headers: &mut HeaderMap) {
    remove_marks(headers);
    for_each_mark(decision, |name, rules| {
        headers.extend(HeaderValue::from_bytes(rules).map(|rules| (name.clone(), rules)));
    });
}

#[inline]
pub(super) fn remove_marks(headers: &mut HeaderMap) {
    if headers.keys().any(is_mark) {
        let forged: Vec<_> = headers.keys().filter(|name| is_mark(name)).cloned().collect();
        for name in forged {
            headers.remove(name);
        }
    }
}

/// Gives `write` the headers that [`mark_request`] sets. Each is a list of rule names.
#[inline]
pub fn for_each_mark(decision: &Decision, mut write: impl FnMut(&HeaderName, &[u8])) {
    let mut flagged = decision.flagged();
    if let Some(first) = flagged.next() {
        write(&FLAGGED, list(first, flagged).as_bytes());
    }
    let mut overage = decision.overage();
    if let Some(first) = overage.next() {
        write(&OVERAGE, list(first, overage).as_bytes());
    }
}

/// A rule's name, fit for a header and for a list or a quoted string in one.
pub(super) fn printable(name: &str) -> PercentEncode<'_> {
    const ESCAPED: &AsciiSet = &CONTROLS.add(b'"').add(b'\\').add(b',').add(b';').add(b'%');
    utf8_percent_encode(name, ESCAPED)
}

fn list<'a>(first: &Verdict, rest: impl Iterator<Item = &'a Verdict>) -> String {
    let rest = rest.flat_map(|verdict| [", "].into_iter().chain(printable(&verdict.rule.name)));
    printable(&first.rule.name).chain(rest).collect()
}

/// CGI and the frameworks that follow it read `_` in a header's name as `-`.
#[inline]
fn is_mark(name: &HeaderName) -> bool {
    let name = name.as_str();
    [&FLAGGED, &OVERAGE].map(HeaderName::as_str).iter().any(|mark| {
        let dashed = name.bytes().map(|byte| if byte == b'_' { b'-' } else { byte });
        name.len() == mark.len() && dashed.eq(mark.bytes())
    })
}
