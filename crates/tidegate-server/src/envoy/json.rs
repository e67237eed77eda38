//! Where proto3's JSON form differs from what serde would make of the messages.

use base64::Engine;
use bytes::Bytes;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serializer};
use serde_json::Value;
use tidegate::envoy::Unit;

use super::proto::OVER_LIMIT;

pub(super) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

pub(super) fn read_text<'de, D: Deserializer<'de>>(input: D) -> Result<Bytes, D::Error> {
    Ok(Option::<String>::deserialize(input)?.unwrap_or_default().into())
}

/// An integer may be quoted.
pub(super) fn read_number<'de, D, N>(input: D) -> Result<N, D::Error>
where
    D: Deserializer<'de>,
    N: TryFrom<u64>,
{
    let value = Value::deserialize(input)?;
    let number = match &value {
        Value::Null => Some(0),
        Value::String(digits) => digits.parse().ok(),
        other => other.as_u64(),
    };
    let number = number.and_then(|number| N::try_from(number).ok());
    number.ok_or_else(|| D::Error::custom(format_args!("{value} is not a count in range")))
}

/// An enum is its name or its number.
pub(super) fn read_unit<'de, D: Deserializer<'de>>(input: D) -> Result<i32, D::Error> {
    match Value::deserialize(input)? {
        Value::String(name) => name.parse().map(|unit: Unit| unit as i32).map_err(D::Error::custom),
        number => i32::deserialize(number).map_err(D::Error::custom),
    }
}

pub(super) fn write_unit<S: Serializer>(unit: &i32, output: S) -> Result<S::Ok, S::Error> {
    output.serialize_str(Unit::from_number(*unit).map_or("UNKNOWN", Unit::name))
}

pub(super) fn write_code<S: Serializer>(code: &i32, output: S) -> Result<S::Ok, S::Error> {
    output.serialize_str(if *code == OVER_LIMIT { "OVER_LIMIT" } else { "OK" })
}

pub(super) fn write_seconds<S: Serializer>(seconds: &u64, output: S) -> Result<S::Ok, S::Error> {
    output.collect_str(&format_args!("{seconds}s"))
}

pub(super) fn write_base64<S: Serializer>(bytes: &Bytes, output: S) -> Result<S::Ok, S::Error> {
    output.serialize_str(&base64::engine::general_purpose::STANDARD.encode(bytes))
}
