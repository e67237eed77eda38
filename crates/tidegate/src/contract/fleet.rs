//! Limiters that take turns to decide.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tidegate_core::Timestamp;
use tidegate_core::rules::Attributes;

use super::store::TestStore;
use crate::config::Config;
use crate::{Clock, Decision, Limiter, Reading, Settings};

/// Midnight UTC on 1 March 2027, a Monday.
pub(super) const START: Timestamp = Timestamp::from_secs(1_803_859_200);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Backend {
    Embedded,
    Sharded,
    Redis,
}

pub(super) struct Fleet {
    pub(super) clock: Clock,
    pub(super) nodes: Vec<Limiter>,
    store: Option<Arc<TestStore>>,
    turn: Cell<usize>,
}

pub(super) fn settings(yaml: &str) -> Settings {
    let config = Config::parse(yaml, "test.yaml").unwrap_or_else(|error| panic!("{error}"));
    Settings { data_dir: None, ..config.settings }
}

/// A file with one rule, `r`, whose key is `user`.
pub(super) fn one_rule(fields: &str) -> String {
    format!("rules: [{{ name: r, key: user, {fields} }}]")
}

pub(super) fn instant(text: &str) -> Timestamp {
    Timestamp::from_micros(text.parse::<jiff::Timestamp>().unwrap().as_microsecond() as u64)
}

impl Backend {
    pub(super) fn rule(self, fields: &str) -> Fleet {
        self.file(&one_rule(fields))
    }

    /// One node on the embedded store, or three on a shared one.
    pub(super) fn file(self, yaml: &str) -> Fleet {
        let clock = Clock::manual(START);
        let store = match self {
            Self::Embedded => None,
            Self::Sharded => Some(TestStore::in_memory(&clock)),
            Self::Redis => Some(TestStore::in_redis(&clock)),
        };
        let count = if store.is_some() { 3 } else { 1 };
        store.iter().for_each(|store| store.nodes.store(count, Relaxed));
        let node = |seed: u32| {
            let builder = Limiter::builder(settings(yaml)).clock(clock.clone()).seed(seed.into());
            let builder =
                store.iter().fold(builder, |it, store| it.remote("default", store.clone()));
            builder.build().unwrap()
        };
        Fleet { nodes: (0..count).map(node).collect(), clock, store, turn: Cell::new(0) }
    }
}

impl Fleet {
    pub(super) fn store(&self) -> &TestStore {
        self.store.as_ref().unwrap()
    }

    pub(super) fn next_node(&self) -> &Limiter {
        &self.nodes[self.turn.replace(self.turn.get() + 1) % self.nodes.len()]
    }

    /// Moves to so many seconds after the start.
    pub(super) fn at(&self, seconds: f64) -> &Self {
        self.on(START.plus_micros((seconds * 1e6).round() as u64))
    }

    pub(super) fn on(&self, time: Timestamp) -> &Self {
        self.clock.set(time);
        self.nodes.iter().for_each(Limiter::tick);
        self
    }

    pub(super) fn pass(&self, duration: Duration) -> &Self {
        self.on(self.clock.steady() + duration)
    }

    pub(super) fn reload(&self, yaml: &str) {
        self.nodes.iter().for_each(|node| node.reload(settings(yaml)).unwrap());
    }

    /// Runs every rule on a request with these attributes, written as `user=ann tenant=t`.
    pub(super) fn request(&self, attributes: &str) -> Decision {
        self.next_node().check(&request(attributes)).now().unwrap()
    }

    /// Asks `r` on behalf of `ann`.
    pub(super) fn spend(&self, cost: u64) -> Decision {
        self.next_node().check_rule("r", "ann", cost).unwrap().now().unwrap()
    }

    pub(super) fn allows(&self) -> bool {
        self.spend(1).is_allowed()
    }

    /// How many of `count` requests are allowed.
    pub(super) fn allowed_of(&self, count: usize) -> usize {
        (0..count).filter(|_| self.allows()).count()
    }

    pub(super) fn look(&self, rule: &str, client: &str) -> Reading {
        reading(&self.next_node().check_rule(rule, client, 0).unwrap().now().unwrap())
    }

    pub(super) fn remaining(&self) -> u64 {
        self.look("r", "ann").remaining
    }
}

pub(super) fn request(attributes: &str) -> Attributes<'_> {
    let pairs = attributes.split_whitespace().map(|pair| pair.split_once('=').unwrap());
    pairs.fold(Attributes::new(), |request, (name, value)| request.with(name, value))
}

pub(super) fn reading(decision: &Decision) -> Reading {
    decision.headline().unwrap().reading.unwrap()
}

pub(super) fn refusing_rule(decision: &Decision) -> &str {
    assert!(!decision.is_allowed());
    &decision.headline().unwrap().rule.name
}
