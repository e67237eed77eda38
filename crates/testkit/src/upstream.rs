//! A mock backend.

use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytes::Bytes;
use http::{HeaderMap, Method, Request, Response, Uri, Version};
use http_body_util::combinators::BoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use parking_lot::Mutex;
use tokio::sync::mpsc;
use tokio_rustls::TlsAcceptor;

use crate::Certificates;
use crate::runtime::Listener;

/// The body of a mock's response or a test's request.
pub type Body = BoxBody<Bytes, io::Error>;

/// A body that is complete from the start.
pub fn full(bytes: impl Into<Bytes>) -> Body {
    Full::new(bytes.into()).map_err(|never| match never {}).boxed()
}

/// A body that yields each chunk as it is sent, and ends when the sender is dropped.
pub fn streamed() -> (mpsc::UnboundedSender<Bytes>, Body) {
    let (sender, mut chunks) = mpsc::unbounded_channel();
    let frames = futures_util::stream::poll_fn(move |cx| {
        chunks.poll_recv(cx).map(|c| c.map(Frame::data).map(Ok))
    });
    (sender, StreamBody::new(frames).boxed())
}

/// The head of a request that reached an [`Upstream`].
#[derive(Debug, Clone)]
pub struct Received {
    /// The method.
    pub method: Method,
    /// The target, as it was sent.
    pub uri: Uri,
    /// The protocol version.
    pub version: Version,
    /// The headers.
    pub headers: HeaderMap,
}

/// A backend that speaks HTTP/1.1, with upgrades, and HTTP/2, and remembers what reached it.
pub struct Upstream {
    listener: Listener,
    scheme: &'static str,
    traffic: Arc<Traffic>,
}

#[derive(Default)]
struct Traffic {
    connections: AtomicUsize,
    requests: Mutex<Vec<Received>>,
}

impl Upstream {
    /// Answers every request with 200 and `ok`, after reading its body.
    pub fn ok() -> Self {
        Self::start(|request| async {
            let _ = request.into_body().collect().await;
            Response::new(full("ok"))
        })
    }

    /// Answers every request with its own body.
    pub fn echo() -> Self {
        Self::start(|request| async {
            Response::new(request.into_body().map_err(io::Error::other).boxed())
        })
    }

    /// Answers with `handler`.
    pub fn start<F>(handler: impl Fn(Request<Incoming>) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Response<Body>> + Send + 'static,
    {
        Self::spawn(None, handler)
    }

    /// Answers with `handler`, over TLS.
    pub fn start_tls<F>(
        certificates: &Certificates,
        handler: impl Fn(Request<Incoming>) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Response<Body>> + Send + 'static,
    {
        Self::spawn(Some(Arc::new(certificates.server_config()).into()), handler)
    }

    fn spawn<F>(
        tls: Option<TlsAcceptor>,
        handler: impl Fn(Request<Incoming>) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Response<Body>> + Send + 'static,
    {
        let scheme = if tls.is_some() { "https" } else { "http" };
        let traffic = Arc::new(Traffic::default());
        let (seen, handler) = (traffic.clone(), Arc::new(handler));
        let listener = Listener::spawn(move |stream| {
            let (seen, handler, tls) = (seen.clone(), handler.clone(), tls.clone());
            seen.connections.fetch_add(1, Ordering::Relaxed);
            let service = service_fn(move |request: Request<Incoming>| {
                seen.requests.lock().push(Received {
                    method: request.method().clone(),
                    uri: request.uri().clone(),
                    version: request.version(),
                    headers: request.headers().clone(),
                });
                let response = handler(request);
                async { Ok::<_, Infallible>(response.await) }
            });
            async move {
                let server = auto::Builder::new(TokioExecutor::new());
                // A peer that hangs up is often the very thing under test.
                let _ = match tls {
                    None => {
                        server.serve_connection_with_upgrades(TokioIo::new(stream), service).await
                    }
                    Some(tls) => match tls.accept(stream).await {
                        Ok(stream) => {
                            server
                                .serve_connection_with_upgrades(TokioIo::new(stream), service)
                                .await
                        }
                        Err(error) => Err(error.into()),
                    },
                };
            }
        });
        Self { listener, scheme, traffic }
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.listener.address
    }

    /// Its URL, with no path.
    pub fn url(&self) -> String {
        format!("{}://{}", self.scheme, self.address())
    }

    /// How many requests have reached it.
    pub fn hits(&self) -> usize {
        self.traffic.requests.lock().len()
    }

    /// The requests that have reached it, oldest first.
    pub fn requests(&self) -> Vec<Received> {
        self.traffic.requests.lock().clone()
    }

    /// How many connections it has accepted.
    pub fn connections(&self) -> usize {
        self.traffic.connections.load(Ordering::Relaxed)
    }
}
