//! The real engine on counters of its own: a live bucket, and one burst under each algorithm.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use axum::extract::State;
use axum::routing::{get, post};
use axum::{Json, Router};
use http::StatusCode;
use serde::{Deserialize, Serialize};
use tidegate::rules::{Rate, Rule};
use tidegate::{Algorithm, Clock, Decision, Limiter, Settings, Timestamp};

use crate::admin::extract::{JsonBody, Query};
use crate::admin::{ApiError, Result};

const WINDOW: Duration = Duration::from_secs(10);
/// A multiple of the window, with room before it for a burst to begin.
const BOUNDARY: Timestamp = Timestamp::from_secs(1_000);
const BUCKET_SIZE: u8 = 10;
/// Each open page has a bucket.
const MAX_BUCKETS: usize = 10_000;
const RULE: &str = "playground";

/// Built on first use, since most nodes never see a visitor.
type Buckets = LazyLock<anyhow::Result<Limiter>>;

pub(super) fn router() -> Router {
    let buckets = Buckets::new(|| limiter(Algorithm::TokenBucket, BUCKET_SIZE, Clock::system()));
    Router::new()
        .route("/v1/playground/bucket", post(take))
        .route("/v1/playground/burst", get(compare))
        .with_state(Arc::new(buckets))
}

#[derive(Deserialize)]
struct Take {
    client: String,
    cost: u8,
}

#[derive(Serialize)]
struct Bucket {
    allowed: bool,
    limit: u8,
    remaining: u64,
    retry_after: Option<u64>,
}

async fn take(
    State(buckets): State<Arc<Buckets>>,
    JsonBody(take): JsonBody<Take>,
) -> Result<Json<Bucket>> {
    let limiter = buckets.as_ref().as_ref().map_err(failure)?;
    let decision = decide(limiter, &take.client, take.cost).await?;
    let reading = decision.headline().and_then(|verdict| verdict.reading);
    Ok(Json(Bucket {
        allowed: decision.is_allowed(),
        limit: BUCKET_SIZE,
        remaining: reading.map_or(0, |reading| reading.remaining),
        retry_after: decision.retry_after_secs(),
    }))
}

/// Evenly spaced requests, half of them on each side of the boundary. The types bound the work.
#[derive(Clone, Copy, Deserialize)]
struct Burst {
    limit: u8,
    requests: u8,
    seconds: u8,
}

#[derive(Serialize)]
struct Comparison {
    window_ms: u128,
    algorithms: Vec<Lane>,
}

#[derive(Serialize)]
struct Lane {
    algorithm: Algorithm,
    requests: Vec<Sent>,
    /// The most requests that went ahead within any stretch as long as the window.
    most_in_a_window: usize,
}

#[derive(Serialize)]
struct Sent {
    /// From the boundary.
    at_ms: i64,
    allowed: bool,
    delay_ms: i64,
}

async fn compare(Query(burst): Query<Burst>) -> Result<Json<Comparison>> {
    let mut algorithms = Vec::new();
    for algorithm in Algorithm::ALL {
        algorithms.push(play(burst, algorithm).await?);
    }
    Ok(Json(Comparison { window_ms: WINDOW.as_millis(), algorithms }))
}

async fn play(burst: Burst, algorithm: Algorithm) -> Result<Lane> {
    let clock = Clock::manual(Timestamp::EPOCH);
    let limiter = limiter(algorithm, burst.limit, clock.clone()).map_err(failure)?;
    let count = i64::from(burst.requests);
    let mut requests = Vec::new();
    for number in 0..count {
        let at_ms = (2 * number + 1 - count) * i64::from(burst.seconds) * 500 / count;
        clock
            .set(Timestamp::from_micros(BOUNDARY.as_micros().saturating_add_signed(at_ms * 1_000)));
        let decision = decide(&limiter, "visitor", 1).await?;
        requests.push(Sent {
            at_ms,
            allowed: decision.is_allowed(),
            delay_ms: decision.delay.as_millis() as i64,
        });
    }
    let passes =
        || requests.iter().filter(|sent| sent.allowed).map(|sent| sent.at_ms + sent.delay_ms);
    let in_window_from = |start: i64| {
        passes().filter(|at| (start..start + WINDOW.as_millis() as i64).contains(at)).count()
    };
    let most_in_a_window = passes().map(in_window_from).max().unwrap_or(0);
    Ok(Lane { algorithm, requests, most_in_a_window })
}

fn limiter(algorithm: Algorithm, limit: u8, clock: Clock) -> anyhow::Result<Limiter> {
    let rule = Rule::limit(RULE, Rate::new(limit.into(), WINDOW)?);
    let rules = vec![rule.with_algorithm(algorithm).with_key("visitor".parse()?)];
    let settings = Settings { rules, max_keys: Some(MAX_BUCKETS), ..Settings::default() };
    Ok(Limiter::builder(settings).clock(clock).build()?)
}

async fn decide(limiter: &Limiter, client: &str, cost: u8) -> Result<Decision> {
    Ok(limiter.check_rule(RULE, client, cost.into()).map_err(ApiError::invalid)?.await)
}

fn failure(error: impl std::fmt::Display) -> ApiError {
    ApiError::new(StatusCode::INTERNAL_SERVER_ERROR, error)
}
