//! Running operations inside Redis, many calls to one script call.
//!
//! The script in `lua/` updates the counters, and sends back little more than the time and the
//! values that it read. [`op::execute`] then works out the replies from those, which keeps that
//! work off the store.

mod plan;
#[cfg(test)]
pub(super) mod tests;
mod value;

use std::collections::HashMap;
use std::sync::LazyLock;

use foldhash::fast::RandomState;
use redis::Value;
use tidegate_core::op::{self, Action, Op, Reply, State, Take};
use tidegate_core::{CounterId, Meter, Timestamp};

pub(super) use self::plan::{Declare, Plan};
use super::Script;
use crate::store::{Answer, Ops, Replies};

const SOURCE: &str = concat!(
    include_str!("lua/prelude.lua"),
    include_str!("lua/value.lua"),
    include_str!("lua/read.lua"),
    include_str!("lua/shortcut.lua"),
    include_str!("lua/counting.lua"),
    include_str!("lua/counter.lua"),
    include_str!("lua/meters.lua"),
    include_str!("lua/log.lua"),
    include_str!("lua/slots.lua"),
    include_str!("lua/execute.lua"),
);

static SCRIPT: LazyLock<Script> = LazyLock::new(|| Script::new(SOURCE));

/// What the script saw, from which each call's answer follows.
pub(super) struct Replay<'a> {
    now: Timestamp,
    counters: HashMap<CounterId, State, RandomState>,
    reports: std::slice::Iter<'a, [u8; value::REPORT_LEN]>,
}

impl<'a> Replay<'a> {
    /// Reads the script's reply to `plan`, if that is what it is.
    pub(super) fn new(plan: &Plan, reply: &'a Value) -> Option<Self> {
        let [Value::Int(now), values, Value::BulkString(reports)] = reply.as_sequence()? else {
            return None;
        };
        let (values, (reports, _)) = (values.as_sequence()?, reports.as_chunks());
        if values.len() != plan.counters().len() || reports.len() != plan.report_count() {
            return None;
        }
        let mut counters = HashMap::with_capacity_and_hasher(values.len(), RandomState::default());
        for (&counter, value) in plan.counters().iter().zip(values) {
            if let Value::BulkString(bytes) = value {
                counters.insert(counter, value::counter(bytes));
            }
        }
        let now = Timestamp::from_micros(u64::try_from(*now).ok()?);
        Some(Self { now, counters, reports: reports.iter() })
    }

    /// The answer to the plan's next call. Every call is replayed, in order.
    pub(super) fn answer(&mut self, ops: &[Op]) -> Answer {
        let mut replies = Replies::with_capacity(ops.len());
        if ops.iter().all(|op| op.meter.is_counted()) {
            op::execute(ops, &mut self.counters, self.now, |reply| replies.push(reply));
        } else {
            let (ops, reported): (Ops, Vec<_>) = ops.iter().map(|op| self.stand_in(op)).unzip();
            op::execute(&ops, &mut self.counters, self.now, |reply| {
                replies.push(reported[replies.len()].unwrap_or(reply));
            });
        }
        Answer { now: self.now, replies }
    }

    /// An operation on a log or a semaphore is not replayed. Its reply was reported, and its place
    /// is taken by one that leaves no trace and refuses the group just when the original did.
    fn stand_in(&mut self, op: &Op) -> (Op, Option<Reply>) {
        let report = if op.meter.is_counted() { None } else { self.reports.next() };
        let Some((vetoed, reply)) = report.map(value::report) else { return (*op, None) };
        let action = Action::Take(Take::of(u64::from(!vetoed)));
        (Op { meter: Meter::Once { lifetime: 0 }, action, ..*op }, Some(reply))
    }
}
