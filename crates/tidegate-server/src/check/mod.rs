//! The decision API and forward auth.

pub(crate) async fn serve_connection(
    _stream: crate::serve::Stream,
    _peer: std::net::SocketAddr,
    _node: std::sync::Arc<crate::serve::Node>,
    _guard: std::sync::Arc<crate::serve::Guard>,
) {
}
