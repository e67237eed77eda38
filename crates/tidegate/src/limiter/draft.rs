//! From requests and rules to claims on counters.

use std::time::Duration;

use smallvec::SmallVec;
use tidegate_core::meter::MAX_UNITS;
use tidegate_core::op::{Action, Op, Reply, Take};
use tidegate_core::rules::{Allowance, Client, Cost, Match, Percent, Request, Rule, Source, View};
use tidegate_core::{ClientId, CounterId, Meter, Timestamp, micros};

use super::claim::{Claim, Entry, Standing};
use super::records::{Directory, Records};
use super::rulebook::Rulebook;
use crate::Outcome;

pub(super) struct Draft {
    pub(super) entries: SmallVec<[Entry; 2]>,
    pub(super) claims: SmallVec<[Claim; 2]>,
    /// By the steady clock.
    pub(super) began: Timestamp,
    pub(super) within: Option<Duration>,
    pub(super) has_spare_capacity: bool,
    pub(super) sees_response: bool,
    pub(super) is_revocable: bool,
}

/// What decides a client's allowance, beside the rule and its own record.
#[derive(Default)]
struct Standpoint<'a> {
    records: Records,
    tier: Option<&'a str>,
    allowance: Option<Allowance>,
}

impl Draft {
    #[inline]
    pub(super) fn new(began: Timestamp) -> Self {
        let (entries, claims) = (SmallVec::new(), SmallVec::new());
        Self {
            entries,
            claims,
            began,
            within: None,
            has_spare_capacity: true,
            sees_response: true,
            is_revocable: false,
        }
    }

    #[inline]
    pub(super) fn add_request(
        &mut self,
        book: &Rulebook,
        request: &impl Request,
        cost: Option<u64>,
        is_meant: impl Fn(&Rule) -> bool,
        positions: &mut SmallVec<[usize; 4]>,
    ) -> Result<(), Outcome> {
        let (now, is_look) = (book.node.clock.wall(self.began), cost == Some(0));
        let directory = Directory::new(book, now);
        let view = View::new(request, &book.rules, &directory);
        if view.is_blocked() {
            return Err(Outcome::Blocked);
        }
        if let Some(until) = directory.banned_until(&view).filter(|_| !is_look) {
            return Err(Outcome::Banned { until });
        }
        let tier = view.tier();
        let standpoint = Standpoint {
            records: directory.records(&view),
            tier: tier.as_deref(),
            allowance: None,
        };

        let earlier = self.entries.len();
        for position in view.candidates().filter(|&at| is_meant(&book.policies[at].rule)) {
            let rule = &*book.policies[position].rule;
            let Some(is_shadow) = book.shadowing(rule, now) else { continue };
            let Match { client, cost: own_cost, .. } =
                match view.apply(position, &book.node.digester) {
                    Ok(Some(matched)) => matched,
                    Ok(None) => continue,
                    Err(_) if is_shadow => Match { rule: position, client: None, cost: 0 },
                    Err(invalid) => return Err(Outcome::Invalid(invalid)),
                };
            let client = client.filter(|_| self.sees_response || !lacks_body(rule, request));
            let entry = self.entry(book, position, client, is_shadow, is_look);
            match self.entries[..earlier].iter().position(|it| it.is_for_the_same(&entry)) {
                Some(same) => positions.push(same),
                None => {
                    positions.push(self.entries.len());
                    self.add(book, entry, cost.unwrap_or(own_cost), &standpoint)?;
                }
            }
        }
        Ok(())
    }

    #[inline]
    pub(super) fn add_client(
        &mut self,
        book: &Rulebook,
        position: usize,
        client: Client,
        cost: Option<u64>,
        allowance: Option<Allowance>,
    ) -> Result<(), Outcome> {
        let (rule, is_look) = (&*book.policies[position].rule, cost == Some(0));
        let cost = cost.unwrap_or_else(|| match &rule.cost {
            Cost::Fixed(cost) => *cost,
            Cost::Formula(formula) => formula.default.0.max(formula.min.0),
        });
        let entry = match book.shadowing(rule, book.node.clock.wall(self.began)) {
            Some(is_shadow) => self.entry(book, position, Some(client), is_shadow, is_look),
            None if is_look => self.entry(book, position, Some(client), rule.shadow, true),
            None => {
                Entry { is_skipped: true, ..self.entry(book, position, Some(client), false, true) }
            }
        };
        let Some(same) = self.entries.iter().find(|it| it.is_for_the_same(&entry)) else {
            return self.add(book, entry, cost, &Standpoint { allowance, ..Standpoint::default() });
        };
        // A group can hold only one binding take for each counter.
        let claims = same.claims.clone();
        self.claims[claims.clone()].iter_mut().for_each(|claim| claim.add_cost(cost));
        self.entries.push(Entry { claims, ..entry });
        Ok(())
    }

