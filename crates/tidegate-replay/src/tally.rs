//! Counts what the engine decided: in all, over time, by rule and by client.

use std::cmp::Reverse;

use tidegate::rules::{Allowance, Rule};
use tidegate::{ClientId, Decision, Outcome, Ruling};
use tidegate_core::sketch::Sketch;

use crate::census::{Census, MAX_CLIENTS};
use crate::engine::Engine;
use crate::needs::Judged;
use crate::report::{DeniedClient, Report, RuleReport, time_text};
use crate::request::{ClientNames, LoggedRequest};

/// The most refused clients that a report keeps for each rule.
const TOP_CLIENTS: usize = 100;

pub(crate) struct Tally {
    totals: Report,
    rules: Vec<RuleTally>,
    names: ClientNames,
}

struct RuleTally {
    counts: RuleReport,
    requests: Census<u64>,
    refused: Census<()>,
    most_refused: Sketch<ClientId, String>,
}

impl Tally {
    pub(crate) fn new(engine: &Engine, names: ClientNames) -> Self {
        let tally = |rule| RuleTally {
            counts: RuleReport { judged: true, ..describe(rule) },
            requests: Census::default(),
            refused: Census::default(),
            most_refused: Sketch::new(MAX_CLIENTS),
        };
        Self {
            totals: Report::default(),
            rules: engine.rules().rules().iter().map(|rule| tally(rule)).collect(),
            names,
        }
    }

    pub(crate) fn add(&mut self, decision: &Decision, request: &LoggedRequest, engine: &Engine) {
        let totals = &mut self.totals;
        let is_allowed = decision.is_allowed();
        totals.requests += 1;
        totals.allowed += u64::from(is_allowed);
        totals.delayed += u64::from(!decision.delay.is_zero());
        totals.timeline.add(request.record.at, is_allowed);
        match &decision.outcome {
            Outcome::Banned { .. } => totals.banned += 1,
            Outcome::Blocked => totals.blocked += 1,
            Outcome::Invalid(why) => *totals.invalid.entry(why.to_string()).or_default() += 1,
            Outcome::Allowed | Outcome::Limited | Outcome::StoreUnavailable => {}
        }
        for verdict in &decision.verdicts {
            let Some(rule) = engine.rules().position(&verdict.rule.name) else { continue };
            let RuleTally { counts, requests, refused, most_refused } = &mut self.rules[rule];
            match verdict.ruling {
                Ruling::Skipped => {
                    counts.without_key += 1;
                    continue;
                }
                Ruling::Over { .. } => {
                    *(if verdict.shadow { &mut counts.would_deny } else { &mut counts.denied }) +=
                        1;
                    refused.entry(verdict.client.id);
                    most_refused.add(verdict.client.id, 1, || {
                        self.names.of(verdict, request, engine.rules())
                    });
                }
                Ruling::Flagged => counts.flagged += 1,
                Ruling::Overage => counts.overage += 1,
                Ruling::Within | Ruling::Unavailable => {}
            }
            counts.requests += 1;
            if let Some(requests) = requests.entry(verdict.client.id) {
                *requests += 1;
            }
        }
    }

    /// Lists every rule of the file, in its order, judged or not.
    pub(crate) fn into_report(self, rules: &[Rule], judged: &Judged) -> Report {
        let mut counted = self.rules.into_iter().map(RuleTally::into_report);
        let report = |rule: &Rule| match judged.left_out.iter().find(|it| it.name == rule.name) {
            Some(it) => Some(RuleReport { reason: Some(it.reason.clone()), ..describe(rule) }),
            None => counted.next(),
        };
        let totals = self.totals;
        Report {
            denied: totals.requests - totals.allowed,
            from: time_text(totals.timeline.first()),
            to: time_text(totals.timeline.last()),
            rules: rules.iter().filter_map(report).collect(),
            ..totals
        }
    }
}

impl RuleTally {
    fn into_report(self) -> RuleReport {
        let mut top: Vec<_> = self.most_refused.iter().collect();
        top.sort_unstable_by_key(|&(_, denied, name)| (Reverse(denied), name));
        let client = |(&id, denied, name): (&ClientId, u64, &String)| DeniedClient {
            client: name.clone(),
            denied,
            requests: self.requests.get(id).copied(),
        };
        RuleReport {
            allowed: self.counts.requests - self.counts.denied,
            clients: self.requests.count(),
            denied_clients: self.refused.count(),
            estimated: !self.requests.is_exact(),
            top: top.into_iter().take(TOP_CLIENTS).map(client).collect(),
            ..self.counts
        }
    }
}

fn describe(rule: &Rule) -> RuleReport {
    RuleReport {
        name: rule.name.clone(),
        limit: rule.allowance.to_string(),
        algorithm: matches!(rule.allowance, Allowance::Rate { .. }).then(|| rule.algorithm.name()),
        key: rule.key.attributes().iter().map(ToString::to_string).collect(),
        shadow: rule.shadow,
        ..RuleReport::default()
    }
}
