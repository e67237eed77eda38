//! The claims of a verified token.

use std::collections::HashMap;

use serde_json::{Map, Value};

/// The claims of a verified token as text, ready to be read on every request.
///
/// A nested claim is named by its path, such as `org.plan`. A list has several values.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Claims {
    values: HashMap<String, Vec<String>, foldhash::fast::RandomState>,
}

impl Claims {
    /// The values of a claim; none if the token lacks it.
    pub fn get(&self, name: &str) -> &[String] {
        self.values.get(name).map_or(&[], Vec::as_slice)
    }

    fn add(&mut self, name: &str, value: Value) {
        let text = match value {
            Value::Null => return,
            Value::Array(items) => return items.into_iter().for_each(|item| self.add(name, item)),
            Value::Object(fields) => {
                return fields
                    .into_iter()
                    .for_each(|(field, value)| self.add(&format!("{name}.{field}"), value));
            }
            Value::String(text) => text,
            scalar => scalar.to_string(),
        };
        self.values.entry(name.to_owned()).or_default().push(text);
    }
}

impl From<Map<String, Value>> for Claims {
    fn from(payload: Map<String, Value>) -> Self {
        let mut claims = Self::default();
        payload.into_iter().for_each(|(name, value)| claims.add(&name, value));
        claims
    }
}
