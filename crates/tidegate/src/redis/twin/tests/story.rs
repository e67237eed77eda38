//! Random histories of calls, which favour the edges of every range.

use fastrand::Rng;
use tidegate_core::meter::{FixedWindow, MAX_UNITS, Semaphore};
use tidegate_core::op::{Action, LeaseRequest, Op, Take};
use tidegate_core::{Algorithm, CounterId, Meter, Timestamp};

const SECOND: u64 = 1_000_000;
const HOUR: u64 = 3_600 * SECOND;
const DAY: u64 = 24 * HOUR;
const YEAR: u64 = 366 * DAY;
const MAX_LIMIT: u64 = 1_000_000_000_000;

/// The five algorithms, then quotas, semaphores and serial numbers.
const KINDS: usize = 8;

pub(super) struct Story {
    rng: Rng,
    pub now: Timestamp,
    /// Each counter's kind of meter, and its present numbers.
    counters: Vec<(usize, Meter)>,
    /// When calls were made, for refunds and returns to refer to.
    past: Vec<Timestamp>,
}

impl Story {
    pub(super) fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let now = Timestamp::from_micros(1_800_000_000 * SECOND + rng.u64(..YEAR));
        let mut story = Self { rng, now, counters: Vec::new(), past: vec![now] };
        for _ in 0..story.rng.usize(1..=3) {
            let kind = story.rng.usize(..KINDS);
            let meter = story.meter(kind);
            story.counters.push((kind, meter));
        }
        story
    }

    /// Lets time pass or step back, perhaps changes a limit, and makes the calls of one batch.
    pub(super) fn next_batch(&mut self) -> Vec<Vec<Op>> {
        let index = self.rng.usize(..self.counters.len());
        let (kind, meter) = self.counters[index];
        let window = meter.window().unwrap_or(10 * SECOND);
        self.now = match self.rng.u8(..20) {
            0 => self.now.minus_micros(self.up_to(2 * HOUR)),
            1 => self.now.plus_micros(window - self.now.as_micros() % window),
            2 => self.now.plus_micros(self.rng.u64(..2 * window)),
            3..6 => self.now.plus_micros(self.rng.u64(..2 * SECOND)),
            6..10 => self.now.plus_micros(window / meter.limit().max(1) / self.rng.u64(1..4)),
            _ => self.now.plus_micros(self.up_to(window / 8)),
        };
        self.past.push(self.now);
        if self.rng.u8(..16) == 0 {
            self.counters[index].1 = self.meter(kind);
        }

        let mut calls: Vec<Vec<Op>> = Vec::new();
        for _ in 0..self.rng.usize(1..8) {
            let repeated = self.rng.choice(&calls).filter(|_| self.rng.bool()).cloned();
            calls.push(repeated.unwrap_or_else(|| self.call()));
        }
        calls
    }

    fn call(&mut self) -> Vec<Op> {
        let mut ops: Vec<Op> = Vec::new();
        let mut bound = Vec::new();
        for _ in 0..self.pick([1, 1, 1, 2, 4]) {
            let index = self.rng.usize(..self.counters.len());
            let meter = self.counters[index].1;
            let joined = !ops.is_empty() && self.rng.u8(..4) > 0;
            if !joined {
                bound.clear();
            }
            let mut action = self.action(&meter);
            if let Action::Take(take) = &mut action {
                take.binding &= !bound.contains(&index);
                bound.extend(take.binding.then_some(index));
            }
            ops.push(Op { counter: counter(index), meter, action, joined });
        }
        ops
    }

    fn meter(&mut self, kind: usize) -> Meter {
        let limits = [0, 1, 3, 10, 100, self.up_to(5000), self.up_to(MAX_LIMIT), MAX_LIMIT];
        let windows = [1000, SECOND, 60 * SECOND, DAY, 1000 + self.up_to(YEAR - 1000), YEAR];
        let (limit, window) = (self.pick(limits), self.pick(windows));
        match kind {
            5 => Meter::FixedWindow(FixedWindow {
                limit,
                window,
                origin: self.now.plus_micros(window / 2).minus_micros(self.rng.u64(..window)),
                before: window + self.rng.u64(..window / 8),
            }),
            6 => Meter::Semaphore(Semaphore { limit: limit % 7, lifetime: window.min(HOUR) }),
            7 => Meter::Once { lifetime: window },
            _ => {
                let burst = self.rng.bool().then(|| self.pick(limits).max(1));
                Algorithm::ALL[kind].meter(limit, window, burst)
            }
        }
    }

    fn action(&mut self, meter: &Meter) -> Action {
        let recent = self.past[self.past.len().saturating_sub(self.rng.usize(1..6))];
        let times = [recent, recent, recent.plus_micros(self.up_to(DAY)), self.past[0]];
        let (when, units, slot) = (self.pick(times), self.units(meter), self.rng.u64(..8));
        match self.rng.u8(..40) {
            0 => Action::Reset,
            1..3 => Action::Adjust { units: units as i64, charged_at: when },
            3..7 => Action::Adjust { units: -(units as i64), charged_at: when },
            7..11 => {
                Action::Return { granted: units, unspent: self.rng.u64(..=units), granted_at: when }
            }
            11..13 => Action::Renew { slot },
            13..16 => Action::Release { slot },
            16..26 => Action::Take(Take { slot, ..Take::of(units) }),
            _ => {
                let size = meter.size();
                let patiences = [0, 0, SECOND, self.up_to(HOUR)];
                let lease = (self.rng.u8(..3) == 0).then(|| LeaseRequest {
                    want: self.up_to(size),
                    ceiling: self.rng.u64(..=size),
                    floor: self.up_to(size),
                });
                Action::Take(Take {
                    cost: units,
                    patience: self.pick(patiences),
                    binding: self.rng.u8(..4) > 0,
                    forced: self.rng.u8(..6) == 0,
                    lease,
                    slot,
                })
            }
        }
    }

    fn units(&mut self, meter: &Meter) -> u64 {
        let size = meter.size();
        match self.rng.u8(..40) {
            0 => MAX_UNITS,
            1 => self.up_to(MAX_UNITS),
            2 => size + 1,
            3..6 => size,
            6..9 => 0,
            9..16 => self.rng.u64(..=size / 2),
            16..24 => self.up_to(size),
            _ => 1,
        }
    }

    /// Every order of magnitude is as likely as any other.
    fn up_to(&mut self, most: u64) -> u64 {
        self.rng.u64(..=most) >> self.rng.u32(..=most.max(1).ilog2())
    }

    fn pick<T: Copy, const N: usize>(&mut self, choices: [T; N]) -> T {
        choices[self.rng.usize(..N)]
    }
}

pub(super) fn counter(index: usize) -> CounterId {
    CounterId::from_bytes([index as u8 + 1; 12])
}
