//! One request, read through a rule set.

mod conditions;
mod explain;
mod keys;
mod redact;
mod values;

use std::borrow::Cow;
use std::cell::{Cell, OnceCell};
use std::net::IpAddr;
use std::sync::Arc;

pub use self::explain::Explanation;
use super::cost::parse_cost;
use super::index::{Candidates, Index, put_in_order};
use super::request::path::Path;
use super::{
    Claims, Client, Condition, Cost, CostFormula, Invalid, Request, Rule, RuleSet, Source,
};
use crate::Digester;

/// The attributes that are not in the request itself. `()` finds none.
pub trait Lookup: Sized {
    /// The claims of a bearer token, if it verifies.
    fn claims(&self, token: &[u8]) -> Option<Arc<Claims>>;

    /// The account in the record of the request's client.
    fn account<R: Request>(&self, view: &View<'_, R, Self>) -> Option<Arc<str>>;
}

impl Lookup for () {
    fn claims(&self, _: &[u8]) -> Option<Arc<Claims>> {
        None
    }

    fn account<R: Request>(&self, _: &View<'_, R, Self>) -> Option<Arc<str>> {
        None
    }
}

/// A rule that covers a request.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Match {
    /// The rule's position in the set.
    pub rule: usize,
    /// Whom it counts; `None` if the rule is skipped for want of a key.
    pub client: Option<Client>,
    /// What the request costs under it.
    pub cost: u64,
}

/// One request, read through a rule set. Nothing is worked out until a rule asks for it.
///
/// It remembers clients, so every call on one view must be given the same [`Digester`].
pub struct View<'a, R, L> {
    request: &'a R,
    set: &'a RuleSet,
    lookup: &'a L,
    ip: OnceCell<Option<IpAddr>>,
    path: OnceCell<Option<Path<'a>>>,
    claims: OnceCell<Option<Arc<Claims>>>,
    account: OnceCell<Option<Arc<str>>>,
    /// By its attribute's domain. Rules and records mostly ask for the same one in a row.
    last_client: Cell<Option<(u64, Client)>>,
}

impl<'a, R: Request, L: Lookup> View<'a, R, L> {
    /// Starts to read `request`.
    #[inline]
    pub fn new(request: &'a R, set: &'a RuleSet, lookup: &'a L) -> Self {
        Self {
            request,
            set,
            lookup,
            ip: OnceCell::new(),
            path: OnceCell::new(),
            claims: OnceCell::new(),
            account: OnceCell::new(),
            last_client: Cell::new(None),
        }
    }

    /// Whether the client's address is in the `block` list.
    #[inline]
    pub fn is_blocked(&self) -> bool {
        let block = &self.set.options().block;
        !block.is_empty() && self.ip().is_some_and(|ip| block.contains(ip))
    }

    /// Whether the client's address is in the `exempt` list.
    #[inline]
    pub fn is_exempt(&self) -> bool {
        let exempt = &self.set.options().exempt;
        !exempt.is_empty() && self.ip().is_some_and(|ip| exempt.contains(ip))
    }

    /// The tier that `tier_from` names, unless it is a header that the client could have set.
    pub fn tier(&self) -> Option<Cow<'_, str>> {
        let attribute =
            self.set.options().tier_from.as_ref().filter(|attribute| self.may_favour(attribute))?;
        match self.value(attribute).ok()?? {
            Cow::Borrowed(tier) => str::from_utf8(tier).ok().map(Cow::from),
            Cow::Owned(tier) => String::from_utf8(tier).ok().map(Cow::from),
        }
    }

    /// The positions of the rules that are worth [applying](Self::apply), in order.
    #[inline]
    pub fn candidates(&self) -> impl Iterator<Item = usize> + use<R, L> {
        self.search(&self.set.index).into_iter().map(|rule| rule as usize)
    }

    /// The client and the cost under one rule, if it covers the request.
    #[inline]
    pub fn apply(&self, rule: usize, digester: &Digester) -> Result<Option<Match>, Invalid> {
        let definition = &*self.set.rules()[rule];
        if !self.is_matched_by(definition)? || self.is_excepted_by(definition) {
            return Ok(None);
        }
        let client = self.client(rule, digester)?;
        let cost = if client.is_some() { self.cost(definition)? } else { 0 };
        Ok(Some(Match { rule, client, cost }))
    }

    #[inline]
    fn search(&self, index: &Index) -> Candidates {
        let mut found = Candidates::new();
        if self.is_exempt() {
            return found;
        }
        index.always.iter().for_each(|&rule| found.push(rule));
        if index.tables.is_empty() {
            return found;
        }
        for table in &index.tables {
            match table.attribute.source() {
                Source::Ip => {
                    self.ip().into_iter().for_each(|ip| table.look_up_address(ip, &mut found))
                }
                Source::Path => {
                    self.path()
                        .into_iter()
                        .flat_map(Path::readings)
                        .for_each(|path| table.look_up(path, &mut found));
                }
                _ => self
                    .each_value(&table.attribute, None, |value| table.look_up(&value, &mut found)),
            }
        }
        put_in_order(&mut found);
        found
    }

    /// Whether a rule needs the body, going by what the head of the request says.
    pub(super) fn needs_body(&self) -> bool {
        let in_head = |condition: &Condition| {
            condition.attributes().all(|attribute| attribute.source().is_in_head())
        };
        self.search(&self.set.body_index).iter().map(|&rule| &*self.set.rules()[rule as usize]).any(
            |rule| {
                (rule.reads_body() || self.declared_length().is_none())
                    && rule.matches.as_ref().is_none_or(|condition| self.may_match(condition))
                    && !(rule.except.as_ref().is_some_and(in_head) && self.is_excepted_by(rule))
            },
        )
    }

    #[inline]
    fn cost(&self, rule: &Rule) -> Result<u64, Invalid> {
        match &rule.cost {
            Cost::Fixed(cost) => Ok(*cost),
            Cost::Formula(formula) => self.cost_by(formula, rule),
        }
    }

    fn cost_by(&self, formula: &CostFormula, rule: &Rule) -> Result<u64, Invalid> {
        let mut stated = None;
        if let Some(from) = &formula.from
            && let Some(value) = self.single_value(from, rule.matches.as_ref())?
        {
            stated = Some(parse_cost(&value).ok_or_else(|| Invalid::BadCost(from.clone()))?);
        }
        let body_length = match formula.per_body_byte.map(|_| self.declared_length()) {
            None => 0,
            Some(Some(length)) => length,
            Some(None) => self.body()?.map_or(0, |body| body.len() as u64),
        };
        Ok(formula.total(stated, body_length))
    }

    /// The `Content-Length`, unless the body is framed in another way.
    fn declared_length(&self) -> Option<u64> {
        let length = self.request.header("content-length").next()?;
        let is_chunked = self.request.header("transfer-encoding").next().is_some();
        str::from_utf8(length).ok()?.trim().parse().ok().filter(|_| !is_chunked)
    }
}
