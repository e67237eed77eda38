//! One primary: its connection, its breaker and what is known of its health.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use arc_swap::ArcSwap;
use parking_lot::Mutex;
use redis::aio::MultiplexedConnection;
use tidegate_core::Timestamp;
use tidegate_core::breaker::{Breaker, Transition};
use tokio::sync::{Notify, watch};
use tokio::time::Instant;

use super::lane::Lane;
use crate::settings::store::{Address, StoreConfig};
use crate::store::ShardHealth;

/// The state of a shard's shared connection.
#[derive(Clone)]
pub(super) enum Link {
    /// Calls wait for the outcome.
    Connecting,
    Up(MultiplexedConnection),
    /// Calls fail at once.
    Down,
    /// The shard is no longer part of the store, and calls look for another.
    Retired,
}

pub(super) struct Shard {
    /// None for the stand-in that has the keys for which no server is known.
    address: Option<Address>,
    /// The address, or else the store's URL.
    name: String,
    pub link: watch::Sender<Link>,
    /// One for each runtime that has made a call.
    pub lanes: ArcSwap<Vec<Arc<Lane>>>,
    /// Tells the probe that the connection is suspect, or that the breaker has opened.
    pub alarm: Notify,
    pub can_evict: AtomicBool,
    /// The breaker's state, where every decision can read it without a lock.
    is_available: AtomicBool,
    condition: Mutex<Condition>,
    born: Instant,
}

#[derive(Default)]
struct Condition {
    breaker: Breaker,
    has_answered: bool,
    /// When the last failure was counted, and what it was.
    failure: Option<(Instant, String)>,
}

impl Shard {
    pub(super) fn new(address: Option<Address>, config: &StoreConfig) -> Self {
        Self {
            name: address.as_ref().map_or_else(|| config.to_string(), Address::to_string),
            address,
            link: watch::Sender::new(Link::Connecting),
            lanes: ArcSwap::default(),
            alarm: Notify::new(),
            can_evict: false.into(),
            is_available: true.into(),
            condition: Mutex::default(),
            born: Instant::now(),
        }
    }

    pub(super) fn address(&self) -> Option<&Address> {
        self.address.as_ref()
    }

    pub(super) fn name(&self) -> &str {
        &self.name
    }

    pub(super) fn is_available(&self) -> bool {
        self.is_available.load(Relaxed)
    }

    pub(super) fn health(&self) -> ShardHealth {
        let condition = self.condition.lock();
        let is_up = condition.has_answered && condition.breaker.is_closed();
        let error = condition.failure.as_ref().filter(|_| !is_up).map(|(_, error)| error.clone());
        ShardHealth { address: self.name.clone(), is_up, error }
    }

    /// The link, once any attempt to connect has ended.
    pub(super) async fn settled_link(&self) -> Link {
        let mut link = self.link.subscribe();
        let settled = link.wait_for(|link| !matches!(link, Link::Connecting)).await;
        settled.map_or(Link::Retired, |link| link.clone())
    }

    /// Changes the link, unless the shard has been retired.
    pub(super) fn set_link(&self, new: Link) {
        self.link.send_if_modified(|link| {
            let is_in_use = !matches!(link, Link::Retired);
            if is_in_use {
                *link = new;
            }
            is_in_use
        });
    }

    pub(super) fn retire(&self) {
        self.set_link(Link::Retired);
    }

    pub(super) async fn retired(&self) {
        let _ = self.link.subscribe().wait_for(|link| matches!(link, Link::Retired)).await;
    }

    pub(super) fn probe_in(&self) -> Duration {
        self.condition.lock().breaker.probe_in(self.now())
    }

    pub(super) fn on_success(&self) {
        self.condition.lock().breaker.on_success();
    }

    /// Counts the failure of a call that was sent at `sent`. All the calls that one stall or one
    /// reset catches in flight count as one.
    pub(super) fn on_failure(&self, sent: Instant, error: String) {
        let mut condition = self.condition.lock();
        if condition.failure.as_ref().is_some_and(|(counted, _)| *counted > sent) {
            return;
        }
        condition.failure = Some((Instant::now(), error));
        if let Some(transition) = condition.breaker.on_failure(self.now()) {
            self.announce(transition, &condition);
            self.alarm.notify_one();
        }
    }

    pub(super) fn on_probe(&self, outcome: Result<(), String>) {
        let mut condition = self.condition.lock();
        let transition = condition.breaker.on_probe(outcome.is_ok(), self.now());
        match outcome {
            Ok(()) => condition.has_answered = true,
            Err(error) => condition.failure = Some((Instant::now(), error)),
        }
        if let Some(transition) = transition {
            self.announce(transition, &condition);
        }
    }

    fn announce(&self, transition: Transition, condition: &Condition) {
        self.is_available.store(transition == Transition::Closed, Relaxed);
        let (shard, error) = (self.name(), condition.failure.as_ref().map(|(_, error)| &**error));
        match transition {
            Transition::Opened => {
                tracing::warn!(shard, error, "the store is down: on_store_error decides");
            }
            Transition::Closed => tracing::info!(shard, "the store is back: counting is shared"),
        }
    }

    /// The breaker only compares times, so any steady clock will do.
    fn now(&self) -> Timestamp {
        Timestamp::EPOCH + self.born.elapsed()
    }
}
