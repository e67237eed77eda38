//! Reads the head of a response.

use std::io;
use std::mem::MaybeUninit;

use bytes::{Buf, Bytes};
use http::header::{CONNECTION, CONTENT_LENGTH, TRANSFER_ENCODING};
use http::{HeaderMap, HeaderName, HeaderValue, Method, Response, StatusCode};
use httparse::{Header, ParserConfig, Status};

use super::body::Framing;
use super::broken;

pub(super) const MOST_HEADERS: usize = 100;
/// So that adding the rate-limit headers moves nothing.
const ROOM_FOR_OURS: usize = 3;

pub(super) struct Head {
    pub(super) response: Response<()>,
    pub(super) framing: Framing,
    pub(super) keeps_alive: bool,
}

/// Takes a final response's head off `received`, with any interim ones, once it is all there.
pub(super) fn parse(received: &mut Bytes, method: &Method) -> io::Result<Option<Head>> {
    while !received.is_empty() {
        let mut lines = [const { MaybeUninit::uninit() }; MOST_HEADERS];
        let mut parsed = httparse::Response::new(&mut []);
        let status = ParserConfig::default()
            .allow_spaces_after_header_name_in_responses(true)
            .parse_response_with_uninit_headers(&mut parsed, received, &mut lines);
        let Status::Complete(length) = status.map_err(broken)? else { break };
        let status = StatusCode::from_u16(parsed.code.unwrap_or_default()).map_err(broken)?;
        let is_final = !status.is_informational() || status == StatusCode::SWITCHING_PROTOCOLS;
        let head = is_final.then(|| head(&parsed, status, received, method)).transpose()?;
        received.advance(length);
        if head.is_some() {
            return Ok(head);
        }
    }
    Ok(None)
}

/// One header, whose value shares the memory of `source`.
pub(super) fn field(line: &Header<'_>, source: &Bytes) -> io::Result<(HeaderName, HeaderValue)> {
    let name = HeaderName::from_bytes(line.name.as_bytes()).map_err(broken)?;
    Ok((name, HeaderValue::from_maybe_shared(source.slice_ref(line.value)).map_err(broken)?))
}

/// The body's length follows RFC 9112, section 6.3.
fn head(
    parsed: &httparse::Response<'_, '_>,
    status: StatusCode,
    source: &Bytes,
    method: &Method,
) -> io::Result<Head> {
    let mut headers = HeaderMap::with_capacity(parsed.headers.len() + ROOM_FOR_OURS);
    let (mut length, mut is_chunked, mut keeps_alive) = (None, false, parsed.version == Some(1));
    for line in &*parsed.headers {
        let (name, value) = field(line, source)?;
        if name == CONTENT_LENGTH {
            let stated = number(line.value).ok_or_else(|| broken("invalid Content-Length"))?;
            match length.replace(stated) {
                Some(earlier) if earlier == stated => continue,
                Some(_) => return Err(broken("conflicting Content-Length")),
                None => {}
            }
        } else if name == TRANSFER_ENCODING {
            // A response in any other coding is refused when it is relayed.
            is_chunked = true;
        } else if name == CONNECTION {
            let mut options = line.value.split(|byte| *byte == b',');
            keeps_alive &= !options.any(|it| it.trim_ascii().eq_ignore_ascii_case(b"close"));
        }
        headers.append(name, value);
    }
    let has_body = method != Method::HEAD && !matches!(status.as_u16(), 101 | 204 | 304);
    let framing = match length {
        _ if !has_body => Framing::ENDED,
        _ if is_chunked => Framing::ChunkSize,
        Some(length) => Framing::Length(length),
        None => Framing::UntilClose,
    };
    // A server that contradicts itself may send more than we read, into the next response.
    let is_contradictory = match status {
        StatusCode::NO_CONTENT => is_chunked || length.is_some_and(|length| length > 0),
        _ => is_chunked && length.is_some(),
    };
    let mut response = Response::new(());
    (*response.status_mut(), *response.headers_mut()) = (status, headers);
    Ok(Head { response, framing, keeps_alive: keeps_alive && !is_contradictory })
}

/// Digits alone: `parse` would also take a sign.
fn number(text: &[u8]) -> Option<u64> {
    text.first().filter(|first| first.is_ascii_digit())?;
    str::from_utf8(text).ok()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(method: Method, text: &str) -> io::Result<Option<(Framing, bool)>> {
        let mut received = Bytes::from(format!("HTTP/{text}\r\n\r\nbody"));
        let head = parse(&mut received, &method)?;
        assert_eq!(received, "body");
        Ok(head.map(|head| (head.framing, head.keeps_alive)))
    }

    #[test]
    fn finds_where_the_body_ends_and_whether_the_connection_lasts() {
        use Framing::{ChunkSize, Length, UntilClose};
        for (text, framing, keeps_alive) in [
            ("1.1 200 OK\r\nContent-Length: 4", Length(4), true),
            ("1.1 200\r\ncontent-length: 4\r\ncontent-length: 4 \r\nempty:", Length(4), true),
            ("1.1 200 OK\r\ncontent-length: 4\r\nconnection: x, Close", Length(4), false),
            ("1.0 200 OK\r\ncontent-length: 4", Length(4), false),
            ("1.1 103 Early\r\nlink: x\r\n\r\nHTTP/1.1 200 OK", UntilClose, true),
            ("1.1 200 OK\r\ntransfer-encoding: chunked", ChunkSize, true),
            ("1.1 200 OK\r\ncontent-length: 4\r\ntransfer-encoding: chunked", ChunkSize, false),
            ("1.1 304 Not Modified\r\ncontent-length: 4", Length(0), true),
            ("1.1 204 No Content\r\ncontent-length: 4", Length(0), false),
        ] {
            assert_eq!(read(Method::GET, text).unwrap(), Some((framing, keeps_alive)), "{text}");
        }
        let head = read(Method::HEAD, "1.1 200 OK\r\ncontent-length: 4").unwrap();
        assert_eq!(head, Some((Framing::ENDED, true)));
    }

    #[test]
    fn refuses_a_length_that_is_in_doubt() {
        for length in ["", "+4", "-1", "4, 4", "4\r\ncontent-length: 5", "18446744073709551616"] {
            let text = format!("1.1 200 OK\r\ncontent-length: {length}");
            assert!(read(Method::GET, &text).is_err(), "{length}");
        }
    }
}
