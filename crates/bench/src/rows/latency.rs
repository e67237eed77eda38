//! The latency that the gateway adds, at a fixed rate.

use std::time::Duration;

use anyhow::{Context, Result};

use super::{Bench, Row};
use crate::load::http::Http;
use crate::load::responder::Responder;
use crate::load::{Driver, Keys, Schedule, Tally};
use crate::race::{Runner, Traffic, median};
use crate::report::{Finding, Table, Target, number};
use crate::servers::peers::Peer;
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

    // Whatever else runs on the machine shows in nginx's figures too.
    let mut nginx = Runner::start(&Peer::NginxGateway, &traffic)?.ok();
    nginx.iter_mut().try_for_each(|nginx| nginx.warm_up(pace.turn / 2))?;
    let upstream = Responder::start()?;
    let mut direct = Http::api_call(upstream.address);
    direct.connect(CONNECTIONS)?;

    let [mut through, mut beside, mut straight] = [const { Vec::new() }; 3];
    let turn = || Schedule::lasting(pace.turn).at_rate(rate);
    for _ in 0..pace.rounds {
        through.push(gateway.drive(&turn())?);
        beside.extend(nginx.as_mut().map(|nginx| nginx.drive(&turn())).transpose()?);
        straight.push(direct.drive(&traffic.keys, &turn())?);
    }
    gateway.audit()?;

    let [through, beside, straight] = [through, beside, straight].map(percentiles);
    let line = |(name, figures): (&str, Option<[f64; 3]>)| {
        let [p50, p99, longest] = figures?.map(number);
        Some([name.to_owned(), number(rate), p50, p99, longest])
    };
    let lines = [
        ("Through Tidegate", through),
        ("Through nginx limit_req", beside),
        ("Straight to the upstream", straight),
    ];
    let headings = ["", "Per second", "p50 ms", "p99 ms", "Longest ms"];
    println!("{}", Table::new(headings, lines.into_iter().filter_map(line)));

    let ([_, through, _], [_, straight, _]) =
        through.zip(straight).context("no request was sent")?;
    let finding = |most| Finding {
        what: String::new(),
        figure: Some(through - straight),
        unit: " ms",
        target: Target::AtMost(most),
    };
    Ok(most_milliseconds.map(finding).into_iter().collect())
}

/// In milliseconds: the median, the typical turn's p99, and the longest.
fn percentiles(mut turns: Vec<Tally>) -> Option<[f64; 3]> {
    let milliseconds = |latency: Duration| latency.as_secs_f64() * 1e3;
    let p99 = median(turns.iter_mut().filter_map(Tally::p99).map(milliseconds))?;
    let all = || turns.iter().flat_map(|turn| &turn.latencies).copied().map(milliseconds);
    Some([median(all())?, p99, all().fold(0.0, f64::max)])
}
