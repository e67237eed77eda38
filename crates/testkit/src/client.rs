//! An HTTP client with the few conveniences that tests need.

use std::error::Error;
use std::net::IpAddr;

use bytes::Bytes;
use http::{HeaderMap, Request, Response, request};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::{self, connect::HttpConnector};
use hyper_util::rt::TokioExecutor;
use rustls::RootCertStore;
use serde_json::Value;

use crate::certificates::trusting;
use crate::{Body, Certificates, PATIENCE, full};

type Pool = legacy::Client<HttpsConnector<HttpConnector>, Body>;

/// A pooling client. It speaks HTTP/1.1 from 127.0.0.1 unless told otherwise.
#[derive(Clone)]
pub struct Client {
    options: Options,
    pool: Pool,
}

#[derive(Clone)]
struct Options {
    http2: bool,
    source: Option<IpAddr>,
    tls: rustls::ClientConfig,
}

impl Default for Client {
    fn default() -> Self {
        Self::with(Options { http2: false, source: None, tls: trusting(RootCertStore::empty()) })
    }
}

impl Client {
    /// A client with no connections yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Speaks HTTP/2 only, with prior knowledge on plain connections.
    pub fn http2(self) -> Self {
        Self::with(Options { http2: true, ..self.options })
    }

    /// Connects from another loopback address, such as `[127, 0, 0, 2]`, to be another client.
    pub fn source(self, address: impl Into<IpAddr>) -> Self {
        Self::with(Options { source: Some(address.into()), ..self.options })
    }

    /// Trusts these certificates for `https` URLs.
    pub fn trusting(self, certificates: &Certificates) -> Self {
        Self::with(Options { tls: certificates.client_config(), ..self.options })
    }

    fn with(options: Options) -> Self {
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_local_address(options.source);
        let tls = HttpsConnectorBuilder::new().with_tls_config(options.tls.clone()).https_or_http();
        let connector = match options.http2 {
            true => tls.enable_http2().wrap_connector(tcp),
            false => tls.enable_http1().wrap_connector(tcp),
        };
        let pool = legacy::Client::builder(TokioExecutor::new())
            .http2_only(options.http2)
            .build(connector);
        Self { options, pool }
    }

    /// Begins a request with any method.
    pub fn request(&self, method: &str, url: impl AsRef<str>) -> Call {
        Call {
            pool: self.pool.clone(),
            head: Request::builder().method(method).uri(url.as_ref()),
            body: full(""),
        }
    }

    /// Begins a GET.
    pub fn get(&self, url: impl AsRef<str>) -> Call {
        self.request("GET", url)
    }

    /// Begins a POST.
    pub fn post(&self, url: impl AsRef<str>) -> Call {
        self.request("POST", url)
    }

    /// Begins a PUT.
    pub fn put(&self, url: impl AsRef<str>) -> Call {
        self.request("PUT", url)
    }

    /// Begins a DELETE.
    pub fn delete(&self, url: impl AsRef<str>) -> Call {
        self.request("DELETE", url)
    }
}

/// A request being built. It borrows nothing, so it can be sent from a spawned task.
#[must_use]
pub struct Call {
    pool: Pool,
    head: request::Builder,
    body: Body,
}

impl Call {
    /// Adds a header line; a name can be repeated.
    pub fn header(self, name: &str, value: impl AsRef<[u8]>) -> Self {
        Self { head: self.head.header(name, value.as_ref()), ..self }
    }

    /// Sets the body.
    pub fn body(self, body: impl Into<Bytes>) -> Self {
        self.streamed_body(full(body))
    }

    /// Sets a body made by [`streamed`](crate::streamed).
    pub fn streamed_body(self, body: Body) -> Self {
        Self { body, ..self }
    }

    /// Sets a JSON body and its content type. Takes `json!(…)` or text.
    pub fn json(self, value: impl ToString) -> Self {
        self.header("content-type", "application/json").body(value.to_string())
    }

    /// Sends the request and reads the whole response.
    pub async fn send(self) -> Reply {
        self.try_send().await.unwrap_or_else(|error| panic!("the request failed: {error:?}"))
    }

    /// Like [`Self::send`], where a failed connection is an expected outcome.
    pub async fn try_send(self) -> Result<Reply, Box<dyn Error + Send + Sync>> {
        let exchange = async {
            let (head, body) = self.pool.request(self.head.body(self.body)?).await?.into_parts();
            let body = body.collect().await?;
            let trailers = body.trailers().cloned().unwrap_or_default();
            Ok(Reply {
                status: head.status.as_u16(),
                headers: head.headers,
                body: body.to_bytes(),
                trailers,
            })
        };
        tokio::time::timeout(PATIENCE, exchange).await?
    }

    /// Sends the request and returns as soon as the response's head arrives.
    pub async fn stream(self) -> Response<Incoming> {
        let response = self.pool.request(self.head.body(self.body).expect("a valid request"));
        tokio::time::timeout(PATIENCE, response)
            .await
            .expect("a response in time")
            .expect("a response")
    }
}

/// A whole response.
#[derive(Debug, Clone)]
pub struct Reply {
    /// The status code.
    pub status: u16,
    /// The headers.
    pub headers: HeaderMap,
    /// The body.
    pub body: Bytes,
    /// The trailers, which hold a gRPC status.
    pub trailers: HeaderMap,
}

impl Reply {
    /// The first value of a header.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(|value| value.to_str().expect("a header in ASCII"))
    }

    /// A header that must be present and a number.
    #[track_caller]
    pub fn number(&self, name: &str) -> u64 {
        self.header(name)
            .and_then(|value| value.parse().ok())
            .unwrap_or_else(|| panic!("no {name} in {self:?}"))
    }

    /// The body as text.
    pub fn text(&self) -> &str {
        std::str::from_utf8(&self.body).expect("a body in UTF-8")
    }

    /// The body as JSON.
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_else(|error| panic!("{error} in {self:?}"))
    }
}
