//! How fast a backlog is sent.
//!
//! After an outage every node has one, and at a fixed rate they would swamp the store together. So
//! a node speeds up while the store answers promptly, and gives way before decisions time out.

use std::time::Duration;

/// The rounds in which usage is written back after an outage.
const WRITE_BACK_ROUND: Duration = Duration::from_millis(200);

/// The most counters sent each second.
const WRITE_BACK_RATE: f64 = 20_000.0;
const EXCHANGE_RATE: f64 = 100_000.0;

/// A late answer undoes this many prompt ones.
const BACK_OFF: usize = 4;

pub(super) struct Pace {
    /// The time in which every part of the backlog has a turn.
    pub(super) round: Duration,
    /// The counters that a round may send.
    pub(super) counters: usize,
    slowest: usize,
    fastest: usize,
    /// The pace at which a new backlog is begun.
    opening: usize,
    timeout: Duration,
    /// What the distance alone costs.
    best_trip: Duration,
}

impl Pace {
    /// For the exchange with a region, which must keep up from the start, or else for write-back.
    pub(super) fn new(sync_interval: Option<Duration>, timeout: Duration) -> Self {
        let round = sync_interval.unwrap_or(WRITE_BACK_ROUND);
        let (rate, slowest) =
            if sync_interval.is_some() { (EXCHANGE_RATE, 2048) } else { (WRITE_BACK_RATE, 128) };
        let fastest = (rate * round.as_secs_f64()) as usize;
        let slowest = fastest.min(slowest);
        let opening = if sync_interval.is_some() { fastest } else { slowest };
        Self { round, counters: opening, slowest, fastest, opening, timeout, best_trip: timeout }
    }

    /// A counter was acknowledged after `trip`, or not at all.
    pub(super) fn on_outcome(&mut self, trip: Option<Duration>) {
        self.best_trip = trip.map_or(self.best_trip, |trip| trip.min(self.best_trip));
        let prompt = self.best_trip + (self.timeout - self.best_trip) / 4;
        let counters = match trip {
            Some(trip) if trip <= prompt => self.counters + 1,
            _ => self.counters.saturating_sub(BACK_OFF),
        };
        self.counters = counters.clamp(self.slowest, self.fastest);
    }

    /// There was nothing to send, or no way to send it.
    pub(super) fn on_idle(&mut self) {
        self.counters = self.opening;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The counters of each of four rounds, all answered after so many milliseconds.
    fn rounds(pace: &mut Pace, trip: u64) -> [usize; 4] {
        [(); 4].map(|()| {
            let sent = pace.counters;
            (0..sent).for_each(|_| pace.on_outcome(Some(Duration::from_millis(trip))));
            sent
        })
    }

    #[test]
    fn write_back_doubles_while_the_store_is_prompt_and_gives_way_at_once() {
        let mut pace = Pace::new(None, Duration::from_millis(50));
        assert_eq!(rounds(&mut pace, 1), [128, 256, 512, 1024]);
        assert_eq!(rounds(&mut pace, 1), [2048, 4000, 4000, 4000]);
        assert_eq!(rounds(&mut pace, 20), [4000, 128, 128, 128]);
    }

    #[test]
    fn a_long_link_is_not_taken_for_a_busy_store() {
        let mut pace = Pace::new(Some(Duration::from_secs(1)), Duration::from_millis(500));
        assert_eq!(rounds(&mut pace, 300), [100_000; 4]);
        assert_eq!(rounds(&mut pace, 400), [100_000, 2048, 2048, 2048]);
    }
}
