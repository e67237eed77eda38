//! The tower layers, and the responses that every interface shares.

mod answers;
mod bodies;
mod pacing;
mod servers;
mod settling;

use std::convert::Infallible;
use std::net::SocketAddr;

use axum::body::Body;
use http::{Request, Response};
use http_body_util::BodyExt;
use tidegate::config::Config;
use tidegate::http::{RateLimitLayer, RequestBody, ResponseBody};
use tidegate::{Builder, Clock, Limiter, Timestamp};
use tower::{Layer, ServiceExt, service_fn};

/// The start of a minute, at which every test's clock stands.
const NOW: u64 = 1_800_000_000;

fn builder(file: &str) -> Builder {
    let settings = Config::parse(file, "test.yaml").unwrap_or_else(|why| panic!("{why}")).settings;
    Limiter::builder(settings).clock(Clock::manual(Timestamp::from_secs(NOW)))
}

fn limiter(file: &str) -> Limiter {
    builder(file).build().unwrap()
}

fn request(headers: &[(&str, &str)]) -> Request<Body> {
    let request = Request::get("/").extension(SocketAddr::from(([192, 0, 2, 7], 4001)));
    let request =
        headers.iter().fold(request, |request, &(name, value)| request.header(name, value));
    request.body(Body::empty()).unwrap()
}

fn response(headers: &[(&str, &str)], body: impl Into<Body>) -> Response<Body> {
    let response =
        headers.iter().fold(Response::builder(), |it, &(name, value)| it.header(name, value));
    response.body(body.into()).unwrap()
}

/// Sends `request` through the layer, to an application that is called once at most.
async fn exchange(
    limiter: &Limiter,
    request: Request<Body>,
    application: impl AsyncFnOnce(Request<RequestBody<Body>>) -> Response<Body>,
) -> Response<ResponseBody<Body>> {
    let application = std::cell::Cell::new(Some(application));
    let service = service_fn(|request| {
        let application = application.take().unwrap();
        async { Ok::<_, Infallible>(application(request).await) }
    });
    RateLimitLayer::new(limiter.clone()).layer(service).oneshot(request).await.unwrap()
}

async fn get(limiter: &Limiter, headers: &[(&str, &str)]) -> Response<ResponseBody<Body>> {
    exchange(limiter, request(headers), async |_| response(&[], "ok")).await
}

fn header<'a, B>(response: &'a Response<B>, name: &str) -> Option<&'a str> {
    response.headers().get(name).map(|value| value.to_str().unwrap())
}

async fn text(response: Response<ResponseBody<Body>>) -> String {
    String::from_utf8(response.collect().await.unwrap().to_bytes().into()).unwrap()
}

/// What is left under the keyless rule named `api`.
fn remaining(limiter: &Limiter) -> u64 {
    let mut plan = limiter.plan();
    plan.add_rule("api", &[""; 0], Some(0)).unwrap();
    plan.check().now().unwrap().verdicts[0].reading.unwrap().remaining
}
