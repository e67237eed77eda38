//! What each rule must know of a request, and so which rules a log can judge.

use tidegate::Settings;
use tidegate::rules::{Allowance, Attribute, ChargeWhen, Cost, CostFormula, Rule, Settle, Source};

use crate::log::{Column, Columns, Format, Logged, Merge};
use crate::report::NotJudged;

/// The column that gives the real cost of a request under any `settle` rule.
pub(crate) const SETTLED: &str = "settled";

/// Something that a rule cannot be judged without.
struct Need {
    /// As in "the log has no …".
    what: String,
    /// Its name in `--field`.
    name: String,
    any_of: Vec<Column>,
    enough: Logged,
    /// Caddy logs every header that is no secret, so there one that is never seen was never sent.
    is_open_header: bool,
}

impl Need {
    fn new(what: impl Into<String>, name: impl Into<String>, any_of: Vec<Column>) -> Self {
        Self {
            what: what.into(),
            name: name.into(),
            any_of,
            enough: Logged::Plainly,
            is_open_header: false,
        }
    }

    /// Why the log does not meet this need, if it does not.
    fn shortfall(&self, log: &Merge) -> Option<String> {
        let Self { what, name, .. } = self;
        match log.logged(&self.any_of, |format| self.is_open_header && format == Format::Caddy) {
            logged if logged >= self.enough => None,
            Logged::AsDigest => {
                Some(format!("the log has only a digest of {what}, and the rule needs its value"))
            }
            _ => Some(format!(
                "the log has no {what} (if it is under another name: --field {name}=FIELD)"
            )),
        }
    }
}

/// The needs of each rule of one file.
pub(crate) struct Needs<'a> {
    settings: &'a Settings,
    by_rule: Vec<Vec<Need>>,
}

/// A file, as far as a log can judge it.
pub(crate) struct Judged {
    /// Only the rules that can be judged: a guess would distort the others, as all decide together.
    pub(crate) settings: Settings,
    pub(crate) left_out: Vec<NotJudged>,
}

impl<'a> Needs<'a> {
    /// Also has `columns` keep what the rules need.
    pub(crate) fn of(settings: &'a Settings, columns: &mut Columns) -> Self {
        if !settings.options.trusted_proxies.is_empty() {
            columns.keep(Column::FORWARDED);
        }
        let by_rule = settings.rules.iter().map(|rule| needs_of(rule, settings, columns)).collect();
        Self { settings, by_rule }
    }

    pub(crate) fn judge(&self, log: &Merge) -> Judged {
        let (mut rules, mut left_out) = (Vec::new(), Vec::new());
        for (rule, needs) in self.settings.rules.iter().zip(&self.by_rule) {
            let asked_by_name =
                rule.envoy.then(|| "it counts Envoy's descriptors, which no log holds".to_owned());
            match asked_by_name.or_else(|| needs.iter().find_map(|need| need.shortfall(log))) {
                Some(reason) => left_out.push(NotJudged { name: rule.name.clone(), reason }),
                None => rules.push(rule.clone()),
            }
        }
        Judged { settings: Settings { rules, ..self.settings.clone() }, left_out }
    }

    /// What a reader should know before trusting the figures, once `log` has been read to its end.
    pub(crate) fn notes(&self, judged: &Judged, log: &Merge) -> Vec<String> {
        let mut notes = log.notes();
        let mut note_rules = |text: &str, applies: &dyn Fn(&Rule) -> bool, rules: &[Rule]| {
            let names: Vec<_> =
                rules.iter().filter(|rule| applies(rule)).map(|rule| rule.name.as_str()).collect();
            if !names.is_empty() {
                notes.push(format!("{}: {text}", names.join(", ")));
            }
        };
        let Settings { rules, options, .. } = &judged.settings;
        note_rules(
            "a needed field appears only late in the log; raise --reorder to look further ahead",
            &|rule| judged.left_out.iter().any(|it| it.name == rule.name),
            &self.judge(log).settings.rules,
        );
        note_rules(
            "every client has the base limit, since client records are not read",
            &|rule| !rule.tiers.is_empty() && options.tier_from.is_none(),
            rules,
        );
        note_rules(
            "`elastic` admits nothing here, since a log does not show spare capacity",
            &|rule| rule.elastic.is_some(),
            rules,
        );
        note_rules(
            "the log has whole seconds only, so requests overlap more here than they did",
            &|rule| matches!(rule.allowance, Allowance::Concurrent(_)) && !log.has_fractions(),
            rules,
        );
        if self.settings.rules_from_store {
            notes.push("rules published to the store are not read; these are the file's".into());
        }
        notes
    }
}

