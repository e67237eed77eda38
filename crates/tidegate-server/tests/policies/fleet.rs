//! Nodes that share a store.

use std::any::Any;
use std::fs;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, Weak};

use http::Response;
use serde_json::{Value, json};
use tidegate_testkit::redis::{Cluster, Redis, Sentinel};
use tidegate_testkit::{Body, Call, Client, Tidegate, Upstream, full, repository};

pub(crate) const BINARY: &str = env!("CARGO_BIN_EXE_tidegate");

#[derive(Clone, Copy, Debug)]
pub(crate) enum Store {
    Embedded,
    Single,
    Sentinel,
    Cluster,
}

struct Servers {
    url: String,
    _processes: Box<dyn Any + Send + Sync>,
}

impl Store {
    /// Servers take seconds to start, so tests that overlap share them, under different prefixes.
    fn servers(self) -> Option<Arc<Servers>> {
        static RUNNING: [Mutex<Weak<Servers>>; 4] = [const { Mutex::new(Weak::new()) }; 4];
        fn keep<T: Send + Sync + 'static>(processes: T, url: fn(&T) -> String) -> Arc<Servers> {
            Arc::new(Servers { url: url(&processes), _processes: Box::new(processes) })
        }
        let mut running = RUNNING[self as usize].lock().unwrap();
        let servers = match (running.upgrade(), self) {
            (Some(servers), _) => servers,
            (None, Self::Embedded) => return None,
            (None, Self::Single) => keep(Redis::start(), Redis::url),
            (None, Self::Sentinel) => keep(Sentinel::start(), Sentinel::url),
            (None, Self::Cluster) => keep(Cluster::start(3), Cluster::url),
        };
        *running = Arc::downgrade(&servers);
        Some(servers)
    }
}

/// One node on the embedded store, or two on Redis.
pub(crate) struct Fleet {
    pub(crate) nodes: Vec<Tidegate>,
    turn: AtomicUsize,
    _servers: Option<Arc<Servers>>,
}

impl Fleet {
    /// Runs `yaml`, with the store and the upstream in place of any that it names.
    pub(crate) fn start(store: Store, upstream: &Upstream, yaml: &str) -> Self {
        static FLEETS: AtomicUsize = AtomicUsize::new(0);
        let is_ours = |line: &&str| line.starts_with("store:") || line.starts_with("upstream:");
        let kept: Vec<_> = yaml.lines().filter(|line| !is_ours(line)).collect();
        let mut yaml = format!("{}\nupstream: {}\nworkers: 1\n", kept.join("\n"), upstream.url());
        let servers = store.servers();
        if let Some(servers) = &servers {
            let prefix = FLEETS.fetch_add(1, Ordering::Relaxed);
            // A busy test machine must not look like a store that is down.
            yaml +=
                &format!("store: {{ url: '{}', prefix: f{prefix}-, timeout: 20s }}\n", servers.url);
        }
        let nodes = (0..1 + usize::from(servers.is_some())).map(|_| Tidegate::start(BINARY, &yaml));
        Self { nodes: nodes.collect(), turn: AtomicUsize::new(0), _servers: servers }
    }

    pub(crate) fn example(store: Store, upstream: &Upstream, name: &str) -> Self {
        let yaml = fs::read_to_string(repository().join("examples").join(name)).unwrap();
        Self::start(store, upstream, &yaml)
    }

    /// Each node in turn.
    pub(crate) fn node(&self) -> &Tidegate {
        &self.nodes[self.turn.fetch_add(1, Ordering::Relaxed) % self.nodes.len()]
    }

    pub(crate) fn url(&self, path: &str) -> String {
        self.node().proxy_url(path)
    }

    /// What `client` has left under `rule`.
    pub(crate) async fn remaining(&self, rule: &str, client: impl Into<Value>) -> u64 {
        let look = json!({ "rule": rule, "client": client.into(), "cost": 0 });
        let reply = Client::new().post(self.node().check_url("/v1/check")).json(look).send().await;
        reply.json()["remaining"].as_u64().unwrap_or_else(|| panic!("{reply:?}"))
    }
}

/// How many of `count` calls, made one after the other, are answered with 200.
pub(crate) async fn admitted(count: usize, call: impl Fn() -> Call) -> usize {
    let mut admitted = 0;
    for _ in 0..count {
        let reply = call().send().await;
        assert!([200, 429].contains(&reply.status), "{reply:?}");
        admitted += usize::from(reply.status == 200);
    }
    admitted
}

/// The client at 127.0.0.`host`.
pub(crate) fn client_at(host: u8) -> Client {
    Client::new().source([127, 0, 0, host])
}

pub(crate) fn respond(status: u16) -> Response<Body> {
    Response::builder().status(status).body(full("")).unwrap()
}

/// A header of the last request that reached `upstream`.
pub(crate) fn last_header(upstream: &Upstream, name: &str) -> Option<String> {
    let request = upstream.requests().pop().expect("a request");
    request.headers.get(name).map(|value| value.to_str().unwrap().to_owned())
}
