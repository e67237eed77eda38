//! Tidegate against itself: what each feature, and each kind of traffic, costs.

use anyhow::Result;

use super::{Bench, Row};
use crate::load::Keys::{Uniform, Zipf};
use crate::race::Traffic;
use crate::report::Finding;
use crate::servers::tidegate::Interface::{Batch, Check, Gateway, Grpc};
use crate::servers::tidegate::Store::{self, Cluster, Embedded, Redis};
use crate::servers::tidegate::{Interface, Tidegate};

pub(super) const ROWS: &[Row] = &[
    Row { name: "scale", title: "Gateway, embedded, 10,000 keys", run: scale },
    Row {
        name: "traffic-embedded",
        title: "Batches by traffic, embedded",
        run: |bench| traffic(bench, Batch, Embedded),
    },
    Row {
        name: "traffic-redis",
        title: "HTTP check by traffic, one Redis",
        run: |bench| traffic(bench, Check, Redis),
    },
    Row {
        name: "traffic-cluster",
        title: "HTTP check by traffic, a cluster of three shards",
        run: |bench| traffic(bench, Check, Cluster),
    },
    Row {
        name: "algorithms-embedded",
        title: "Batches by algorithm, embedded, 10,000 keys",
        run: |bench| algorithms(bench, Batch, Embedded),
    },
    Row {
        name: "algorithms-redis",
        title: "HTTP check by algorithm, Redis, `tolerance: 0`, 10,000 keys",
        run: |bench| algorithms(bench, Check, Redis),
    },
    Row {
        name: "interfaces",
        title: "Each interface with a million Zipf keys of 512 bytes, embedded",
        run: interfaces,
    },
    Row {
        name: "features-embedded",
        title: "Gateway by feature, embedded, 10,000 keys",
        run: |bench| features(bench, Embedded),
    },
    Row {
        name: "features-redis",
        title: "Gateway by feature, Redis, 10,000 keys",
        run: |bench| features(bench, Redis),
    },
    Row {
        name: "connections",
        title: "Gateway by connections, embedded, 10,000 keys",
        run: connections,
    },
];

fn usual_traffic() -> Traffic {
    Traffic::new(Uniform(10_000), 64)
}

fn scale(bench: &Bench) -> Result<Vec<Finding>> {
    let base = bench.tidegate(Gateway, Embedded);
    let rule = |n| {
        format!(
            "  - {{ name: r{n}, match: {{ path: /v1/service-{n}/** }}, key: header.x-api-key, limit: $rate }}\n"
        )
    };
    let many_rules = Tidegate { more: (1..1000).map(rule).collect(), ..base.clone() };
    let many_records = Tidegate { records: 1_000_000, refuses_at_the_limit: false, ..base.clone() };
    bench
        .vary(base.named("one rule, no records"), usual_traffic())
        .with_target(many_rules.named("1,000 rules"), 0.8)
        .with_target(
            many_records
                .with_rule("limit: 1/minute, tiers: { pro: $rate }")
                .named("a million client records"),
            0.8,
        )
        .run()
}

fn traffic(bench: &Bench, interface: Interface, store: Store) -> Result<Vec<Finding>> {
    let named = |name| bench.tidegate(interface, store).named(name);
    bench
        .vary(named("100,000 keys, uniform"), Traffic::new(Uniform(100_000), 256))
        .with(Tidegate { key_padding: 499, ..named("the same, 512 bytes each") })
        .with_traffic(named("10 million keys, uniform"), Traffic::new(Uniform(10_000_000), 256))
        .with_traffic(named("a million keys, Zipf"), Traffic::new(Zipf(1_000_000), 256))
        .with_traffic(named("one key"), Traffic::new(Uniform(1), 256))
        .run()
}

/// Each is followed by itself under traffic that nothing was tuned to.
fn interfaces(bench: &Bench) -> Result<Vec<Finding>> {
    for (name, interface) in [("HTTP check", Check), ("Envoy gRPC", Grpc), ("Gateway", Gateway)] {
        let node = bench.tidegate(interface, Embedded);
        let zipf = || Traffic::new(Zipf(1_000_000), 64);
        let unusual = |algorithm: &str| Tidegate {
            key_padding: 499,
            ..node
                .clone()
                .named(algorithm)
                .with_rule(&format!("limit: $rate, algorithm: {algorithm}"))
        };
        let usual = node.clone().named(&format!("{name}, 10,000 short keys"));
        ["token_bucket", "fixed_window", "sliding_window", "sliding_log"]
            .into_iter()
            .fold(bench.vary(usual, usual_traffic()), |race, algorithm| {
                race.with_traffic(unusual(algorithm), zipf())
            })
            .run()?;
    }
    Ok(Vec::new())
}

fn algorithms(bench: &Bench, interface: Interface, store: Store) -> Result<Vec<Finding>> {
    let using = |algorithm: &str| {
        bench
            .tidegate(interface, store)
            .named(algorithm)
            .with_rule(&format!("limit: $rate, tolerance: 0, algorithm: {algorithm}"))
    };
    // It spaces requests out, so only a very high rate lets them all through.
    let leaky_bucket = using("leaky_bucket")
        .with_rule("limit: 1000000/second, tolerance: 0, algorithm: leaky_bucket");
    bench
        .vary(using("token_bucket"), usual_traffic())
        .with(Tidegate { refuses_at_the_limit: false, ..leaky_bucket })
        .with(using("fixed_window"))
        .with(using("sliding_window"))
        .with(using("sliding_log"))
        .run()
}

fn features(bench: &Bench, store: Store) -> Result<Vec<Finding>> {
    let rule = |name, fields| bench.tidegate(Gateway, store).named(name).with_rule(fields);
    let lenient = |name, fields| Tidegate { refuses_at_the_limit: false, ..rule(name, fields) };
    bench
        .vary(rule("a plain limit", "limit: $rate"), usual_traffic())
        .with(rule("quota", "quota: $limit/month, timezone: Europe/Berlin"))
        .with(lenient("concurrent", "concurrent: 100"))
        .with(rule("settle", "limit: $rate, settle: { header: x-cost }"))
        .with(lenient("charge_when, refunding all", "limit: $rate, charge_when: { status: [401] }"))
        .with(rule(
            "max_delay and ban",
            "limit: $rate, max_delay: 2s, ban: { after: 100/minute, for: 10m }",
        ))
        .with(lenient("soft", "limit: $rate, soft: 20%"))
        .with(lenient("shadow", "limit: $rate, shadow: true"))
        .with(Tidegate {
            more: include_str!("five_rules.yaml").to_owned(),
            ..rule("five rules a request", "limit: $rate")
        })
        .run()
}

fn connections(bench: &Bench) -> Result<Vec<Finding>> {
    let named = |name| bench.tidegate(Gateway, Embedded).named(name);
    // All come from one address, whose default share depends on the limit on open files.
    let crowded =
        Tidegate { more: "connections: { per_address: 6000 }\n".into(), ..named("5,000") };
    bench
        .vary(named("64"), usual_traffic())
        .with_traffic(named("1"), Traffic { in_flight: 1, ..usual_traffic() })
        .with_traffic(crowded, Traffic { in_flight: 5000, ..usual_traffic() })
        .with(Tidegate { tls: true, ..named("64, TLS") })
        .with(Tidegate { workers: 2, ..named("64, two workers") })
        .run()
}
