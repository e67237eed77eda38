//! The rules in force, checked and indexed.

use std::collections::HashMap;
use std::sync::Arc;

use super::attribute::domain_of;
use super::client::{Part, Tuple, network_start};
use super::index::Index;
use super::{
    Attribute, Client, Invalid, Key, Request, Rule, RuleError, RuleOptions, Source, View, mistakes,
};
use crate::{ClientId, Digester};

/// The rules in force, checked and indexed so that a request pays only for those that it may match.
#[derive(Debug)]
pub struct RuleSet {
    rules: Vec<Arc<Rule>>,
    options: RuleOptions,
    positions: HashMap<String, usize, foldhash::fast::RandomState>,
    /// By rule, the digest domain of a key that is not a single attribute.
    domains: Vec<u64>,
    /// By rule, that of a single attribute whose values have only one spelling.
    verbatim_domains: Vec<Option<u64>>,
    /// The positions of the rules that count by a part of the path.
    pub(super) keyed_by_param: Vec<usize>,
    pub(super) index: Index,
    /// The rules that may need the body, indexed by what is known before it is read.
    pub(super) body_index: Index,
    pub(super) ip: Attribute,
}

impl RuleSet {
    /// Checks and indexes `rules`. The error is the first of their [`mistakes`].
    pub fn new(mut rules: Vec<Rule>, options: RuleOptions) -> Result<Self, RuleError> {
        if let Some(mistake) = mistakes(&rules, &options).into_iter().next() {
            return Err(mistake);
        }
        for rule in &mut rules {
            for tier in rule.tiers.values_mut() {
                tier.allowance = tier.allowance.like(rule.allowance).unwrap_or(tier.allowance);
            }
        }
        let by_attributes = || rules.iter().enumerate().filter(|(_, rule)| !rule.envoy);
        let with_body = by_attributes().filter(|(_, rule)| rule.reads_body() || rule.weighs_body());
        let has_param =
            |rule: &Rule| rule.key.attributes().iter().any(|it| it.source() == Source::Param);
        Ok(Self {
            positions: rules.iter().enumerate().map(|(at, rule)| (rule.name.clone(), at)).collect(),
            domains: rules.iter().map(key_domain).collect(),
            verbatim_domains: rules.iter().map(verbatim_domain).collect(),
            keyed_by_param: (0..rules.len()).filter(|&at| has_param(&rules[at])).collect(),
            index: Index::new(by_attributes(), |source| {
                !matches!(source, Source::Body | Source::Param)
            }),
            body_index: Index::new(with_body, |source| {
                source.is_in_head() && source != Source::Param
            }),
            ip: Attribute::ip(),
            rules: rules.into_iter().map(Arc::new).collect(),
            options,
        })
    }

    /// The rules, in the order given.
    #[inline]
    pub fn rules(&self) -> &[Arc<Rule>] {
        &self.rules
    }

    /// Where the rule of this name is in [`Self::rules`].
    #[inline]
    pub fn position(&self, name: &str) -> Option<usize> {
        // Comparing a few names is quicker than hashing one.
        if self.rules.len() <= 4 {
            return self.rules.iter().position(|rule| rule.name == name);
        }
        self.positions.get(name).copied()
    }

    /// The settings that the rules share.
    #[inline]
    pub fn options(&self) -> &RuleOptions {
        &self.options
    }

    /// Whether a rule that may match `request` needs its body.
    #[inline]
    pub fn needs_body(&self, request: &impl Request) -> bool {
        !self.body_index.is_empty() && View::new(request, self, &()).needs_body()
    }

    /// A client that is named outright, with the id that a request would give it.
    ///
    /// `parts` has one value for each attribute of the key; a rule without a key ignores it. For a
    /// `first_of` key it is an attribute and its value, or a value alone, which is then an address
    /// if it looks like one and the key has `ip`, and else belongs to the first attribute.
    #[inline(always)]
    pub fn client_of(
        &self,
        rule: usize,
        parts: &[impl AsRef<[u8]>],
        digester: &Digester,
    ) -> Result<Client, Invalid> {
        match (self.verbatim_domains[rule], parts) {
            (Some(domain), [value]) if !value.as_ref().is_empty() => {
                Ok(digester.digest(domain, value.as_ref()).into())
            }
            _ => self.client_respelt(rule, parts, digester),
        }
    }

