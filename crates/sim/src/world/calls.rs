//! Carries calls to the stores and back, and drives each node's breakers as a Redis client does.

use tidegate::Timestamp;
use tidegate::store::{Answer, Call, Done, Ops, StoreError};
use tidegate_core::breaker::{Breaker, Transition};
use tidegate_core::micros;

use super::store::Served;
use super::{Event, Input, World};
use crate::scenario::Shard;
use crate::time::{Micros, Span};

/// A call on its way to a shard.
pub(super) struct Parcel {
    node: usize,
    life: u64,
    shard: Shard,
    ops: Ops,
    /// When the reply arrives, unless it is lost.
    reply: Option<(Micros, Done)>,
}

/// A call's result on its way to the node.
pub(super) struct Outcome {
    shard: Shard,
    result: Result<Answer, StoreError>,
    done: Done,
    /// Not if the caller gave up before the store's timeout.
    blames_the_store: bool,
}

impl World<'_> {
    fn timeout(&mut self, node: usize, shard: Shard) -> Micros {
        micros(self.node(node).links[shard.region].timeout)
    }

    pub(super) fn dispatch(&mut self, node: usize, shard: Shard, Call { ops, within, done }: Call) {
        for op in &ops {
            self.history.placement.insert((op.counter, shard.region), shard);
        }
        let timeout = self.timeout(node, shard);
        let patience = within.map_or(timeout, micros).min(timeout);
        let fate = self.network.send(node, shard, Span::at(self.now).widened(0, patience));
        let span = Span::new(self.now, fate.ends_at.max(fate.runs_at.unwrap_or(0)));
        if fate.error.is_some() || span.length() > self.scenario.fleet.round_trip() {
            self.set_back(node, span);
        }

        let mut reply = Some((fate.ends_at, done));
        if let Some(error) = fate.error
            && let Some((at, done)) = reply.take()
        {
            self.trace(|| format!("node {node} sends a call that fails: {error}: {ops:?}"));
            let blames_the_store = patience == timeout;
            let outcome = Outcome { shard, result: Err(error), done, blames_the_store };
            self.remind(at, node, Input::Outcome(Box::new(outcome)));
        }
        if let Some(at) = fate.runs_at {
            let parcel = Parcel { node, life: self.node(node).life, shard, ops, reply };
            self.schedule(at, Event::Serve(Box::new(parcel)));
        }
    }

    pub(super) fn serve(&mut self, Parcel { node, life, shard, ops, reply }: Parcel) {
        let answer = self.stores.entry(shard).or_default().run(&ops, self.now);
        for (op, reply) in ops.iter().zip(&answer.replies) {
            self.trace(|| {
                format!("{shard:?} for node {node}: {} {:?}: {reply:?}", op.counter, op.action)
            });
        }
        if self.scenario.span.overlaps(Span::at(self.now)) {
            let is_first = |&at: &usize| ops[..at].iter().all(|it| it.counter != ops[at].counter);
            self.history.operations += (0..ops.len()).filter(is_first).count() as u64;
            self.history.actions += ops.len() as u64;
        }
        let is_heard = reply.is_some();
        Served { node, region: shard.region, ops: &ops, answer: &answer, is_heard }
            .note_in(&mut self.history);
        if let Some((at, done)) = reply {
            let outcome = Outcome { shard, result: Ok(answer), done, blames_the_store: true };
            self.schedule(at, Event::ForLife(node, life, Input::Outcome(Box::new(outcome))));
        }
    }

    pub(super) fn conclude(&mut self, node: usize, outcome: Outcome) {
        let Outcome { shard, result, done, blames_the_store } = outcome;
        if result.is_ok() {
            self.node(node).has_heard[shard.region] = true;
            self.history.replies.entry((node, shard)).or_default().push(self.now);
            self.with_breaker(node, shard, |breaker, _| {
                breaker.on_success();
                None
            });
        } else if blames_the_store {
            self.with_breaker(node, shard, Breaker::on_failure);
        }
        done(result);
    }

    pub(super) fn probe(&mut self, node: usize, shard: Shard) {
        let patience = Span::at(self.now).widened(0, self.timeout(node, shard));
        let fate = self.network.send(node, shard, patience);
        self.remind(fate.ends_at, node, Input::Probed(shard, fate.error.is_none()));
    }

    pub(super) fn probed(&mut self, node: usize, shard: Shard, is_healthy: bool) {
        let mut pause = 0;
        self.with_breaker(node, shard, |breaker, now| {
            let transition = breaker.on_probe(is_healthy, now);
            pause = micros(breaker.probe_in(now));
            transition
        });
        self.remind(self.now + pause, node, Input::Probe(shard));
    }

    fn with_breaker(
        &mut self,
        index: usize,
        shard: Shard,
        update: impl FnOnce(&mut Breaker, Timestamp) -> Option<Transition>,
    ) {
        let (now, node) = (self.now, self.node(index));
        let breaker = &node.links[shard.region].breakers[shard.index];
        let Some(transition) = update(&mut breaker.lock(), Timestamp::from_micros(now)) else {
            return;
        };
        let opened_at = match transition {
            Transition::Opened => node.outages.insert(shard, now),
            Transition::Closed => node.outages.remove(&shard),
        };
        self.set_back(index, Span::new(opened_at.unwrap_or(now), now));
        self.trace(|| format!("node {index}, {shard:?}: breaker {transition:?}"));
    }
}
