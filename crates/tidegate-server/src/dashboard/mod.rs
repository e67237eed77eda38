//! The dashboard and its playground: static files, and the figures that they ask for.

mod health;
mod history;
mod overview;
mod page;
mod playground;

use std::sync::Arc;

use axum::Router;

pub(crate) use self::page::is_public;
use crate::serve::Node;

/// The dashboard's routes. Starts recording the node's traffic, on the current runtime.
pub(crate) fn router(node: &Arc<Node>) -> Router {
    page::router().merge(overview::router(node)).merge(playground::router())
}
