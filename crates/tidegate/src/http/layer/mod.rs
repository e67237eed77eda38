//! The server side: a tower layer that puts a [`Limiter`] in front of a service.

mod future;
mod pass;

use std::fmt;
use std::net::SocketAddr;
use std::task::{Context, Poll};

use bytes::Bytes;
use http::request::Parts;
use http::{Extensions, Request, Response};
use http_body::Body;
use tower_layer::Layer;
use tower_service::Service;

pub use self::future::ResponseFuture;
use self::pass::Pass;
use super::admit::{Admission, Headroom, Wait, refuse};
use super::{RequestBody, ResponseBody};
use crate::{Decision, Limiter};

type FindPeer = fn(&Extensions) -> Option<SocketAddr>;

/// Applies a [`Limiter`]'s rules to every request of an axum, tonic or hyper server.
///
/// A refused request is answered here, with JSON or a gRPC status. Any other goes on, and its
/// response gets the rate-limit headers.
///
/// ```
/// use axum::{Router, body::Body, routing::get};
/// use http::Request;
/// use tidegate::http::RateLimitLayer;
/// use tidegate::rules::{Rate, Rule};
/// use tidegate::{Limiter, Settings};
/// use tower::ServiceExt;
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let rule = Rule::limit("api", Rate::per_minute(1)).with_key("header.x-api-key".parse()?);
/// let limiter = Limiter::new(Settings::with_rules([rule]))?;
/// let app = Router::new().route("/", get(async || "hello")).layer(RateLimitLayer::new(limiter));
///
/// for status in [200, 429] {
///     let request = Request::get("/").header("x-api-key", "k1").body(Body::empty())?;
///     assert_eq!(app.clone().oneshot(request).await?.status(), status);
/// }
/// # Ok(())
/// # }
/// ```
///
/// # The client's address
///
/// Rules keyed by `ip` need the peer's address in the request's extensions. Without it they are
/// skipped, and a warning is logged once.
///
/// | Server | What to do |
/// |---|---|
/// | axum | serve `app.into_make_service_with_connect_info::<SocketAddr>()` |
/// | tonic | see [`peer_from`](Self::peer_from) |
/// | hyper | insert the [`SocketAddr`] that `accept` returned |
///
/// # Attributes of your own
///
/// An earlier layer, such as one that authenticates, can supply `user` or any other attribute by
/// inserting [`Attributes`](crate::rules::Attributes) into the extensions.
#[derive(Clone)]
pub struct RateLimitLayer {
    limiter: Limiter,
    find_peer: FindPeer,
}

impl RateLimitLayer {
    /// A layer that asks `limiter`, and follows its reloads.
    pub fn new(limiter: Limiter) -> Self {
        Self { limiter, find_peer: usual_peer }
    }

    /// Sets how the peer's address is found.
    ///
    /// ```
    /// # use tidegate::{Limiter, Settings, http::RateLimitLayer};
    /// use tonic::transport::{Server, server::TcpConnectInfo};
    ///
    /// # let limiter = Limiter::new(Settings::default()).unwrap();
    /// let layer = RateLimitLayer::new(limiter)
    ///     .peer_from(|extensions| extensions.get::<TcpConnectInfo>()?.remote_addr());
    /// let server = Server::builder().layer(layer);
    /// ```
    #[must_use]
    pub fn peer_from(self, find_peer: fn(&Extensions) -> Option<SocketAddr>) -> Self {
        Self { find_peer, ..self }
    }
}

fn usual_peer(extensions: &Extensions) -> Option<SocketAddr> {
    #[cfg(feature = "axum")]
    if let Some(axum::extract::ConnectInfo(peer)) = extensions.get() {
        return Some(*peer);
    }
    extensions.get().copied()
}

impl<S> Layer<S> for RateLimitLayer {
    type Service = RateLimit<S>;

    fn layer(&self, inner: S) -> RateLimit<S> {
        RateLimit { inner, layer: self.clone() }
    }
}

impl fmt::Debug for RateLimitLayer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RateLimitLayer").finish_non_exhaustive()
    }
}

/// The service that [`RateLimitLayer`] makes.
#[derive(Clone, Debug)]
pub struct RateLimit<S> {
    inner: S,
    layer: RateLimitLayer,
}

impl<S, B, R> Service<Request<B>> for RateLimit<S>
where
    S: Service<Request<RequestBody<B>>, Response = Response<R>> + Clone,
    B: Body<Data = Bytes> + Unpin + Send + 'static,
    R: Body<Data = Bytes>,
{
    type Response = Response<ResponseBody<R>>;
    type Error = S::Error;
    type Future = ResponseFuture<S, B, R>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(cx)
    }

    #[inline]
    fn call(&mut self, mut request: Request<B>) -> Self::Future {
        let RateLimitLayer { limiter, find_peer } = &self.layer;
        let peer = find_peer(request.extensions()).map(|peer| peer.ip());
        let admission = Admission { peer, headroom: Headroom::Unknown };
        let pass = match Pass::by_shortcut(limiter, &mut request, peer) {
            Some(pass) => pass,
            None => match Pass::at_once(limiter, &mut request, admission) {
                Ok(pass) => pass,
                Err(stopped) => return self.stop(admission, *stopped, request),
            },
        };
        ResponseFuture::called(self.inner.call(request.map(RequestBody::unread)), pass)
    }
}

impl<S> RateLimit<S> {
    /// Refuses a request, or makes it wait.
    #[inline(never)]
    fn stop<B, R>(
        &mut self,
        admission: Admission,
        begun: Result<Decision, Wait>,
        request: Request<B>,
    ) -> ResponseFuture<S, B, R>
    where
        S: Service<Request<RequestBody<B>>> + Clone,
        B: Body<Data = Bytes> + Unpin + Send + 'static,
    {
        let (mut head, body) = request.into_parts();
        let wait = match begun {
            Ok(decision) => {
                return ResponseFuture::refused(refusal(&self.layer.limiter, decision, &head));
            }
            Err(wait) => wait,
        };
        let limiter = self.layer.limiter.clone();
        let admitting = async move {
            let resumed = admission.resume(&limiter, wait, &head, body).await;
            let (decision, body) = resumed.map_err(|refused| refused.response)?;
            if !decision.is_allowed() {
                return Err(refusal(&limiter, decision, &head));
            }
            let pass = limiter.with_settings(|settings| {
                Pass::new(&settings.answers, decision, admission.peer, &mut head.headers)
            });
            Ok((Request::from_parts(head, body), pass))
        };
        // The service that was polled ready goes with the request; its clone may not be ready.
        let clone = self.inner.clone();
        ResponseFuture::waiting(Box::pin(admitting), std::mem::replace(&mut self.inner, clone))
    }
}

fn refusal(limiter: &Limiter, decision: Decision, head: &Parts) -> Response<Bytes> {
    limiter.with_settings(|settings| refuse(&settings.answers, decision, head).response)
}
