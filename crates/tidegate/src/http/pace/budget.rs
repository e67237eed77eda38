//! What a client believes it may still send.

use std::time::Duration;

use tokio::time::Instant;

use super::advice::Advice;

/// While the allowance is unknown, requests go one at a time; a slow one holds up the next this long.
const PROBE_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub(super) struct Budget {
    /// Requests that are sure to fit. `None` while the server states no limit.
    credit: Option<u64>,
    paused_until: Instant,
    last_sent: Instant,
    sent: u64,
    ended: u64,
}

/// How many requests had ended when one was sent. The server may have counted any other after it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Sent(u64);

impl Budget {
    pub(super) fn new(now: Instant) -> Self {
        Self { credit: Some(0), paused_until: now, last_sent: now, sent: 0, ended: 0 }
    }

    /// When the server said to come back.
    pub(super) fn paused_until(&self) -> Instant {
        self.paused_until
    }

    /// The earliest time for the next request, unless a response comes first.
    pub(super) fn ready_at(&self) -> Instant {
        match self.credit {
            Some(0) if self.sent > self.ended => {
                self.paused_until.max(self.last_sent + PROBE_INTERVAL)
            }
            _ => self.paused_until,
        }
    }

    pub(super) fn send(&mut self, now: Instant) -> Sent {
        self.credit = self.credit.map(|credit| credit.saturating_sub(1));
        self.last_sent = now;
        self.sent += 1;
        Sent(self.ended)
    }

    /// Ends a request, with the advice of its response if it got one.
    pub(super) fn end(&mut self, sent: Sent, advice: Option<Advice>, now: Instant) {
        self.ended += 1;
        let Some(Advice { remaining, pause }) = advice else { return };
        if let Some(pause) = pause {
            self.paused_until = self.paused_until.max(now + pause);
            self.credit = Some(0);
        } else if self.paused_until > now {
            // An answer that was overtaken by the one that asked for the pause.
        } else if let Some(remaining) = remaining {
            let sure = remaining.saturating_sub(self.sent - sent.0 - 1);
            self.credit = Some(self.credit.unwrap_or(0).clamp(sure, remaining));
        } else if self.credit == Some(0) {
            self.credit = None;
        }
    }
}
