use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use bytes::Bytes;
use h2::client::SendRequest;
use http::Response;
use tidegate_testkit::{Client, PATIENCE, Tidegate, Upstream, eventually, full};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpSocket, TcpStream};
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio::time::timeout;

pub(crate) const BINARY: &str = env!("CARGO_BIN_EXE_tidegate");
pub(crate) const GET: &str = "GET / HTTP/1.1\r\nhost: api\r\n\r\n";

pub(crate) fn file(upstream: &Upstream, more: &str) -> String {
    format!("upstream: {}\n{more}\n", upstream.url())
}

pub(crate) fn gateway(upstream: &Upstream, more: &str) -> Tidegate {
    Tidegate::start(BINARY, &file(upstream, more))
}

pub(crate) async fn status(node: &Tidegate, path: &str) -> u16 {
    Client::new().get(node.proxy_url(path)).send().await.status
}

pub(crate) async fn logged(node: &Tidegate, text: &str, times: usize) {
    eventually(text, async || node.logs().matches(text).count() >= times).await;
}

/// An upstream that holds each request for `/held…` until it is given a permit.
pub(crate) fn holding() -> (Upstream, Arc<Semaphore>) {
    let permits = Arc::new(Semaphore::new(0));
    let gate = permits.clone();
    let upstream = Upstream::start(move |request| {
        let gate = gate.clone();
        async move {
            if request.uri().path().starts_with("/held") {
                gate.acquire().await.unwrap().forget();
            }
            Response::new(full("ok"))
        }
    });
    (upstream, permits)
}

/// An HTTP/2 connection on which each response may be `window` bytes ahead of its reader.
pub(crate) async fn http2(address: SocketAddr, window: u32) -> SendRequest<Bytes> {
    let socket = TcpStream::connect(address).await.unwrap();
    let handshake = h2::client::Builder::new().initial_window_size(window).handshake(socket);
    let (sender, connection) = handshake.await.unwrap();
    tokio::spawn(connection);
    sender
}

/// A connection that sends whatever bytes it is told to.
pub(crate) struct Raw(pub(crate) TcpStream);

impl Raw {
    pub(crate) async fn open(address: SocketAddr) -> Self {
        Self::open_from(1, address).await
    }

    /// Connects from 127.0.0.`host`.
    pub(crate) async fn open_from(host: u8, address: SocketAddr) -> Self {
        let socket = TcpSocket::new_v4().unwrap();
        socket.bind(([127, 0, 0, host], 0).into()).unwrap();
        Self(socket.connect(address).await.unwrap())
    }

    /// A write that fails shows in what is read next.
    pub(crate) async fn send(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        let _ = self.0.write_all(bytes.as_ref()).await;
        self
    }

    /// Reads up to the end of `marker`, or of the connection.
    pub(crate) async fn until(&mut self, marker: &str) -> String {
        let mut text = Vec::new();
        let read = async {
            while !text.ends_with(marker.as_bytes())
                && let Ok(byte) = self.0.read_u8().await
            {
                text.push(byte);
            }
        };
        timeout(PATIENCE, read).await.expect("an answer or a close in time");
        String::from_utf8_lossy(&text).into_owned()
    }

    pub(crate) async fn until_closed(&mut self) -> String {
        self.until("no peer sends this").await
    }

    /// The status of the next response, or `None` if the connection closes. Leaves the body unread.
    pub(crate) async fn status(&mut self) -> Option<u16> {
        let head = self.until("\r\n\r\n").await;
        head.split_once("HTTP/1.")?.1.get(2..5)?.parse().ok()
    }
}

/// Clients that POST without a pause, so that nothing retries for them, and expect only 200.
pub(crate) struct Load {
    clients: JoinSet<usize>,
    stop: Arc<AtomicBool>,
}

impl Load {
    /// With `until_refused`, a client stops when the port no longer takes connections.
    pub(crate) fn start(url: &str, clients: &[Client], until_refused: bool) -> Self {
        let mut load = Self { clients: JoinSet::new(), stop: Arc::default() };
        for client in clients {
            let (client, url, stop) = (client.clone(), url.to_owned(), load.stop.clone());
            load.clients.spawn(async move {
                let mut served = 0;
                while !stop.load(Relaxed) {
                    match client.post(&url).body("order").try_send().await {
                        Ok(reply) => assert_eq!(reply.status, 200, "{reply:?}"),
                        Err(error) if until_refused && is_refusal(&error) => break,
                        Err(error) => panic!("a request was dropped: {error:?}"),
                    }
                    served += 1;
                }
                served
            });
        }
        load
    }

    /// How many requests were served.
    pub(crate) async fn finish(self) -> usize {
        self.stop.store(true, Relaxed);
        self.clients.join_all().await.into_iter().sum()
    }
}

fn is_refusal(error: &impl std::fmt::Debug) -> bool {
    format!("{error:?}").contains("ConnectionRefused")
}

/// The most memory that the node has ever had resident, in MiB.
pub(crate) fn peak_memory(node: &Tidegate) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{}/status", node.process.id())).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    line.trim_end_matches("kB").trim().parse::<u64>().unwrap() / 1024
}
