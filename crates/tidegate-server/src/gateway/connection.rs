//! A request's way to an upstream server, in either version of HTTP.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::io;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll};

use bytes::Bytes;
use http::request::Parts;
use http::uri::Scheme;
use http::{HeaderMap, Request, Response, Uri, Version};
use http_body::{Body, Frame, SizeHint};
use hyper::body::Incoming;
use hyper::client::conn::http2;
use tokio::time::Sleep;

use super::plan::Server;
use super::upload::Upload;
use super::{headers, http1};

/// An HTTP/1.1 connection, or a stream's place on an HTTP/2 one.
pub(super) struct Connection {
    pub(super) wire: Wire,
    /// For the wait for a response. Moving a timer's deadline costs far less than a new timer.
    pub(super) timer: Pin<Box<Sleep>>,
    pub(super) is_reused: bool,
}

/// As a [`Body`], it is that of the last response.
#[expect(clippy::large_enum_variant, reason = "a connection is boxed whole")]
pub(super) enum Wire {
    Http1(http1::Connection),
    Http2(Rc<Shared>, Option<Incoming>),
}

/// An HTTP/2 connection. Each reference beside the pool's is a stream.
pub(super) struct Shared {
    pub(super) sender: RefCell<http2::SendRequest<Upload>>,
    pub(super) idle_sweeps: Cell<u32>,
}

pub(super) struct SendError {
    pub(super) cause: anyhow::Error,
    /// The request's body, if it is certain that nothing was sent.
    pub(super) unsent: Option<Upload>,
}

impl Wire {
    /// Sends a request, and waits for the head of its response.
    pub(super) async fn send(
        &mut self,
        head: &Parts,
        server: &Server,
        body: Upload,
    ) -> Result<Response<()>, SendError> {
        match self {
            Self::Http1(connection) => {
                connection.begin(head, server, body);
                Ok(poll_fn(|cx| connection.poll_head(cx, &head.method)).await?)
            }
            Self::Http2(shared, response_body) => {
                let response = Box::pin(shared.send(head, server, body)).await?;
                Ok(response.map(|body| *response_body = Some(body)))
            }
        }
    }
}

impl Shared {
    async fn send(
        &self,
        head: &Parts,
        server: &Server,
        body: Upload,
    ) -> Result<Response<Incoming>, SendError> {
        let scheme = if server.url.is_tls() { Scheme::HTTPS } else { Scheme::HTTP };
        let mut fields = HeaderMap::with_capacity(head.headers.len());
        headers::for_each_outgoing(head, server, |name, value| {
            _ = fields.append(name, value.clone())
        });
        let host = fields.remove(http::header::HOST);
        let target = head.uri.path_and_query().map(ToString::to_string).unwrap_or_default();
        let uri = Uri::builder().scheme(scheme).path_and_query(target);
        let uri = uri.authority(host.as_ref().map_or(&[][..], |host| host.as_bytes())).build()?;
        let mut request = Request::builder().method(&head.method).uri(uri).body(body)?;
        (*request.version_mut(), *request.headers_mut()) = (Version::HTTP_2, fields);

        let response = self.sender.borrow_mut().try_send_request(request);
        response.await.map_err(|mut error| SendError {
            unsent: error.take_message().map(Request::into_body),
            cause: error.into_error().into(),
        })
    }
}

impl<E: std::error::Error + Send + Sync + 'static> From<E> for SendError {
    fn from(cause: E) -> Self {
        Self { cause: cause.into(), unsent: None }
    }
}

impl Body for Wire {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        match self.get_mut() {
            Self::Http1(connection) => connection.poll_frame(cx),
            Self::Http2(_, Some(body)) => Pin::new(body).poll_frame(cx).map_err(io::Error::other),
            Self::Http2(_, None) => Poll::Ready(None),
        }
    }

    fn is_end_stream(&self) -> bool {
        match self {
            Self::Http1(connection) => connection.is_end_stream(),
            Self::Http2(_, body) => body.as_ref().is_none_or(Body::is_end_stream),
        }
    }

    fn size_hint(&self) -> SizeHint {
        match self {
            Self::Http1(connection) => connection.size_hint(),
            Self::Http2(_, body) => body.as_ref().map(Body::size_hint).unwrap_or_default(),
        }
    }
}
