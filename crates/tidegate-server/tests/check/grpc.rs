//! The gRPC side of the Envoy service: by grpcurl, and frame by frame.

use std::process::Command;

use serde_json::{Value, json};
use tidegate_testkit::{Client, Process, Reply, Signal, free_address, program, repository};

use crate::envoy_files::start_with;
use crate::support::{Service, descriptor, listed_header, statuses, with};

pub(crate) const SHOULD_RATE_LIMIT: &str =
    "envoy.service.ratelimit.v3.RateLimitService/ShouldRateLimit";

fn grpcurl(service: &Service, method: &str, message: &Value) -> Command {
    let mut command = Command::new(program("grpcurl"));
    command.current_dir(repository().join("crates/tidegate-server/tests/check/fixtures"));
    command.args(["-plaintext", "-proto", "ratelimit.proto", "-proto", "health.proto", "-d"]);
    command.args([&message.to_string(), &service.node.check.to_string(), method]);
    command
}

/// The answer as JSON, or what grpcurl said instead.
pub(crate) fn call(service: &Service, method: &str, message: &Value) -> Result<Value, String> {
    let output = grpcurl(service, method, message).output().unwrap();
    serde_json::from_slice(&output.stdout)
        .map_err(|_| String::from_utf8_lossy(&output.stderr).into())
}

#[tokio::test]
#[ignore = "needs grpcurl"]
async fn an_independent_client_reads_every_field() {
    let service = start_with("dynamic_metadata: true", "");
    let ask = |descriptors: Value| {
        let message = json!({ "domain": "edge", "hitsAddend": 2, "descriptors": descriptors });
        call(&service, SHOULD_RATE_LIMIT, &message).unwrap()
    };
    let answer = ask(json!([
        descriptor("user=ann"),
        with(descriptor("team=a"), "hitsAddend", "0"),
        with(descriptor("a=b"), "limit", json!({ "requestsPerUnit": 7, "unit": "DAY" })),
        descriptor("model=small"),
    ]));
    assert_eq!(answer["overallCode"], "OK");
    assert_eq!(statuses(&answer), ["OK 1/3", "OK 10/10", "OK 5/7", "OK 0/2"]);
    let limit = json!({ "requestsPerUnit": 3, "unit": "YEAR", "name": "usual" });
    assert_eq!(answer["statuses"][0]["currentLimit"], limit);
    assert!(answer["statuses"][0]["durationUntilReset"].is_string());
    let route = json!({ "to": "small", "tags": ["cheap", true, null] });
    assert_eq!(answer["dynamicMetadata"]["metadata"]["route"], route);

    let refusal = ask(json!([descriptor("user=ann")]));
    assert_eq!(refusal["overallCode"], "OVER_LIMIT");
    assert!(listed_header(&refusal, "responseHeadersToAdd", "retry-after").is_some());
    assert!(refusal["rawBody"].is_string());
    let refund = ask(json!([with(descriptor("user=ann"), "isNegativeHits", true)]));
    assert_eq!(statuses(&refund), ["OK 1/3"]);

    let error = call(&service, SHOULD_RATE_LIMIT, &json!({ "domain": "edge" })).unwrap_err();
    assert!(error.contains("InvalidArgument") && error.contains("descriptor"), "{error}");
}

#[tokio::test]
#[ignore = "needs grpcurl"]
async fn health_is_serving_until_the_node_drains() {
    let service = start_with("", "");
    let check = |name| call(&service, "grpc.health.v1.Health/Check", &json!({ "service": name }));
    for name in ["", "ratelimit", "envoy.service.ratelimit.v3.RateLimitService"] {
        assert_eq!(check(name).unwrap(), json!({ "status": "SERVING" }));
    }
    assert!(check("other").unwrap_err().contains("NotFound"));

    let watch = Process::spawn(&mut grpcurl(&service, "grpc.health.v1.Health/Watch", &json!({})));
    watch.wait_for_log("\"SERVING\"");
    service.node.signal(Signal::TERM);
    watch.wait_for_log("NOT_SERVING");
}

/// A length-delimited protobuf field of fewer than 128 bytes.
fn field(number: u8, content: &[u8]) -> Vec<u8> {
    [&[number << 3 | 2, content.len() as u8], content].concat()
}

/// A framed request with one descriptor, `user=VALUE`.
fn user(value: &[u8]) -> Vec<u8> {
    let entry = [field(1, b"user"), field(2, value)].concat();
    framed(&[field(1, b"edge"), field(2, &field(1, &entry))].concat())
}

