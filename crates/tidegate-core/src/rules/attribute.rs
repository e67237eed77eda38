//! The names of what rules see of a request.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use super::de::serde_as_text;
use super::parse::{ParseError, nearest, refuse};

/// Where an attribute's value comes from.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Source {
    /// `ip`: the client's address.
    Ip,
    /// `method`, in upper case.
    Method,
    /// `host`, in lower case and without its port.
    Host,
    /// `path`, normalised.
    Path,
    /// `header.NAME`.
    Header,
    /// `query.NAME`.
    Query,
    /// `cookie.NAME`.
    Cookie,
    /// `bearer`: the token of the `Authorization` header.
    Bearer,
    /// `jwt.CLAIM`, from a bearer token that verifies.
    Jwt,
    /// `account`, from the client's record.
    Account,
    /// `param.NAME`, from `{NAME}` in the rule's path.
    Param,
    /// `body.NAME`: a JSON or form field.
    Body,
    /// Any other name, which the caller supplies.
    Caller,
}

impl Source {
    /// Whether one value can be written in several ways.
    pub(super) fn has_spellings(self) -> bool {
        matches!(self, Self::Ip | Self::Method | Self::Host | Self::Path)
    }

    /// Whether the value can be read from the request's head, with nothing to look up.
    pub(super) fn is_in_head(self) -> bool {
        !matches!(self, Self::Body | Self::Jwt | Self::Account)
    }
}

const WHOLE: [(&str, Source); 6] = [
    ("ip", Source::Ip),
    ("method", Source::Method),
    ("host", Source::Host),
    ("path", Source::Path),
    ("bearer", Source::Bearer),
    ("account", Source::Account),
];

const PREFIXES: [(&str, Source); 6] = [
    ("header", Source::Header),
    ("query", Source::Query),
    ("cookie", Source::Cookie),
    ("jwt", Source::Jwt),
    ("param", Source::Param),
    ("body", Source::Body),
];

/// Words that are one letter away from a built-in name, and yet no misspelling of it.
const LOOKALIKES: [&str; 3] = ["cost", "post", "patch"];

/// Something that rules can see of a request, such as `ip` or `header.x-api-key`.
#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Attribute {
    source: Source,
    text: Arc<str>,
    name_starts: usize,
    domain: u64,
}

impl Attribute {
    fn new(source: Source, prefix: &str, name: &str) -> Self {
        let text = format!("{prefix}{name}");
        Self { source, domain: domain_of(&text), text: text.into(), name_starts: prefix.len() }
    }

    /// The client's address.
    pub fn ip() -> Self {
        Self::new(Source::Ip, "", "ip")
    }

    /// An attribute that a caller supplies under exactly this name, whatever it looks like.
    pub fn plain(name: &str) -> Self {
        Self::new(Source::Caller, "", name)
    }

    /// Where the value comes from.
    #[inline]
    pub fn source(&self) -> Source {
        self.source
    }

    /// The whole attribute: `header.x-api-key`.
    #[inline]
    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// The part after the prefix: `x-api-key`.
    #[inline]
    pub fn name(&self) -> &str {
        &self.text[self.name_starts..]
    }

    /// Keeps the digests of this attribute's values apart from those of every other.
    #[inline]
    pub(super) fn domain(&self) -> u64 {
        self.domain
    }

    /// The header that carries the value as the client sent it, if one does.
    pub(super) fn header(&self) -> Option<&str> {
        match self.source {
            Source::Header => Some(self.name()),
            Source::Cookie => Some("cookie"),
            Source::Bearer => Some("authorization"),
            _ => None,
        }
    }
}

/// A digest domain that is the same on every node and in every release.
pub(super) fn domain_of(label: &str) -> u64 {
    let mut bytes = [0; 8];
    bytes.copy_from_slice(&blake3::hash(label.as_bytes()).as_bytes()[..8]);
    u64::from_le_bytes(bytes)
}

impl FromStr for Attribute {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let text = text.trim();
        let Some((prefix, name)) = text.split_once('.') else {
            return whole(text);
        };
        let Some((prefix, source)) = find(&PREFIXES, prefix) else {
            match nearest(prefix, PREFIXES.map(|(prefix, _)| prefix)) {
                Some(prefix) => {
                    refuse!("unknown attribute `{text}`; did you mean `{prefix}.{name}`?")
                }
                None => refuse!(
                    "unknown attribute `{text}`; a name with a dot starts with `header.`, `query.`, \
                     `cookie.`, `jwt.`, `param.` or `body.`"
                ),
            }
        };
        let name = match source {
            _ if name.is_empty() => refuse!("`{text}` needs a name after the dot"),
            Source::Header => name.parse::<HeaderName>()?.0,
            _ => name.to_owned(),
        };
        Ok(Self::new(source, &format!("{prefix}."), &name))
    }
}

fn find(table: &[(&'static str, Source)], word: &str) -> Option<(&'static str, Source)> {
    table.iter().copied().find(|(name, _)| word.eq_ignore_ascii_case(name))
}

/// An attribute without a prefix: a built-in one, or a caller's own.
fn whole(text: &str) -> Result<Attribute, ParseError> {
    if let Some((name, source)) = find(&WHOLE, text) {
        return Ok(Attribute::new(source, "", name));
    }
    if let Some((prefix, _)) = find(&PREFIXES, text.strip_suffix('s').unwrap_or(text)) {
        refuse!("`{text}` needs a name, as in `{prefix}.NAME`");
    }
    if text.is_empty()
        || text.len() > 256
        || !text.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
    {
        refuse!(
            "`{text}` is not an attribute; write it like `ip`, `header.x-api-key` or `user`, and \
             several as a list, like `[ip, user]`"
        );
    }
    // `ip` is too short to tell a slip from another word, such as `id` or `zip`.
    let slip = WHOLE[1..].iter().find(|(name, _)| strsim::osa_distance(text, name) == 1);
    match slip {
        Some((name, _)) if !LOOKALIKES.contains(&text) => {
            refuse!("unknown attribute `{text}`; did you mean `{name}`?")
        }
        _ => Ok(Attribute::plain(text)),
    }
}

impl fmt::Display for Attribute {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.text)
    }
}

impl fmt::Debug for Attribute {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.text.fmt(f)
    }
}

serde_as_text!(Attribute);

/// The name of an HTTP header, in lower case.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct HeaderName(pub String);

impl FromStr for HeaderName {
    type Err = ParseError;

    fn from_str(name: &str) -> Result<Self, ParseError> {
        let is_token =
            |byte: u8| byte.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(&byte);
        if name.is_empty() || !name.bytes().all(is_token) {
            refuse!("`{name}` is not a header name, such as `x-api-key`");
        }
        Ok(Self(name.to_ascii_lowercase()))
    }
}

impl fmt::Display for HeaderName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

serde_as_text!(HeaderName);
