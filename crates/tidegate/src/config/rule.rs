//! A rule as the file writes it.

use std::collections::BTreeMap;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::Deserialize;
use tidegate_core::Algorithm;
use tidegate_core::rules::de::{Parsed, ScalarOrMap};
use tidegate_core::rules::{
    Allowance, Ban, ChargeWhen, Condition, Cost, Count, Key, OnMissingKey, OnStoreError, Percent,
    Quota, Rate, Rule, Scope, Settle, Span, Tier, TimeZone, nearest,
};

use super::error::MAX_MISTAKES;
use super::yaml::{Fault, Node, Value};

/// Settings for every rule that has none of its own, and that they can apply to.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Defaults {
    /// How a `limit` is counted.
    algorithm: Option<Algorithm>,
    /// The excess that a fleet may admit to save store calls.
    tolerance: Option<Percent>,
    /// What decides while the store is down.
    on_store_error: Option<OnStoreError>,
    /// How far across regions a count reaches.
    scope: Option<Scope>,
}

/// A rule. It has a name, and exactly one of `limit`, `quota` and `concurrent`.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "Rule", extend("required" = ["name"]))]
pub(super) struct RuleForm {
    /// The rule's identity: usage follows the name.
    name: Option<String>,
    /// What tells one client from another. Default: one count for everybody.
    key: Option<Key>,
    /// A rate, such as `100/minute`.
    limit: Option<Rate>,
    /// A count per calendar `day`, `week`, `month` or `year`.
    quota: Option<Quota>,
    /// The most requests in flight at once.
    concurrent: Option<Count>,
    /// The requests that the rule covers. Default: all.
    #[serde(rename = "match")]
    matches: Option<Condition>,
    /// Those among them that it leaves alone.
    except: Option<Condition>,
    /// Ignores the key's letter case and surrounding spaces.
    ignore_case: bool,
    /// What happens to a request that lacks the key.
    on_missing_key: OnMissingKey,
    /// How a `limit` is counted. Default: `token_bucket`.
    algorithm: Option<Algorithm>,
    /// The size of a token bucket. Default: the limit's count.
    burst: Option<Count>,
    /// Where a quota's days begin and end, such as `Europe/Berlin`. Default: UTC.
    #[schemars(with = "Option<String>")]
    timezone: Option<Parsed<Zone>>,
    /// What a request costs. Default: 1.
    cost: Option<Cost>,
    /// Where the response states the real cost.
    settle: Option<Settle>,
    /// The responses for which a request is charged.
    charge_when: Option<ChargeWhen>,
    /// The longest that a request is held back instead of being refused.
    max_delay: Option<Span>,
    /// How far over the limit requests are admitted, marked as overage.
    soft: Option<Percent>,
    /// The same, but only while the upstream has spare capacity.
    elastic: Option<Percent>,
    /// Forwards a request over the limit with a flag instead of refusing it.
    flag: bool,
    /// Only counts and reports.
    shadow: bool,
    /// Other allowances, by the name of a tier.
    tiers: BTreeMap<String, ScalarOrMap<Allowance, TierForm>>,
    /// When a client that keeps being refused is banned.
    ban: Option<BanForm>,
    /// The excess that a fleet may admit to save store calls. Default: 5%, and 0 for a quota.
    tolerance: Option<Percent>,
    /// What decides while the store is down. Default: `local`; `share` for a quota or with no key.
    on_store_error: Option<OnStoreError>,
    /// The entry of `stores` that holds the counts.
    store: Option<String>,
    /// How far across regions a count reaches. Default: `region`.
    scope: Option<Scope>,
}

/// A tier with all its settings.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Tier")]
struct TierForm {
    /// The tier's allowance, of the same kind as the rule's. Default: the rule's.
    #[serde(alias = "quota", alias = "concurrent")]
    limit: Option<Allowance>,
    /// The size of its token bucket.
    burst: Option<Count>,
    /// The entry of `stores` that holds its counts.
    store: Option<String>,
}

/// Refuses a client outright for a time, once it has been denied too often.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Ban")]
struct BanForm {
    /// The denials that earn a ban, such as `100/minute`.
    after: Rate,
    /// How long the ban lasts.
    #[serde(rename = "for")]
    duration: Span,
}

struct Zone(TimeZone);

impl FromStr for Zone {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        if name.eq_ignore_ascii_case("utc") {
            return Ok(Self(TimeZone::UTC));
        }
        TimeZone::get(name).map(Self).map_err(|_| {
            let zones: Vec<_> = jiff::tz::db().available().map(|zone| zone.to_string()).collect();
            match nearest(name, zones.iter().map(String::as_str).filter(|zone| zone.contains('/')))
            {
                Some(zone) => format!("unknown time zone `{name}`; did you mean `{zone}`?"),
                None if zones.is_empty() => {
                    "this machine knows no time zones; install tzdata".into()
                }
                None => format!("unknown time zone `{name}`; name one like `Europe/Berlin`"),
            }
        })
    }
}

