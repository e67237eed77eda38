//! The one shape of every failed call.

use std::fmt::Display;

use axum::Json;
use axum::response::{IntoResponse, Response};
use http::StatusCode;
use serde::Serialize;
use tidegate::control::ControlError;
use utoipa::ToSchema;

pub(crate) type Result<T> = std::result::Result<T, ApiError>;

/// Why a call failed.
#[derive(Debug, Serialize, ToSchema)]
pub(crate) struct ApiError {
    #[serde(skip)]
    status: StatusCode,
    /// The kind of failure, for programs: `bad_request`, `not_found`, `conflict` and so on.
    error: String,
    /// The cause, for people.
    pub(super) message: String,
    /// With `conflict`: the version in force, which is the `base_version` to give.
    #[serde(skip_serializing_if = "Option::is_none")]
    version: Option<u64>,
}

impl ApiError {
    pub(crate) fn new(status: StatusCode, message: impl Display) -> Self {
        let error = status.canonical_reason().unwrap_or_default().to_lowercase().replace(' ', "_");
        Self { status, error, message: message.to_string(), version: None }
    }

    pub(crate) fn invalid(message: impl Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    pub(crate) fn not_found(message: impl Display) -> Self {
        Self::new(StatusCode::NOT_FOUND, message)
    }

    pub(super) fn store_unavailable(message: impl Display) -> Self {
        let error = "store_unavailable".into();
        Self { error, ..Self::new(StatusCode::SERVICE_UNAVAILABLE, message) }
    }
}

impl From<ControlError> for ApiError {
    fn from(error: ControlError) -> Self {
        match error {
            ControlError::Conflict { current } => {
                Self { version: Some(current), ..Self::new(StatusCode::CONFLICT, error) }
            }
            ControlError::Store(_) => Self::store_unavailable(error),
            ControlError::Full { .. } | ControlError::DataDir { .. } => {
                Self::new(StatusCode::INSUFFICIENT_STORAGE, error)
            }
            _ => Self::invalid(error),
        }
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        (self.status, Json(self)).into_response()
    }
}