pub(crate) fn framed(message: &[u8]) -> Vec<u8> {
    [&[0][..], &(message.len() as u32).to_be_bytes(), message].concat()
}

fn over_http2(service: Service) -> Service {
    Service { client: Client::new().http2(), ..service }
}

fn request(service: &Service, method: &str) -> tidegate_testkit::Call {
    let url = service.node.check_url(&format!("/{method}"));
    service.client.post(url).header("content-type", "application/grpc")
}

/// `OK` or `OVER_LIMIT`, or the number of a gRPC error.
fn outcome(reply: &Reply) -> &str {
    let status = reply.trailers.get("grpc-status").or(reply.headers.get("grpc-status"));
    match (status.expect("a gRPC status").to_str().unwrap(), reply.body.get(5..7)) {
        ("0", Some([8, 1])) => "OK",
        ("0", Some([8, 2])) => "OVER_LIMIT",
        (code, _) => code,
    }
}

#[tokio::test]
async fn a_bad_message_gets_an_error_and_its_neighbours_go_on() {
    let service = over_http2(start_with("", ""));
    let (sender, body) = tidegate_testkit::streamed();
    let good = user(b"\xff not text");
    sender.send(good[..3].to_vec().into()).unwrap();
    let neighbour = tokio::spawn(request(&service, SHOULD_RATE_LIMIT).streamed_body(body).send());

    let empty_descriptors = field(2, b"").repeat(400_000);
    for (what, body, code) in [
        ("no message", vec![], "3"),
        ("half a prefix", vec![0, 0], "3"),
        ("half a message", good[..9].to_vec(), "3"),
        ("two messages", good.repeat(2), "3"),
        ("not protobuf", framed(b"\xff\xff\xff"), "3"),
        ("no domain", framed(b""), "3"),
        ("too many descriptors", framed(&[field(1, b"edge"), empty_descriptors].concat()), "3"),
        ("compressed", [&[1], &good[1..]].concat(), "12"),
        ("said to be huge", vec![0, 255, 255, 255, 255], "8"),
        ("huge", framed(&vec![0; 5 << 20]), "8"),
    ] {
        let reply = request(&service, SHOULD_RATE_LIMIT).body(body).send().await;
        assert_eq!((reply.status, outcome(&reply)), (200, code), "{what}");
        assert!(reply.header("grpc-message").is_some(), "{what}");
    }
    assert_eq!(outcome(&request(&service, "no.Such/Method").body(good.clone()).send().await), "12");

    sender.send(good[3..].to_vec().into()).unwrap();
    drop(sender);
    assert_eq!(outcome(&neighbour.await.unwrap()), "OK");
}

#[tokio::test]
async fn many_calls_share_a_connection_and_one_limit() {
    let service = over_http2(Service::start("rules: [{ name: user, key: user, limit: 300/30d }]"));
    let calls = (0..2_000).map(|_| request(&service, SHOULD_RATE_LIMIT).body(user(b"ann")).send());
    let replies = futures_util::future::join_all(calls).await;
    let count = |wanted| replies.iter().filter(|reply| outcome(reply) == wanted).count();
    assert_eq!((count("OK"), count("OVER_LIMIT")), (300, 1_700));
}

#[tokio::test]
async fn a_delay_that_would_outlast_the_callers_timeout_is_a_refusal() {
    let rules = "rules: [{ name: user, key: user, limit: 1/20s, max_delay: 30s }]";
    let service = over_http2(Service::start(rules));
    for expected in ["OK", "OVER_LIMIT"] {
        let call = request(&service, SHOULD_RATE_LIMIT).header("grpc-timeout", "2S");
        assert_eq!(outcome(&call.body(user(b"ann")).send().await), expected);
    }
}

#[tokio::test]
async fn the_token_and_a_failed_store_have_their_own_codes() {
    let service = over_http2(Service::start(&format!(
        "listen: {{ check: {{ address: '{{check}}', token: a-long-enough-token }}, admin: off }}\n\
         store: redis://{}\n\
         rules: [{{ name: user, key: user, limit: 1/day, on_store_error: deny }}]",
        free_address()
    )));
    let call = || request(&service, SHOULD_RATE_LIMIT).body(user(b"ann"));
    assert_eq!(outcome(&call().send().await), "16");
    assert_eq!(
        outcome(&call().header("authorization", "Bearer a-long-enough-token").send().await),
        "14"
    );
    let health = request(&service, "grpc.health.v1.Health/Check").body(framed(b""));
    assert_eq!(outcome(&health.send().await), "OK", "probes carry no token");
}
