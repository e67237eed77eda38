//! The settings that all rules share.

use super::parse::{ParseError, refuse};
use super::{Attribute, Cidrs, Condition, Source};

/// The settings that all rules share: who is trusted, and how requests are read.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct RuleOptions {
    /// The attribute that names a client's tier, unless its record does.
    pub tier_from: Option<Attribute>,
    /// Addresses that are refused outright, even if they are also exempt.
    pub block: Cidrs,
    /// Addresses that no rule applies to.
    pub exempt: Cidrs,
    /// Headers that trusted proxies set themselves, in lower case.
    pub trusted_headers: Vec<String>,
    /// Peers whose forwarded address and trusted headers are believed.
    pub trusted_proxies: Cidrs,
    /// The header in which those proxies pass on the client's address, in lower case.
    pub forwarded_header: String,
    /// IPv6 clients are counted by networks of this length.
    pub ipv6_prefix: u8,
    /// The largest body that is searched for a field, in bytes.
    pub max_body: usize,
}

impl Default for RuleOptions {
    fn default() -> Self {
        Self {
            tier_from: None,
            block: Cidrs::default(),
            exempt: Cidrs::default(),
            trusted_headers: Vec::new(),
            trusted_proxies: Cidrs::default(),
            forwarded_header: "x-forwarded-for".to_owned(),
            ipv6_prefix: 64,
            max_body: 1 << 20,
        }
    }
}

impl RuleOptions {
    /// Refuses a condition that would grant a favour on the word of an untrusted header.
    pub fn check_favour(&self, condition: &Condition) -> Result<(), ParseError> {
        condition.attributes().try_for_each(|attribute| self.check_trusted(attribute))
    }

    /// Refuses a `tier_from` that would let clients choose their own tier.
    pub(super) fn check_tier_from(&self) -> Result<(), ParseError> {
        let Some(attribute) = &self.tier_from else { return Ok(()) };
        if matches!(attribute.source(), Source::Query | Source::Body | Source::Param) {
            refuse!(
                "any client can set `{attribute}` and so choose its tier; use a claim such as \
                 `jwt.plan`, or a header in `trusted_headers`"
            );
        }
        self.check_trusted(attribute)
    }

    fn check_trusted(&self, attribute: &Attribute) -> Result<(), ParseError> {
        match attribute.header() {
            Some(header) if !self.trusts(header) => refuse!(
                "any client can send `{attribute}`, so it cannot grant a favour; if your proxy \
                 sets it, add `{header}` to `trusted_headers`"
            ),
            _ => Ok(()),
        }
    }

    pub(super) fn trusts(&self, header: &str) -> bool {
        self.trusted_headers.iter().any(|trusted| trusted.eq_ignore_ascii_case(header))
    }
}
