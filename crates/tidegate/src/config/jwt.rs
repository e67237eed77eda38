//! `jwt`: the keys that bearer tokens must verify against.

use std::fs;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use tidegate_core::rules::de::{OneOrMany, Parsed};
use tidegate_core::rules::{Span, parse_address};

use super::yaml::{Fault, Node};
use crate::jwt::{Key, KeySource, Policy, Verifier};
use crate::settings::Secret;

/// How bearer tokens are verified, so that rules can use `jwt.CLAIM`.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "Jwt")]
pub(super) struct JwtForm {
    /// The shared secret of HS256, HS384 and HS512, or several.
    secret: OneOrMany<Secret>,
    /// Public keys: each a PEM or JWKS file, or PEM text.
    keys: OneOrMany<String>,
    /// Where the issuer publishes its keys: `https`, or `http` on loopback.
    #[schemars(with = "Option<String>")]
    jwks_url: Option<Parsed<JwksUrl>>,
    /// A PEM file of the authorities to trust for that URL. Default: the system's.
    ca: Option<PathBuf>,
    /// How often that URL is fetched again. Default: 5m.
    refresh: Option<Span>,
    /// The accepted values of `iss`. Default: any.
    issuer: OneOrMany<String>,
    /// The accepted values of `aud`. Default: any.
    audience: OneOrMany<String>,
    /// How far the issuer's clock may differ from ours. Default: 60s.
    leeway: Option<Span>,
}

impl JwtForm {
    const DEFAULT_REFRESH: Duration = Duration::from_secs(300);

    /// Reads the keys, and adds their files to `files`.
    pub(super) fn into_verifier(
        self,
        root: &Node,
        directory: &Path,
        files: &mut Vec<PathBuf>,
    ) -> Result<Verifier, Fault> {
        let fault = |key, message: String| Fault::new(message).at(root.place_of(&["jwt", key]));
        let mut keys = Vec::new();
        for secret in &self.secret.0 {
            let key = Key::from_secret(secret.expose().as_bytes());
            keys.push(key.map_err(|error| fault("secret", error.to_string()))?);
        }
        for entry in &self.keys.0 {
            keys.extend(read_keys(entry, directory, files).map_err(|error| fault("keys", error))?);
        }
        let policy = Policy {
            issuers: self.issuer.0,
            audiences: self.audience.0,
            leeway: self.leeway.map_or(Policy::default().leeway, Into::into),
        };
        let refresh = self.refresh.map_or(Self::DEFAULT_REFRESH, Into::into);
        match self.jwks_url {
            Some(_) if refresh < Duration::from_secs(1) => {
                Err(fault("refresh", "keys are fetched at most once a second".into()))
            }
            Some(Parsed(JwksUrl(url))) => {
                let ca = self.ca.map(|ca| directory.join(ca));
                Ok(Verifier::new(keys, policy).with_source(KeySource { url, ca, refresh }))
            }
            None if self.ca.is_some() || self.refresh.is_some() => {
                Err(fault("jwks_url", "`ca` and `refresh` go with a `jwks_url`".into()))
            }
            None if keys.is_empty() => {
                Err(fault("keys", "`jwt` needs a `secret`, `keys` or a `jwks_url`".into()))
            }
            None => Ok(Verifier::new(keys, policy)),
        }
    }
}

fn read_keys(entry: &str, directory: &Path, files: &mut Vec<PathBuf>) -> Result<Vec<Key>, String> {
    if entry.contains("-----BEGIN") {
        return Ok(vec![Key::from_pem(entry).map_err(|error| error.to_string())?]);
    }
    let path = directory.join(entry);
    let name = path.display();
    let text = fs::read_to_string(&path).map_err(|error| format!("cannot read {name}: {error}"))?;
    let text = text.trim_start_matches('\u{feff}').trim_start();
    let keys = if text.starts_with('{') {
        Key::from_jwks(text.as_bytes())
    } else {
        Key::from_pem(text).map(|key| vec![key])
    };
    let keys = keys.map_err(|error| format!("{name}: {error}"))?;
    files.push(path);
    Ok(keys)
}

struct JwksUrl(String);

impl FromStr for JwksUrl {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let url = text.parse::<http::Uri>().unwrap_or_default();
        let is_loopback = |host: &str| {
            host == "localhost" || parse_address(host.as_bytes()).is_some_and(|ip| ip.is_loopback())
        };
        match (url.scheme_str(), url.host()) {
            _ if url.authority().is_some_and(|authority| authority.as_str().contains('@')) => {
                Err("public keys need no credentials; leave them out of the URL")
            }
            (Some("https"), Some(_)) => Ok(Self(text.to_owned())),
            (Some("http"), Some(host)) if is_loopback(host) => Ok(Self(text.to_owned())),
            (Some("http"), _) => {
                Err("over `http`, anyone on the way could swap the keys; use `https`")
            }
            _ => Err("this is not a URL such as `https://id.example.com/.well-known/jwks.json`"),
        }
    }
}
