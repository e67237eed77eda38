//! `listen`: the three listeners, and what guards them.

use std::borrow::Cow;
use std::fmt;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::str::FromStr;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::Error;
use serde::{Deserialize, Deserializer};

use crate::rules::Cidrs;
use crate::rules::de::{OneOrMany, Parsed, ScalarOrMap};
use crate::settings::Secret;

/// What a listener is for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// The gateway.
    Proxy,
    /// The decision API, forward auth and the Envoy service.
    Check,
    /// The admin API, the dashboard, metrics and health.
    Admin,
}

impl Role {
    /// All three.
    pub const ALL: [Self; 3] = [Self::Proxy, Self::Check, Self::Admin];

    /// Its key under `listen`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Proxy => "proxy",
            Self::Check => "check",
            Self::Admin => "admin",
        }
    }

    /// Reads an address for this listener as the file would.
    pub fn parse_address(self, text: &str) -> Result<SocketAddr, String> {
        text.parse::<Address>()?.resolve(self).ok_or_else(|| format!("`{self}` cannot be off here"))
    }

    fn default_address(self) -> SocketAddr {
        match self {
            Self::Proxy => (Ipv4Addr::UNSPECIFIED, 8080).into(),
            Self::Check => (Ipv4Addr::LOCALHOST, 8081).into(),
            Self::Admin => (Ipv4Addr::LOCALHOST, 8082).into(),
        }
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

/// The listeners. Each is an address, a map or `off`.
#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Listen {
    /// The gateway, if there is an upstream. Default: 0.0.0.0:8080.
    #[serde(deserialize_with = "proxy")]
    pub proxy: Option<Listener>,
    /// The decision API, forward auth and the Envoy service. Default: 127.0.0.1:8081.
    #[serde(deserialize_with = "check")]
    pub check: Option<Listener>,
    /// The admin API, the dashboard, metrics and health. Default: 127.0.0.1:8082.
    #[serde(deserialize_with = "admin")]
    pub admin: Option<Listener>,
}

impl Default for Listen {
    fn default() -> Self {
        let [proxy, check, admin] =
            Role::ALL.map(|role| Some(Listener::at(role.default_address())));
        Self { proxy, check, admin }
    }
}

/// One listener.
#[derive(Debug, Clone, PartialEq)]
pub struct Listener {
    /// Where it listens; port 0 is any free port.
    pub address: SocketAddr,
    /// Its certificate, if it speaks TLS.
    pub tls: Option<ListenerTls>,
    /// What callers must present.
    pub token: Option<Secret>,
    /// The only clients that may connect.
    pub allow: Option<Cidrs>,
    /// Names under which a browser may reach it without a token, beside `localhost`.
    pub hosts: Vec<String>,
    /// Whether each connection starts with a PROXY protocol header.
    pub proxy_protocol: bool,
}

/// A listener's certificate.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListenerTls {
    /// A PEM file with the certificate and then its chain.
    pub cert: PathBuf,
    /// A PEM file with the private key.
    pub key: PathBuf,
}

impl Listener {
    /// A plain listener with no guard.
    pub fn at(address: SocketAddr) -> Self {
        let (tls, token, allow) = (None, None, None);
        Self { address, tls, token, allow, hosts: Vec::new(), proxy_protocol: false }
    }

    /// Whether only this machine can reach it.
    pub fn is_loopback(&self) -> bool {
        self.address.ip().to_canonical().is_loopback()
    }

    pub(super) fn overlaps(&self, other: &Self) -> bool {
        let (ours, theirs) = (self.address, other.address);
        let any = ours.ip().is_unspecified() || theirs.ip().is_unspecified();
        ours.port() != 0 && ours.port() == theirs.port() && (any || ours.ip() == theirs.ip())
    }

