//! Draws a scenario from a seed.

use fastrand::Rng;
use tidegate::Algorithm;
use tidegate::rules::{OnStoreError, Scope};

use super::{
    Client, Fault, Fleet, Kind, Policy, RECOVERY, Rhythm, Routing, Scenario, Shard, Trouble,
};
use crate::time::{DAY, MIDNIGHT, MILLISECOND, Micros, SECOND, Span};

impl Scenario {
    /// The scenario of `seed`.
    pub fn random(seed: u64) -> Self {
        let rng = &mut Rng::with_seed(seed);
        let fleet = fleet(rng);
        // Only a long run outlasts a slot's lifetime, and only a small fleet can afford one.
        let length = pick(rng, [5, 5, 7, 9, if fleet.nodes <= 5 { 30 } else { 5 }]) * SECOND;
        let start = MIDNIGHT - rng.u64(1..length);
        let span = Span::new(start, start + length);

        let (count, requests) = (pick(rng, [1, 1, 2, 3]), pick(rng, [200, 600, 1200, 3000]));
        let interval = length * count / requests;
        let clients: Vec<_> = (0..count).map(|_| client(rng, interval, length)).collect();
        let count = pick(rng, [1, 1, 1, 2, 2, 3]);
        let mut policies: Vec<_> =
            (0..count).map(|_| policy(rng, fleet, &clients, length)).collect();
        let faults = faults(rng, fleet, span);
        if !faults.iter().any(|fault| fault.what == Trouble::Reloaded) {
            policies.iter_mut().for_each(|policy| policy.resized = policy.size);
        }
        Self { seed, span, fleet, policies, clients, faults }
    }
}

fn pick<T, const N: usize>(rng: &mut Rng, choices: [T; N]) -> T {
    rng.choice(choices).expect("there is a choice")
}

fn fleet(rng: &mut Rng) -> Fleet {
    let any = rng.usize(6..50);
    let nodes = pick(rng, [1, 2, 2, 3, 3, 3, 5, 5, 8, any, 50]);
    if nodes == 1 && rng.bool() {
        return Fleet { nodes, regions: 1, shards: 0, latency: 0 };
    }
    let regions = if nodes >= 3 { pick(rng, [1, 1, 3]) } else { 1 };
    let latency = pick(rng, [100, 500, 2 * MILLISECOND, 15 * MILLISECOND]);
    Fleet { nodes, regions, shards: pick(rng, [1, if regions == 1 { 3 } else { 1 }, 2]), latency }
}

fn client(rng: &mut Rng, interval: Micros, length: Micros) -> Client {
    let (burst, stay) = (rng.u64(5..100), rng.u64(50..1500) * MILLISECOND);
    Client {
        rhythm: pick(
            rng,
            [Rhythm::Steady, Rhythm::Steady, Rhythm::Bursty(burst), Rhythm::Sequential],
        ),
        routing: pick(
            rng,
            [Routing::Random, Routing::Sticky, Routing::Moving(stay), Routing::Skewed],
        ),
        interval,
        max_cost: pick(rng, [1, 1, 1, 3, 20]),
        max_work: pick(rng, [interval, interval, 20 * interval, length / 2]),
    }
}

