//! A rule in words.

use serde::Serialize;

use super::{Allowance, Cost, Key, Rule, Scope, Span, joined};

impl Rule {
    /// The settings in force as names and text, with the defaults that matter filled in.
    pub fn describe(&self) -> Vec<(&'static str, String)> {
        let is_keyed = self.key != Key::Everybody;
        let is_quota = matches!(self.allowance, Allowance::Quota(_));
        let tiers = self.tiers.iter().map(|(name, tier)| match &tier.store {
            Some(store) => format!("{name}: {} in store {store}", tier.allowance),
            None => format!("{name}: {}", tier.allowance),
        });
        let settings = [
            ("match", text(self.matches.as_ref())),
            ("except", text(self.except.as_ref())),
            ("key", Some(self.key.to_string())),
            ("ignore_case", switch(self.ignore_case)),
            ("on_missing_key", is_keyed.then(|| name_of(self.on_missing_key))),
            (self.allowance.kind(), Some(self.allowance.to_string())),
            ("algorithm", (self.allowance.kind() == "limit").then(|| name_of(self.algorithm))),
            ("timezone", text(self.timezone.iana_name().filter(|_| is_quota))),
            ("tiers", (!self.tiers.is_empty()).then(|| joined(tiers, ", "))),
            ("cost", (self.cost != Cost::default()).then(|| self.cost.to_string())),
            ("settle", text(self.settle.as_ref())),
            ("charge_when", text(self.charge_when.as_ref())),
            ("max_delay", text(self.max_delay.map(Span))),
            ("soft", text(self.soft)),
            ("elastic", text(self.elastic)),
            ("flag", switch(self.flag)),
            ("shadow", switch(self.shadow)),
            (
                "ban",
                self.ban.map(|ban| {
                    format!("after denials at {}, for {}", ban.after, Span(ban.duration))
                }),
            ),
            ("store", self.store.clone()),
            ("scope", (self.scope != Scope::Region).then(|| name_of(self.scope))),
            ("tolerance", Some(self.tolerance().to_string())),
            ("on_store_error", Some(name_of(self.on_store_error()))),
        ];
        settings.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
    }
}

fn text(setting: Option<impl ToString>) -> Option<String> {
    setting.map(|setting| setting.to_string())
}

fn switch(is_on: bool) -> Option<String> {
    text(is_on.then_some(true))
}

/// A variant's name as the file spells it.
fn name_of(variant: impl Serialize) -> String {
    serde_json::to_value(variant).ok().and_then(|name| text(name.as_str())).unwrap_or_default()
}
