//! The arguments of one script call.
//!
//! Each key is named once: the counters first, then the logs and semaphores. The last argument is
//! the plan itself, in little-endian binary:
//!
//! 1. the number of counters, of runs, of operations and of steps;
//! 2. the runs, each of which does one plain take to a range of keys that no step touches;
//! 3. the operations, without their keys, so that the many checks of one rule share one;
//! 4. the meter of each log and semaphore;
//! 5. the steps, each of which does one operation to one key so many times in a row.

use std::collections::HashMap;

use foldhash::fast::RandomState;
use tidegate_core::meter::MAX_WAIT;
use tidegate_core::op::{self, Action, Op, Take};
use tidegate_core::{CounterId, Meter, Timestamp};

use super::SCRIPT;
use crate::redis::key::Names;
use crate::redis::script::Request;

/// How far back to look for an operation to share. A batch seldom mixes more rules than this.
const RECENT_OPERATIONS: usize = 16;

/// The patience with which every action but a take treats a counter that is ahead of the clock.
const MAX_PATIENCE: u64 = 3_600_000_000;

/// Which keys the server is told about before the script runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::redis) enum Declare {
    /// As Redis recommends. In a cluster, they must share a slot.
    All,
    /// Only one, by which the call is routed. The rest may be in any slots of the same shard; if
    /// one turns out not to be there, the script stops before it has written anything.
    First,
}

/// The operations of several calls, merged.
pub(in crate::redis) struct Plan {
    counters: Vec<CounterId>,
    collections: Vec<(CounterId, u8)>,
    keys: HashMap<CounterId, Key, RandomState>,
    operations: Vec<(Meter, Action)>,
    steps: Vec<Step>,
    report_count: usize,
}

struct Key {
    /// Its position among the counters, or among the collections.
    position: usize,
    last_step: Option<usize>,
}

struct Step {
    operation: usize,
    position: usize,
    is_counter: bool,
    times: usize,
    group_len: usize,
    /// Whether the script may try its shortcut.
    is_plain: bool,
}

impl Plan {
    pub(in crate::redis) fn with_capacity(ops: usize) -> Self {
        Self {
            counters: Vec::with_capacity(ops),
            collections: Vec::new(),
            keys: HashMap::with_capacity_and_hasher(ops, RandomState::default()),
            operations: Vec::new(),
            steps: Vec::with_capacity(ops),
            report_count: 0,
        }
    }

    /// Adds one call.
    pub(in crate::redis) fn push(&mut self, ops: &[Op]) {
        for group in op::groups(ops) {
            group.iter().for_each(|op| self.push_op(op, group.len()));
        }
    }

    fn push_op(&mut self, op: &Op, group_len: usize) {
        let operation = self.operation(op);
        let is_counter = op.meter.is_counted();
        self.report_count += usize::from(!is_counter);
        let key = self.keys.entry(op.counter).or_insert_with(|| {
            let position = if is_counter {
                self.counters.push(op.counter);
                self.counters.len() - 1
            } else {
                self.collections.push((op.counter, meter_fields(&op.meter).0));
                self.collections.len() - 1
            };
            Key { position, last_step: None }
        });
        if let Some(last) = key.last_step.map(|step| &mut self.steps[step]) {
            last.is_plain = false;
            // Nothing else has touched the key since, so it makes no difference to do both then.
            if (last.operation, last.group_len, group_len) == (operation, 1, 1) && is_additive(op) {
                last.times += 1;
                return;
            }
        }
        let is_plain = key.last_step.is_none() && group_len == 1 && is_plain(op);
        key.last_step = Some(self.steps.len());
        self.steps.push(Step {
            operation,
            position: key.position,
            is_counter,
            times: 1,
            group_len,
            is_plain,
        });
    }

    fn operation(&mut self, op: &Op) -> usize {
        let mut recent = self.operations.iter().enumerate().rev().take(RECENT_OPERATIONS);
        let found = recent.find(|(_, (meter, action))| *meter == op.meter && *action == op.action);
        found.map(|(index, _)| index).unwrap_or_else(|| {
            self.operations.push((op.meter, op.action));
            self.operations.len() - 1
        })
    }

    /// The keys whose values the script sends back, in order.
    pub(super) fn counters(&self) -> &[CounterId] {
        &self.counters
    }

    pub(super) fn report_count(&self) -> usize {
        self.report_count
    }

    /// How many different keys it touches.
    pub(in crate::redis) fn key_count(&self) -> usize {
        self.keys.len()
    }

    pub(in crate::redis) fn request(&self, names: &Names, declare: Declare) -> Request {
        let plan = self.encode();
        let key_count = self.key_count();
        let bytes = (key_count + 1) * names.counter_len() + plan.len();
        let (declared, repeated) = if declare == Declare::All { (key_count, 0) } else { (1, 1) };
        let mut request = SCRIPT.call(declared, key_count + 2, bytes);

        let keys = self.counters.iter().chain(self.collections.iter().map(|(counter, _)| counter));
        let mut text = Vec::with_capacity(names.counter_len());
        for &counter in keys.clone().take(repeated).chain(keys) {
            names.write_counter(counter, &mut text);
            request.command.arg(text.as_slice());
        }
        request.command.arg(plan.as_slice());
        request
    }

