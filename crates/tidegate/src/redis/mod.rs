//! The store that a fleet shares: Redis or Valkey, alone, behind sentinels or as a cluster.
//!
//! ```text
//! submit → router → a shard's lane for this runtime → one script call for all that waited
//!            ↑           ↑
//!        discovery     probe: the connection and the breaker
//! ```
//!
//! A call is sent again only after an error that proves it did not run.

mod census;
mod dial;
mod discovery;
mod fault;
mod key;
mod lane;
mod probe;
mod prolong;
mod raw;
mod router;
mod script;
mod shard;
mod twin;

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use parking_lot::Mutex;
use tidegate_core::CounterId;
use tokio::runtime::Handle;
use tokio::task::JoinSet;

pub use self::dial::ConnectError;
use self::dial::Dialer;
use self::lane::Job;
use self::router::Router;
pub use self::script::Script;
#[cfg(test)]
pub(crate) use self::twin::tests::Twins;
use crate::settings::store::StoreConfig;
use crate::store::{Call, Health, Remote, StoreError};

/// A Redis or Valkey store. Dropping it closes its connections.
pub struct RedisStore {
    router: Arc<Router>,
    node_id: u64,
    nodes: Arc<AtomicU32>,
    tasks: Mutex<JoinSet<()>>,
}

impl RedisStore {
    /// Starts to connect, on the current runtime, and returns without waiting.
    ///
    /// `node_id` tells this node from the others when they are counted.
    pub fn connect(config: &StoreConfig, node_id: u64) -> Result<Arc<Self>, ConnectError> {
        let home = Handle::try_current().map_err(|_| ConnectError::NoRuntime)?;
        let dialer = Dialer::new(config, &config.login, config.database);
        dialer.check()?;
        let router = Router::start(config, dialer, home);
        let store = Self { router, node_id, nodes: Arc::new(1.into()), tasks: Mutex::default() };
        store.spawn(discovery::follow(Arc::clone(&store.router)));
        store.spawn(census::attend(Arc::clone(&store.router), node_id, Arc::clone(&store.nodes)));
        Ok(Arc::new(store))
    }

    /// Runs `task` until it ends or the store is dropped.
    fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        let mut tasks = self.tasks.lock();
        while tasks.try_join_next().is_some() {}
        tasks.spawn_on(task, &self.router.home);
    }
}

impl Remote for RedisStore {
    fn submit(&self, call: Call) {
        if call.ops.is_empty() {
            return (call.done)(Err(StoreError::NotRun));
        }
        self.router.submit(Job::new(call, self.timeout()));
    }

    fn shard_of(&self, counter: CounterId) -> u32 {
        self.router.group_of(counter)
    }

    fn is_available(&self, counter: CounterId) -> bool {
        self.router.is_available(counter)
    }

    fn prolong(&self, lifetime: Duration) {
        self.spawn(prolong::all(Arc::clone(&self.router), self.node_id, lifetime));
    }

    fn timeout(&self) -> Duration {
        self.router.config.timeout()
    }

    fn nodes(&self) -> u32 {
        self.nodes.load(Relaxed)
    }

    fn health(&self) -> Health {
        let (shards, stats) = (self.router.shards(), &self.router.stats);
        Health {
            shards: shards.iter().map(|shard| shard.health()).collect(),
            can_evict: shards.iter().any(|shard| shard.can_evict.load(Relaxed)),
            operations: stats.operations.load(Relaxed),
            round_trips: stats.round_trips.load(Relaxed),
            round_trip_time: Duration::from_micros(stats.round_trip_micros.load(Relaxed)),
            failures: stats.failures.load(Relaxed),
        }
    }
}

impl Drop for RedisStore {
    fn drop(&mut self) {
        self.router.close();
    }
}

impl fmt::Debug for RedisStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "RedisStore({})", self.router.config)
    }
}
