//! A YAML document as a tree in which every value knows its place.
//!
//! Scalars stay the text that was typed until a setting gives them a type, so a password `007`
//! keeps its zeros, and a variable's value can never add to the document's structure.

mod de;
mod parse;
mod syntax;
mod variables;

use serde::de::DeserializeOwned;

pub(super) use self::parse::parse;
pub(super) use self::variables::Variables;

/// A line and a column, from 1.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Place {
    pub(super) line: usize,
    pub(super) column: usize,
}

/// Something wrong in a document. The innermost node that it passes on its way out places it.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub(super) struct Fault {
    pub(super) place: Option<Place>,
    pub(super) message: String,
}

impl Fault {
    pub(super) fn new(message: impl ToString) -> Self {
        Self { place: None, message: message.to_string() }
    }

    pub(super) fn at(self, place: Place) -> Self {
        Self { place: self.place.or(Some(place)), ..self }
    }
}

#[derive(Debug)]
pub(super) struct Node {
    pub(super) place: Place,
    pub(super) value: Value,
}

#[derive(Debug)]
pub(super) enum Value {
    Null,
    Text(String),
    List(Vec<Node>),
    Map(Vec<Entry>),
}

#[derive(Debug)]
pub(super) struct Entry {
    key: Node,
    value: Node,
}

impl Node {
    /// Reads a map of settings that are all optional, and notes each one that is wrong.
    pub(super) fn read<T: DeserializeOwned>(&self, faults: &mut Vec<Fault>) -> Option<T> {
        let first = match de::read(self) {
            Ok(settings) => return Some(settings),
            Err(fault) => fault,
        };
        match &self.value {
            Value::Map(entries) => {
                faults.extend(entries.iter().filter_map(|entry| de::read_entry::<T>(entry).err()));
            }
            _ => faults.push(first),
        }
        None
    }

    /// The value of `key`, if this is a map that has it.
    pub(super) fn get(&self, key: &str) -> Option<&Node> {
        self.entry(key).map(|entry| &entry.value)
    }

    /// The items, if this is a list.
    pub(super) fn items(&self) -> &[Node] {
        match &self.value {
            Value::List(items) => items,
            _ => &[],
        }
    }

    /// Where the last of the nested `keys` is written, or else the nearest one that is.
    pub(super) fn place_of(&self, keys: &[impl AsRef<str>]) -> Place {
        let (mut node, mut place) = (self, self.place);
        for key in keys {
            let Some(entry) = node.entry(key.as_ref()) else { break };
            (node, place) = (&entry.value, entry.key.place);
        }
        place
    }

    fn entry(&self, key: &str) -> Option<&Entry> {
        let Value::Map(entries) = &self.value else { return None };
        entries.iter().find(|entry| entry.name() == key)
    }
}

impl Entry {
    fn name(&self) -> &str {
        match &self.key.value {
            Value::Text(name) => name,
            _ => "",
        }
    }
}
