//! Verifies bearer tokens, so that rules can use their claims.

mod cache;
mod key;

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use serde_json::{Map, Value};
use tidegate_core::Timestamp;
use tidegate_core::rules::Claims;
use tokio::sync::Notify;

use self::cache::{Cache, Verified};
pub use self::key::{InvalidKey, Key};

/// Longer tokens are not read: no common server accepts a header of this size.
const MAX_TOKEN: usize = 16 << 10;

/// What a token must say, beside being signed by a known key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Policy {
    /// The accepted values of `iss`; any if empty.
    pub issuers: Vec<String>,
    /// The accepted values of `aud`; any if empty.
    pub audiences: Vec<String>,
    /// How far the issuer's clock may differ from ours.
    pub leeway: Duration,
}

impl Default for Policy {
    fn default() -> Self {
        Self { issuers: Vec::new(), audiences: Vec::new(), leeway: Duration::from_secs(60) }
    }
}

/// Where an issuer publishes its keys. The server fetches them; a library user does so itself.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KeySource {
    /// The URL of the JWKS document.
    pub url: String,
    /// A PEM file of the authorities to trust, in place of the system's.
    pub ca: Option<PathBuf>,
    /// How often the document is fetched again.
    pub refresh: Duration,
}

/// Checks tokens against a set of keys. A token's signature is checked once, and then remembered.
pub struct Verifier {
    keys: Vec<Key>,
    policy: Policy,
    source: Option<KeySource>,
    fetched: ArcSwap<Fetched>,
    unknown_key: Arc<Notify>,
}

/// Replaced as one, so that no token is remembered beyond the key that signed it.
#[derive(Default)]
struct Fetched {
    keys: Vec<Key>,
    cache: Cache,
}

impl Verifier {
    /// Accepts tokens that one of `keys` signed and that meet `policy`.
    pub fn new(keys: Vec<Key>, policy: Policy) -> Self {
        let (fetched, unknown_key) = Default::default();
        Self { keys, policy, source: None, fetched, unknown_key }
    }

    /// Says where further keys are published.
    pub fn with_source(self, source: KeySource) -> Self {
        Self { source: Some(source), ..self }
    }

    /// Where further keys are published, if anywhere.
    pub fn source(&self) -> Option<&KeySource> {
        self.source.as_ref()
    }

    /// Replaces the keys that came from the [source](Self::source).
    pub fn set_fetched_keys(&self, keys: Vec<Key>) {
        if self.fetched.load().keys != keys {
            self.fetched.store(Arc::new(Fetched { keys, cache: Cache::default() }));
        }
    }

    /// Takes over the fetched keys of the verifier that this one replaces, if their URL is the same.
    pub(crate) fn inherit(&self, previous: &Self) {
        if self.source().map(|source| &source.url) == previous.source().map(|source| &source.url) {
            self.set_fetched_keys(previous.fetched.load().keys.clone());
        }
    }

    /// Resolves once a token has named a key that is not known: the issuer may have a new one.
    pub fn unknown_key_seen(&self) -> impl Future<Output = ()> + use<> {
        Arc::clone(&self.unknown_key).notified_owned()
    }

    /// The claims of `token`, if it verifies and is valid at `now`.
    pub fn claims(&self, token: &[u8], now: Timestamp) -> Option<Arc<Claims>> {
        if token.len() > MAX_TOKEN {
            return None;
        }
        let fetched = self.fetched.load();
        let verified = fetched.cache.get_or_verify(token, || self.verify(token, &fetched.keys))?;
        verified.valid.contains(&now).then_some(verified.claims)
    }

    fn verify(&self, token: &[u8], fetched: &[Key]) -> Option<Verified> {
        let header = jsonwebtoken::decode_header(token).ok()?;
        if header.kid.is_some() && !fetched.iter().any(|key| key.id() == header.kid.as_deref()) {
            self.unknown_key.notify_one();
        }
        let payload = self.keys.iter().chain(fetched).find_map(|key| key.open(token, &header))?;
        self.policy.accept(payload)
    }
}

impl Policy {
    fn accept(&self, payload: Map<String, Value>) -> Option<Verified> {
        let time = |claim, unset, shift: f64| match payload.get(claim) {
            Some(seconds) => Some(((seconds.as_f64()? + shift) * 1e6) as u64),
            None => Some(unset),
        };
        let leeway = self.leeway.as_secs_f64();
        let (from, until) = (time("nbf", 0, -leeway)?, time("exp", u64::MAX, leeway)?);
        let claims = Claims::from(payload);
        let fits = |claim, accepted: &[String]| {
            accepted.is_empty() || claims.get(claim).iter().any(|value| accepted.contains(value))
        };
        (fits("iss", &self.issuers) && fits("aud", &self.audiences)).then(|| Verified {
            valid: Timestamp::from_micros(from)..Timestamp::from_micros(until),
            claims: Arc::new(claims),
        })
    }
}

impl fmt::Debug for Verifier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Verifier").field("policy", &self.policy).finish_non_exhaustive()
    }
}
