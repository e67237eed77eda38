//! Turns one Envoy-format file into descriptors and rules.

use std::fmt::{Display, Write};
use std::path::Path;

use serde_saphyr::{Error, Location, MessageFormatter, Options, Spanned, UserMessageFormatter};
use tidegate_core::Algorithm;
use tidegate_core::envoy::{Limit, Node, PerUnit, Unit, Values};
use tidegate_core::rules::{Allowance, Attribute, Key, Percent, Rule, nearest};

use super::file::{Fields, Level};
use super::{Domain, EnvoyConfig};

/// Bounds the stack. A level of descriptors is a list and a map, so this allows 15 of them.
const MAX_DEPTH: usize = 32;

pub(super) struct Reader<'a> {
    config: &'a mut EnvoyConfig,
    path: &'a Path,
    text: &'a str,
}

/// The way from a domain down to one descriptor.
#[derive(Clone)]
struct Trail {
    /// Names the rule, as in `envoy:edge:user,path=/login`.
    name: String,
    depth: usize,
    /// The keys whose values tell clients apart.
    key: Vec<Attribute>,
}

impl<'a> Reader<'a> {
    pub(super) fn new(config: &'a mut EnvoyConfig, path: &'a Path, text: &'a str) -> Self {
        Self { config, path, text }
    }

    pub(super) fn read(mut self) -> Result<(), String> {
        let top = self.parse()?;
        let fields = self.fields(&top, Level::Top);
        let Some(name) = given(&fields.domain) else {
            return Err(self.error(&top, "the file needs a `domain`"));
        };
        let trail = Trail::start(name);
        let mut domain = match self.config.domains.remove(name.as_bytes()) {
            Some(domain) if self.config.section.merge_domains => domain,
            Some(Domain { file, .. }) => {
                let (file, fix) = (file.display(), "set `envoy.merge_domains` to combine them");
                return Err(
                    self.error(&top, format!("the domain `{name}` is also in {file}; {fix}"))
                );
            }
            None => {
                let shadow = self.config.section.shadow_mode || self.config.section.quota_mode;
                self.config.rules.push(trail.rule(Allowance::Unlimited, shadow));
                let (override_rule, file) = (trail.name.clone(), self.path.to_owned());
                Domain { descriptors: Node::default(), override_rule, file }
            }
        };
        self.descriptors(fields, &mut domain.descriptors, &trail)?;
        self.config.domains.insert(name.as_bytes().into(), domain);
        Ok(())
    }

    fn parse(&self) -> Result<Spanned<Fields>, String> {
        let mut options = Options::default();
        let budget = options.budget.get_or_insert_default();
        budget.max_depth = MAX_DEPTH;
        // A thousand limits may well share one anchor.
        budget.enforce_alias_anchor_ratio = false;
        serde_saphyr::from_str_with_options(self.text, options).map_err(|error| {
            let message = match error.without_snippet() {
                Error::SerdeUnknownField { field, expected, .. } => {
                    match nearest(field, expected.iter().copied()) {
                        Some(key) => format!("unknown key `{field}`; did you mean `{key}`?"),
                        None => format!("unknown key `{field}`"),
                    }
                }
                _ if error.budget_breach().is_some() => format!(
                    "the file is nested over {MAX_DEPTH} deep, or has too many values or aliases"
                ),
                error => UserMessageFormatter.format_message(error).into_owned(),
            };
            self.error_at(error.location(), message)
        })
    }

    /// [`MAX_DEPTH`] bounds this recursion.
    fn descriptors(
        &mut self,
        parent: &Fields,
        node: &mut Node,
        trail: &Trail,
    ) -> Result<(), String> {
        for descriptor in parent.descriptors.iter().flatten() {
            let fields = self.fields(descriptor, Level::Descriptor);
            let Some(key) = given(&fields.key) else {
                return Err(self.error(descriptor, "a descriptor needs a `key`"));
            };
            let values = match (given(&fields.value), fields.share_threshold == Some(true)) {
                (Some(pattern), shared) if pattern.contains('*') => {
                    Values::Wildcard { pattern, shared }
                }
                (_, true) => {
                    return Err(
                        self.error(descriptor, "`share_threshold` needs a `value` with a `*`")
                    );
                }
                (Some(value), false) => Values::Exact(value),
                (None, false) => Values::Any,
            };
            if fields.detailed_metric == Some(true) || fields.value_to_metric == Some(true) {
                self.warn(descriptor, "metrics are by rule and hold no descriptor values, whatever `detailed_metric` and `value_to_metric` say");
            }
            let Some(child) = node.add(key, values) else {
                let message = format!(
                    "an earlier descriptor beside this one has the key `{key}` and the same value"
                );
                return Err(self.error(descriptor, message));
            };
            let trail = trail.down(key, values);
            if let Some(rate_limit) = &fields.rate_limit {
                child.limit = Some(self.limit(fields, rate_limit, &trail)?);
            }
            self.descriptors(fields, child, &trail)?;
        }
        Ok(())
    }

