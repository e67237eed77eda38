//! A response's body on its way to the client.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};

use super::connection::Connection;
use super::load::Permit;
use super::pool::Visit;
use crate::serve::Stall;

/// What a request holds of its upstream until its response ends.
pub(super) struct Hold {
    pub(super) visit: Visit,
    pub(super) connection: Box<Connection>,
}

/// An upstream's body. At its end the connection goes back to its pool; dropped early, it closes.
pub(super) struct Download {
    hold: Option<Hold>,
    permit: Option<Permit>,
    silence: Stall,
}

impl Download {
    pub(super) fn new(hold: Hold, permit: Option<Permit>, patience: Duration) -> Self {
        let is_empty = hold.connection.wire.is_end_stream();
        let mut download = Self { hold: Some(hold), permit, silence: Stall::new(patience) };
        if is_empty {
            download.release();
        }
        download
    }

    fn release(&mut self) {
        self.permit = None;
        if let Some(Hold { visit, connection }) = self.hold.take() {
            visit.0.put_back(connection);
        }
    }
}

impl Body for Download {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        let Self { hold: Some(hold), silence, .. } = &mut *self else { return Poll::Ready(None) };
        let wire = &mut hold.connection.wire;
        let poll = Pin::new(&mut *wire).poll_frame(cx);
        let frame = ready!(silence.watch(cx, poll))?.transpose()?;
        if frame.as_ref().is_none_or(Frame::is_trailers) || wire.is_end_stream() {
            self.release();
        }
        Poll::Ready(frame.map(Ok))
    }

    fn is_end_stream(&self) -> bool {
        self.hold.is_none()
    }

    fn size_hint(&self) -> SizeHint {
        self.hold.as_ref().map_or(SizeHint::with_exact(0), |hold| hold.connection.wire.size_hint())
    }
}
