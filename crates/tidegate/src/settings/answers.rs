//! How decisions are worded to clients.

use std::{fmt, str::FromStr, sync::Arc};

use serde::{Deserialize, Deserializer, de};

/// The optional parts of a response.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Answers {
    /// Which IETF fields go beside the `X-RateLimit-*` headers.
    pub ietf_headers: IetfHeaders,
    /// The browser applications that may read refusals and rate-limit headers.
    pub cors: Option<Cors>,
}

/// A dialect of the IETF `RateLimit` fields, whose syntax differs between drafts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum IetfHeaders {
    /// None are sent.
    #[default]
    Off,
    /// `RateLimit-Limit`, `RateLimit-Remaining`, `RateLimit-Reset` and `RateLimit-Policy: 100;w=60`.
    Draft6,
    /// `RateLimit: "api";r=42;t=18`, which draft 11 shares.
    Draft10,
    /// `RateLimit: "api";a=42;w=18`, the newest.
    Draft12,
}

/// The origins whose scripts may read refusals and rate-limit headers.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[cfg_attr(feature = "config", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Cors {
    /// Origins such as `https://app.example.com` or `https://*.example.com`, or `*` for any.
    #[serde(deserialize_with = "origins")]
    #[cfg_attr(feature = "config", schemars(schema_with = "origins_schema"))]
    origins: Arc<[Origin]>,
}

/// One entry of [`Cors`]: an origin, the subdomains of one, or `*`.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct Origin(Pattern);

#[derive(Clone, Debug, PartialEq, Eq)]
enum Pattern {
    Any,
    Exact(String),
    Subdomains { scheme: String, suffix: String },
}

/// A value that [`Answers`] cannot take.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum AnswersError {
    /// Not a dialect of the IETF fields.
    #[error("unknown dialect `{0}`: use draft-12 (the newest), draft-10, draft-6 or off")]
    Dialect(String),
    /// Not an origin.
    #[error(
        "`{0}` is not an origin: write a scheme and a host with no path, such as \
         https://app.example.com, https://*.example.com or http://localhost:5173, or \"*\" for any"
    )]
    Origin(String),
}

impl FromStr for IetfHeaders {
    type Err = AnswersError;

    fn from_str(text: &str) -> Result<Self, AnswersError> {
        match text.trim().to_ascii_lowercase().replace(['-', '_', ' '], "").as_str() {
            "off" | "false" | "no" => Ok(Self::Off),
            "draft6" | "draft06" => Ok(Self::Draft6),
            "draft10" | "draft11" => Ok(Self::Draft10),
            "draft12" | "on" | "true" | "yes" => Ok(Self::Draft12),
            _ => Err(AnswersError::Dialect(text.to_owned())),
        }
    }
}

impl<'de> Deserialize<'de> for IetfHeaders {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Visitor;

        impl de::Visitor<'_> for Visitor {
            type Value = IetfHeaders;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("draft-12, draft-10, draft-6 or off")
            }

            fn visit_bool<E: de::Error>(self, on: bool) -> Result<IetfHeaders, E> {
                Ok(if on { IetfHeaders::Draft12 } else { IetfHeaders::Off })
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<IetfHeaders, E> {
                text.parse().map_err(E::custom)
            }
        }

        deserializer.deserialize_any(Visitor)
    }
}

#[cfg(feature = "config")]
impl schemars::JsonSchema for IetfHeaders {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "IetfHeaders".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({
            "description": "The draft of the IETF RateLimit fields to send; true is the newest.",
            "enum": ["off", "draft-6", "draft-10", "draft-11", "draft-12", true, false],
        })
    }
}

impl Cors {
    /// Lets scripts from `origins` read refusals and rate-limit headers.
    pub fn new(origins: impl IntoIterator<Item = Origin>) -> Self {
        Self { origins: origins.into_iter().collect() }
    }

    /// Whether the list holds `*`.
    pub fn allows_any(&self) -> bool {
        self.origins.contains(&Origin(Pattern::Any))
    }

    /// Whether an entry other than `*` covers this value of an `Origin` header.
    pub fn names(&self, origin: &str) -> bool {
        self.origins.iter().any(|Origin(pattern)| match pattern {
            Pattern::Any => false,
            Pattern::Exact(exact) => origin == exact,
            Pattern::Subdomains { scheme, suffix } => origin
                .strip_prefix(scheme.as_str())
                .and_then(|host| host.strip_suffix(suffix.as_str()))
                .is_some_and(|labels| !labels.is_empty() && labels.bytes().all(is_host_byte)),
        })
    }
}

