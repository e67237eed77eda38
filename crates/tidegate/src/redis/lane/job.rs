//! A call on its way to a shard.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tidegate_core::CounterId;
use tidegate_core::op::Op;
use tokio::time::Instant;

use crate::redis::key;
use crate::redis::router::Stats;
use crate::store::{Answer, Call, Done, Ops, StoreError};

/// A call with at least one operation. It is answered exactly once, even if it is dropped.
pub(in crate::redis) struct Job {
    ops: Ops,
    done: Option<Done>,
    pub(super) submitted: Instant,
    pub(super) deadline: Instant,
    pub(super) travel: Travel,
    pub(super) resends: u8,
}

/// How a job is sent, which narrows as its shard turns it away.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Travel {
    /// With whatever else is waiting.
    Together,
    /// In a script call of its own.
    Alone,
    /// Alone, to a shard that is importing its slot.
    Asking,
}

impl Job {
    pub(in crate::redis) fn new(Call { ops, within, done }: Call, timeout: Duration) -> Self {
        let submitted = Instant::now();
        let deadline = submitted + within.map_or(timeout, |within| within.min(timeout));
        Self { ops, done: Some(done), submitted, deadline, travel: Travel::Together, resends: 0 }
    }

    pub(super) fn ops(&self) -> &[Op] {
        &self.ops
    }

    /// The counter by which it is routed.
    pub(in crate::redis) fn counter(&self) -> CounterId {
        self.ops[0].counter
    }

    pub(super) fn slot(&self) -> u16 {
        key::counter_slot(self.counter())
    }

    pub(super) fn spans_slots(&self) -> bool {
        self.ops.iter().any(|op| key::counter_slot(op.counter) != self.slot())
    }

    /// Whether its caller still waits.
    pub(super) fn is_awaited(&self) -> bool {
        self.done.is_some()
    }

    pub(super) fn finish(&mut self, result: Result<Answer, StoreError>) {
        if let Some(done) = self.done.take() {
            done(result);
        }
    }

    pub(super) fn fail(&mut self, error: StoreError, stats: &Stats) {
        stats.failures.fetch_add(self.is_awaited().into(), Relaxed);
        self.finish(Err(error));
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        // Its runtime has shut down, at a point that cannot be known.
        self.finish(Err(StoreError::ReplyLost));
    }
}
