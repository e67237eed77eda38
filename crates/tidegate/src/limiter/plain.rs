//! The commonest decision, made without a plan: one bare rate, on the embedded store.

use tidegate_core::meter::MAX_UNITS;
use tidegate_core::op::{Action, Op, Reply, Take};
use tidegate_core::rules::{Allowance, Percent};
use tidegate_core::{ClientId, CounterId, Meter, Timestamp};

use super::node::Node;
use super::policy::Policy;
use super::rulebook::Rulebook;
use super::stats::{Event, Total};
use super::stores::Stores;

/// The meter of `policy`, if a take from it is all that there is to a decision.
pub(super) fn plain_meter(policy: &Policy, node: &Node, stores: &Stores) -> Option<Meter> {
    let rule = &*policy.rule;
    let is_plain = matches!(rule.allowance, Allowance::Rate { .. })
        && stores.iter().next().is_none()
        && node.insight.is_none()
        && policy.overages.is_empty()
        && rule.ban.is_none()
        && !(rule.shadow || rule.flag || rule.envoy || policy.needs_response);
    let meter = || policy.meter(rule.allowance, Percent::ZERO, None, Timestamp::default);
    is_plain.then(meter).flatten().filter(|meter| policy.patience(meter) == 0)
}

impl Rulebook {
    /// Takes `cost` under the rule at `position`, if that is plain. An admission is counted in the
    /// statistics. A refusal leaves no trace.
    #[inline]
    pub(super) fn take_plainly(
        &self,
        position: usize,
        client: ClientId,
        cost: u64,
        now: Timestamp,
    ) -> Option<Reply> {
        let (policy, node) = (&self.policies[position], &*self.node);
        let meter = self.plain_meters[position].filter(|_| cost > 0 && node.control.is_empty())?;
        let take = Action::Take(Take::of(cost.min(MAX_UNITS)));
        let reply = node.local.apply(&Op::new(CounterId::new(policy.id, client), meter, take), now);
        if reply.fits {
            policy.counts.add(Event::Allowed);
            node.totals.add(Total::Allowed);
        }
        Some(reply)
    }
}
