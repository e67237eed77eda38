//! Slots, `charge_when` and `settle`.

use std::collections::HashMap;
use std::io;
use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::body::Body;
use futures_util::{FutureExt, StreamExt, stream};
use http::{Response, StatusCode};
use http_body_util::BodyExt;
use tidegate::store::{Answer, Call, Health, Remote, Replies};
use tidegate::{CounterId, Timestamp};
use tidegate_core::op::{self, State};

use crate::{NOW, builder, exchange, get, limiter, remaining, request, response, text};

const ONE_SLOT: &str = "rules: [{ name: api, concurrent: 1 }]";
const EVENTS: (&str, &str) = ("content-type", "text/event-stream");
const JSON: (&str, &str) = ("content-type", "application/json");

/// A body of five bytes at a time, which then ends or stalls.
fn trickle(text: &str, ends: bool) -> Body {
    let pieces = Vec::from_iter(text.as_bytes().chunks(5).map(|it| io::Result::Ok(it.to_vec())));
    let rest = stream::pending().take(usize::from(!ends));
    Body::from_stream(stream::iter(pieces).chain(rest))
}

/// The charge for a response of which the client reads all that comes, after reserving 100.
async fn charge(settle: &str, response: Response<Body>) -> u64 {
    let limiter = limiter(&format!(
        "rules: [{{ name: api, limit: 1000/hour, cost: 100, settle: {settle} }}]"
    ));
    exchange(&limiter, request(&[]), async |_| response).await.collect().now_or_never();
    1000 - remaining(&limiter)
}

