//! A store as the file writes it: a URL, or a map around one.

use std::fmt;
use std::time::Duration;

use serde::de::value::MapAccessDeserializer;
use serde::de::{Error, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use tidegate_core::rules::Span;

use super::{Endpoint, InvalidStore, Login, Prefix, StoreConfig, StoreTls};
use crate::settings::Secret;

/// A Redis or Valkey store with further settings.
#[derive(Deserialize)]
#[cfg_attr(feature = "config", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
struct StoreMap {
    /// Such as `redis://host:6379`, `redis+cluster://a:6379,b:6379` or `redis+sentinel://a,b/NAME`.
    #[cfg_attr(feature = "config", schemars(with = "String"))]
    url: Url,
    /// The longest that a decision waits for the store. The default is 50ms.
    #[cfg_attr(feature = "config", schemars(with = "Option<String>"))]
    timeout: Option<Timeout>,
    /// What every key starts with. The default is `tg`.
    #[cfg_attr(feature = "config", schemars(with = "Option<String>"))]
    prefix: Option<Prefix>,
    /// The ACL user, in place of the URL's.
    username: Option<String>,
    /// The password, in place of the URL's.
    password: Option<Secret>,
    /// The sentinels' own ACL user.
    sentinel_username: Option<String>,
    /// The sentinels' own password.
    sentinel_password: Option<Secret>,
    /// Certificates for a `rediss` URL.
    tls: Option<StoreTls>,
    /// Gives keys a hash tag and keeps each call to one, for a proxy that shards by its own hash.
    hash_tags: Option<bool>,
}

#[derive(Deserialize)]
#[serde(try_from = "String")]
struct Url(StoreConfig);

impl TryFrom<String> for Url {
    type Error = InvalidStore;

    fn try_from(text: String) -> Result<Self, InvalidStore> {
        text.parse().map(Self)
    }
}

#[derive(Deserialize)]
#[serde(try_from = "Span")]
struct Timeout(Duration);

impl TryFrom<Span> for Timeout {
    type Error = &'static str;

    fn try_from(span: Span) -> Result<Self, Self::Error> {
        let timeout = Duration::from(span);
        let allowed = Duration::from_millis(1)..=Duration::from_secs(60);
        allowed.contains(&timeout).then_some(Self(timeout)).ok_or("a store's timeout is 1ms to 60s")
    }
}

impl StoreMap {
    fn into_config(self) -> Result<StoreConfig, &'static str> {
        let Url(url) = self.url;
        let sentinel_login =
            login(self.sentinel_username, self.sentinel_password, Login::default());
        if sentinel_login != Login::default() && !matches!(url.endpoint, Endpoint::Sentinel { .. })
        {
            return Err("`sentinel_username` and `sentinel_password` need a redis+sentinel:// URL");
        }
        match &self.tls {
            Some(_) if url.tls.is_none() => {
                return Err("`tls` needs a URL that starts with rediss, not redis");
            }
            Some(tls) if tls.cert.is_some() != tls.key.is_some() => {
                return Err("a client certificate needs both `tls.cert` and `tls.key`");
            }
            _ => {}
        }
        Ok(StoreConfig {
            login: login(self.username, self.password, url.login),
            sentinel_login,
            tls: self.tls.or(url.tls),
            timeout: self.timeout.map(|Timeout(timeout)| timeout),
            prefix: self.prefix.unwrap_or(url.prefix),
            hash_tags: self.hash_tags.unwrap_or(url.hash_tags),
            ..url
        })
    }
}

/// An empty value, as from `${PASSWORD:-}`, is not given.
fn login(username: Option<String>, password: Option<Secret>, otherwise: Login) -> Login {
    Login {
        username: username.filter(|name| !name.is_empty()).or(otherwise.username),
        password: password.filter(|word| !word.expose().is_empty()).or(otherwise.password),
    }
}

impl<'de> Deserialize<'de> for StoreConfig {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(UrlOrMap)
    }
}

struct UrlOrMap;

impl<'de> Visitor<'de> for UrlOrMap {
    type Value = StoreConfig;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a URL such as redis://127.0.0.1:6379, or a map with `url`")
    }

    fn visit_str<E: Error>(self, url: &str) -> Result<StoreConfig, E> {
        url.parse().map_err(E::custom)
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<StoreConfig, A::Error> {
        StoreMap::deserialize(MapAccessDeserializer::new(map))?.into_config().map_err(Error::custom)
    }
}

#[cfg(feature = "config")]
impl schemars::JsonSchema for StoreConfig {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Store".into()
    }

    fn json_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({
            "anyOf": [{ "type": "string" }, generator.subschema_for::<StoreMap>()]
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn a_map_adds_to_its_url() {
        let store: StoreConfig = from_value(json!({
            "url": "rediss://app:old@cache", "password": "new", "username": "",
            "timeout": "2s", "prefix": "eu:", "tls": { "ca": "ca.pem" },
        }))
        .unwrap();
        assert_eq!(
            store.login,
            Login { username: Some("app".into()), password: Some("new".into()) }
        );
        assert_eq!((store.timeout().as_secs(), store.prefix.as_str()), (2, "eu:"));
        assert_eq!(store.tls.unwrap().ca, Some("ca.pem".into()));

        let [url, map] = [json!("redis://cache"), json!({ "url": "redis://cache" })];
        assert_eq!(from_value::<StoreConfig>(url).unwrap(), from_value(map).unwrap());
    }

    #[test]
    fn refuses_settings_that_could_not_work() {
        for (store, cause) in [
            (json!({ "url": "redis://a", "tls": {} }), "rediss"),
            (json!({ "url": "rediss://a", "tls": { "cert": "a.pem" } }), "`tls.key`"),
            (json!({ "url": "redis://a", "sentinel_password": "x" }), "redis+sentinel"),
            (json!({ "url": "redis://a", "timeout": "2m" }), "1ms to 60s"),
            (json!({ "url": "redis://a", "prefix": "{app}" }), "braces"),
            (json!({ "url": "redis://a", "timout": "1s" }), "unknown field"),
        ] {
            let message = from_value::<StoreConfig>(store).unwrap_err().to_string();
            assert!(message.contains(cause), "{message}");
        }
    }
}
