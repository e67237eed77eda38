//! Refuses rules that cannot work as they are written.

use std::collections::HashSet;
use std::fmt;
use std::time::Duration;

use super::{
    Allowance, Condition, Cost, Count, Key, Percent, Rate, Rule, RuleOptions, Source, TimeZone,
    nearest,
};
use crate::Algorithm;

/// A held request keeps its connection open; no client waits longer than this.
const MAX_DELAY: Duration = Duration::from_secs(3600);

/// Names appear in headers and as metric labels.
const MAX_NAME: usize = 128;

/// A setting that cannot work.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct RuleError {
    /// The rule's position and name, or `None` for one of the [`RuleOptions`].
    pub rule: Option<(usize, String)>,
    /// The keys that lead to the setting, such as `["tiers", "pro"]`.
    pub path: Vec<String>,
    /// What is wrong, and what to do about it.
    pub message: String,
}

impl fmt::Display for RuleError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some((_, name)) = &self.rule {
            write!(f, "rule `{name}`, ")?;
        }
        write!(f, "`{}`: {}", self.path.join("."), self.message)
    }
}

impl std::error::Error for RuleError {}

/// Everything in `rules` and `options` that cannot work.
pub fn mistakes(rules: &[Rule], options: &RuleOptions) -> Vec<RuleError> {
    let mut report = Report { rule: None, mistakes: Vec::new() };
    if let Err(error) = options.check_tier_from() {
        report.add(&["tier_from"], error);
    }
    report.add_if(
        !(1..=128).contains(&options.ipv6_prefix),
        "ipv6_prefix",
        "a prefix has 1 to 128 bits",
    );
    let mut names = HashSet::new();
    for (position, rule) in rules.iter().enumerate() {
        report.rule = Some((position, &rule.name));
        let message = "another rule has this name; usage follows the name, so each needs its own";
        report.add_if(!names.insert(&rule.name), "name", message);
        if !rule.envoy {
            check_name(rule, &mut report);
            check_key(rule, &mut report);
            check_attributes(rule, options, &mut report);
        }
        check_allowances(rule, &mut report);
        check_kind(rule, &mut report);
        check_excess(rule, &mut report);
    }
    report.mistakes
}

struct Report<'a> {
    rule: Option<(usize, &'a str)>,
    mistakes: Vec<RuleError>,
}

impl Report<'_> {
    fn add(&mut self, path: &[&str], message: impl ToString) {
        self.mistakes.push(RuleError {
            rule: self.rule.map(|(position, name)| (position, name.to_owned())),
            path: path.iter().map(|&key| key.to_owned()).collect(),
            message: message.to_string(),
        });
    }

    fn add_if(&mut self, is_wrong: bool, key: &str, message: &str) {
        if is_wrong {
            self.add(&[key], message);
        }
    }
}

fn check_name(rule: &Rule, report: &mut Report<'_>) {
    let name = &rule.name;
    let is_printable = name.bytes().all(|byte| byte.is_ascii_graphic() || byte == b' ');
    let is_fit = is_printable && name.trim() == name && (1..=MAX_NAME).contains(&name.len());
    report.add_if(
        !is_fit,
        "name",
        "a name is 1 to 128 printable ASCII characters, since it is sent in headers",
    );
}

fn check_key(rule: &Rule, report: &mut Report<'_>) {
    let attributes = rule.key.attributes();
    let is_repeated = attributes.iter().collect::<HashSet<_>>().len() < attributes.len();
    report.add_if(is_repeated, "key", "an attribute is in the key twice");
    match &rule.key {
        Key::Everybody => {
            report.add_if(
                rule.ban.is_some(),
                "ban",
                "without a `key`, a ban would lock everybody out",
            );
            report.add_if(
                rule.ignore_case,
                "ignore_case",
                "there is no `key` whose case to ignore",
            );
        }
        Key::All(attributes) => {
            report.add_if(attributes.len() < 2, "key", "a compound key has several attributes")
        }
        Key::FirstOf(attributes) => {
            report.add_if(attributes.is_empty(), "key", "`first_of` needs an attribute")
        }
        Key::One(_) => {}
    }
}

