use serde::{Deserialize, Serialize};

use super::{Counter, Gauge, TokenBucket, mul_div};
use crate::time::Timestamp;

/// A queue that drains at `limit` units per `window`. A request leaves when all before it have.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct LeakyBucket {
    /// Units released per window, and the largest cost.
    pub limit: u64,
    /// Microseconds.
    pub window: u64,
}

impl LeakyBucket {
    /// The queue drains just as a token bucket refills.
    fn drain(&self) -> TokenBucket {
        TokenBucket { limit: self.limit, window: self.window, burst: self.limit }
    }
}

impl Gauge for LeakyBucket {
    type Tally = Counter;

    const LENDS: bool = true;

    fn size(&self) -> u64 {
        self.limit
    }

    fn advance(&self, queue: &mut Counter, to: Timestamp) {
        self.drain().advance(queue, to);
    }

    fn balance(&self, queue: &Counter) -> i64 {
        if queue.used == 0 { self.limit as i64 } else { -(queue.used as i64) }
    }

    fn wait(&self, queue: &Counter, _: i64) -> u64 {
        self.recovery(queue)
    }

    fn adjust(&self, queue: &mut Counter, units: i64, charged_at: Timestamp) {
        self.drain().adjust(queue, units, charged_at);
    }

    fn recovery(&self, queue: &Counter) -> u64 {
        self.drain().recovery(queue)
    }

    /// The places left in the queue: the one that is leaving, and those that drain in `patience`.
    fn remaining(&self, queue: &Counter, patience: u64) -> u64 {
        let (drained, _) = mul_div(patience, self.limit, queue.rest, self.window);
        drained.saturating_add(1).saturating_sub(queue.used).min(self.limit)
    }
}
