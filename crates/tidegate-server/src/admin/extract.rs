//! The parts of a request. Unlike axum's own extractors, these fail with an [`ApiError`].

use axum::extract::{FromRequest, FromRequestParts, Request};
use bytes::Bytes;
use http::request::Parts;
use serde::de::DeserializeOwned;

use super::{ApiError, Result};

pub(crate) struct Path<T>(pub(crate) T);

impl<T: DeserializeOwned + Send, S: Send + Sync> FromRequestParts<S> for Path<T> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        let path = axum::extract::Path::from_request_parts(parts, state).await;
        path.map(|path| Self(path.0)).map_err(ApiError::invalid)
    }
}

pub(crate) struct Query<T>(pub(crate) T);

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Query<T> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        let query = axum::extract::Query::try_from_uri(&parts.uri);
        query.map(|query| Self(query.0)).map_err(|error| ApiError::invalid(error.body_text()))
    }
}

/// A body in UTF-8, or in what its byte order mark says.
pub(crate) struct Text(pub(crate) String);

impl<S: Send + Sync> FromRequest<S> for Text {
    type Rejection = ApiError;

    async fn from_request(request: Request, state: &S) -> Result<Self> {
        let bytes = Bytes::from_request(request, state).await;
        let bytes = bytes.map_err(|error| ApiError::new(error.status(), error.body_text()))?;
        match encoding_rs::UTF_8.decode(&bytes) {
            (text, _, false) => Ok(Self(text.into_owned())),
            (text, _, true) => {
                let line = text.split('\u{FFFD}').next().unwrap_or_default().split('\n').count();
                Err(ApiError::invalid(format!("line {line} is not UTF-8; save the file as UTF-8")))
            }
        }
    }
}

/// A JSON body under any content type, so that a bare `curl -d` works.
pub(crate) struct JsonBody<T>(pub(crate) T);

impl<T: DeserializeOwned, S: Send + Sync> FromRequest<S> for JsonBody<T> {
    type Rejection = ApiError;

    async fn from_request(request: Request, state: &S) -> Result<Self> {
        let Text(text) = Text::from_request(request, state).await?;
        // Serde would also read a list as the fields in order.
        if !text.trim_start().starts_with('{') {
            return Err(ApiError::invalid("the body must be a JSON object"));
        }
        serde_json::from_str(&text).map(Self).map_err(ApiError::invalid)
    }
}
