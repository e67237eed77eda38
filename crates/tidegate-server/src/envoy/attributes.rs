//! A call's descriptors as the attributes of a request, for Tidegate's own rules.
//!
//! Together the descriptors describe one request. Where they disagree, as two values of one key
//! do, the request is read once from each of them, and every count that turns up is charged once.

use tidegate::rules::{Attribute, Condition, Request, Rule};

use super::proto::{Descriptor, RateLimitRequest};

/// The request as one descriptor tells it, with the others filling its gaps.
pub(super) struct Described<'a> {
    pub(super) call: &'a RateLimitRequest,
    pub(super) descriptor: &'a Descriptor,
    /// Whether the Envoy that asks is in `trusted_proxies`.
    pub(super) is_trusted: bool,
}

impl Described<'_> {
    fn find(&self, is_wanted: impl Fn(&[u8]) -> bool) -> Option<&[u8]> {
        let others = self.call.descriptors.iter().flat_map(Descriptor::pairs);
        self.descriptor
            .pairs()
            .chain(others)
            .find(|(key, _)| is_wanted(key))
            .map(|(_, value)| value)
    }
}

impl Request for Described<'_> {
    fn header(&self, lowercase_name: &str) -> impl Iterator<Item = &[u8]> {
        self.find(|key| names_header(key, lowercase_name)).into_iter()
    }

    fn supplied(&self, attribute: &str) -> Option<&[u8]> {
        match attribute {
            "domain" => Some(&self.call.domain),
            _ => self.find(|key| names(key, attribute)),
        }
    }

    fn is_trusted(&self) -> bool {
        self.is_trusted
    }
}

/// Whether an entry's key gives an attribute. Envoy's action for the address fixes its own key.
fn names(key: &[u8], attribute: &str) -> bool {
    match attribute.strip_prefix("header.") {
        Some(header) => names_header(key, header),
        None => key == attribute.as_bytes() || attribute == "ip" && key == b"remote_address",
    }
}

fn names_header(key: &[u8], name: &str) -> bool {
    key.strip_prefix(b"header.").is_some_and(|key| key.eq_ignore_ascii_case(name.as_bytes()))
}

/// How closely a descriptor is tied to a rule. The closest one sets the cost and gets the status.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Tie {
    /// It holds a part of the rule's key.
    Key,
    /// It holds something that the rule matches on.
    Match,
    /// The rule covers the call as a whole.
    None,
}

impl Tie {
    pub(super) const CLOSEST_FIRST: [Self; 3] = [Self::Key, Self::Match, Self::None];

    pub(super) fn between(descriptor: &Descriptor, rule: &Rule) -> Self {
        let holds = |attribute: &Attribute| {
            descriptor.pairs().any(|(key, _)| names(key, attribute.as_str()))
        };
        if rule.key.attributes().iter().any(holds) {
            Self::Key
        } else if rule.matches.iter().flat_map(Condition::attributes).any(holds) {
            Self::Match
        } else {
            Self::None
        }
    }
}
