//! P5: the store cannot take the API down.

use std::collections::BTreeMap;

use tidegate::rules::{OnStoreError, Scope};
use tidegate::{Algorithm, Ruling};

use super::reference::Reference;
use super::{Case, Judgement, Promise, Violation};
use crate::history::{Count, Request};
use crate::scenario::{FAR_TIMEOUT, Kind, NEAR_TIMEOUT, Policy, RECOVERY, Shard, Trouble};
use crate::time::Span;

fn broken(request: &Request, why: impl std::fmt::Display) -> Judgement {
    Err(Violation::of(Promise::StoreCannotHurt, request, why))
}

pub(super) fn answers_in_time(case: &Case<'_>) -> Judgement {
    let scenario = case.scenario;
    let goes_far = scenario.policies.iter().any(|policy| policy.scope == Scope::Home);
    let timeout = if goes_far { FAR_TIMEOUT } else { NEAR_TIMEOUT };
    for request in &case.history.requests {
        let mut stops = scenario.when(|it| is_stop_of(it, request.node));
        if stops.any(|stop| stop.overlaps(request.span)) {
            continue;
        }
        match request.span.length() {
            _ if request.answer.is_none() => return broken(request, "never answered"),
            1.. if request.is_cut_off => return broken(request, "waited behind an open breaker"),
            wait if wait > timeout => return broken(request, "waited longer than the timeout"),
            _ => {}
        }
    }
    Ok(())
}

fn is_stop_of(trouble: Trouble, node: usize) -> bool {
    [Trouble::Paused(node), Trouble::Crashed(node), Trouble::Restarted(node)].contains(&trouble)
}

/// `on_store_error` decides only while the count's own shard is in trouble, and as it says.
pub(super) fn falls_back_as_told(case: &Case<'_>, count: Count) -> Judgement {
    let (scenario, policy) = (case.scenario, case.scenario.policies[count.policy]);
    let shard = case.history.placement.get(&(count.id, count.region));
    let mut alone = BTreeMap::new();
    for (request, verdict) in case.verdicts_of(count).filter(|(_, it)| it.is_degraded) {
        let mut causes = scenario.when(|it| {
            let is_between = |&shard| it.lies_between(scenario.fleet, request.node, shard);
            // A quota waits until some shard has told the node the time.
            let lacks_time = request.is_blind && policy.kind == Kind::DailyQuota;
            it == Trouble::Paused(request.node) || lacks_time || shard.is_none_or(is_between)
        });
        if !causes.any(|cause| cause.widened(0, RECOVERY).overlaps(request.span)) {
            return broken(request, "decided alone, though its shard was well");
        }
        let is_right = match policy.on_store_error {
            OnStoreError::Allow => verdict.ruling == Ruling::Within && verdict.remaining.is_none(),
            OnStoreError::Deny => {
                verdict.ruling == Ruling::Unavailable && verdict.remaining.is_none()
            }
            OnStoreError::Local | OnStoreError::Share => verdict.ruling != Ruling::Unavailable,
        };
        if !is_right {
            return broken(request, format!("not decided by `{:?}`", policy.on_store_error));
        }
        if request.answer.as_ref().is_some_and(|answer| answer.is_allowed) {
            let outage = outage_of(case, request, shard.copied());
            alone.entry((request.node, outage)).or_insert_with(Vec::new).push(request);
        }
    }
    alone.values().try_for_each(|admitted| keeps_to_its_part(case, count, policy, admitted))
}

/// Numbers a node's outages. It starts from what it last knew after each reply, and afresh after a
/// restart. Counting alone follows its wall clock, so a step of that may refill an allowance too.
fn outage_of(case: &Case<'_>, request: &Request, shard: Option<Shard>) -> (usize, usize) {
    let (node, now) = (request.node, request.span.to);
    let replies = shard.and_then(|shard| case.history.replies.get(&(node, shard)));
    let breaks = case
        .scenario
        .when(|it| is_stop_of(it, node) || matches!(it, Trouble::Stepped(at, _) if at == node));
    let heard = replies.map_or(0, |times| {
        times.partition_point(|&at| at < now) + times.partition_point(|&at| at <= now)
    });
    (heard, breaks.filter(|it| it.to <= now).count())
}

/// What one node admits alone is within the limit, or within its share of it.
fn keeps_to_its_part(
    case: &Case<'_>,
    count: Count,
    policy: Policy,
    admitted: &[&Request],
) -> Judgement {
    let parts = match policy.on_store_error {
        OnStoreError::Local => 1,
        OnStoreError::Share => case.scenario.fleet.nodes_in(count.region) as u64,
        OnStoreError::Allow | OnStoreError::Deny => return Ok(()),
    };
    let is_stepped = case.scenario.faults.iter().any(|fault| fault.what.is_about_clocks());
    let is_blind = is_stepped && admitted.iter().any(|request| request.is_blind);
    if policy.settles || policy.kind == Kind::Concurrent || is_blind {
        return Ok(());
    }
    // A share is never less than one request.
    let dearest = admitted.iter().map(|request| request.cost).max().unwrap_or(0);
    let size = policy.size.max(policy.resized).div_ceil(parts).max(dearest);
    // A node knows only roughly where a window begins, so it may meet two in one window's time.
    let (kind, size) = match policy.kind {
        _ if policy.has_periods() => (Kind::Rate(Algorithm::SlidingLog), 2 * size),
        kind => (kind, size),
    };
    let is_leaky = kind == Kind::Rate(Algorithm::LeakyBucket);
    let part = Policy {
        kind,
        limit: if is_leaky { size } else { policy.limit.div_ceil(parts) },
        ..policy
    };
    let charges = admitted.iter().map(|request| (request.span.to, request.cost.cast_signed()));
    let reference = Reference::of(part, charges.collect());
    for request in admitted {
        let Span { to, .. } = request.span.widened(0, FAR_TIMEOUT + policy.max_delay);
        let used = reference.used(request.span.to, to);
        if used > size.cast_signed() {
            let why = format!("policy {}: alone, it admitted {used} of {size}", count.policy);
            return broken(request, why);
        }
    }
    Ok(())
}
