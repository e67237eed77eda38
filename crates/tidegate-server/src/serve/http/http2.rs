//! Serves one HTTP/2 connection.

use std::future::ready;
use std::rc::Rc;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::FutureExt;
use h2::Reason;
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
use super::{BoxError, MAX_BUFFER_BYTES, MAX_HEAD_BYTES, TimedHeads, supervise};
use crate::serve::census::Share;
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
    mut stream: Stream,
    timeouts: Timeouts,
    respond: impl Fn(Request<Incoming>) -> F + 'static,
) -> Result<(), BoxError>
where
    F: Future<Output = Response<B>> + 'static,
    B: Body<Data = Bytes, Error: Into<BoxError>> + 'static,
{
    let own_share = stream.take_share().map(Rc::new);
    let activity = Arc::new(Activity::new(drain.clone(), true));
    let watchdog = Watchdog::new(activity.clone(), timeouts);
    let io = TimedHeads::new(WatchedIo::new(stream, activity.clone()), timeouts.header);
    let readers = Readers::new(timeouts.client);
    let mut builder = Builder::new(readers.clone());
    builder
        .max_concurrent_streams(MAX_STREAMS)
        .initial_stream_window_size(STREAM_WINDOW)
        .initial_connection_window_size(CONNECTION_WINDOW)
        .max_header_list_size(MAX_HEAD_BYTES as u32)
        .max_send_buf_size(MAX_BUFFER_BYTES);
    let service = service_fn(move |request: Request<Incoming>| {
        let share = match own_share.as_ref().map(share_for_request).transpose() {
            Ok(share) => share,
            Err(refusal) => return ready(Err(refusal)).left_future(),
        };
        let (in_flight, readers) = ((activity.begin(), share), readers.clone());
        let is_head = request.method() == Method::HEAD;
        let answer = respond(request).map(move |response| {
            let response = bare_if(is_head, response).map(|body| readers.watch(body));
            Ok(response.map(|body| TrackedBody::new(body, in_flight)))
        });
        answer.right_future()
    });
    let connection = Box::pin(builder.serve_connection(TokioIo::new(io), service));
    supervise(connection, |it| it.graceful_shutdown(), watchdog, drain).await
}

/// A connection's own share covers one request at a time, as it does over HTTP/1.1. Each further
/// one may take a connection to an upstream, so it counts as a connection would.
fn share_for_request(own: &Rc<Share>) -> Result<Rc<Share>, h2::Error> {
    if Rc::strong_count(own) == 1 {
        return Ok(own.clone());
    }
    own.another().map(Rc::new).ok_or_else(|| Reason::REFUSED_STREAM.into())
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
