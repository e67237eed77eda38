//! The OpenAPI document, from the handlers and their types.

use axum::Json;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa::openapi::{self, Content, Ref, RefOr, ResponseBuilder};
use utoipa::{Modify, OpenApi};

use super::{ApiError, bans, clients, health, rules, usage};

#[derive(OpenApi)]
#[openapi(
    info(title = "Tidegate admin API", description = "Usage, client records, bans and rules."),
    paths(
        usage::show,
        usage::reset,
        clients::show,
        clients::put,
        clients::delete,
        clients::export,
        clients::import,
        bans::list,
        bans::add,
        bans::lift,
        rules::list,
        rules::switch,
        rules::unswitch,
        rules::publish,
        rules::published,
        rules::history,
        rules::roll_back,
        health::alive,
        health::ready,
        health::metrics,
    ),
    components(schemas(ApiError)),
    security((), ("token" = [])),
    modifiers(&Common),
)]
struct Document;

/// What every call has in common: the token, and the shape of a failure.
struct Common;

impl Modify for Common {
    fn modify(&self, document: &mut openapi::OpenApi) {
        let token = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
        document.components.get_or_insert_default().add_security_scheme("token", token);
        let failure = ResponseBuilder::new()
            .description("The call failed")
            .content("application/json", Content::new(Some(Ref::from_schema_name("ApiError"))))
            .build();
        for item in document.paths.paths.values_mut() {
            let operations = [&mut item.get, &mut item.put, &mut item.post, &mut item.delete];
            for operation in operations.into_iter().flatten() {
                let responses = &mut operation.responses.responses;
                // OpenAPI 3.1 requires a description of each response.
                for response in responses.values_mut() {
                    if let RefOr::T(response) = response
                        && response.description.is_empty()
                    {
                        response.description = "Done".into();
                    }
                }
                responses.insert("default".into(), failure.clone().into());
            }
        }
    }
}

pub(super) async fn document() -> Json<openapi::OpenApi> {
    Json(Document::openapi())
}
