//! The upstream behind every gateway. It shares the load's thread, and costs as little as one can.

use std::io;
use std::net::SocketAddr;

use memchr::memmem;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpSocket, TcpStream};
use tokio::task::JoinHandle;

use super::block_on;

const RESPONSE: &[u8] =
    b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\nx-cost: 1\r\ncontent-length: 11\r\n\r\n{\"ok\":true}";

/// Room for every connection of the widest row to arrive at once.
const BACKLOG: u32 = 8192;

/// Answers requests that have no body.
pub(crate) struct Responder {
    pub(crate) address: SocketAddr,
    task: JoinHandle<()>,
}

impl Responder {
    pub(crate) fn start() -> io::Result<Self> {
        block_on(async {
            let (socket, address) = (TcpSocket::new_v4()?, tidegate_testkit::free_address());
            socket.set_reuseaddr(true)?;
            socket.bind(address)?;
            let listener = socket.listen(BACKLOG)?;
            let task = tokio::spawn(async move {
                while let Ok((stream, _)) = listener.accept().await {
                    tokio::spawn(respond(stream));
                }
            });
            Ok(Self { address, task })
        })
    }
}

impl Drop for Responder {
    fn drop(&mut self) {
        self.task.abort();
    }
}

pub(crate) async fn respond(mut stream: TcpStream) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let end_of_head = memmem::Finder::new("\r\n\r\n");
    let mut request = Vec::with_capacity(1024);
    while stream.read_buf(&mut request).await? > 0 {
        if end_of_head.find(&request).is_some() {
            request.clear();
            stream.write_all(RESPONSE).await?;
        }
    }
    Ok(())
}
