//! A TCP relay that misbehaves on request.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use bytes::BytesMut;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep_until};

use crate::runtime::Listener;

/// With chunks of this size, a direction buffers at most 16 MiB before it pushes back.
const CHUNK_BYTES: usize = 16 * 1024;
const CHUNKS_IN_FLIGHT: usize = 1024;

/// Stands between a client and a server. A fault applies to open and to new connections, until
/// [`Self::heal`] or the next fault; a delay is independent of faults.
pub struct FaultProxy {
    listener: Listener,
    link: watch::Sender<Link>,
    bytes_sent: Arc<AtomicU64>,
}

#[derive(Clone, Copy, Default)]
struct Link {
    fault: Option<Fault>,
    one_way_delay: Duration,
    /// Counted, so that a cut which heals at once still closes the connections that were open.
    cuts: u64,
}

#[derive(Clone, Copy, PartialEq)]
enum Fault {
    Cut,
    BlackHole,
    DropReplies,
}

#[derive(Clone, Copy, PartialEq)]
enum Direction {
    Requests,
    Replies,
}

impl FaultProxy {
    /// Starts a healthy relay to `server`.
    pub fn start(server: SocketAddr) -> Self {
        let (link, watcher) = watch::channel(Link::default());
        let bytes_sent = Arc::new(AtomicU64::new(0));
        let counter = bytes_sent.clone();
        let listener = Listener::spawn(move |client| {
            let (link, counter) = (watcher.clone(), counter.clone());
            async move {
                let cuts = link.borrow().cuts;
                let mut changes = link.clone();
                tokio::select! {
                    biased;
                    _ = changes.wait_for(|link| link.fault == Some(Fault::Cut) || link.cuts != cuts) => {}
                    _ = relay(client, server, &link, &counter) => {}
                }
            }
        });
        Self { listener, link, bytes_sent }
    }

    /// Where clients connect.
    pub fn address(&self) -> SocketAddr {
        self.listener.address
    }

    /// Adds `round_trip` to every exchange, half each way. Pipelined data stays pipelined.
    pub fn delay(&self, round_trip: Duration) {
        self.link.send_modify(|link| link.one_way_delay = round_trip / 2);
    }

    /// Closes every connection, and new ones as they arrive.
    pub fn cut(&self) {
        self.link.send_modify(|link| (link.fault, link.cuts) = (Some(Fault::Cut), link.cuts + 1));
    }

    /// Passes nothing either way and closes nothing. As with TCP across a partition, what was
    /// sent meanwhile arrives once the link heals.
    pub fn black_hole(&self) {
        self.link.send_modify(|link| link.fault = Some(Fault::BlackHole));
    }

    /// Delivers requests and loses their replies. TCP never leaves a gap in a stream, so a
    /// connection that lost a reply is closed when the fault ends.
    pub fn drop_replies(&self) {
        self.link.send_modify(|link| link.fault = Some(Fault::DropReplies));
    }

    /// Ends the fault. A delay stays until it is set to zero.
    pub fn heal(&self) {
        self.link.send_modify(|link| link.fault = None);
    }

    /// How many bytes have been delivered to the server.
    pub fn bytes_sent(&self) -> u64 {
        self.bytes_sent.load(Ordering::Relaxed)
    }
}

async fn relay(
    mut client: TcpStream,
    server: SocketAddr,
    link: &watch::Receiver<Link>,
    bytes_sent: &AtomicU64,
) -> io::Result<()> {
    let mut server = TcpStream::connect(server).await?;
    server.set_nodelay(true)?;
    let (from_client, to_client) = client.split();
    let (from_server, to_server) = server.split();
    tokio::try_join!(
        carry(from_client, to_server, Direction::Requests, link, bytes_sent),
        carry(from_server, to_client, Direction::Replies, link, bytes_sent),
    )?;
    Ok(())
}

async fn carry(
    mut from: ReadHalf<'_>,
    mut to: WriteHalf<'_>,
    direction: Direction,
    link: &watch::Receiver<Link>,
    bytes_sent: &AtomicU64,
) -> io::Result<()> {
    let (sender, mut in_flight) = mpsc::channel(CHUNKS_IN_FLIGHT);
    let read = async move {
        loop {
            let mut chunk = BytesMut::with_capacity(CHUNK_BYTES);
            if from.read_buf(&mut chunk).await? == 0 {
                return Ok(());
            }
            let due = Instant::now() + link.borrow().one_way_delay;
            sender.send((due, chunk)).await.map_err(io::Error::other)?;
        }
    };
    let write = async {
        let mut link = link.clone();
        while let Some((due, chunk)) = in_flight.recv().await {
            if due > Instant::now() {
                sleep_until(due).await;
            }
            let fault = outlast(&mut link, Fault::BlackHole).await?;
            if direction == Direction::Replies && fault == Some(Fault::DropReplies) {
                outlast(&mut link, Fault::DropReplies).await?;
                return Err(io::ErrorKind::ConnectionReset.into());
            }
            to.write_all(&chunk).await?;
            if direction == Direction::Requests {
                bytes_sent.fetch_add(chunk.len() as u64, Ordering::Relaxed);
            }
        }
        outlast(&mut link, Fault::BlackHole).await?;
        to.shutdown().await
    };
    tokio::try_join!(read, write)?;
    Ok(())
}

/// Waits while `fault` is in force, and returns the one that is in force afterwards.
async fn outlast(link: &mut watch::Receiver<Link>, fault: Fault) -> io::Result<Option<Fault>> {
    link.wait_for(|link| link.fault != Some(fault))
        .await
        .map(|link| link.fault)
        .map_err(io::Error::other)
}
