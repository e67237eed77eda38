//! A decision in the making.

use std::sync::Arc;
use std::time::Duration;

use arc_swap::Guard;
use smallvec::SmallVec;
use tidegate_core::ClientId;
use tidegate_core::op::Action;
use tidegate_core::rules::{Allowance, Client, Request, Rule, nearest};

use super::draft::Draft;
use super::rulebook::Rulebook;
use super::{Check, bans, flight};
use crate::Outcome;

/// No rule has the name that was asked for.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("there is no such rule{}", .nearest.iter().map(|it| format!("; did you mean `{it}`?")).collect::<String>())]
pub struct UnknownRule {
    /// The rule with the most similar name, if any is close.
    pub nearest: Option<String>,
}

/// A decision in the making: say how it is to be made, add what it covers, then carry it out.
/// All that is added is admitted together, or not at all.
///
/// Each `add_` method says where its verdicts will be in [`Decision::verdicts`]. A request that is
/// blocked, banned or invalid has none. A `cost` replaces the rule's own, and zero only looks.
///
/// [`Decision::verdicts`]: crate::Decision::verdicts
#[must_use]
pub struct Plan {
    pub(super) book: Guard<Arc<Rulebook>>,
    pub(super) draft: Draft,
    /// Set if the request is refused before anything is counted.
    pub(super) refusal: Option<Outcome>,
}

impl Plan {
    #[inline]
    pub(super) fn new(book: Guard<Arc<Rulebook>>) -> Self {
        Self { draft: Draft::new(book.node.clock.steady()), book, refusal: None }
    }

    /// Answers within this time: it caps the wait for a store, and any delay.
    pub fn within(&mut self, deadline: Duration) -> &mut Self {
        self.draft.within = Some(deadline);
        self
    }

    /// Says whether the upstream can take `elastic` overage. By default it can.
    pub fn spare_capacity(&mut self, has_spare_capacity: bool) -> &mut Self {
        self.draft.has_spare_capacity = has_spare_capacity;
        self
    }

    /// Asks for a ticket for any charge, so that [`abandon`](crate::Ticket::abandon) can refund it.
    pub fn revocable(&mut self, is_revocable: bool) -> &mut Self {
        self.draft.is_revocable = is_revocable;
        self
    }

    /// Says that the caller sees neither bodies nor responses. Rules that need them are skipped.
    pub fn without_response(&mut self) -> &mut Self {
        self.draft.sees_response = false;
        self
    }

    /// Adds every rule that covers `request`. One that an earlier request brought in for the same
    /// client is not charged again.
    #[inline]
    pub fn add_request(
        &mut self,
        request: &impl Request,
        cost: Option<u64>,
    ) -> SmallVec<[usize; 4]> {
        self.add_request_if(request, cost, |_| true)
    }

    /// Like [`add_request`](Self::add_request), with only the rules that `is_meant` picks.
    #[inline]
    pub fn add_request_if(
        &mut self,
        request: &impl Request,
        cost: Option<u64>,
        is_meant: impl Fn(&Rule) -> bool,
    ) -> SmallVec<[usize; 4]> {
        let (book, mut positions) = (&self.book, SmallVec::new());
        if let Err(outcome) = self.draft.add_request(book, request, cost, is_meant, &mut positions)
        {
            self.refusal.get_or_insert(outcome);
        }
        positions
    }

    /// Adds one rule, whatever it matches. `client` has a value for each attribute of its key.
    ///
    /// # Errors
    ///
    /// No rule has that name.
    #[inline]
    pub fn add_rule(
        &mut self,
        name: &str,
        client: &[impl AsRef<[u8]>],
        cost: Option<u64>,
    ) -> Result<usize, UnknownRule> {
        let rule = self.position(name)?;
        match self.book.rules.client_of(rule, client, &self.book.node.digester) {
            Ok(client) => Ok(self.add_directly(rule, client, cost, None)),
            Err(invalid) => {
                self.refusal.get_or_insert(Outcome::Invalid(invalid));
                Ok(self.draft.entries.len())
            }
        }
    }

    /// Like [`add_rule`](Self::add_rule), for a client known by its digest. An `allowance` replaces
    /// the one that it would have.
    ///
    /// # Errors
    ///
    /// No rule has that name.
    pub fn add_client(
        &mut self,
        name: &str,
        client: impl Into<Client>,
        cost: Option<u64>,
        allowance: Option<Allowance>,
    ) -> Result<usize, UnknownRule> {
        Ok(self.add_directly(self.position(name)?, client.into(), cost, allowance))
    }

    /// Adds a look at `client`, with the allowance that it has in a request which states `tier` and
    /// also names the clients `others`, whose records then apply.
    ///
    /// # Errors
    ///
    /// No rule has that name.
    pub fn add_inquiry(
        &mut self,
        name: &str,
        client: Client,
        others: &[ClientId],
        tier: Option<&str>,
    ) -> Result<usize, UnknownRule> {
        let (rule, position) = (self.position(name)?, self.draft.entries.len());
        if let Err(outcome) = self.draft.add_inquiry(&self.book, rule, client, others, tier) {
            self.refusal.get_or_insert(outcome);
        }
        Ok(position)
    }

    /// Decides.
    #[inline]
    pub fn check(mut self) -> Check {
        flight::launch(&mut self)
    }

    /// Charges the costs after the fact, whether or not they fit.
    pub fn charge(self) -> Check {
        self.adjust(1)
    }

    /// Gives the costs back.
    pub fn refund(self) -> Check {
        self.adjust(-1)
    }

    /// Forgets the usage, and the denials that count towards a ban.
    pub fn reset(self) -> Check {
        for entry in self.draft.entries.iter().filter(|entry| !entry.claims.is_empty()) {
            bans::forget_denials(&self.book, entry, &self.draft.claims[entry.claims.start]);
        }
        self.correct(|_| Action::Reset)
    }

    fn adjust(self, sign: i64) -> Check {
        // Later than the store's clock can be, so that it lands in whichever window is current.
        let charged_at = self.book.node.clock.wall(self.draft.began) + Duration::from_secs(86_400);
        self.correct(|cost| Action::Adjust { units: sign * cost as i64, charged_at })
    }

    fn correct(mut self, action: impl Fn(u64) -> Action) -> Check {
        self.draft.entries.iter_mut().for_each(|entry| entry.is_look = true);
        self.draft.claims.iter_mut().for_each(|claim| claim.op.action = action(claim.cost));
        flight::launch(&mut self)
    }

    #[inline]
    pub(super) fn position(&self, name: &str) -> Result<usize, UnknownRule> {
        self.book.rules.position(name).ok_or_else(|| {
            let names = self.book.rules.rules().iter().map(|rule| rule.name.as_str());
            UnknownRule { nearest: nearest(name, names).map(String::from) }
        })
    }

    #[inline]
    fn add_directly(
        &mut self,
        rule: usize,
        client: Client,
        cost: Option<u64>,
        allowance: Option<Allowance>,
    ) -> usize {
        let position = self.draft.entries.len();
        if let Err(outcome) = self.draft.add_client(&self.book, rule, client, cost, allowance) {
            self.refusal.get_or_insert(outcome);
        }
        position
    }
}
