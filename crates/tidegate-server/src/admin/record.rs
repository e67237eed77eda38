//! A client's record, as the API takes and shows it.

use std::collections::BTreeMap;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize};
use tidegate::control::{ClientRecord, NewRecord, StoredRecord};
use tidegate::rules::de::{Parsed, parsed};
use tidegate::rules::{Allowance, Attribute, Span};
use tidegate::{ClientId, Limiter, Timestamp};
use utoipa::ToSchema;

use super::who::client_with;
use super::{ApiError, Result};

/// What is known of one client. Every field is optional.
#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Record {
    /// The attribute that names the client.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>, example = "header.x-api-key")]
    pub(crate) attribute: Option<Attribute>,
    /// That attribute's value, in an import. Only its digest is kept.
    #[serde(skip_serializing)]
    #[schema(value_type = Option<String>, write_only)]
    pub(crate) value: Option<Parsed<String>>,
    /// The digest of the value.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>)]
    pub(crate) id: Option<ClientId>,
    /// Its tier, which wins over `tier_from`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) tier: Option<String>,
    /// Limits of its own, by rule, which win over its tier's.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    #[schema(value_type = BTreeMap<String, String>, example = json!({"api": "500/minute"}))]
    pub(crate) limits: BTreeMap<String, Allowance>,
    /// The name shown in place of its digest.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) label: Option<String>,
    /// Its `account` attribute, by which several keys share a count.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) account: Option<String>,
    /// The day on which its monthly quotas start.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<u8>, minimum = 1, maximum = 31)]
    pub(crate) anchor_day: Option<Day>,
    /// The region that counts it under `scope: home`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) home: Option<String>,
    /// Makes the record temporary: for this long, it lies over the lasting one.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>, example = "1h", write_only)]
    pub(crate) expires_in: Option<Span>,
    /// When a temporary record ends, in Unix seconds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) expires_at: Option<u64>,
    /// What will be in force again after that.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(no_recursion, read_only)]
    pub(crate) lasting: Option<Box<Record>>,
}

/// A day of the month. Tools that export tables often write it as `15.0`.
#[derive(Clone, Copy, Debug, Serialize)]
pub(crate) struct Day(pub(crate) u8);

impl FromStr for Day {
    type Err = &'static str;

    fn from_str(text: &str) -> std::result::Result<Self, Self::Err> {
        let day = (1..=31).find(|day| text.parse() == Ok(f64::from(*day)));
        day.map(Self).ok_or("an anchor day is a day of the month, from 1 to 31")
    }
}

impl<'de> Deserialize<'de> for Day {
    fn deserialize<D: Deserializer<'de>>(from: D) -> std::result::Result<Self, D::Error> {
        parsed(from)
    }
}

impl Record {
    pub(super) fn new(stored: &StoredRecord, fields: &ClientRecord) -> Self {
        let ClientRecord { tier, limits, label, account, anchor_day, home } = fields.clone();
        let [tier, label, account, home] =
            [tier, label, account, home].map(|it| it.map(Into::into));
        Self {
            attribute: Some(Attribute::clone(&stored.attribute)),
            id: Some(stored.client),
            tier,
            limits,
            label,
            account,
            anchor_day: anchor_day.map(Day),
            home,
            expires_at: stored.until.map(Timestamp::as_secs_ceil),
            ..Self::default()
        }
    }

    /// What is in force for a client.
    pub(super) fn of(limiter: &Limiter, client: ClientId) -> Option<Self> {
        let layers = limiter.control().records_of(client);
        let merged = limiter.control().record(client, limiter.now())?;
        let (top, beneath) = layers.split_last()?;
        let lasting = beneath.first().map(|it| Box::new(Self::new(it, &it.record)));
        Some(Self { lasting, ..Self::new(top, &merged) })
    }

    /// The record to store, or `None` if it has already ended.
    pub(super) fn resolve(self, limiter: &Limiter) -> Result<Option<NewRecord>> {
        let invalid = |reason| Err(ApiError::invalid(reason));
        let Some(attribute) = self.attribute else { return invalid("`attribute` is missing") };
        let client = match (self.value, self.id) {
            (Some(Parsed(value)), None) => client_with(limiter, &attribute, &value)?.id,
            (None, Some(id)) => id,
            _ => return invalid("give either `value` or `id`"),
        };
        if self.lasting.is_some() {
            return invalid("`lasting` is only shown; send it as a record of its own");
        }
        let lasts = match (self.expires_in, self.expires_at) {
            (Some(_), Some(_)) => return invalid("give `expires_in` or `expires_at`, not both"),
            (None, Some(end)) if end <= limiter.now().as_secs() => return Ok(None),
            (None, Some(end)) => Some(Span::from_secs(end - limiter.now().as_secs())),
            (span, None) => span,
        };
        let [tier, label, account, home] =
            [self.tier, self.label, self.account, self.home].map(|it| Some(it?.trim().into()));
        let (limits, anchor_day) = (self.limits, self.anchor_day.map(|day| day.0));
        let record = ClientRecord { tier, limits, label, account, anchor_day, home };
        let new = NewRecord { attribute, client, record, lasts: lasts.map(Into::into) };
        Ok(Some(new.checked(limiter)?))
    }
}
