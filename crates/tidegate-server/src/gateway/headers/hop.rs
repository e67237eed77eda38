//! The headers that concern one connection, and must not pass to the next.

use http::header::{CONNECTION, CONTENT_LENGTH, HOST, TE, TRANSFER_ENCODING, UPGRADE};
use http::{HeaderMap, HeaderName, HeaderValue};
use smallvec::SmallVec;

use crate::gateway::failure::Failure;

const WEBSOCKET: &str = "websocket";

/// What the removed headers asked of this hop.
#[derive(Default)]
pub(super) struct Wishes {
    pub(super) websocket: bool,
    pub(super) trailers: bool,
}

/// Removes the hop-by-hop headers, and those that `Connection` names unless `is_kept`.
pub(super) fn strip(
    headers: &mut HeaderMap,
    is_kept: impl Fn(&HeaderName) -> bool,
) -> Result<Wishes, Failure> {
    // Comparing the few names that a message has is quicker than looking up all that it might.
    let mut names: SmallVec<[_; 4]> = headers.keys().filter(|it| is_hop(it)).cloned().collect();
    if names.is_empty() {
        return Ok(Wishes::default());
    }
    if names.contains(&TRANSFER_ENCODING) {
        if !tokens(headers, &TRANSFER_ENCODING).map(|it| is(it, "chunked")).eq([true]) {
            return Err(Failure::Unsupported("the only transfer coding supported is `chunked`"));
        }
        // Each side gets a framing of our own, so no two can disagree on where a body ends.
        names.push(CONTENT_LENGTH);
    }
    let has = |name, token| names.contains(name) && tokens(headers, name).any(|it| is(it, token));
    let (connection, upgrade, te) = (CONNECTION, UPGRADE, TE);
    let wishes = Wishes {
        websocket: has(&upgrade, WEBSOCKET) && has(&connection, "upgrade"),
        trailers: has(&te, "trailers"),
    };
    let named = tokens(headers, &CONNECTION).filter(|token| !is(token, "keep-alive"));
    let named = named.filter_map(|token| HeaderName::from_bytes(token).ok());
    names.extend(named.filter(|name| name != HOST && !is_kept(name)));
    for name in names {
        headers.remove(name);
    }
    Ok(wishes)
}

pub(super) fn ask_for_websocket(headers: &mut HeaderMap) {
    headers.insert(CONNECTION, HeaderValue::from_static("upgrade"));
    headers.insert(UPGRADE, HeaderValue::from_static(WEBSOCKET));
}

/// The items of a comma-separated list, over all its lines.
pub(super) fn tokens<'a>(
    headers: &'a HeaderMap,
    name: &HeaderName,
) -> impl Iterator<Item = &'a [u8]> + use<'a> {
    let lines = headers.get_all(name).into_iter();
    lines.flat_map(|line| line.as_bytes().split(|byte| *byte == b',')).map(<[u8]>::trim_ascii)
}

fn is(token: &[u8], word: &str) -> bool {
    token.eq_ignore_ascii_case(word.as_bytes())
}

fn is_hop(name: &HeaderName) -> bool {
    matches!(
        name.as_str(),
        "connection"
            | "keep-alive"
            | "te"
            | "transfer-encoding"
            | "upgrade"
            | "proxy-authenticate"
            | "proxy-authorization"
            | "proxy-connection"
    )
}
