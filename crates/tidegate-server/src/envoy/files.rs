//! The limits that a call's descriptors find in Envoy-format files.

use tidegate::config::envoy::Domain;
use tidegate::envoy::{Found, Limit, PerUnit, Unit};
use tidegate::{Limiter, Plan};

use super::proto::{Descriptor, RateLimitRequest};
use crate::check::Problem;

/// What limits one descriptor.
pub(super) enum FileLimit<'a> {
    Configured(Found<'a, 'a>),
    /// The descriptor brought a limit of its own.
    Override {
        rule: &'a str,
        rate: PerUnit,
    },
}

/// The limit of each descriptor, if it has one.
pub(super) fn find<'a>(
    domain: &'a Domain,
    call: &'a RateLimitRequest,
) -> Result<Vec<Option<FileLimit<'a>>>, Problem> {
    let find_one = |descriptor: &'a Descriptor| match &descriptor.limit {
        None => Ok(domain.descriptors.find(descriptor.pairs()).map(FileLimit::Configured)),
        Some(limit) => {
            let unit = Unit::from_number(limit.unit)
                .ok_or_else(|| Problem::bad_request("a descriptor's `limit` has no unit"))?;
            let rate = PerUnit { requests: limit.requests_per_unit, unit };
            Ok(Some(FileLimit::Override { rule: &domain.override_rule, rate }))
        }
    };
    let mut found = call.descriptors.iter().map(find_one).collect::<Result<Vec<_>, Problem>>()?;

    let configured = found.iter().flatten().filter_map(FileLimit::configured);
    let replacing: Vec<_> = configured.filter(|limit| !limit.replaces.is_empty()).collect();
    for slot in &mut found {
        slot.take_if(|found| {
            found
                .configured()
                // In envoyproxy/ratelimit, nothing replaces `unlimited`.
                .filter(|limit| limit.rate.is_some())
                .is_some_and(|limit| replacing.iter().any(|other| other.cancels(limit)))
        });
    }
    Ok(found)
}

impl<'a> FileLimit<'a> {
    pub(super) fn configured(&self) -> Option<&'a Limit> {
        match self {
            Self::Configured(found) => Some(found.limit),
            Self::Override { .. } => None,
        }
    }

    /// `None` when unlimited.
    pub(super) fn rate(&self) -> Option<PerUnit> {
        match self {
            Self::Configured(found) => found.limit.rate,
            Self::Override { rate, .. } => Some(*rate),
        }
    }

    /// Adds the limit's rule to a plan, and says where its verdict will be. There is none if it is
    /// unlimited, or in the instant of a reload.
    pub(super) fn add_to(
        &self,
        plan: &mut Plan,
        limiter: &Limiter,
        descriptor: &Descriptor,
        cost: Option<u64>,
    ) -> Option<usize> {
        match self {
            Self::Configured(found) => {
                found.limit.rate?;
                plan.add_rule(&found.limit.rule, &found.client, cost).ok()
            }
            Self::Override { rule, rate } => {
                // Windows of different lengths are different counts.
                let entries = descriptor.pairs().flat_map(|(key, value)| [key, value]);
                let parts: Vec<_> = entries.chain([rate.unit.name().as_bytes()]).collect();
                let rules = limiter.rules();
                let client =
                    rules.client_of(rules.position(rule)?, &parts, limiter.digester()).ok()?;
                plan.add_client(rule, client, cost, Some((*rate).into())).ok()
            }
        }
    }
}
