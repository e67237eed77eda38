//! Where a shared store is, and how to reach it.

mod file;
mod url;

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use super::Secret;

/// A Redis or Valkey store, as written under `store:`.
///
/// Neither `Display` nor `Debug` shows a password.
///
/// ```
/// use tidegate::settings::store::StoreConfig;
///
/// let store: StoreConfig = "rediss+cluster://app:hunter2@a:7000,b:7000".parse()?;
/// assert_eq!(store.to_string(), "rediss+cluster://a:7000,b:7000");
/// # Ok::<(), tidegate::settings::store::InvalidStore>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct StoreConfig {
    /// The servers to start from.
    pub endpoint: Endpoint,
    /// The database number. A cluster has only 0.
    pub database: u16,
    /// How to log in to the servers that hold the data.
    pub login: Login,
    /// How to log in to the sentinels, which have passwords of their own.
    pub sentinel_login: Login,
    /// Present when connections use TLS.
    pub tls: Option<StoreTls>,
    /// The longest that a decision waits for the store, if that is not the default.
    pub timeout: Option<Duration>,
    /// What every key starts with.
    pub prefix: Prefix,
    /// Whether keys carry a hash tag and each call keeps to one, as a sharding proxy needs.
    pub hash_tags: bool,
}

impl StoreConfig {
    /// The timeout of a store that sets none.
    pub const DEFAULT_TIMEOUT: Duration = Duration::from_millis(50);

    /// The same store with another timeout.
    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self }
    }

    /// The timeout in force.
    pub fn timeout(&self) -> Duration {
        self.timeout.unwrap_or(Self::DEFAULT_TIMEOUT)
    }
}

/// The shape of a store, with the addresses to start from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Endpoint {
    /// One server, or a proxy that looks like one.
    Single(Address),
    /// A cluster, by any of its members.
    Cluster(Vec<Address>),
    /// Whichever server the sentinels name as the primary.
    Sentinel {
        /// The sentinels to ask.
        sentinels: Vec<Address>,
        /// The name under which they monitor the primary.
        name: String,
    },
}

/// Where one server listens.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Address {
    /// A host name or IP address (without brackets), and a port.
    Tcp(String, u16),
    /// A Unix socket.
    Unix(PathBuf),
}

/// A user and password. Without a user, the password is the `default` user's.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Login {
    /// The ACL user.
    pub username: Option<String>,
    /// The password.
    pub password: Option<Secret>,
}

/// PEM files for TLS connections to a store.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Deserialize)]
#[cfg_attr(feature = "config", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct StoreTls {
    /// The authorities to trust, in place of the system's.
    pub ca: Option<PathBuf>,
    /// A client certificate, for a server that asks for one.
    pub cert: Option<PathBuf>,
    /// The private key of `cert`.
    pub key: Option<PathBuf>,
}

/// The text that every key starts with, so that several fleets can share a server.
#[derive(Clone, Debug, PartialEq, Eq, serde::Deserialize)]
#[serde(try_from = "String")]
pub struct Prefix(String);

impl Prefix {
    /// Every counter pays for its prefix in memory.
    const MAX_LEN: usize = 64;

    /// The prefix as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl Default for Prefix {
    fn default() -> Self {
        Self("tg".into())
    }
}

impl TryFrom<String> for Prefix {
    type Error = InvalidStore;

    fn try_from(text: String) -> Result<Self, InvalidStore> {
        if text.contains(['{', '}']) {
            return Err(InvalidStore::new(
                "a prefix cannot contain braces: a cluster would put every key on one shard",
            ));
        }
        if text.is_empty() || text.len() > Self::MAX_LEN {
            return Err(InvalidStore(format!("a prefix is 1 to {} bytes long", Self::MAX_LEN)));
        }
        Ok(Self(text))
    }
}

/// Why a store's settings were refused. The message never repeats a password.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct InvalidStore(String);

impl InvalidStore {
    fn new(message: &str) -> Self {
        Self(message.into())
    }
}

impl FromStr for StoreConfig {
    type Err = InvalidStore;

    fn from_str(text: &str) -> Result<Self, InvalidStore> {
        url::parse(text.trim())
    }
}

/// The URL, without credentials.
impl fmt::Display for StoreConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let scheme = if self.tls.is_some() { "rediss" } else { "redis" };
        let list =
            |all: &[Address]| all.iter().map(Address::to_string).collect::<Vec<_>>().join(",");
        match &self.endpoint {
            Endpoint::Single(path @ Address::Unix(_)) => write!(f, "{scheme}+unix://{path}"),
            Endpoint::Single(address) => write!(f, "{scheme}://{address}"),
            Endpoint::Cluster(members) => write!(f, "{scheme}+cluster://{}", list(members)),
            Endpoint::Sentinel { sentinels, name } => {
                write!(f, "{scheme}+sentinel://{}/{name}", list(sentinels))
            }
        }?;
        match (self.database, &self.endpoint) {
            (0, _) => Ok(()),
            (database, Endpoint::Single(Address::Unix(_))) => write!(f, "?db={database}"),
            (database, _) => write!(f, "/{database}"),
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tcp(host, port) if host.contains(':') => write!(f, "[{host}]:{port}"),
            Self::Tcp(host, port) => write!(f, "{host}:{port}"),
            Self::Unix(path) => path.display().fmt(f),
        }
    }
}
