//! Why the gateway answers a request itself, when no rule has refused it.

use bytes::Bytes;
use http::request::Parts;
use http::{Response, StatusCode};
use tidegate::settings::answers::Answers;

/// The messages go to clients, so they say nothing of the upstream's address or errors.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Failure {
    Malformed(&'static str),
    Unsupported(&'static str),
    Loop,
    NoRoute,
    Overloaded,
    ClientTooSlow,
    Unreachable,
    BadAnswer,
    NoAnswer,
}

impl Failure {
    pub(super) fn response(self, answers: &Answers, head: &Parts) -> Response<Bytes> {
        use StatusCode as S;
        let (status, error, message) = match self {
            Self::Overloaded => return answers.overloaded(head),
            Self::Malformed(why) => (S::BAD_REQUEST, "bad_request", why),
            Self::Unsupported(why) => (S::NOT_IMPLEMENTED, "not_implemented", why),
            Self::Loop => (S::LOOP_DETECTED, "loop_detected", "the upstream leads back here"),
            Self::NoRoute => (S::NOT_FOUND, "no_route", "no route fits this request"),
            Self::ClientTooSlow => (S::REQUEST_TIMEOUT, "request_timeout", "the body stalled"),
            Self::Unreachable => (S::BAD_GATEWAY, "bad_gateway", "the upstream cannot be reached"),
            Self::BadAnswer => (S::BAD_GATEWAY, "bad_gateway", "the upstream gave no valid answer"),
            Self::NoAnswer => (S::GATEWAY_TIMEOUT, "gateway_timeout", "the upstream took too long"),
        };
        answers.error(head, status, error, message)
    }
}
