//! The admin API, with the health checks and the metrics.

pub(crate) mod bans;
pub(crate) mod clients;
mod error;
pub(crate) mod extract;
mod find;
mod health;
mod import;
mod openapi;
pub(crate) mod record;
pub(crate) mod rules;
pub(crate) mod usage;
mod who;

use std::sync::Arc;

use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::routing::{get, post, put};
use http::StatusCode;
use tokio::runtime::Handle;

pub(crate) use self::error::{ApiError, Result};
pub(crate) use self::rules::state_of;
pub(crate) use self::who::Who;
use crate::serve::Node;

type NodeState = axum::extract::State<Arc<Node>>;

/// Every route but the dashboard's. The listener's guard stands in front of it.
pub(crate) fn router(node: Arc<Node>) -> Router {
    let import = post(clients::import).layer(DefaultBodyLimit::max(import::MAX_BYTES));
    Router::new()
        .route("/healthz", get(health::alive))
        .route("/readyz", get(health::ready))
        .route("/metrics", get(health::metrics))
        .route("/v1/openapi.json", get(openapi::document))
        .route("/v1/usage", get(usage::show).delete(usage::reset))
        .route("/v1/clients", import.get(clients::export))
        .route(
            "/v1/clients/{attribute}/{*value}",
            get(clients::show).put(clients::put).delete(clients::delete),
        )
        .route("/v1/bans", get(bans::list).post(bans::add).delete(bans::lift))
        .route("/v1/rules", get(rules::list).put(rules::publish))
        .route("/v1/rules/history", get(rules::history))
        .route("/v1/rules/published", get(rules::published))
        .route("/v1/rules/rollback", post(rules::roll_back))
        .route("/v1/rules/{rule}/switch", put(rules::switch).delete(rules::unswitch))
        .fallback(async || ApiError::not_found("no such route; /v1/openapi.json lists them"))
        .method_not_allowed_fallback(async || {
            ApiError::new(StatusCode::METHOD_NOT_ALLOWED, "the route does not take this method")
        })
        .with_state(node)
}

/// Runs work that grows with the number of records on a thread of its own, so that it holds up no
/// decision. It runs to its end even if the caller hangs up.
async fn apart<T: Send + 'static>(
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> Result<T> {
    let runtime = Handle::current();
    let outcome = tokio::task::spawn_blocking(move || runtime.block_on(work)).await;
    outcome.map_err(|error| ApiError::new(StatusCode::INTERNAL_SERVER_ERROR, error))?
}
