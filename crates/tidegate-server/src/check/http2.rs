//! HTTP/2 on `h2` itself. A general server's layers would cost a gRPC call more than deciding it.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use h2::RecvStream;
use h2::server::{Builder, Connection, SendResponse};
use http::{Method, Request};
use http_body::{Body, Frame};
use tidegate::config::serving::Timeouts;
use tokio::task::spawn_local;
use tokio::time::{sleep, timeout};
use tracing::debug;

use super::Caller;
use crate::envoy;
use crate::serve::Stream;
use crate::serve::http::{MAX_HEAD_BYTES, TimedHeads, only_when_woken};

/// Envoy opens another connection when it has more calls in flight.
const MAX_STREAMS: u32 = 256;
/// `h2` also sizes its budget for small frames by this, and every call is one small frame.
const CONNECTION_WINDOW: u32 = 4 << 20;
/// A timer looks this often within the idle timeout, so it is at most a quarter late.
const LOOKS_PER_TIMEOUT: u32 = 8;

/// Answers calls until the caller leaves, stays idle, or the node has drained.
pub(super) async fn serve(stream: Stream, caller: Rc<Caller>, timeouts: Timeouts) {
    let handshake = Builder::new()
        .max_concurrent_streams(MAX_STREAMS)
        .max_pending_accept_reset_streams(MAX_STREAMS as usize)
        .max_header_list_size(MAX_HEAD_BYTES as u32)
        .initial_connection_window_size(CONNECTION_WINDOW)
        .handshake(TimedHeads::new(stream, timeouts.header));
    let Ok(Ok(connection)) = timeout(timeouts.header, handshake).await else { return };
    let drain = caller.node.drain.clone();
    let mut calls = Calls { connection, caller, accepted: 0 };

    // Envoy connects ahead of its first call, so the wait for that one is `idle` too.
    let mut closing = pin!(only_when_woken(drain.closing()));
    let mut quiet_looks = 0;
    while quiet_looks <= LOOKS_PER_TIMEOUT {
        let accepted = calls.accepted;
        tokio::select! {
            biased;
            () = calls.run() => return,
            () = &mut closing => break,
            () = sleep(timeouts.idle / LOOKS_PER_TIMEOUT) => {}
        }
        let is_quiet = calls.accepted == accepted && calls.are_answered();
        quiet_looks = if is_quiet { quiet_looks + 1 } else { 0 };
    }
    calls.connection.graceful_shutdown();
    tokio::select! {
        biased;
        () = calls.run() => {}
        () = sleep(timeouts.client) => {}
        () = drain.over() => {}
    }
}

/// The calls on one connection.
struct Calls {
    connection: Connection<TimedHeads<Stream>, Bytes>,
    /// Each call that is being answered holds a clone.
    caller: Rc<Caller>,
    accepted: u64,
}

impl Calls {
    /// Polling the connection writes what it has, so all calls that have arrived are accepted
    /// before any is answered, and their answers leave together. Only one that must wait gets a task.
    async fn run(&mut self) {
        let mut arrived = Vec::new();
        poll_fn(|cx| {
            while let Poll::Ready(call) = self.connection.poll_accept(cx) {
                match call {
                    Some(Ok((request, reply))) => arrived.push(self.begin(request, reply)),
                    Some(Err(error)) => {
                        debug!(%error, "a connection ended early");
                        return Poll::Ready(());
                    }
                    None => return Poll::Ready(()),
                }
                self.accepted += 1;
            }
            for mut call in arrived.drain(..) {
                if (&mut call).now_or_never().is_none() {
                    spawn_local(call);
                }
            }
            // An answer wakes the connection.
            Poll::Pending
        })
        .await;
    }

    fn begin(
        &self,
        request: Request<RecvStream>,
        reply: SendResponse<Bytes>,
    ) -> LocalBoxFuture<'static, ()> {
        let (caller, (head, body)) = (self.caller.clone(), request.into_parts());
        if envoy::is_grpc(&head) {
            let opening = envoy::Opening::of(&head, &caller);
            Box::pin(envoy::answer_grpc(caller, opening, Received(body), reply))
        } else {
            Box::pin(answer(caller, Request::from_parts(head, Received(body)), reply))
        }
    }

    fn are_answered(&self) -> bool {
        Rc::strong_count(&self.caller) == 1
    }
}

/// An error in sending means that the caller has gone, and there is nobody left to tell.
async fn answer(caller: Rc<Caller>, request: Request<Received>, mut reply: SendResponse<Bytes>) {
    let is_head = request.method() == Method::HEAD;
    let responding = pin!(caller.respond(request));
    let Some(response) = unless_reset(&mut reply, responding).await else { return };
    let (head, body) = response.into_parts();
    let is_bare = is_head || body.is_empty();
    if let Ok(mut sender) = reply.send_response(http::Response::from_parts(head, ()), is_bare)
        && !is_bare
    {
        let _ = sender.send_data(body, true);
    }
}

/// Drops `work` if the caller cancels the call, which refunds a request that is being delayed.
pub(crate) async fn unless_reset<T>(
    reply: &mut SendResponse<Bytes>,
    mut work: impl Future<Output = T> + Unpin,
) -> Option<T> {
    poll_fn(|cx| match Pin::new(&mut work).poll(cx) {
        Poll::Ready(done) => Poll::Ready(Some(done)),
        Poll::Pending => reply.poll_reset(cx).map(|_| None),
    })
    .await
}

/// A call's body, which opens the caller's window as it is read.
struct Received(RecvStream);

impl Body for Received {
    type Data = Bytes;
    type Error = h2::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, h2::Error>>> {
        Poll::Ready(ready!(self.0.poll_data(cx)).map(|data| {
            let data = data?;
            self.0.flow_control().release_capacity(data.len())?;
            Ok(Frame::data(data))
        }))
    }

    fn is_end_stream(&self) -> bool {
        self.0.is_end_stream()
    }
}
