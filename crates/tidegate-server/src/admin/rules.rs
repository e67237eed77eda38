//! `/v1/rules`: the rules in force, their switches, and publishing.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use serde::{Deserialize, Serialize};
use tidegate::Limiter;
use tidegate::control::{Control, NodeStatus, Publication, Switch};
use tidegate::rules::{Rule, Span};
use tracing::info;
use utoipa::{IntoParams, ToSchema};

use super::extract::{JsonBody, Path, Query, Text};
use super::who::position_of;
use super::{ApiError, NodeState, Result, apart};

/// The rules in force on the node that answered, and what every node has.
#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct Rules {
    /// `file`, or `store` once published rules are in force.
    pub(crate) source: String,
    /// The latest published version, or 0: the `base_version` of the next.
    pub(crate) version: u64,
    /// Equal on nodes that have the same rules and the same `secret`.
    pub(crate) digest: String,
    /// The regions in its file.
    pub(crate) regions: Vec<String>,
    pub(crate) rules: Vec<RuleInForce>,
    /// Each live node's `node`, `region`, `regions`, `version`, `digest` and `error`.
    #[schema(value_type = Vec<Object>)]
    pub(crate) nodes: Vec<NodeStatus>,
}

/// One rule.
#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct RuleInForce {
    pub(crate) name: String,
    /// `limit`, `quota` or `concurrent`.
    pub(crate) kind: String,
    /// The base allowance.
    pub(crate) limit: String,
    pub(crate) key: String,
    /// `enabled`, `shadow` or `disabled`.
    #[schema(value_type = String)]
    pub(crate) state: Switch,
    /// When its switch ends, in Unix seconds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) switched_until: Option<u64>,
    /// Every setting, in words.
    pub(crate) settings: BTreeMap<String, String>,
}

impl RuleInForce {
    fn new(limiter: &Limiter, rule: &Rule) -> Self {
        let switch = limiter.control().switch_until(&rule.name, limiter.now());
        Self {
            name: rule.name.clone(),
            kind: rule.allowance.kind().into(),
            limit: rule.allowance.to_string(),
            key: rule.key.to_string(),
            state: state_of(limiter, rule),
            switched_until: switch.map(|(_, until)| until.as_secs_ceil()),
            settings: rule.describe().into_iter().map(|(name, text)| (name.into(), text)).collect(),
        }
    }
}

pub(crate) fn state_of(limiter: &Limiter, rule: &Rule) -> Switch {
    let as_written = if rule.shadow { Switch::Shadow } else { Switch::Enabled };
    limiter.control().switch(&rule.name, limiter.now()).unwrap_or(as_written)
}

/// The rules in force, and their version on each node
#[utoipa::path(get, path = "/v1/rules", operation_id = "list_rules",
    responses((status = OK, body = Rules)))]
pub(super) async fn list(State(node): NodeState) -> Json<Rules> {
    let (limiter, control) = (&node.limiter, node.limiter.control());
    control.refresh().await;
    let (nodes, status) = (control.nodes().await, control.status());
    Json(Rules {
        source: if status.version.is_some() { "store" } else { "file" }.into(),
        version: control.published().map_or(0, |latest| latest.version),
        digest: status.digest,
        regions: status.regions,
        rules: limiter.rules().rules().iter().map(|rule| RuleInForce::new(limiter, rule)).collect(),
        nodes,
    })
}

/// A state to put a rule in.
#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct NewSwitch {
    /// `disabled`, `shadow` or `enabled`.
    #[schema(value_type = String, example = "disabled")]
    pub(crate) state: Switch,
    /// How long until the rule is as written again.
    #[serde(rename = "for")]
    #[schema(value_type = String, example = "1h")]
    pub(crate) lasts: Span,
}

/// Disable, shadow or enable a rule for a time
#[utoipa::path(put, path = "/v1/rules/{rule}/switch", operation_id = "switch_rule",
    params(("rule" = String, Path)), request_body = NewSwitch,
    responses((status = OK, body = RuleInForce)))]
pub(super) async fn switch(
    State(node): NodeState,
    Path(name): Path<String>,
    JsonBody(NewSwitch { state, lasts }): JsonBody<NewSwitch>,
) -> Result<Json<RuleInForce>> {
    let rule = named(&node.limiter, &name)?;
    node.limiter.control().set_switch(&name, state, lasts.into()).await?;
    info!(rule = name, %state, %lasts, "a rule was switched");
    Ok(Json(RuleInForce::new(&node.limiter, &rule)))
}

