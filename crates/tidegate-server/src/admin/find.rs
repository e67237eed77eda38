//! From what an operator knows of a client to the counts that may be its.
//!
//! The same text can be a value, a label and a digest, and only digests are stored. So every
//! reading of it is tried, and those that turn out to have been counted are shown.

use axum::extract::FromRequestParts;
use http::request::Parts;
use serde::Deserialize;
use tidegate::control::StoredRecord;
use tidegate::rules::{Attribute, Client, Key, Rule, RuleSet, Source};
use tidegate::{ClientId, Limiter};
use utoipa::{IntoParams, ToSchema};

use super::extract::Query;
use super::who::{address_in, client_with};
use super::{ApiError, Result};

/// More than any key has. Each one costs a look at every rule.
const MAX_PARTS: usize = 16;

/// How to read the text that names a client.
#[derive(Clone, Copy, PartialEq, Eq, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub(super) enum By {
    Value,
    Label,
    Id,
}

#[derive(Default, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Sought {
    /// A key's value, a record's label or a digest. Repeat it for each part of a compound key.
    pub(super) client: Vec<String>,
    /// Only this rule.
    pub(super) rule: Option<String>,
    /// Read `client` in this one way.
    #[param(inline)]
    by: Option<By>,
    /// The client's tier, if its requests carry it and its record does not.
    pub(super) tier: Option<String>,
}

impl<S: Sync> FromRequestParts<S> for Sought {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        let Query::<Vec<(String, String)>>(pairs) = Query::from_request_parts(parts, state).await?;
        let mut sought = Self::default();
        for (name, text) in pairs {
            match name.as_str() {
                _ if text.is_empty() => {
                    return Err(ApiError::invalid(format!("`{name}` is empty")));
                }
                "client" if sought.client.len() < MAX_PARTS => sought.client.push(text),
                "rule" if sought.rule.is_none() => sought.rule = Some(text),
                "tier" if sought.tier.is_none() => sought.tier = Some(text),
                "by" if sought.by.is_none() => {
                    sought.by = serde_json::from_value(text.into()).map_err(ApiError::invalid)?;
                }
                _ => {
                    return Err(ApiError::invalid(format!(
                        "unexpected `{name}`; this call takes `rule`, `by` and `tier` once, and \
                         `client` up to {MAX_PARTS} times"
                    )));
                }
            }
        }
        if sought.client.is_empty() && sought.rule.is_none() {
            return Err(ApiError::invalid("name a `client`: its value, label or digest"));
        }
        Ok(sought)
    }
}

/// A client that a rule may have counted.
pub(super) struct Candidate {
    pub(super) client: Client,
    /// Whether it is the plain reading of what was asked, to be shown even if it was never counted.
    pub(super) is_likely: bool,
}

/// What could be learnt of a client without asking about any one rule.
pub(super) struct Found<'a> {
    limiter: &'a Limiter,
    /// What was asked, unless it is not to be read as values.
    values: &'a [String],
    /// Whether the text is some record's label or digest, and so hardly a value as well.
    is_name: bool,
    /// Clients that any rule may have counted: digests, and addresses that stand in for a key.
    unattached: Vec<Client>,
    /// Clients whose attribute is known: those with records, and their accounts.
    attached: Vec<(Attribute, ClientId)>,
    pub(super) records: Vec<StoredRecord>,
}

