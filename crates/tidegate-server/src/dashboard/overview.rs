//! Everything that the page shows of this node, in one answer.

use std::cmp::Reverse;
use std::sync::{Arc, Weak};
use std::time::Duration;

use axum::extract::State;
use axum::routing::get;
use axum::{Json, Router};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tidegate::control::Switch;
use tidegate::insight::{Ranking, Tally};
use tidegate::rules::{Allowance, Key, Rule};
use tidegate::{Outcomes, RuleStats};

use super::health::Health;
use super::history::{Counts, History, MAX_STEP, Series};
use crate::admin::extract::Query;
use crate::admin::{ApiError, Result, Who, state_of};
use crate::serve::Node;

/// More would not be read, and would make each refresh dearer.
const RULES_SHOWN: usize = 50;
const CLIENTS_SHOWN: usize = 8;

struct Recorder {
    node: Arc<Node>,
    history: Mutex<History>,
}

pub(super) fn router(node: &Arc<Node>) -> Router {
    let recorder = Arc::new(Recorder { node: Arc::clone(node), history: Mutex::default() });
    tokio::spawn(keep_recording(Arc::downgrade(&recorder)));
    Router::new().route("/v1/dashboard", get(overview)).with_state(recorder)
}

async fn keep_recording(recorder: Weak<Recorder>) {
    let mut seconds = tokio::time::interval(Duration::from_secs(1));
    loop {
        seconds.tick().await;
        let Some(recorder) = recorder.upgrade() else { return };
        let stats = recorder.node.limiter.stats();
        let Outcomes { allowed, limited, banned, blocked, unavailable, invalid } = stats.outcomes;
        let all = Counts {
            allowed,
            refused: limited + banned + blocked + unavailable + invalid,
            shadow_refused: 0,
        };
        let rules = stats.rules.iter().map(|rule| (rule.rule.name.as_str(), counts_of(rule)));
        recorder.history.lock().record(all, rules);
    }
}

fn counts_of(rule: &RuleStats) -> Counts {
    Counts {
        allowed: rule.allowed + rule.overage + rule.flagged + rule.shadow_refused,
        refused: rule.refused + rule.unavailable,
        shadow_refused: rule.shadow_refused,
    }
}

#[derive(Deserialize)]
struct Choice {
    /// Narrows the chart and the clients to one rule.
    rule: Option<String>,
    /// Seconds to a bar.
    step: Option<usize>,
}

#[derive(Serialize)]
struct Overview {
    rule: Option<String>,
    step: usize,
    /// When the last step ended, in Unix seconds.
    until: u64,
    recorded: usize,
    series: Series,
    rules: Vec<RuleTraffic>,
    rule_count: usize,
    top: Top,
    health: Health,
}

#[derive(Serialize)]
struct RuleTraffic {
    name: String,
    limit: String,
    terms: String,
    state: Switch,
    series: Series,
}

#[derive(Serialize)]
struct Top {
    requests: Vec<TopClient>,
    refused: Vec<TopClient>,
    shadow_refused: Vec<TopClient>,
}

#[derive(Serialize)]
struct TopClient {
    #[serde(flatten)]
    who: Who,
    rule: String,
    count: u64,
}

async fn overview(
    State(recorder): State<Arc<Recorder>>,
    Query(choice): Query<Choice>,
) -> Result<Json<Overview>> {
    let (step, chosen) = (choice.step.unwrap_or(1), choice.rule.as_deref());
    if !(1..=MAX_STEP).contains(&step) {
        return Err(ApiError::invalid(format!("`step` is from 1 to {MAX_STEP} seconds")));
    }
    let Recorder { node, history } = &*recorder;
    let (limiter, now) = (&node.limiter, node.limiter.now());
    let ranked = |ranking| {
        let is_wanted =
            |rule: &Rule| rule.key != Key::Everybody && chosen.is_none_or(|name| name == rule.name);
        let shown = |Tally { rule, client, count, .. }| TopClient {
            who: Who::of(limiter, client),
            rule: rule.name.clone(),
            count,
        };
        node.insight.top(ranking, now, CLIENTS_SHOWN, is_wanted).into_iter().map(shown).collect()
    };
    let top = Top {
        requests: ranked(Ranking::Requests),
        refused: ranked(Ranking::Refused),
        shadow_refused: ranked(Ranking::ShadowRefused),
    };

    let (history, in_force) = (history.lock(), limiter.rules());
    let window = history.window(step);
    let mut rules: Vec<_> = in_force.rules().iter().collect();
    if rules.len() > RULES_SHOWN {
        rules.sort_by_cached_key(|rule| Reverse(window.requests(Some(&rule.name))));
    }
    let traffic = |rule: &Arc<Rule>| RuleTraffic {
        name: rule.name.clone(),
        limit: rule.allowance.to_string(),
        terms: terms_of(rule),
        state: state_of(limiter, rule),
        series: window.series(Some(&rule.name)),
    };
    Ok(Json(Overview {
        step,
        until: now.as_secs().saturating_sub(window.age() as u64),
        recorded: window.recorded(),
        series: window.series(chosen),
        rule_count: rules.len(),
        rules: rules.into_iter().take(RULES_SHOWN).map(traffic).collect(),
        top,
        health: Health::of(node),
        rule: choice.rule,
    }))
}

fn terms_of(rule: &Rule) -> String {
    let kind = match rule.allowance {
        Allowance::Rate { .. } => rule.algorithm.name(),
        other => other.kind(),
    };
    match &rule.key {
        Key::Everybody => format!("{kind} for everybody"),
        key => format!("{kind} by {key}"),
    }
}
