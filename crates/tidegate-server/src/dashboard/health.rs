//! How this node, its stores and its links to other regions are doing.

use std::sync::atomic::Ordering::Relaxed;

use serde::Serialize;
use tidegate::StoreStats;
use tidegate::control::LinkHealth;
use tidegate::store::ShardHealth;

use crate::serve::Node;

#[derive(Serialize)]
pub(super) struct Health {
    node: String,
    version: &'static str,
    region: Option<String>,
    keys: usize,
    degraded: u64,
    records: usize,
    bans: usize,
    stores: Vec<Store>,
    region_links: Vec<Store>,
    upstreams: Vec<Upstream>,
    /// What needs an operator, in sentences.
    problems: Vec<String>,
}

#[derive(Serialize)]
struct Store {
    name: String,
    is_up: bool,
    shards: Vec<ShardHealth>,
    round_trip_ms: Option<f64>,
    failures: u64,
    /// Usage and admin changes that it has yet to acknowledge.
    backlog: usize,
    /// The age of the oldest of them or, while it is down, the time since it was in step.
    lag_ms: u128,
}

#[derive(Serialize)]
struct Upstream {
    address: String,
    is_up: bool,
}

impl Health {
    pub(super) fn of(node: &Node) -> Self {
        let limiter = &node.limiter;
        let (stats, control) = (limiter.stats(), limiter.control().health());
        let stores = |is_link| {
            let stores = stats.stores.iter().filter(|store| store.is_link == is_link);
            stores.map(|store| Store::new(store, &control.links)).collect()
        };
        let upstreams = node.stats.upstreams.load();
        let upstreams: Vec<_> = upstreams
            .iter()
            .map(|it| Upstream { address: it.url.clone(), is_up: it.is_up() })
            .collect();

        let mut problems: Vec<_> =
            stats.stores.iter().filter_map(|store| problem_of(store, &control.links)).collect();
        let failing = upstreams.iter().filter(|upstream| !upstream.is_up);
        problems
            .extend(failing.map(|upstream| format!("Upstream {} is failing.", upstream.address)));
        problems.extend(
            control.data_dir_error.map(|error| format!("Changes cannot be saved: {error}.")),
        );
        if node.stats.last_reload_failed.load(Relaxed) {
            problems.push("The file on disk was refused, so the old rules stay. `tidegate validate` says why.".into());
        }
        if stats.keys >= stats.max_keys {
            problems.push("`max_keys` is reached, so new clients share overflow counters.".into());
        }
        Self {
            node: limiter.control().status().node,
            version: env!("CARGO_PKG_VERSION"),
            region: limiter.with_settings(|settings| settings.region.clone()),
            keys: stats.keys,
            degraded: stats.degraded,
            records: control.records,
            bans: control.bans,
            stores: stores(false),
            region_links: stores(true),
            upstreams,
            problems,
        }
    }
}

impl Store {
    fn new(
        StoreStats { name, health, backlog, lag, .. }: &StoreStats,
        links: &[LinkHealth],
    ) -> Self {
        // A log that is only waiting for its next poll is not behind.
        let is_behind = |link: &&LinkHealth| link.backlog > 0 || !health.is_up();
        let waiting = links.iter().find(|link| link.store == *name).filter(is_behind);
        let trips = health.round_trips;
        Self {
            name: name.clone(),
            is_up: health.is_up(),
            shards: health.shards.clone(),
            round_trip_ms: (trips > 0)
                .then(|| health.round_trip_time.as_secs_f64() * 1e3 / trips as f64),
            failures: health.failures,
            backlog: backlog + waiting.map_or(0, |link| link.backlog),
            lag_ms: waiting.map_or(*lag, |link| link.lag.max(*lag)).as_millis(),
        }
    }
}

/// The gravest thing that is wrong with a store.
fn problem_of(store: &StoreStats, links: &[LinkHealth]) -> Option<String> {
    let name = &store.name;
    let sync_error =
        links.iter().find(|link| link.store == *name).and_then(|link| link.error.as_ref());
    Some(match (store.health.is_up(), sync_error) {
        (false, _) if store.is_link => {
            format!("The link to region {name} is down. This region decides alone meanwhile.")
        }
        (false, _) => format!(
            "Store {name} is down, wholly or in part. Each rule's `on_store_error` decides meanwhile."
        ),
        (true, Some(error)) => {
            format!("Records, bans and published rules are not in step with store {name}: {error}.")
        }
        (true, None) if store.health.can_evict => {
            format!(
                "Store {name} may drop counters when it is full. Set its `maxmemory-policy` to `noeviction`."
            )
        }
        (true, None) => return None,
    })
}
