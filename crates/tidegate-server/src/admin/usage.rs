//! `/v1/usage`: how a client stands, why it is blocked, and giving it a fresh start.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use futures_util::future::join_all;
use serde::{Deserialize, Serialize};
use tidegate::control::Switch;
use tidegate::rules::{Client, Key, Rule, RuleSet};
use tidegate::{Check, ClientId, Limiter, Plan, Reading, Verdict};
use tracing::info;
use utoipa::ToSchema;

use super::bans::{self, Ban};
use super::find::{Candidate, Found, Sought, is_for_everybody};
use super::record::Record;
use super::rules::state_of;
use super::who::position_of;
use super::{ApiError, NodeState, Result, Who, apart};
use crate::serve::Node;

/// One client's allowance under one rule.
#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct Usage {
    pub(crate) rule: String,
    /// `limit`, `quota` or `concurrent`.
    pub(crate) kind: String,
    /// The attributes that the rule counts by.
    pub(crate) key: Vec<String>,
    /// `enabled`, `shadow` or `disabled`.
    #[schema(value_type = String)]
    pub(crate) state: Switch,
    #[serde(flatten)]
    pub(crate) who: Who,
    /// Null if the client is unlimited, or the store is down.
    pub(crate) limit: Option<u64>,
    pub(crate) remaining: Option<u64>,
    /// When the allowance is whole again, in Unix seconds.
    pub(crate) reset_at: Option<u64>,
    /// Whether nothing remains, under a rule that refuses.
    pub(crate) blocked: bool,
    /// Whether the rule's store gave no answer.
    pub(crate) store_down: bool,
}

/// All that stands between a client and the API.
#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct Standing {
    /// Whether a rule, a ban or the `block` list refuses it now.
    pub(crate) blocked: bool,
    /// Whether its address is on the `block` list.
    pub(crate) on_block_list: bool,
    pub(crate) rules: Vec<Usage>,
    pub(crate) bans: Vec<Ban>,
    pub(crate) records: Vec<Record>,
    /// What the node that answered has refused it lately.
    pub(crate) denials: Vec<Denials>,
    /// The rules that may refuse it all the same.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) unchecked: Vec<Unchecked>,
}

/// A rule with a compound key, whose counts are found only with a `client` for each part.
#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct Unchecked {
    pub(crate) rule: String,
    /// The attributes that the rule counts by.
    pub(crate) key: Vec<String>,
}

/// One rule's recent refusals of a client.
#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct Denials {
    pub(crate) rule: String,
    #[serde(flatten)]
    pub(crate) who: Who,
    pub(crate) count: u64,
    /// The time of the latest, in Unix seconds.
    pub(crate) last_at: u64,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(untagged)]
pub(crate) enum UsageAnswer {
    OneRule(Usage),
    EveryRule(Standing),
}

/// What the store says of a candidate.
struct Look {
    rule: Arc<Rule>,
    client: Client,
    is_likely: bool,
    reading: Option<Reading>,
    store_down: bool,
}

impl Look {
    fn is_used(&self) -> bool {
        self.reading.is_some_and(|reading| reading.remaining < reading.limit)
    }

    fn usage(&self, limiter: &Limiter) -> Usage {
        let (rule, reading, state) = (&self.rule, self.reading, state_of(limiter, &self.rule));
        let refuses = state == Switch::Enabled && !rule.flag;
        Usage {
            rule: rule.name.clone(),
            kind: rule.allowance.kind().into(),
            key: key_of(rule),
            state,
            who: Who::of(limiter, self.client),
            limit: reading.map(|reading| reading.limit),
            remaining: reading.map(|reading| reading.remaining),
            reset_at: reading.map(|reading| reading.reset_secs()),
            blocked: refuses && reading.is_some_and(|reading| reading.remaining == 0),
            store_down: self.store_down,
        }
    }
}

struct Search<'a> {
    limiter: &'a Limiter,
    rules: Arc<RuleSet>,
    sought: &'a Sought,
    found: Found<'a>,
    /// The clients whose records were found. A request that names one gets its limits.
    recorded: Vec<ClientId>,
}

impl<'a> Search<'a> {
    async fn new(limiter: &'a Limiter, sought: &'a Sought) -> Self {
        limiter.control().refresh().await;
        let found = sought.find(limiter);
        let recorded = found.records.iter().map(|record| record.client).collect();
        Self { limiter, rules: limiter.rules(), sought, found, recorded }
    }

    /// Looks at one count, or resets it. `None` if a reload has just taken the rule away.
    async fn ask(&self, rule: &Rule, client: Client, to: fn(Plan) -> Check) -> Option<Verdict> {
        let check = {
            let (mut plan, tier) = (self.limiter.plan(), self.sought.tier.as_deref());
            plan.add_inquiry(&rule.name, client, &self.recorded, tier).ok()?;
            to(plan)
        };
        check.await.verdicts.pop()
    }

    async fn looks(&self, position: usize) -> Vec<Look> {
        let rule = &self.rules.rules()[position];
        let look = async |Candidate { client, is_likely }| {
            let Verdict { rule, reading, degraded, .. } =
                self.ask(rule, client, Plan::check).await?;
            Some(Look { rule, client, is_likely, reading, store_down: degraded })
        };
        let looks = join_all(self.found.under(&self.rules, position).into_iter().map(look)).await;
        looks.into_iter().flatten().collect()
    }

