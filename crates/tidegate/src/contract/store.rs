//! A shared store that answers at once, on a clock that the test sets.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::time::Duration;

use parking_lot::Mutex;
use tidegate_core::op::{self, Op, State};
use tidegate_core::{CounterId, Timestamp};

use crate::Clock;
use crate::redis::Twins;
use crate::store::{Answer, Call, Health, Remote, Replies, StoreError};

pub(super) struct TestStore {
    clock: Clock,
    contents: Mutex<Contents>,
    fault: Mutex<Option<Fault>>,
    pub(super) nodes: AtomicU32,
    operations: AtomicU64,
}

enum Contents {
    Memory(HashMap<CounterId, State>),
    Redis(Box<Twins>),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Fault {
    Down,
    /// Calls run, and are not answered.
    Mute,
}

impl TestStore {
    /// Every client has a shard of its own.
    pub(super) fn in_memory(clock: &Clock) -> Arc<Self> {
        Self::new(clock, Contents::Memory(HashMap::new()))
    }

    pub(super) fn in_redis(clock: &Clock) -> Arc<Self> {
        Self::new(clock, Contents::Redis(Box::new(Twins::start())))
    }

    fn new(clock: &Clock, contents: Contents) -> Arc<Self> {
        let (clock, contents) = (clock.clone(), Mutex::new(contents));
        Arc::new(Self {
            clock,
            contents,
            fault: None.into(),
            nodes: 1.into(),
            operations: 0.into(),
        })
    }

    pub(super) fn set_fault(&self, fault: Option<Fault>) {
        *self.fault.lock() = fault;
    }

    pub(super) fn operations(&self) -> u64 {
        self.operations.load(Relaxed)
    }

    fn run(&self, ops: &[Op], now: Timestamp) -> Answer {
        self.operations.fetch_add(ops.len() as u64, Relaxed);
        match &mut *self.contents.lock() {
            Contents::Redis(twins) => twins.answer(ops, now),
            Contents::Memory(states) => {
                assert!(ops.iter().all(|op| op.counter.tag() == ops[0].counter.tag()));
                let mut replies = Replies::new();
                op::execute(ops, states, now, |reply| replies.push(reply));
                Answer { now, replies }
            }
        }
    }
}

impl Remote for TestStore {
    fn submit(&self, Call { ops, done, .. }: Call) {
        let fault = *self.fault.lock();
        let answer = (fault != Some(Fault::Down)).then(|| self.run(&ops, self.clock.now()));
        done(match fault {
            Some(Fault::Mute) => Err(StoreError::ReplyLost),
            _ => answer.ok_or(StoreError::NotRun),
        });
    }

    fn shard_of(&self, counter: CounterId) -> u32 {
        if let Contents::Memory(_) = *self.contents.lock() { counter.tag() } else { 0 }
    }

    fn is_available(&self, _: CounterId) -> bool {
        *self.fault.lock() != Some(Fault::Down)
    }

    fn timeout(&self) -> Duration {
        Duration::from_millis(50)
    }

    fn nodes(&self) -> u32 {
        self.nodes.load(Relaxed)
    }

    fn health(&self) -> Health {
        Health::default()
    }
}
