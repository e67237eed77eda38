//! The responses that Tidegate gives in the application's place.

use std::borrow::Cow;

use bytes::Bytes;
use http::header::{CONTENT_TYPE, ORIGIN, RETRY_AFTER};
use http::request::Parts;
use http::{HeaderMap, HeaderValue, Response, StatusCode};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use serde::Serialize;

use super::cors::Grant;
use super::number;
use crate::settings::answers::Answers;
use crate::{Decision, Outcome};

/// Overload passes quickly or not at all, so there is no better hint than the shortest.
const OVERLOAD_RETRY_SECS: u64 = 1;

/// The HTTP status of a decision: 200 if it allows the request.
pub fn status_of(decision: &Decision) -> StatusCode {
    match &decision.outcome {
        Outcome::Allowed => StatusCode::OK,
        Outcome::Limited | Outcome::Banned { .. } => StatusCode::TOO_MANY_REQUESTS,
        Outcome::Blocked => StatusCode::FORBIDDEN,
        Outcome::StoreUnavailable => StatusCode::SERVICE_UNAVAILABLE,
        Outcome::Invalid(invalid) => {
            StatusCode::from_u16(invalid.status()).unwrap_or(StatusCode::BAD_REQUEST)
        }
    }
}

/// The `error` field of a refusal, such as `rate_limit_exceeded`.
pub fn error_of(decision: &Decision) -> Option<&'static str> {
    match &decision.outcome {
        Outcome::Allowed => None,
        Outcome::Limited => Some("rate_limit_exceeded"),
        Outcome::Banned { .. } => Some("banned"),
        Outcome::Blocked => Some("blocked"),
        Outcome::StoreUnavailable => Some("store_unavailable"),
        Outcome::Invalid(invalid) => Some(invalid.code()),
    }
}

/// The JSON body of a refusal.
pub fn refusal_body(decision: &Decision) -> Option<Bytes> {
    Some(Problem::of(decision)?.to_json())
}

impl Answers {
    /// The response to a request that `decision` refuses: JSON, or a gRPC status for a gRPC call.
    pub fn refusal(&self, decision: &Decision, head: &Parts) -> Option<Response<Bytes>> {
        let mut response = Problem::of(decision)?.to_response(status_of(decision), &head.headers);
        self.write_headers(decision, head.headers.get(ORIGIN), response.headers_mut());
        Some(response)
    }

    /// The response to a request that is shed to protect the application.
    pub fn overloaded(&self, head: &Parts) -> Response<Bytes> {
        let retry_after = Some(OVERLOAD_RETRY_SECS);
        let problem = Problem { error: "overloaded", retry_after, rule: None, message: None };
        let mut response = self.answer(head, StatusCode::SERVICE_UNAVAILABLE, &problem);
        response.headers_mut().insert(RETRY_AFTER, number::value_of(OVERLOAD_RETRY_SECS));
        response
    }

    /// Any other failure, such as a dead upstream, in the form of a refusal.
    pub fn error(
        &self,
        head: &Parts,
        status: StatusCode,
        error: &str,
        message: &str,
    ) -> Response<Bytes> {
        let message = Some(message.into());
        self.answer(head, status, &Problem { error, retry_after: None, rule: None, message })
    }

    fn answer(&self, head: &Parts, status: StatusCode, problem: &Problem<'_>) -> Response<Bytes> {
        let mut response = problem.to_response(status, &head.headers);
        if let Some(grant) = Grant::new(self, head.headers.get(ORIGIN), true) {
            grant.write(response.headers_mut());
        }
        response
    }
}

#[derive(Serialize)]
struct Problem<'a> {
    error: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    retry_after: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    rule: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    message: Option<Cow<'a, str>>,
}

impl<'a> Problem<'a> {
    fn of(decision: &'a Decision) -> Option<Self> {
        let (error, retry_after) = (error_of(decision)?, decision.retry_after_secs());
        let message = match &decision.outcome {
            Outcome::Limited if retry_after.is_none() => Some(
                "the request costs more than the limit allows, so waiting will not help".into(),
            ),
            Outcome::Invalid(invalid) => Some(invalid.to_string().into()),
            _ => None,
        };
        let rule = decision.headline().map(|verdict| verdict.rule.name.as_str());
        Some(Self { error, retry_after, rule, message })
    }

    fn to_json(&self) -> Bytes {
        serde_json::to_vec(self).expect("strings and numbers always serialize").into()
    }

    fn to_response(&self, status: StatusCode, request: &HeaderMap) -> Response<Bytes> {
        let is_grpc = |kind: &&HeaderValue| kind.as_bytes().starts_with(b"application/grpc");
        if let Some(kind) = request.get(CONTENT_TYPE).filter(is_grpc) {
            return self.to_grpc(status, kind.clone());
        }
        let mut response = Response::new(self.to_json());
        *response.status_mut() = status;
        response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        response
    }

    /// A "trailers-only" response, which gRPC-Web shares.
    fn to_grpc(&self, status: StatusCode, kind: HeaderValue) -> Response<Bytes> {
        const ESCAPED: &AsciiSet = &CONTROLS.add(b'%');

        let parts = [Some(self.error), self.rule, self.message.as_deref()];
        let message = parts.into_iter().flatten().collect::<Vec<_>>().join(": ");
        let mut response = Response::new(Bytes::new());
        let headers = response.headers_mut();
        headers.insert(CONTENT_TYPE, kind);
        headers.insert("grpc-status", number::value_of(grpc_code(status).into()));
        if let Ok(message) = utf8_percent_encode(&message, ESCAPED).to_string().try_into() {
            headers.insert("grpc-message", message);
        }
        // Clients with a retry policy wait this long, and do not retry if it is negative.
        let pushback = match self.retry_after {
            Some(seconds) => Some(number::value_of(seconds.saturating_mul(1000))),
            None => status.is_client_error().then(|| HeaderValue::from_static("-1")),
        };
        if let Some(pushback) = pushback {
            headers.insert("grpc-retry-pushback-ms", pushback);
        }
        response
    }
}

/// The gRPC status code that says the same as the `status` of a refusal.
pub fn grpc_code(status: StatusCode) -> u8 {
    match status.as_u16() {
        408 | 504 => 4, // DEADLINE_EXCEEDED
        403 => 7,       // PERMISSION_DENIED
        413 | 429 => 8, // RESOURCE_EXHAUSTED
        404 => 12,      // UNIMPLEMENTED
        401 => 16,      // UNAUTHENTICATED
        400..500 => 3,  // INVALID_ARGUMENT
        _ => 14,        // UNAVAILABLE
    }
}
