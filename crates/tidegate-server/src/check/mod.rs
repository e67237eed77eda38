//! The `check` listener: the decision API, forward auth and the Envoy service, on one port.

mod answer;
pub(crate) mod blind_spots;
mod body;
mod decide;
mod express;
mod finish;
mod forward_auth;
mod http2;
mod problem;
mod question;

use std::net::{IpAddr, SocketAddr};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;

use http::header::{ALLOW, CONNECTION};
use http::request::Parts;
use http::{HeaderValue, Method, Request, Response, StatusCode};
use http_body::Body;
use http_body_util::Full;
use tokio::time::{sleep, timeout};

pub(crate) use self::body::{MAX_BODY_BYTES, json, parse_json};
use self::forward_auth::Dialect;
pub(crate) use self::http2::unless_reset;
pub(crate) use self::problem::Problem;
use crate::envoy;
use crate::serve::{self, Guard, Node, Stream};

/// A connection that was accepted as the listener closed gets this long to begin its call.
const LAST_CALL: Duration = Duration::from_millis(250);

/// Answers one connection's calls until it ends.
pub(crate) async fn serve_connection(
    mut stream: Stream,
    peer: SocketAddr,
    node: Arc<Node>,
    guard: Arc<Guard>,
) {
    let timeouts = node.config.load().serving.timeouts;
    let caller =
        Caller { node: node.clone(), guard, address: peer.ip(), patience: timeouts.client };
    let caller = Rc::new(caller);
    let is_http2 = tokio::select! {
        biased;
        is_http2 = timeout(timeouts.header, stream.speaks_http2()) => is_http2,
        () = caller.closing() => return,
    };
    match is_http2 {
        Ok(Ok(true)) => Box::pin(http2::serve(stream, caller, timeouts)).await,
        Ok(Ok(false)) => {
            let Some(stream) = express::serve(stream, &caller, timeouts.idle).await else { return };
            let respond = move |request| {
                let caller = caller.clone();
                async move { closing_if_unread(caller.respond(request).await).map(Full::new) }
            };
            Box::pin(serve::http::serve(stream, &node, respond)).await;
        }
        Ok(Err(_)) | Err(_) => {}
    }
}

/// hyper ends an HTTP/1.1 connection whose body was given up, and a caller that is not told so would
/// lose its next call.
fn closing_if_unread(mut response: Response<Bytes>) -> Response<Bytes> {
    if matches!(response.status(), StatusCode::PAYLOAD_TOO_LARGE | StatusCode::REQUEST_TIMEOUT) {
        response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
    }
    response
}

/// Whoever is at the other end of a connection, and the node that it is asking.
pub(crate) struct Caller {
    pub(crate) node: Arc<Node>,
    pub(crate) guard: Arc<Guard>,
    pub(crate) address: IpAddr,
    /// How long it may take to send a body.
    patience: Duration,
}

/// The calls that post JSON.
#[derive(Clone, Copy)]
enum Api {
    Check,
    Batch,
    Finish,
    Envoy,
}

impl Caller {
    /// Resolves when a drain should wait no longer for a call to begin.
    async fn closing(&self) {
        self.node.drain.closing().await;
        sleep(LAST_CALL).await;
    }

    /// Answers everything but gRPC.
    async fn respond(&self, request: Request<impl Body<Data = Bytes> + Unpin>) -> Response<Bytes> {
        let (head, body) = request.into_parts();
        let answer = match head.uri.path() {
            "/v1/check" => self.call(Api::Check, &head, body).await,
            "/v1/check/batch" => self.call(Api::Batch, &head, body).await,
            "/v1/finish" => self.call(Api::Finish, &head, body).await,
            "/json" => self.call(Api::Envoy, &head, body).await,
            "/v1/auth/nginx" => Box::pin(self.authorize(Dialect::Nginx, &head)).await,
            "/v1/auth/traefik" | "/v1/auth/caddy" => {
                Box::pin(self.authorize(Dialect::Relayed, &head)).await
            }
            "/healthcheck" => Ok(envoy::healthcheck(&self.node)),
            _ => Err(Problem::new(
                StatusCode::NOT_FOUND,
                "not_found",
                "this listener has /v1/check, /v1/check/batch, /v1/finish, /v1/auth/nginx, \
                 /v1/auth/traefik, /v1/auth/caddy, /json and /healthcheck",
            )),
        };
        answer.unwrap_or_else(Problem::into_response)
    }

    /// The rarer calls are boxed, so that a plain check does not carry their state around.
    async fn call(
        &self,
        api: Api,
        head: &Parts,
        body: impl Body<Data = Bytes> + Unpin,
    ) -> Result<Response<Bytes>, Problem> {
        if let Err(refusal) = self.guard.admit(|name| header(head, name)) {
            return Ok(refusal.response());
        }
        if head.method != Method::POST {
            let status = StatusCode::METHOD_NOT_ALLOWED;
            let mut response = serve::http::error(status, "method_not_allowed", "use POST");
            response.headers_mut().insert(ALLOW, HeaderValue::from_static("POST"));
            return Ok(response);
        }
        let body = self.read(body).await?;
        let limiter = &self.node.limiter;
        match api {
            Api::Check => decide::one(limiter, &body).await,
            Api::Batch => Box::pin(decide::batch(limiter, &body)).await,
            Api::Finish => Box::pin(finish::finish(limiter, &body)).await,
            Api::Envoy => Box::pin(envoy::answer_json(self, &body)).await,
        }
    }
}

/// The first line of a header. HTTP/2 has the host in the URI.
pub(crate) fn header<'a>(head: &'a Parts, name: &str) -> Option<&'a [u8]> {
    match head.uri.authority() {
        Some(authority) if name == "host" => Some(authority.as_str().as_bytes()),
        // Among a call's few headers, comparing names is quicker than hashing one.
        _ => head.headers.iter().find(|(key, _)| key.as_str() == name).map(|(_, it)| it.as_bytes()),
    }
}
