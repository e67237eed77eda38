//! What is valid, and probably not what was meant.

use tidegate_core::rules::{Attribute, Rule, Source};

use super::Config;
use super::serving::Role;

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
        warnings.extend(doubt(rule, config).map(|doubt| format!("rule `{}` {doubt}", rule.name)));
    }
    warnings
}

fn doubt(rule: &Rule, config: &Config) -> Option<String> {
    let absent = |attribute: &Attribute| why_absent(attribute, config);
    if let Some(reason) = rule.why_never_matched(&config.settings.options, absent) {
        return Some(format!("can never match: {reason}"));
    }
    if let Some(reason) = rule.attributes().find_map(absent) {
        return Some(format!("may not work as meant: {reason}"));
    }
    (rule.elastic.is_some() && !config.serving.sheds())
        .then(|| "has `elastic`, but no `shed` says when the upstream has room for it".to_owned())
}

/// Why no request will have this attribute.
fn why_absent(attribute: &Attribute, config: &Config) -> Option<String> {
    let has_gateway = config.serving.listener(Role::Proxy).is_some();
    match attribute.source() {
        Source::Jwt if !config.settings.verifies_tokens() => {
            Some(format!("no token has `{attribute}` until `jwt` says how to verify it"))
        }
        // With a gateway, such a name is more likely a header's than a caller's own.
        Source::Caller
            if config.serving.listener(Role::Check).is_none()
                || (has_gateway && attribute.name().contains('-')) =>
        {
            Some(format!(
                "only a caller of `check` can supply `{attribute}`; did you mean `header.{attribute}`?"
            ))
        }
        _ => None,
    }
}
