//! Servers that decide nothing: no limiter on the same protocol stack can cost less.

use std::net::SocketAddr;
use std::sync::Mutex;

use anyhow::Result;
use bytes::Bytes;
use h2::RecvStream;
use h2::server::SendResponse;
use http::{HeaderMap, HeaderValue, Response};
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpStream};

use crate::load::{block_on, responder};

/// A `RateLimitResponse` whose overall code is OK, in its gRPC frame.
const OK: Bytes = Bytes::from_static(&[0, 0, 0, 0, 2, 0x08, 1]);

#[derive(Clone, Copy, clap::ValueEnum)]
pub(crate) enum Protocol {
    Http,
    Grpc,
    Proxy,
}

#[derive(clap::Args)]
pub(crate) struct Args {
    protocol: Protocol,
    address: SocketAddr,
    #[arg(required_if_eq("protocol", "proxy"))]
    upstream: Option<SocketAddr>,
}

pub(crate) fn run(&Args { protocol, address, upstream }: &Args) -> Result<()> {
    block_on(async {
        let listener = TcpListener::bind(address).await?;
        loop {
            let (stream, _) = listener.accept().await?;
            match protocol {
                Protocol::Http => drop(tokio::spawn(responder::respond(stream))),
                Protocol::Grpc => drop(tokio::spawn(serve_grpc(stream))),
                Protocol::Proxy => drop(upstream.map(|it| tokio::spawn(relay(stream, it)))),
            }
        }
    })
}

/// Each client has a connection to the upstream to itself, and no header is touched.
async fn relay(client: TcpStream, upstream: SocketAddr) -> Result<()> {
    let upstream = TcpStream::connect(upstream).await?;
    [&client, &upstream].iter().try_for_each(|stream| stream.set_nodelay(true))?;
    let mut dial = hyper::client::conn::http1::Builder::new();
    let (sender, connection) = dial.writev(false).handshake(TokioIo::new(upstream)).await?;
    tokio::spawn(connection);
    let sender = Mutex::new(sender);
    let forward =
        service_fn(|request| sender.lock().expect("nothing panics").send_request(request));
    let mut serve = hyper::server::conn::http1::Builder::new();
    Ok(serve.writev(false).serve_connection(TokioIo::new(client), forward).await?)
}

async fn serve_grpc(stream: TcpStream) -> Result<()> {
    stream.set_nodelay(true)?;
    let mut connection = h2::server::handshake(stream).await?;
    while let Some((request, respond)) = connection.accept().await.transpose()? {
        tokio::spawn(allow(request.into_body(), respond));
    }
    Ok(())
}

async fn allow(mut request: RecvStream, mut respond: SendResponse<Bytes>) -> Result<()> {
    while let Some(chunk) = request.data().await.transpose()? {
        request.flow_control().release_capacity(chunk.len())?;
    }
    let mut head = Response::new(());
    head.headers_mut().insert("content-type", HeaderValue::from_static("application/grpc"));
    let mut body = respond.send_response(head, false)?;
    body.send_data(OK, false)?;
    let mut trailers = HeaderMap::new();
    trailers.insert("grpc-status", HeaderValue::from_static("0"));
    Ok(body.send_trailers(trailers)?)
}
