//! A request that is described by names and values.

use std::borrow::Cow;
use std::net::IpAddr;

use smallvec::SmallVec;

use super::{Request, parse_address};

/// A request that a trusted caller describes by its attributes, borrowed or owned.
///
/// ```
/// use tidegate_core::rules::Attributes;
///
/// let request = Attributes::from_iter([("ip", "192.0.2.7"), ("header.x-api-key", "k123")]);
/// assert_eq!(request.get("ip"), Some("192.0.2.7"));
/// ```
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Attributes<'a> {
    entries: SmallVec<[(Cow<'a, str>, Cow<'a, str>); 6]>,
}

impl<'a> Attributes<'a> {
    /// A request of which nothing is known.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds an attribute. A `path` may carry a query, and a header may be added more than once.
    #[inline]
    pub fn push(&mut self, name: impl Into<Cow<'a, str>>, value: impl Into<Cow<'a, str>>) {
        self.entries.push((name.into(), value.into()));
    }

    /// The same request with one more attribute.
    pub fn with(mut self, name: impl Into<Cow<'a, str>>, value: impl Into<Cow<'a, str>>) -> Self {
        self.push(name, value);
        self
    }

    /// The first value given for `name`.
    #[inline]
    pub fn get(&self, name: &str) -> Option<&str> {
        self.iter().find(|(given, _)| *given == name).map(|(_, value)| value)
    }

    /// The names and values, in the order given.
    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.entries.iter().map(|(name, value)| (&**name, &**value))
    }
}

impl<'a, N: Into<Cow<'a, str>>, V: Into<Cow<'a, str>>> FromIterator<(N, V)> for Attributes<'a> {
    fn from_iter<I: IntoIterator<Item = (N, V)>>(entries: I) -> Self {
        Self {
            entries: entries.into_iter().map(|(name, value)| (name.into(), value.into())).collect(),
        }
    }
}

impl Request for Attributes<'_> {
    #[inline]
    fn ip(&self) -> Option<IpAddr> {
        parse_address(self.get("ip")?.as_bytes())
    }

    #[inline]
    fn header(&self, lowercase_name: &str) -> impl Iterator<Item = &[u8]> {
        self.iter().filter_map(move |(name, value)| {
            name.strip_prefix("header.")?
                .eq_ignore_ascii_case(lowercase_name)
                .then_some(value.as_bytes())
        })
    }

    #[inline]
    fn supplied(&self, attribute: &str) -> Option<&[u8]> {
        self.get(attribute).map(str::as_bytes)
    }

    fn is_trusted(&self) -> bool {
        true
    }
}
