//! Finds, in one pass, the lowest limit under which each client would never have been refused.
//!
//! A client that is never refused is counted in full, so for windows, quotas and slots the answer is
//! its highest usage under a limit out of reach. A bucket refills by its limit: see [`bucket`].

mod bucket;

use tidegate::Settings;
use tidegate::rules::{Allowance, Count, OnMissingKey, Quota, Rate, Rule};
use tidegate::{Algorithm, Verdict};

use self::bucket::Buckets;
use crate::Error;
use crate::census::Census;
use crate::engine::Engine;
use crate::report::{RuleReport, Suggestion};
use crate::request::LoggedRequest;

/// The shares of clients to spare, in thousandths.
const SHARES: [u64; 3] = [990, 999, 1000];
/// Stands for a client that no limit would spare, because the bucket's `burst` is too small.
const NO_LIMIT_WILL_DO: u64 = u64::MAX;

pub(crate) struct Suggester {
    engine: Engine,
    rules: Vec<RulePeaks>,
}

struct RulePeaks {
    rule: Rule,
    buckets: Option<Buckets>,
    by_client: Census<u64>,
    highest: u64,
}

impl Suggester {
    pub(crate) fn new(settings: &Settings) -> Result<Self, Error> {
        let peaks = |rule: &Rule| RulePeaks {
            rule: rule.clone(),
            buckets: Buckets::of(rule),
            by_client: Census::default(),
            highest: 0,
        };
        let rules: Vec<_> = settings.rules.iter().map(peaks).collect();
        let settings = Settings {
            rules: rules.iter().map(RulePeaks::out_of_reach).collect(),
            ..settings.clone()
        };
        Ok(Self { engine: Engine::new(settings)?, rules })
    }

    pub(crate) fn add(&mut self, request: &LoggedRequest) {
        for verdict in &self.engine.decide(request).verdicts {
            let Some((index, reading)) =
                self.engine.rules().position(&verdict.rule.name).zip(verdict.reading.as_ref())
            else {
                continue;
            };
            let peaks = &mut self.rules[index];
            let needed = match &mut peaks.buckets {
                Some(buckets) => {
                    let cost = self.engine.cost_of(index, request);
                    buckets.add(
                        verdict.client.id,
                        request.record.at,
                        cost,
                        final_cost(verdict, request, cost),
                    )
                }
                None => reading.limit - reading.remaining,
            };
            peaks.highest = peaks.highest.max(needed);
            if let Some(peak) = peaks.by_client.entry(verdict.client.id) {
                *peak = needed.max(*peak);
            }
        }
    }

    pub(crate) fn fill_in(self, reports: &mut [RuleReport]) {
        for (report, peaks) in reports.iter_mut().filter(|report| report.judged).zip(self.rules) {
            report.suggest = peaks.suggestions();
        }
    }
}

impl RulePeaks {
    /// The rule with nothing left that refuses. Clients of a tier have another limit, and drop out.
    fn out_of_reach(&self) -> Rule {
        let mut rule = Rule {
            soft: None,
            flag: false,
            shadow: false,
            ban: None,
            max_delay: None,
            ..self.rule.clone()
        };
        rule.allowance = with_count(rule.allowance, Count::MAX);
        rule.tiers.values_mut().for_each(|tier| tier.allowance = Allowance::Unlimited);
        if rule.on_missing_key == OnMissingKey::Deny {
            rule.on_missing_key = OnMissingKey::Skip;
        }
        if let (Allowance::Rate { burst, .. }, Some(_)) = (&mut rule.allowance, &self.buckets) {
            (*burst, rule.algorithm) = (None, Algorithm::TokenBucket);
        }
        rule
    }

    fn suggestions(self) -> Vec<Suggestion> {
        let mut peaks: Vec<_> = self.by_client.values().copied().collect();
        peaks.sort_unstable();
        let suggestion = |share: u64| {
            let spared = (peaks.len() as u64 * share).div_ceil(1000) as usize;
            let sampled = *peaks.get(spared.checked_sub(1)?)?;
            let count = Some(if share == 1000 { self.highest } else { sampled })
                .filter(|&count| count <= Count::MAX);
            let limit = count.map(|count| with_count(self.rule.allowance, count).to_string());
            Some(Suggestion { spares_percent: share as f64 / 10.0, count, limit })
        };
        SHARES.into_iter().filter_map(suggestion).collect()
    }
}

/// `count` is at most [`Count::MAX`].
fn with_count(allowance: Allowance, count: u64) -> Allowance {
    match allowance {
        Allowance::Rate { rate, burst } => {
            Allowance::Rate { rate: Rate::new(count, rate.window()).unwrap_or(rate), burst }
        }
        Allowance::Quota(quota) => Allowance::Quota(Quota { count, ..quota }),
        Allowance::Concurrent(_) => Allowance::Concurrent(count),
        Allowance::Unlimited => Allowance::Unlimited,
    }
}

/// What the request has cost once its response is known.
fn final_cost(verdict: &Verdict, request: &LoggedRequest, reserved: u64) -> u64 {
    let status = request.record.status.unwrap_or_default();
    let is_charged = verdict
        .rule
        .charge_when
        .as_ref()
        .is_none_or(|it| it.is_met(status, |name| request.response_field(name).is_some()));
    let settled = verdict.rule.settle.as_ref().and_then(|settle| request.settled(settle));
    if is_charged { settled.unwrap_or(reserved) } else { 0 }
}