    fn limit(
        &mut self,
        descriptor: &Fields,
        rate_limit: &Spanned<Fields>,
        trail: &Trail,
    ) -> Result<Limit, String> {
        let fields = self.fields(rate_limit, Level::RateLimit);
        let name = fields.name.clone().unwrap_or_default();
        let mut replaces = Vec::new();
        for entry in fields.replaces.iter().flatten() {
            match given(&self.fields(entry, Level::Replaces).name) {
                None => return Err(self.error(entry, "an entry of `replaces` needs a `name`")),
                Some(other) if other == name => {
                    return Err(self.error(entry, "a limit cannot replace itself"));
                }
                Some(other) => replaces.push(other.to_owned()),
            }
        }
        let limit = Limit {
            rule: trail.name.clone(),
            rate: self.rate(rate_limit)?,
            name,
            replaces,
            shadow_mode: descriptor.shadow_mode == Some(true),
            quota_mode: descriptor.quota_mode == Some(true) || self.config.section.quota_mode,
            metadata: descriptor.metadata.clone().unwrap_or_default(),
        };
        // A quota limit cannot refuse alone, so to the engine it is a shadow rule. The service
        // refuses the call once it sees that all of them are spent.
        let shadow = limit.shadow_mode || limit.quota_mode || self.config.section.shadow_mode;
        let allowance = limit.rate.map_or(Allowance::Unlimited, Allowance::from);
        self.config.rules.push(trail.rule(allowance, shadow));
        Ok(limit)
    }

    fn rate(&self, rate_limit: &Spanned<Fields>) -> Result<Option<PerUnit>, String> {
        let fields = &rate_limit.value;
        let unit = fields.unit.as_ref().map(|unit| (unit, unit.value.parse::<Unit>()));
        match (fields.unlimited == Some(true), unit) {
            (true, Some((at, Ok(_)))) => Err(self.error(at, "an `unlimited` limit has no `unit`")),
            (true, _) => Ok(None),
            (false, Some((_, Ok(unit)))) => {
                Ok(Some(PerUnit { requests: fields.requests_per_unit.unwrap_or(0), unit }))
            }
            (false, Some((at, Err(error)))) => Err(self.error(at, error)),
            (false, None) => {
                Err(self.error(rate_limit, "a limit needs a `unit`, or `unlimited: true`"))
            }
        }
    }

    /// The fields of `map`, after a warning for each that does nothing at this level.
    fn fields<'f>(&mut self, map: &'f Spanned<Fields>, level: Level) -> &'f Fields {
        for (key, home) in map.value.misplaced(level) {
            self.warn(
                map,
                format!("`{key}` does nothing {}; it belongs {}", level.place(), home.place()),
            );
        }
        &map.value
    }

    fn warn<T>(&mut self, at: &Spanned<T>, message: impl Display) {
        self.config.warnings.push(format!(
            "{}:{}: {message}",
            self.path.display(),
            at.defined.line()
        ));
    }

    fn error<T>(&self, at: &Spanned<T>, message: impl Display) -> String {
        self.error_at(Some(at.defined), message)
    }

    fn error_at(&self, place: Option<Location>, message: impl Display) -> String {
        let (line, column) = place.map_or((1, 1), |place| (place.line(), place.column()));
        format!("{}:{line}:{column}: {message}", self.path.display())
    }
}

/// To that service, an empty string is no value.
fn given(text: &Option<String>) -> Option<&str> {
    text.as_deref().filter(|text| !text.is_empty())
}

impl Trail {
    fn start(domain: &str) -> Self {
        let mut name = String::from("envoy:");
        push_escaped(&mut name, domain, b":");
        Self { name, depth: 0, key: Vec::new() }
    }

    fn down(&self, key: &str, values: Values<'_>) -> Self {
        let mut trail = Self { depth: self.depth + 1, ..self.clone() };
        trail.name.push(if self.depth == 0 { ':' } else { ',' });
        push_escaped(&mut trail.name, key, b",=");
        if let Values::Exact(value) | Values::Wildcard { pattern: value, .. } = values {
            trail.name.push('=');
            push_escaped(&mut trail.name, value, b",");
        }
        if values.are_counted_apart() {
            trail.key.push(Attribute::plain(key));
        }
        trail
    }

    fn rule(&self, allowance: Allowance, shadow: bool) -> Rule {
        let rule = Rule::new(&self.name, allowance)
            .with_key(Key::all(self.key.clone()))
            .with_algorithm(Algorithm::FixedWindow)
            .with_tolerance(Percent::ZERO);
        Rule { shadow, envoy: true, ..rule }
    }
}

/// Keeps names printable, and different for different descriptors.
fn push_escaped(name: &mut String, text: &str, separators: &[u8]) {
    for byte in text.bytes() {
        if byte.is_ascii_graphic() && byte != b'%' && !separators.contains(&byte) {
            name.push(byte.into());
        } else {
            let _ = write!(name, "%{byte:02X}");
        }
    }
}
