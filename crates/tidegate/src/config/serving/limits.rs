//! `workers`, `timeouts` and `connections`.

use std::num::NonZero;
use std::str::FromStr;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};

use crate::rules::Span;
use crate::rules::de::parsed;

/// How many threads serve connections.
#[derive(Debug, Clone, Copy, PartialEq, Eq, JsonSchema)]
pub struct Workers(pub NonZero<usize>);

impl Workers {
    /// More than any machine has cores.
    const MAX: usize = 1024;
}

impl FromStr for Workers {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let count = text.parse().ok().filter(|count: &NonZero<usize>| count.get() <= Self::MAX);
        count.map(Self).ok_or_else(|| {
            format!("`workers` is a number from 1 to {}; leave it out for one per core", Self::MAX)
        })
    }
}

impl<'de> Deserialize<'de> for Workers {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        parsed(deserializer)
    }
}

/// How long clients and upstreams may take.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Timeouts {
    /// For a client to finish its handshake, and to send a request's headers. Default: 10s.
    #[serde(deserialize_with = "positive")]
    #[schemars(with = "String")]
    pub header: Duration,
    /// For a client to send more of its body, or to read more of the response. Default: 30s.
    #[serde(deserialize_with = "positive")]
    #[schemars(with = "String")]
    pub client: Duration,
    /// For a client to send its next request. Default: 75s.
    #[serde(deserialize_with = "positive")]
    #[schemars(with = "String")]
    pub idle: Duration,
    /// For an upstream server to accept a connection, with TLS. Default: 5s.
    #[serde(deserialize_with = "positive")]
    #[schemars(with = "String")]
    pub connect: Duration,
    /// For an upstream to begin its response, once it has the request. Default: 60s.
    #[serde(deserialize_with = "positive")]
    #[schemars(with = "String")]
    pub response: Duration,
    /// The longest silence within a response's body or a tunnel. Default: 10m.
    #[serde(deserialize_with = "positive")]
    #[schemars(with = "String")]
    pub stream: Duration,
    /// How long an unused connection to an upstream is kept. Default: 4s.
    #[serde(deserialize_with = "positive")]
    #[schemars(with = "String")]
    pub pool: Duration,
    /// How long connections are still accepted after SIGTERM. Default: 0s.
    #[serde(deserialize_with = "duration")]
    #[schemars(with = "String")]
    pub drain_delay: Duration,
    /// For requests to finish after that. Default: 20s.
    #[serde(deserialize_with = "duration")]
    #[schemars(with = "String")]
    pub drain: Duration,
}

impl Default for Timeouts {
    fn default() -> Self {
        Self {
            header: Duration::from_secs(10),
            client: Duration::from_secs(30),
            // Above the 60 s of common load balancers, so that they are the ones to close.
            idle: Duration::from_secs(75),
            connect: Duration::from_secs(5),
            response: Duration::from_secs(60),
            stream: Duration::from_secs(600),
            // Below the 5 s of Node.js, Apache and Uvicorn, so that we are the one to close.
            pool: Duration::from_secs(4),
            drain_delay: Duration::ZERO,
            // Leaves room for a delay within the 30 s that Kubernetes allows.
            drain: Duration::from_secs(20),
        }
    }
}

fn duration<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    Span::deserialize(deserializer).map(Duration::from)
}

pub(super) fn positive<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    parsed(deserializer).map(|Positive(duration)| duration)
}

struct Positive(Duration);

impl FromStr for Positive {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.parse::<Span>().map_err(|error| error.to_string())? {
            Span(Duration::ZERO) => {
                Err("this cannot be 0; for next to no limit, write `1d`".into())
            }
            Span(duration) => Ok(Self(duration)),
        }
    }
}

/// How many connections may be open.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Connections {
    /// On each listener, and to upstreams. Default: by the limit on open files, up to 100,000.
    pub max: Option<NonZero<u64>>,
    /// To the gateway from one address, counting each HTTP/2 request in flight.
    /// Default: half of `max`, up to 10,000.
    pub per_address: Option<NonZero<u64>>,
}
