//! Token counts in JSON and event streams: the charge is the same however the body is cut up.
#![no_main]

use std::convert::Infallible;
use std::sync::LazyLock;

use bytes::Bytes;
use futures_util::{FutureExt, stream};
use http::Response;
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use tidegate::Limiter;
use tidegate::http::on_response;
use tidegate_fuzz::{limiter, settings};

const RULES: &str = "rules: [{ name: llm, key: user, limit: 1000000/day, settle: { json: [usage.in, usage.out] } }]";

static LIMITER: LazyLock<Limiter> = LazyLock::new(|| limiter(&settings(RULES)));

fn remaining_after(kind: &str, body: &[u8], chunk: usize) -> u64 {
    let check = |cost| LIMITER.check_rule("llm", "alice", cost).unwrap().now().ok().unwrap();
    let frames =
        body.chunks(chunk).map(|it| Ok::<_, Infallible>(Frame::data(Bytes::copy_from_slice(it))));
    let response = Response::builder()
        .header("content-type", kind)
        .body(StreamBody::new(stream::iter(frames)));
    let response = on_response(check(100).ticket, response.unwrap()).now_or_never().unwrap();
    assert_eq!(response.into_body().collect().now_or_never().unwrap().unwrap().to_bytes(), body);
    let remaining = check(0).verdicts[0].reading.unwrap().remaining;

    let mut plan = LIMITER.plan();
    plan.add_rule("llm", &["alice"], None).unwrap();
    assert!(plan.reset().now().is_ok());
    remaining
}

libfuzzer_sys::fuzz_target!(|body: &[u8]| {
    for kind in ["application/json", "text/event-stream"] {
        let remaining = [usize::MAX, 7, 1].map(|chunk| remaining_after(kind, body, chunk));
        assert_eq!(remaining, [remaining[0]; 3], "{kind}");
    }
});
