//! Rules that read the request's body.

use std::io;

use axum::body::Body;
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http::{HeaderMap, Request};
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};

use crate::{exchange, limiter, request, response, text};

const BY_NAME: &str = "max_body: 64\nrules: [{ name: api, key: body.name, limit: 1/minute }]";

fn json(body: Body) -> Request<Body> {
    request(&[("content-type", "application/json")]).map(|_| body)
}

fn piece(text: &'static str) -> io::Result<Frame<Bytes>> {
    Ok(Frame::data(text.into()))
}

#[tokio::test]
async fn the_application_gets_a_body_that_was_read_whole_with_its_trailers() {
    let limiter = limiter(BY_NAME);
    let trailers = HeaderMap::from_iter([("sum".parse().unwrap(), 7.into())]);
    let frames = [piece(r#"{"na"#), piece(r#"me":"ann"}"#), Ok(Frame::trailers(trailers.clone()))];
    let in_pieces = json(Body::new(StreamBody::new(stream::iter(frames))));
    let first = exchange(&limiter, in_pieces, async |request| {
        let body = request.collect().await.unwrap();
        assert_eq!(body.trailers(), Some(&trailers));
        response(&[], body.to_bytes())
    });
    assert_eq!(text(first.await).await, r#"{"name":"ann"}"#);

    for (body, status) in [(r#"{"name":"ann"}"#, 429), (r#"{"name":"bob"}"#, 200)] {
        let response = exchange(&limiter, json(body.into()), async |_| response(&[], "")).await;
        assert_eq!(response.status(), status);
    }
}

#[tokio::test(start_paused = true)]
async fn an_endless_broken_or_stalled_body_is_refused() {
    let start = || stream::iter([piece(r#"{"padding":""#)]);
    let rests = [
        (stream::repeat_with(|| piece("x")).boxed(), 413),
        (stream::iter([Err(io::ErrorKind::ConnectionReset.into())]).boxed(), 400),
        (stream::pending().boxed(), 408),
    ];
    for (rest, status) in rests {
        let request = json(Body::new(StreamBody::new(start().chain(rest))));
        let response = exchange(&limiter(BY_NAME), request, async |_| unreachable!()).await;
        assert_eq!(response.status(), status);
    }
}

#[tokio::test]
async fn a_body_that_no_rule_needs_is_not_touched() {
    let untouchable = stream::repeat_with(|| -> io::Result<Frame<Bytes>> { unreachable!() });
    let request = json(Body::new(StreamBody::new(untouchable)));
    let limiter =
        limiter("rules: [{ name: api, match: { path: /login }, key: body.name, limit: 1/minute }]");
    assert_eq!(exchange(&limiter, request, async |_| response(&[], "")).await.status(), 200);
}
