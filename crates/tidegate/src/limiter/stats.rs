//! Counts of what the limiter has decided.

use std::marker::PhantomData;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use thread_local::ThreadLocal;
use tidegate_core::rules::Rule;

use super::claim::{Claim, Entry, Standing};
use super::node::Node;
use super::rulebook::Rulebook;
use crate::store::Health;
use crate::{Decision, Outcome, Ruling, Verdict};

/// What a limiter has done since it was built.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Stats {
    /// One for each rule in force, in order. A rule keeps its counts across reloads.
    pub rules: Vec<RuleStats>,
    /// Decisions.
    pub outcomes: Outcomes,
    /// Verdicts that `on_store_error` gave.
    pub degraded: u64,
    /// Verdicts that a lease paid for.
    pub leased: u64,
    /// Verdicts that repeated a store's refusal.
    pub held: u64,
    /// Counters in this node's memory.
    pub keys: usize,
    /// How many there may be.
    pub max_keys: usize,
    /// The main store, those of the other regions, then the named ones.
    pub stores: Vec<StoreStats>,
}

/// Decisions by their [`Outcome`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[expect(missing_docs, reason = "each is named after its outcome")]
pub struct Outcomes {
    pub allowed: u64,
    pub limited: u64,
    pub banned: u64,
    pub blocked: u64,
    pub unavailable: u64,
    pub invalid: u64,
}

/// One rule's verdicts. A request that it would have passed but another refused is in none of them.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RuleStats {
    /// The rule.
    pub rule: Arc<Rule>,
    /// Admitted within the limit.
    pub allowed: u64,
    /// Refused.
    pub refused: u64,
    /// Would have been refused, if the rule were not a shadow.
    pub shadow_refused: u64,
    /// Admitted by `soft` or `elastic`.
    pub overage: u64,
    /// Admitted by `flag`.
    pub flagged: u64,
    /// Of those admitted, the ones that it held back.
    pub delayed: u64,
    /// Refused by `on_store_error: deny`.
    pub unavailable: u64,
    /// Not judged, for want of a key or a response.
    pub skipped: u64,
}

/// One shared store.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct StoreStats {
    /// `default`, or its name in `stores` or `regions`.
    pub name: String,
    /// Whether it is another region's.
    pub is_link: bool,
    /// Its state and its work.
    pub health: Health,
    /// The nodes that share it.
    pub nodes: u32,
    /// Counters with usage that it has yet to acknowledge.
    pub backlog: usize,
    /// The age of the oldest such usage.
    pub lag: Duration,
    /// Charges that were dropped because the backlog was full.
    pub dropped: u64,
}

#[derive(Clone, Copy)]
pub(super) enum Event {
    Allowed,
    Refused,
    ShadowRefused,
    Overage,
    Flagged,
    Delayed,
    Unavailable,
    Skipped,
}

#[derive(Clone, Copy)]
pub(super) enum Total {
    Allowed,
    Limited,
    Banned,
    Blocked,
    Unavailable,
    Invalid,
    Degraded,
    Leased,
    Held,
}

/// A count for each value of `K`. Every thread writes its own copy, so none needs a locked add.
pub(super) struct Counts<K>(ThreadLocal<Row>, PhantomData<K>);

#[derive(Default)]
#[repr(align(128))]
struct Row([AtomicU64; 16]);

impl<K> Default for Counts<K> {
    fn default() -> Self {
        Self(ThreadLocal::new(), PhantomData)
    }
}

impl From<Event> for usize {
    fn from(event: Event) -> Self {
        event as Self
    }
}

impl From<Total> for usize {
    fn from(total: Total) -> Self {
        total as Self
    }
}

impl<K: Into<usize> + Copy> Counts<K> {
    #[inline]
    pub(super) fn add(&self, kind: K) {
        let count = &self.0.get_or_default().0[kind.into()];
        count.store(count.load(Relaxed) + 1, Relaxed);
    }

    fn get(&self, kind: K) -> u64 {
        self.0.iter().map(|row| row.0[kind.into()].load(Relaxed)).sum()
    }
}

#[inline]
pub(super) fn count_outcome(node: &Node, outcome: &Outcome) {
    node.totals.add(match outcome {
        Outcome::Allowed => Total::Allowed,
        Outcome::Limited => Total::Limited,
        Outcome::Banned { .. } => Total::Banned,
        Outcome::Blocked => Total::Blocked,
        Outcome::StoreUnavailable => Total::Unavailable,
        Outcome::Invalid(_) => Total::Invalid,
    });
}

#[inline]
pub(super) fn count_verdict(
    book: &Rulebook,
    entry: &Entry,
    claims: &[Claim],
    verdict: &Verdict,
    decision: &Decision,
) {
    let (node, counts) = (&book.node, &book.policies[entry.policy].counts);
    match verdict.ruling {
        Ruling::Over { .. } if verdict.shadow => counts.add(Event::ShadowRefused),
        Ruling::Over { .. } => counts.add(Event::Refused),
        Ruling::Unavailable => counts.add(Event::Unavailable),
        Ruling::Skipped => counts.add(Event::Skipped),
        _ if !decision.is_allowed() => {}
        Ruling::Within => counts.add(Event::Allowed),
        Ruling::Overage => counts.add(Event::Overage),
        Ruling::Flagged => counts.add(Event::Flagged),
    }
    if let Some(claim) = claims.iter().find(|claim| claim.is_decisive) {
        if claim.is_charged && claim.reply.wait > 0 && decision.is_allowed() {
            counts.add(Event::Delayed);
        }
        match claim.standing {
            Standing::Leased => node.totals.add(Total::Leased),
            Standing::Held => node.totals.add(Total::Held),
            Standing::Failed(_) => node.totals.add(Total::Degraded),
            _ => {}
        }
    }
    if let Some(insight) = &node.insight {
        insight.observe(verdict, node.clock.now());
    }
}

impl Stats {
    pub(super) fn of(book: &Rulebook) -> Self {
        let total = |kind| book.node.totals.get(kind);
        let rules = book.policies.iter().map(|policy| RuleStats {
            rule: Arc::clone(&policy.rule),
            allowed: policy.counts.get(Event::Allowed),
            refused: policy.counts.get(Event::Refused),
            shadow_refused: policy.counts.get(Event::ShadowRefused),
            overage: policy.counts.get(Event::Overage),
            flagged: policy.counts.get(Event::Flagged),
            delayed: policy.counts.get(Event::Delayed),
            unavailable: policy.counts.get(Event::Unavailable),
            skipped: policy.counts.get(Event::Skipped),
        });
        let stores = book.stores.iter().map(|store| {
            let (backlog, lag, dropped) = store.debts();
            let (health, nodes) = (store.remote.health(), store.remote.nodes());
            let (name, is_link) = (store.name.clone(), store.sync_interval.is_some());
            StoreStats { name, is_link, health, nodes, backlog, lag, dropped }
        });
        Self {
            rules: rules.collect(),
            outcomes: Outcomes {
                allowed: total(Total::Allowed),
                limited: total(Total::Limited),
                banned: total(Total::Banned),
                blocked: total(Total::Blocked),
                unavailable: total(Total::Unavailable),
                invalid: total(Total::Invalid),
            },
            degraded: total(Total::Degraded),
            leased: total(Total::Leased),
            held: total(Total::Held),
            keys: book.node.local.keys(),
            max_keys: book.node.local.max_keys(),
            stores: stores.collect(),
        }
    }
}
