//! The last minutes of traffic, second by second, so that a chart is full as soon as it opens.

use std::collections::{HashMap, VecDeque};

use serde::Serialize;

/// The bars of a chart.
const STEPS: usize = 60;
/// The longest step, in seconds.
pub(super) const MAX_STEP: usize = 5;
/// Enough for every step to be whole.
const SECONDS_KEPT: usize = (STEPS + 1) * MAX_STEP;

/// Requests by outcome. What a shadow rule would have refused is among those allowed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Counts {
    pub(super) allowed: u64,
    pub(super) refused: u64,
    pub(super) shadow_refused: u64,
}

/// Requests in each step of time, oldest first.
#[derive(Debug, PartialEq, Eq, Serialize)]
pub(super) struct Series {
    allowed: Vec<u64>,
    refused: Vec<u64>,
    shadow_refused: Vec<u64>,
}

/// The traffic of the node, and of each rule in force: at most 12 KB for each.
#[derive(Default)]
pub(super) struct History {
    seconds: usize,
    all: Track,
    by_rule: HashMap<String, Track>,
}

#[derive(Default)]
struct Track {
    total: Counts,
    /// The seconds that had requests, by number, oldest first.
    busy: VecDeque<(usize, Counts)>,
}

/// The whole steps of a [`History`] that a chart shows.
pub(super) struct Window<'a> {
    history: &'a History,
    step: usize,
    /// The number of the first second after the window.
    end: usize,
}

impl History {
    /// Ends a second, given the running totals. A rule that is not among them is forgotten.
    pub(super) fn record<'a>(
        &mut self,
        mut all: Counts,
        rules: impl Iterator<Item = (&'a str, Counts)>,
    ) {
        let mut before = std::mem::take(&mut self.by_rule);
        for (name, total) in rules {
            let (name, mut track) =
                before.remove_entry(name).unwrap_or_else(|| (name.into(), Track::default()));
            all.shadow_refused += total.shadow_refused;
            track.record(self.seconds, total);
            self.by_rule.insert(name, track);
        }
        self.all.record(self.seconds, all);
        self.seconds += 1;
    }

    /// Steps keep their bounds from one call to the next, so that bars move along unchanged.
    pub(super) fn window(&self, step: usize) -> Window<'_> {
        Window { history: self, step, end: self.seconds / step * step }
    }
}

impl Track {
    fn record(&mut self, second: usize, total: Counts) {
        let before = std::mem::replace(&mut self.total, total);
        if total != before {
            let counts = Counts {
                allowed: total.allowed.saturating_sub(before.allowed),
                refused: total.refused.saturating_sub(before.refused),
                shadow_refused: total.shadow_refused.saturating_sub(before.shadow_refused),
            };
            self.busy.push_back((second, counts));
        }
        self.busy.pop_front_if(|(busy, _)| *busy + SECONDS_KEPT <= second);
    }
}

impl Window<'_> {
    /// How many seconds had been recorded at its end.
    pub(super) fn recorded(&self) -> usize {
        self.end
    }

    /// How many seconds ago it ended.
    pub(super) fn age(&self) -> usize {
        self.history.seconds - self.end
    }

    /// The requests of one rule, or of the node.
    pub(super) fn requests(&self, rule: Option<&str>) -> u64 {
        self.steps(rule).map(|(_, counts)| counts.allowed + counts.refused).sum()
    }

    /// The series of one rule, or of the node.
    pub(super) fn series(&self, rule: Option<&str>) -> Series {
        let [mut allowed, mut refused, mut shadow_refused] = [(); 3].map(|()| vec![0; STEPS]);
        for (step, counts) in self.steps(rule) {
            allowed[step] += counts.allowed;
            refused[step] += counts.refused;
            shadow_refused[step] += counts.shadow_refused;
        }
        Series { allowed, refused, shadow_refused }
    }

    /// Each busy second in the window, with the step that it falls in.
    fn steps(&self, rule: Option<&str>) -> impl Iterator<Item = (usize, Counts)> {
        let track = rule.map_or(Some(&self.history.all), |name| self.history.by_rule.get(name));
        track.into_iter().flat_map(|track| &track.busy).filter_map(|&(second, counts)| {
            let steps_back = self.end.checked_sub(second + 1)? / self.step;
            Some(((STEPS - 1).checked_sub(steps_back)?, counts))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn allowed(allowed: u64) -> Counts {
        Counts { allowed, ..Counts::default() }
    }

    #[test]
    fn shows_whole_steps_and_keeps_no_more_than_it_shows() {
        let mut history = History::default();
        for second in 1..=1_004 {
            history.record(allowed(3 * second), [("api", allowed(second))].into_iter());
        }
        let window = history.window(MAX_STEP);
        assert_eq!((window.recorded(), window.age()), (1_000, 4));
        assert_eq!(window.series(None).allowed, [15; STEPS]);
        assert_eq!(window.requests(Some("api")), 300);
        assert_eq!(history.window(1).series(Some("api")).allowed, [1; STEPS]);
        assert_eq!(history.all.busy.len(), SECONDS_KEPT);
    }

    #[test]
    fn forgets_a_rule_that_is_gone() {
        let mut history = History::default();
        history.record(allowed(7), [("old", allowed(7))].into_iter());
        history.record(allowed(9), [("new", allowed(2))].into_iter());
        let window = history.window(1);
        assert_eq!(window.series(None).allowed[STEPS - 3..], [0, 7, 2]);
        assert_eq!((window.requests(Some("old")), window.requests(Some("new"))), (0, 2));
    }
}
