//! The admin API.

pub(crate) fn router(_node: std::sync::Arc<crate::serve::Node>) -> axum::Router {
    axum::Router::new()
}
