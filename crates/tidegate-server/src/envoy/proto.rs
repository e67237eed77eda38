//! The messages of `envoy.service.ratelimit.v3`, on the wire and as proto3 JSON.
//!
//! Strings that Envoy fills from a request are `bytes` here. That saves a copy, and a client
//! cannot make the call fail, and so slip through, by sending a header that is not UTF-8.

use bytes::Bytes;
use prost::Message;
use serde::{Deserialize, Serialize};

use super::json::{self, is_default};
use super::metadata::Struct;

pub(super) const OK: i32 = 1;
pub(super) const OVER_LIMIT: i32 = 2;

#[derive(Message, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a rate limit request")]
pub(super) struct RateLimitRequest {
    #[prost(bytes = "bytes", tag = "1")]
    #[serde(deserialize_with = "json::read_text")]
    pub domain: Bytes,
    #[prost(message, repeated, tag = "2")]
    pub descriptors: Vec<Descriptor>,
    /// Zero, like absence, leaves the cost to the rule.
    #[prost(uint32, tag = "3")]
    #[serde(alias = "hitsAddend", deserialize_with = "json::read_number")]
    pub hits_addend: u32,
}

#[derive(Message, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a descriptor")]
pub(super) struct Descriptor {
    #[prost(message, repeated, tag = "1")]
    pub entries: Vec<Entry>,
    #[prost(message, optional, tag = "2")]
    pub limit: Option<Override>,
    /// Wins over the request's, and here zero really is zero.
    #[prost(message, optional, tag = "3")]
    #[serde(alias = "hitsAddend")]
    pub hits_addend: Option<UInt64Value>,
    #[prost(bool, tag = "4")]
    #[serde(alias = "isNegativeHits")]
    pub is_negative_hits: bool,
}

impl Descriptor {
    pub(super) fn pairs(&self) -> impl Iterator<Item = (&[u8], &[u8])> + Clone {
        self.entries.iter().map(|entry| (&*entry.key, &*entry.value))
    }
}

#[derive(Message, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "an entry")]
pub(super) struct Entry {
    #[prost(bytes = "bytes", tag = "1")]
    #[serde(deserialize_with = "json::read_text")]
    pub key: Bytes,
    #[prost(bytes = "bytes", tag = "2")]
    #[serde(deserialize_with = "json::read_text")]
    pub value: Bytes,
}

#[derive(Message, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a limit override")]
pub(super) struct Override {
    #[prost(uint32, tag = "1")]
    #[serde(alias = "requestsPerUnit", deserialize_with = "json::read_number")]
    pub requests_per_unit: u32,
    #[prost(int32, tag = "2")]
    #[serde(deserialize_with = "json::read_unit")]
    pub unit: i32,
}

#[derive(Message, Deserialize)]
#[serde(transparent)]
pub(super) struct UInt64Value {
    #[prost(uint64, tag = "1")]
    #[serde(deserialize_with = "json::read_number")]
    pub value: u64,
}

#[derive(Message, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct RateLimitResponse {
    #[prost(int32, tag = "1")]
    #[serde(serialize_with = "json::write_code")]
    pub overall_code: i32,
    #[prost(message, repeated, tag = "2")]
    pub statuses: Vec<DescriptorStatus>,
    #[prost(message, repeated, tag = "3")]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub response_headers_to_add: Vec<HeaderValue>,
    #[prost(message, repeated, tag = "4")]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub request_headers_to_add: Vec<HeaderValue>,
    #[prost(bytes = "bytes", tag = "5")]
    #[serde(skip_serializing_if = "is_default", serialize_with = "json::write_base64")]
    pub raw_body: Bytes,
    #[prost(message, optional, tag = "6")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dynamic_metadata: Option<Struct>,
}

#[derive(Message, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct DescriptorStatus {
    #[prost(int32, tag = "1")]
    #[serde(serialize_with = "json::write_code")]
    pub code: i32,
    #[prost(message, optional, tag = "2")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub current_limit: Option<RateLimit>,
    #[prost(uint32, tag = "3")]
    #[serde(skip_serializing_if = "is_default")]
    pub limit_remaining: u32,
    #[prost(message, optional, tag = "4")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub duration_until_reset: Option<Duration>,
}

#[derive(Message, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct RateLimit {
    #[prost(uint32, tag = "1")]
    #[serde(skip_serializing_if = "is_default")]
    pub requests_per_unit: u32,
    #[prost(int32, tag = "2")]
    #[serde(serialize_with = "json::write_unit")]
    pub unit: i32,
    #[prost(string, tag = "3")]
    #[serde(skip_serializing_if = "is_default")]
    pub name: String,
}

/// `google.protobuf.Duration`, of which Envoy reads only the seconds.
#[derive(Message, Serialize)]
#[serde(transparent)]
pub(super) struct Duration {
    #[prost(uint64, tag = "1")]
    #[serde(serialize_with = "json::write_seconds")]
    pub seconds: u64,
}

#[derive(Message, Serialize)]
pub(super) struct HeaderValue {
    #[prost(string, tag = "1")]
    pub key: String,
    #[prost(string, tag = "2")]
    pub value: String,
}
