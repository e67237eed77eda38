//! The task that keeps a shard connected, and finds out when it is fit to be asked.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use redis::aio::MultiplexedConnection;
use redis::{InfoDict, RedisResult};
use tidegate_core::Algorithm;
use tidegate_core::op::{Action, Op, Take};
use tokio::time::{Instant, sleep, timeout};

use super::dial::{PATIENCE, no_answer, within};
use super::fault::{Fault, describe};
use super::key;
use super::router::Router;
use super::shard::{Link, Shard};
use super::twin::{Declare, Plan};
use crate::settings::store::Address;

/// How often the eviction policy is read. It changes only when an operator changes it.
const INSPECTION_INTERVAL: Duration = Duration::from_secs(10);

/// How often a shard that is down is dialled afresh, in case its name now leads to another server.
/// It leaves half of the two seconds in which shared counting must resume.
const REDIAL_INTERVAL: Duration = Duration::from_secs(1);

/// How long the probe's key outlives the last probe, in microseconds.
const PROBE_LIFETIME: u64 = 10_000_000;

/// Runs until the shard is retired.
pub(super) async fn keep(router: Arc<Router>, shard: Arc<Shard>) {
    let Some(address) = shard.address() else { return };
    let mut probe = Probe {
        router: &router,
        shard: &shard,
        address,
        connection: None,
        dialled: Instant::now(),
        slot: 0,
        next_inspection: Instant::now(),
    };
    tokio::select! {
        () = shard.retired() => {}
        () = probe.run() => {}
    }
}

struct Probe<'a> {
    router: &'a Arc<Router>,
    shard: &'a Shard,
    address: &'a Address,
    connection: Option<MultiplexedConnection>,
    dialled: Instant,
    slot: u16,
    next_inspection: Instant,
}

impl Probe<'_> {
    async fn run(&mut self) {
        loop {
            let was_connected = self.connection.is_some();
            let outcome = self.probe().await;
            self.shard.on_probe(outcome.map_err(|error| describe(&error)));
            if !self.shard.is_available() {
                self.router.stale.notify_one();
                if self.dialled.elapsed() >= REDIAL_INTERVAL {
                    self.connection = None;
                }
            }
            if was_connected && self.connection.is_none() {
                // A restart or a failover may be over already, with calls waiting to find out.
                continue;
            }
            let alarm = timeout(self.shard.probe_in(), self.shard.alarm.notified()).await;
            if alarm.is_ok() && !self.shard.is_available() {
                sleep(self.shard.probe_in()).await;
            }
        }
    }

    async fn probe(&mut self) -> RedisResult<()> {
        let mut connection = match self.connection.clone() {
            Some(connection) => connection,
            None => self.connect().await?,
        };
        let request = self.plan().request(&self.router.names, Declare::All);
        let sent = Instant::now();
        if let Err(error) = within(PATIENCE, request.send(&mut connection, false)).await {
            match Fault::of(&error, self.address) {
                // A server that redirects is serving.
                Fault::Moved(slot, to) => self.router.moved(slot, &to),
                Fault::Ask(_) => {}
                fault => {
                    if fault.spoils_connection() {
                        self.connection = None;
                        self.shard.set_link(Link::Down);
                    }
                    return Err(error);
                }
            }
        }
        // A store that answers too slowly for any decision is not back.
        if !self.shard.is_available() && sent.elapsed() > self.router.config.timeout() {
            return Err(no_answer(self.router.config.timeout()));
        }
        if sent >= self.next_inspection {
            self.next_inspection = sent + INSPECTION_INTERVAL;
            self.inspect(&mut connection).await;
        }
        Ok(())
    }

    async fn connect(&mut self) -> RedisResult<MultiplexedConnection> {
        self.shard.set_link(Link::Connecting);
        let connection = self.router.dialer.connect(self.address).await;
        self.connection = connection.as_ref().ok().cloned();
        self.shard.set_link(self.connection.clone().map_or(Link::Down, Link::Up));
        self.dialled = Instant::now();
        self.next_inspection = self.dialled;
        connection
    }

    /// A real charge, because a replica or a full server answers `PING` but cannot count.
    fn plan(&mut self) -> Plan {
        let is_here = |slot: &u16| self.router.owner(*slot).address() == Some(self.address);
        if !is_here(&self.slot) {
            // A shard that has no slot yet answers with a redirect instead.
            self.slot = (0..key::SLOTS).find(is_here).unwrap_or_default();
        }
        let counter = key::spare_counter(self.slot);
        let meter = Algorithm::TokenBucket.meter(1, PROBE_LIFETIME, None);
        let actions = [Action::Reset, Action::Take(Take::of(1))];
        let mut plan = Plan::with_capacity(actions.len());
        plan.push(&actions.map(|action| Op::new(counter, meter, action)));
        plan
    }

    /// Reports a server that drops keys when it is full. One that forbids `INFO` is left alone.
    async fn inspect(&self, connection: &mut MultiplexedConnection) {
        let mut command = redis::cmd("INFO");
        let info = within(PATIENCE, command.arg("memory").query_async::<InfoDict>(connection));
        let Ok(info) = info.await else { return };
        let policy = info.get::<String>("maxmemory_policy").filter(|policy| policy != "noeviction");
        let policy = policy.filter(|_| info.get::<u64>("maxmemory") != Some(0));
        let could_evict = self.shard.can_evict.swap(policy.is_some(), Relaxed);
        if let Some(policy) = policy.filter(|_| !could_evict) {
            tracing::warn!(
                shard = self.shard.name(),
                policy,
                "the store can evict counters, which gives their clients a fresh allowance: \
                 set maxmemory-policy to noeviction"
            );
        }
    }
}
