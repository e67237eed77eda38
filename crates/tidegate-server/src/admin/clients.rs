//! `/v1/clients`: client records, one at a time and in bulk.

use axum::Json;
use axum::body::Body;
use axum::extract::State;
use axum::response::IntoResponse;
use futures_util::{StreamExt, stream};
use http::StatusCode;
use http::header::CONTENT_TYPE;
use serde::{Deserialize, Serialize};
use tidegate::control::Control;
use tidegate::rules::Attribute;
use tidegate::{ClientId, Limiter};
use tracing::info;
use utoipa::{IntoParams, ToSchema};

use super::extract::{JsonBody, Path, Query, Text};
use super::find::By;
use super::record::Record;
use super::who::client_with;
use super::{ApiError, NodeState, Result, apart, import};

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub(super) struct Place {
    /// The attribute that names the client, such as `header.x-api-key`.
    #[param(value_type = String)]
    attribute: Attribute,
    /// Its value.
    value: String,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct Options {
    /// `id` if the path holds the value's digest in its place.
    #[param(inline)]
    by: Option<By>,
    /// In a DELETE, removes only the temporary record.
    #[serde(default)]
    temporary: bool,
}

impl Place {
    fn client(&self, options: &Options, limiter: &Limiter) -> Result<ClientId> {
        match options.by.unwrap_or(By::Value) {
            By::Value => Ok(client_with(limiter, &self.attribute, &self.value)?.id),
            By::Id => self.value.parse().map_err(ApiError::invalid),
            By::Label => Err(ApiError::invalid("labels can be shared: name the client by `id`")),
        }
    }
}

fn no_record() -> ApiError {
    ApiError::not_found("the client has no such record")
}

/// A client's record
#[utoipa::path(get, path = "/v1/clients/{attribute}/{value}", operation_id = "show_record",
    params(Place, Options), responses((status = OK, body = Record)))]
pub(super) async fn show(
    State(node): NodeState,
    Path(place): Path<Place>,
    Query(options): Query<Options>,
) -> Result<Json<Record>> {
    let client = place.client(&options, &node.limiter)?;
    node.limiter.control().refresh().await;
    Record::of(&node.limiter, client).map(Json).ok_or_else(no_record)
}

/// Replace a client's record
///
/// With `expires_in` it lies over the lasting record, which stays intact.
#[utoipa::path(put, path = "/v1/clients/{attribute}/{value}", operation_id = "put_record",
    params(Place, Options), request_body = Record, responses((status = OK, body = Record)))]
pub(super) async fn put(
    State(node): NodeState,
    Path(place): Path<Place>,
    Query(options): Query<Options>,
    JsonBody(mut record): JsonBody<Record>,
) -> Result<Json<Record>> {
    let (limiter, client) = (&node.limiter, place.client(&options, &node.limiter)?);
    if record.value.is_some()
        || record.id.replace(client).is_some_and(|id| id != client)
        || record.attribute.replace(place.attribute.clone()).is_some_and(|it| it != place.attribute)
    {
        return Err(ApiError::invalid("the path names the client: leave it out of the body"));
    }
    if options.temporary && record.expires_in.is_none() {
        return Err(ApiError::invalid("a temporary record needs `expires_in`"));
    }
    let new =
        record.resolve(limiter)?.ok_or_else(|| ApiError::invalid("`expires_at` has passed"))?;
    limiter.control().put_records(vec![new]).await?;
    info!(%client, "a client record was set");
    Ok(Json(Record::of(limiter, client).unwrap_or_default()))
}

/// Delete a client's records
#[utoipa::path(delete, path = "/v1/clients/{attribute}/{value}", operation_id = "delete_record",
    params(Place, Options), responses((status = NO_CONTENT)))]
pub(super) async fn delete(
    State(node): NodeState,
    Path(place): Path<Place>,
    Query(options): Query<Options>,
) -> Result<StatusCode> {
    let (control, client) = (node.limiter.control(), place.client(&options, &node.limiter)?);
    let was_there = if options.temporary {
        control.delete_temporary_record(client).await?
    } else {
        control.delete_records(client).await?
    };
    was_there.then_some(()).ok_or_else(no_record)?;
    info!(%client, "a client record was deleted");
    Ok(StatusCode::NO_CONTENT)
}

/// Export every record, as JSON lines
#[utoipa::path(get, path = "/v1/clients", operation_id = "export_records",
    responses((status = OK, body = Record, content_type = "application/x-ndjson")))]
pub(super) async fn export(State(node): NodeState) -> impl IntoResponse {
    node.limiter.control().refresh().await;
    let chunks = stream::iter(0..Control::RECORD_PARTS).then(move |part| {
        let limiter = node.limiter.clone();
        apart(async move {
            let mut lines = Vec::new();
            for stored in limiter.control().records(part) {
                serde_json::to_writer(&mut lines, &Record::new(&stored, &stored.record))
                    .map_err(ApiError::invalid)?;
                lines.push(b'\n');
            }
            Ok(lines)
        })
    });
    let chunks = chunks.map(|chunk| chunk.map_err(|error| error.message));
    ([(CONTENT_TYPE, "application/x-ndjson")], Body::from_stream(chunks))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct ImportOptions {
    /// The attribute of the records that name none.
    #[param(value_type = Option<String>)]
    attribute: Option<Attribute>,
}

/// What an import came to.
#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct Imported {
    /// Records stored.
    pub(crate) imported: usize,
    /// Temporary records that were left out because they had ended.
    pub(crate) expired: usize,
}

/// Import records
///
/// Takes JSON lines, a JSON list or CSV. If any record is invalid, none is stored.
#[utoipa::path(post, path = "/v1/clients", operation_id = "import_records", params(ImportOptions),
    request_body(content((Record = "application/x-ndjson"), (String = "text/csv"))),
    responses((status = OK, body = Imported)))]
pub(super) async fn import(
    State(node): NodeState,
    Query(options): Query<ImportOptions>,
    Text(text): Text,
) -> Result<Json<Imported>> {
    apart(async move {
        let (mut records, mut expired) = (Vec::new(), 0);
        import::read(&text, |mut record| {
            record.attribute = record.attribute.or_else(|| options.attribute.clone());
            match record.resolve(&node.limiter).map_err(|error| error.message)? {
                Some(new) => records.push(new),
                None => expired += 1,
            }
            Ok(())
        })
        .map_err(ApiError::invalid)?;
        drop(text);
        let imported = records.len();
        node.limiter.control().put_records(records).await?;
        info!(imported, "client records were imported");
        Ok(Json(Imported { imported, expired }))
    })
    .await
}
