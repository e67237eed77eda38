//! From the tree to typed settings, with errors worded for the person who wrote the file.

use std::{fmt, slice};

use serde::de::{
    self, DeserializeOwned, DeserializeSeed, Deserializer, Expected, IntoDeserializer, MapAccess,
    SeqAccess, Unexpected, Visitor, value::MapAccessDeserializer,
};
use tidegate_core::rules::{Count, nearest};

use super::{Entry, Fault, Node, Value};

pub(super) fn read<T: DeserializeOwned>(node: &Node) -> Result<T, Fault> {
    T::deserialize(node).map_err(|fault| fault.at(node.place))
}

/// Reads a map that has only this entry.
pub(super) fn read_entry<T: DeserializeOwned>(entry: &Entry) -> Result<T, Fault> {
    T::deserialize(MapAccessDeserializer::new(Entries::new(slice::from_ref(entry))))
}

impl Node {
    fn visit<'de, S: DeserializeSeed<'de>>(&self, seed: S) -> Result<S::Value, Fault> {
        seed.deserialize(self).map_err(|fault| fault.at(self.place))
    }

    fn mismatch(&self, expected: &str) -> Fault {
        let found = match self.value {
            Value::Null => "nothing",
            Value::Text(_) => "a single value",
            Value::List(_) => "a list",
            Value::Map(_) => "a map",
        };
        Fault::new(format!("expected {expected}, not {found}"))
    }

    fn text(&self, expected: &str) -> Result<&str, Fault> {
        match &self.value {
            Value::Text(text) => Ok(text),
            _ => Err(self.mismatch(expected)),
        }
    }
}

macro_rules! deserialize_counts {
    ($($method:ident)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
            visitor.visit_u64(self.text("a number")?.parse::<Count>().map_err(Fault::new)?.0)
        }
    )*};
}

impl<'de> Deserializer<'de> for &Node {
    type Error = Fault;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        match &self.value {
            Value::Null => visitor.visit_unit(),
            Value::Text(text) => visitor.visit_str(text),
            Value::List(items) => visitor.visit_seq(Items(items.iter())),
            Value::Map(entries) => visitor.visit_map(Entries::new(entries)),
        }
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        match self.text("`true` or `false`")?.trim().to_lowercase().as_str() {
            "true" | "yes" | "on" | "1" => visitor.visit_bool(true),
            "false" | "no" | "off" | "0" => visitor.visit_bool(false),
            other => Err(Fault::new(format!("expected `true` or `false`, not `{other}`"))),
        }
    }

    deserialize_counts!(deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64);

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        visitor.visit_some(self)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, Fault> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        match self.value {
            Value::List(_) => self.deserialize_any(visitor),
            _ => Err(self.mismatch("a list, with `- ` before each item")),
        }
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        keys: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Fault> {
        match self.value {
            Value::Map(_) => self.deserialize_any(visitor),
            _ => Err(self.mismatch(&format!(
                "a map with keys such as {}",
                listed(&keys[..keys.len().min(3)])
            ))),
        }
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        names: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Fault> {
        let text = self.text(&listed(names))?;
        let letters = |name: &str| name.to_lowercase().replace(['-', '_', ' '], "");
        let name = names.iter().copied().find(|name| letters(name) == letters(text));
        visitor.visit_enum(name.unwrap_or(text).into_deserializer())
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        visitor.visit_unit()
    }

    serde::forward_to_deserialize_any! {
        i8 i16 i32 i64 f32 f64 char str string bytes byte_buf unit unit_struct tuple tuple_struct
        map identifier
    }
}

struct Items<'a>(slice::Iter<'a, Node>);

impl<'de> SeqAccess<'de> for Items<'_> {
    type Error = Fault;

    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Fault> {
        self.0.next().map(|item| item.visit(seed)).transpose()
    }
}

struct Entries<'a> {
    keys: slice::Iter<'a, Entry>,
    values: slice::Iter<'a, Entry>,
}

impl<'a> Entries<'a> {
    fn new(entries: &'a [Entry]) -> Self {
        Self { keys: entries.iter(), values: entries.iter() }
    }
}

impl<'de> MapAccess<'de> for Entries<'_> {
    type Error = Fault;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Fault> {
        self.keys.next().map(|entry| entry.key.visit(seed)).transpose()
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Fault> {
        let entry = self.values.next().ok_or_else(|| Fault::new("a value is missing"))?;
        // Read as a default, a forgotten `key:` or `match:` would quietly limit everybody.
        if matches!(entry.value.value, Value::Null) {
            let message = format!("`{}` has no value; give it one, or leave it out", entry.name());
            return Err(Fault::new(message).at(entry.key.place));
        }
        entry.value.visit(seed)
    }
}

impl de::Error for Fault {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self::new(message)
    }

    /// Does not repeat the value, which may be a secret in the wrong place.
    fn invalid_type(found: Unexpected<'_>, expected: &dyn Expected) -> Self {
        let found = match found {
            Unexpected::Unit => "nothing",
            Unexpected::Seq => "a list",
            Unexpected::Map => "a map",
            _ => "a single value",
        };
        Self::new(format!("expected {expected}, not {found}"))
    }

    fn invalid_value(found: Unexpected<'_>, expected: &dyn Expected) -> Self {
        match found {
            Unexpected::Unsigned(0) => Self::new("this must be 1 or more"),
            Unexpected::Unsigned(number) => Self::new(format!("{number} is too large here")),
            _ => Self::new(format!("expected {expected}")),
        }
    }

    fn unknown_variant(name: &str, names: &'static [&'static str]) -> Self {
        unknown("value", name, names)
    }

    fn unknown_field(name: &str, names: &'static [&'static str]) -> Self {
        match name.split_once([':', '=']) {
            Some((key, _)) => Self::new(format!("write a colon and a space after `{key}`")),
            None if name.starts_with(char::is_numeric) => {
                Self::new("within `{ }` a comma ends a value; put one like `1,000/s` in quotes")
            }
            None => unknown("key", name, names),
        }
    }

    fn missing_field(name: &'static str) -> Self {
        Self::new(format!("`{name}` is missing here"))
    }
}

fn unknown(what: &str, name: &str, names: &[&str]) -> Fault {
    let advice = match nearest(name, names.iter().copied()) {
        Some(name) => format!("did you mean `{name}`?"),
        None => format!("here it can be {}", listed(names)),
    };
    // Escaping shows what the eye misses, such as a no-break space.
    Fault::new(format!("unknown {what} `{}`; {advice}", name.escape_debug()))
}

fn listed(names: &[&str]) -> String {
    match names {
        [most @ .., last] if !most.is_empty() => format!("`{}` or `{last}`", most.join("`, `")),
        _ => format!("`{}`", names.concat()),
    }
}
