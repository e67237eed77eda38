//! Whom a request is counted against.

use super::{Lookup, View};
use crate::Digester;
use crate::rules::client::{Part, Tuple};
use crate::rules::{
    Attribute, Client, Condition, Invalid, Key, OnMissingKey, Request, Rule, Source, joined,
};

impl<R: Request, L: Lookup> View<'_, R, L> {
    /// The client that a key of `attribute` alone would give, with no fallback to the address.
    #[inline]
    pub fn client_by(
        &self,
        attribute: &Attribute,
        digester: &Digester,
    ) -> Result<Option<Client>, Invalid> {
        if let Some((domain, client)) = self.last_client.get()
            && domain == attribute.domain()
        {
            return Ok(Some(client));
        }
        let client = self.part(attribute, None, false)?.map(|part| part.client(digester));
        self.last_client.set(client.map(|client| (attribute.domain(), client)));
        Ok(client)
    }

    /// The client under a rule, for people to read. It may hold secrets such as an API key.
    pub fn client_text(&self, rule: usize) -> Option<String> {
        let rule = &*self.set.rules()[rule];
        let part = |choices| self.first_part(choices, rule).ok().flatten();
        match &rule.key {
            Key::Everybody => Some(rule.key.to_string()),
            Key::All(attributes) => {
                Some(joined(attributes.chunks(1).map(part).collect::<Option<Vec<_>>>()?, ", "))
            }
            key => Some(part(key.attributes())?.to_string()),
        }
    }

    /// The client under a rule; `None` if the rule is skipped for want of a key.
    #[inline]
    pub(super) fn client(
        &self,
        position: usize,
        digester: &Digester,
    ) -> Result<Option<Client>, Invalid> {
        let rule = &*self.set.rules()[position];
        if let Key::One(attribute) = &rule.key
            && !rule.ignore_case
            && let Some(client) = self.client_by(attribute, digester)?
        {
            return Ok(Some(client));
        }
        self.client_of_parts(position, digester)
    }

    pub(super) fn client_of_parts(
        &self,
        position: usize,
        digester: &Digester,
    ) -> Result<Option<Client>, Invalid> {
        let rule = &*self.set.rules()[position];
        if let Key::One(_) | Key::FirstOf(_) = rule.key {
            return Ok(self
                .first_part(rule.key.attributes(), rule)?
                .map(|part| part.client(digester)));
        }
        let mut tuple = Tuple::default();
        for attribute in rule.key.attributes().chunks(1) {
            let Some(part) = self.first_part(attribute, rule)? else { return Ok(None) };
            tuple.push(&part);
        }
        Ok(Some(self.set.tuple_client(position, &tuple, digester)))
    }

    /// The first of `choices` that the request has, or else what `on_missing_key` says.
    #[inline]
    fn first_part<'v>(
        &'v self,
        choices: &'v [Attribute],
        rule: &Rule,
    ) -> Result<Option<Part<'v>>, Invalid> {
        for attribute in choices {
            if let Some(part) = self.part(attribute, rule.matches.as_ref(), rule.ignore_case)? {
                return Ok(Some(part));
            }
        }
        match (rule.on_missing_key, choices.first()) {
            _ if self.is_preflight() => Ok(None),
            (OnMissingKey::Ip, _) => self.part(&self.set.ip, None, false),
            (OnMissingKey::Deny, Some(attribute)) => Err(Invalid::MissingKey(attribute.clone())),
            _ => Ok(None),
        }
    }

    #[inline]
    pub(super) fn part<'v>(
        &'v self,
        attribute: &'v Attribute,
        routes: Option<&Condition>,
        ignore_case: bool,
    ) -> Result<Option<Part<'v>>, Invalid> {
        if attribute.source() == Source::Ip
            && let Some(ip) = self.ip()
        {
            return Ok(Some(Part::address(ip, self.set.options().ipv6_prefix)));
        }
        let part = self
            .single_value(attribute, routes)?
            .map(|value| Part::Value(attribute, value).folded_if(ignore_case));
        Ok(part.filter(|part| !part.is_empty()))
    }

    /// A browser sends a CORS preflight on its own, without the page's headers, cookies or body.
    fn is_preflight(&self) -> bool {
        self.method().is_some_and(|method| method.eq_ignore_ascii_case(b"OPTIONS"))
            && self.request.header("access-control-request-method").next().is_some()
    }
}
