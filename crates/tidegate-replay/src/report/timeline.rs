//! Requests over time, in a bounded number of steps.

use serde::Serialize;
use tidegate::Timestamp;

/// As many bars as a chart can show.
const MAX_STEPS: u64 = 240;
/// Round lengths in seconds, each a multiple of the one before. After the last, they double.
const LENGTHS: [u64; 11] = [1, 5, 15, 60, 300, 900, 3_600, 10_800, 21_600, 43_200, 86_400];

/// Allowed and denied requests in equal steps of time.
#[derive(Debug, Default, Serialize)]
pub struct Timeline {
    /// When the first step begins, in Unix seconds.
    pub start: u64,
    /// The length of each step.
    pub step_seconds: u64,
    /// The requests allowed in each step.
    pub allowed: Vec<u64>,
    /// The requests denied in each step.
    pub denied: Vec<u64>,
    #[serde(skip)]
    span: (Timestamp, Timestamp),
}

impl Timeline {
    /// `at` is never earlier than in the call before.
    pub(crate) fn add(&mut self, at: Timestamp, is_allowed: bool) {
        if self.allowed.is_empty() {
            (self.start, self.step_seconds, self.span.0) = (at.as_secs(), LENGTHS[0], at);
        }
        self.span.1 = at;
        if at.as_secs() >= self.start + self.allowed.len() as u64 * self.step_seconds {
            self.reach(at.as_secs());
        }
        if let Some(count) =
            if is_allowed { self.allowed.last_mut() } else { self.denied.last_mut() }
        {
            *count += 1;
        }
    }

    pub(crate) fn first(&self) -> Timestamp {
        self.span.0
    }

    pub(crate) fn last(&self) -> Timestamp {
        self.span.1
    }

    /// Makes the last step the one that holds `second`.
    fn reach(&mut self, second: u64) {
        let mut step = self.step_seconds;
        while second / step - self.start / step >= MAX_STEPS {
            step = LENGTHS.into_iter().find(|&length| length > step).unwrap_or(step * 2);
        }
        let index = |second: u64| (second / step - self.start / step) as usize;
        for counts in [&mut self.allowed, &mut self.denied] {
            if step != self.step_seconds {
                let finer = std::mem::replace(counts, vec![0; MAX_STEPS as usize]);
                finer.into_iter().zip(0..).for_each(|(count, old)| {
                    counts[index(self.start + old * self.step_seconds)] += count
                });
            }
            counts.resize(index(second) + 1, 0);
        }
        (self.start, self.step_seconds) = (self.start / step * step, step);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn widens_its_steps_and_loses_no_request() {
        let mut timeline = Timeline::default();
        for minute in 0..3 * 24 * 60 {
            timeline.add(Timestamp::from_secs(86_400 + 7 + minute * 60), minute % 4 != 0);
        }
        assert_eq!((timeline.start, timeline.step_seconds), (86_400, 3_600));
        assert_eq!((timeline.allowed, timeline.denied), (vec![45; 72], vec![15; 72]));
    }
}
