//! How each interface is asked about a request, and what its caller sees.

use std::fmt;
use std::net::SocketAddr;
use std::path::Path;

use axum::Router;
use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue};
use prost::Message;
use serde_json::{Map, Value, json};
use tidegate::config::Config;
use tidegate::http::{RateLimitLayer, error_of};
use tidegate::rules::Attributes;
use tidegate::{Limiter, Verdict};
use tidegate_testkit::{Call, Client, PATIENCE, Upstream};
use tokio::net::TcpListener;

use super::Case;
use crate::grpc::SHOULD_RATE_LIMIT;
use crate::support::Service;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Interface {
    Gateway,
    Check,
    Batch,
    Nginx,
    Traefik,
    Caddy,
    Grpc,
    Library,
    Tower,
}

pub(super) enum Asker<'a> {
    Node(Interface, Box<Service>, &'a Upstream),
    Library(Limiter),
    Tower(SocketAddr),
}

impl Interface {
    pub(super) const ALL: [Self; 9] = {
        use Interface::*;
        [Gateway, Check, Batch, Nginx, Traefik, Caddy, Grpc, Library, Tower]
    };

    pub(super) async fn start<'a>(
        self,
        file: &str,
        folder: &Path,
        application: &'a Upstream,
    ) -> Asker<'a> {
        if !matches!(self, Self::Library | Self::Tower) {
            return Asker::Node(self, Box::new(Service::start(file)), application);
        }
        let limiter =
            Limiter::new(Config::parse(file, folder.join("tidegate.yaml")).unwrap().settings)
                .unwrap();
        limiter.connected(PATIENCE).await;
        if self == Self::Library {
            return Asker::Library(limiter);
        }
        let echo_marks = async |headers: HeaderMap| headers;
        let router = Router::new().fallback(echo_marks).layer(RateLimitLayer::new(limiter));
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let service = router.into_make_service_with_connect_info::<SocketAddr>();
        tokio::spawn(axum::serve(listener, service).into_future());
        Asker::Tower(address)
    }
}

impl Asker<'_> {
    pub(super) async fn ask(&self, case: &Case) -> Seen {
        let (interface, service, application) = match self {
            Self::Node(interface, service, application) => (*interface, service, application),
            Self::Library(limiter) => return by_library(limiter, case).await,
            Self::Tower(address) => {
                let reply = case.sent_to(*address).send().await;
                return Seen::in_http(&reply.headers, &reply.body, &reply.headers);
            }
        };
        let check =
            json!({ "attributes": Map::from_iter(case.attributes().map(|(k, v)| (k, v.into()))) });
        match interface {
            Interface::Gateway => {
                let reply = case.sent_to(service.node.proxy).send().await;
                let received = application.requests().pop().filter(|_| reply.status == 200);
                Seen::in_http(
                    &reply.headers,
                    &reply.body,
                    &received.map(|it| it.headers).unwrap_or_default(),
                )
            }
            Interface::Check => Seen::in_result(&service.check(check).await.json()),
            Interface::Batch => {
                let reply = service.post("/v1/check/batch", json!({ "checks": [check] })).await;
                Seen::in_result(&reply.json()["results"][0])
            }
            Interface::Grpc => by_grpc(service, case).await,
            _ => by_forward_auth(interface, service, case).await,
        }
    }
}

impl Case {
    fn with_headers(&self, call: Call) -> Call {
        let call = call.header("x-forwarded-for", self.address);
        self.headers.iter().fold(call, |call, (name, value)| call.header(name, value))
    }

    fn sent_to(&self, address: SocketAddr) -> Call {
        let call = Client::new().request(self.method, format!("http://{address}{}", self.target));
        self.with_headers(call.header("host", self.host))
    }

    fn attributes(&self) -> impl Iterator<Item = (String, String)> {
        let fixed = [
            ("ip", self.address),
            ("method", self.method),
            ("path", self.target),
            ("host", self.host),
        ];
        let headers =
            self.headers.iter().map(|(name, value)| (format!("header.{name}"), value.clone()));
        fixed.into_iter().map(|(name, value)| (name.into(), value.into())).chain(headers)
    }
}

async fn by_forward_auth(interface: Interface, service: &Service, case: &Case) -> Seen {
    let path = format!("/v1/auth/{interface:?}").to_lowercase();
    let prefix = if interface == Interface::Nginx { "x-original" } else { "x-forwarded" };
    let call = case.with_headers(service.client.get(service.node.check_url(&path)));
    let call = call
        .header(&format!("{prefix}-method"), case.method)
        .header(&format!("{prefix}-uri"), case.target);
    let reply = call.header("x-forwarded-host", case.host).send().await;
    let body = reply.header("x-tidegate-body").map_or(&*reply.body, str::as_bytes);
    assert_eq!(reply.status == 200, body.is_empty(), "{reply:?}");
    Seen::in_http(&reply.headers, body, &reply.headers)
}

