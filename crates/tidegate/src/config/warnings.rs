//! What is valid, and probably not what was meant.

use tidegate_core::rules::{Allowance, Attribute, Cost, Rule, Source};

use super::Config;
use super::serving::{Listen, Role};

pub(super) fn warnings(config: &Config) -> Vec<String> {
    let settings = &config.settings;
    let options = &settings.options;
    let mut warnings = Vec::new();
    if settings.rules.is_empty() && !settings.rules_from_store {
        warnings.push("there are no rules, so nothing is limited".to_owned());
    }
    if !options.trusted_headers.is_empty()
        && options.trusted_proxies.is_empty()
        && config.serving.listener(Role::Proxy).is_some()
    {
        warnings
            .push("the gateway ignores `trusted_headers`: there are no `trusted_proxies`".into());
    }
    if options.trusted_proxies.networks().iter().any(|network| network.prefix_len() == 0) {
        warnings.push("`trusted_proxies` trusts everybody, so clients choose their address".into());
    }
    if let Some(reason) = options.tier_from.iter().find_map(|tier| why_absent(tier, config)) {
        warnings.push(format!("`tier_from`: {reason}"));
    }
    for rule in settings.rules.iter().filter(|rule| !rule.envoy) {
        let doubts = doubts(rule, config).into_iter();
        warnings.extend(doubts.map(|doubt| format!("rule `{}` {doubt}", rule.name)));
    }
    warnings
}

fn doubts(rule: &Rule, config: &Config) -> Vec<String> {
    let absent = |attribute: &Attribute| why_absent(attribute, config);
    let never = rule.why_never_matched(&config.settings.options, absent);
    let mut doubts = Vec::from_iter(never.map(|reason| format!("can never match: {reason}")));
    for reason in rule.attributes().filter_map(absent) {
        if !doubts.iter().any(|doubt| doubt.ends_with(&reason)) {
            doubts.push(format!("may not work as meant: {reason}"));
        }
    }
    // A limit of 0 is meant to refuse everything.
    if let (&Cost::Fixed(cost), most @ 1..) = (&rule.cost, largest_cost(rule))
        && cost > most
    {
        doubts.push(format!("has a `cost` of {cost}, which can never fit: the most is {most}"));
    }
    if rule.elastic.is_some() && !config.serving.sheds() {
        doubts.push("has `elastic`, but no `shed` says when the upstream has room for it".into());
    }
    doubts
}

/// The most that one request can cost and pass, in the best tier and with overage.
fn largest_cost(rule: &Rule) -> u64 {
    let allowances = rule.tiers.values().map(|tier| tier.allowance).chain([rule.allowance]);
    let sizes = allowances.map(|allowance| {
        let size = match allowance {
            Allowance::Rate { rate, burst } => rule.algorithm.meter(rate.count(), 1, burst).size(),
            Allowance::Quota(quota) => quota.count,
            // A request takes one slot, whatever it costs.
            Allowance::Concurrent(_) | Allowance::Unlimited => return u64::MAX,
        };
        let overages = rule.soft.into_iter().chain(rule.elastic).map(|extra| extra.of(size));
        size + overages.max().unwrap_or(0)
    });
    sizes.max().unwrap_or(0)
}

/// Why no request will have this attribute.
fn why_absent(attribute: &Attribute, config: &Config) -> Option<String> {
    let has_gateway = config.serving.listener(Role::Proxy).is_some();
    let check = config.serving.listener(Role::Check);
    // Beside a gateway, a `check` that nobody has set up probably has no callers. Even if it has, a
    // name with a dash is more likely a header's than theirs.
    let is_doubtful =
        || check == Listen::default().check.as_ref() || attribute.name().contains('-');
    match attribute.source() {
        Source::Jwt if !config.settings.verifies_tokens() => {
            Some(format!("no token has `{attribute}` until `jwt` says how to verify it"))
        }
        Source::Caller if check.is_none() || (has_gateway && is_doubtful()) => {
            let meant = match attribute.name() {
                "url" | "uri" | "route" => "path".to_owned(),
                name => format!("header.{name}"),
            };
            Some(format!(
                "only a caller of `check` can supply `{attribute}`; did you mean `{meant}`?"
            ))
        }
        _ => None,
    }
}
