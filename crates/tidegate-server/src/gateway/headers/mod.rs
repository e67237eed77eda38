//! What changes in a message's head as it passes through.

mod forwarded;
mod hop;

use http::header::{COOKIE, EXPECT, HOST, TE};
use http::request::Parts;
use http::{HeaderMap, HeaderName, HeaderValue, Method, Response, StatusCode, Version};
use hyper::upgrade::OnUpgrade;
use tidegate::config::serving::HostHeader;
use tidegate::rules::RuleOptions;

pub(super) use self::forwarded::Peer;
use super::failure::Failure;
use super::plan::Server;

const BAD_HOST: Failure = Failure::Malformed("a request needs exactly one valid Host");

/// Leaves one reading of a request, which rules and the upstream both get: one host, one framing
/// and no hop-by-hop headers. Gives the client's side of the tunnel if it asks for a WebSocket.
pub(super) fn accept(
    head: &mut Parts,
    options: &RuleOptions,
) -> Result<Option<OnUpgrade>, Failure> {
    if head.method == Method::CONNECT {
        return Err(Failure::Unsupported("this is not a forward proxy"));
    }
    if head.uri.path_and_query().is_none() {
        return Err(Failure::Malformed("the target is not a path"));
    }
    settle_host(head)?;
    let headers = &mut head.headers;
    if forwarded::is_looping(headers) {
        return Err(Failure::Loop);
    }
    // Or a client could have what a proxy before us says of it removed.
    let wishes = hop::strip(headers, |name| forwarded::is_set_by_proxies(name, options))?;
    // hyper tells the client to continue when its body is first asked for.
    headers.remove(EXPECT);
    if wishes.trailers {
        headers.insert(TE, HeaderValue::from_static("trailers"));
    }
    if head.version == Version::HTTP_2 {
        join_lines(headers, &COOKIE, b"; ");
    }
    // No other protocol is relayed: in a tunnel of `h2c`, requests would pass uncounted.
    if wishes.websocket && head.method == Method::GET && head.version == Version::HTTP_11 {
        hop::ask_for_websocket(headers);
        return Ok(head.extensions.remove());
    }
    Ok(None)
}

/// Gives `write` the headers that `server` gets.
pub(super) fn for_each_outgoing(
    head: &Parts,
    server: &Server,
    mut write: impl FnMut(&HeaderName, &HeaderValue),
) {
    let keeps_host = server.host == HostHeader::Client
        && (head.version != Version::HTTP_10 || head.headers.contains_key(HOST));
    if !keeps_host {
        write(&HOST, &server.authority);
    }
    for (name, value) in &head.headers {
        if keeps_host || name != HOST {
            write(name, value);
        } else if !head.headers.contains_key(&forwarded::HOST) {
            write(&forwarded::HOST, value);
        }
    }
}

/// Readies an upstream's response for the client. A 101 passes only if both want a WebSocket.
pub(super) fn relay<B>(response: &mut Response<B>, wants_websocket: bool) -> Result<(), Failure> {
    let wishes = hop::strip(response.headers_mut(), |_| false).map_err(|_| Failure::BadAnswer)?;
    *response.version_mut() = Version::HTTP_11;
    if response.status() == StatusCode::SWITCHING_PROTOCOLS {
        if !(wants_websocket && wishes.websocket) {
            return Err(Failure::BadAnswer);
        }
        hop::ask_for_websocket(response.headers_mut());
    }
    Ok(())
}

/// The target's authority, as in HTTP/2 and in an absolute URL, wins over `Host`.
fn settle_host(head: &mut Parts) -> Result<(), Failure> {
    if let Some(authority) = head.uri.authority() {
        head.headers.insert(HOST, authority.as_str().try_into().map_err(|_| BAD_HOST)?);
    }
    let mut lines = head.headers.get_all(HOST).into_iter().map(HeaderValue::as_bytes);
    let is_valid = match (lines.next(), lines.next()) {
        (Some(host), None) => !host.is_empty() && host.iter().all(is_in_hosts),
        (None, _) => head.version == Version::HTTP_10,
        (Some(_), Some(_)) => false,
    };
    if is_valid { Ok(()) } else { Err(BAD_HOST) }
}

/// Leaves out what could make a parser see a user name, a path or a second host.
fn is_in_hosts(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'.' | b':' | b'-' | b'_' | b'[' | b']' | b'~')
}

/// Many servers read only one line of a header.
fn join_lines(headers: &mut HeaderMap, name: &HeaderName, separator: &[u8]) {
    let lines = || headers.get_all(name).into_iter().map(HeaderValue::as_bytes);
    if lines().nth(1).is_some()
        && let Ok(joined) = lines().collect::<Vec<_>>().join(separator).try_into()
    {
        headers.insert(name, joined);
    }
}
