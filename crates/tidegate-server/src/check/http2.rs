//! HTTP/2 on `h2` itself. A general server's layers would cost a gRPC call more than deciding it.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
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
use crate::serve::http::{MAX_HEAD_BYTES, only_when_woken};

/// Envoy opens another connection when it has more calls in flight.
const MAX_STREAMS: u32 = 256;
/// `h2` also sizes its budget for small frames by this, and every call is one small frame.
const CONNECTION_WINDOW: u32 = 4 << 20;

/// Answers calls until the caller leaves, stays idle, or the node has drained.
pub(super) async fn serve(stream: Stream, caller: Rc<Caller>, timeouts: Timeouts) {
    let handshake = Builder::new()
        .max_concurrent_streams(MAX_STREAMS)
        .max_pending_accept_reset_streams(MAX_STREAMS as usize)
        .max_header_list_size(MAX_HEAD_BYTES as u32)
        .initial_connection_window_size(CONNECTION_WINDOW)
        .handshake(stream);
    let Ok(Ok(connection)) = timeout(timeouts.header, handshake).await else { return };
    let drain = caller.node.drain.clone();
    let mut calls = Calls { connection, caller, accepted: 0 };

    // Two looks that find no new call are at least `idle` apart.
    let mut closing = pin!(only_when_woken(drain.closing()));
    loop {
        let accepted = calls.accepted;
        tokio::select! {
            biased;
            () = calls.run() => return,
            () = &mut closing => break,
            () = sleep(timeouts.idle) => if calls.accepted == accepted && calls.are_answered() {
                break;
            },
        }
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
    connection: Connection<Stream, Bytes>,
    /// Each call that is being answered holds a clone.
    caller: Rc<Caller>,
    accepted: u64,
}

impl Calls {
    /// Gives each call a task. The connection is polled again only after all that were ready have
    /// run, so their answers leave in one write.
    async fn run(&mut self) {
        while let Some(call) = self.connection.accept().await {
            match call {
                Ok((request, reply)) => spawn_local(answer(self.caller.clone(), request, reply)),
                Err(error) => return debug!(%error, "a connection ended early"),
            };
            self.accepted += 1;
        }
    }

    fn are_answered(&self) -> bool {
        Rc::strong_count(&self.caller) == 1
    }
}

/// An error in sending means that the caller has gone, and there is nobody left to tell.
async fn answer(caller: Rc<Caller>, request: Request<RecvStream>, mut reply: SendResponse<Bytes>) {
    let request = request.map(Received);
    if envoy::is_grpc(&request) {
        let _ = envoy::answer_grpc(&caller, request, reply).await;
        return;
    }
    let is_head = request.method() == Method::HEAD;
    let responding = Box::pin(caller.respond(request));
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
