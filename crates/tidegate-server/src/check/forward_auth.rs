//! `/v1/auth/…`: another gateway asks about a request before it forwards it.
//!
//! Gateways pass on whatever else the client sent. So each dialect reads one set of headers, with
//! no fallback, and nothing is read from the query.

use std::net::IpAddr;

use bytes::Bytes;
use http::request::Parts;
use http::{HeaderMap, HeaderValue, Response, StatusCode};
use tidegate::Decision;
use tidegate::http::{mark_request, refusal_body, status_of, wait_out};
use tidegate::rules::{Request, RuleOptions, client_address, parse_address};
use tidegate::settings::answers::Answers;
use tracing::warn;

use super::blind_spots::BlindSpots;
use super::{Caller, Problem, header, json};
use crate::serve::Seldom;

const FORWARDED_FOR: &str = "x-forwarded-for";

static BLIND_SPOTS: BlindSpots = BlindSpots::new("forward auth");

/// How a gateway describes a request, and what it can make of a refusal.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Dialect {
    /// `auth_request`, which knows no refusal but 401 and 403.
    Nginx,
    /// Traefik and Caddy, which relay a refusal to the client as it is.
    Relayed,
}

impl Dialect {
    /// The headers that hold the method and the target.
    fn request_line(self) -> [&'static str; 2] {
        match self {
            Self::Nginx => ["x-original-method", "x-original-uri"],
            Self::Relayed => ["x-forwarded-method", "x-forwarded-uri"],
        }
    }

    /// For nginx the status and the body move into headers. A body would cost it the connection.
    fn reword(self, mut refusal: Response<Bytes>) -> Response<Bytes> {
        if self == Self::Nginx {
            let status = std::mem::replace(refusal.status_mut(), StatusCode::FORBIDDEN);
            let body = HeaderValue::from_maybe_shared(std::mem::take(refusal.body_mut()));
            let headers = refusal.headers_mut();
            headers.insert("x-tidegate-status", status.as_u16().into());
            if let Ok(body) = body {
                headers.insert("x-tidegate-body", body);
            }
        }
        refusal
    }
}

impl Caller {
    pub(super) async fn authorize(
        &self,
        dialect: Dialect,
        head: &Parts,
    ) -> Result<Response<Bytes>, Problem> {
        if let Err(refusal) = self.guard.admit_forwarded(|name| header(head, name)) {
            return Ok(dialect.reword(refusal.response()));
        }
        // The guard counts on this: a page from another origin cannot set these headers.
        let names = dialect.request_line();
        let [Some(method), Some(target)] = names.map(|name| header(head, name)) else {
            let [method, target] = names;
            return Err(Problem::bad_request(format_args!(
                "the gateway must set `{method}` and `{target}`"
            )));
        };
        let limiter = &self.node.limiter;
        let check = limiter.with_settings(|settings| {
            let options = &settings.options;
            let is_trusted = options.trusted_proxies.contains(self.address);
            let mut plan = limiter.plan();
            plan.without_response()
                .add_request(&Forwarded { head, method, target, options, is_trusted }, None);
            plan.check()
        });
        let decision = wait_out(check.await).await;
        BLIND_SPOTS.report(limiter, decision.at);
        let response =
            limiter.with_settings(|settings| word(&decision, &settings.answers, &head.headers));
        Ok(if decision.is_allowed() { response } else { dialect.reword(response) })
    }
}

/// A refusal is JSON even for a gRPC client: gRPC's comes as a 200, which would let the call in.
fn word(decision: &Decision, answers: &Answers, request: &HeaderMap) -> Response<Bytes> {
    let mut response = match refusal_body(decision) {
        Some(body) => json(status_of(decision), body),
        None => Response::default(),
    };
    mark_request(decision, response.headers_mut());
    answers.write_headers(decision, request.get(http::header::ORIGIN), response.headers_mut());
    response
}

/// The request that the gateway is holding.
struct Forwarded<'a> {
    head: &'a Parts,
    method: &'a [u8],
    target: &'a [u8],
    options: &'a RuleOptions,
    is_trusted: bool,
}

impl Forwarded<'_> {
    fn lines(&self, name: &str) -> impl DoubleEndedIterator<Item = &[u8]> + use<'_> {
        self.head.headers.get_all(name).into_iter().map(HeaderValue::as_bytes)
    }
}

impl Request for Forwarded<'_> {
    /// The last hop is the gateway's own peer. Earlier ones count as they would at our gateway.
    fn ip(&self) -> Option<IpAddr> {
        static WARNING: Seldom = Seldom::new();

        let mut hops = self.lines(FORWARDED_FOR).flat_map(|line| line.split(|&byte| byte == b','));
        let Some(peer) = hops.next_back().and_then(parse_address) else {
            if WARNING.is_due() {
                warn!(
                    "forward auth got no address in `{FORWARDED_FOR}`, so rules that count by address are skipped"
                );
            }
            return None;
        };
        let (client, _) = match self.options.forwarded_header.as_str() {
            FORWARDED_FOR => client_address(peer, hops, self.options),
            other => client_address(peer, self.lines(other), self.options),
        };
        Some(client)
    }

    fn header(&self, lowercase_name: &str) -> impl Iterator<Item = &[u8]> {
        self.lines(lowercase_name)
    }

    /// These go as bytes, so that a target that is not UTF-8 still meets its rules.
    fn supplied(&self, attribute: &str) -> Option<&[u8]> {
        match attribute {
            "method" => Some(self.method),
            "path" => Some(self.target),
            "host" => header(self.head, "x-forwarded-host"),
            _ => None,
        }
    }

    fn is_trusted(&self) -> bool {
        self.is_trusted
    }
}
