//! What an operator can set while the limiter runs.

use std::collections::BTreeMap;
use std::fmt;
use std::net::IpAddr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tidegate_core::rules::{Allowance, Attribute, RuleSet};

/// What is known of one client. Every field is optional.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ClientRecord {
    /// Its tier, which wins over `tier_from`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tier: Option<Box<str>>,
    /// Allowances of its own, by rule name, which win over its tier's.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub limits: BTreeMap<String, Allowance>,
    /// The name shown in place of its digest.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub label: Option<Box<str>>,
    /// The value of its `account` attribute, by which several keys share a count.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub account: Option<Box<str>>,
    /// The day of the month on which its monthly quotas start.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub anchor_day: Option<u8>,
    /// The region that counts it under `scope: home`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub home: Option<Box<str>>,
}

impl ClientRecord {
    /// This record with the fields that `top` sets laid over it. The tier of `top` also covers this
    /// record's limits, under those of the `rules` that have such a tier.
    pub(super) fn under(&self, top: &Self, rules: impl FnOnce() -> Option<Arc<RuleSet>>) -> Self {
        let (mut base, top) = (self.clone(), top.clone());
        if let Some(tier) = top.tier.as_deref().filter(|_| !base.limits.is_empty())
            && let Some(rules) = rules()
        {
            let has_tier = |at: usize| rules.rules()[at].tiers.contains_key(tier);
            base.limits.retain(|rule, _| !rules.position(rule).is_some_and(has_tier));
        }
        Self {
            tier: top.tier.or(base.tier),
            limits: base.limits.into_iter().chain(top.limits).collect(),
            label: top.label.or(base.label),
            account: top.account.or(base.account),
            anchor_day: top.anchor_day.or(base.anchor_day),
            home: top.home.or(base.home),
        }
    }
}

/// Why a client is banned, and what is known of it beside its digest.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Ban {
    /// The attribute that an operator banned it by.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub attribute: Option<Attribute>,
    /// The client itself, if it is an address. Other clients are secrets.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub address: Option<IpAddr>,
    /// The rule whose denials earned the ban.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rule: Option<Box<str>>,
    /// The operator's note.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<Box<str>>,
}

/// A state that a rule is put in for a time, whatever its source says.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Switch {
    /// It neither counts nor refuses.
    Disabled,
    /// It counts and reports, and never refuses.
    Shadow,
    /// It refuses, even if it is written as a shadow rule.
    Enabled,
}

impl fmt::Display for Switch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// One version of the published rules.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Publication {
    /// Its number: one more than that of the version it replaced.
    pub version: u64,
    /// The rules, as they were written.
    pub text: String,
    /// The publisher's note.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub comment: Option<String>,
    /// When it was published, in Unix seconds.
    pub published_at: u64,
}