    fn check_guard(&self, role: Role) -> Result<(), String> {
        let address = self.address;
        let guarded = self.is_loopback() || self.token.is_some();
        match role {
            Role::Proxy if self.token.is_some() || !self.hosts.is_empty() => {
                Err("`token` and `hosts` guard `check` and `admin`; the gateway has neither".into())
            }
            _ if self.token.as_ref().is_some_and(|token| token.expose().is_empty()) => {
                Err(format!("the `token` of `{role}` is empty"))
            }
            Role::Check if !guarded && self.allow.is_none() => Err(format!(
                "anyone who reaches {address} could spend other clients' allowance; add a `token` \
                 or an `allow` list: `check: {{ address: \"{address}\", allow: [10.0.0.0/8] }}`"
            )),
            Role::Admin if !guarded => Err(format!(
                "anyone who reaches {address} could grant allowance and lift bans; add a `token`: \
                 `admin: {{ address: \"{address}\", token: \"${{ADMIN_TOKEN}}\" }}`"
            )),
            _ => Ok(()),
        }
    }
}

/// A listener with all its settings.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "ListenerSettings")]
struct LongForm {
    /// Such as `127.0.0.1:8081` or `[::]:8081`. A port alone keeps the default address.
    #[schemars(with = "Option<serde_json::Value>")]
    address: Option<Parsed<Address>>,
    /// The certificate to speak TLS with.
    tls: Option<ListenerTls>,
    /// What callers must send as `Authorization: Bearer` or `X-Tidegate-Token`.
    #[schemars(with = "Option<String>")]
    token: Option<Parsed<String>>,
    /// The only addresses and networks that may connect.
    #[schemars(with = "Option<serde_json::Value>")]
    allow: Option<Cidrs>,
    /// Names under which a browser may reach it without a token, beside `localhost`.
    #[schemars(with = "serde_json::Value")]
    hosts: OneOrMany<String>,
    /// Whether each connection starts with a PROXY protocol header, from a trusted proxy.
    proxy_protocol: bool,
}

impl JsonSchema for Listener {
    fn schema_name() -> Cow<'static, str> {
        "Listener".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let short = json_schema!({ "type": ["string", "integer", "boolean"] });
        json_schema!({ "anyOf": [short, generator.subschema_for::<LongForm>()] })
    }
}

enum Address {
    Off,
    Port(u16),
    Full(SocketAddr),
}

impl FromStr for Address {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let lower = text.trim().to_lowercase();
        let address = match lower.split_once(':') {
            None if lower == "off" || lower == "false" => Some(Self::Off),
            None => lower.parse().ok().map(Self::Port),
            Some(("", port)) => Self::on(Ipv4Addr::UNSPECIFIED, port),
            Some(("localhost", port)) => Self::on(Ipv4Addr::LOCALHOST, port),
            Some(_) => lower.parse().ok().map(Self::Full),
        };
        address.ok_or_else(|| {
            format!(
                "`{text}` is not an address to listen on; write an IP address and a port, such as \
                 `127.0.0.1:8080`, `0.0.0.0:8080` or `\"[::]:8080\"`, or `off`"
            )
        })
    }
}

impl Address {
    fn resolve(self, role: Role) -> Option<SocketAddr> {
        match self {
            Self::Off => None,
            Self::Port(port) => Some(SocketAddr::new(role.default_address().ip(), port)),
            Self::Full(address) => Some(address),
        }
    }

    fn on(ip: Ipv4Addr, port: &str) -> Option<Self> {
        Some(Self::Full(SocketAddr::new(IpAddr::V4(ip), port.parse().ok()?)))
    }
}

fn proxy<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Listener>, D::Error> {
    listener(Role::Proxy, deserializer)
}

fn check<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Listener>, D::Error> {
    listener(Role::Check, deserializer)
}

fn admin<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Listener>, D::Error> {
    listener(Role::Admin, deserializer)
}

fn listener<'de, D: Deserializer<'de>>(
    role: Role,
    deserializer: D,
) -> Result<Option<Listener>, D::Error> {
    let form = match ScalarOrMap::deserialize(deserializer)? {
        ScalarOrMap::Scalar(address) => LongForm { address: Some(address), ..LongForm::default() },
        ScalarOrMap::Map(form) => form,
    };
    let address = form.address.map_or(Some(role.default_address()), |Parsed(it)| it.resolve(role));
    let Some(address) = address else { return Ok(None) };
    let listener = Listener {
        address,
        tls: form.tls,
        token: form.token.map(|Parsed(token)| token.trim().into()),
        allow: form.allow,
        hosts: form.hosts.0,
        proxy_protocol: form.proxy_protocol,
    };
    listener.check_guard(role).map_err(D::Error::custom)?;
    Ok(Some(listener))
}
