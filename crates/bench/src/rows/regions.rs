//! What each scope costs: three limiters in this process, on stores 80 ms apart.

use std::ops::Range;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};
use futures_util::future::{join_all, try_join_all};
use tidegate::config::Config;
use tidegate::{Check, Limiter, Settings};
use tidegate_testkit::redis::Regions;
use tidegate_testkit::{FaultProxy, MOCK_THREADS};
use tokio::sync::watch;
use tokio::time::{interval, sleep, timeout};

use super::{Bench, Row};
use crate::machine::{on_server_cores, run_threads_when_idle, run_when_idle};
use crate::race::median;
use crate::report::{Finding, Target};

pub(super) const ROWS: &[Row] = &[
    Row { name: "regions-home", title: "Regions, `home`", run: |_| on_runtime(home()) },
    Row { name: "regions-latency", title: "Regions, `global`", run: latency },
    Row {
        name: "regions-partition",
        title: "Regions, partition",
        run: |it| on_runtime(partition(it)),
    },
    Row { name: "regions-traffic", title: "Regions, exchange", run: |it| on_runtime(traffic(it)) },
];

const SYNC_INTERVAL: Duration = Duration::from_millis(500);

const RULES: &str = "
rules:
  - { name: home, key: user, limit: 50000/second, scope: home }
  - { name: region, key: user, quota: 1000000/year }
  - { name: global, key: user, quota: 1000000/year, scope: global }
";

fn on_runtime<T>(row: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(row)
}

fn finding(what: &str, figure: f64, unit: &'static str, target: Target) -> Result<Vec<Finding>> {
    Ok(vec![Finding { what: what.into(), figure: Some(figure), unit, target }])
}

async fn start() -> Result<(Regions, Vec<Limiter>)> {
    let regions = on_server_cores(1, || Ok(Regions::start()))?;
    let nodes = try_join_all((0..3).map(|here| node(&regions, here))).await?;
    Ok((regions, nodes))
}

async fn node(regions: &Regions, here: usize) -> Result<Limiter> {
    let config = Config::parse(&(regions.file(here, &[0, 1, 2]) + RULES), "bench.yaml")?;
    let node = Limiter::new(Settings { data_dir: None, ..config.settings })?;
    ensure!(node.connected(Duration::from_secs(10)).await, "a store does not answer");
    Ok(node)
}

fn ask(node: &Limiter, rule: &str, client: u32, cost: u64) -> Result<Check> {
    Ok(node.check_rule(rule, client.to_string(), cost)?)
}

/// One key, at 2,000 requests a second in each region, from cold.
async fn home() -> Result<Vec<Finding>> {
    let (_regions, nodes) = start().await?;
    let (mut ticks, mut checks) = (interval(Duration::from_millis(1)), Vec::new());
    for _ in 0..10_000 {
        ticks.tick().await;
        for node in nodes.iter().chain(&nodes) {
            checks.push(ask(node, "home", 0, 1)?);
        }
    }
    let decisions = join_all(checks).await;
    ensure!(decisions.iter().all(|it| it.is_allowed() && !it.is_degraded()), "one was refused");
    let shares = nodes.iter().map(|node| node.stats().leased as f64 / 200.0);
    let least = shares.fold(f64::MAX, f64::min);
    finding("a hot key is decided locally", least, "%", Target::AtLeast(95.0))
}

/// Each region gets 1,000 requests a second from 1,000 clients. One is timed. It bears its whole part
/// of the exchange, in both directions, while the other two and the links stand for other machines:
/// they run only when a core has nothing else to do.
fn latency(bench: &Bench) -> Result<Vec<Finding>> {
    let regions = on_server_cores(1, || Ok(Regions::start()))?;
    regions.stores[1..].iter().try_for_each(|store| run_when_idle(store.process().id()))?;
    run_threads_when_idle(MOCK_THREADS)?;
    let (turn, mut turns) = watch::channel(["region"; 2]);
    let abroad = async {
        run_when_idle(rustix::thread::gettid().as_raw_pid().cast_unsigned())?;
        let nodes = try_join_all([1, 2].map(|here| node(&regions, here))).await?;
        while turns.changed().await.is_ok() {
            let rules = *turns.borrow_and_update();
            try_join_all(nodes.iter().map(|node| take_turn(node, rules))).await?;
        }
        Ok(())
    };
    let here = async {
        let (node, turn, mut rounds) = (node(&regions, 0).await?, turn, Vec::new());
        let time = async |rules| {
            sleep(2 * SYNC_INTERVAL).await;
            turn.send(rules)?;
            take_turn(&node, rules).await
        };
        for _ in 0..if bench.quick { 3 } else { 9 } {
            let [region, global] = time(["region", "global"]).await?.map(p99);
            let all_region = p99(time(["region"; 2]).await?.concat());
            let all_global = p99(time(["global"; 2]).await?.concat());
            rounds.push([[region, global], [all_region, all_global]]);
        }
        Ok(rounds)
    };
    let rounds = std::thread::scope(|scope| {
        let others = scope.spawn(|| on_runtime(abroad));
        let rounds = on_runtime(here);
        others.join().map_err(|_| anyhow!("the other regions failed"))?.and(rounds)
    })?;

    let comparisons = ["in the same traffic", "where nothing is exchanged"].into_iter().enumerate();
    let compare = |(nth, what)| {
        let of = |figure: fn([f64; 2]) -> f64| median(rounds.iter().map(|it| figure(it[nth])));
        let [region, global] = [of(|it| it[0]), of(|it| it[1])].map(Option::unwrap_or_default);
        println!("p99: {global:.0} µs under `global`, {region:.0} µs under `region` {what}.\n");
        let (what, figure) = (format!("p99 against `region` {what}"), of(|it| it[1] / it[0]));
        Finding { what, figure, unit: "×", target: Target::AtMost(1.2) }
    };
    Ok(comparisons.map(compare).collect())
}

