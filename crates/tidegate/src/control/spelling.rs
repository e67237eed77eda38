//! Refuses a name that is a slip for one that the rules use, since it would silently do nothing.
//!
//! Any other name is allowed: a record or a ban may come before its rule, or need none.

use tidegate_core::rules::{Attribute, RuleSet, Source, is_slip};

use super::ControlError;

pub(super) fn check_attribute(attribute: &Attribute, rules: &RuleSet) -> Result<(), ControlError> {
    let used = rules.rules().iter().flat_map(|rule| rule.attributes());
    let used: Vec<_> = used.chain(&rules.options().tier_from).collect();
    if used.contains(&attribute) {
        return Ok(());
    }
    let is_alike = |it: &Attribute| match it.source() {
        Source::Param => false,
        source if source == attribute.source() => true,
        // The prefix may have been left out.
        _ => attribute.source() == Source::Caller && it.name() != it.as_str(),
    };
    let meant = used.into_iter().find(|it| is_alike(it) && is_slip(attribute.name(), it.name()));
    refuse("attribute", attribute.as_str(), meant.map(Attribute::as_str))
}

pub(super) fn check_tier(tier: &str, rules: &RuleSet) -> Result<(), ControlError> {
    let used = || rules.rules().iter().flat_map(|rule| rule.tiers.keys()).map(String::as_str);
    if used().any(|it| it == tier) {
        return Ok(());
    }
    refuse("tier", tier, used().find(|it| is_slip(tier, it)))
}

fn refuse(what: &str, name: &str, meant: Option<&str>) -> Result<(), ControlError> {
    let Some(meant) = meant else { return Ok(()) };
    Err(ControlError::Invalid(format!("no rule has the {what} `{name}`; did you mean `{meant}`?")))
}
