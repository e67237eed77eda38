//! Puts a call to the limiter.

use std::time::Instant;

use smallvec::SmallVec;
use tidegate::http::wait_out;
use tidegate::rules::Rule;
use tidegate::{Check, Limiter, Outcome, Plan, Ruling};

use super::attributes::{Described, Tie};
use super::files::{self, FileLimit};
use super::proto::{Descriptor, RateLimitRequest, RateLimitResponse};
use super::response::{Judgement, Owner, Owners};
use crate::check::blind_spots::BlindSpots;
use crate::check::{Caller, Problem};

/// Far more than a route's `rate_limits` yield. Each descriptor may search all the others.
const MAX_DESCRIPTORS: usize = 256;
const MAX_ENTRIES: usize = 1024;

/// The key of the entry that makes its descriptor a late charge. Its value names the rule.
const LATE_CHARGE: &[u8] = b"tidegate.charge";

static BLIND_SPOTS: BlindSpots = BlindSpots::new("the Envoy service");

/// Answers by `deadline`, with or without the store.
pub(super) async fn should_rate_limit(
    caller: &Caller,
    call: &RateLimitRequest,
    deadline: Option<Instant>,
) -> Result<RateLimitResponse, Problem> {
    validate(call)?;
    let (config, limiter) = (caller.node.config.load_full(), &caller.node.limiter);
    let limits = match config.envoy.domain(&call.domain) {
        Some(domain) => files::find(domain, call)?,
        None => Vec::new(),
    };
    let is_trusted = config.settings.options.trusted_proxies.contains(caller.address);
    let judge = Judge { limiter, call, limits, is_trusted, deadline };

    let mut judgement = Judgement::new();
    if call.descriptors.iter().any(|descriptor| Ask::of(descriptor) != Ask::Check) {
        Box::pin(judge.adjust(&mut judgement)).await?;
    }
    if judge.limits.iter().any(Option::is_some) {
        let (check, owners) = judge.by_files(Ask::Check, Plan::check);
        judgement.add(check.await, owners);
        if !config.envoy.section.shadow_mode {
            judge.refuse_if_quotas_are_spent(&mut judgement, config.envoy.section.quota_mode);
        }
    }
    // A call that the files refuse costs nothing under Tidegate's own rules.
    if judgement.decision.is_allowed() {
        let (check, owners) = judge.by_rules(Ask::Check, Plan::check);
        judgement.add(check.await, owners);
    }
    BLIND_SPOTS.report(limiter, judgement.decision.at);
    if !judgement.decision.delay.is_zero() {
        judgement.decision = Box::pin(wait_out(judgement.decision)).await;
    }
    if judgement.decision.outcome == Outcome::StoreUnavailable {
        return Err(Problem::unavailable(
            "the store is down, and a rule has `on_store_error: deny`",
        ));
    }
    Ok(judgement.into_response(call, &judge.limits, &config))
}

fn validate(call: &RateLimitRequest) -> Result<(), Problem> {
    let mistake = if call.domain.is_empty() {
        "the domain is empty".to_owned()
    } else if !(1..=MAX_DESCRIPTORS).contains(&call.descriptors.len()) {
        format!("a call has 1 to {MAX_DESCRIPTORS} descriptors")
    } else if call.descriptors.iter().map(|it| it.entries.len()).sum::<usize>() > MAX_ENTRIES {
        format!("a call has at most {MAX_ENTRIES} entries")
    } else {
        return Ok(());
    };
    Err(Problem::bad_request(mistake))
}

/// What a descriptor asks for.
#[derive(Clone, Copy, PartialEq)]
enum Ask {
    Check,
    Refund,
    /// The request is over, so its cost is taken whatever the balance.
    LateCharge,
}

impl Ask {
    fn of(descriptor: &Descriptor) -> Self {
        match named_rule(descriptor) {
            _ if descriptor.is_negative_hits => Self::Refund,
            Some(_) => Self::LateCharge,
            None => Self::Check,
        }
    }
}

fn named_rule(descriptor: &Descriptor) -> Option<&[u8]> {
    descriptor.pairs().find(|(key, _)| *key == LATE_CHARGE).map(|(_, rule)| rule)
}

struct Judge<'a> {
    limiter: &'a Limiter,
    call: &'a RateLimitRequest,
    limits: Vec<Option<FileLimit<'a>>>,
    is_trusted: bool,
    deadline: Option<Instant>,
}