/// Two seconds of decisions, each under one of `rules` at random, and how long each took.
async fn take_turn(node: &Limiter, rules: [&str; 2]) -> Result<[Vec<Duration>; 2]> {
    let (mut ticks, mut times) = (interval(Duration::from_millis(1)), [Vec::new(), Vec::new()]);
    for _ in 0..2_000 {
        ticks.tick().await;
        let (nth, began) = (fastrand::usize(..2), Instant::now());
        ensure!(ask(node, rules[nth], fastrand::u32(..1_000), 1)?.await.is_allowed());
        times[nth].push(began.elapsed());
    }
    Ok(times)
}

/// In microseconds.
fn p99(mut times: Vec<Duration>) -> f64 {
    crate::load::p99(&mut times).map_or(f64::NAN, |it| it.as_secs_f64() * 1e6)
}

/// 1,000 clients use a quota in every region while all links are cut.
async fn partition(bench: &Bench) -> Result<Vec<Finding>> {
    let (regions, nodes) = start().await?;
    let seconds = if bench.quick { 5 } else { 30 };
    regions.links.iter().for_each(FaultProxy::cut);
    let mut ticks = interval(Duration::from_secs(1));
    for _ in 0..seconds {
        try_join_all(nodes.iter().map(|node| charge(node, "global", 0..1_000))).await?;
        ticks.tick().await;
    }
    ticks.tick().await;
    regions.links.iter().for_each(FaultProxy::heal);
    let healed = Instant::now();
    until_exchanged(&nodes).await?;
    let intervals = healed.elapsed().div_duration_f64(SYNC_INTERVAL);
    for (node, client) in nodes.iter().flat_map(|node| (0..1_000).map(move |client| (node, client)))
    {
        let reading = ask(node, "global", client, 0)?.await.verdicts[0].reading;
        let used = reading.map(|reading| reading.limit - reading.remaining);
        ensure!(used == Some(3 * seconds), "a region counts {used:?} of {}", 3 * seconds);
    }
    finding("time until they agree", intervals, " intervals", Target::AtMost(3.0))
}

/// The bytes that 1,000 changed keys put on one link, as the keys stored grow.
async fn traffic(bench: &Bench) -> Result<Vec<Finding>> {
    let (regions, nodes) = start().await?;
    let (node, link, mut stored, mut bytes) = (&nodes[0], &regions.links[1], 0, Vec::new());
    let during_two_seconds = async |clients| -> Result<u64> {
        let before = link.bytes_sent();
        charge(node, "global", clients).await?;
        sleep(Duration::from_secs(2)).await;
        Ok(link.bytes_sent() - before)
    };
    for size in [10_000, if bench.quick { 100_000 } else { 1_000_000 }] {
        charge(node, "global", stored..size).await?;
        until_exchanged(&nodes).await?;
        let (idle, busy) = (during_two_seconds(0..0).await?, during_two_seconds(0..1_000).await?);
        println!("{size} keys stored, in 2 s: {idle} bytes at rest, {busy} with 1,000 changed.\n");
        bytes.push(busy as f64);
        stored = size;
    }
    finding("bytes, most keys against fewest", bytes[1] / bytes[0], "×", Target::AtMost(1.1))
}

async fn charge(node: &Limiter, rule: &str, clients: Range<u32>) -> Result<()> {
    for first in clients.clone().step_by(250) {
        let batch = (first..clients.end.min(first + 250)).map(|client| ask(node, rule, client, 1));
        let decisions = join_all(batch.collect::<Result<Vec<_>>>()?).await;
        ensure!(decisions.iter().all(|it| it.is_allowed() && !it.is_degraded()), "one was refused");
    }
    Ok(())
}

async fn until_exchanged(nodes: &[Limiter]) -> Result<()> {
    let exchanged = async {
        while nodes.iter().flat_map(|node| node.stats().stores).any(|store| store.backlog > 0) {
            sleep(Duration::from_millis(20)).await;
        }
    };
    Ok(timeout(Duration::from_secs(120), exchanged).await?)
}
