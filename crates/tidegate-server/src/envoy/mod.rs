//! Envoy's rate limit service, over gRPC and as JSON.
//!
//! A call is judged by the limits of Envoy-format files (`files`), and then by Tidegate's own
//! rules (`attributes`).

mod attributes;
mod files;
mod grpc;
mod health;
mod json;
mod judge;
mod metadata;
mod proto;
mod response;

use bytes::Bytes;
use http::{Response, StatusCode};

pub(crate) use self::grpc::{Opening, answer_grpc, is_grpc};
pub(crate) use self::health::healthcheck;
use self::judge::should_rate_limit;
use self::proto::OVER_LIMIT;
use crate::check::{self, Caller, Problem};

/// `POST /json`.
pub(crate) async fn answer_json(caller: &Caller, body: &[u8]) -> Result<Response<Bytes>, Problem> {
    let answer = should_rate_limit(caller, &check::parse_json(body)?, None).await?;
    let status = match answer.overall_code {
        OVER_LIMIT => StatusCode::TOO_MANY_REQUESTS,
        _ => StatusCode::OK,
    };
    Ok(check::json(status, serde_json::to_vec(&answer).expect("every key is a string")))
}
