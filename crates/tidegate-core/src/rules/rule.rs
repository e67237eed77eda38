//! One rule.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use super::{
    Allowance, Attribute, ChargeWhen, Condition, Cost, Key, OnMissingKey, ParseError, Percent,
    Quota, Rate, Settle, Source,
};
use crate::{Algorithm, RuleId};

/// Which requests are counted, by whom, and against what allowance.
///
/// ```
/// use tidegate_core::rules::{Condition, Rate, Rule};
///
/// let rule = Rule::limit("api", Rate::per_minute(100))
///     .with_key("header.x-api-key".parse()?)
///     .matching(Condition::all([("path", "/v1/**")])?);
/// # Ok::<(), tidegate_core::rules::ParseError>(())
/// ```
#[derive(Debug, Clone, PartialEq)]
pub struct Rule {
    /// The rule's identity: usage follows the name.
    pub name: String,
    /// The requests that it covers; all of them if `None`.
    pub matches: Option<Condition>,
    /// Those among them that it leaves alone.
    pub except: Option<Condition>,
    /// What tells one client from another.
    pub key: Key,
    /// Whether the key's case and surrounding spaces are ignored.
    pub ignore_case: bool,
    /// What happens to a request that lacks the key.
    pub on_missing_key: OnMissingKey,
    /// What a request costs.
    pub cost: Cost,
    /// How much a client may use, unless its tier or record says otherwise.
    pub allowance: Allowance,
    /// How a rate is counted.
    pub algorithm: Algorithm,
    /// Where a quota's days begin and end.
    pub timezone: TimeZone,
    /// Other allowances, by the name of a tier.
    pub tiers: BTreeMap<String, Tier>,
    /// The excess that a fleet may admit to save store calls; see [`Rule::tolerance`].
    pub tolerance: Option<Percent>,
    /// What decides while the store is down; see [`Rule::on_store_error`].
    pub on_store_error: Option<OnStoreError>,
    /// The named store that holds the counts, if not the main one.
    pub store: Option<String>,
    /// How far across regions a count reaches.
    pub scope: Scope,
    /// The longest that a request is held back instead of being refused.
    pub max_delay: Option<Duration>,
    /// How far over the limit requests are admitted, marked as overage.
    pub soft: Option<Percent>,
    /// The same, but only while the upstream has spare capacity.
    pub elastic: Option<Percent>,
    /// Whether a request over the limit is forwarded with a flag instead of being refused.
    pub flag: bool,
    /// Whether the rule only counts and reports.
    pub shadow: bool,
    /// Where the response states the real cost.
    pub settle: Option<Settle>,
    /// The responses for which a request is charged.
    pub charge_when: Option<ChargeWhen>,
    /// When a client that keeps being refused is banned.
    pub ban: Option<Ban>,
    /// Whether it comes from an Envoy-format file. Such a rule is only asked by name, and counts
    /// refused requests too.
    pub envoy: bool,
}

/// The allowance of one tier under one rule.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Tier {
    /// How much a client of the tier may use.
    pub allowance: Allowance,
    /// The named store that holds the tier's counts, if not the rule's.
    pub store: Option<String>,
}

/// Refuses a client outright for a time, once it has been denied too often.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Ban {
    /// The denials that earn a ban.
    pub after: Rate,
    /// How long the ban lasts.
    pub duration: Duration,
}

/// What decides while the store is down.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum OnStoreError {
    /// Each node enforces the whole limit alone, from what it last knew.
    Local,
    /// Each node enforces the limit divided by the last known number of nodes.
    Share,
    /// Every request passes.
    Allow,
    /// Every request is refused with 503.
    Deny,
}

/// How far across regions a count reaches.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Scope {
    /// Each region counts alone.
    #[default]
    Region,
    /// A client is counted in its one home region.
    Home,
    /// Each region decides alone, and they exchange usage.
    Global,
}

impl Rule {
    /// A rule that covers every request, with one count for everybody.
    pub fn new(name: impl Into<String>, allowance: Allowance) -> Self {
        Self {
            name: name.into(),
            matches: None,
            except: None,
            key: Key::Everybody,
            ignore_case: false,
            on_missing_key: OnMissingKey::default(),
            cost: Cost::default(),
            allowance,
            algorithm: Algorithm::TokenBucket,
            timezone: TimeZone::UTC,
            tiers: BTreeMap::new(),
            tolerance: None,
            on_store_error: None,
            store: None,
            scope: Scope::default(),
            max_delay: None,
            soft: None,
            elastic: None,
            flag: false,
            shadow: false,
            settle: None,
            charge_when: None,
            ban: None,
            envoy: false,
        }
    }

    /// A rate limit. It counts everybody together until it is given [a key](Self::with_key).
    pub fn limit(name: impl Into<String>, rate: Rate) -> Self {
        Self::new(name, rate.into())
    }

    /// A calendar quota.
    pub fn quota(name: impl Into<String>, quota: Quota) -> Self {
        Self::new(name, Allowance::Quota(quota))
    }

