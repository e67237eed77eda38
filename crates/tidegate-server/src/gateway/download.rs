//! A response's body on its way to the client.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};

use super::load::Permit;
use super::pool::{Connection, Visit};
use super::upload::{Phase, Progress};
use crate::serve::http::TimedBody;

/// What a request holds of its upstream until its response ends.
pub(super) struct Hold {
    pub(super) visit: Visit,
    pub(super) connection: Connection,
    pub(super) upload: Option<Progress>,
}

/// An upstream's body. At its end the connection goes back to its pool; dropped early, it closes.
pub(super) struct Download {
    body: TimedBody,
    hold: Option<(Hold, Option<Permit>)>,
}

impl Download {
    pub(super) fn new(body: TimedBody, hold: Hold, permit: Option<Permit>) -> Self {
        let mut download = Self { body, hold: Some((hold, permit)) };
        if download.body.is_end_stream() {
            download.release();
        }
        download
    }

    fn release(&mut self) {
        if let Some((Hold { visit, connection, upload }, _permit)) = self.hold.take()
            && upload.is_none_or(|upload| upload.get().0 == Phase::Sent)
        {
            visit.0.put_back(connection);
        }
    }
}

impl Drop for Download {
    fn drop(&mut self) {
        if let Some((Hold { upload: Some(upload), .. }, _)) = &self.hold {
            upload.abandon();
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
        let frame = ready!(Pin::new(&mut self.body).poll_frame(cx)).transpose()?;
        if frame.as_ref().is_none_or(Frame::is_trailers) || self.body.is_end_stream() {
            self.release();
        }
        Poll::Ready(frame.map(Ok))
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