impl Sought {
    /// Looking for a label reads every record.
    pub(super) fn find<'a>(&'a self, limiter: &'a Limiter) -> Found<'a> {
        let control = limiter.control();
        let texts = |by| if self.by.is_none_or(|only| only == by) { &self.client[..] } else { &[] };
        let ids = texts(By::Id).iter().filter_map(|text| text.parse::<ClientId>().ok());
        let labelled = texts(By::Label).iter().flat_map(|label| control.labelled(label));
        let named = ids.clone().chain(labelled.map(|record| record.client));
        let named: Vec<_> = named.flat_map(|id| control.records_of(id)).collect();

        let values = texts(By::Value);
        let valued = clients_with(limiter, &control.record_attributes(), values);
        let mut records: Vec<_> = valued.iter().flat_map(|it| control.records_of(it.id)).collect();
        let is_name = records.is_empty() && !named.is_empty();
        records.extend(named);

        let mut attached: Vec<_> =
            records.iter().map(|it| (Attribute::clone(&it.attribute), it.client)).collect();
        let accounts = records.iter().filter_map(|it| it.record.account.as_deref());
        attached.extend(accounts.filter_map(|account| {
            let attribute = "account".parse().ok()?;
            client_with(limiter, &attribute, account).ok().map(|client| (attribute, client.id))
        }));
        records.sort_by_key(|it| (it.client, it.until));
        records.dedup();

        let mut unattached = clients_with(limiter, &[Attribute::ip()], values);
        unattached.extend(ids.map(Client::from));
        Found { limiter, values, is_name, unattached, attached, records }
    }
}

fn clients_with(limiter: &Limiter, attributes: &[Attribute], values: &[String]) -> Vec<Client> {
    let pairs = attributes.iter().flat_map(|name| values.iter().map(move |value| (name, value)));
    pairs.flat_map(|(attribute, value)| client_with(limiter, attribute, value)).collect()
}

impl Found<'_> {
    /// The clients that the rule at `position` may have counted, the likeliest first.
    pub(super) fn under(&self, rules: &RuleSet, position: usize) -> Vec<Candidate> {
        let rule = &rules.rules()[position];
        let named = |parts: &[String], is_likely| {
            let client = rules.client_of(position, parts, self.limiter.digester()).ok()?;
            Some(Candidate { client, is_likely })
        };
        if is_for_everybody(rule) {
            return named(&[], true).into_iter().collect();
        }
        let mut candidates = Vec::new();
        if !self.values.is_empty() || rule.envoy {
            candidates.extend(named(self.values, !self.is_name && self.suits(rule, rules)));
        }
        candidates.extend(self.values.chunks(1).filter_map(|part| named(part, false)));
        candidates.extend(self.attached.iter().filter_map(|(attribute, id)| {
            let counts_by = !matches!(rule.key, Key::All(_));
            (counts_by && rule.key.attributes().contains(attribute))
                .then(|| Candidate { client: (*id).into(), is_likely: true })
        }));
        candidates
            .extend(self.unattached.iter().map(|&client| Candidate { client, is_likely: false }));
        candidates.sort_by_key(|candidate| !candidate.is_likely);
        first_of_each(candidates, |candidate| candidate.client.id)
    }

    /// Whether the values look like those of the rule's key.
    fn suits(&self, rule: &Rule, rules: &RuleSet) -> bool {
        match (&rule.key, self.values) {
            _ if rule.envoy => false,
            (Key::One(attribute), [value]) => match attribute.source() {
                Source::Account => self.records.is_empty(),
                source => (source == Source::Ip) == address_in(value, rules).is_some(),
            },
            _ => true,
        }
    }

    /// Every client that may have been banned or refused, under any rule or none.
    pub(super) fn clients(&self, rules: &RuleSet) -> Vec<Client> {
        let keyed = (0..rules.rules().len()).filter(|at| !is_for_everybody(&rules.rules()[*at]));
        let mut clients = self.unattached.clone();
        clients.extend(keyed.flat_map(|at| self.under(rules, at)).map(|found| found.client));
        clients.extend(self.attached.iter().map(|(_, id)| Client::from(*id)));
        let banned_by = self.limiter.control().ban_attributes();
        clients.extend(clients_with(self.limiter, &banned_by, self.values));
        first_of_each(clients, |client| client.id)
    }
}

/// Whether the rule has one count for all clients.
pub(super) fn is_for_everybody(rule: &Rule) -> bool {
    rule.key == Key::Everybody && !rule.envoy
}

fn first_of_each<T>(mut items: Vec<T>, id: impl Fn(&T) -> ClientId) -> Vec<T> {
    let mut seen = std::collections::HashSet::new();
    items.retain(|item| seen.insert(id(item)));
    items
}
