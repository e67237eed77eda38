//! The tools that show what a limit does: replay, the dashboard, and the algorithms side by side.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;
use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use tempfile::TempDir;
use tidegate::Algorithm;
use tidegate_testkit::Client;

use super::memory::{bytes_per_key, memory};
use super::{Bench, Row};
use crate::load::{Keys, Schedule, block_on};
use crate::machine::{CpuTimer, on_server_cores, resident_bytes};
use crate::race::{Runner, Traffic, median};
use crate::report::{Finding, Table, Target, number};
use crate::servers::tidegate::{BATCH_SIZE, Interface, Store, Tidegate};

pub(super) const ROWS: &[Row] = &[
    Row { name: "replay", title: "Replay, Combined format", run: replay },
    Row { name: "dashboard", title: "An open dashboard", run: dashboard },
    Row { name: "algorithms-memory", title: "Bytes per key by algorithm", run: algorithms },
];

fn replay(bench: &Bench) -> Result<Vec<Finding>> {
    let folder = TempDir::new()?;
    let rules = "rules: [{ name: per-address, key: ip, limit: 60/minute }]";
    fs::write(folder.path().join("tidegate.yaml"), rules)?;
    let (mut lines, mut findings) = (Vec::new(), Vec::new());
    for count in [500_000, 5_000_000] {
        write_log(&folder.path().join("access.log"), count)?;
        let runs =
            (0..3).map(|_| time_replay(bench, folder.path(), count)).collect::<Result<Vec<_>>>()?;
        let speed =
            median(runs.iter().map(|(seconds, _)| count as f64 / seconds)).unwrap_or_default();
        let megabytes =
            median(runs.iter().map(|(_, bytes)| *bytes as f64 / 1e6)).unwrap_or_default();
        lines.push([count as f64, speed, megabytes].map(number));
        let (what, target) = (format!("{} lines", number(count as f64)), Target::AtLeast(1.0));
        findings.push(Finding {
            what,
            figure: Some(speed / 1e6),
            unit: "M lines a second",
            target,
        });
    }
    println!("{}", Table::new(["Lines", "Per second", "Peak MB"], lines));
    Ok(findings)
}

/// A thousand requests a second, some a second late. A fifth are from 100 heavy clients; the rest
/// are from 20,000 at a time, one of which is replaced every ten lines.
fn write_log(path: &Path, lines: u32) -> Result<()> {
    let (mut log, mut random) = (BufWriter::new(File::create(path)?), fastrand::Rng::with_seed(1));
    for line in 0..lines {
        let client =
            if line % 5 == 0 { random.u32(..100) } else { 100 + line / 10 + random.u32(..20_000) };
        let second = line / 1_000 + u32::from(random.u8(..50) > 0);
        writeln!(
            log,
            "{} - - [12/May/2024:{:02}:{:02}:{:02} +0000] \"GET /v1/items/{}?page=2 HTTP/1.1\" 200 {} \
             \"https://shop.example/cart\" \"Mozilla/5.0 (X11; Linux x86_64; rv:126.0) Gecko/20100101 Firefox/126.0\"",
            std::net::Ipv4Addr::from_bits(10 << 24 | client),
            second / 3_600,
            second / 60 % 60,
            second % 60,
            random.u32(..100_000),
            random.u16(..),
        )?;
    }
    Ok(log.into_inner()?.sync_all()?)
}

/// The seconds from start to exit on one core, and the most memory seen.
fn time_replay(bench: &Bench, folder: &Path, lines: u32) -> Result<(f64, u64)> {
    let mut command = Command::new(&bench.binary);
    command.args(["replay", "--json", "access.log"]).current_dir(folder);
    command.stdout(File::create(folder.join("report.json"))?);
    let (start, mut peak) = (Instant::now(), 0);
    let mut child = on_server_cores(1, || Ok(command.spawn()?))?;
    while child.try_wait()?.is_none() {
        peak = peak.max(resident_bytes(child.id()).unwrap_or(0));
        sleep(Duration::from_millis(2));
    }
    let seconds = start.elapsed().as_secs_f64();
    let report: Value = serde_json::from_slice(&fs::read(folder.join("report.json"))?)?;
    ensure!(report["requests"] == lines && report["denied"] != 0, "replay misread its log");
    Ok((seconds, peak))
}

/// The page refreshes once a second, so the CPU time of a refresh is its share of a core. A race
/// could not tell so small a share from noise.
fn dashboard(bench: &Bench) -> Result<Vec<Finding>> {
    const REFRESHES: u32 = 200;
    // As many rules as the page lists. The shadow ones refuse everybody, and so fill their ranking.
    let shadow =
        |n| format!("  - {{ name: shadow-{n}, key: user, limit: 0/minute, shadow: true }}\n");
    let node = Tidegate {
        more: (0..49).map(shadow).collect(),
        ..bench.tidegate(Interface::Grpc, Store::Embedded)
    };
    let mut runner = Runner::start(&node, &Traffic::new(Keys::Uniform(100_000), 64))??;
    runner.warm_up(Duration::from_secs(if bench.quick { 2 } else { 10 }))?;

    let parts = &runner.deployment.parts;
    let (client, admin) = (Client::new(), parts.admin.context("no admin listener")?);
    let timer = CpuTimer::start(parts.processes[0].1)?;
    for _ in 0..REFRESHES {
        let reply = block_on(client.get(format!("http://{admin}/v1/dashboard?step=5")).send());
        ensure!(reply.json()["top"]["shadow_refused"][0].is_object(), "the rankings are empty");
    }
    let each = (timer.elapsed()? / REFRESHES).as_secs_f64();
    println!("A refresh takes {} ms of CPU.\n", number(each * 1e3));
    let what = "share of one core".to_owned();
    Ok(vec![Finding { what, figure: Some(each * 100.0), unit: "%", target: Target::AtMost(3.0) }])
}

fn algorithms(bench: &Bench) -> Result<Vec<Finding>> {
    const CLIENTS: u64 = 250_000;
    let using = |algorithm: Algorithm, store| Tidegate {
        refuses_at_the_limit: algorithm != Algorithm::LeakyBucket,
        ..bench
            .tidegate(Interface::Batch, store)
            .with_rule(&format!("limit: $rate, tolerance: 0, algorithm: {}", algorithm.name()))
    };
    let mut lines = Vec::new();
    for algorithm in Algorithm::ALL {
        let [embedded, redis] = [Store::Embedded, Store::Redis]
            .map(|store| bytes_per_key(&using(algorithm, store), BATCH_SIZE as u64, &[CLIENTS]));
        lines.push([algorithm.name().to_owned(), number(embedded?[0].1), number(redis?[0].1)]);
    }
    let [embedded, redis] = [Store::Embedded, Store::Redis]
        .map(|store| bytes_per_busy_key(&using(Algorithm::SlidingLog, store)));
    lines.push(["sliding_log, 100 requests held".to_owned(), number(embedded?), number(redis?)]);
    println!("{}", Table::new(["", "Embedded", "Redis"], lines));
    Ok(Vec::new())
}

fn bytes_per_busy_key(node: &Tidegate) -> Result<f64> {
    const CLIENTS: u64 = 10_000;
    let mut runner = Runner::start(node, &Traffic::new(Keys::Uniform(CLIENTS), 8))??;
    runner.warm_up(Duration::ZERO)?;
    let empty = memory(&runner, 0)?;
    runner.drive(&Schedule::counting(100 * CLIENTS / BATCH_SIZE as u64))?;
    Ok((memory(&runner, CLIENTS)? - empty) as f64 / CLIENTS as f64)
}
