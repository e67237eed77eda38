//! Following a store's topology: a cluster's slots, or the primary that sentinels name.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::select_ok;
use redis::aio::MultiplexedConnection;
use redis::{ErrorKind, RedisError, RedisResult, Value, from_redis_value_ref};
use tokio::time::{sleep, timeout};

use super::dial::{Dialer, PATIENCE, within};
use super::fault::{describe, member};
use super::key::SLOTS;
use super::router::{Router, SlotRange};
use super::shard::Link;
use crate::settings::store::{Address, Endpoint};

/// The shortest pause between two readings. Sentinels are asked this often, because a primary
/// that they have replaced goes on accepting writes for some seconds.
const SHORTEST_PAUSE: Duration = Duration::from_millis(250);

/// The further pause while nothing is amiss in a cluster, whose members redirect.
const QUIET_PAUSE: Duration = Duration::from_secs(5);

/// How many servers are asked at once when a new source is needed.
const CANDIDATES: usize = 5;

/// What a source said.
struct Topology {
    ranges: Vec<SlotRange>,
    /// Every server that it mentioned, replicas too.
    members: Vec<Address>,
}

struct Discovery {
    router: Arc<Router>,
    dialer: Dialer,
    /// The servers that can be asked, the one asked longest ago first.
    candidates: Vec<Address>,
    seeds: Vec<Address>,
    source: Option<(Address, MultiplexedConnection)>,
    primaries: Vec<String>,
}

/// Keeps the router's map current, for as long as it is polled.
pub(super) async fn follow(router: Arc<Router>) {
    let config = &router.config;
    let (seeds, dialer) = match &config.endpoint {
        Endpoint::Cluster(members) => (members.clone(), router.dialer.clone()),
        Endpoint::Sentinel { sentinels, .. } => {
            (sentinels.clone(), Dialer::new(config, &config.sentinel_login, 0))
        }
        Endpoint::Single(address) => {
            while !router.is_cluster() {
                router.stale.notified().await;
            }
            (vec![address.clone()], router.dialer.clone())
        }
    };
    let (candidates, primaries) = (seeds.clone(), Vec::new());
    Discovery { router, dialer, candidates, seeds, source: None, primaries }.run().await;
}

impl Discovery {
    async fn run(mut self) {
        loop {
            let trouble = match self.read().await {
                Ok(topology) => {
                    self.adopt(topology);
                    "some slots have no primary, or one that announces no host".to_owned()
                }
                Err(error) => describe(&error),
            };
            let shards = self.router.shards();
            let homeless = shards.iter().find(|shard| shard.address().is_none());
            if let Some(shard) = homeless {
                shard.set_link(Link::Down);
                shard.on_probe(Err(trouble));
            }
            let is_well = homeless.is_none() && shards.iter().all(|shard| shard.is_available());
            if !is_well {
                // This source may be the one that is cut off.
                self.source = None;
            }
            sleep(SHORTEST_PAUSE).await;
            if self.router.is_cluster() && self.source.is_some() {
                let _ = timeout(QUIET_PAUSE, self.router.stale.notified()).await;
            }
        }
    }

    async fn read(&mut self) -> RedisResult<Topology> {
        let (topology, source) = match self.source.take() {
            Some((address, connection)) => self.ask(address, connection).await?,
            None => {
                // The fastest wins and then sits one round out, so no one view can last.
                let count = self.candidates.len().saturating_sub(1).clamp(1, CANDIDATES);
                let asked = self.candidates[..count].to_vec();
                self.candidates.rotate_left(count);
                let attempts = asked.into_iter().map(|address| {
                    Box::pin(async {
                        let connection = self.dialer.connect(&address).await?;
                        self.ask(address, connection).await
                    })
                });
                select_ok(attempts).await?.0
            }
        };
        self.candidates.sort_by_key(|candidate| *candidate == source.0);
        self.source = Some(source);
        Ok(topology)
    }

    async fn ask(
        &self,
        address: Address,
        mut connection: MultiplexedConnection,
    ) -> RedisResult<(Topology, (Address, MultiplexedConnection))> {
        let topology = match &self.router.config.endpoint {
            Endpoint::Sentinel { name, .. } => self.ask_sentinel(name, &mut connection).await?,
            _ => {
                let mut command = redis::cmd("CLUSTER");
                let slots = command.arg("SLOTS").query_async::<Vec<Vec<Value>>>(&mut connection);
                cluster_topology(&within(PATIENCE, slots).await?, &address)?
            }
        };
        Ok((topology, (address, connection)))
    }

    async fn ask_sentinel(
        &self,
        name: &str,
        sentinel: &mut MultiplexedConnection,
    ) -> RedisResult<Topology> {
        let mut command = redis::cmd("SENTINEL");
        let answer = command.arg("get-master-addr-by-name").arg(name).query_async(sentinel);
        let answer: Option<(String, u16)> = within(PATIENCE, answer).await?;
        let (host, port) =
            answer.ok_or(unusable("the sentinels monitor no primary of that name"))?;
        let primary = Address::Tcp(host, port);

        // A sentinel that has missed a failover names a server that is gone, or a replica.
        if self.router.owner(0).address() != Some(&primary) {
            let mut connection = self.router.dialer.connect(&primary).await?;
            let role: Vec<Value> =
                within(PATIENCE, redis::cmd("ROLE").query_async(&mut connection)).await?;
            if role.first() != Some(&Value::BulkString(b"master".into())) {
                return Err(unusable("the server that the sentinels name is a replica"));
            }
        }
        Ok(Topology { ranges: vec![(0, SLOTS - 1, primary)], members: Vec::new() })
    }

    fn adopt(&mut self, Topology { ranges, members }: Topology) {
        self.router.assign(&ranges);
        self.candidates.retain(|known| self.seeds.contains(known) || members.contains(known));
        for member in members {
            if !self.candidates.contains(&member) {
                self.candidates.insert(0, member);
            }
        }

        let mut primaries: Vec<_> = ranges.iter().map(|(.., owner)| owner.to_string()).collect();
        primaries.sort();
        primaries.dedup();
        if primaries != self.primaries {
            let store = &self.router.config;
            tracing::info!(%store, primaries = primaries.join(","), "found the store's primaries");
            self.primaries = primaries;
        }
    }
}

/// Reads `CLUSTER SLOTS`: for each range its first and last slot, its primary, then its replicas.
fn cluster_topology(reply: &[Vec<Value>], sender: &Address) -> RedisResult<Topology> {
    let address = |server: &Value| {
        let [host, port, ..] = server.as_sequence()? else { return None };
        let host: Option<String> = from_redis_value_ref(host).ok()?;
        member(&host.unwrap_or_default(), from_redis_value_ref(port).ok()?, sender)
    };
    let range = |entry: &Vec<Value>| {
        let [first, last, primary, ..] = entry.as_slice() else { return None };
        let (first, last) = (from_redis_value_ref(first).ok()?, from_redis_value_ref(last).ok()?);
        (first <= last && last < SLOTS).then_some((first, last, address(primary)?))
    };
    let ranges: Vec<_> = reply.iter().filter_map(range).collect();
    if reply.is_empty() {
        return Err(unusable("the cluster has no slots assigned"));
    }
    if ranges.is_empty() {
        return Err(unusable(
            "the cluster's primaries announce no host (`?`): set cluster-announce-hostname on each",
        ));
    }
    Ok(Topology { ranges, members: reply.iter().flatten().filter_map(address).collect() })
}

fn unusable(reason: &'static str) -> RedisError {
    (ErrorKind::Client, reason).into()
}
