//! Serves the admin router behind the listener's guard.

use std::sync::Arc;

use axum::body::Body;
use http::{HeaderValue, Method, Request};
use hyper::body::Incoming;
use tower_service::Service;

use super::worker::Services;
use super::{Guard, Refusal, Stream};
use crate::dashboard;

pub(super) async fn serve_connection(stream: Stream, services: &Services, guard: Arc<Guard>) {
    let router = services.admin.clone();
    let timeouts = services.node.config.load().serving.timeouts;
    super::http::serve_until(&services.admin_drain, stream, timeouts, move |request| {
        let (admission, mut router) = (admit(&guard, &request), router.clone());
        async move {
            if let Err(refusal) = admission {
                return refusal.response().map(Body::from);
            }
            let request = request.map(|body| super::http::TimedBody::new(body, timeouts.client));
            let Ok(response) = router.call(request).await;
            response
        }
    })
    .await;
}

fn admit(guard: &Guard, request: &Request<Incoming>) -> Result<(), Refusal> {
    let path = request.uri().path();
    let is_open = matches!(path, "/healthz" | "/readyz" | "/metrics") || dashboard::is_public(path);
    if is_open && matches!(*request.method(), Method::GET | Method::HEAD) {
        return Ok(());
    }
    guard.admit(|name| match request.uri().authority() {
        Some(authority) if name == "host" => Some(authority.as_str().as_bytes()),
        _ => request.headers().get(name).map(HeaderValue::as_bytes),
    })
}
