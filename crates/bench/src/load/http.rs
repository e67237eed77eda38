//! HTTP/1.1, with one request in flight on each connection.

use std::net::SocketAddr;

use anyhow::{Context, Result, bail, ensure};
use memchr::memmem;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use super::{Driver, Keys, Schedule, Tally, Template, block_on, client, keep_calling};

pub(crate) struct Http {
    address: SocketAddr,
    request: Template,
    /// Set where the body holds the decisions, as `"allowed":…`, this many times. Otherwise the status does.
    decisions_in_body: Option<usize>,
    tls: Option<TlsConnector>,
    connections: Vec<Connection>,
}

trait Stream: AsyncRead + AsyncWrite + Unpin {}
impl<S: AsyncRead + AsyncWrite + Unpin> Stream for S {}

struct Connection {
    stream: Box<dyn Stream>,
    request: Template,
    response: Vec<u8>,
}

impl Http {
    /// An API call that names its client in `x-api-key`.
    pub(crate) fn api_call(address: SocketAddr) -> Self {
        Self::api_call_by(address, &client(0))
    }

    pub(crate) fn api_call_by(address: SocketAddr, client: &str) -> Self {
        Self::get(address, "/v1/orders/42", &format!("x-api-key: {client}\r\n"))
    }

    pub(crate) fn get(address: SocketAddr, path: &str, header_lines: &str) -> Self {
        Self::new(address, format!("GET {path} HTTP/1.1\r\nhost: {address}\r\n{header_lines}\r\n"))
    }

    pub(crate) fn post(address: SocketAddr, path: &str, json: &serde_json::Value) -> Self {
        let body = json.to_string();
        let head = format!(
            "host: {address}\r\ncontent-type: application/json\r\ncontent-length: {}",
            body.len()
        );
        Self::new(address, format!("POST {path} HTTP/1.1\r\n{head}\r\n\r\n{body}"))
    }

    fn new(address: SocketAddr, request: String) -> Self {
        Self {
            address,
            request: Template::new(request),
            decisions_in_body: None,
            tls: None,
            connections: Vec::new(),
        }
    }

    pub(crate) fn decisions_in_body(self, count: usize) -> Self {
        Self { decisions_in_body: Some(count), ..self }
    }

    pub(crate) fn over_tls(self, connector: TlsConnector) -> Self {
        Self { tls: Some(connector), ..self }
    }

    async fn open(&self) -> Result<Connection> {
        let tcp = TcpStream::connect(self.address).await?;
        tcp.set_nodelay(true)?;
        let stream: Box<dyn Stream> = match &self.tls {
            Some(tls) => Box::new(tls.connect(self.address.ip().into(), tcp).await?),
            None => Box::new(tcp),
        };
        Ok(Connection { stream, request: self.request.clone(), response: Vec::with_capacity(1024) })
    }
}

impl Driver for Http {
    fn connect(&mut self, in_flight: usize) -> Result<()> {
        self.connections.clear();
        for _ in 0..in_flight {
            self.connections.push(block_on(self.open())?);
        }
        Ok(())
    }

    fn drive(&mut self, keys: &Keys, schedule: &Schedule) -> Result<Tally> {
        let [yes, no] = [r#""allowed":true"#, r#""allowed":false"#].map(memmem::Finder::new);
        keep_calling(&mut self.connections, schedule, async |connection, tally| {
            let (status, body) = connection.exchange(keys).await?;
            match (status, self.decisions_in_body) {
                (200 | 429, None) => tally.count(status == 200),
                (200, Some(expected)) => {
                    let allowed = yes.find_iter(body).count();
                    let refused = if allowed == expected { 0 } else { no.find_iter(body).count() };
                    ensure!(
                        allowed + refused == expected,
                        "too few decisions: {}",
                        String::from_utf8_lossy(body)
                    );
                    tally.allowed += allowed as u64;
                    tally.refused += refused as u64;
                }
                _ => bail!("status {status} is not a decision: {}", String::from_utf8_lossy(body)),
            }
            Ok(())
        })
    }
}

impl Connection {
    async fn exchange(&mut self, keys: &Keys) -> Result<(u16, &[u8])> {
        self.stream.write_all(self.request.fill(keys)).await?;
        self.stream.flush().await?;
        self.response.clear();
        loop {
            ensure!(self.stream.read_buf(&mut self.response).await? > 0, "the server hung up");
            if let Some((status, body_offset)) = parse(&self.response)? {
                return Ok((status, &self.response[body_offset..]));
            }
        }
    }
}

/// The status and where the body starts, once the whole response is there.
fn parse(bytes: &[u8]) -> Result<Option<(u16, usize)>> {
    let mut headers = [httparse::EMPTY_HEADER; 24];
    let mut response = httparse::Response::new(&mut headers);
    let httparse::Status::Complete(body_offset) = response.parse(bytes)? else { return Ok(None) };
    let length =
        response.headers.iter().find(|header| header.name.eq_ignore_ascii_case("content-length"));
    let length: usize =
        str::from_utf8(length.context("a response has no content-length")?.value)?.parse()?;
    Ok(response
        .code
        .filter(|_| bytes.len() >= body_offset + length)
        .map(|status| (status, body_offset)))
}
