//! Requests that cannot be counted.

use super::{Attribute, Size};

/// Why a request cannot be counted. The messages name attributes, never their values.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Invalid {
    /// An attribute was sent twice, with different values.
    #[error("`{0}` was sent more than once, with different values")]
    Conflict(Attribute),
    /// The key is missing, and the rule has `on_missing_key: deny`.
    #[error("`{0}` is required")]
    MissingKey(Attribute),
    /// A rule needs the body, which is larger than `max_body`.
    #[error("the request body is larger than {}", Size(*limit))]
    BodyTooLarge {
        /// `max_body`, in bytes.
        limit: usize,
    },
    /// A rule needs the body, which a backend may be able to read and we cannot.
    #[error("the request body must be UTF-8, and not compressed")]
    BodyEncoded,
    /// The attribute that holds the cost is not a number.
    #[error("`{0}` must be a number, 0 or more")]
    BadCost(Attribute),
    /// A client that was named outright does not have one value for each part of the key.
    #[error("the rule's key takes {expected} value(s) as the client, not {given}")]
    ClientParts {
        /// The attributes in the key.
        expected: usize,
        /// The values given.
        given: usize,
    },
}

impl Invalid {
    /// The `error` field of the response.
    pub fn code(&self) -> &'static str {
        match self {
            Self::Conflict(_) => "conflicting_key",
            Self::MissingKey(_) => "missing_key",
            Self::BodyTooLarge { .. } => "body_too_large",
            Self::BodyEncoded => "body_encoded",
            Self::BadCost(_) => "invalid_cost",
            Self::ClientParts { .. } => "invalid_client",
        }
    }

    /// The HTTP status of the response.
    pub fn status(&self) -> u16 {
        match self {
            Self::BodyTooLarge { .. } => 413,
            Self::BodyEncoded => 415,
            _ => 400,
        }
    }
}
