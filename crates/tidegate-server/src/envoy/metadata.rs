//! The dynamic metadata of an answer, in the shape that envoyproxy/ratelimit gives it.

use std::collections::BTreeMap;

use prost::{Message, Oneof};
use serde::Serialize;
use serde_json::{Map, Value as Json, json};
use tidegate::envoy::{Limit, Unit};

use super::proto::{Descriptor, RateLimitRequest};

/// The call as it was received, and the `metadata` of the limits that it passed.
pub(super) fn describe<'a>(
    request: &RateLimitRequest,
    passed: impl Iterator<Item = &'a Limit>,
) -> Struct {
    let mut fields = Map::new();
    fields.insert("domain".into(), String::from_utf8_lossy(&request.domain).into());
    fields.insert("descriptors".into(), request.descriptors.iter().map(descriptor).collect());
    if request.hits_addend != 0 {
        fields.insert("hitsAddend".into(), request.hits_addend.into());
    }
    let mut metadata = Map::new();
    passed.for_each(|limit| merge(&mut metadata, &limit.metadata));
    if !metadata.is_empty() {
        fields.insert("metadata".into(), metadata.into());
    }
    fields.into()
}

fn descriptor(descriptor: &Descriptor) -> Json {
    let text = String::from_utf8_lossy;
    let entries = descriptor.pairs().map(|(key, value)| format!("{}={}", text(key), text(value)));
    let mut fields = json!({ "entries": entries.collect::<Json>() });
    if let Some(limit) = &descriptor.limit {
        let unit = Unit::from_number(limit.unit).map_or("UNKNOWN", Unit::name);
        fields["limit"] =
            format!("requests_per_unit:{} unit:{unit}", limit.requests_per_unit).into();
    }
    if let Some(hits) = &descriptor.hits_addend {
        fields["hitsAddend"] = hits.value.into();
    }
    fields
}

/// Maps merge at every depth; otherwise the first value wins.
fn merge(into: &mut Map<String, Json>, from: &Map<String, Json>) {
    for (name, value) in from {
        match (into.get_mut(name), value) {
            (Some(Json::Object(into)), Json::Object(from)) => merge(into, from),
            (Some(_), _) => {}
            (None, _) => drop(into.insert(name.clone(), value.clone())),
        }
    }
}

/// `google.protobuf.Struct`.
#[derive(PartialEq, Message, Serialize)]
#[serde(transparent)]
pub(super) struct Struct {
    #[prost(btree_map = "string, message", tag = "1")]
    fields: BTreeMap<String, Value>,
}

#[derive(PartialEq, Message, Serialize)]
#[serde(transparent)]
struct Value {
    #[prost(oneof = "Kind", tags = "1, 2, 3, 4, 5, 6")]
    kind: Option<Kind>,
}

#[derive(PartialEq, Oneof, Serialize)]
#[serde(untagged)]
enum Kind {
    #[prost(int32, tag = "1")]
    #[serde(serialize_with = "write_null")]
    Null(i32),
    #[prost(double, tag = "2")]
    Number(f64),
    #[prost(string, tag = "3")]
    String(String),
    #[prost(bool, tag = "4")]
    Bool(bool),
    #[prost(message, tag = "5")]
    Struct(Struct),
    #[prost(message, tag = "6")]
    List(List),
}

#[derive(PartialEq, Message, Serialize)]
#[serde(transparent)]
struct List {
    #[prost(message, repeated, tag = "1")]
    values: Vec<Value>,
}

fn write_null<S: serde::Serializer>(_: &i32, output: S) -> Result<S::Ok, S::Error> {
    output.serialize_unit()
}

impl From<Map<String, Json>> for Struct {
    fn from(map: Map<String, Json>) -> Self {
        Self { fields: map.into_iter().map(|(name, value)| (name, value.into())).collect() }
    }
}

impl From<Json> for Value {
    fn from(json: Json) -> Self {
        let kind = match json {
            Json::Null => Kind::Null(0),
            Json::Bool(value) => Kind::Bool(value),
            Json::Number(number) => Kind::Number(number.as_f64().unwrap_or_default()),
            Json::String(text) => Kind::String(text),
            Json::Array(items) => {
                Kind::List(List { values: items.into_iter().map(Value::from).collect() })
            }
            Json::Object(map) => Kind::Struct(map.into()),
        };
        Self { kind: Some(kind) }
    }
}
