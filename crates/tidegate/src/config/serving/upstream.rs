//! `upstream` and `routes`.

use std::borrow::Cow;
use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use http::Uri;
use http::uri::Authority;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::Error;
use serde::{Deserialize, Deserializer};

use super::Shed;
use crate::rules::Condition;
use crate::rules::de::{OneOrMany, ScalarOrMap, parsed};

/// Sends some requests to an upstream of their own.
#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Route {
    /// Which requests.
    #[serde(rename = "match")]
    #[schemars(with = "serde_json::Value")]
    pub condition: Condition,
    /// Where they go.
    pub upstream: Upstream,
}

/// A backend: one server, or several that share the load.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Upstream {
    /// Its servers; never empty.
    pub servers: Vec<UpstreamUrl>,
    /// The HTTP version spoken to them.
    pub protocol: Protocol,
    /// Whose `Host` they get, if not the default for their scheme.
    pub host: Option<HostHeader>,
    /// How `https` servers are reached.
    pub tls: UpstreamTls,
    /// What it can take, if not what the top-level `shed` says.
    pub shed: Option<Shed>,
}

impl From<Vec<UpstreamUrl>> for Upstream {
    fn from(servers: Vec<UpstreamUrl>) -> Self {
        let LongForm { protocol, host, tls, shed, .. } = LongForm::default();
        Self { servers, protocol, host, tls, shed }
    }
}

/// The HTTP version spoken to an upstream. WebSocket always uses HTTP/1.1.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Protocol {
    /// HTTP/2 for gRPC, and HTTP/1.1 for the rest.
    #[default]
    Auto,
    /// HTTP/1.1.
    Http1,
    /// HTTP/2, with or without TLS.
    Http2,
}

/// Which `Host` an upstream gets.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum HostHeader {
    /// The one that the client sent: the default for `http`.
    Client,
    /// The one in the upstream's URL: the default for `https`.
    Upstream,
}

/// How `https` servers are reached.
#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct UpstreamTls {
    /// A PEM file of the authorities to trust. Default: the system's.
    pub ca: Option<PathBuf>,
    /// The name that the certificate must have. Default: the URL's host.
    pub server_name: Option<String>,
    /// A PEM file with a client certificate to present.
    pub cert: Option<PathBuf>,
    /// A PEM file with that certificate's private key.
    pub key: Option<PathBuf>,
}

/// An upstream with all its settings.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "UpstreamSettings")]
struct LongForm {
    /// A URL, or a list of servers that share the load.
    #[schemars(schema_with = "urls_schema")]
    url: OneOrMany<UpstreamUrl>,
    /// The HTTP version spoken to it.
    protocol: Protocol,
    /// Whose `Host` header it gets.
    host: Option<HostHeader>,
    /// How `https` servers are reached.
    tls: UpstreamTls,
    /// What it can take, if not what the top-level `shed` says.
    shed: Option<Shed>,
}

fn urls_schema(_: &mut SchemaGenerator) -> Schema {
    json_schema!({ "type": ["string", "array"], "items": { "type": "string" } })
}

impl JsonSchema for Upstream {
    fn schema_name() -> Cow<'static, str> {
        "Upstream".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        json_schema!({ "anyOf": [urls_schema(generator), generator.subschema_for::<LongForm>()] })
    }
}

impl<'de> Deserialize<'de> for Upstream {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let LongForm { url: OneOrMany(servers), protocol, host, tls, shed } =
            match ScalarOrMap::deserialize(deserializer)? {
                ScalarOrMap::Scalar(url) => LongForm { url, ..LongForm::default() },
                ScalarOrMap::Map(form) => form,
            };
        if servers.is_empty() {
            return Err(D::Error::custom(
                "an upstream needs a `url`, like `http://127.0.0.1:3000`",
            ));
        }
        if tls != UpstreamTls::default() && !servers.iter().any(UpstreamUrl::is_tls) {
            return Err(D::Error::custom("`tls` is set, but no URL starts with `https://`"));
        }
        if tls.cert.is_some() != tls.key.is_some() {
            return Err(D::Error::custom("a client certificate needs both `cert` and `key`"));
        }
        Ok(Self { servers, protocol, host, tls, shed })
    }
}

/// One server: a scheme, a host and a port.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct UpstreamUrl {
    is_tls: bool,
    authority: Authority,
}

impl UpstreamUrl {
    /// Whether the scheme is `https`.
    pub fn is_tls(&self) -> bool {
        self.is_tls
    }

    /// The host and port as written.
    pub fn authority(&self) -> &Authority {
        &self.authority
    }

    /// The host, without the brackets of an IPv6 address.
    pub fn host(&self) -> &str {
        self.authority.host().trim_matches(['[', ']'])
    }

    /// The port, or the scheme's.
    pub fn port(&self) -> u16 {
        self.authority.port_u16().unwrap_or(if self.is_tls { 443 } else { 80 })
    }
}

impl FromStr for UpstreamUrl {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        if text.contains('@') {
            return Err("an upstream's URL cannot hold a user name or a password".into());
        }
        if !text.contains("://") {
            return Err(format!("`{text}` needs a scheme: write `http://{text}`"));
        }
        let invalid = || format!("`{text}` is not a URL such as `http://127.0.0.1:3000`");
        let uri: Uri = text.parse().map_err(|_| invalid())?;
        let is_tls = match uri.scheme_str() {
            Some("http") => false,
            Some("https") => true,
            _ => return Err(format!("`{text}` must start with `http://` or `https://`")),
        };
        let authority = uri.authority().ok_or_else(invalid)?.clone();
        let has_port = authority.as_str() != authority.host();
        if authority.host().is_empty() || (has_port && authority.port_u16().unwrap_or(0) == 0) {
            return Err(invalid());
        }
        let url = Self { is_tls, authority };
        if uri.path() != "/" || uri.query().is_some() {
            return Err(format!("requests keep their own path, so write just `{url}`"));
        }
        Ok(url)
    }
}

impl fmt::Display for UpstreamUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}://{}", if self.is_tls { "https" } else { "http" }, self.authority)
    }
}

impl<'de> Deserialize<'de> for UpstreamUrl {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        parsed(deserializer)
    }
}