fn needs_of(rule: &Rule, settings: &Settings, columns: &mut Columns) -> Vec<Need> {
    let tier = settings.options.tier_from.as_ref().filter(|_| !rule.tiers.is_empty());
    let read: Vec<_> = rule.attributes().chain(tier).collect();
    let mut needs = Vec::new();
    for attribute in &read {
        let is_only_key = rule.key.attributes().contains(attribute)
            && read.iter().filter(|other| *other == attribute).count() == 1;
        let enough = if is_only_key { Logged::AsDigest } else { Logged::Plainly };
        needs.push(Need { enough, ..attribute_need(attribute, settings, columns) });
    }
    if let Cost::Formula(CostFormula { from: Some(from), .. }) = &rule.cost {
        columns.keep_cost(from.as_str());
    }
    if rule.weighs_body() {
        let name = "header.content-length";
        needs.push(Need::new("size of the request's body", name, vec![columns.keep_cost(name)]));
    }
    if rule.needs_response() {
        columns.keep(Column::DURATION);
    }
    if matches!(rule.allowance, Allowance::Concurrent(_)) {
        needs.push(Need::new("durations in a known unit", "duration_ms", vec![Column::DURATION]));
    }
    match &rule.charge_when {
        Some(ChargeWhen::Status(_)) => {
            needs.push(Need::new("status", "status", vec![columns.keep(Column::STATUS)]))
        }
        Some(ChargeWhen::Header(header)) => {
            let name = format!("response.{header}");
            let column = columns.keep_named(&name);
            needs.push(Need::new(format!("response header `{header}`"), name, vec![column]));
        }
        None => {}
    }
    if let Some(settle) = &rule.settle {
        let names = settled_parts(settle)
            .iter()
            .map(|part| format!("response.{part}"))
            .chain([SETTLED.into()]);
        let any_of = names.map(|name| columns.keep_cost(&name)).collect();
        needs.push(Need::new("figure to settle by", SETTLED, any_of));
    }
    needs
}

/// The response headers or fields whose sum is the real cost.
pub(crate) fn settled_parts(settle: &Settle) -> &[String] {
    match settle {
        Settle::Header(name) => std::slice::from_ref(name),
        Settle::Json(paths) => paths,
    }
}

fn attribute_need(attribute: &Attribute, settings: &Settings, columns: &mut Columns) -> Need {
    let name = attribute.as_str();
    let can_verify = settings.jwt.as_ref().is_some_and(|verifier| verifier.source().is_none());
    let any_of = match attribute.source() {
        Source::Ip => vec![Column::IP],
        Source::Method => vec![columns.keep(Column::METHOD)],
        Source::Host => vec![columns.keep(Column::HOST)],
        Source::Path => vec![columns.keep(Column::PATH)],
        Source::Param => return Need::new("`path`", "path", vec![columns.keep(Column::PATH)]),
        Source::Query => {
            columns.keep(Column::PATH);
            vec![columns.keep_named(name), Column::QUERY]
        }
        Source::Cookie => vec![columns.keep_named(name), columns.keep_named("header.cookie")],
        Source::Bearer => {
            vec![columns.keep_named(name), columns.keep_named("header.authorization")]
        }
        Source::Jwt if can_verify => {
            vec![columns.keep_named(name), columns.keep_named("header.authorization")]
        }
        Source::Header | Source::Jwt | Source::Account | Source::Body | Source::Caller => {
            vec![columns.keep_named(name)]
        }
    };
    let is_secret = ["cookie", "authorization", "proxy-authorization"].contains(&attribute.name());
    Need {
        is_open_header: attribute.source() == Source::Header && !is_secret,
        ..Need::new(format!("`{name}`"), name, any_of)
    }
}
