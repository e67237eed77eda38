//! The routes that need no token.

use axum::extract::State;
use axum::response::IntoResponse;
use http::StatusCode;
use http::header::CONTENT_TYPE;

use super::NodeState;
use crate::metrics;

/// Whether the process is running
#[utoipa::path(get, path = "/healthz", security(()), responses((status = OK, body = String)))]
pub(super) async fn alive() -> &'static str {
    "ok\n"
}

/// Whether to send traffic here
///
/// A store that is down does not make a node unready.
#[utoipa::path(get, path = "/readyz", security(()), responses(
    (status = OK, body = String),
    (status = SERVICE_UNAVAILABLE, body = String, description = "Still loading, or shutting down"),
))]
pub(super) async fn ready(State(node): NodeState) -> (StatusCode, &'static str) {
    if node.drain.is_started() {
        (StatusCode::SERVICE_UNAVAILABLE, "shutting down\n")
    } else if node.limiter.control().is_ready().await {
        (StatusCode::OK, "ready\n")
    } else {
        (StatusCode::SERVICE_UNAVAILABLE, "loading client records\n")
    }
}

/// This node's metrics, for Prometheus
#[utoipa::path(get, path = "/metrics", security(()), responses((status = OK, body = String)))]
pub(super) async fn metrics(State(node): NodeState) -> impl IntoResponse {
    let text = metrics::render(&node).map_err(|_| StatusCode::INTERNAL_SERVER_ERROR);
    ([(CONTENT_TYPE, metrics::CONTENT_TYPE)], text)
}
