//! `POST /v1/finish`: a caller says how an admitted request ended.

use bytes::Bytes;
use http::{Response, StatusCode};
use serde::Deserialize;
use tidegate::{Limiter, UnsealError};

use super::question::Cost;
use super::{Problem, json, parse_json};

/// What is left out leaves the reservation as it stands.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object with a `ticket`")]
struct Ending {
    ticket: String,
    status: Option<u16>,
    /// The names of the response's headers.
    headers: Option<Vec<String>>,
    cost: Option<Cost>,
}

pub(super) async fn finish(limiter: &Limiter, body: &[u8]) -> Result<Response<Bytes>, Problem> {
    let Ending { ticket, status, headers, cost } = parse_json(body)?;
    // A ticket works once, so every mistake is found before it is spent.
    match status {
        Some(..100 | 600..) => return Err(Problem::bad_request("`status` is from 100 to 599")),
        None if headers.is_some() => {
            return Err(Problem::bad_request("`headers` needs a `status`"));
        }
        _ => {}
    }
    let mut ticket = limiter.unseal(&ticket).await.map_err(|error| match error {
        UnsealError::Invalid => Problem::new(StatusCode::BAD_REQUEST, "invalid_ticket", error),
        UnsealError::StoreUnavailable => Problem::unavailable(error),
    })?;
    if let Some(status) = status {
        let is_among =
            |names: &Vec<String>, name: &str| names.iter().any(|it| it.eq_ignore_ascii_case(name));
        ticket
            .on_response(status, |name| headers.as_ref().is_none_or(|names| is_among(names, name)));
    }
    ticket.settle(|_| cost.map(|Cost(units)| units));
    ticket.finish().await;
    Ok(json(StatusCode::OK, r#"{"finished":true}"#))
}
