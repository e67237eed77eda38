//! Other rate limiters, each on one thread, with keep-alive on and no request log.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;
use serde_json::json;
use tidegate_testkit::{find_program, free_address};

use super::{Absent, Contender, Deployment, Parts, WINDOW_SECONDS};
use crate::load::client;
use crate::load::grpc::Grpc;
use crate::load::http::Http;
use crate::load::responder::Responder;
use crate::load::script::{Calls, HashBucket};

#[derive(Clone, Copy)]
pub(crate) enum Peer {
    /// Answers by itself, after `limit_req`.
    NginxCheck,
    NginxGateway,
    HaproxyGateway,
    EnvoyLocalLimit,
    EnvoyWithLimitador,
    Throttlecrab,
    LimitadorGrpc(Storage),
    LimitadorHttp(Storage),
    HashScript(Calls),
    /// The floors, which decide nothing.
    BareSocket,
    BareH2,
    BareProxy,
}

/// Where Limitador counts.
#[derive(Clone, Copy)]
pub(crate) enum Storage {
    Memory,
    Redis,
    CachedRedis,
}

impl Contender for Peer {
    fn name(&self) -> String {
        match self {
            Self::NginxCheck | Self::NginxGateway => "nginx limit_req",
            Self::HaproxyGateway => "HAProxy stick table",
            Self::EnvoyLocalLimit => "Envoy local limit",
            Self::EnvoyWithLimitador => "Envoy + Limitador, Redis",
            Self::Throttlecrab => "throttlecrab",
            Self::LimitadorGrpc(storage) | Self::LimitadorHttp(storage) => match storage {
                Storage::Memory => "Limitador, memory",
                Storage::Redis => "Limitador, Redis",
                Storage::CachedRedis => "Limitador, cached Redis",
            },
            Self::HashScript(Calls::OnePerRoundTrip) => "hash script",
            Self::HashScript(Calls::Pipelined) => "hash script, pipelined",
            Self::BareSocket => "floor: a bare socket",
            Self::BareH2 => "floor: a bare h2 server",
            Self::BareProxy => "floor: a bare hyper proxy",
        }
        .to_owned()
    }

    fn refuses_at_the_limit(&self) -> bool {
        !matches!(self, Self::BareSocket | Self::BareH2 | Self::BareProxy)
    }

    fn start(&self, limit: u64) -> Result<Deployment> {
        let mut parts = Parts::default();
        let client = client(0);
        let http = match *self {
            Self::NginxCheck => {
                Http::get(nginx(&mut parts, limit)?, "/check", &format!("x-api-key: {client}\r\n"))
            }
            Self::NginxGateway => Http::api_call(nginx(&mut parts, limit)?),
            Self::HaproxyGateway => Http::api_call(haproxy(&mut parts, limit)?),
            Self::EnvoyLocalLimit => Http::api_call(envoy(&mut parts, limit, None)?),
            Self::EnvoyWithLimitador => {
                let service = limitador(&mut parts, limit, Storage::Redis)?.grpc;
                Http::api_call(envoy(&mut parts, limit, Some(service))?)
            }
            Self::Throttlecrab => {
                let body = json!({"key": client, "max_burst": limit, "count_per_period": limit, "period": WINDOW_SECONDS});
                Http::post(throttlecrab(&mut parts)?, "/throttle", &body).decisions_in_body(1)
            }
            Self::LimitadorHttp(storage) => {
                let body = json!({"namespace": "bench", "values": {"user": client}, "delta": 1});
                Http::post(limitador(&mut parts, limit, storage)?.http, "/check_and_report", &body)
            }
            Self::LimitadorGrpc(storage) => {
                let grpc = Grpc::new(limitador(&mut parts, limit, storage)?.grpc, client);
                return Ok(parts.driven_by(grpc));
            }
            Self::HashScript(calls) => {
                let script = HashBucket::new(&parts.start_redis()?, calls, limit)?;
                return Ok(parts.driven_by(script));
            }
            Self::BareSocket => Http::api_call(floor(&mut parts, "http", None)?),
            Self::BareProxy => {
                let upstream = upstream(&mut parts)?;
                Http::api_call(floor(&mut parts, "proxy", Some(upstream))?)
            }
            Self::BareH2 => {
                let grpc = Grpc::new(floor(&mut parts, "grpc", None)?, client);
                return Ok(parts.driven_by(grpc));
            }
        };
        Ok(parts.driven_by(http))
    }
}

fn installed(program: &str) -> Result<Command, Absent> {
    find_program(program)
        .map(Command::new)
        .ok_or(Absent("not installed: run scripts/install-tools --bench"))
}

pub(super) fn upstream(parts: &mut Parts) -> Result<SocketAddr> {
    let responder = Responder::start()?;
    let address = responder.address;
    parts.keep(responder);
    Ok(address)
}

fn floor(parts: &mut Parts, protocol: &str, upstream: Option<SocketAddr>) -> Result<SocketAddr> {
    let address = free_address();
    let mut command = Command::new(std::env::current_exe()?);
    command
        .args(["floor", protocol])
        .args([address].iter().chain(&upstream).map(SocketAddr::to_string));
    parts.start("floor", &mut command, address)?;
    Ok(address)
}

