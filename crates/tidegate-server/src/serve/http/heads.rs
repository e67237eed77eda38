//! Holds each HTTP/2 request's head to a timeout. `h2` shows nothing of one until it is whole.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use crate::serve::Stall;

const PREFACE_BYTES: usize = 24;
const FRAME_HEADER_BYTES: usize = 9;
const HEADERS: u8 = 1;
const CONTINUATION: u8 = 9;
const END_HEADERS: u8 = 4;

/// A client's HTTP/2 socket, whose reads fail once a head has been incomplete for too long.
pub(crate) struct TimedHeads<T> {
    io: T,
    frames: Frames,
    stall: Stall,
}

/// Follows where frames begin and end. Judging them is left to `h2`.
#[derive(Default)]
struct Frames {
    header: [u8; FRAME_HEADER_BYTES],
    header_length: usize,
    /// What is still to come of a payload, or of the preface.
    to_skip: usize,
    is_in_head: bool,
    /// Whether the present frame is the last of a head.
    ends_head: bool,
}

impl<T> TimedHeads<T> {
    pub(crate) fn new(io: T, patience: Duration) -> Self {
        let frames = Frames { to_skip: PREFACE_BYTES, ..Frames::default() };
        Self { io, frames, stall: Stall::new(patience) }
    }
}

impl Frames {
    /// Whether a head ends among these bytes.
    fn follow(&mut self, mut bytes: &[u8]) -> bool {
        let mut has_ended = false;
        loop {
            let skipped = self.to_skip.min(bytes.len());
            (self.to_skip, bytes) = (self.to_skip - skipped, &bytes[skipped..]);
            if self.to_skip == 0 && std::mem::take(&mut self.ends_head) {
                (self.is_in_head, has_ended) = (false, true);
            }
            let room = &mut self.header[self.header_length..];
            let Some((part, rest)) = bytes.split_at_checked(room.len()) else {
                room[..bytes.len()].copy_from_slice(bytes);
                self.header_length += bytes.len();
                return has_ended;
            };
            room.copy_from_slice(part);
            (self.header_length, bytes) = (0, rest);
            let [a, b, c, kind, flags, ..] = self.header;
            self.to_skip = u32::from_be_bytes([0, a, b, c]) as usize;
            if matches!(kind, HEADERS | CONTINUATION) {
                (self.is_in_head, self.ends_head) = (true, flags & END_HEADERS != 0);
            }
        }
    }
}

impl<T: AsyncRead + Unpin> AsyncRead for TimedHeads<T> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        let poll = Pin::new(&mut self.io).poll_read(cx, buffer);
        if poll.is_pending() && self.frames.is_in_head {
            return self.stall.watch(cx, Poll::Pending);
        }
        if self.frames.follow(&buffer.filled()[before..]) {
            self.stall.reset();
        }
        poll
    }
}

impl<T: AsyncWrite + Unpin> AsyncWrite for TimedHeads<T> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.io).poll_write(cx, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_shutdown(cx)
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncWriteExt, duplex, sink};
    use tokio::time::sleep;

    use super::*;

    const PATIENCE: Duration = Duration::from_secs(10);

    /// Whether reading lasts to the end, if `frames` come in pieces with a pause after each.
    async fn lasts(frames: &[u8], piece_bytes: usize, pause: Duration) -> bool {
        let (mut client, server) = duplex(1024);
        let write = async move {
            client.write_all(&[0; PREFACE_BYTES]).await.unwrap();
            for piece in frames.chunks(piece_bytes) {
                client.write_all(piece).await.unwrap();
                sleep(pause).await;
            }
        };
        let (mut server, mut sink) = (TimedHeads::new(server, PATIENCE), sink());
        tokio::join!(write, tokio::io::copy(&mut server, &mut sink)).1.is_ok()
    }

    #[tokio::test(start_paused = true)]
    async fn each_head_has_the_whole_timeout_and_other_frames_have_none() {
        let head = b"\0\0\x02\x01\0\0\0\0\x01ab\0\0\0\x09\x04\0\0\0\x01";
        let data = b"\0\0\x09\0\0\0\0\0\x01\0\0\x02\x01\0\0\0\0\x01";
        let calls = [&head[..], data].concat().repeat(5);
        for piece_bytes in 1..=calls.len() {
            assert!(lasts(&calls, piece_bytes, PATIENCE / 12).await, "{piece_bytes}");
        }
        assert!(lasts(head, head.len(), PATIENCE * 2).await);
        assert!(lasts(data, 1, PATIENCE * 2).await);
        assert!(!lasts(head, 1, PATIENCE / 4).await);
    }
}
