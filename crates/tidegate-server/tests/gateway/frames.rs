//! HTTP/2 written by hand, for what no library would send.

use std::net::SocketAddr;

use tidegate_testkit::PATIENCE;
use tokio::io::AsyncReadExt;
use tokio::time::timeout;

use crate::support::Raw;

pub(crate) const DATA: u8 = 0;
pub(crate) const HEADERS: u8 = 1;
pub(crate) const RST_STREAM: u8 = 3;
pub(crate) const SETTINGS: u8 = 4;
const PING: u8 = 6;
pub(crate) const GOAWAY: u8 = 7;

pub(crate) const ACK: u8 = 1;
pub(crate) const END_STREAM: u8 = 1;
pub(crate) const END_HEADERS: u8 = 4;

/// `POST http://api/`, in HPACK.
pub(crate) const POST: &[u8] = b"\x83\x86\x84\x01\x03api";

pub(crate) fn frame(kind: u8, flags: u8, stream: u32, payload: &[u8]) -> Vec<u8> {
    let length = (payload.len() as u32).to_be_bytes();
    [&length[1..], &[kind, flags], &stream.to_be_bytes(), payload].concat()
}

impl Raw {
    pub(crate) async fn open_http2(address: SocketAddr) -> Self {
        let mut client = Self::open(address).await;
        client
            .send("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n")
            .await
            .send(frame(SETTINGS, 0, 0, &[]))
            .await;
        client
    }

    /// The stream of the next frame of this kind, or `None` if the connection closes.
    pub(crate) async fn next(&mut self, kind: u8) -> Option<u32> {
        let read = async {
            loop {
                let [a, b, c, found, _flags, stream @ ..] = {
                    let mut head = [0; 9];
                    self.0.read_exact(&mut head).await.ok()?;
                    head
                };
                let mut payload = vec![0; u32::from_be_bytes([0, a, b, c]) as usize];
                self.0.read_exact(&mut payload).await.ok()?;
                if found == kind {
                    return Some(u32::from_be_bytes(stream));
                }
            }
        };
        timeout(PATIENCE, read).await.expect("a frame or a close in time")
    }

    /// Whether the peer has read all that was sent, and is still there.
    pub(crate) async fn answers_ping(&mut self) -> bool {
        self.send(frame(PING, 0, 0, &[0; 8])).await.next(PING).await.is_some()
    }
}
