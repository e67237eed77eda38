//! Ends an HTTP/2 stream whose client has stopped reading it, and leaves its neighbours alone.
//!
//! hyper does not poll a body while the client's window is shut, so the timer is around the
//! stream's whole task, and the body tells it whose turn it is.

use std::cell::Cell;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};
use tracing::debug;

use crate::serve::Stall;

/// One frame. A client shows progress only by taking a whole piece, and its streams may be many
/// on a slow link.
const PIECE_BYTES: usize = 16 * 1024;

/// Runs the tasks of one connection's streams.
#[derive(Clone)]
pub(super) struct Readers {
    patience: Duration,
    /// Whether a body had something for the client, if the task that is running has polled one.
    offered: Rc<Cell<Option<bool>>>,
}

impl Readers {
    pub(super) fn new(patience: Duration) -> Self {
        Self { patience, offered: Rc::default() }
    }

    pub(super) fn watch<B>(self, body: B) -> WatchedBody<B> {
        WatchedBody { body, rest: Bytes::new(), readers: self }
    }
}

impl<F: Future + 'static> hyper::rt::Executor<F> for Readers {
    fn execute(&self, task: F) {
        let (offered, mut stall) = (self.offered.clone(), Stall::new(self.patience));
        tokio::task::spawn_local(async move {
            let (mut task, mut is_unread) = (pin!(task), false);
            let watched = poll_fn(|cx| {
                let poll = task.as_mut().poll(cx).map(drop);
                if let Some(has_offered) = offered.take() {
                    is_unread = has_offered;
                    stall.reset();
                }
                if is_unread { stall.watch(cx, poll) } else { poll.map(Ok) }
            });
            // Dropping the task resets its stream.
            if watched.await.is_err() {
                debug!("a client stopped reading a response");
            }
        });
    }
}

pin_project_lite::pin_project! {
    /// A response body that reports to the timer of its stream.
    pub(super) struct WatchedBody<B> {
        #[pin]
        body: B,
        rest: Bytes,
        readers: Readers,
    }
}

impl<B: Body<Data = Bytes>> Body for WatchedBody<B> {
    type Data = Bytes;
    type Error = B::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, B::Error>>> {
        let this = self.project();
        let poll = match this.rest.is_empty() {
            true => this.body.poll_frame(cx),
            false => Poll::Ready(Some(Ok(Frame::data(std::mem::take(this.rest))))),
        };
        this.readers.offered.set(Some(poll.is_ready()));
        let mut frame = ready!(poll);
        if let Some(Ok(frame)) = &mut frame
            && let Some(data) = frame.data_mut().filter(|data| data.len() > PIECE_BYTES)
        {
            *this.rest = data.split_off(PIECE_BYTES);
        }
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        self.rest.is_empty() && self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        let exact = self.body.size_hint().exact();
        exact.map(|it| SizeHint::with_exact(it + self.rest.len() as u64)).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use http_body_util::{BodyExt, Full};

    use super::*;

    #[tokio::test]
    async fn a_large_chunk_is_offered_in_pieces() {
        let chunk = Full::new(Bytes::from(vec![0; 2 * PIECE_BYTES + 1]));
        let mut body = Readers::new(Duration::ZERO).watch(chunk);
        for expected in [PIECE_BYTES, PIECE_BYTES, 1] {
            assert!(!body.is_end_stream());
            assert_eq!(body.frame().await.unwrap().unwrap().into_data().unwrap().len(), expected);
        }
        assert!(body.is_end_stream());
    }
}
