//! Settings that cannot work together.

use std::time::Duration;

use tidegate_core::rules::{Allowance, Rule, RuleError, Scope, Source, nearest};

use super::Settings;

/// The mistakes in `settings`, and in how `rules` refer to them.
pub(super) fn find(settings: &Settings, rules: &[Rule]) -> Vec<RuleError> {
    let mut found = Vec::new();
    let mut add = |rule: Option<(usize, &Rule)>, path: &[&str], message: String| {
        let rule = rule.map(|(position, rule)| (position, rule.name.clone()));
        found.push(RuleError { rule, path: path.iter().map(|&key| key.into()).collect(), message });
    };
    in_settings(settings, |path, message| add(None, path, message));
    for (position, rule) in rules.iter().enumerate() {
        in_rule(settings, rule, |path, message| add(Some((position, rule)), path, message));
    }
    found
}

fn in_settings(settings: &Settings, mut add: impl FnMut(&[&str], String)) {
    let Settings { region, regions, .. } = settings;
    match region {
        Some(name) if !regions.contains_key(name) => {
            add(&["region"], unknown(name, "regions", regions.keys()));
        }
        None if !regions.is_empty() => {
            add(&["regions"], "set `region` to say which of these this node is in".into());
        }
        _ => {}
    }
    for name in settings.stores.keys().filter(|it| *it == "default" || regions.contains_key(*it)) {
        add(&["stores", name], format!("`{name}` already names the main store or a region's"));
    }
    let (shortest, longest) = (Duration::from_millis(100), Duration::from_secs(600));
    match settings.sync_interval {
        Some(_) if regions.is_empty() => {
            add(&["sync_interval"], "there are no `regions` to exchange usage with".into());
        }
        Some(interval) if !(shortest..=longest).contains(&interval) => {
            add(&["sync_interval"], "usage is exchanged every `100ms` to `10m`".into());
        }
        _ => {}
    }
    if !(Duration::from_secs(1)..=Duration::from_secs(86_400)).contains(&settings.ticket_lifetime())
    {
        add(&["ticket_lifetime"], "a ticket lasts from `1s` to `24h`".into());
    }
    if settings.max_keys() == 0 {
        add(&["max_keys"], "there must be room for at least 1 key".into());
    }
    if settings.secret.as_ref().is_some_and(|secret| secret.expose().is_empty()) {
        add(&["secret"], "the secret is empty; leave it out instead".into());
    }
}

fn in_rule(settings: &Settings, rule: &Rule, mut add: impl FnMut(&[&str], String)) {
    let of_tiers =
        rule.tiers.iter().map(|(name, tier)| (vec!["tiers", name, "store"], &tier.store));
    for (path, name) in of_tiers.chain([(vec!["store"], &rule.store)]) {
        match name {
            Some(name) if !settings.stores.contains_key(name) => {
                add(&path, unknown(name, "stores", settings.stores.keys()));
            }
            Some(_) if rule.scope != Scope::Region => {
                add(&path, "a count that spans regions lives in the regions' own stores".into());
            }
            _ => {}
        }
    }
    if rule.scope != Scope::Region {
        if settings.regions.is_empty() {
            add(&["scope"], "this scope needs `region` and `regions`".into());
        }
        if matches!(rule.allowance, Allowance::Concurrent(_)) {
            let message = "slots are counted within one region; use `scope: region`";
            add(&["scope"], message.into());
        }
    }
    let claim = rule.attributes().find(|attribute| attribute.source() == Source::Jwt);
    if let Some(claim) = claim.filter(|_| !settings.verifies_tokens() && !rule.envoy) {
        let key = if rule.key.attributes().contains(claim) { "key" } else { "match" };
        add(&[key], format!("`{claim}` needs the top-level `jwt` setting, to verify tokens"));
    }
}

fn unknown<'a>(name: &str, list: &str, names: impl Iterator<Item = &'a String>) -> String {
    let hint = nearest(name, names.map(String::as_str)).map(|it| format!("; did you mean `{it}`?"));
    format!("`{name}` is not in `{list}`{}", hint.unwrap_or_default())
}
