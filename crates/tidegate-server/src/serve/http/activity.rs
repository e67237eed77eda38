//! Notices a client that keeps a connection waiting.
//!
//! Requests only leave marks, and one slow timer per connection reads them. A timer for each
//! request would cost more than deciding it.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::time::Duration;

use tidegate::config::serving::Timeouts;
use tokio::time::{Instant, sleep};

use crate::serve::Drain;

/// The watchdog looks this often within the shortest timeout, so it is at most a quarter late.
const LOOKS_PER_TIMEOUT: u32 = 8;

/// What has happened on one connection. Only that connection's thread touches it: the fields are
/// atomic because hyper wants a socket that may be upgraded to be `Send`.
pub(super) struct Activity {
    drain: Drain,
    /// Changes whenever the client does what it is being waited for.
    progress: AtomicU32,
    in_flight: AtomicU32,
    is_http2: bool,
    /// Whether the client owes the rest of a request's head, or its first request.
    head_is_due: AtomicBool,
}

/// A request, from its head until the end of its response.
pub(super) struct InFlight {
    activity: Arc<Activity>,
}

fn add(counter: &AtomicU32, amount: i32) {
    counter.store(counter.load(Relaxed).wrapping_add_signed(amount), Relaxed);
}

impl Activity {
    pub(super) fn new(drain: Drain, is_http2: bool) -> Self {
        Self {
            drain,
            progress: AtomicU32::new(0),
            in_flight: AtomicU32::new(0),
            is_http2,
            head_is_due: AtomicBool::new(true),
        }
    }

    pub(super) fn begin(self: &Arc<Self>) -> InFlight {
        self.head_is_due.store(false, Relaxed);
        add(&self.in_flight, 1);
        add(&self.progress, 1);
        InFlight { activity: self.clone() }
    }

    /// HTTP/2 reads and writes for pings too, which show no progress.
    pub(super) fn note_read(&self) {
        if !self.is_http2 {
            self.head_is_due.store(true, Relaxed);
        }
    }

    pub(super) fn note_write(&self) {
        if !self.is_http2 {
            self.head_is_due.store(false, Relaxed);
            add(&self.progress, 1);
        }
    }

    /// How long the client may leave things as they are, if it is the one being waited for.
    fn patience(&self, timeouts: &Timeouts) -> Option<Duration> {
        if self.in_flight.load(Relaxed) > 0 {
            // A body, a socket and an HTTP/2 stream each have a timeout of their own.
            None
        } else if self.head_is_due.load(Relaxed) {
            Some(timeouts.header)
        } else {
            Some(timeouts.idle)
        }
    }
}

impl InFlight {
    /// Whether the response should tell an HTTP/1.1 client to close the connection.
    pub(super) fn is_last(&self) -> bool {
        self.activity.drain.is_started()
    }
}

impl Drop for InFlight {
    fn drop(&mut self) {
        add(&self.activity.in_flight, -1);
    }
}

pub(super) struct Watchdog {
    activity: Arc<Activity>,
    timeouts: Timeouts,
    seen: (u32, Option<Duration>),
    since: Instant,
}

impl Watchdog {
    pub(super) fn new(activity: Arc<Activity>, timeouts: Timeouts) -> Self {
        let seen = (activity.progress.load(Relaxed), activity.patience(&timeouts));
        Self { activity, timeouts, seen, since: Instant::now() }
    }

    /// Resolves once the client has kept the connection waiting for too long.
    pub(super) async fn expired(&mut self) {
        let Timeouts { header, idle, .. } = self.timeouts;
        loop {
            sleep(header.min(idle) / LOOKS_PER_TIMEOUT).await;
            let patience = self.activity.patience(&self.timeouts);
            let seen = (self.activity.progress.load(Relaxed), patience);
            if seen != self.seen {
                (self.seen, self.since) = (seen, Instant::now());
            } else if patience.is_some_and(|patience| self.since.elapsed() >= patience) {
                return;
            }
        }
    }
}