#[tokio::test]
async fn both_vendors_shapes_settle_plain_and_streamed() {
    let (openai, anthropic) =
        ("{ json: [usage.total_tokens] }", "{ json: [usage.input_tokens, usage.output_tokens] }");
    let openai_stream = "data: {\"choices\":[{\"delta\":{\"content\":\"hi\"}}],\"usage\":null}\n\n\
        data: {\"choices\":[],\"usage\":{\"total_tokens\":42}}\n\ndata: [DONE]\n\n";
    let anthropic_stream = "event: message_start\r\n\
        data: {\"type\":\"message_start\",\"message\":{\"usage\":{\"input_tokens\":25,\"output_tokens\":1}}}\r\n\r\n\
        data: {\"type\":\"message_delta\",\"usage\":{\"output_tokens\":300}}\r\n\r\n\
        data: {\"type\":\"message_stop\"}\r\n\r\n";
    for (settle, kind, body, expected) in [
        (openai, JSON, r#"{"usage":{"prompt_tokens":2,"total_tokens":42}}"#, 42),
        (openai, EVENTS, openai_stream, 42),
        (anthropic, JSON, r#"{"usage":{"input_tokens":25,"output_tokens":300}}"#, 325),
        (anthropic, EVENTS, anthropic_stream, 325),
        (openai, JSON, r#"{"error":"no figure"}"#, 100),
        (openai, ("content-type", "text/plain"), r#"{"usage":{"total_tokens":1}}"#, 100),
    ] {
        assert_eq!(
            charge(settle, response(&[kind], trickle(body, true))).await,
            expected,
            "{body}"
        );
    }
}

#[tokio::test]
async fn hanging_up_can_raise_a_charge_but_lowers_it_only_after_the_last_event() {
    for (stream, expected) in [
        ("data: {\"n\":7}\n\n", 100),
        ("data: {\"n\":700}\n\n", 700),
        ("data: {\"n\":7}\n\ndata: [DONE]\n\n", 7),
    ] {
        assert_eq!(
            charge("{ json: [n] }", response(&[EVENTS], trickle(stream, false))).await,
            expected
        );
    }
}

#[tokio::test]
async fn a_header_settles_even_if_the_body_is_never_read() {
    assert_eq!(
        charge("{ header: x-cost }", response(&[("x-cost", "8")], trickle("", false))).await,
        8
    );
    assert_eq!(charge("{ header: x-cost }", response(&[("x-cost", "lots")], "")).await, 100);
}

#[tokio::test]
async fn a_client_cannot_hide_the_figure_by_compression_or_a_range() {
    let limiter = limiter("rules: [{ name: api, limit: 9/hour, settle: { json: [n] } }]");
    let hiding = request(&[("accept-encoding", "gzip"), ("range", "bytes=0-9")]);
    let response = exchange(&limiter, hiding, async |request| {
        assert_eq!(request.headers()["accept-encoding"], "identity");
        assert!(!request.headers().contains_key("range"));
        response(&[], "")
    });
    assert_eq!(response.await.status(), 200);
}

#[tokio::test]
async fn only_the_named_statuses_are_charged_and_hanging_up_is_no_refund() {
    let limiter = limiter("rules: [{ name: api, limit: 5/hour, charge_when: { status: 4xx } }]");
    for (status, left) in [(200, 5), (401, 4), (500, 4)] {
        let mut response = response(&[], "");
        *response.status_mut() = StatusCode::from_u16(status).unwrap();
        exchange(&limiter, request(&[]), async |_| response).await;
        assert_eq!(remaining(&limiter), left);
    }
    exchange(&limiter, request(&[]), async |_| std::future::pending().await).now_or_never();
    assert_eq!(remaining(&limiter), 3);
}

#[tokio::test]
async fn a_slot_is_held_through_the_body_and_freed_on_every_exit() {
    let limiter = limiter(ONE_SLOT);
    let streaming =
        exchange(&limiter, request(&[]), async |_| response(&[], trickle("a", false))).await;
    assert_eq!(get(&limiter, &[]).await.status(), 429);
    drop(streaming);
    assert_eq!(remaining(&limiter), 1, "after a hang-up in the body");

    exchange(&limiter, request(&[]), async |_| std::future::pending().await).now_or_never();
    assert_eq!(remaining(&limiter), 1, "after a hang-up before the response");

    let failing =
        Body::from_stream(stream::iter([io::Result::<&str>::Err(io::ErrorKind::Other.into())]));
    let mut failing = exchange(&limiter, request(&[]), async |_| response(&[], failing)).await;
    assert!(failing.frame().await.unwrap().is_err());
    assert_eq!(remaining(&limiter), 1, "after an error in the body");

    assert_eq!(text(get(&limiter, &[]).await).await, "ok");
    assert_eq!(remaining(&limiter), 1, "after the whole body");
}

/// A store that answers only when it is told to.
#[derive(Default)]
struct SlowStore {
    calls: Mutex<Vec<Call>>,
    states: Mutex<HashMap<CounterId, State>>,
}

impl SlowStore {
    fn answer(&self) {
        let calls = std::mem::take(&mut *self.calls.lock().unwrap());
        for call in calls {
            let (now, mut replies) = (Timestamp::from_secs(NOW), Replies::new());
            op::execute(&call.ops, &mut *self.states.lock().unwrap(), now, |it| replies.push(it));
            (call.done)(Ok(Answer { now, replies }));
        }
    }
}

impl Remote for SlowStore {
    fn submit(&self, call: Call) {
        self.calls.lock().unwrap().push(call);
    }

    fn shard_of(&self, _: CounterId) -> u32 {
        0
    }

    fn is_available(&self, _: CounterId) -> bool {
        true
    }

    fn timeout(&self) -> Duration {
        Duration::from_secs(1)
    }

    fn nodes(&self) -> u32 {
        1
    }

    fn health(&self) -> Health {
        Health::default()
    }
}

#[tokio::test]
async fn a_response_is_not_complete_until_a_shared_store_has_freed_its_slot() {
    let store = Arc::new(SlowStore::default());
    let limiter = builder(ONE_SLOT).remote("default", store.clone()).build().unwrap();

    // The client has all that it was promised, though the body does not say that it has ended.
    let sized = response(&[("content-length", "2")], trickle("ok", false));
    let mut pending = pin!(exchange(&limiter, request(&[]), async |_| sized));
    assert!(pending.as_mut().now_or_never().is_none());
    store.answer();
    let mut body = pending.await.into_body();
    assert!(body.frame().now_or_never().is_none());
    store.answer();
    assert_eq!(body.frame().await.unwrap().unwrap().into_data().unwrap(), "ok");

    let mut empty = pin!(exchange(&limiter, request(&[]), async |_| response(&[], "")));
    for _take_then_release in 0..2 {
        assert!(empty.as_mut().now_or_never().is_none());
        store.answer();
    }
    assert_eq!(empty.await.status(), 200);
}
