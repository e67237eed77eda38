//! What a limiter takes for its connection to a store.

use std::sync::mpsc::Sender;
use std::time::Duration;

use parking_lot::Mutex;
use tidegate::CounterId;
use tidegate::store::{Call, Health, Remote, StoreError};
use tidegate_core::breaker::Breaker;

use crate::scenario::Shard;

pub(super) struct Link {
    pub(super) region: usize,
    pub(super) timeout: Duration,
    pub(super) nodes: u32,
    /// One for each shard.
    pub(super) breakers: Vec<Mutex<Breaker>>,
    /// Nothing listens once the node is dead.
    pub(super) outbox: Sender<(Shard, Call)>,
}

impl Remote for Link {
    fn submit(&self, call: Call) {
        let counter = call.ops[0].counter;
        let index = self.shard_of(counter);
        let is_one_shard = call.ops.iter().all(|op| self.shard_of(op.counter) == index);
        assert!(is_one_shard, "a call spans shards: {:?}", call.ops);
        if self.is_available(counter) {
            _ = self.outbox.send((Shard { region: self.region, index: index as usize }, call));
        } else {
            (call.done)(Err(StoreError::NotRun));
        }
    }

    fn shard_of(&self, counter: CounterId) -> u32 {
        counter.tag() % self.breakers.len() as u32
    }

    fn is_available(&self, counter: CounterId) -> bool {
        self.breakers[self.shard_of(counter) as usize].lock().is_closed()
    }

    fn timeout(&self) -> Duration {
        self.timeout
    }

    fn nodes(&self) -> u32 {
        self.nodes
    }

    fn health(&self) -> Health {
        Health::default()
    }
}
