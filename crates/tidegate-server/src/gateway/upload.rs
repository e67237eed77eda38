//! A request's body on its way to the upstream.

use std::cell::Cell;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll};

use bytes::Bytes;
use futures_util::task::AtomicWaker;
use http::Version;
use http_body::{Body, Frame, SizeHint};
use hyper::body::Incoming;
use tidegate::http::RequestBody;
use tokio::time::Instant;

use crate::serve::http::BoxError;

/// A body that reports its progress, so that a stall is blamed on the right side.
#[derive(Default)]
pub(super) struct Upload(Option<Box<(RequestBody<Incoming>, Progress)>>);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Phase {
    AwaitingClient,
    AwaitingUpstream,
    Sent,
    /// The client hung up, its framing was wrong, or its response was dropped.
    Broken,
}

/// Where an [`Upload`] stands, and since when.
#[derive(Clone)]
pub(super) struct Progress(Rc<State>);

struct State {
    phase: Cell<(Phase, Instant)>,
    /// Only for an HTTP/2 client. Any other's body fails when its connection closes.
    reader: Option<AtomicWaker>,
}

impl Progress {
    pub(super) fn get(&self) -> (Phase, Instant) {
        self.0.phase.get()
    }

    /// Fails the rest of the upload. An HTTP/2 stream is reset only once nothing reads it.
    pub(super) fn abandon(&self) {
        if let Some(reader) = &self.0.reader {
            self.0.phase.set((Phase::Broken, Instant::now()));
            reader.wake();
        }
    }
}

impl Upload {
    /// A request without a body has no progress to report.
    pub(super) fn new(body: RequestBody<Incoming>, client: Version) -> (Self, Option<Progress>) {
        if body.is_end_stream() {
            return (Self(None), None);
        }
        let progress = Progress(Rc::new(State {
            phase: Cell::new((Phase::AwaitingUpstream, Instant::now())),
            reader: (client == Version::HTTP_2).then(AtomicWaker::new),
        }));
        (Self(Some(Box::new((body, progress.clone())))), Some(progress))
    }
}

impl Body for Upload {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        let Some((body, progress)) = self.0.as_deref_mut() else { return Poll::Ready(None) };
        if let Some(reader) = &progress.0.reader {
            if progress.get().0 == Phase::Broken {
                return Poll::Ready(Some(Err("the response was dropped".into())));
            }
            reader.register(cx.waker());
        }
        let poll = Pin::new(&mut *body).poll_frame(cx).map_err(BoxError::from);
        let phase = match &poll {
            Poll::Pending if progress.get().0 == Phase::AwaitingClient => return poll,
            Poll::Pending => Phase::AwaitingClient,
            Poll::Ready(Some(Err(_))) => Phase::Broken,
            Poll::Ready(Some(Ok(frame))) if frame.is_data() && !body.is_end_stream() => {
                Phase::AwaitingUpstream
            }
            Poll::Ready(_) => Phase::Sent,
        };
        progress.0.phase.set((phase, Instant::now()));
        poll
    }

    fn is_end_stream(&self) -> bool {
        self.0.as_deref().is_none_or(|(body, _)| body.is_end_stream())
    }

    fn size_hint(&self) -> SizeHint {
        self.0.as_deref().map_or(SizeHint::with_exact(0), |(body, _)| body.size_hint())
    }
}
