//! An HTTP/1.1 connection to an upstream, driven by the task of the request that holds it.
//!
//! hyper's client runs each connection as a task behind channels, and needs a copy of each head.
//! Here a request is written straight from the client's head. httparse does the parsing, as there.

mod body;
mod request;
mod response;

use std::io;
use std::pin::pin;
use std::task::{Context, Poll, Waker, ready};

use bytes::{Bytes, BytesMut};
use http::request::Parts;
use http::{Method, Response};
use http_body::{Frame, SizeHint};
use tokio::io::AsyncReadExt;

use self::body::Framing;
use self::request::Outgoing;
use super::plan::Server;
use super::upload::Upload;
use crate::serve::Stream;
use crate::serve::http::MAX_BUFFER_BYTES;

/// Reads grow from the first size to the second while they come back full.
const SMALLEST_READ: usize = 4 * 1024;
const LARGEST_READ: usize = 64 * 1024;

pub(super) struct Connection {
    stream: Stream,
    outgoing: Outgoing,
    /// Read, and not yet handed on.
    received: Bytes,
    spare: BytesMut,
    read_size: usize,
    framing: Framing,
    keeps_alive: bool,
}

impl Connection {
    pub(super) fn new(stream: Stream) -> Self {
        Self {
            stream,
            outgoing: Outgoing::default(),
            received: Bytes::new(),
            spare: BytesMut::new(),
            read_size: SMALLEST_READ,
            framing: Framing::ENDED,
            keeps_alive: true,
        }
    }

    /// Readies a request, which is sent as its response is waited for.
    pub(super) fn begin(&mut self, head: &Parts, server: &Server, body: Upload) {
        self.outgoing.begin(head, server, body);
    }

    pub(super) fn poll_head(
        &mut self,
        cx: &mut Context<'_>,
        method: &Method,
    ) -> Poll<io::Result<Response<()>>> {
        self.outgoing.advance(&mut self.stream, cx)?;
        loop {
            if let Some(head) = response::parse(&mut self.received, method)? {
                (self.framing, self.keeps_alive) = (head.framing, head.keeps_alive);
                return Poll::Ready(Ok(head.response));
            }
            if ready!(self.poll_fill(cx))? == 0 {
                return Poll::Ready(Err(broken("the connection closed before the response")));
            }
        }
    }

    /// The request's body goes on being sent meanwhile.
    pub(super) fn poll_frame(
        &mut self,
        cx: &mut Context<'_>,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        self.outgoing.advance(&mut self.stream, cx)?;
        loop {
            let frame = self.framing.decode(&mut self.received)?;
            if frame.is_some() || self.is_end_stream() {
                return Poll::Ready(frame.map(Ok));
            }
            if ready!(self.poll_fill(cx))? == 0 {
                self.keeps_alive = false;
                self.framing.close()?;
            }
        }
    }

    pub(super) fn is_end_stream(&self) -> bool {
        self.framing == Framing::ENDED
    }

    pub(super) fn size_hint(&self) -> SizeHint {
        match self.framing {
            Framing::Length(left) => SizeHint::with_exact(left),
            _ => SizeHint::new(),
        }
    }

    /// Whether both messages are complete, with nothing after them.
    pub(super) fn is_reusable(&self) -> bool {
        let is_complete = self.is_end_stream() && self.outgoing.is_sent();
        self.keeps_alive && is_complete && self.received.is_empty()
    }

    /// Whether an idle connection has been neither closed nor written to. It rarely needs a syscall.
    pub(super) fn is_quiet(&mut self) -> bool {
        self.poll_fill(&mut Context::from_waker(Waker::noop())).is_pending()
    }

    /// After a 101: the socket, and what was read beyond the head.
    pub(super) fn into_tunnel(self) -> (Stream, Bytes) {
        (self.stream, self.received)
    }

    fn poll_fill(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<usize>> {
        if self.received.len() >= MAX_BUFFER_BYTES {
            return Poll::Ready(Err(broken("the response's headers are too large")));
        }
        self.spare.reserve(self.read_size);
        let length = ready!(pin!(self.stream.read_buf(&mut self.spare)).poll(cx))?;
        self.read_size = (length * 2).clamp(SMALLEST_READ, LARGEST_READ);
        let fresh = self.spare.split().freeze();
        self.received = match self.received.is_empty() {
            true => fresh,
            false => [&self.received[..], &fresh].concat().into(),
        };
        Poll::Ready(Ok(length))
    }
}

fn broken(cause: impl Into<crate::serve::http::BoxError>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, cause)
}