#[derive(Message)]
struct GrpcCall {
    #[prost(string, tag = "1")]
    domain: String,
    #[prost(message, repeated, tag = "2")]
    descriptors: Vec<Descriptor>,
}

#[derive(Message)]
struct Descriptor {
    #[prost(message, repeated, tag = "1")]
    entries: Vec<Pair>,
}

#[derive(Message)]
struct Pair {
    #[prost(string, tag = "1")]
    key: String,
    #[prost(string, tag = "2")]
    value: String,
}

#[derive(Message)]
struct GrpcAnswer {
    #[prost(int32, tag = "1")]
    code: i32,
    #[prost(message, repeated, tag = "3")]
    to_client: Vec<Pair>,
    #[prost(message, repeated, tag = "4")]
    to_application: Vec<Pair>,
    #[prost(bytes = "bytes", tag = "5")]
    body: Bytes,
}

/// Each attribute is a descriptor of its own, which is the harder way to say it.
async fn by_grpc(service: &Service, case: &Case) -> Seen {
    let descriptors =
        case.attributes().map(|(key, value)| Descriptor { entries: vec![Pair { key, value }] });
    let message = GrpcCall { domain: "edge".into(), descriptors: descriptors.collect() };
    let call = Client::new().http2().post(service.node.check_url(&format!("/{SHOULD_RATE_LIMIT}")));
    let call = call.header("content-type", "application/grpc");
    let reply = call.body(crate::grpc::framed(&message.encode_to_vec())).send().await;
    let answer = GrpcAnswer::decode(&reply.body[5..]).unwrap();
    assert_eq!(answer.code == 1, answer.body.is_empty(), "{answer:?}");
    let headers = |pairs: Vec<Pair>| -> HeaderMap {
        let line = |Pair { key, value }| {
            (HeaderName::try_from(key).unwrap(), HeaderValue::try_from(value).unwrap())
        };
        pairs.into_iter().map(line).collect()
    };
    Seen::in_http(&headers(answer.to_client), &answer.body, &headers(answer.to_application))
}

async fn by_library(limiter: &Limiter, case: &Case) -> Seen {
    let decision = limiter.check(&Attributes::from_iter(case.attributes())).await;
    let name = |verdict: &Verdict| verdict.rule.name.clone();
    Seen {
        error: error_of(&decision).map(str::to_owned),
        rule: decision.headline().map(name),
        figures: decision.headline().and_then(|it| it.reading).map(|it| (it.remaining, it.limit)),
        may_retry: decision.retry_after_secs().is_some(),
        flagged: decision.flagged().next().map(name),
        overage: decision.overage().next().map(name),
    }
}

/// What every interface can tell of a decision.
pub(super) struct Seen {
    error: Option<String>,
    rule: Option<String>,
    figures: Option<(u64, u64)>,
    may_retry: bool,
    flagged: Option<String>,
    overage: Option<String>,
}

impl Seen {
    fn in_http(to_client: &HeaderMap, body: &[u8], to_application: &HeaderMap) -> Self {
        let text =
            |headers: &HeaderMap, name: &str| Some(headers.get(name)?.to_str().ok()?.to_owned());
        let number = |name| text(to_client, name)?.parse().ok();
        Self {
            figures: number("x-ratelimit-remaining").zip(number("x-ratelimit-limit")),
            may_retry: to_client.contains_key("retry-after"),
            flagged: text(to_application, "x-ratelimit-flagged"),
            overage: text(to_application, "x-ratelimit-overage"),
            ..Self::in_result(&serde_json::from_slice(body).unwrap_or_default())
        }
    }

    fn in_result(result: &Value) -> Self {
        let text = |value: &Value| value.as_str().map(str::to_owned);
        Self {
            error: text(&result["error"]),
            rule: text(&result["rule"]),
            figures: result["remaining"].as_u64().zip(result["limit"].as_u64()),
            may_retry: result["retry_after"].as_u64() > Some(0),
            flagged: text(&result["flagged"][0]),
            overage: text(&result["overage"][0]),
        }
    }
}

impl fmt::Display for Seen {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let words = [
            self.error.clone().or(Some("allowed".into())),
            self.error.as_ref().and(self.rule.as_ref()).map(|rule| format!("by {rule}")),
            self.figures.map(|(remaining, limit)| format!("{remaining}/{limit}")),
            self.may_retry.then(|| "retry".into()),
            self.flagged.as_ref().map(|rule| format!("flagged {rule}")),
            self.overage.as_ref().map(|rule| format!("overage {rule}")),
        ];
        f.write_str(&words.into_iter().flatten().collect::<Vec<_>>().join(" "))
    }
}
