//! A call that cannot be decided.

use std::fmt::Display;

use bytes::Bytes;
use http::{Response, StatusCode};

use crate::serve;

/// Why a call got no decision.
#[derive(Debug)]
pub(crate) struct Problem {
    pub(crate) status: StatusCode,
    /// The `error` field of the answer.
    pub(crate) code: &'static str,
    pub(crate) message: String,
}

impl Problem {
    pub(crate) fn new(status: StatusCode, code: &'static str, message: impl Display) -> Self {
        Self { status, code, message: message.to_string() }
    }

    pub(crate) fn bad_request(message: impl Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "bad_request", message)
    }

    pub(crate) fn unavailable(message: impl Display) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, "store_unavailable", message)
    }

    pub(super) fn into_response(self) -> Response<Bytes> {
        serve::http::error(self.status, self.code, self.message)
    }
}
