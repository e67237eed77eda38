use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::{Counter, Gauge, MAX_UNITS, Tally};
use crate::time::Timestamp;

/// Admits `limit` units in any span of `window`, exactly.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SlidingLog {
    /// Units per window.
    pub limit: u64,
    /// Microseconds.
    pub window: u64,
}

/// The charges of the last window, oldest first. Those made at one instant share an entry.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Log {
    entries: VecDeque<(Timestamp, u64)>,
    total: u64,
    at: Timestamp,
}

impl Log {
    /// Each charge's time and units, oldest first.
    pub fn entries(&self) -> impl Iterator<Item = (Timestamp, u64)> {
        self.entries.iter().copied()
    }

    /// Appends a charge. One dated before the newest joins it.
    pub fn push(&mut self, at: Timestamp, units: u64) {
        let units = units.min(MAX_UNITS - self.total);
        match self.entries.back_mut() {
            _ if units == 0 => return,
            Some((newest, held)) if *newest >= at => *held += units,
            _ => self.entries.push_back((at, units)),
        }
        self.total += units;
        self.at = self.at.max(at);
    }

    /// Takes units off the newest entries that are not later than `charged_at`.
    fn refund(&mut self, charged_at: Timestamp, mut units: u64) {
        let mut end = self.entries.partition_point(|&(at, _)| at <= charged_at);
        while units > 0 && end > 0 {
            end -= 1;
            let held = &mut self.entries[end].1;
            let refunded = units.min(*held);
            *held -= refunded;
            self.total -= refunded;
            units -= refunded;
            if *held == 0 {
                self.entries.remove(end);
            }
        }
    }
}

impl Tally for Log {
    fn summary(&self) -> Counter {
        Counter { used: self.total, rest: 0, at: self.at }
    }

    fn rewind(&mut self, to: Timestamp) {
        let kept = self.entries.partition_point(|&(at, _)| at < to);
        let moved: u64 = self.entries.drain(kept..).map(|(_, units)| units).sum();
        self.total -= moved;
        self.at = to;
        self.push(to, moved);
    }
}

impl SlidingLog {
    fn time_to_leave(&self, log: &Log, charged_at: Timestamp) -> u64 {
        charged_at.plus_micros(self.window).micros_since(log.at)
    }
}

impl Gauge for SlidingLog {
    type Tally = Log;

    fn size(&self) -> u64 {
        self.limit
    }

    fn advance(&self, log: &mut Log, to: Timestamp) {
        log.at = to;
        while let Some(&(at, units)) = log.entries.front()
            && at.plus_micros(self.window) <= to
        {
            log.entries.pop_front();
            log.total -= units;
        }
        if log.entries.len() < log.entries.capacity() / 8 {
            log.entries.shrink_to(log.entries.len() * 2);
        }
    }

    fn balance(&self, log: &Log) -> i64 {
        self.limit as i64 - log.total as i64
    }

    fn wait(&self, log: &Log, cost: i64) -> u64 {
        let mut missing = cost - self.balance(log);
        let last_to_leave = log.entries().find(|&(_, units)| {
            missing -= units as i64;
            missing <= 0
        });
        last_to_leave.map_or(0, |(at, _)| self.time_to_leave(log, at))
    }

    /// A late charge is logged as made now: the log is only ever appended to.
    fn adjust(&self, log: &mut Log, units: i64, charged_at: Timestamp) {
        if units < 0 {
            log.refund(charged_at, units.unsigned_abs());
        } else if charged_at.plus_micros(self.window) > log.at {
            log.push(log.at, units.unsigned_abs());
        }
    }

    fn recovery(&self, log: &Log) -> u64 {
        log.entries.back().map_or(0, |&(at, _)| self.time_to_leave(log, at))
    }
}
