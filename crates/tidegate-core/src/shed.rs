//! Load shedding: how much of an upstream's capacity each priority may use.
//!
//! Each priority is admitted while the requests in flight are below its ceiling, so as load rises
//! the lowest is turned away first.

use std::time::Duration;

use serde::Deserialize;

use crate::Timestamp;

/// How much a request matters under overload.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Priority {
    /// Shed last; it alone may use the reserve.
    Critical,
    /// Any request that has no other priority.
    #[default]
    Normal,
    /// Shed first, after elastic overage.
    Background,
}

impl Priority {
    /// From the most important to the least.
    pub const ALL: [Self; 3] = [Self::Critical, Self::Normal, Self::Background];

    /// The name in the file and in metrics.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Critical => "critical",
            Self::Normal => "normal",
            Self::Background => "background",
        }
    }
}

/// What one upstream can take.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Capacity {
    /// The most requests in flight.
    pub in_flight: u32,
    /// How many of those are kept for critical requests.
    pub reserve: u32,
    /// The latency above which the upstream counts as overloaded.
    pub latency: Option<Duration>,
}

impl Capacity {
    /// A request of this priority is admitted while fewer than this many are in flight.
    pub fn ceiling(&self, priority: Priority, latency: Duration) -> u32 {
        match (priority, self.exceeded_target(latency)) {
            (Priority::Critical, _) => self.in_flight,
            (Priority::Normal, None) => self.shared(),
            // By Little's law, this many in flight would bring latency back to the target. One is
            // always let through, to find out whether it has.
            (Priority::Normal, Some(target)) => {
                let fitting = u128::from(self.shared()) * target.as_nanos() / latency.as_nanos();
                u32::try_from(fitting).unwrap_or(u32::MAX).max(1)
            }
            (Priority::Background, None) => (self.shared() - self.shared().div_ceil(4)).max(1),
            (Priority::Background, Some(_)) => 0,
        }
    }

    /// Whether there is room for requests that are over their limit under an `elastic` rule.
    pub fn has_spare(&self, in_flight: u32, latency: Duration) -> bool {
        self.exceeded_target(latency).is_none() && in_flight < (self.shared() / 2).max(1)
    }

    fn shared(&self) -> u32 {
        self.in_flight.saturating_sub(self.reserve).max(1)
    }

    fn exceeded_target(&self, latency: Duration) -> Option<Duration> {
        self.latency.filter(|target| latency > *target)
    }
}

/// A moving average of an upstream's time to answer.
#[derive(Clone, Copy, Debug, Default)]
pub struct Latency {
    average: Duration,
    sampled_at: Option<Timestamp>,
}

impl Latency {
    /// A sample moves the average by this fraction of the gap, so one slow answer sheds little.
    const SMOOTHING: u32 = 8;
    /// With all traffic shed nothing is sampled, so an average must not outlive its evidence.
    const SHORTEST_MEMORY: Duration = Duration::from_secs(1);

    /// Takes in one request's time to answer.
    pub fn record(&mut self, sample: Duration, now: Timestamp) {
        self.average = (self.get(now) * (Self::SMOOTHING - 1) + sample) / Self::SMOOTHING;
        self.sampled_at = Some(now);
    }

    /// The average, or zero if there has been no sample for a while.
    pub fn get(&self, now: Timestamp) -> Duration {
        let memory = Self::SHORTEST_MEMORY + self.average * Self::SMOOTHING;
        match self.sampled_at {
            Some(at) if now.saturating_since(at) <= memory => self.average,
            _ => Duration::ZERO,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TARGET: Duration = Duration::from_millis(100);
    const CAPACITY: Capacity = Capacity { in_flight: 100, reserve: 20, latency: Some(TARGET) };

    fn ceilings(capacity: Capacity, latency: Duration) -> [u32; 3] {
        Priority::ALL.map(|priority| capacity.ceiling(priority, latency))
    }

    #[test]
    fn elastic_overage_goes_first_then_background_then_normal() {
        assert!(CAPACITY.has_spare(39, TARGET));
        assert!(!CAPACITY.has_spare(40, TARGET));
        assert_eq!(ceilings(CAPACITY, TARGET), [100, 80, 60]);
    }

    #[test]
    fn a_slow_upstream_gets_less_but_never_nothing() {
        assert!(!CAPACITY.has_spare(0, TARGET * 2));
        assert_eq!(ceilings(CAPACITY, TARGET * 2), [100, 40, 0]);
        assert_eq!(ceilings(CAPACITY, TARGET * 1000), [100, 1, 0]);
    }

    #[test]
    fn an_idle_upstream_of_any_size_admits_everyone() {
        for in_flight in 1..10 {
            let capacity = Capacity { in_flight, reserve: 1, latency: None };
            let [critical, normal, background] = ceilings(capacity, TARGET);
            assert!(critical >= normal && normal >= background && background >= 1);
            assert!(capacity.has_spare(0, TARGET));
        }
    }

    #[test]
    fn latency_follows_the_samples_and_is_forgotten_without_them() {
        let start = Timestamp::from_micros(0);
        let mut latency = Latency::default();
        latency.record(TARGET * 4, start);
        assert!(latency.get(start) < TARGET, "one slow answer is not overload");
        for _ in 0..20 {
            latency.record(TARGET * 4, start);
        }
        assert!(latency.get(start + Duration::from_secs(1)) > TARGET * 3);
        assert_eq!(latency.get(start + Duration::from_secs(5)), Duration::ZERO);
    }
}
