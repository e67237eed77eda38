//! A client's socket as hyper sees it.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::time::Instant;

use super::activity::Activity;
use crate::serve::{Stall, Stream, Turn};

/// How long a client may go on sending after its answer, and how long a pause ends that.
const LINGER: Duration = Duration::from_secs(5);
const LINGER_PAUSE: Duration = Duration::from_millis(250);

/// Reports reads and writes to the watchdog, and closes gently.
pub(super) struct WatchedIo {
    stream: Stream,
    activity: Arc<Activity>,
    turn: Turn,
    lingering: Option<(Instant, Stall)>,
}

impl WatchedIo {
    pub(super) fn new(stream: Stream, activity: Arc<Activity>) -> Self {
        Self { stream, activity, turn: Turn::default(), lingering: None }
    }

    /// The socket itself, for a tunnel, which must be able to close one direction only.
    pub(super) fn into_stream(self) -> Stream {
        self.stream
    }
}

impl AsyncRead for WatchedIo {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        ready!(Pin::new(&mut self.stream).poll_read(cx, buffer))?;
        self.activity.note_read();
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for WatchedIo {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let Self { stream, activity, turn, .. } = &mut *self;
        let written = ready!(turn.poll(cx, |cx| Pin::new(stream).poll_write(cx, bytes)));
        activity.note_write();
        Poll::Ready(written)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    /// Closing with unread input resets the connection, and a client that is still uploading
    /// would see that instead of its 429. So input is discarded until the client stops.
    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let Self { stream, lingering, .. } = &mut *self;
        if lingering.is_none() {
            ready!(Pin::new(&mut *stream).poll_shutdown(cx))?;
        }
        let (since, pause) =
            lingering.get_or_insert_with(|| (Instant::now(), Stall::new(LINGER_PAUSE)));
        let mut scratch = [std::mem::MaybeUninit::uninit(); 16 * 1024];
        while since.elapsed() < LINGER {
            let mut discarded = ReadBuf::uninit(&mut scratch);
            let read = Pin::new(&mut *stream).poll_read(cx, &mut discarded);
            if ready!(pause.watch(cx, read)).flatten().is_err() || discarded.filled().is_empty() {
                break;
            }
        }
        Poll::Ready(Ok(()))
    }
}
