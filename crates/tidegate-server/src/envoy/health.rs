//! Health, as envoyproxy/ratelimit reports it. A store that is down is no reason to be taken out
//! of service, so only a drain is.

use std::future::poll_fn;

use bytes::Bytes;
use h2::server::SendResponse;
use http::{Response, StatusCode};
use prost::Message;

use super::grpc::{Failure, Messages};
use crate::serve::Node;

const SERVICES: [&str; 3] = ["", "ratelimit", "envoy.service.ratelimit.v3.RateLimitService"];

const SERVING: HealthResponse = HealthResponse { status: 1 };
const NOT_SERVING: HealthResponse = HealthResponse { status: 2 };
const SERVICE_UNKNOWN: HealthResponse = HealthResponse { status: 3 };

#[derive(Message)]
pub(super) struct HealthRequest {
    #[prost(string, tag = "1")]
    service: String,
}

#[derive(Message, PartialEq)]
struct HealthResponse {
    #[prost(int32, tag = "1")]
    status: i32,
}

/// `GET /healthcheck`.
pub(crate) fn healthcheck(node: &Node) -> Response<Bytes> {
    if !node.drain.is_started() {
        return Response::new("OK".into());
    }
    let mut response = Response::new("draining".into());
    *response.status_mut() = StatusCode::INTERNAL_SERVER_ERROR;
    response
}

pub(super) fn check(
    node: &Node,
    request: &HealthRequest,
    reply: &mut SendResponse<Bytes>,
) -> Result<(), Failure> {
    match status(node, request) {
        SERVICE_UNKNOWN => Err(Failure::status(Failure::NOT_FOUND, "no such service")),
        status => Messages::begin(reply)?.end_with(&status),
    }
}

/// The stream ends with its one change, so that it does not hold up the drain.
pub(super) async fn watch(
    node: &Node,
    request: HealthRequest,
    reply: &mut SendResponse<Bytes>,
) -> Result<(), Failure> {
    let mut messages = Messages::begin(reply)?;
    if !node.drain.is_started() {
        messages.send(&status(node, &request))?;
    }
    tokio::select! {
        () = node.drain.started() => messages.end_with(&status(node, &request)),
        _ = poll_fn(|cx| messages.0.poll_reset(cx)) => Err(Failure::CallerHasGone),
    }
}

fn status(node: &Node, request: &HealthRequest) -> HealthResponse {
    match SERVICES.contains(&request.service.as_str()) {
        true if node.drain.is_started() => NOT_SERVING,
        true => SERVING,
        false => SERVICE_UNKNOWN,
    }
}