    fn encode(&self) -> Vec<u8> {
        fn put<const N: usize>(plan: &mut Vec<u8>, numbers: [usize; N]) {
            plan.extend_from_slice(
                numbers.map(|number| (number as u32).to_le_bytes()).as_flattened(),
            );
        }
        // Lua counts from one.
        let (mut runs, mut steps) = (Vec::<[usize; 3]>::new(), Vec::new());
        for step in &self.steps {
            let operation = step.operation + 1;
            let key = step.position + 1 + if step.is_counter { 0 } else { self.counters.len() };
            match runs.last_mut() {
                // The shortcut writes before any log or semaphore is read, and a read may fail.
                _ if !step.is_plain || !self.collections.is_empty() => {
                    steps.push([operation, key, step.times, step.group_len])
                }
                Some([shared, _, last]) if (*shared, *last + 1) == (operation, key) => *last = key,
                _ => runs.push([operation, key, key]),
            }
        }

        let mut plan =
            Vec::with_capacity(48 * runs.len() + 16 * steps.len() + 128 * self.operations.len());
        put(&mut plan, [self.counters.len(), runs.len(), self.operations.len(), steps.len()]);
        for run @ [operation, ..] in runs {
            put(&mut plan, run);
            let (meter, action) = self.operations[operation - 1];
            let (_, [limit, window, size, ..]) = meter_fields(&meter);
            let cost = if let Action::Take(take) = action { take.cost } else { 0 };
            plan.extend(
                [limit, window, size, cost].map(|it| (it as f64).to_le_bytes()).as_flattened(),
            );
        }
        for (meter, action) in &self.operations {
            encode_operation(meter, action, &mut plan);
        }
        plan.extend(self.collections.iter().map(|&(_, meter)| meter));
        steps.into_iter().for_each(|step| put(&mut plan, step));
        plan
    }
}

/// Whether doing `op` many times is one division: each take lowers the balance by just its cost.
fn is_additive(op: &Op) -> bool {
    matches!(op.action, Action::Take(Take { patience: 0, lease: None, .. }))
        && matches!(
            op.meter,
            Meter::TokenBucket(_) | Meter::FixedWindow(_) | Meter::SlidingWindow(_)
        )
}

/// Whether `op` is a take that may fit a token bucket, and all of it or none is charged at once.
fn is_plain(op: &Op) -> bool {
    let (Meter::TokenBucket(bucket), Action::Take(take)) = (op.meter, op.action) else {
        return false;
    };
    is_additive(op)
        && !take.forced
        && (1..=op.meter.size()).contains(&take.cost)
        && bucket.burst.saturating_mul(bucket.window) < MAX_WAIT
}

/// A meter's number, then its `limit`, `window`, `size`, `origin` and `before`.
fn meter_fields(meter: &Meter) -> (u8, [u64; 5]) {
    let plain = |limit, window| [limit, window, limit, 0, 0];
    match *meter {
        Meter::TokenBucket(bucket) => {
            let size = if bucket.limit == 0 { 0 } else { bucket.burst };
            (1, [bucket.limit, bucket.window, size, 0, 0])
        }
        Meter::LeakyBucket(bucket) => (2, plain(bucket.limit, bucket.window)),
        Meter::FixedWindow(fixed) => {
            (3, [fixed.limit, fixed.window, fixed.limit, fixed.origin.as_micros(), fixed.before])
        }
        Meter::SlidingWindow(sliding) => (4, plain(sliding.limit, sliding.window)),
        Meter::Once { lifetime } => (5, plain(0, lifetime)),
        Meter::SlidingLog(log) => (6, plain(log.limit, log.window)),
        Meter::Semaphore(semaphore) => (7, plain(semaphore.limit, semaphore.lifetime)),
    }
}

fn encode_operation(meter: &Meter, action: &Action, plan: &mut Vec<u8>) {
    let other = Take { binding: false, patience: MAX_PATIENCE, ..Take::of(0) };
    let never = Timestamp::EPOCH;
    let (action, take, units, charged_at, granted) = match *action {
        Action::Take(take) => (1, take, take.cost as f64, never, 0),
        Action::Adjust { units, charged_at } => (2, other, units as f64, charged_at, 0),
        Action::Return { granted, unspent, granted_at } => {
            (3, other, unspent as f64, granted_at, granted)
        }
        Action::Renew { slot } => (4, Take { slot, ..other }, 0.0, never, 0),
        Action::Release { slot } => (5, Take { slot, ..other }, 0.0, never, 0),
        Action::Reset => (6, other, 0.0, never, 0),
    };
    let (meter, numbers) = meter_fields(meter);
    let lease = take.lease.map_or([0; 3], |lease| [lease.want, lease.ceiling, lease.floor]);
    let rest = [take.patience, charged_at.as_micros(), granted].into_iter().chain(lease);

    plan.extend([
        meter,
        action,
        take.binding.into(),
        take.forced.into(),
        take.lease.is_some().into(),
    ]);
    let double = |number: u64| number as f64;
    for number in numbers.map(double).into_iter().chain([units]).chain(rest.map(double)) {
        plan.extend_from_slice(&number.to_le_bytes());
    }
    plan.extend_from_slice(&take.slot.to_le_bytes());
}
