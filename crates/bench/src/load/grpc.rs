//! Envoy's `ShouldRateLimit` call, many streams to a connection.

use std::net::SocketAddr;

use anyhow::{Context, Result, bail};
use bytes::Bytes;
use h2::client::SendRequest;
use http::{Request, Uri};
use prost::Message;
use tokio::net::TcpStream;

use super::{Driver, Keys, Schedule, Tally, Template, block_on, keep_calling};

const METHOD: &str = "/envoy.service.ratelimit.v3.RateLimitService/ShouldRateLimit";
const STREAMS_PER_CONNECTION: usize = 64;
/// A compression flag and a length.
const PREFIX_BYTES: usize = 5;
const OK: i32 = 1;
const OVER_LIMIT: i32 = 2;

#[derive(Message)]
struct RateLimitRequest {
    #[prost(string, tag = "1")]
    domain: String,
    #[prost(message, repeated, tag = "2")]
    descriptors: Vec<Descriptor>,
}

#[derive(Message)]
struct Descriptor {
    #[prost(message, repeated, tag = "1")]
    entries: Vec<Entry>,
}

#[derive(Message)]
struct Entry {
    #[prost(string, tag = "1")]
    key: String,
    #[prost(string, tag = "2")]
    value: String,
}

#[derive(Message)]
struct RateLimitResponse {
    #[prost(int32, tag = "1")]
    overall_code: i32,
}

/// Asks about the descriptor `user` in the domain `bench`.
pub(crate) struct Grpc {
    address: SocketAddr,
    client: String,
    streams: Vec<(SendRequest<Bytes>, Template)>,
}

impl Grpc {
    pub(crate) fn new(address: SocketAddr, client: String) -> Self {
        Self { address, client, streams: Vec::new() }
    }

    async fn open(&self) -> Result<SendRequest<Bytes>> {
        let tcp = TcpStream::connect(self.address).await?;
        tcp.set_nodelay(true)?;
        let (sender, connection) = h2::client::handshake(tcp).await?;
        tokio::spawn(connection);
        Ok(sender)
    }
}

impl Driver for Grpc {
    fn connect(&mut self, in_flight: usize) -> Result<()> {
        let entries = vec![Entry { key: "user".into(), value: self.client.clone() }];
        let message =
            RateLimitRequest { domain: "bench".into(), descriptors: vec![Descriptor { entries }] };
        let length = u32::try_from(message.encoded_len())?.to_be_bytes();
        let template = Template::new([&[0][..], &length, &message.encode_to_vec()].concat());

        self.streams.clear();
        while self.streams.len() < in_flight {
            let stream = (block_on(self.open())?, template.clone());
            self.streams.resize(in_flight.min(self.streams.len() + STREAMS_PER_CONNECTION), stream);
        }
        Ok(())
    }

    fn drive(&mut self, keys: &Keys, schedule: &Schedule) -> Result<Tally> {
        let uri: Uri = format!("http://{}{METHOD}", self.address).parse()?;
        let head = Request::post(uri)
            .header("content-type", "application/grpc")
            .header("te", "trailers")
            .body(())?;
        keep_calling(&mut self.streams, schedule, async |(sender, message), tally| {
            std::future::poll_fn(|cx| sender.poll_ready(cx)).await?;
            let (response, mut body) = sender.send_request(head.clone(), false)?;
            body.send_data(Bytes::copy_from_slice(message.fill(keys)), true)?;

            let (head, mut body) = response.await?.into_parts();
            let mut reply = Vec::new();
            while let Some(chunk) = body.data().await.transpose()? {
                body.flow_control().release_capacity(chunk.len())?;
                reply.extend_from_slice(&chunk);
            }
            let reply = reply
                .get(PREFIX_BYTES..)
                .with_context(|| format!("a gRPC error: {:?}", head.headers))?;
            match RateLimitResponse::decode(reply)?.overall_code {
                code @ (OK | OVER_LIMIT) => tally.count(code == OK),
                code => bail!("code {code} is not a decision"),
            }
            Ok(())
        })
    }
}
