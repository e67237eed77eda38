//! A long, modest run that shows whether anything grows.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use tidegate_testkit::redis::Redis;
use tidegate_testkit::{FaultProxy, Tidegate};

use crate::load::http::Http;
use crate::load::responder::Responder;
use crate::load::{Driver, Keys, Schedule, block_on};
use crate::machine::{open_files, resident_bytes};
use crate::metrics::Metrics;
use crate::report::{Table, number};

const CONNECTIONS: usize = 16;
const SECONDS_BETWEEN_RELOADS: u64 = 5;
const SECONDS_BETWEEN_FAULTS: u64 = 20;
const SECONDS_OF_FAULT: u64 = 4;
const FAULTS: [fn(&FaultProxy); 3] =
    [FaultProxy::cut, FaultProxy::black_hole, FaultProxy::drop_replies];

/// The run is judged in thirds: one to warm up, one for reference, and one that may peak this much higher.
const GROWTH_ALLOWED: f64 = 1.1;

const GAUGES: [&str; 7] = [
    "Embedded node, MB",
    "its open files",
    "its tasks",
    "Node on Redis, MB",
    "its open files",
    "its tasks",
    "Redis, MB",
];

#[derive(clap::Args)]
pub(crate) struct Args {
    /// How long to run
    #[arg(long, default_value_t = 15, value_parser = clap::value_parser!(u64).range(3..=1440))]
    minutes: u64,

    /// Requests a second to each of the two nodes
    #[arg(long, default_value_t = 500)]
    rate: u64,
}

struct Node {
    server: Tidegate,
    settings: String,
    driver: Http,
}

impl Node {
    fn start(binary: &Path, settings: String) -> Self {
        let server = Tidegate::start(binary, &rules_file(&settings, 0));
        Self { driver: Http::api_call(server.proxy), server, settings }
    }

    fn gauges(&self) -> Result<[f64; 3]> {
        let pid = self.server.process.id();
        let tasks = Metrics::scrape(self.server.admin)?.sum("tidegate_tasks")?;
        Ok([resident_bytes(pid)? as f64 / 1e6, open_files(pid)? as f64, tasks as f64])
    }
}

/// A slot that leaked would show as refusals under `in-flight`, which all clients share.
fn rules_file(settings: &str, version: u64) -> String {
    let limit = 10 + version % 7;
    format!(
        "{settings}rules:
  - {{ name: bucket, key: header.x-api-key, limit: {limit}/30s }}
  - {{ name: log, key: header.x-api-key, limit: {limit}/10s, algorithm: sliding_log }}
  - {{ name: renamed-{version}, key: header.x-api-key, limit: 10/10s, algorithm: sliding_window }}
  - {{ name: leased, limit: 1000000/second }}
  - {{ name: in-flight, concurrent: 1000 }}
"
    )
}

pub(crate) fn run(args: &Args, binary: &Path) -> Result<()> {
    let (redis, upstream) = (Redis::start(), Responder::start()?);
    let link = FaultProxy::start(redis.address());
    let settings = format!("upstream: http://{}\n", upstream.address);
    let on_redis = format!("{settings}store: redis://{}\n", link.address());
    let mut nodes = [Node::start(binary, settings), Node::start(binary, on_redis)];

    let (keys, start) = (Keys::ever_new(), Instant::now());
    let (mut requests, mut readings) = (0, Vec::new());
    for second in 0..args.minutes * 60 {
        match second % SECONDS_BETWEEN_FAULTS {
            0 => FAULTS[(second / SECONDS_BETWEEN_FAULTS) as usize % FAULTS.len()](&link),
            SECONDS_OF_FAULT => link.heal(),
            _ => {}
        }
        for node in &mut nodes {
            if second % SECONDS_BETWEEN_RELOADS == 0 {
                node.server.rewrite(&rules_file(&node.settings, second));
                node.driver.connect(CONNECTIONS)?;
            }
            let tally = node.driver.drive(&keys, &Schedule::counting(args.rate))?;
            ensure!(
                tally.refused == 0,
                "{} new clients were refused after {second} s",
                tally.refused
            );
            requests += tally.allowed;
        }
        block_on(async {
            tokio::time::sleep_until((start + Duration::from_secs(second + 1)).into()).await
        });

        let redis_mb = redis.info::<f64>("used_memory") / 1e6;
        readings.push([&nodes[0].gauges()?[..], &nodes[1].gauges()?, &[redis_mb]].concat());
        if (second + 1) % 60 == 0 {
            eprintln!("minute {} of {}", (second + 1) / 60, args.minutes);
        }
    }

    let fallbacks = Metrics::scrape(nodes[1].server.admin)?.fallback_decisions()?;
    println!(
        "{requests} requests, each from a new client, all answered 200; {fallbacks} verdicts without Redis.\n"
    );
    ensure!(fallbacks > 0, "the faults never reached the node");
    judge(&readings)
}

fn judge(readings: &[Vec<f64>]) -> Result<()> {
    let third = readings.len() / 3;
    let peaks: [[f64; 3]; GAUGES.len()] = std::array::from_fn(|gauge| {
        [0, 1, 2].map(|nth| {
            readings[nth * third..][..third]
                .iter()
                .map(|reading| reading[gauge])
                .fold(0.0, f64::max)
        })
    });
    let lines = GAUGES
        .iter()
        .zip(peaks)
        .map(|(name, [a, b, c])| [name.to_string(), number(a), number(b), number(c)]);
    println!("{}", Table::new(["Peak", "First third", "Second", "Last"], lines));
    for (name, [_, reference, last]) in GAUGES.iter().zip(peaks) {
        ensure!(last <= reference * GROWTH_ALLOWED, "\"{name}\" is still growing");
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn warming_up_passes_and_steady_growth_fails() {
        let readings = |at: fn(f64) -> f64| {
            (0..90).map(|second| vec![at(second.into()); GAUGES.len()]).collect::<Vec<_>>()
        };
        assert!(judge(&readings(|second| 10.0 + second.min(30.0))).is_ok());
        assert!(judge(&readings(|second| 100.0 + second)).is_err());
    }
}