impl FromStr for Origin {
    type Err = AnswersError;

    /// Reads an origin into the form that browsers send: lower case, without a default port.
    fn from_str(text: &str) -> Result<Self, AnswersError> {
        let lower = text.trim().to_ascii_lowercase();
        if lower == "*" {
            return Ok(Self(Pattern::Any));
        }
        let invalid = || AnswersError::Origin(text.to_owned());
        let (scheme, authority) = lower.split_once("://").ok_or_else(invalid)?;
        let authority = authority.strip_suffix('/').unwrap_or(authority);
        let authority = match (scheme, authority.rsplit_once(':')) {
            ("http", Some((host, "80"))) | ("https", Some((host, "443"))) => host,
            _ => authority,
        };
        let parent = authority.strip_prefix("*.");
        let host = parent.unwrap_or(authority);
        let is_plain = |part: &str| {
            !part.is_empty() && part.bytes().all(|b| is_host_byte(b) || b":[]".contains(&b))
        };
        if !is_plain(scheme) || !is_plain(host) {
            return Err(invalid());
        }
        Ok(Self(match parent {
            Some(_) => {
                Pattern::Subdomains { scheme: format!("{scheme}://"), suffix: format!(".{host}") }
            }
            None => Pattern::Exact(format!("{scheme}://{host}")),
        }))
    }
}

impl TryFrom<String> for Origin {
    type Error = AnswersError;

    fn try_from(text: String) -> Result<Self, AnswersError> {
        text.parse()
    }
}

fn is_host_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b".-_".contains(&byte)
}

fn origins<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Arc<[Origin]>, D::Error> {
    struct Visitor;

    impl<'de> de::Visitor<'de> for Visitor {
        type Value = Arc<[Origin]>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("an origin or a list of origins")
        }

        fn visit_str<E: de::Error>(self, text: &str) -> Result<Self::Value, E> {
            Ok([text.parse().map_err(E::custom)?].into())
        }

        fn visit_seq<A: de::SeqAccess<'de>>(self, list: A) -> Result<Self::Value, A::Error> {
            let origins = Vec::deserialize(de::value::SeqAccessDeserializer::new(list))?;
            if origins.is_empty() {
                return Err(de::Error::custom("`origins` is empty: name one, or leave `cors` out"));
            }
            Ok(origins.into())
        }
    }

    deserializer.deserialize_any(Visitor)
}

#[cfg(feature = "config")]
fn origins_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
    schemars::json_schema!({ "type": ["string", "array"], "items": { "type": "string" } })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cors(origins: &str) -> Result<Cors, serde_json::Error> {
        serde_json::from_str(&format!(r#"{{"origins":{origins}}}"#))
    }

    #[test]
    fn origins_are_read_as_browsers_send_them() {
        let cors = cors(r#"["HTTPS://App.Example.com:443/", "http://[::1]:5173"]"#).unwrap();
        assert!(cors.names("https://app.example.com"));
        assert!(cors.names("http://[::1]:5173"));
        assert!(!cors.names("http://app.example.com"));
        assert!(!cors.names("https://app.example.com.other.test"));
        assert!(!cors.allows_any());
    }

    #[test]
    fn a_wildcard_covers_subdomains_only() {
        let cors = cors(r#""https://*.example.com""#).unwrap();
        assert!(cors.names("https://a.b.example.com"));
        for other in ["https://example.com", "https://notexample.com", "https://x/.example.com"] {
            assert!(!cors.names(other), "{other}");
        }
    }

    #[test]
    fn what_no_browser_would_send_is_refused() {
        for bad in [r#""example.com""#, r#""https://a.test/app""#, r#""https://a*.test""#] {
            assert!(cors(bad).unwrap_err().to_string().contains("is not an origin"), "{bad}");
        }
        assert!(cors("[]").unwrap_err().to_string().contains("is empty"));
    }

    #[test]
    fn dialects_are_read_as_typed() {
        let read = serde_json::from_str::<IetfHeaders>;
        assert_eq!(read("true").unwrap(), IetfHeaders::Draft12);
        assert_eq!(read(r#""Draft-06""#).unwrap(), IetfHeaders::Draft6);
        assert_eq!(read(r#""off""#).unwrap(), IetfHeaders::Off);
        assert!(read(r#""draft-9""#).unwrap_err().to_string().contains("draft-12"));
    }
}
