//! From text to the tree.

use std::fmt;

use serde::de::{Deserialize, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_saphyr::{Budget, Location, NonFiniteFloatPolicy, Options, Spanned};

use super::variables::{Variables, hide_braces, show_braces};
use super::{Entry, Fault, Node, Place, Value, syntax};

/// Twice as deep as any setting lies.
pub(super) const MAX_DEPTH: usize = 16;

/// Parses `text` and fills in its variables. Anchors and merge keys work, within the parser's limits.
pub(in crate::config) fn parse(text: &str, variables: Variables<'_>) -> Result<Node, Vec<Fault>> {
    let source = hide_braces(text);
    let raw = serde_saphyr::from_str_with_options(&source, options());
    let mut builder = Builder { source: &source, variables, faults: Vec::new() };
    let root = builder.node(raw.map_err(|error| vec![syntax::fault(&error, text)])?);
    if builder.faults.is_empty() { Ok(root) } else { Err(builder.faults) }
}

fn options() -> Options {
    let mut budget = Budget::default();
    budget.max_depth = MAX_DEPTH;
    // A thousand rules may well share one anchor.
    budget.enforce_alias_anchor_ratio = false;
    let mut options = Options::default();
    options.budget = Some(budget);
    options.alias_limits.max_total_replayed_events = 200_000;
    options.non_finite_float_policy = NonFiniteFloatPolicy::AsString;
    (options.emit_comments, options.with_snippet) = (false, false);
    options.reject_unsupported_tags = true;
    options
}

pub(super) fn place_of(location: Location) -> Place {
    Place { line: location.line() as usize, column: location.column() as usize }
}

struct Builder<'a> {
    source: &'a str,
    variables: Variables<'a>,
    faults: Vec<Fault>,
}

impl Builder<'_> {
    fn node(&mut self, raw: Spanned<Raw>) -> Node {
        let place = place_of(raw.defined);
        let value = match raw.value {
            Raw::Null => Value::Null,
            Raw::Typed(shown) => Value::Text(self.as_typed(raw.defined).unwrap_or(shown)),
            Raw::Text(text) => {
                Value::Text(self.variables.expand(&show_braces(&text)).unwrap_or_else(|fault| {
                    self.faults.push(fault.at(place));
                    String::new()
                }))
            }
            Raw::List(items) => {
                Value::List(items.into_iter().filter_map(|item| self.given(item)).collect())
            }
            Raw::Map(entries) => Value::Map(
                entries.into_iter().filter_map(|(key, value)| self.entry(key, value)).collect(),
            ),
        };
        Node { place, value }
    }

    /// `${NAME:-}` with nothing to put in is as if it were not there.
    fn given(&mut self, raw: Spanned<Raw>) -> Option<Node> {
        let is_optional =
            matches!(&raw.value, Raw::Text(text) if show_braces(text).ends_with(":-}"));
        let node = self.node(raw);
        let is_empty = matches!(&node.value, Value::Text(text) if text.is_empty());
        (!(is_optional && is_empty)).then_some(node)
    }

    fn entry(&mut self, key: Spanned<String>, value: Spanned<Raw>) -> Option<Entry> {
        let place = place_of(key.defined);
        if key.value != show_braces(&key.value) {
            self.faults.push(Fault::new("a variable works in a value, not in a key").at(place));
        }
        let key = Node { place, value: Value::Text(key.value) };
        Some(Entry { key, value: self.given(value)? })
    }

    fn as_typed(&self, location: Location) -> Option<String> {
        let span = location.span();
        let (start, length) = (span.byte_offset()? as usize, span.byte_len()? as usize);
        self.source.get(start..start + length).map(str::to_owned)
    }
}

enum Raw {
    Null,
    /// What YAML takes for a number or a boolean.
    Typed(String),
    Text(String),
    List(Vec<Spanned<Raw>>),
    Map(Vec<(Spanned<String>, Spanned<Raw>)>),
}

impl<'de> Deserialize<'de> for Raw {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Anything)
    }
}

struct Anything;

macro_rules! visit_typed {
    ($($method:ident: $type:ty),*) => {$(
        fn $method<E: Error>(self, value: $type) -> Result<Raw, E> {
            Ok(Raw::Typed(value.to_string()))
        }
    )*};
}

impl<'de> Visitor<'de> for Anything {
    type Value = Raw;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value, a list or a map")
    }

    visit_typed!(
        visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_i128: i128, visit_u128: u128,
        visit_f64: f64
    );

    fn visit_unit<E: Error>(self) -> Result<Raw, E> {
        Ok(Raw::Null)
    }

    fn visit_none<E: Error>(self) -> Result<Raw, E> {
        Ok(Raw::Null)
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Raw, E> {
        Ok(Raw::Text(text.to_owned()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Raw, A::Error> {
        let items = std::iter::from_fn(|| list.next_element().transpose());
        items.collect::<Result<_, _>>().map(Raw::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Raw, A::Error> {
        let entries = std::iter::from_fn(|| map.next_entry().transpose());
        entries.collect::<Result<_, _>>().map(Raw::Map)
    }
}
