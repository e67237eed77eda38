//! Serves HTTP/1.1 and HTTP/2 on one connection, within the limits that every listener shares.

mod activity;
mod body;
mod heads;
mod http2;
mod io;
mod readers;

use std::convert::Infallible;
use std::fmt::Display;
use std::pin::{Pin, pin};
use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::{Either, select};
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use http::header::{CONNECTION, CONTENT_TYPE};
use http::{HeaderValue, Request, Response, StatusCode};
use http_body::Body;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use tidegate::config::serving::Timeouts;
use tokio::time::timeout;
use tracing::debug;

use self::activity::{Activity, Watchdog};
pub(crate) use self::body::TimedBody;
use self::body::TrackedBody;
pub(crate) use self::heads::TimedHeads;
use self::io::WatchedIo;
use super::{Drain, Node, Stream};

/// The request line and headers together: several times what large cookies and tokens need.
pub(crate) const MAX_HEAD_BYTES: usize = 64 * 1024;
/// What one connection or stream buffers in each direction, however large the body.
pub(crate) const MAX_BUFFER_BYTES: usize = 128 * 1024;

pub(crate) type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// Runs hyper's tasks on the worker that owns the connection.
#[derive(Clone, Copy)]
pub(crate) struct LocalExecutor;

impl<F: Future + 'static> hyper::rt::Executor<F> for LocalExecutor {
    fn execute(&self, task: F) {
        tokio::task::spawn_local(task);
    }
}

/// Answers requests with `respond` until the client leaves, is too slow, or the node has drained.
pub(crate) fn serve<F, B>(
    stream: Stream,
    node: &Node,
    respond: impl Fn(Request<Incoming>) -> F + 'static,
) -> impl Future<Output = ()>
where
    F: Future<Output = Response<B>> + 'static,
    B: Body<Data = Bytes, Error: Into<BoxError>> + 'static,
{
    serve_until(&node.drain, stream, node.config.load().serving.timeouts, respond)
}

/// Like [`serve`], for a listener that drains at a time of its own.
pub(super) async fn serve_until<F, B>(
    drain: &Drain,
    mut stream: Stream,
    timeouts: Timeouts,
    respond: impl Fn(Request<Incoming>) -> F + 'static,
) where
    F: Future<Output = Response<B>> + 'static,
    B: Body<Data = Bytes, Error: Into<BoxError>> + 'static,
{
    let is_http2 = tokio::select! {
        biased;
        is_http2 = timeout(timeouts.header, stream.speaks_http2()) => is_http2,
        () = drain.closing() => return,
    };
    let Ok(Ok(is_http2)) = is_http2 else { return };
    let outcome = if is_http2 {
        Box::pin(http2::serve(drain, stream, timeouts, respond)).await
    } else {
        serve_http1(drain, stream, timeouts, respond).await
    };
    if let Err(error) = outcome {
        debug!(%error, "a connection ended early");
    }
}

async fn serve_http1<F, B>(
    drain: &Drain,
    stream: Stream,
    timeouts: Timeouts,
    respond: impl Fn(Request<Incoming>) -> F + 'static,
) -> Result<(), BoxError>
where
    F: Future<Output = Response<B>> + 'static,
    B: Body<Data = Bytes, Error: Into<BoxError>> + 'static,
{
    let activity = Arc::new(Activity::new(drain.clone(), false));
    let watchdog = Watchdog::new(activity.clone(), timeouts);
    let io = TokioIo::new(WatchedIo::new(stream, activity.clone()));
    let service = service_fn(move |request| {
        let in_flight = activity.begin();
        respond(request).map(move |mut response| {
            if in_flight.is_last() && response.status() != StatusCode::SWITCHING_PROTOCOLS {
                response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
            }
            Ok::<_, Infallible>(response.map(|body| TrackedBody::new(body, in_flight)))
        })
    });
    let connection = Box::pin(http1_server().serve_connection(io, service).with_upgrades());
    supervise(connection, |it| it.graceful_shutdown(), watchdog, drain).await
}

/// Runs a connection. When its time is up it is asked to `close`, and then dropped.
async fn supervise<C: Future<Output = hyper::Result<()>>>(
    mut connection: Pin<Box<C>>,
    close: impl FnOnce(Pin<&mut C>),
    mut watchdog: Watchdog,
    drain: &Drain,
) -> Result<(), BoxError> {
    let time_to_close = async {
        tokio::select! {
            () = watchdog.expired() => {}
            () = drain.closing() => {}
        }
    };
    if let Either::Left((outcome, _)) =
        select(&mut connection, pin!(only_when_woken(time_to_close))).await
    {
        return Ok(outcome?);
    }
    close(connection.as_mut());
    tokio::select! {
        biased;
        outcome = connection => Ok(outcome?),
        () = watchdog.expired() => Err("the client was too slow".into()),
        () = drain.over() => Err("the server is stopping".into()),
    }
}

/// A task polls all that it waits for whenever any of it wakes, and a timer or a channel would take
/// its lock for each request. A set gives its member a waker of its own.
pub(crate) async fn only_when_woken(future: impl Future<Output = ()>) {
    FuturesUnordered::from_iter([future]).next().await;
}

/// Waits until the 101 has been sent, and takes back the socket and what was read beyond the head.
pub(crate) async fn upgraded(upgrade: OnUpgrade) -> Option<(Stream, Bytes)> {
    let parts = upgrade.await.ok()?.downcast::<TokioIo<WatchedIo>>().ok()?;
    Some((parts.io.into_inner().into_stream(), parts.read_buf))
}

fn http1_server() -> http1::Builder {
    let mut builder = http1::Builder::new();
    builder.max_header_size(MAX_HEAD_BYTES).max_buf_size(MAX_BUFFER_BYTES);
    // One `send` of a copied buffer is cheaper than a `writev` of its pieces.
    builder.writev(false).header_read_timeout(None);
    builder
}

/// A JSON answer with `error` and `message`.
pub(crate) fn error(status: StatusCode, code: &str, message: impl Display) -> Response<Bytes> {
    let body = serde_json::json!({ "error": code, "message": message.to_string() });
    let mut response = Response::new(body.to_string().into());
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response
}
