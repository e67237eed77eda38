//! The short way for a connection that sends nothing but plain checks.
//!
//! A check is so small that hyper's request and response cost more than deciding it. So a
//! `POST /v1/check` that arrives whole and asks nothing special of HTTP is answered straight from
//! its bytes. At the first request of any other kind, and at every error, the connection goes to
//! hyper with that request unread: whatever is subtle is handled there alone.

use std::cell::Cell;
use std::mem::MaybeUninit;
use std::pin::pin;
use std::time::Duration;

use bytes::{Buf, BytesMut};
use httparse::{Header, Status};
use jiff::fmt::rfc2822::DateTimePrinter;
use tidegate::Check;
use tidegate::http::status_of;
use tidegate::settings::answers::Answers;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::sleep;

use super::answer::Answer;
use super::question::Question;
use super::{Caller, parse_json};
use crate::serve::Stream;
use crate::serve::http::only_when_woken;

/// Room for a check with every header of a large request among its attributes.
const BUFFER_BYTES: usize = 8 * 1024;
const MAX_HEADERS: usize = 32;
/// A timer for each request would cost too much, so one looks this often within the idle timeout.
const LOOKS_PER_TIMEOUT: u32 = 4;

/// Answers plain checks. Gives the stream back if it brings anything else.
pub(super) async fn serve(mut stream: Stream, caller: &Caller, idle: Duration) -> Option<Stream> {
    let quiet_looks = Cell::new(0);
    let mut time_to_close = pin!(only_when_woken(async {
        let gone_quiet = async {
            while quiet_looks.get() <= LOOKS_PER_TIMEOUT {
                sleep(idle / LOOKS_PER_TIMEOUT).await;
                quiet_looks.update(|looks| looks + 1);
            }
        };
        tokio::select! {
            () = gone_quiet => {}
            () = caller.closing() => {}
        }
    }));
    let (mut input, mut output) = (BytesMut::new(), Output::default());
    loop {
        if input.is_empty() {
            input.reserve(BUFFER_BYTES);
            tokio::select! {
                biased;
                read = stream.read_buf(&mut input) => read.ok().filter(|&length| length > 0)?,
                () = &mut time_to_close => return None,
            };
        }
        let Some((check, length)) = begin(&input, caller) else {
            stream.put_back(input.freeze());
            return Some(stream);
        };
        input.advance(length);
        quiet_looks.set(0);
        let answer = Answer::of(check.await).await;
        caller.node.limiter.with_settings(|settings| output.word(&answer, &settings.answers));
        stream.write_all(&output.response).await.ok()?;
        stream.flush().await.ok()?;
    }
}

/// Begins the check that `input` starts with, and says how long its request is. Otherwise nothing
/// has been charged.
fn begin(input: &[u8], caller: &Caller) -> Option<(Check, usize)> {
    // During a drain, each response has to ask the caller to leave.
    if !input.starts_with(b"POST /v1/check HTTP/1.1\r\n") || caller.node.drain.is_started() {
        return None;
    }
    let mut headers = [const { MaybeUninit::uninit() }; MAX_HEADERS];
    let mut request = httparse::Request::new(&mut []);
    let Ok(Status::Complete(head)) = request.parse_with_uninit_headers(input, &mut headers) else {
        return None;
    };
    let body = input[head..].get(..plain_body_length(request.headers)?)?;
    let header = |name: &str| request.headers.iter().find(|it| it.name.eq_ignore_ascii_case(name));
    caller.guard.admit(|name| header(name).map(|it| it.value)).ok()?;
    let check = parse_json::<Question>(body).ok()?.ask(&caller.node.limiter).ok()?;
    Some((check, head + body.len()))
}

/// The one `Content-Length`, unless another header has a say in how the connection goes on.
fn plain_body_length(headers: &[Header<'_>]) -> Option<usize> {
    let mut length = None;
    for Header { name, value } in headers {
        let is = |known: &str| name.eq_ignore_ascii_case(known);
        if is("content-length") && length.is_none() && value.iter().all(u8::is_ascii_digit) {
            length = Some(str::from_utf8(value).ok()?.parse().ok()?);
        } else if is("content-length")
            || is("transfer-encoding")
            || is("expect")
            || is("connection") && !value.eq_ignore_ascii_case(b"keep-alive")
        {
            return None;
        }
    }
    length
}

/// A connection's buffers, so that an answer allocates nothing.
#[derive(Default)]
struct Output {
    response: Vec<u8>,
    body: Vec<u8>,
    /// A Unix second, and its `Date` header.
    date: (u64, String),
}

impl Output {
    fn word(&mut self, answer: &Answer, answers: &Answers) {
        let Self { response, body, date } = self;
        body.clear();
        answer.write(body);
        let second = answer.decision.at.as_secs();
        if date.0 != second || date.1.is_empty() {
            let now = jiff::Timestamp::from_second(second.cast_signed()).unwrap_or_default();
            let text = DateTimePrinter::new().timestamp_to_rfc9110_string(&now);
            *date = (second, text.unwrap_or_default());
        }

        let status = status_of(&answer.decision);
        let reason = status.canonical_reason().unwrap_or_default();
        response.clear();
        let mut write = |bytes: &[u8]| response.extend_from_slice(bytes);
        write(b"HTTP/1.1 ");
        write(status.as_str().as_bytes());
        write(b" ");
        write(reason.as_bytes());
        write(b"\r\ncontent-type: application/json\r\ncontent-length: ");
        write(itoa::Buffer::new().format(body.len()).as_bytes());
        write(b"\r\ndate: ");
        write(date.1.as_bytes());
        answers.for_each_header(&answer.decision, |name, value| {
            write(b"\r\n");
            write(name.as_str().as_bytes());
            write(b": ");
            write(value);
        });
        write(b"\r\n\r\n");
        write(body);
    }
}
