//! How a client is named in a call, and how it is shown in an answer.

use std::fmt;
use std::net::IpAddr;

use ipnet::Ipv6Net;
use serde::{Deserialize, Serialize};
use tidegate::rules::{Attribute, Client, RuleSet, Source, nearest, parse_address};
use tidegate::{ClientId, Limiter};
use utoipa::ToSchema;

use super::{ApiError, Result};

/// All that may be shown of a client.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub(crate) struct Who {
    /// The digest of its key's value.
    #[schema(value_type = String)]
    pub(crate) id: ClientId,
    /// The label in its record.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) label: Option<String>,
    /// The client itself, if it is an address.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>)]
    pub(crate) address: Option<IpAddr>,
}

impl Who {
    pub(crate) fn of(limiter: &Limiter, client: Client) -> Self {
        let record = limiter.control().record(client.id, limiter.now());
        let label = record.and_then(|record| record.label.as_deref().map(String::from));
        Self { id: client.id, label, address: client.address }
    }
}

/// The most telling of its names. The usage calls accept each of them.
impl fmt::Display for Who {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.label, self.address) {
            (Some(label), _) => label.fmt(f),
            (None, Some(address)) => address.fmt(f),
            (None, None) => self.id.fmt(f),
        }
    }
}

/// The client that has `value` for `attribute`.
pub(super) fn client_with(limiter: &Limiter, attribute: &Attribute, value: &str) -> Result<Client> {
    let rules = limiter.rules();
    if value.trim().is_empty() {
        return Err(ApiError::invalid("the client's value is empty"));
    }
    let address = match address_in(value, &rules) {
        _ if attribute.source() != Source::Ip => None,
        Some(address) => Some(address),
        None => {
            let reason = format!("`{value}` is not one address; ranges go in `block` or `exempt`");
            return Err(ApiError::invalid(reason));
        }
    };
    Ok(Client { id: rules.client_id(attribute, value.as_bytes(), limiter.digester()), address })
}

/// An address, or an IPv6 network of the size that counts as one client.
pub(super) fn address_in(text: &str, rules: &RuleSet) -> Option<IpAddr> {
    parse_address(text.as_bytes()).or_else(|| {
        let network = text.parse::<Ipv6Net>().ok()?;
        (network.prefix_len() == rules.options().ipv6_prefix).then(|| network.addr().into())
    })
}

/// Where the rule of this name is in `rules`.
pub(crate) fn position_of(name: &str, rules: &RuleSet) -> Result<usize> {
    rules.position(name).ok_or_else(|| {
        let names = rules.rules().iter().map(|rule| rule.name.as_str());
        let hint = nearest(name, names).map(|near| format!("; did you mean `{near}`?"));
        ApiError::not_found(format!("there is no rule `{name}`{}", hint.unwrap_or_default()))
    })
}
