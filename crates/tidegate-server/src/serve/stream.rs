//! An established connection, to a client or to an upstream.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio_rustls::TlsStream;
use tokio_util::either::Either;

use super::Stall;
use super::census::{Seat, Share};

pub(crate) type Transport = Either<TcpStream, Box<TlsStream<TcpStream>>>;

/// A plain or encrypted connection that gives up on a peer who stops reading.
pub(crate) struct Stream {
    transport: Transport,
    write_stall: Stall,
    /// Bytes that were read once, and are to be read again.
    unread: Bytes,
    /// Travels with the socket, so that a connection is still counted once it becomes a tunnel.
    seat: Seat,
}

impl Stream {
    pub(crate) fn new(transport: Transport, write_timeout: Duration, seat: Seat) -> Self {
        Self { transport, write_stall: Stall::new(write_timeout), unread: Bytes::new(), seat }
    }

    pub(crate) fn is_encrypted(&self) -> bool {
        matches!(self.transport, Either::Right(_))
    }

    /// Hands over the connection's count against its address, if that has a cap.
    pub(super) fn take_share(&mut self) -> Option<Share> {
        self.seat.share.take()
    }

    /// Has `bytes`, which begin an HTTP/1.1 request, read again before any others.
    pub(crate) fn put_back(&mut self, bytes: Bytes) {
        self.unread = bytes;
    }

    /// Whether the client has chosen HTTP/2. Waits for its first bytes, and leaves them unread.
    pub(crate) async fn speaks_http2(&mut self) -> io::Result<bool> {
        let socket = match &mut self.transport {
            _ if !self.unread.is_empty() => return Ok(false),
            Either::Left(socket) => socket,
            Either::Right(tls) => {
                tls.fill_buf().await?;
                return Ok(tls.get_ref().1.alpn_protocol() == Some(b"h2"));
            }
        };
        let mut start = [0; 3];
        loop {
            let length = socket.peek(&mut start).await?;
            if length == 0 || length == start.len() || !b"PRI".starts_with(&start[..length]) {
                return Ok(start == *b"PRI");
            }
            // Unread bytes keep a socket readable, so there is no waiting on it for more.
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    }
}

impl AsyncRead for Stream {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if self.unread.is_empty() {
            return Pin::new(&mut self.transport).poll_read(cx, buffer);
        }
        let length = self.unread.len().min(buffer.remaining());
        buffer.put_slice(&self.unread.split_to(length));
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Stream {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let poll = Pin::new(&mut self.transport).poll_write(cx, bytes);
        self.write_stall.watch(cx, poll).map(Result::flatten)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        match Pin::new(&mut self.transport).poll_flush(cx) {
            // A flush with nothing to do is no sign that the peer is reading.
            Poll::Ready(outcome) => Poll::Ready(outcome),
            pending => self.write_stall.watch(cx, pending).map(Result::flatten),
        }
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let poll = Pin::new(&mut self.transport).poll_shutdown(cx);
        self.write_stall.watch(cx, poll).map(Result::flatten)
    }
}