    /// A limit on requests in flight.
    pub fn concurrent(name: impl Into<String>, slots: u64) -> Self {
        Self::new(name, Allowance::Concurrent(slots))
    }

    /// Counts each value of `key` separately.
    pub fn with_key(self, key: Key) -> Self {
        Self { key, ..self }
    }

    /// Covers only the requests that meet `condition`.
    pub fn matching(self, condition: Condition) -> Self {
        Self { matches: Some(condition), ..self }
    }

    /// Leaves alone the requests that meet `condition`.
    pub fn excepting(self, condition: Condition) -> Self {
        Self { except: Some(condition), ..self }
    }

    /// Counts a rate with `algorithm`.
    pub fn with_algorithm(self, algorithm: Algorithm) -> Self {
        Self { algorithm, ..self }
    }

    /// Sets the size of the token bucket. Only a rate has one.
    pub fn with_burst(self, burst: u64) -> Self {
        Self { allowance: self.allowance.with_burst(burst).unwrap_or(self.allowance), ..self }
    }

    /// Lets a fleet admit this much too much, to save store calls.
    pub fn with_tolerance(self, tolerance: Percent) -> Self {
        Self { tolerance: Some(tolerance), ..self }
    }

    /// Chooses what decides while the store is down.
    pub fn with_on_store_error(self, mode: OnStoreError) -> Self {
        Self { on_store_error: Some(mode), ..self }
    }

    /// Gives the clients of a tier another allowance.
    pub fn with_tier(mut self, tier: impl Into<String>, allowance: Allowance) -> Self {
        self.tiers.insert(tier.into(), Tier { allowance, store: None });
        self
    }

    /// The identity of the rule's counts. They start afresh when this changes.
    pub fn id(&self) -> RuleId {
        let counted_by = match self.allowance {
            Allowance::Quota(_) | Allowance::Concurrent(_) => self.allowance.kind(),
            Allowance::Rate { .. } | Allowance::Unlimited => self.algorithm.name(),
        };
        let combined = if matches!(self.key, Key::FirstOf(_)) { "first_of" } else { "all" };
        let mut parts = vec![self.name.as_str(), counted_by, combined];
        parts.extend(self.key.attributes().iter().map(Attribute::as_str));
        RuleId::of(parts.join("\0").as_bytes())
    }

    /// The tolerance in force: 5% for a rate unless set, and none for what is always exact.
    pub fn tolerance(&self) -> Percent {
        match self.allowance {
            Allowance::Concurrent(_) => Percent::ZERO,
            Allowance::Quota(_) => self.tolerance.unwrap_or(Percent::ZERO),
            _ if self.algorithm == Algorithm::SlidingLog => Percent::ZERO,
            _ => self.tolerance.unwrap_or(Percent::new(5)),
        }
    }

    /// The mode in force: unless set, `share` for a quota or without a key, and else `local`.
    pub fn on_store_error(&self) -> OnStoreError {
        let is_keyless = self.key == Key::Everybody && !self.envoy;
        let shared = is_keyless || matches!(self.allowance, Allowance::Quota(_));
        self.on_store_error.unwrap_or(if shared {
            OnStoreError::Share
        } else {
            OnStoreError::Local
        })
    }

    /// An allowance from a tier or a client's record, as the kind that this rule counts.
    pub fn adapt(&self, allowance: Allowance) -> Result<Allowance, ParseError> {
        allowance.like(self.allowance)
    }

    /// How long it may hold a request back, if its limit has this `window`.
    #[inline]
    pub fn patience(&self, window: Duration) -> Duration {
        const LEAKY_DEFAULT: Duration = Duration::from_secs(30);
        let is_leaky = self.algorithm == Algorithm::LeakyBucket;
        self.max_delay.unwrap_or(if is_leaky { window.min(LEAKY_DEFAULT) } else { Duration::ZERO })
    }

    /// Whether the rule must see the response, or at least its end.
    pub fn needs_response(&self) -> bool {
        matches!(self.allowance, Allowance::Concurrent(_))
            || self.settle.is_some()
            || self.charge_when.is_some()
    }

    /// Whether the rule reads a field of the request's body.
    pub fn reads_body(&self) -> bool {
        self.attributes().any(|attribute| attribute.source() == Source::Body)
    }

    /// Whether the cost depends on the length of the request's body.
    pub fn weighs_body(&self) -> bool {
        matches!(&self.cost, Cost::Formula(formula) if formula.per_body_byte.is_some())
    }

    /// Every attribute that the rule looks at.
    pub fn attributes(&self) -> impl Iterator<Item = &Attribute> {
        let cost = match &self.cost {
            Cost::Fixed(_) => None,
            Cost::Formula(formula) => formula.from.as_ref(),
        };
        let conditions = self.matches.iter().chain(&self.except).flat_map(Condition::attributes);
        conditions.chain(self.key.attributes()).chain(cost)
    }
}
