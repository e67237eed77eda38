//! examples/llm.yaml, in front of a mock that answers in the shapes of both APIs.

use std::sync::{Arc, Mutex};

use http::Response;
use http_body_util::BodyExt;
use serde_json::json;
use tidegate_testkit::{Call, Client, Upstream, eventually, streamed};

use crate::fleet::{Fleet, Store};

const BUDGET: u64 = 1_000_000;

const OPENAI_PLAIN: &str = r#"{"id":"c1","choices":[{"message":{"content":"\"usage\":{\"total_tokens\":1}"}}],
  "usage":{"prompt_tokens":19,"completion_tokens":10,"total_tokens":29}}"#;

const OPENAI_STREAM: &str = r#"data: {"choices":[{"delta":{"content":"Hi"}}],"usage":null}

data: {"choices":[],"usage":{"prompt_tokens":2000,"completion_tokens":500,"total_tokens":2500}}

data: [DONE]

"#;

const ANTHROPIC_PLAIN: &str = r#"{"type":"message","content":[{"type":"text","text":"Hi"}],
  "usage":{"input_tokens":21,"cache_creation_input_tokens":100,"output_tokens":50}}"#;

const ANTHROPIC_START: &str = r#"event: message_start
data: {"type":"message_start","message":{"content":[],"usage":{"input_tokens":25,"output_tokens":1}}}

event: content_block_delta
data: {"type":"content_block_delta","index":0,"delta":{"type":"text_delta","text":"Hi"}}

"#;

const ANTHROPIC_END: &str = r#"event: message_delta
data: {"type":"message_delta","delta":{"stop_reason":null},"usage":{"output_tokens":7}}

event: message_delta
data: {"type":"message_delta","delta":{"stop_reason":"end_turn"},"usage":{"output_tokens":15}}

event: message_stop
data: {"type":"message_stop"}

"#;

/// Answers as the query says, in pieces that split names and numbers.
fn model() -> Upstream {
    let unfinished = Arc::new(Mutex::new(Vec::new()));
    Upstream::start(move |request| {
        let shape = request.uri().query().unwrap().to_owned();
        let (status, kind, text) = answer(&shape);
        let (chunks, body) = streamed();
        text.as_bytes().chunks(7).for_each(|chunk| chunks.send(chunk.to_vec().into()).unwrap());
        if shape == "unfinished" {
            unfinished.lock().unwrap().push(chunks);
        }
        async move {
            request.into_body().collect().await.unwrap();
            Response::builder().status(status).header("content-type", kind).body(body).unwrap()
        }
    })
}

fn answer(shape: &str) -> (u16, &'static str, String) {
    let (json, events) = ("application/json", "text/event-stream; charset=utf-8");
    match shape {
        "openai" => (200, json, OPENAI_PLAIN.into()),
        "openai-stream" => (200, events, OPENAI_STREAM.into()),
        "anthropic" => (200, json, ANTHROPIC_PLAIN.into()),
        "anthropic-stream" => (200, events, [ANTHROPIC_START, ANTHROPIC_END].concat()),
        "unfinished" => (200, events, ANTHROPIC_START.into()),
        "silent" => (200, events, "data: {\"choices\":[]}\n\ndata: [DONE]\n\n".into()),
        "enormous" => (200, json, r#"{"usage":{"total_tokens":1500000}}"#.into()),
        _ => (500, json, r#"{"error":"overloaded"}"#.into()),
    }
}

/// A request of 40 bytes, which reserves 10 more than `max_tokens`.
fn ask(fleet: &Fleet, rule: &str, shape: &str, max_tokens: u64) -> Call {
    let (path, header, key) = match rule {
        "openai-tokens" => ("chat/completions", "authorization", format!("Bearer {shape}")),
        _ => ("messages", "x-api-key", shape.to_owned()),
    };
    let body = format!("{:40}", json!({ "max_tokens": max_tokens }).to_string());
    Client::new().post(fleet.url(&format!("/v1/{path}?{shape}"))).header(header, key).json(body)
}

pub(crate) async fn tokens_are_charged_as_each_shape_of_response_reports_them(store: Store) {
    let model = model();
    let fleet = Fleet::example(store, &model, "llm.yaml");
    for (rule, shape, tokens) in [
        ("openai-tokens", "openai", 29),
        ("openai-tokens", "openai-stream", 2_500),
        ("anthropic-tokens", "anthropic", 171),
        ("anthropic-tokens", "anthropic-stream", 40),
        ("openai-tokens", "silent", 810),
        ("openai-tokens", "failure", 0),
        ("openai-tokens", "enormous", BUDGET),
    ] {
        let reply = ask(&fleet, rule, shape, 800).send().await;
        let (status, _, text) = answer(shape);
        assert_eq!((reply.status, reply.text()), (status, &*text));
        assert_eq!(BUDGET - fleet.remaining(rule, shape).await, tokens, "{shape}");
    }
    assert_eq!(ask(&fleet, "openai-tokens", "enormous", 1).send().await.status, 429);
}

pub(crate) async fn an_estimate_is_reserved_and_stands_if_the_client_leaves(store: Store) {
    let model = model();
    let fleet = Fleet::example(store, &model, "llm.yaml");
    let rule = "anthropic-tokens";
    let mut stream = ask(&fleet, rule, "unfinished", 599_990).stream().await.into_body();
    stream.frame().await.unwrap().unwrap();
    assert_eq!(fleet.remaining(rule, "unfinished").await, 400_000);
    let too_much_for_now = ask(&fleet, rule, "unfinished", 500_000).send().await;
    assert!(too_much_for_now.status == 429 && too_much_for_now.number("retry-after") >= 1);

    assert_eq!(fleet.remaining("anthropic-streams", "unfinished").await, 7);
    drop(stream);
    let is_free = async || fleet.remaining("anthropic-streams", "unfinished").await == 8;
    eventually("the stream's slot to be free", is_free).await;
    assert_eq!(fleet.remaining(rule, "unfinished").await, 400_000);

    let too_much_ever = ask(&fleet, rule, "anthropic", BUDGET).send().await;
    assert_eq!((too_much_ever.status, too_much_ever.header("retry-after")), (429, None));
    assert_eq!(model.hits(), 1);
}
