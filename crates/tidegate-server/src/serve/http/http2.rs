//! Serves one HTTP/2 connection.

use std::convert::Infallible;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::FutureExt;
use http::header::CONTENT_LENGTH;
use http::{Method, Request, Response};
use http_body::Body;
use http_body_util::{Either, Empty};
use hyper::body::Incoming;
use hyper::server::conn::http2::Builder;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tidegate::config::serving::Timeouts;

use super::activity::{Activity, Watchdog};
use super::body::TrackedBody;
use super::io::WatchedIo;
use super::readers::Readers;
use super::{BoxError, MAX_BUFFER_BYTES, MAX_HEAD_BYTES, supervise};
use crate::serve::{Drain, Stream};

/// Browsers open at most 100 streams.
const MAX_STREAMS: u32 = 200;
/// What a client may upload ahead of a request that is delayed, or of a slow upstream.
const STREAM_WINDOW: u32 = 256 * 1024;
/// It takes 64 such uploads to hold up the others. `h2` also closes a connection whose small
/// frames, at 256 bytes each, fill half of this.
const CONNECTION_WINDOW: u32 = 64 * STREAM_WINDOW;

pub(super) async fn serve<F, B>(
    drain: &Drain,
    stream: Stream,
    timeouts: Timeouts,
    respond: impl Fn(Request<Incoming>) -> F + 'static,
) -> Result<(), BoxError>
where
    F: Future<Output = Response<B>> + 'static,
    B: Body<Data = Bytes, Error: Into<BoxError>> + 'static,
{
    let activity = Arc::new(Activity::new(drain.clone(), true));
    let watchdog = Watchdog::new(activity.clone(), timeouts);
    let io = WatchedIo::new(stream, activity.clone());
    let readers = Readers::new(timeouts.client);
    let mut builder = Builder::new(readers.clone());
    builder
        .max_concurrent_streams(MAX_STREAMS)
        .initial_stream_window_size(STREAM_WINDOW)
        .initial_connection_window_size(CONNECTION_WINDOW)
        .max_header_list_size(MAX_HEAD_BYTES as u32)
        .max_send_buf_size(MAX_BUFFER_BYTES);
    let service = service_fn(move |request: Request<Incoming>| {
        let (in_flight, readers) = (activity.begin(), readers.clone());
        let is_head = request.method() == Method::HEAD;
        respond(request).map(move |response| {
            let response = bare_if(is_head, response).map(|body| readers.watch(body));
            Ok::<_, Infallible>(response.map(|body| TrackedBody::new(body, in_flight)))
        })
    });
    let connection = Box::pin(builder.serve_connection(TokioIo::new(io), service));
    supervise(connection, |it| it.graceful_shutdown(), watchdog, drain).await
}

/// hyper leaves out the body of an answer to `HEAD` only over HTTP/1.1.
fn bare_if<B: Body>(is_head: bool, mut response: Response<B>) -> Response<Either<B, Empty<Bytes>>> {
    if !is_head {
        return response.map(Either::Left);
    }
    if let Some(length @ 1..) = response.body().size_hint().exact() {
        response.headers_mut().entry(CONTENT_LENGTH).or_insert(length.into());
    }
    response.map(|_| Either::Right(Empty::new()))
}