fn check_attributes(rule: &Rule, options: &RuleOptions, report: &mut Report<'_>) {
    if let Some(except) = &rule.except {
        let is_total = except.clauses.iter().any(|clause| clause.tests.is_empty());
        report.add_if(
            is_total,
            "except",
            "an empty `except` would let every request past the rule",
        );
        if let Err(error) = options.check_favour(except) {
            report.add(&["except"], error);
        }
    }
    let params: Vec<_> =
        rule.matches.iter().flat_map(Condition::routes).flat_map(|route| route.params()).collect();
    for attribute in rule.attributes().filter(|attribute| attribute.source() == Source::Param) {
        let name = attribute.name();
        let key = if rule.key.attributes().contains(attribute) { "key" } else { "match" };
        match nearest(name, params.iter().copied()) {
            _ if params.contains(&name) => {}
            Some(param) => report.add(
                &[key],
                format!("the path has no `{{{name}}}`; did you mean `param.{param}`?"),
            ),
            None => report
                .add(&[key], format!("`{attribute}` needs `{{{name}}}` in the path of `match`")),
        }
    }
    if let Cost::Formula(formula) = &rule.cost {
        let is_empty = formula.from.is_none() && formula.per_body_byte.is_none();
        report.add_if(
            is_empty,
            "cost",
            "give `from` or `per_body_byte`, or write the cost as a number",
        );
    }
}

fn check_allowances(rule: &Rule, report: &mut Report<'_>) {
    if let Some(message) = fault_in(rule.allowance, rule) {
        let has_burst = matches!(rule.allowance, Allowance::Rate { burst: Some(_), .. });
        report.add(&[if has_burst { "burst" } else { rule.allowance.kind() }], message);
    }
    for (name, tier) in &rule.tiers {
        match rule.adapt(tier.allowance).map(|allowance| fault_in(allowance, rule)) {
            Ok(None) => {}
            Ok(Some(message)) => report.add(&["tiers", name], message),
            Err(error) => report.add(&["tiers", name], error),
        }
    }
}

fn fault_in(allowance: Allowance, rule: &Rule) -> Option<&'static str> {
    let size = match allowance {
        Allowance::Rate { burst: Some(_), .. } if rule.algorithm != Algorithm::TokenBucket => {
            return Some("only `token_bucket` has a `burst`");
        }
        Allowance::Rate { rate, burst: Some(burst) } if (rate.count() == 0) != (burst == 0) => {
            return Some(
                "a `burst` is at least 1, with a rate that refills it; to refuse all, write `limit: 0/minute`",
            );
        }
        Allowance::Rate { burst, .. } => burst?,
        Allowance::Quota(quota) => quota.count,
        Allowance::Concurrent(slots) => slots,
        Allowance::Unlimited => return None,
    };
    (size > Count::MAX).then_some("the largest count is 1,000,000,000,000")
}

/// Options that belong to another kind of rule.
fn check_kind(rule: &Rule, report: &mut Report<'_>) {
    let is_quota = matches!(rule.allowance, Allowance::Quota(_));
    let is_concurrent = matches!(rule.allowance, Allowance::Concurrent(_));
    let has_algorithm = rule.algorithm != Algorithm::default();
    report.add_if(
        has_algorithm && (is_quota || is_concurrent) && !rule.envoy,
        "algorithm",
        "only a `limit` has an algorithm",
    );
    report.add_if(
        rule.timezone != TimeZone::UTC && !is_quota,
        "timezone",
        "only a `quota` follows a time zone",
    );
    if let Some(tolerance) = rule.tolerance {
        report.add_if(tolerance > Percent::new(100), "tolerance", "a tolerance is at most `100%`");
        let message = "`concurrent` and `sliding_log` are always exact; leave `tolerance` out";
        report.add_if(tolerance != rule.tolerance(), "tolerance", message);
    }
    if is_concurrent {
        report.add_if(
            rule.settle.is_some(),
            "settle",
            "a slot is given back, so there is no cost to settle",
        );
        report.add_if(
            rule.charge_when.is_some(),
            "charge_when",
            "a slot is given back whatever the response",
        );
        let message = "nobody knows when a slot will be free, so `concurrent` cannot delay";
        report.add_if(rule.max_delay.is_some(), "max_delay", message);
    }
}

/// What happens over the limit.
fn check_excess(rule: &Rule, report: &mut Report<'_>) {
    report.add_if(
        rule.max_delay > Some(MAX_DELAY),
        "max_delay",
        "a request is held for at most `1h`",
    );
    if let Some(ban) = rule.ban {
        report.add_if(rule.flag, "ban", "a rule with `flag` refuses nobody, so it would never ban");
        if ban.after.count() == 0 {
            report.add(&["ban", "after"], "a ban follows at least 1 denial");
        }
        if ban.duration.is_zero() || ban.duration > Rate::MAX_WINDOW {
            report.add(&["ban", "for"], "a ban lasts from `1ms` to `366d`");
        }
    }
}
