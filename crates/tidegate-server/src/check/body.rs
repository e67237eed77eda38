//! The bodies of calls and of their answers.

use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Poll, ready};

use bytes::{Bytes, BytesMut};
use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderValue, Response, StatusCode};
use http_body::Body;
use serde::Deserialize;

use super::{Caller, Problem};
use crate::serve::Stall;

/// A full batch with a kilobyte for each check.
pub(crate) const MAX_BODY_BYTES: usize = 1 << 20;

impl Caller {
    /// The whole body. One that comes in one piece, as nearly all do, is not copied.
    pub(crate) async fn read(
        &self,
        mut body: impl Body<Data = Bytes> + Unpin,
    ) -> Result<Bytes, Problem> {
        if body.size_hint().lower() > MAX_BODY_BYTES as u64 {
            return Err(Problem::too_large());
        }
        let mut pieces = BytesMut::new();
        let mut deadline = Stall::new(self.patience);
        let reading = poll_fn(|cx| {
            let mut poll_rest = || loop {
                let frame = match ready!(Pin::new(&mut body).poll_frame(cx)) {
                    Some(Ok(frame)) => frame,
                    Some(Err(_)) => {
                        break Poll::Ready(Err(Problem::bad_request("the body broke off")));
                    }
                    None => break Poll::Ready(Ok(pieces.split().freeze())),
                };
                let piece = frame.into_data().unwrap_or_default();
                if pieces.len() + piece.len() > MAX_BODY_BYTES {
                    break Poll::Ready(Err(Problem::too_large()));
                }
                if pieces.is_empty() && body.is_end_stream() {
                    break Poll::Ready(Ok(piece));
                }
                pieces.extend_from_slice(&piece);
            };
            let poll = poll_rest();
            deadline.watch(cx, poll)
        });
        reading.await.unwrap_or_else(|_| {
            Err(Problem::new(StatusCode::REQUEST_TIMEOUT, "body_timeout", "the body took too long"))
        })
    }
}

impl Problem {
    pub(crate) fn too_large() -> Self {
        let message = format_args!("a call holds at most {MAX_BODY_BYTES} bytes");
        Self::new(StatusCode::PAYLOAD_TOO_LARGE, "body_too_large", message)
    }
}

/// Reads a JSON object, whatever the content type says: `curl -d` calls it a form.
pub(crate) fn parse_json<'a, T: Deserialize<'a>>(body: &'a [u8]) -> Result<T, Problem> {
    let text = str::from_utf8(body)
        .map_err(|error| Problem::bad_request(format_args!("the body is not UTF-8: {error}")))?;
    let text = text.trim_start_matches('\u{feff}');
    // Serde would fill a struct's fields from a list, by position.
    if text.trim_ascii_start().starts_with('[') {
        return Err(Problem::bad_request("the body must be a JSON object, not a list"));
    }
    serde_json::from_str(text).map_err(Problem::bad_request)
}

/// An answer in JSON, with room for the rate-limit headers.
pub(crate) fn json(status: StatusCode, body: impl Into<Bytes>) -> Response<Bytes> {
    let mut response = Response::new(body.into());
    *response.status_mut() = status;
    *response.headers_mut() = HeaderMap::with_capacity(6);
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response
}
