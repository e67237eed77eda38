//! Writes a request.

use std::io::{self, Write};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http::header::{CONTENT_LENGTH, HOST, TRANSFER_ENCODING};
use http::request::Parts;
use http::{HeaderMap, HeaderName, Method};
use http_body::{Body, Frame};
use tokio::io::AsyncWrite;

use super::broken;
use crate::gateway::headers;
use crate::gateway::plan::Server;
use crate::gateway::upload::Upload;
use crate::serve::{Stream, Turn};

/// Pieces of a body that are ready together share a write, up to this size.
const BYTES_PER_WRITE: usize = 32 * 1024;

#[derive(Default)]
pub(super) struct Outgoing {
    buffer: Vec<u8>,
    written: usize,
    turn: Turn,
    body: Upload,
    /// How much more of the body was announced. `None` if it is chunked.
    left: Option<u64>,
    state: State,
}

#[derive(Default, PartialEq)]
enum State {
    /// More of the body is to come.
    Streaming,
    /// The rest is in the buffer.
    Ending,
    #[default]
    Sent,
    /// The upstream no longer listens. It may have answered all the same.
    Unheard,
}

impl Outgoing {
    pub(super) fn begin(&mut self, head: &Parts, server: &Server, body: Upload) {
        let buffer = &mut self.buffer;
        buffer.extend_from_slice(head.method.as_str().as_bytes());
        buffer.push(b' ');
        buffer.extend_from_slice(head.uri.path().as_bytes());
        if let Some(query) = head.uri.query() {
            buffer.push(b'?');
            buffer.extend_from_slice(query.as_bytes());
        }
        buffer.extend_from_slice(b" HTTP/1.1\r\n");

        // The framing is the body's own, whatever the headers say.
        let mut states_length = matches!(head.method, Method::POST | Method::PUT | Method::PATCH);
        headers::for_each_outgoing(head, server, |name, value| match name == CONTENT_LENGTH {
            true => states_length = true,
            false => write_line(buffer, name, value.as_bytes()),
        });
        self.left = body.size_hint().exact();
        match self.left {
            Some(0) if !states_length => {}
            Some(length) => {
                write_line(buffer, &CONTENT_LENGTH, itoa::Buffer::new().format(length).as_bytes());
            }
            None => write_line(buffer, &TRANSFER_ENCODING, b"chunked"),
        }
        buffer.extend_from_slice(b"\r\n");
        self.state = if body.is_end_stream() { State::Ending } else { State::Streaming };
        self.body = body;
    }

    pub(super) fn is_sent(&self) -> bool {
        self.state == State::Sent
    }

    /// Sends what it can. Only a fault of the body is an error.
    pub(super) fn advance(&mut self, stream: &mut Stream, cx: &mut Context<'_>) -> io::Result<()> {
        while matches!(self.state, State::Streaming | State::Ending) {
            let is_starved = self.gather(cx)?.is_pending();
            match self.poll_write(stream, cx) {
                Poll::Ready(Ok(())) if self.state == State::Ending => self.stop(State::Sent),
                Poll::Ready(Ok(())) if !is_starved => {}
                Poll::Ready(Err(_)) => self.stop(State::Unheard),
                _ => break,
            }
        }
        Ok(())
    }

    fn stop(&mut self, state: State) {
        (self.state, self.body) = (state, Upload::default());
    }

    /// Moves the body into the buffer, until that is full or the body ends.
    fn gather(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        while self.state == State::Streaming && self.buffer.len() < BYTES_PER_WRITE {
            let frame = ready!(Pin::new(&mut self.body).poll_frame(cx));
            match frame.transpose().map_err(broken)?.map(Frame::into_data) {
                Some(Ok(data)) => self.push(&data)?,
                Some(Err(other)) => self.end(other.trailers_ref())?,
                None => self.end(None)?,
            }
        }
        Poll::Ready(Ok(()))
    }

    fn push(&mut self, data: &Bytes) -> io::Result<()> {
        match &mut self.left {
            Some(left) => {
                let excess = || broken("the body is longer than announced");
                *left = left.checked_sub(data.len() as u64).ok_or_else(excess)?;
                self.buffer.extend_from_slice(data);
            }
            // An empty chunk would end the body.
            None if data.is_empty() => {}
            None => {
                write!(self.buffer, "{:x}\r\n", data.len())?;
                self.buffer.extend_from_slice(data);
                self.buffer.extend_from_slice(b"\r\n");
            }
        }
        if self.body.is_end_stream() { self.end(None) } else { Ok(()) }
    }

    fn end(&mut self, trailers: Option<&HeaderMap>) -> io::Result<()> {
        match self.left {
            Some(0) => {}
            Some(_) => return Err(broken("the body is shorter than announced")),
            None => {
                self.buffer.extend_from_slice(b"0\r\n");
                for (name, value) in trailers.into_iter().flatten() {
                    if ![CONTENT_LENGTH, TRANSFER_ENCODING, HOST].contains(name) {
                        write_line(&mut self.buffer, name, value.as_bytes());
                    }
                }
                self.buffer.extend_from_slice(b"\r\n");
            }
        }
        self.state = State::Ending;
        Ok(())
    }

    fn poll_write(&mut self, stream: &mut Stream, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        while self.written < self.buffer.len() {
            let rest = &self.buffer[self.written..];
            match ready!(self.turn.poll(cx, |cx| Pin::new(&mut *stream).poll_write(cx, rest)))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                length => self.written += length,
            }
        }
        self.buffer.clear();
        self.written = 0;
        Pin::new(stream).poll_flush(cx)
    }
}

/// Neither a `HeaderName` nor a `HeaderValue` can hold a line break.
fn write_line(buffer: &mut Vec<u8>, name: &HeaderName, value: &[u8]) {
    buffer.extend_from_slice(name.as_str().as_bytes());
    buffer.extend_from_slice(b": ");
    buffer.extend_from_slice(value);
    buffer.extend_from_slice(b"\r\n");
}
