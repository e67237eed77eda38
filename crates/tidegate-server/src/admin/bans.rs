//! `/v1/bans`: clients that are refused outright.

use axum::Json;
use axum::extract::State;
use serde::{Deserialize, Serialize};
use tidegate::control::{self, ActiveBan};
use tidegate::rules::{Attribute, Client, Span};
use tidegate::{ClientId, Limiter};
use tracing::info;
use utoipa::{IntoParams, ToSchema};

use super::extract::{JsonBody, Query};
use super::find::{Sought, is_for_everybody};
use super::who::{client_with, position_of};
use super::{ApiError, NodeState, Result, Who, apart};

/// A ban in force.
#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct Ban {
    #[serde(flatten)]
    pub(crate) who: Who,
    /// When it ends, in Unix seconds.
    pub(crate) until: u64,
    /// The attribute that an operator banned the client by.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) attribute: Option<String>,
    /// The rule whose key names the client.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) rule: Option<String>,
    /// The operator's note.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) reason: Option<String>,
}

impl Ban {
    pub(super) fn new(limiter: &Limiter, active: ActiveBan) -> Self {
        let control::Ban { attribute, address, rule, reason } = active.ban;
        Self {
            who: Who::of(limiter, Client { id: active.client, address }),
            until: active.until.as_secs_ceil(),
            attribute: attribute.map(|attribute| attribute.to_string()),
            rule: rule.map(Into::into),
            reason: reason.map(Into::into),
        }
    }
}

/// The bans in force.
#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct Bans {
    /// How many there are.
    pub(crate) total: usize,
    /// The latest first.
    pub(crate) bans: Vec<Ban>,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct ListOptions {
    /// The most to list; 1,000 if left out.
    limit: Option<usize>,
}

/// List the bans
#[utoipa::path(get, path = "/v1/bans", operation_id = "list_bans", params(ListOptions),
    responses((status = OK, body = Bans)))]
pub(super) async fn list(
    State(node): NodeState,
    Query(options): Query<ListOptions>,
) -> Result<Json<Bans>> {
    apart(async move {
        node.limiter.control().refresh().await;
        let (total, bans) = node.limiter.control().bans(options.limit.unwrap_or(1_000));
        let bans = bans.into_iter().map(|ban| Ban::new(&node.limiter, ban)).collect();
        Ok(Json(Bans { total, bans }))
    })
    .await
}

/// A ban to add. It names its client by `attribute` and `value`, by `rule` and `client`, or by `id`.
#[derive(Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct NewBan {
    /// Any attribute, whether or not a rule counts by it.
    #[schema(value_type = Option<String>, example = "ip")]
    pub(crate) attribute: Option<Attribute>,
    /// That attribute's value.
    pub(crate) value: Option<String>,
    /// A rule.
    pub(crate) rule: Option<String>,
    /// The value of each attribute of that rule's key.
    #[serde(default, deserialize_with = "one_or_many")]
    pub(crate) client: Vec<String>,
    /// A digest, in place of `value` or `client`.
    #[schema(value_type = Option<String>)]
    pub(crate) id: Option<ClientId>,
    /// How long the ban lasts.
    #[serde(rename = "for")]
    #[schema(value_type = String, example = "10m")]
    pub(crate) lasts: Span,
    /// A note for other operators.
    pub(crate) reason: Option<String>,
}

fn one_or_many<'de, D: serde::Deserializer<'de>>(
    from: D,
) -> std::result::Result<Vec<String>, D::Error> {
    tidegate::rules::de::OneOrMany::deserialize(from).map(|parts| parts.0)
}

impl NewBan {
    fn client(&self, limiter: &Limiter) -> Result<Client> {
        let rules = limiter.rules();
        let position = self.rule.as_ref().map(|name| position_of(name, &rules)).transpose()?;
        match (&self.attribute, &self.value, position, &self.client[..], self.id) {
            (_, None, _, [], Some(id)) => Ok(id.into()),
            (Some(attribute), Some(value), None, [], None) => {
                client_with(limiter, attribute, value)
            }
            (None, None, Some(at), _, None) if is_for_everybody(&rules.rules()[at]) => {
                Err(ApiError::invalid("the rule has no key, so it has no client to ban"))
            }
            (None, None, Some(at), parts, None) => {
                rules.client_of(at, parts, limiter.digester()).map_err(ApiError::invalid)
            }
            _ => Err(ApiError::invalid(
                "name the client by `attribute` and `value`, by `rule` and `client`, or by `id`",
            )),
        }
    }
}

/// Ban a client
#[utoipa::path(post, path = "/v1/bans", operation_id = "add_ban", request_body = NewBan,
    responses((status = OK, body = Ban)))]
pub(super) async fn add(
    State(node): NodeState,
    JsonBody(new): JsonBody<NewBan>,
) -> Result<Json<Ban>> {
    let Client { id, address } = new.client(&node.limiter)?;
    let (rule, reason) = (new.rule.map(Into::into), new.reason.map(Into::into));
    let ban = control::Ban { attribute: new.attribute, address, rule, reason };
    let active = node.limiter.control().ban(id, ban, new.lasts.into()).await?;
    info!(client = %id, lasts = %new.lasts, "a client was banned");
    Ok(Json(Ban::new(&node.limiter, active)))
}

/// What lifting came to.
#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct Lifted {
    /// How many bans were lifted.
    pub(crate) bans_lifted: usize,
}

/// Lift a client's bans
#[utoipa::path(delete, path = "/v1/bans", operation_id = "lift_bans", params(Sought),
    responses((status = OK, body = Lifted)))]
pub(super) async fn lift(State(node): NodeState, sought: Sought) -> Result<Json<Lifted>> {
    apart(async move {
        let (limiter, rules) = (&node.limiter, node.limiter.rules());
        limiter.control().refresh().await;
        let found = sought.find(limiter);
        let clients = match &sought.rule {
            Some(name) => {
                let candidates = found.under(&rules, position_of(name, &rules)?);
                candidates.into_iter().map(|candidate| candidate.client).collect()
            }
            None => found.clients(&rules),
        };
        match lift_all(limiter, &clients).await? {
            0 => Err(ApiError::not_found("the client is not banned")),
            bans_lifted => Ok(Json(Lifted { bans_lifted })),
        }
    })
    .await
}

/// Lifts the bans that these clients have, and says how many there were.
pub(super) async fn lift_all(limiter: &Limiter, clients: &[Client]) -> Result<usize> {
    let ids: Vec<_> = clients.iter().map(|client| client.id).collect();
    let count = limiter.control().lift_bans(&ids).await?;
    if count > 0 {
        info!(count, "bans were lifted");
    }
    Ok(count)
}