    pub(super) fn add_inquiry(
        &mut self,
        book: &Rulebook,
        position: usize,
        client: Client,
        others: &[ClientId],
        tier: Option<&str>,
    ) -> Result<(), Outcome> {
        let records = Records::of(book, others, book.node.clock.wall(self.began));
        let entry = self.entry(book, position, Some(client), false, true);
        self.add(book, entry, 0, &Standpoint { records, tier, allowance: None })
    }

    #[inline]
    fn entry(
        &self,
        book: &Rulebook,
        policy: usize,
        client: Option<Client>,
        is_shadow: bool,
        is_look: bool,
    ) -> Entry {
        let is_unworkable = !self.sees_response && book.policies[policy].needs_response;
        Entry {
            policy,
            client: client.unwrap_or(ClientId::default().into()),
            is_shadow,
            is_skipped: client.is_none() || is_unworkable,
            is_look,
            claims: self.claims.len()..self.claims.len(),
        }
    }

    #[inline]
    fn add(
        &mut self,
        book: &Rulebook,
        mut entry: Entry,
        cost: u64,
        standpoint: &Standpoint<'_>,
    ) -> Result<(), Outcome> {
        if !entry.is_skipped {
            let (control, now) = (&book.node.control, book.node.clock.wall(self.began));
            if control.has_bans()
                && !(entry.is_look || entry.is_shadow)
                && let Some(until) = book.banned_until(entry.client.id, now)
            {
                return Err(Outcome::Banned { until });
            }
            self.add_claims(book, &entry, cost.min(MAX_UNITS), standpoint);
            entry.claims.end = self.claims.len();
        }
        self.entries.push(entry);
        Ok(())
    }

    #[inline]
    fn add_claims(&mut self, book: &Rulebook, entry: &Entry, cost: u64, from: &Standpoint<'_>) {
        let (policy, client) = (&book.policies[entry.policy], entry.client.id);
        let (rule, began) = (&*policy.rule, self.began);
        let own = from.records.own(book, client, book.node.clock.wall(began));
        let own = own.as_deref();
        let (allowance, named) = from.records.allowance(rule, own, from.tier);
        let home = own.and_then(|record| record.home.as_deref());
        let store = book.stores.choose(named, rule.scope, client, home);
        let now = || store.map_or(book.node.clock.wall(began), |it| book.stores.get(it).now(began));

        let applies = |needs_spare: bool| self.has_spare_capacity || !needs_spare;
        let widest = policy.overages.iter().filter(|it| applies(it.needs_spare_capacity)).count();
        let base = CounterId::new(policy.id, client);
        for layer in 0..=policy.overages.len() {
            let (counter, extra) = match layer.checked_sub(1).map(|index| &policy.overages[index]) {
                Some(overage) => (base.sibling(overage.role), overage.extra),
                None => (base, Percent::ZERO),
            };
            let (allowance, anchor_day) =
                (from.allowance.unwrap_or(allowance), own.and_then(|record| record.anchor_day));
            let Some(meter) = policy.meter(allowance, extra, anchor_day, now) else { return };
            let is_decisive = layer == widest;
            let is_enforced = is_decisive && !entry.is_shadow;
            let take = Take {
                cost,
                patience: policy.patience(&meter).min(self.within.map_or(u64::MAX, micros)),
                binding: is_enforced && !rule.flag,
                forced: rule.envoy,
                lease: None,
                slot: if let Meter::Semaphore(_) = meter { book.node.unique() } else { 0 },
            };
            self.claims.push(Claim {
                op: Op::new(counter, meter, Action::Take(take)),
                cost,
                policy: entry.policy,
                store,
                is_decisive,
                is_enforced,
                standing: Standing::Open,
                reply: Reply { fits: true, ..Reply::default() },
                is_charged: false,
            });
        }
    }
}

fn lacks_body(rule: &Rule, request: &impl Request) -> bool {
    let mut fields = rule.attributes().filter(|attribute| attribute.source() == Source::Body);
    fields.any(|field| request.supplied(field.as_str()).is_none())
}
