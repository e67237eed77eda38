//! Waiting for a condition instead of for a length of time.

use std::time::{Duration, Instant};

/// How long a wait lasts before the test fails. Generous, because test machines are busy.
pub const PATIENCE: Duration = Duration::from_secs(30);

const POLL_INTERVAL: Duration = Duration::from_millis(10);

/// Polls `condition` until it holds; panics, naming `what`, after [`PATIENCE`].
///
/// ```
/// # async fn example(client: tidegate_testkit::Client, url: &str) {
/// tidegate_testkit::eventually("a refusal", async || client.get(url).send().await.status == 429).await;
/// # }
/// ```
pub async fn eventually(what: &str, mut condition: impl AsyncFnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !condition().await {
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}

/// [`eventually`] for synchronous code.
#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !condition() {
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        std::thread::sleep(POLL_INTERVAL);
    }
}