/// Reads a list of rules, and notes their faults. A rule that has one is left out.
pub(super) fn read_rules<'a>(
    list: &'a Node,
    defaults: &Defaults,
    faults: &mut Vec<Fault>,
) -> (Vec<Rule>, Vec<&'a Node>) {
    if !matches!(list.value, Value::List(_) | Value::Null) {
        let message = "`rules` is a list: start each rule with `- name: …`";
        faults.push(Fault::new(message).at(list.place));
    }
    let read = |node: &'a Node| {
        if faults.len() >= MAX_MISTAKES {
            return None;
        }
        let rule = node.read::<RuleForm>(faults)?.into_rule(node, defaults);
        Some((rule.map_err(|fault| faults.push(fault.at(node.place))).ok()?, node))
    };
    list.items().iter().filter_map(read).unzip()
}

impl RuleForm {
    fn into_rule(self, node: &Node, defaults: &Defaults) -> Result<Rule, Fault> {
        let allowance = self.allowance(node)?;
        let tiers = self.tiers.into_iter().map(|(name, form)| {
            let tier =
                tier(form, allowance).map_err(|fault| fault.at(node.place_of(&["tiers", &name])));
            Ok((name, tier?))
        });
        let is_rate = matches!(allowance, Allowance::Rate { .. });
        let is_concurrent = matches!(allowance, Allowance::Concurrent(_));
        let algorithm =
            self.algorithm.or(defaults.algorithm.filter(|_| is_rate)).unwrap_or_default();
        let is_exact = is_concurrent || algorithm == Algorithm::SlidingLog;
        Ok(Rule {
            name: self.name.ok_or_else(|| Fault::new("a rule needs a `name`"))?,
            matches: self.matches,
            except: self.except,
            key: self.key.unwrap_or_default(),
            ignore_case: self.ignore_case,
            on_missing_key: self.on_missing_key,
            cost: self.cost.unwrap_or_default(),
            allowance,
            algorithm,
            timezone: self.timezone.map_or(TimeZone::UTC, |Parsed(Zone(zone))| zone),
            tiers: tiers.collect::<Result<_, Fault>>()?,
            tolerance: self.tolerance.or(defaults.tolerance.filter(|_| !is_exact)),
            on_store_error: self.on_store_error.or(defaults.on_store_error),
            store: self.store,
            scope: self.scope.or(defaults.scope.filter(|_| !is_concurrent)).unwrap_or_default(),
            max_delay: self.max_delay.map(Into::into),
            soft: self.soft,
            elastic: self.elastic,
            flag: self.flag,
            shadow: self.shadow,
            settle: self.settle,
            charge_when: self.charge_when,
            ban: self.ban.map(|ban| Ban { after: ban.after, duration: ban.duration.into() }),
            envoy: false,
        })
    }

    fn allowance(&self, node: &Node) -> Result<Allowance, Fault> {
        let allowance = match (self.limit, self.quota, self.concurrent) {
            (Some(rate), None, None) => rate.into(),
            (None, Some(quota), None) => Allowance::Quota(quota),
            (None, None, Some(Count(slots))) => Allowance::Concurrent(slots),
            (None, None, None) => {
                return Err(Fault::new("a rule needs one of `limit`, `quota` and `concurrent`"));
            }
            _ => {
                let message = "a rule has only one of `limit`, `quota` and `concurrent`; \
                               write a rule for each, and all will apply";
                let last = ["limit", "quota", "concurrent"].map(|key| node.place_of(&[key]));
                return Err(Fault { place: last.into_iter().max(), message: message.into() });
            }
        };
        with_burst(allowance, self.burst).map_err(|fault| fault.at(node.place_of(&["burst"])))
    }
}

fn tier(form: ScalarOrMap<Allowance, TierForm>, base: Allowance) -> Result<Tier, Fault> {
    Ok(match form {
        ScalarOrMap::Scalar(allowance) => Tier { allowance, store: None },
        ScalarOrMap::Map(TierForm { limit, burst, store }) => {
            Tier { allowance: with_burst(limit.unwrap_or(base), burst)?, store }
        }
    })
}

fn with_burst(allowance: Allowance, burst: Option<Count>) -> Result<Allowance, Fault> {
    burst.map_or(Ok(allowance), |Count(burst)| allowance.with_burst(burst).map_err(Fault::new))
}
