//! What changes in a message's head as it passes through.

mod forwarded;
mod hop;

use http::header::{COOKIE, EXPECT, HOST, TE, TRANSFER_ENCODING};
use http::request::Parts;
use http::uri::{PathAndQuery, Scheme};
use http::{
    HeaderMap, HeaderName, HeaderValue, Method, Request, Response, StatusCode, Uri, Version,
};
use http_body::Body;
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

/// The request for `server`. `head` stays whole, for a retry or an error.
pub(super) fn for_upstream<B: Body>(
    head: &Parts,
    server: &Server,
    version: Version,
    body: B,
) -> Result<Request<B>, Failure> {
    let mut headers = head.headers.clone();
    if server.host == HostHeader::Upstream || !headers.contains_key(HOST) {
        let own = server.url.authority().as_str().try_into().map_err(|_| BAD_HOST)?;
        if let Some(original) = headers.insert(HOST, own) {
            headers.entry(&forwarded::HOST).or_insert(original);
        }
    }
    let mut uri = http::uri::Parts::default();
    uri.path_and_query = head.uri.path_and_query().map(with_path);
    if version == Version::HTTP_2 {
        uri.scheme = Some(if server.url.is_tls() { Scheme::HTTPS } else { Scheme::HTTP });
        uri.authority = headers.remove(HOST).and_then(|host| host.as_bytes().try_into().ok());
    } else if body.size_hint().exact().is_none() {
        // Without this, hyper would take it that a GET has no body.
        headers.insert(TRANSFER_ENCODING, HeaderValue::from_static("chunked"));
    }
    let mut request = Request::new(body);
    *request.method_mut() = head.method.clone();
    *request.uri_mut() = Uri::from_parts(uri).map_err(|_| BAD_HOST)?;
    *request.version_mut() = version;
    *request.headers_mut() = headers;
    Ok(request)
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

/// An absolute URL may have a query and no path.
fn with_path(target: &PathAndQuery) -> PathAndQuery {
    let rooted = target.as_str().starts_with('?').then(|| target.to_string().try_into().ok());
    rooted.flatten().unwrap_or_else(|| target.clone())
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
