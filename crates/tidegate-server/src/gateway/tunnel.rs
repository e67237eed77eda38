//! Passes bytes both ways after a WebSocket's handshake.

use std::future::poll_fn;
use std::io;
use std::pin::pin;
use std::task::Poll;
use std::time::Duration;

use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncWriteExt, copy_bidirectional};
use tokio::time::{Instant, sleep};

use crate::serve::{self, Stream};

/// Runs until both sides have closed, either fails, or nothing has passed for `patience`.
pub(super) async fn run(client: OnUpgrade, upstream: OnUpgrade, patience: Duration) {
    let (mut splice, mut timer) = (pin!(splice(client, upstream)), pin!(sleep(patience)));
    let outcome = poll_fn(|cx| {
        if timer.as_mut().poll(cx).is_ready() {
            return Poll::Ready(Err(io::ErrorKind::TimedOut.into()));
        }
        // Only the sockets wake this task otherwise, so something has passed.
        timer.as_mut().reset(Instant::now() + patience);
        splice.as_mut().poll(cx)
    });
    if let Err(error) = outcome.await {
        tracing::debug!(%error, "a tunnel ended early");
    }
}

async fn splice(client: OnUpgrade, upstream: OnUpgrade) -> io::Result<()> {
    let gone = || io::Error::from(io::ErrorKind::ConnectionAborted);
    let (mut client, from_client) = serve::http::upgraded(client).await.ok_or_else(gone)?;
    let upstream = upstream.await.map_err(io::Error::other)?;
    let parts = upstream.downcast::<TokioIo<Stream>>().map_err(|_| gone())?;
    let mut upstream = parts.io.into_inner();
    for (to, early) in [(&mut upstream, from_client), (&mut client, parts.read_buf)] {
        to.write_all(&early).await?;
        to.flush().await?;
    }
    copy_bidirectional(&mut client, &mut upstream).await.map(drop)
}