impl<'a> Judge<'a> {
    /// Makes the refunds and the late charges, which never refuse the call.
    async fn adjust(&self, judgement: &mut Judgement) -> Result<(), Problem> {
        for name in self.call.descriptors.iter().filter_map(named_rule).map(String::from_utf8_lossy)
        {
            if self.limiter.rules().position(&name).is_none() {
                return Err(Problem::bad_request(format_args!(
                    "there is no rule `{name}` to charge"
                )));
            }
        }
        let adjustments = [
            self.by_files(Ask::Refund, Plan::refund),
            self.by_rules(Ask::Refund, Plan::refund),
            self.by_rules(Ask::LateCharge, Plan::charge),
        ];
        for (adjustment, owners) in adjustments {
            judgement.add_adjustment(adjustment.await, owners);
        }
        Ok(())
    }

    fn by_files(&self, ask: Ask, carry_out: fn(Plan) -> Check) -> (Check, Owners) {
        let (mut plan, mut owners) = (self.plan(), Owners::new());
        for (position, descriptor) in self.descriptors(ask) {
            if let Some(Some(limit)) = self.limits.get(position) {
                let verdict =
                    limit.add_to(&mut plan, self.limiter, descriptor, self.cost(descriptor));
                owners.extend(verdict.map(|_| Owner::File(position)));
            }
        }
        (carry_out(plan), owners)
    }

    fn by_rules(&self, ask: Ask, carry_out: fn(Plan) -> Check) -> (Check, Owners) {
        let (mut plan, mut owners) = (self.plan(), Owners::new());
        let mut add = |descriptor, owner, is_meant: &dyn Fn(&Rule) -> bool| {
            let request = Described { call: self.call, descriptor, is_trusted: self.is_trusted };
            for verdict in plan.add_request_if(&request, self.cost(descriptor), is_meant) {
                // An earlier position is a count that a closer descriptor has brought in.
                if verdict == owners.len() {
                    owners.push(owner);
                }
            }
        };
        match &self.call.descriptors[..] {
            [only] if (ask, Ask::of(only)) == (Ask::Check, Ask::Check) => {
                add(only, Owner::All, &|_| true)
            }
            _ => {
                for tie in Tie::CLOSEST_FIRST {
                    for (position, descriptor) in self.descriptors(ask) {
                        let owner =
                            if tie == Tie::None { Owner::All } else { Owner::Descriptor(position) };
                        let is_meant = |rule: &Rule| match named_rule(descriptor) {
                            Some(name) => name == rule.name.as_bytes(),
                            None => ask == Ask::Check || tie != Tie::None,
                        };
                        add(descriptor, owner, &|rule| {
                            is_meant(rule) && Tie::between(descriptor, rule) == tie
                        });
                    }
                }
            }
        }
        (carry_out(plan), owners)
    }

    /// To the engine a quota limit is a shadow rule, since it cannot refuse a call alone.
    fn refuse_if_quotas_are_spent(&self, judgement: &mut Judgement, all_are_quotas: bool) {
        // To envoyproxy/ratelimit, a descriptor without a limit is then a quota that never runs out.
        if all_are_quotas && self.limits.iter().any(Option::is_none) {
            return;
        }
        let Judgement { decision, owners } = judgement;
        let mut quotas = SmallVec::<[_; 4]>::new();
        for (verdict, owner) in decision.verdicts.iter_mut().zip(owners) {
            if let Owner::File(position) = *owner
                && let Some(configured) = self.limits[position].as_ref().map(FileLimit::configured)
                && configured.map_or(all_are_quotas, |limit| limit.quota_mode)
            {
                let is_shadow = configured.is_some_and(|limit| limit.shadow_mode);
                if is_shadow || !matches!(verdict.ruling, Ruling::Over { .. }) {
                    return;
                }
                quotas.push(verdict);
            }
        }
        for verdict in quotas {
            verdict.shadow = false;
            decision.outcome = Outcome::Limited;
        }
    }

    fn plan(&self) -> Plan {
        let mut plan = self.limiter.plan();
        plan.without_response();
        if let Some(deadline) = self.deadline {
            plan.within(deadline.saturating_duration_since(Instant::now()));
        }
        plan
    }

    fn descriptors(&self, ask: Ask) -> impl Iterator<Item = (usize, &'a Descriptor)> {
        self.call.descriptors.iter().enumerate().filter(move |(_, it)| Ask::of(it) == ask)
    }

    fn cost(&self, descriptor: &Descriptor) -> Option<u64> {
        let of_call = Some(self.call.hits_addend.into()).filter(|&hits| hits != 0);
        descriptor.hits_addend.as_ref().map(|hits| hits.value).or(of_call)
    }
}
