//! What is known of a client beside its request: its token's claims, and its records.

use std::sync::Arc;

use smallvec::SmallVec;
use tidegate_core::rules::{Allowance, Attribute, Claims, Lookup, Request, Rule, Source, View};
use tidegate_core::{ClientId, Timestamp};

use super::rulebook::Rulebook;
use crate::control::ClientRecord;

/// Finds the attributes that are not in the request itself: `jwt.CLAIM` and `account`.
pub struct Directory<'a> {
    book: &'a Rulebook,
    now: Timestamp,
}

/// The clients that a request names, and the record of each that has one.
#[derive(Default)]
pub(super) struct Records(SmallVec<[(ClientId, Option<Arc<ClientRecord>>); 2]>);

impl<'a> Directory<'a> {
    #[inline]
    pub(super) fn new(book: &'a Rulebook, now: Timestamp) -> Self {
        Self { book, now }
    }

    #[inline]
    pub(super) fn records<R: Request>(&self, view: &View<'_, R, Self>) -> Records {
        let control = &self.book.node.control;
        if !control.has_records() {
            return Records::default();
        }
        Records(control.record_attributes().iter().filter_map(|it| self.find(view, it)).collect())
    }

    /// When the ban ends that an operator has put on any attribute of the request.
    #[inline]
    pub(super) fn banned_until<R: Request>(&self, view: &View<'_, R, Self>) -> Option<Timestamp> {
        let control = &self.book.node.control;
        if !control.has_bans() || view.is_exempt() {
            return None;
        }
        let ban = |attribute| self.book.banned_until(self.client(view, attribute)?, self.now);
        control.ban_attributes().iter().filter_map(ban).max()
    }

    fn client<R: Request>(&self, view: &View<'_, R, Self>, by: &Attribute) -> Option<ClientId> {
        Some(view.client_by(by, &self.book.node.digester).ok()??.id)
    }

    fn find<R: Request>(
        &self,
        view: &View<'_, R, Self>,
        by: &Attribute,
    ) -> Option<(ClientId, Option<Arc<ClientRecord>>)> {
        let client = self.client(view, by)?;
        Some((client, self.book.node.control.record(client, self.now)))
    }
}

impl Lookup for Directory<'_> {
    #[cfg(feature = "jwt")]
    fn claims(&self, token: &[u8]) -> Option<Arc<Claims>> {
        self.book.settings.jwt.as_ref()?.claims(token, self.now)
    }

    #[cfg(not(feature = "jwt"))]
    fn claims(&self, _: &[u8]) -> Option<Arc<Claims>> {
        None
    }

    fn account<R: Request>(&self, view: &View<'_, R, Self>) -> Option<Arc<str>> {
        let attributes = self.book.node.control.record_attributes();
        let mut others = attributes.iter().filter(|it| it.source() != Source::Account);
        others.find_map(|it| self.find(view, it)?.1?.account.as_deref().map(Arc::from))
    }
}

impl Records {
    pub(super) fn of(book: &Rulebook, clients: &[ClientId], now: Timestamp) -> Self {
        Self(clients.iter().map(|&id| (id, book.node.control.record(id, now))).collect())
    }

    /// The record of the very client that a rule counts.
    #[inline]
    pub(super) fn own(
        &self,
        book: &Rulebook,
        client: ClientId,
        now: Timestamp,
    ) -> Option<Arc<ClientRecord>> {
        if !book.node.control.has_records() {
            return None;
        }
        match self.0.iter().find(|(named, _)| *named == client) {
            Some((_, record)) => record.clone(),
            None => book.node.control.record(client, now),
        }
    }

    /// The allowance under `rule`, and the named store that counts it. The client's own record
    /// wins over the request's others, and those over the `tier` that the request states.
    #[inline]
    pub(super) fn allowance<'r>(
        &self,
        rule: &'r Rule,
        own: Option<&ClientRecord>,
        tier: Option<&str>,
    ) -> (Allowance, Option<&'r str>) {
        if own.is_none() && tier.is_none() && self.0.is_empty() {
            return (rule.allowance, rule.store.as_deref());
        }
        let records = || own.into_iter().chain(self.0.iter().filter_map(|it| it.1.as_deref()));
        let tier = records().find_map(|record| record.tier.as_deref()).or(tier);
        let tier = tier.and_then(|name| rule.tiers.get(name));
        let granted = records().find_map(|record| rule.adapt(*record.limits.get(&rule.name)?).ok());
        (
            granted.or(tier.map(|tier| tier.allowance)).unwrap_or(rule.allowance),
            tier.and_then(|tier| tier.store.as_deref()).or(rule.store.as_deref()),
        )
    }
}