    /// The client that is meant under one rule: one that was counted, or else the likeliest.
    async fn under(&self, name: &str) -> Result<Look> {
        let position = position_of(name, &self.rules)?;
        let looks = self.looks(position).await;
        if looks.iter().any(|look| look.store_down) {
            return Err(store_down(name));
        }
        let key = &self.rules.rules()[position].key;
        looks.into_iter().min_by_key(|look| !look.is_used()).ok_or_else(|| {
            ApiError::invalid(format!("`{name}` counts by {key}: give a `client` for each part"))
        })
    }

    /// The counts that are the client's, under every rule.
    async fn everywhere(&self) -> Vec<Look> {
        let rules = join_all((0..self.rules.rules().len()).map(|at| self.looks(at))).await;
        rules.into_iter().flatten().filter(|look| look.is_likely || look.is_used()).collect()
    }

    /// Those of the `wanted` rules that have a compound key and none of these `looks`.
    fn unchecked(&self, looks: &[Look], wanted: fn(&Rule) -> bool) -> Vec<Unchecked> {
        let is_missed = |rule: &Rule| {
            matches!(rule.key, Key::All(_)) && looks.iter().all(|look| look.rule.name != rule.name)
        };
        let missed = self.rules.rules().iter().filter(|rule| is_missed(rule) && wanted(rule));
        missed.map(|rule| Unchecked { rule: rule.name.clone(), key: key_of(rule) }).collect()
    }

    async fn standing(&self, node: &Node) -> Standing {
        let (limiter, clients) = (self.limiter, self.found.clients(&self.rules));
        let looks = self.everywhere().await;
        let rules: Vec<_> = looks.iter().map(|it| it.usage(limiter)).collect();
        let bans = clients.iter().filter_map(|client| limiter.control().ban_of(client.id));
        let bans: Vec<_> = bans.map(|ban| Ban::new(limiter, ban)).collect();
        let mut addresses = clients.iter().filter_map(|client| client.address);
        let on_block_list = addresses.any(|address| self.rules.options().block.contains(address));
        let records = self.found.records.chunk_by(|one, next| one.client == next.client);
        let denials =
            clients.iter().flat_map(|it| node.insight.recent_denials(it.id, limiter.now()));
        let denials = denials.map(|tally| Denials {
            rule: tally.rule.name.clone(),
            who: Who::of(limiter, tally.client),
            count: tally.count,
            last_at: tally.last.as_secs(),
        });
        Standing {
            blocked: on_block_list || !bans.is_empty() || rules.iter().any(|usage| usage.blocked),
            on_block_list,
            rules,
            bans,
            records: records.filter_map(|layers| Record::of(limiter, layers[0].client)).collect(),
            denials: denials.collect(),
            unchecked: self.unchecked(&looks, |_| true),
        }
    }
}

fn key_of(rule: &Rule) -> Vec<String> {
    rule.key.attributes().iter().map(ToString::to_string).collect()
}

fn store_down(rule: &str) -> ApiError {
    ApiError::store_unavailable(format!("the store of rule `{rule}` gave no answer"))
}

/// A client's usage, and why it is blocked
///
/// With `rule`, its allowance under that rule. Without, every rule, ban, record and recent denial.
#[utoipa::path(get, path = "/v1/usage", operation_id = "show_usage", params(Sought),
    responses((status = OK, body = UsageAnswer)))]
pub(super) async fn show(State(node): NodeState, sought: Sought) -> Result<Json<UsageAnswer>> {
    apart(async move {
        let search = Search::new(&node.limiter, &sought).await;
        Ok(Json(match &sought.rule {
            Some(name) => UsageAnswer::OneRule(search.under(name).await?.usage(&node.limiter)),
            None => UsageAnswer::EveryRule(search.standing(&node).await),
        }))
    })
    .await
}

/// What a reset came to.
#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct Reset {
    /// The rules whose count was cleared.
    pub(crate) reset: Vec<String>,
    pub(crate) bans_lifted: usize,
    /// The rate limits that may still refuse it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) unchecked: Vec<Unchecked>,
}

/// Reset a client's usage
///
/// Without `rule`, lifts its bans and clears its rate limits. A quota, a `concurrent` rule and a
/// rule without a key are reset only when named.
#[utoipa::path(delete, path = "/v1/usage", operation_id = "reset_usage", params(Sought),
    responses((status = OK, body = Reset)))]
pub(super) async fn reset(State(node): NodeState, sought: Sought) -> Result<Json<Reset>> {
    apart(async move {
        let (limiter, search) = (&node.limiter, Search::new(&node.limiter, &sought).await);
        let (unchecked, looks, clients) = match &sought.rule {
            Some(name) => {
                let look = search.under(name).await?;
                let client = look.client;
                (Vec::new(), vec![look], vec![client])
            }
            None => {
                let mut looks = search.everywhere().await;
                looks.retain(|look| is_rate_of_one_client(&look.rule));
                let unchecked = search.unchecked(&looks, is_rate_of_one_client);
                (unchecked, looks, search.found.clients(&search.rules))
            }
        };
        let mut reset = Vec::new();
        for Look { rule, client, .. } in looks {
            if search.ask(&rule, client, Plan::reset).await.is_some_and(|it| it.degraded) {
                return Err(store_down(&rule.name));
            }
            info!(rule = rule.name, client = %client.id, "a client's usage was reset");
            reset.push(rule.name.clone());
        }
        reset.dedup();
        limiter.control().save().await;
        let bans_lifted = bans::lift_all(limiter, &clients).await?;
        Ok(Json(Reset { reset, bans_lifted, unchecked }))
    })
    .await
}

fn is_rate_of_one_client(rule: &Rule) -> bool {
    rule.allowance.kind() == "limit" && !is_for_everybody(rule)
}