fn nginx(parts: &mut Parts, limit: u64) -> Result<SocketAddr> {
    let (address, upstream) = (free_address(), upstream(parts)?);
    // nginx admits one request beyond its burst.
    let values: [(_, &dyn ToString); _] =
        [("$address", &address), ("$upstream", &upstream), ("$burst", &(limit - 1))];
    let config = parts.configure("nginx.conf", include_str!("../../peers/nginx.conf"), &values)?;
    let mut command = installed("nginx")?;
    command.args(["-e", "stderr", "-p"]).arg(config.with_file_name("")).arg("-c").arg(&config);
    parts.start("nginx", &mut command, address)?;
    Ok(address)
}

fn haproxy(parts: &mut Parts, limit: u64) -> Result<SocketAddr> {
    let (address, upstream) = (free_address(), upstream(parts)?);
    let values: [(_, &dyn ToString); _] =
        [("$address", &address), ("$upstream", &upstream), ("$limit", &limit)];
    let config =
        parts.configure("haproxy.cfg", include_str!("../../peers/haproxy.cfg"), &values)?;
    parts.start("HAProxy", installed("haproxy")?.args(["-db", "-f"]).arg(config), address)?;
    Ok(address)
}

/// With no rate limit `service`, Envoy keeps a bucket for each client itself.
fn envoy(parts: &mut Parts, limit: u64, service: Option<SocketAddr>) -> Result<SocketAddr> {
    let (address, upstream) = (free_address(), upstream(parts)?);
    let bucket = json!({"max_tokens": limit, "tokens_per_fill": limit, "fill_interval": format!("{WINDOW_SECONDS}s")});
    let always = json!({"default_value": {"numerator": 100}});
    let filter = match service {
        // A failed or late call must show as an error, not pass for a decision.
        Some(_) => json!({
            "@type": "type.googleapis.com/envoy.extensions.filters.http.ratelimit.v3.RateLimit",
            "domain": "bench", "timeout": "5s", "failure_mode_deny": true,
            "rate_limit_service": {"grpc_service": {"envoy_grpc": {"cluster_name": "limitador"}}},
        }),
        None => json!({
            "@type": "type.googleapis.com/envoy.extensions.filters.http.local_ratelimit.v3.LocalRateLimit",
            "stat_prefix": "limit", "filter_enabled": always, "filter_enforced": always,
            "token_bucket": bucket, "always_consume_default_token_bucket": false,
            "descriptors": [{"entries": [{"key": "user"}], "token_bucket": bucket}], "max_dynamic_descriptors": 100_000,
        }),
    };
    let values: [(_, &dyn ToString); _] = [
        ("$port", &address.port()),
        ("$upstream_port", &upstream.port()),
        ("$limitador_port", &service.unwrap_or(upstream).port()),
        ("$filter", &filter),
    ];
    let config = parts.configure("envoy.yaml", include_str!("../../peers/envoy.yaml"), &values)?;
    let mut command = installed("envoy")?;
    command
        .args(["--concurrency", "1", "--disable-hot-restart", "--log-level", "error", "-c"])
        .arg(config);
    parts.start("Envoy", &mut command, address)?;
    Ok(address)
}

fn throttlecrab(parts: &mut Parts) -> Result<SocketAddr> {
    let address = free_address();
    let mut command = installed("throttlecrab-server")?;
    command.args(["--http", "--http-host", "127.0.0.1", "--log-level", "error", "--http-port"]);
    parts.start("throttlecrab", command.arg(address.port().to_string()), address)?;
    Ok(address)
}

struct Limitador {
    grpc: SocketAddr,
    http: SocketAddr,
}

fn limitador(parts: &mut Parts, limit: u64, storage: Storage) -> Result<Limitador> {
    let binary = std::env::var_os("LIMITADOR_BIN")
        .map(PathBuf::from)
        .ok_or(Absent("LIMITADOR_BIN is not set"))?;
    let (grpc, http) = (free_address(), free_address());
    let limits = parts.configure(
        "limits.yaml",
        include_str!("../../peers/limitador.yaml"),
        &[("$limit", &limit)],
    )?;
    let mut command = Command::new(binary);
    command.args(["--rls-ip", "127.0.0.1", "--rls-port", &grpc.port().to_string()]);
    command.args(["--http-ip", "127.0.0.1", "--http-port", &http.port().to_string()]).arg(limits);
    match storage {
        Storage::Memory => command.arg("memory"),
        Storage::Redis => command.arg("redis").arg(parts.start_redis()?),
        // Its cache holds 10,000 counters by default; give it room for every client.
        Storage::CachedRedis => {
            command.args(["redis_cached", "--max-cached", "100000"]).arg(parts.start_redis()?)
        }
    };
    parts.start("Limitador", &mut command, grpc)?;
    tidegate_testkit::wait_until("Limitador's HTTP port", || {
        std::net::TcpStream::connect(http).is_ok()
    });
    Ok(Limitador { grpc, http })
}