/// A policy that the clients load to anything from a third of its limit to forty times it.
fn policy(rng: &mut Rng, fleet: Fleet, clients: &[Client], length: Micros) -> Policy {
    let (algorithm, bucket) = (pick(rng, Algorithm::ALL), Algorithm::TokenBucket);
    let [rate, bucket] = [algorithm, bucket].map(Kind::Rate);
    let kind = pick(rng, [rate, rate, rate, rate, bucket, Kind::DailyQuota, Kind::Concurrent]);
    let is_keyed = rng.u8(..3) > 0;
    let load_percent = pick(rng, [30, 70, 95, 110, 200, 200, 1000, 4000]);
    let sharing = if is_keyed { &clients[..1] } else { clients };
    let allowance = |during: Micros| {
        let units = sharing.iter().map(|it| during * (it.max_cost + 1) * 50 / it.interval);
        (units.sum::<u64>() / load_percent).max(1)
    };

    let window = pick(rng, [200 * MILLISECOND, SECOND, SECOND, 3 * SECOND, 60 * SECOND]);
    let mut policy = Policy { kind, is_keyed, ..Policy::bucket(allowance(window), window) };
    policy.size = match kind {
        Kind::Rate(Algorithm::TokenBucket) => {
            allowance(pick(rng, [SECOND / 200, SECOND / 10, SECOND, SECOND, length / 2]))
        }
        Kind::Rate(Algorithm::LeakyBucket) => policy.limit,
        Kind::Rate(_) => allowance(window.min(length / 2)),
        Kind::DailyQuota => allowance(length / 2),
        Kind::Concurrent => pick(rng, [1, 2, 5, 20]),
    };
    policy.resized = match kind {
        Kind::Rate(Algorithm::LeakyBucket) => policy.size,
        _ => (policy.size * pick(rng, [1, 2, 2, 4]) / 2).max(1),
    };
    policy.tolerance = match kind {
        Kind::Rate(Algorithm::SlidingLog) | Kind::Concurrent => 0,
        _ => pick(rng, [0, 5, 5, 20, 50]),
    };
    if kind == Kind::DailyQuota {
        policy.window = DAY;
    }
    if policy.is_bucket() {
        let delays = kind != bucket || rng.u8(..6) == 0;
        policy.max_delay = if delays { rng.u64(1..500) * MILLISECOND } else { 0 };
    }
    policy.settles = kind != Kind::Concurrent && rng.u8(..5) == 0;
    policy.on_store_error = {
        use OnStoreError::{Allow, Deny, Local, Share};
        pick(rng, [Local, Local, Share, Share, Allow, Deny])
    };
    if fleet.regions > 1 && kind != Kind::Concurrent {
        use Scope::{Global, Home, Region};
        policy.scope = pick(rng, [Region, Home, Home, Global, Global]);
    }
    policy
}

/// Faults that end in time for the run to demand recovery.
fn faults(rng: &mut Rng, fleet: Fleet, run: Span) -> Vec<Fault> {
    let healed = run.to - RECOVERY - SECOND / 2;
    let mut faults: Vec<Fault> = Vec::new();
    let only_clocks = rng.u8(..8) == 0;
    for _ in 0..pick(rng, [0, 0, 1, 2, 3, 6]) {
        let what = trouble(rng, fleet, only_clocks);
        let from = rng.u64(run.from..healed);
        let longest = match what {
            Trouble::Emptied(_) | Trouble::Skewed(..) | Trouble::Stepped(..) => 0,
            Trouble::Reloaded => SECOND / 5,
            _ => pick(rng, [SECOND / 10, SECOND, 4 * SECOND, run.length() / 2]),
        };
        let span = match what {
            Trouble::Restarted(_) => Span::at(from.min(healed - SECOND)).widened(0, SECOND),
            _ => Span::new(from, healed.min(from + rng.u64(0..=longest))),
        };
        if !faults.iter().any(|earlier| clash(earlier.what, what)) {
            faults.push(Fault { span, what });
        }
    }
    faults
}

fn trouble(rng: &mut Rng, fleet: Fleet, only_clocks: bool) -> Trouble {
    let error = pick(rng, [SECOND, 10 * SECOND, 3600 * SECOND, 2 * DAY]).cast_signed();
    let (node, error) = (rng.usize(..fleet.nodes), rng.i64(-error..error));
    if fleet.shards == 0 {
        return Trouble::Reloaded;
    }
    let shard = Shard { region: rng.usize(..fleet.regions), index: rng.usize(..fleet.shards) };
    match rng.u8(..if only_clocks { 2 } else { 14 }) {
        0 => Trouble::Skewed(node, error),
        1 => Trouble::Stepped(node, error),
        2 => Trouble::Frozen(shard),
        3 => Trouble::Down(shard),
        4 | 5 => Trouble::Flaky(shard, pick(rng, [2, 10, 30, 50])),
        6 => Trouble::Emptied(shard),
        7 => Trouble::Paused(node),
        8 => Trouble::Crashed(node),
        9 => Trouble::Restarted(node),
        10 => Trouble::Reloaded,
        11 | 12 if fleet.regions > 1 => Trouble::Severed(shard.region),
        _ => Trouble::Isolated(node),
    }
}

/// A run has one reload and one loss of state at most, and stops each node once at most.
fn clash(a: Trouble, b: Trouble) -> bool {
    use Trouble::{Crashed, Emptied, Paused, Reloaded, Restarted};
    match (a, b) {
        (Reloaded, Reloaded) | (Emptied(_), Emptied(_)) => true,
        (Paused(a) | Crashed(a) | Restarted(a), Paused(b) | Crashed(b) | Restarted(b)) => a == b,
        _ => false,
    }
}