    #[inline(never)]
    fn client_respelt(
        &self,
        rule: usize,
        parts: &[impl AsRef<[u8]>],
        digester: &Digester,
    ) -> Result<Client, Invalid> {
        let definition = &*self.rules[rule];
        let miscounted = |expected| Invalid::ClientParts { expected, given: parts.len() };
        let mut tuple = Tuple::default();
        match &definition.key {
            _ if definition.envoy => {
                parts
                    .iter()
                    .for_each(|value| tuple.push(&Part::Value(&self.ip, value.as_ref().into())));
            }
            Key::Everybody => {}
            Key::One(attribute) if let [value] = parts => {
                return Ok(self.part(definition, attribute, value.as_ref())?.client(digester));
            }
            Key::FirstOf(attributes) => {
                let (attribute, value) = chosen(attributes, parts).ok_or_else(|| miscounted(1))?;
                return Ok(self.part(definition, attribute, value)?.client(digester));
            }
            key if key.attributes().len() != parts.len() => {
                return Err(miscounted(key.attributes().len()));
            }
            key => {
                for (attribute, value) in key.attributes().iter().zip(parts) {
                    tuple.push(&self.part(definition, attribute, value.as_ref())?);
                }
            }
        }
        Ok(self.tuple_client(rule, &tuple, digester))
    }

    /// The client that has `value` under any rule whose key is `attribute` alone.
    #[inline(always)]
    pub fn client_id(&self, attribute: &Attribute, value: &[u8], digester: &Digester) -> ClientId {
        Part::given(attribute, value, self.options.ipv6_prefix).client(digester).id
    }

    #[inline(always)]
    fn part<'a>(
        &self,
        rule: &Rule,
        attribute: &'a Attribute,
        value: &'a [u8],
    ) -> Result<Part<'a>, Invalid> {
        let part =
            Part::given(attribute, value, self.options.ipv6_prefix).folded_if(rule.ignore_case);
        if part.is_empty() { Err(Invalid::MissingKey(attribute.clone())) } else { Ok(part) }
    }

    pub(super) fn tuple_client(&self, rule: usize, tuple: &Tuple, digester: &Digester) -> Client {
        tuple.client(self.domains[rule], digester)
    }
}

/// Which attribute of a `first_of` key the parts of a client stand for, and its value.
fn chosen<'a>(
    attributes: &'a [Attribute],
    parts: &'a [impl AsRef<[u8]>],
) -> Option<(&'a Attribute, &'a [u8])> {
    match parts {
        [value] => {
            let is_address = network_start(value.as_ref()).is_some();
            let fitting = attributes
                .iter()
                .find(|attribute| (attribute.source() == Source::Ip) == is_address);
            Some((fitting.or(attributes.first())?, value.as_ref()))
        }
        [name, value] => {
            let named =
                attributes.iter().find(|attribute| attribute.as_str().as_bytes() == name.as_ref());
            Some((named?, value.as_ref()))
        }
        _ => None,
    }
}

fn verbatim_domain(rule: &Rule) -> Option<u64> {
    let Key::One(attribute) = &rule.key else { return None };
    let is_verbatim = !(rule.envoy || rule.ignore_case || attribute.source().has_spellings());
    is_verbatim.then(|| attribute.domain())
}

/// Rules with the same compound key share their clients; others have clients of their own.
fn key_domain(rule: &Rule) -> u64 {
    match &rule.key {
        Key::All(attributes) if !rule.envoy => {
            domain_of(&format!("key\0{}", super::joined(attributes, "\0")))
        }
        _ => domain_of(&format!("rule\0{}", rule.name)),
    }
}
