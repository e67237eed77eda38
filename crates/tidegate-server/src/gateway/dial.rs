//! Opens connections to one upstream server.

use std::cell::RefCell;
use std::future::poll_fn;
use std::io;
use std::rc::{Rc, Weak};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use futures_util::FutureExt;
use hyper::client::conn::{http1, http2};
use hyper_util::rt::TokioIo;
use rustix::io::Errno;
use rustls::pki_types::ServerName;
use tidegate::config::serving::{UpstreamTls, UpstreamUrl};
use tokio::net::{TcpSocket, TcpStream};
use tokio::task::spawn_local;
use tokio_rustls::TlsConnector;
use tokio_util::either::Either;

use super::upload::Upload;
use crate::serve::http::{LocalExecutor, MAX_BUFFER_BYTES};
use crate::serve::{Seat, Stream, tls};

/// The least that servers are advised to allow on an HTTP/2 connection.
const STREAMS_PER_CONNECTION: usize = 100;
/// What an HTTP/2 upstream may send ahead of a client that reads slowly.
const STREAM_WINDOW: u32 = MAX_BUFFER_BYTES as u32;
/// The largest there is, so that no client that stops reading holds up the others. `h2` closes a
/// connection whose small frames, at 256 bytes each, fill half of this. That leaves room for every
/// stream's window in frames of 4 bytes, and gRPC's smallest message has 5.
const CONNECTION_WINDOW: u32 = (1 << 31) - 1;

pub(super) struct Dialer {
    address: (String, u16),
    tls: Option<Tls>,
}

struct Tls {
    name: ServerName<'static>,
    connector: TlsConnector,
}

/// How many streams an HTTP/2 connection takes. Its server may change that at any time.
pub(super) struct StreamLimit(
    Weak<RefCell<http2::Connection<TokioIo<Stream>, Upload, LocalExecutor>>>,
);

impl StreamLimit {
    /// At least 1, or a server that pauses with 0 would get a connection for each request.
    pub(super) fn get(&self) -> usize {
        let allowed = self.0.upgrade().map_or(0, |it| it.borrow().current_max_send_streams());
        allowed.clamp(1, STREAMS_PER_CONNECTION)
    }
}

impl Dialer {
    pub(super) fn new(url: &UpstreamUrl, files: &UpstreamTls) -> anyhow::Result<Self> {
        let tls = url.is_tls().then(|| {
            let name = files.server_name.as_deref().unwrap_or(url.host()).to_owned();
            anyhow::Ok(Tls {
                name: name.try_into().context("`tls.server_name` is not a host name")?,
                connector: Arc::new(tls::client_config(files)?).into(),
            })
        });
        Ok(Self { address: (url.host().to_owned(), url.port()), tls: tls.transpose()? })
    }

    pub(super) async fn http1(
        &self,
        write_timeout: Duration,
        seat: Seat,
    ) -> anyhow::Result<http1::SendRequest<Upload>> {
        let stream = self.connect(b"http/1.1", write_timeout, seat).await?;
        let mut builder = http1::Builder::new();
        builder.writev(false).max_header_size(MAX_BUFFER_BYTES).max_buf_size(MAX_BUFFER_BYTES);
        let (sender, connection) = builder.handshake(stream).await?;
        // Its errors reach the request that they concern.
        spawn_local(connection.with_upgrades());
        Ok(sender)
    }

    pub(super) async fn http2(
        &self,
        write_timeout: Duration,
        seat: Seat,
    ) -> anyhow::Result<(http2::SendRequest<Upload>, StreamLimit)> {
        let stream = self.connect(b"h2", write_timeout, seat).await?;
        let mut builder = http2::Builder::new(LocalExecutor);
        builder
            .initial_stream_window_size(STREAM_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW)
            .max_header_list_size(MAX_BUFFER_BYTES as u32)
            .max_send_buf_size(MAX_BUFFER_BYTES);
        let (sender, connection) = builder.handshake(stream).await?;
        let connection = Rc::new(RefCell::new(connection));
        let limit = StreamLimit(Rc::downgrade(&connection));
        spawn_local(poll_fn(move |cx| connection.borrow_mut().poll_unpin(cx)));
        Ok((sender, limit))
    }

    /// A name is looked up for each connection, so that a server may move.
    async fn connect(
        &self,
        protocol: &[u8],
        write_timeout: Duration,
        seat: Seat,
    ) -> anyhow::Result<TokioIo<Stream>> {
        let socket = TcpStream::connect(&self.address).await?;
        socket.set_nodelay(true)?;
        let transport = match &self.tls {
            Some(Tls { name, connector }) => {
                let handshake =
                    connector.with_alpn(vec![protocol.into()]).connect(name.clone(), socket);
                Either::Right(Box::new(handshake.await.context("the TLS handshake failed")?.into()))
            }
            None => Either::Left(socket),
        };
        Ok(TokioIo::new(Stream::new(transport, write_timeout, seat)))
    }
}

/// Whether a failure to connect is this machine's. A name lookup hides that cause, so a new socket
/// is tried too.
pub(super) fn lacks_descriptors(error: &anyhow::Error) -> bool {
    let says_so =
        |it: &io::Error| matches!(Errno::from_io_error(it), Some(Errno::MFILE | Errno::NFILE));
    error.downcast_ref().is_some_and(says_so) || TcpSocket::new_v4().is_err_and(|it| says_so(&it))
}
