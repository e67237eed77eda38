//! The clients of a drill. Each sends its requests to the nodes in turn.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde_json::json;
use tokio::runtime::Runtime;
use tokio::sync::oneshot;
use tokio::task::{JoinHandle, JoinSet};

use super::{NODES, Outcome};
use crate::{Client, Tidegate};

/// What the rule `api` allows each client. Nothing comes back during a drill.
pub const LIMIT: u64 = 20;

pub(super) const RULES: &str = "rules:
  - { name: api, key: user, limit: 20/day }
  - { name: leased, key: user, limit: 10000/second }
  - { name: canary, key: user, limit: 10/second, on_store_error: deny }
  - { name: monthly, key: user, quota: 1000/month }
";

const FLOOD_BATCHES: usize = 500;
const FLOOD_BATCH_SIZE: usize = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Role {
    /// Floods from start to finish.
    Standing,
    /// Sends four times its limit, and is replaced.
    Greedy(u64),
    /// Sends exactly its limit, and is replaced.
    Modest(u64),
    /// Busy enough for leases, and far within its limit.
    Busy,
    /// New each time, and answered 503 while its node is not counting in the store.
    Canary(u64),
}

impl Role {
    /// Who sends the request with this number, and to which node.
    fn of(request: u64) -> (Self, usize) {
        let turn = request / 5;
        let role = match request % 5 {
            0 => Self::Standing,
            1 => Self::Greedy(turn / (4 * LIMIT)),
            2 => Self::Modest(turn / LIMIT),
            3 => Self::Busy,
            _ => Self::Canary(turn),
        };
        (role, turn as usize % NODES)
    }

    fn rule(self) -> &'static str {
        match self {
            Self::Busy => "leased",
            Self::Canary(_) => "canary",
            _ => "api",
        }
    }
}

struct Exchange {
    role: Role,
    status: u16,
    due: Instant,
    answered: Instant,
}

type Record = Arc<Mutex<Vec<Exchange>>>;

pub(super) struct Traffic<'a> {
    nodes: &'a [Tidegate; NODES],
    record: Record,
    stop: oneshot::Sender<()>,
    sender: JoinHandle<()>,
}

impl<'a> Traffic<'a> {
    pub(super) fn start(nodes: &'a [Tidegate; NODES], rate: u32, runtime: &Runtime) -> Self {
        let urls = nodes.each_ref().map(|node| node.check_url("/v1/check"));
        let (record, (stop, stopped)) = (Record::default(), oneshot::channel());
        let sender = runtime.spawn(send(urls, rate, Arc::clone(&record), stopped));
        Self { nodes, record, stop, sender }
    }

    /// Whether the standing client has had time to be refused by every node.
    pub(super) fn is_warm(&self) -> bool {
        let record = self.record.lock();
        record.iter().filter(|it| it.role == Role::Standing).count() as u64 >= 2 * LIMIT
    }

    /// Whether requests have been answered for `calm`, since `healed` and since the last 503.
    pub(super) fn is_calm(&self, healed: Instant, calm: Duration) -> bool {
        let record = self.record.lock();
        record.last().is_some_and(|last| last.due > last_trouble(&record, healed) + calm)
    }

    /// Has 50,000 new clients spend quota, and checks that the nodes stay ready meanwhile.
    pub(super) async fn flood(&self) {
        let client = Client::new();
        for (batch, node) in (0..FLOOD_BATCHES).zip(self.nodes.iter().cycle()) {
            let check = |index| json!({ "rule": "monthly", "client": format!("{batch}-{index}") });
            let checks: Vec<_> = (0..FLOOD_BATCH_SIZE).map(check).collect();
            let call = client.post(node.check_url("/v1/check/batch"));
            let reply = call.json(json!({ "checks": checks })).send().await;
            assert_eq!(reply.text().matches(r#""allowed":true"#).count(), FLOOD_BATCH_SIZE);
            assert_eq!(client.get(node.admin_url("/readyz")).send().await.status, 200);
        }
    }

    /// Waits for every answer, and sums them up.
    pub(super) async fn stop(self, healed: Instant) -> Outcome {
        drop(self.stop);
        self.sender.await.expect("every request is answered");
        let record = self.record.lock();
        let (mut outcome, mut admitted) = (Outcome::default(), HashMap::new());
        for &Exchange { role, status, .. } in record.iter() {
            match (role, status) {
                (_, 200) => *admitted.entry(role).or_insert(0_u64) += 1,
                (Role::Standing | Role::Greedy(_), 429) => {}
                (_, 429) => outcome.wrong_denials += 1,
                (Role::Canary(_), 503) => outcome.unavailable += 1,
                _ => panic!("{role:?} was answered {status}"),
            }
        }
        let excess = |is_counted: fn(&Role) -> bool| {
            let counts = admitted.iter().filter(|(role, _)| is_counted(role));
            counts.map(|(_, count)| count.saturating_sub(LIMIT)).max().unwrap_or(0)
        };
        let mut latencies: Vec<_> = record.iter().map(|it| it.answered - it.due).collect();
        latencies.sort();
        Outcome {
            requests: record.len(),
            standing_excess: excess(|role| *role == Role::Standing),
            worst_excess: excess(|role| matches!(role, Role::Greedy(_))),
            p99: latencies[latencies.len() * 99 / 100],
            longest: latencies[latencies.len() - 1],
            recovery: last_trouble(&record, healed) - healed,
            ..outcome
        }
    }
}

fn last_trouble(record: &[Exchange], healed: Instant) -> Instant {
    record.iter().filter(|it| it.status == 503).map(|it| it.answered).fold(healed, Instant::max)
}

/// Sends at a fixed rate, however slow the answers are.
async fn send(urls: [String; NODES], rate: u32, record: Record, mut stop: oneshot::Receiver<()>) {
    let (client, mut requests) = (Client::new(), JoinSet::new());
    let mut ticks = tokio::time::interval(Duration::from_secs(1) / rate);
    for number in 0.. {
        let due = tokio::select! {
            biased;
            _ = &mut stop => break,
            due = ticks.tick() => due.into_std(),
        };
        let (role, node) = Role::of(number);
        let question = json!({ "rule": role.rule(), "client": format!("{role:?}") });
        let (call, record) = (client.post(&urls[node]).json(question), Arc::clone(&record));
        requests.spawn(async move {
            let status = call.send().await.status;
            record.lock().push(Exchange { role, status, due, answered: Instant::now() });
        });
    }
    requests.join_all().await;
}
