//! The dashboard and its playground.

pub(crate) fn router(_node: &std::sync::Arc<crate::serve::Node>) -> axum::Router {
    axum::Router::new()
}

pub(crate) fn is_public(_path: &str) -> bool {
    false
}
