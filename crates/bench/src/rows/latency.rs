//! The latency that the gateway adds, at a fixed rate.

use std::time::Duration;

use anyhow::{Context, Result};

use super::{Bench, Row};
use crate::load::http::Http;
use crate::load::responder::Responder;
use crate::load::{Driver, Keys, Schedule};
use crate::race::{Runner, Traffic, median};
use crate::report::{Finding, Table, Target, number};
use crate::servers::tidegate::{Interface, Store};

const CONNECTIONS: usize = 64;

pub(super) const ROWS: &[Row] = &[
    Row {
        name: "latency-embedded",
        title: "Added p99 at half of saturation: gateway, embedded, 10,000 keys",
        run: |bench| run(bench, Store::Embedded, Keys::Uniform(10_000), Some(0.5)),
    },
    Row {
        name: "latency-redis",
        title: "Added p99 at half of saturation: gateway, Redis, 100,000 cold keys",
        run: |bench| run(bench, Store::Redis, Keys::Uniform(100_000), Some(2.0)),
    },
    Row {
        name: "latency-growing",
        title: "Added p99 at half of saturation: gateway, embedded, ever-new keys",
        run: |bench| run(bench, Store::Embedded, Keys::ever_new(), None),
    },
];

fn run(
    bench: &Bench,
    store: Store,
    keys: Keys,
    most_milliseconds: Option<f64>,
) -> Result<Vec<Finding>> {
    let pace = bench.pace();
    let traffic = Traffic::new(keys, CONNECTIONS);
    let mut gateway = Runner::start(&bench.tidegate(Interface::Gateway, store), &traffic)??;
    gateway.warm_up(pace.warm_up)?;
    let rate = gateway.measure(&Schedule::lasting(Duration::from_secs(1)))?.per_second / 2.0;

    let upstream = Responder::start()?;
    let mut direct = Http::api_call(upstream.address);
    direct.connect(CONNECTIONS)?;

    let (mut through, mut straight) = (Vec::new(), Vec::new());
    for _ in 0..pace.rounds {
        through.push(gateway.drive(&Schedule::lasting(2 * pace.turn).at_rate(rate))?);
        straight
            .push(direct.drive(&traffic.keys, &Schedule::lasting(pace.turn / 2).at_rate(rate))?);
    }
    gateway.audit()?;

    let mut lines = Vec::new();
    let [through, straight] =
        [("Through Tidegate", through), ("Straight to the upstream", straight)].map(
            |(name, mut turns)| {
                let milliseconds = |latency: Duration| latency.as_secs_f64() * 1e3;
                let p99 = median(turns.iter_mut().filter_map(|turn| turn.p99()).map(milliseconds))?;
                let all =
                    || turns.iter().flat_map(|turn| &turn.latencies).copied().map(milliseconds);
                lines.push([
                    name.to_owned(),
                    number(rate),
                    number(median(all())?),
                    number(p99),
                    number(all().fold(0.0, f64::max)),
                ]);
                Some(p99)
            },
        );
    println!("{}", Table::new(["", "Per second", "p50 ms", "p99 ms", "Longest ms"], lines));

    let added = through
        .zip(straight)
        .map(|(through, straight)| through - straight)
        .context("no request was sent")?;
    let finding = |most| Finding {
        what: String::new(),
        figure: Some(added),
        unit: " ms",
        target: Target::AtMost(most),
    };
    Ok(most_milliseconds.map(finding).into_iter().collect())
}
