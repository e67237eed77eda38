//! Tidegate's servers against other rate limiters.

use anyhow::Result;

use super::{Bench, Row};
use crate::load::Keys::Uniform;
use crate::load::script::Calls;
use crate::race::Traffic;
use crate::report::Finding;
use crate::servers::peers::{Peer, Storage};
use crate::servers::tidegate::Interface::{Batch, Check, Gateway, Grpc};
use crate::servers::tidegate::Store::{Embedded, Redis};
use crate::servers::tidegate::Tidegate;

pub(super) const ROWS: &[Row] = &[
    Row {
        name: "grpc-embedded",
        title: "Envoy gRPC, embedded, one key",
        run: |bench| grpc(bench, bench.tidegate(Grpc, Embedded), 1, Storage::Memory, 2.0),
    },
    Row {
        name: "grpc-embedded-10k",
        title: "Envoy gRPC, embedded, 10,000 keys",
        run: |bench| grpc(bench, bench.tidegate(Grpc, Embedded), 10_000, Storage::Memory, 2.0),
    },
    Row {
        name: "grpc-exact",
        title: "Envoy gRPC, Redis, `tolerance: 0`, one key",
        run: |bench| grpc(bench, exact(bench), 1, Storage::Redis, 5.0),
    },
    Row {
        name: "grpc-exact-10k",
        title: "Envoy gRPC, Redis, `tolerance: 0`, 10,000 keys",
        run: |bench| grpc(bench, exact(bench), 10_000, Storage::Redis, 5.0),
    },
    Row {
        name: "grpc-hot",
        title: "Envoy gRPC, Redis, one hot key",
        run: |bench| grpc(bench, bench.tidegate(Grpc, Redis), 1, Storage::CachedRedis, 5.0),
    },
    Row { name: "grpc-hot-10k", title: "Envoy gRPC, Redis, 10,000 hot keys", run: grpc_hot_10k },
    Row { name: "check-embedded", title: "HTTP check, embedded, 10,000 keys", run: check_embedded },
    Row { name: "check-redis", title: "HTTP check, Redis, 100,000 cold keys", run: check_redis },
    Row { name: "batch", title: "Batches of 100 checks, embedded, 10,000 keys", run: batch },
    Row {
        name: "gateway-embedded",
        title: "Gateway, embedded, 10,000 keys",
        run: gateway_embedded,
    },
    Row { name: "gateway-redis", title: "Gateway, Redis, 10,000 keys", run: gateway_redis },
    Row {
        name: "redis-cpu",
        title: "Redis's own CPU, 100,000 cold keys, 256 in flight",
        run: redis_cpu,
    },
];

fn exact(bench: &Bench) -> Tidegate {
    bench.tidegate(Grpc, Redis).with_rule("limit: $rate, tolerance: 0")
}

fn grpc(
    bench: &Bench,
    tidegate: Tidegate,
    keys: u64,
    storage: Storage,
    least_ratio: f64,
) -> Result<Vec<Finding>> {
    let race = bench
        .race(tidegate, Traffic::new(Uniform(keys), 256))
        .with_target(Peer::LimitadorGrpc(storage), least_ratio);
    if matches!(storage, Storage::Memory) { race.with(Peer::BareH2) } else { race }.run()
}

fn grpc_hot_10k(bench: &Bench) -> Result<Vec<Finding>> {
    bench
        .race(bench.tidegate(Grpc, Redis), Traffic::new(Uniform(10_000), 256))
        .with_target(Peer::LimitadorGrpc(Storage::CachedRedis), 5.0)
        .in_long_turns()
        .run()
}

fn check_embedded(bench: &Bench) -> Result<Vec<Finding>> {
    bench
        .race(bench.tidegate(Check, Embedded), Traffic::new(Uniform(10_000), 64))
        .with_target(Peer::NginxCheck, 1.0)
        .with_target(Peer::Throttlecrab, 1.4)
        .with(Peer::BareSocket)
        .run()
}

fn check_redis(bench: &Bench) -> Result<Vec<Finding>> {
    bench
        .race(bench.tidegate(Check, Redis), Traffic::new(Uniform(100_000), 64))
        .with_target(Peer::LimitadorHttp(Storage::Redis), 4.0)
        .run()
}

fn batch(bench: &Bench) -> Result<Vec<Finding>> {
    bench
        .race(bench.tidegate(Batch, Embedded), Traffic::new(Uniform(10_000), 64))
        .with_target(Peer::NginxCheck, 10.0)
        .run()
}

fn gateway_embedded(bench: &Bench) -> Result<Vec<Finding>> {
    bench
        .race(bench.tidegate(Gateway, Embedded), Traffic::new(Uniform(10_000), 64))
        .with_target(Peer::NginxGateway, 1.1)
        .with_target(Peer::HaproxyGateway, 1.1)
        .with_target(Peer::EnvoyLocalLimit, 2.2)
        .with(Peer::BareProxy)
        .run()
}

fn gateway_redis(bench: &Bench) -> Result<Vec<Finding>> {
    bench
        .race(bench.tidegate(Gateway, Redis), Traffic::new(Uniform(10_000), 64))
        .with_target(Peer::EnvoyWithLimitador, 5.0)
        .run()
}

fn redis_cpu(bench: &Bench) -> Result<Vec<Finding>> {
    bench
        .race(bench.tidegate(Check, Redis), Traffic::new(Uniform(100_000), 256))
        .with_target(Peer::HashScript(Calls::OnePerRoundTrip), 3.0)
        .with(Peer::HashScript(Calls::Pipelined))
        .counting_only("Redis")
        .run()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::race::Runner;

    #[test]
    #[ignore = "needs nginx, haproxy, envoy and redis-server"]
    fn the_packaged_peers_are_configured_to_limit() {
        let script = Peer::HashScript(Calls::OnePerRoundTrip);
        for peer in [
            Peer::NginxCheck,
            Peer::NginxGateway,
            Peer::HaproxyGateway,
            Peer::EnvoyLocalLimit,
            script,
        ] {
            let mut runner = Runner::start(&peer, &Traffic::new(Uniform(100), 4)).unwrap().unwrap();
            runner.warm_up(std::time::Duration::ZERO).unwrap();
            assert_eq!(runner.drive(&crate::load::Schedule::counting(200)).unwrap().allowed, 200);
        }
    }
}
