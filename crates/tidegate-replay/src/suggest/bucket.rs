//! The lowest rate at which a bucket would have passed all of a client's requests.
//!
//! A bucket passes them if no run of requests uses more than `burst + rate × (its length + grace)`.
//! Plot the units used against time: the rate needed is the steepest line from an earlier point to
//! the newest, and only points on the lower convex hull can start it. So each takes constant time.

use std::collections::VecDeque;
use std::time::Duration;

use foldhash::HashMap;
use tidegate::rules::{Allowance, Count, Rule};
use tidegate::{Algorithm, ClientId, Timestamp};

use super::NO_LIMIT_WILL_DO;

/// The clients of one rule whose buckets have not yet refilled.
pub(super) struct Buckets {
    shape: Shape,
    clients: HashMap<ClientId, History>,
    sweep_at: usize,
}

/// Times are microseconds.
#[derive(Clone, Copy)]
struct Shape {
    window: i128,
    /// The size of the bucket, when it does not follow the limit.
    burst: Option<u64>,
    /// Refill that a request may draw on ahead of time.
    grace: i128,
    /// A leaky bucket waits only for the requests before this one.
    counts_own_cost: bool,
}

#[derive(Clone, Copy)]
struct Point {
    time: i128,
    used_before: i128,
}

struct History {
    /// Starts at the point from which the bucket, at `limit`, was last full.
    hull: VecDeque<Point>,
    used: i128,
    limit: u64,
}

impl Buckets {
    /// `None` if the rule is no bucket.
    pub(super) fn of(rule: &Rule) -> Option<Self> {
        let Allowance::Rate { rate, burst } = rule.allowance else { return None };
        let delay = rule.patience(rate.window());
        let (grace, counts_own_cost) = match (rule.algorithm, burst) {
            (Algorithm::TokenBucket, None) => (delay + rate.window(), true),
            (Algorithm::TokenBucket, Some(_)) => (delay, true),
            (Algorithm::LeakyBucket, _) => (delay, false),
            _ => return None,
        };
        let micros = |duration: Duration| duration.as_micros() as i128;
        let shape =
            Shape { window: micros(rate.window()), burst, grace: micros(grace), counts_own_cost };
        Some(Self { shape, clients: HashMap::default(), sweep_at: 0 })
    }

    /// The lowest limit that passes this request of `cost`, and those that still weigh on it.
    pub(super) fn add(
        &mut self,
        client: ClientId,
        at: Timestamp,
        cost: u64,
        final_cost: u64,
    ) -> u64 {
        let (shape, time) = (self.shape, i128::from(at.as_micros()));
        if self.clients.len() >= self.sweep_at {
            self.clients.retain(|_, history| !history.has_refilled(time, shape));
            self.sweep_at = 1024.max(self.clients.len() * 2);
        }
        let history = self.clients.entry(client).or_insert_with(|| History {
            hull: VecDeque::new(),
            used: 0,
            limit: 1,
        });
        let needed = history.add(time, cost, shape);
        history.used += i128::from(final_cost.min(Count::MAX));
        needed
    }
}

impl History {
    fn add(&mut self, time: i128, cost: u64, shape: Shape) -> u64 {
        self.extend_hull(Point { time, used_before: self.used });
        match shape.burst {
            Some(burst) if cost > burst => return NO_LIMIT_WILL_DO,
            Some(_) => {}
            None => self.limit = self.limit.max(cost),
        }
        let used = self.used + if shape.counts_own_cost { i128::from(cost) } else { 0 };
        loop {
            while self.hull.get(1).is_some_and(|&next| self.refills(self.hull[0], next, shape)) {
                self.hull.pop_front();
            }
            let start = self.hull[0];
            let excess = (used - start.used_before - i128::from(shape.burst.unwrap_or(0))).max(0)
                * shape.window;
            let span = time - start.time + shape.grace;
            if excess <= i128::from(self.limit) * span {
                return self.limit;
            }
            let needed = (span > 0).then(|| (excess as u128).div_ceil(span as u128));
            match needed.filter(|&needed| needed <= u128::from(Count::MAX)) {
                Some(needed) => self.limit = needed as u64,
                None => return NO_LIMIT_WILL_DO,
            }
        }
    }

    fn extend_hull(&mut self, point: Point) {
        while let Some(index) = self.hull.len().checked_sub(2) {
            let (a, b) = (self.hull[index], self.hull[index + 1]);
            let rise_to = |to: Point| to.used_before - a.used_before;
            if rise_to(b) * (point.time - a.time) < rise_to(point) * (b.time - a.time) {
                break;
            }
            self.hull.pop_back();
        }
        self.hull.push_back(point);
    }

    /// Whether all that was used between two points is back by the second.
    fn refills(&self, from: Point, to: Point, shape: Shape) -> bool {
        (to.used_before - from.used_before) * shape.window
            <= i128::from(self.limit) * (to.time - from.time)
    }

    fn has_refilled(&self, time: i128, shape: Shape) -> bool {
        self.hull
            .iter()
            .all(|&point| self.refills(point, Point { time, used_before: self.used }, shape))
    }
}
