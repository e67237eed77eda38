//! Bodies that hold a slow peer to its timeouts.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};
use hyper::body::Incoming;

use crate::serve::Stall;

/// A received body that fails with [`io::ErrorKind::TimedOut`] if its sender falls silent.
pub(crate) struct TimedBody {
    body: Incoming,
    stall: Stall,
}

impl TimedBody {
    pub(crate) fn new(body: Incoming, patience: Duration) -> Self {
        Self { body, stall: Stall::new(patience) }
    }
}

impl Body for TimedBody {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        let poll = Pin::new(&mut self.body).poll_frame(cx);
        let frame = ready!(self.stall.watch(cx, poll))?;
        Poll::Ready(frame.map(|frame| frame.map_err(io::Error::other)))
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

pin_project_lite::pin_project! {
    /// A response body that keeps its request in flight, by holding what counts it.
    pub(super) struct TrackedBody<B, T> {
        #[pin]
        body: B,
        in_flight: T,
    }
}

impl<B, T> TrackedBody<B, T> {
    pub(super) fn new(body: B, in_flight: T) -> Self {
        Self { body, in_flight }
    }
}

impl<B: Body, T> Body for TrackedBody<B, T> {
    type Data = B::Data;
    type Error = B::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<B::Data>, B::Error>>> {
        self.project().body.poll_frame(cx)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
