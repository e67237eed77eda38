//! Which upstream servers sit out. Real requests are the only probe.

use std::fmt::Display;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::time::Duration;

use parking_lot::Mutex;
use tidegate::config::serving::UpstreamUrl;
use tokio::time::Instant;
use tracing::{debug, info, warn};

/// One bad answer may be the request's fault; this many in a row are the server's.
const STRIKES_TO_SIT_OUT: u32 = 3;
/// Long enough to spare clients most failures, and short enough for a rolling restart.
const SIT_OUT: Duration = Duration::from_secs(2);

/// How one upstream server is doing.
pub(crate) struct UpstreamHealth {
    pub(crate) url: String,
    pub(crate) in_flight: AtomicU64,
    /// Failed connections, broken or late answers, and answers of 502, 503 and 504.
    pub(crate) failures: AtomicU64,
    strikes: AtomicU32,
    last_failure: Mutex<Instant>,
}

impl UpstreamHealth {
    pub(super) fn new(url: &UpstreamUrl) -> Self {
        Self {
            url: url.to_string(),
            in_flight: AtomicU64::new(0),
            failures: AtomicU64::new(0),
            strikes: AtomicU32::new(0),
            last_failure: Mutex::new(Instant::now()),
        }
    }

    /// False from the failure that made it sit out until its next good answer.
    pub(crate) fn is_up(&self) -> bool {
        self.strikes.load(Relaxed) < STRIKES_TO_SIT_OUT
    }

    /// After its time out, a server that is down is tried with one request at a time.
    pub(super) fn sits_out(&self) -> bool {
        !self.is_up()
            && (self.in_flight.load(Relaxed) > 0 || self.last_failure.lock().elapsed() < SIT_OUT)
    }

    pub(super) fn note_success(&self) {
        if self.strikes.load(Relaxed) > 0 && self.strikes.swap(0, Relaxed) >= STRIKES_TO_SIT_OUT {
            info!(upstream = self.url, "the upstream server is back");
        }
    }

    pub(super) fn note_failure(&self, cause: impl Display) {
        self.strike(1, &cause);
    }

    pub(super) fn note_unreachable(&self, cause: impl Display) {
        self.strike(STRIKES_TO_SIT_OUT, &cause);
    }

    fn strike(&self, strikes: u32, cause: &dyn Display) {
        self.failures.fetch_add(1, Relaxed);
        *self.last_failure.lock() = Instant::now();
        let before = self.strikes.update(Relaxed, Relaxed, |had| had.saturating_add(strikes));
        if before < STRIKES_TO_SIT_OUT && before + strikes >= STRIKES_TO_SIT_OUT {
            warn!(upstream = self.url, "the upstream server is failing: {cause:#}");
        } else {
            debug!(upstream = self.url, "a request failed: {cause:#}");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn health() -> UpstreamHealth {
        UpstreamHealth::new(&"http://api".parse().unwrap())
    }

    #[test]
    fn only_failures_in_a_row_count() {
        let health = health();
        for _ in 0..3 {
            health.note_success();
            health.note_failure("reset");
            health.note_failure("reset");
            assert!(!health.sits_out());
        }
        health.note_failure("reset");
        assert!(health.sits_out());
    }

    #[tokio::test(start_paused = true)]
    async fn a_server_that_is_down_gets_one_trial_at_a_time() {
        let health = health();
        health.note_unreachable("refused");
        assert!(health.sits_out());
        tokio::time::advance(SIT_OUT).await;
        assert!(!health.sits_out() && !health.is_up());
        health.in_flight.store(1, Relaxed);
        assert!(health.sits_out());
        health.note_success();
        assert!(!health.sits_out() && health.is_up());
    }
}
