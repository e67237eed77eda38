//! When requests start, and when a run ends.

use std::cell::Cell;
use std::time::{Duration, Instant};

use tokio::sync::Mutex;

pub(crate) struct Schedule {
    start: Instant,
    duration: Duration,
    requests: u64,
    /// Set for a fixed rate. Otherwise each caller sends as soon as it has its answer.
    interval: Option<Duration>,
    started: Cell<u64>,
    last_start: Cell<Instant>,
    /// Held by the caller whose request is due next.
    turn: Mutex<()>,
}

impl Schedule {
    pub(crate) fn lasting(duration: Duration) -> Self {
        let start = Instant::now();
        Self {
            start,
            duration,
            requests: u64::MAX,
            interval: None,
            started: Cell::new(0),
            last_start: Cell::new(start),
            turn: Mutex::new(()),
        }
    }

    pub(crate) fn counting(requests: u64) -> Self {
        Self { requests, ..Self::lasting(Duration::MAX) }
    }

    pub(crate) fn at_rate(self, per_second: f64) -> Self {
        Self { interval: Some(Duration::from_secs_f64(1.0 / per_second)), ..self }
    }

    /// Waits for the next request and returns when it was due, which is where its latency starts:
    /// at a fixed rate, a stall counts against every request that it held up.
    pub(super) async fn next(&self) -> Option<Instant> {
        let Some(interval) = self.interval else {
            return (self.take(1) > 0).then(|| self.last_start());
        };
        let _turn = self.turn.lock().await;
        let due = self.start + interval.mul_f64(self.started.get() as f64);
        // Timers tick in milliseconds, which is more than what is being measured.
        while Instant::now() < due {
            tokio::task::yield_now().await;
        }
        (self.take(1) > 0).then_some(due)
    }

    /// Starts up to `most` requests now; none once the run is over.
    pub(crate) fn take(&self, most: u64) -> u64 {
        self.last_start.set(Instant::now());
        if self.last_start() - self.start >= self.duration {
            return 0;
        }
        let taken = most.min(self.requests - self.started.get());
        self.started.set(self.started.get() + taken);
        taken
    }

    pub(super) fn last_start(&self) -> Instant {
        self.last_start.get()
    }
}