/// End a rule's switch
#[utoipa::path(delete, path = "/v1/rules/{rule}/switch", operation_id = "unswitch_rule",
    params(("rule" = String, Path)), responses((status = OK, body = RuleInForce)))]
pub(super) async fn unswitch(
    State(node): NodeState,
    Path(name): Path<String>,
) -> Result<Json<RuleInForce>> {
    let rule = named(&node.limiter, &name)?;
    if node.limiter.control().clear_switch(&name).await? {
        info!(rule = name, "a rule's switch was ended");
    }
    Ok(Json(RuleInForce::new(&node.limiter, &rule)))
}

fn named(limiter: &Limiter, name: &str) -> Result<Arc<Rule>> {
    let rules = limiter.rules();
    Ok(Arc::clone(&rules.rules()[position_of(name, &rules)?]))
}

/// One version of the published rules.
#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct Version {
    pub(crate) version: u64,
    /// In Unix seconds.
    pub(crate) published_at: u64,
    /// The publisher's note.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) comment: Option<String>,
    /// The rules, as they were written.
    pub(crate) text: String,
}

impl From<Arc<Publication>> for Version {
    fn from(publication: Arc<Publication>) -> Self {
        let Publication { version, text, comment, published_at } =
            Arc::unwrap_or_clone(publication);
        Self { version, published_at, comment, text }
    }
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct PublishOptions {
    /// The version that this one is to replace, or 0 for the first.
    base_version: u64,
    /// A note for the history.
    comment: Option<String>,
}

/// Publish rules
///
/// Needs `rules_from: store`. Answers 409 if `base_version` is no longer the latest.
#[utoipa::path(put, path = "/v1/rules", operation_id = "publish_rules", params(PublishOptions),
    request_body(content = String, content_type = "application/yaml"),
    responses((status = OK, body = Version)))]
pub(super) async fn publish(
    State(node): NodeState,
    Query(PublishOptions { base_version, comment }): Query<PublishOptions>,
    Text(text): Text,
) -> Result<Json<Version>> {
    apart(async move {
        Ok(Json(node.limiter.control().publish(text, comment, base_version).await?.into()))
    })
    .await
}

/// The versions that are kept.
#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct History {
    /// The latest first.
    pub(crate) versions: Vec<Version>,
}

/// The history of the published rules
#[utoipa::path(get, path = "/v1/rules/history", responses((status = OK, body = History)))]
pub(super) async fn history(State(node): NodeState) -> Json<History> {
    let control = node.limiter.control();
    control.refresh().await;
    Json(History { versions: control.history().into_iter().map(Version::from).collect() })
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct VersionOptions {
    /// The latest, if left out.
    version: Option<u64>,
}

/// One version of the published rules
#[utoipa::path(get, path = "/v1/rules/published", params(VersionOptions),
    responses((status = OK, body = Version)))]
pub(super) async fn published(
    State(node): NodeState,
    Query(options): Query<VersionOptions>,
) -> Result<Json<Version>> {
    kept(node.limiter.control(), options.version).await.map(Json)
}

async fn kept(control: &Control, version: Option<u64>) -> Result<Version> {
    control.refresh().await;
    let found = match version {
        Some(version) => control.history().into_iter().find(|kept| kept.version == version),
        None => control.published(),
    };
    found
        .map(Version::from)
        .ok_or_else(|| ApiError::not_found("that version is not in the history"))
}

/// An earlier version to publish again.
#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Rollback {
    /// The version to go back to.
    pub(crate) to: u64,
    /// The version that it is to replace.
    pub(crate) base_version: u64,
}

/// Roll back
///
/// Publishes an earlier version's rules as a new version.
#[utoipa::path(post, path = "/v1/rules/rollback", request_body = Rollback,
    responses((status = OK, body = Version)))]
pub(super) async fn roll_back(
    State(node): NodeState,
    JsonBody(Rollback { to, base_version }): JsonBody<Rollback>,
) -> Result<Json<Version>> {
    apart(async move {
        let control = node.limiter.control();
        let earlier = kept(control, Some(to)).await?;
        let comment = Some(format!("back to version {to}"));
        Ok(Json(control.publish(earlier.text, comment, base_version).await?.into()))
    })
    .await
}
