//! Bytes per key: what memory grows by as new clients arrive.

use std::time::Duration;

use anyhow::{Result, ensure};

use super::{Bench, Row};
use crate::load::script::Calls;
use crate::load::{Keys, Schedule};
use crate::machine::resident_bytes;
use crate::race::{Runner, Traffic};
use crate::report::{Finding, Table, Target, number};
use crate::servers::Contender;
use crate::servers::peers::Peer;
use crate::servers::tidegate::{BATCH_SIZE, Interface, Store};

const MILLION: u64 = 1_000_000;

pub(super) const ROWS: &[Row] = &[
    Row {
        name: "memory-embedded",
        title: "Bytes per key, embedded",
        run: |bench| run(bench, Store::Embedded, Peer::NginxCheck, 64.0),
    },
    Row {
        name: "memory-redis",
        title: "Bytes per key in Redis",
        run: |bench| run(bench, Store::Redis, Peer::HashScript(Calls::Pipelined), 120.0),
    },
];

fn run(bench: &Bench, store: Store, peer: Peer, most_bytes: f64) -> Result<Vec<Finding>> {
    let sizes: &[u64] = if bench.quick { &[MILLION] } else { &[MILLION, 10 * MILLION] };
    let line = |name: &str, keys: u64, bytes| [name.to_owned(), number(keys as f64), number(bytes)];

    let ours = bytes_per_key(&bench.tidegate(Interface::Batch, store), BATCH_SIZE as u64, sizes)?;
    let mut lines: Vec<_> =
        ours.iter().map(|&(keys, bytes)| line("Tidegate", keys, bytes)).collect();
    if !bench.quick {
        lines.extend(
            bytes_per_key(&peer, 1, &[MILLION])?
                .into_iter()
                .map(|(keys, bytes)| line(&peer.name(), keys, bytes)),
        );
    }
    println!("{}", Table::new(["", "Keys", "Bytes per key"], lines));

    let finding = |(keys, bytes)| Finding {
        what: format!("{} million keys", keys / MILLION),
        figure: Some(bytes),
        unit: " bytes",
        target: Target::AtMost(most_bytes),
    };
    Ok(ours.into_iter().map(finding).collect())
}

/// Fills one deployment to each of `sizes` in turn. Empty if the contender is absent.
pub(super) fn bytes_per_key(
    contender: &dyn Contender,
    keys_per_request: u64,
    sizes: &[u64],
) -> Result<Vec<(u64, f64)>> {
    let traffic = Traffic::new(Keys::ever_new(), (256 / keys_per_request as usize).max(8));
    let mut runner = match Runner::start(contender, &traffic)? {
        Ok(runner) => runner,
        Err(absent) => {
            println!("{} is left out: {absent}.\n", contender.name());
            return Ok(Vec::new());
        }
    };
    runner.warm_up(Duration::ZERO)?;
    let (empty, mut keys, mut figures) = (memory(&runner, 0)?, 0, Vec::new());
    for &size in sizes {
        keys += runner.drive(&Schedule::counting((size - keys) / keys_per_request))?.decisions();
        figures.push((keys, (memory(&runner, keys)? - empty) as f64 / keys as f64));
    }
    runner.audit()?;
    Ok(figures)
}

/// Redis's `used_memory`, or else the server's resident set, once it is known to hold all its `keys`.
pub(super) fn memory(runner: &Runner, keys: u64) -> Result<u64> {
    let parts = &runner.deployment.parts;
    let (held, bytes) = match (parts.redis(), parts.admin) {
        (Some(redis), _) => (redis.run("DBSIZE"), redis.info("used_memory")),
        (None, Some(admin)) => (
            crate::metrics::Metrics::scrape(admin)?.sum("tidegate_keys")?,
            resident_bytes(parts.processes[0].1)?,
        ),
        (None, None) => (keys, resident_bytes(parts.processes[0].1)?),
    };
    ensure!(held >= keys, "{} holds only {held} of {keys} keys", runner.name);
    Ok(bytes)
}
