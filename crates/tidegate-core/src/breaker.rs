//! A circuit breaker for one shard of a store.
//!
//! While it is open, decisions do not wait for the shard at all. Only a probe closes it, so no
//! request is ever spent on finding out whether the shard is back.

use std::time::Duration;

use crate::Timestamp;

/// One lost reply is no outage; three in a row are.
const FAILURES_TO_OPEN: u8 = 3;
/// The pause between probes of a shard that is failing.
const SHORTEST_PAUSE: Duration = Duration::from_millis(100);
/// Half of the two seconds in which shared counting must resume.
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// The pause between probes of a healthy shard, which notice an outage that no request has met.
const HEALTHY_PAUSE: Duration = Duration::from_millis(500);
/// A breaker that opens again this soon after closing is flapping, and stays open for longer.
const FLAPPING: Duration = Duration::from_secs(2);

/// A change of state, worth one line in the log.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transition {
    /// The shard is no longer asked.
    Opened,
    /// The shard is asked again.
    Closed,
}

/// Whether a shard is worth asking, and when to probe it. It starts closed, with a probe due.
#[derive(Clone, Debug, Default)]
pub struct Breaker {
    /// Failures since the last success. The breaker is open at [`FAILURES_TO_OPEN`].
    failures: u8,
    closed_at: Option<Timestamp>,
    /// How long the breaker last stayed open before its first probe.
    rest: Duration,
    next_probe: Option<Timestamp>,
}

impl Breaker {
    /// Whether calls may be sent.
    pub fn is_closed(&self) -> bool {
        self.failures < FAILURES_TO_OPEN
    }

    /// How long after `now` the next probe is due.
    pub fn probe_in(&self, now: Timestamp) -> Duration {
        self.next_probe.map_or(Duration::ZERO, |due| due.saturating_since(now))
    }

    /// A call was answered. A straggler from before the breaker opened does not close it.
    pub fn on_success(&mut self) {
        if self.is_closed() {
            self.failures = 0;
        }
    }

    /// A call failed, or went unanswered for the whole store timeout.
    pub fn on_failure(&mut self, now: Timestamp) -> Option<Transition> {
        if !self.is_closed() {
            return None;
        }
        self.failures += 1;
        if self.is_closed() {
            return None;
        }
        let flapping = self.closed_at.is_some_and(|at| now.saturating_since(at) < FLAPPING);
        self.rest = if flapping { (self.rest * 2).min(LONGEST_PAUSE) } else { SHORTEST_PAUSE };
        self.next_probe = Some(now + self.rest);
        Some(Transition::Opened)
    }

    /// A probe ended: `healthy` if the shard accepted a write in time.
    pub fn on_probe(&mut self, healthy: bool, now: Timestamp) -> Option<Transition> {
        if !healthy {
            self.next_probe = Some(now + SHORTEST_PAUSE);
            return self.on_failure(now);
        }
        let was_open = !self.is_closed();
        self.failures = 0;
        self.next_probe = Some(now + HEALTHY_PAUSE);
        was_open.then(|| {
            self.closed_at = Some(now);
            Transition::Closed
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(millis: u64) -> Timestamp {
        Timestamp::from_micros(millis * 1000)
    }

    fn fail_thrice(breaker: &mut Breaker, now: Timestamp) -> [Option<Transition>; 3] {
        [(); 3].map(|()| breaker.on_failure(now))
    }

    #[test]
    fn opens_once_on_the_third_failure_in_a_row() {
        let mut breaker = Breaker::default();
        breaker.on_failure(at(0));
        breaker.on_failure(at(0));
        breaker.on_success();
        assert_eq!(fail_thrice(&mut breaker, at(0)), [None, None, Some(Transition::Opened)]);
        assert_eq!(fail_thrice(&mut breaker, at(0)), [None; 3]);
        assert!(!breaker.is_closed());
    }

    #[test]
    fn only_a_probe_closes_it() {
        let mut breaker = Breaker::default();
        fail_thrice(&mut breaker, at(0));
        breaker.on_success();
        assert_eq!(breaker.on_probe(false, at(100)), None);
        assert!(!breaker.is_closed());
        assert_eq!(breaker.probe_in(at(100)), SHORTEST_PAUSE);
        assert_eq!(breaker.on_probe(true, at(200)), Some(Transition::Closed));
        assert_eq!(breaker.on_probe(true, at(700)), None);
    }

    #[test]
    fn probes_alone_notice_an_outage() {
        let mut breaker = Breaker::default();
        assert_eq!(breaker.probe_in(at(0)), Duration::ZERO);
        let seen = [0, 100, 200].map(|millis| breaker.on_probe(false, at(millis)));
        assert_eq!(seen, [None, None, Some(Transition::Opened)]);
    }

    #[test]
    fn a_flapping_shard_rests_longer_but_never_over_a_second() {
        let mut breaker = Breaker::default();
        let mut now = at(0);
        let rests = [(); 6].map(|()| {
            fail_thrice(&mut breaker, now);
            let rest = breaker.probe_in(now);
            now = now + rest;
            breaker.on_probe(true, now);
            rest.as_millis()
        });
        assert_eq!(rests, [100, 200, 400, 800, 1000, 1000]);

        now = now + FLAPPING;
        fail_thrice(&mut breaker, now);
        assert_eq!(breaker.probe_in(now), SHORTEST_PAUSE);
    }
}
