//! The client's layer against the server's, on paused time.

use std::convert::Infallible;
use std::time::Duration;

use futures_util::future::join_all;
use tidegate::http::PaceLayer;
use tidegate::{Clock, Timestamp};
use tokio::time::{Instant, sleep};
use tower::{ServiceBuilder, ServiceExt};

use crate::{NOW, builder, get};

/// Sends `count` requests at once over a link of 20 ms each way: the refusals, and the seconds taken.
async fn rush(rule: &str, layer: PaceLayer, count: usize) -> (usize, u64) {
    let (start, began) = (Timestamp::from_secs(NOW), Instant::now());
    let clock = Clock::manual(start);
    let file = format!("ietf_headers: on\nrules: [{{ name: api, {rule} }}]");
    let limiter = builder(&file).clock(clock.clone()).build().unwrap();
    let client = ServiceBuilder::new().layer(layer).service_fn(|()| async {
        sleep(Duration::from_millis(20)).await;
        clock.set(start + began.elapsed());
        let mut response = get(&limiter, &[]).await;
        // It is a Unix time, and the test's clock is not the system's.
        response.headers_mut().remove("x-ratelimit-reset");
        sleep(Duration::from_millis(20)).await;
        Ok::<_, Infallible>(response)
    });
    let responses = join_all((0..count).map(|_| client.clone().oneshot(()))).await;
    let refused = responses.into_iter().flatten().filter(|response| response.status() == 429);
    (refused.count(), began.elapsed().as_secs())
}

#[tokio::test(start_paused = true)]
async fn a_paced_client_is_never_refused_and_wastes_little_time() {
    for algorithm in ["token_bucket", "fixed_window", "sliding_log"] {
        let rule = format!("limit: 10/5s, algorithm: {algorithm}");
        let (refused, seconds) = rush(&rule, PaceLayer::new(), 100).await;
        assert!(
            refused == 0 && (45..=55).contains(&seconds),
            "{algorithm}: {refused}, {seconds} s"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn requests_that_fit_or_have_no_limit_go_together() {
    assert_eq!(rush("limit: 500/minute", PaceLayer::new(), 400).await, (0, 0));
    assert_eq!(rush("limit: 1/minute, shadow: true", PaceLayer::new(), 400).await, (0, 0));
}

#[tokio::test(start_paused = true)]
async fn a_wait_that_is_too_long_is_not_begun() {
    let impatient = PaceLayer::new().max_wait(Duration::from_secs(5));
    assert_eq!(rush("limit: 3/hour", impatient, 5).await, (2, 0));
}
