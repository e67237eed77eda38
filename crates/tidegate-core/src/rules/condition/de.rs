//! Conditions as they are written in a file.

use std::fmt;

use serde::Deserialize;
use serde::de::value::MapAccessDeserializer;
use serde::de::{DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};

use super::{Clause, Condition, Pattern, Test};
use crate::rules::de::{OneOrMany, Parsed};
use crate::rules::{Attribute, Source};

impl<'de> Deserialize<'de> for Condition {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let OneOrMany(clauses) = OneOrMany::deserialize(deserializer)?;
        if clauses.is_empty() {
            return Err(D::Error::custom("an empty list matches no request"));
        }
        Ok(Self { clauses })
    }
}

impl<'de> Deserialize<'de> for Clause {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Tests)
    }
}

struct Tests;

impl<'de> Visitor<'de> for Tests {
    type Value = Clause;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map of attributes, such as `{ path: /v1/** }`")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Clause, A::Error> {
        let mut tests = Vec::new();
        while let Some(attribute) = map.next_key::<Attribute>()? {
            let patterns = map.next_value_seed(Patterns(&attribute))?;
            tests.push(Test::new(attribute, patterns));
        }
        Ok(Clause::new(tests))
    }
}

/// Reads the patterns for one attribute.
#[derive(Clone, Copy)]
struct Patterns<'a>(&'a Attribute);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Special {
    regex: Option<Parsed<String>>,
    present: Option<bool>,
}

impl<'de> DeserializeSeed<'de> for Patterns<'_> {
    type Value = Vec<Pattern>;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Vec<Pattern>, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Patterns<'_> {
    type Value = Vec<Pattern>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value, a list, `{ regex: … }` or `{ present: false }`")
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Vec<Pattern>, E> {
        Pattern::parse(self.0, text).map(|pattern| vec![pattern]).map_err(E::custom)
    }

    fn visit_bool<E: Error>(self, value: bool) -> Result<Vec<Pattern>, E> {
        self.visit_str(&value.to_string())
    }

    fn visit_u64<E: Error>(self, value: u64) -> Result<Vec<Pattern>, E> {
        self.visit_str(&value.to_string())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Vec<Pattern>, A::Error> {
        let mut patterns = Vec::new();
        let mut networks = Vec::new();
        while let Some(item) = items.next_element_seed(self)? {
            for pattern in item {
                match pattern {
                    // One set is searched faster than many.
                    Pattern::Networks(set) => networks.extend_from_slice(set.networks()),
                    pattern => patterns.push(pattern),
                }
            }
        }
        if !networks.is_empty() {
            patterns.push(Pattern::Networks(networks.into_iter().collect()));
        }
        if patterns.is_empty() {
            return Err(A::Error::custom("an empty list matches no value"));
        }
        Ok(patterns)
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Vec<Pattern>, A::Error> {
        let pattern = match Special::deserialize(MapAccessDeserializer::new(map))? {
            Special { regex: None, present: Some(present) } => Ok(Pattern::Present(present)),
            Special { regex: Some(_), .. } if self.0.source() == Source::Ip => {
                Err(A::Error::custom("match an address by its network, such as `10.0.0.0/8`"))
            }
            Special { regex: Some(Parsed(regex)), present: None } => {
                Pattern::regex(self.0, &regex).map_err(A::Error::custom)
            }
            _ => Err(A::Error::custom("give either `regex` or `present`")),
        };
        pattern.map(|pattern| vec![pattern])
    }
}
