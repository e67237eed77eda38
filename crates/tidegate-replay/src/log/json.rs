//! Reads a line of JSON into a row.

use std::borrow::Cow;
use std::fmt;

use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::columns::{Columns, fold_into};
use super::row::Row;
use super::{Flaw, Format};

/// Caddy's request headers lie three objects deep. Anything deeper than this is passed over.
const MAX_DEPTH: usize = 6;

/// Gives `row` the line's fields, the nested ones under dotted names, and tells whose log it is.
pub(super) fn read(line: &str, columns: &Columns, row: &mut Row) -> Result<Format, Flaw> {
    let mut walk = Walk { columns, row, name: String::new(), depth: 0, format: Format::Json };
    walk.object(line)
        // Without `escape=json`, nginx writes quotes and other bytes as `\x22`.
        .or_else(|error| {
            if line.contains(r"\x") {
                walk.restart(&line.replace(r"\x", r"\u00"))
            } else {
                Err(error)
            }
        })
        .map_err(|_| Flaw::BadJson)?;
    Ok(walk.format)
}

/// A string that is borrowed unless it has escapes.
#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

struct Walk<'a> {
    columns: &'a Columns,
    row: &'a mut Row,
    /// The folded name of the field being read.
    name: String,
    depth: usize,
    format: Format,
}

impl Walk<'_> {
    fn restart(&mut self, line: &str) -> serde_json::Result<()> {
        self.row.clear();
        self.name.clear();
        self.depth = 0;
        self.object(line)
    }

    fn object(&mut self, json: &str) -> serde_json::Result<()> {
        self.depth += 1;
        let mut deserializer = serde_json::Deserializer::from_str(json);
        deserializer.deserialize_map(&mut *self)?;
        self.depth -= 1;
        deserializer.end()
    }

    fn field(&mut self, json: &str) -> serde_json::Result<()> {
        match self.name.as_str() {
            "requestremoteip" | "requestremoteaddr" => self.format = Format::Caddy,
            "startutc" | "downstreamstatus" => self.format = Format::Traefik,
            "responseflags" | "downstreamremoteaddress" | "upstreamcluster" => {
                self.format = Format::Envoy
            }
            _ => {}
        }
        if json.starts_with('{') {
            return if self.depth < MAX_DEPTH { self.object(json) } else { Ok(()) };
        }
        let targets = self.columns.targets(&self.name);
        if targets.is_empty() {
            return Ok(());
        }
        let value = match json.as_bytes().first() {
            Some(b'"') => serde_json::from_str::<Text>(json)?.0,
            // The lines of one header.
            Some(b'[') => match serde_json::from_str::<Vec<String>>(json) {
                Ok(lines) if !lines.is_empty() => lines.join(", ").into(),
                _ => return Ok(()),
            },
            _ if json == "null" => "".into(),
            _ => json.into(),
        };
        // What Caddy and Traefik write in place of a secret.
        if value != "REDACTED" {
            self.row.set(targets, &value);
        }
        Ok(())
    }
}

impl<'de> Visitor<'de> for &mut Walk<'_> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        let parent = self.name.len();
        while let Some((Text(key), value)) = map.next_entry::<Text, &RawValue>()? {
            fold_into(&key, &mut self.name);
            self.field(value.get()).map_err(serde::de::Error::custom)?;
            self.name.truncate(parent);
        }
        Ok(())
    }
}
