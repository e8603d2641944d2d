//! The REST API. Each handler states its route, from which the router and the OpenAPI description
//! are both made.

mod acls;
mod backups;
mod cluster;
mod encoding;
mod error;
mod expansion_columns;
mod expansion_preview;
mod expansions;
mod groups;
mod load;
mod mirrors;
mod produce;
mod quotas;
mod read;
pub(crate) mod registry;
mod request;
mod settings;
mod sql;
mod tables;
mod users;
mod views;

use axum::extract::DefaultBodyLimit;
use axum::routing::get;
use axum::{Json, Router};
use serde::Serialize;
use serde_json::{Value, json};
use utoipa::openapi::OpenApi;
use utoipa::{PartialSchema, ToSchema};
use utoipa_axum::router::{OpenApiRouter, UtoipaMethodRouterExt};
use utoipa_axum::routes;

pub(crate) use backups::Backups;
pub(crate) use error::ApiError;
pub(crate) use read::pages_at_a_time;
pub(crate) use request::{MAX_LARGE_BODIES, Scope};

use crate::Server;

const MAX_BODY_BYTES: usize = 8 << 20;
/// Room for the largest event in Base64.
const MAX_EVENTS_BODY_BYTES: usize = 96 << 20;

#[derive(Serialize, ToSchema)]
struct Deleted {
    /// Its name.
    deleted: String,
}

/// The API, and the route of its description.
pub(crate) fn routes(server: &Server) -> (Router<Server>, Router<Server>) {
    let events_limit = MAX_EVENTS_BODY_BYTES.min(server.engine.memory().requests);
    let api = OpenApiRouter::new()
        .routes(routes!(views::list_views, views::create_view))
        .routes(routes!(views::change_view, views::delete_view))
        .routes(routes!(cluster::describe_cluster))
        .routes(routes!(users::log_in))
        .routes(routes!(users::log_out))
        .routes(routes!(users::list_users, users::create_user))
        .routes(routes!(users::change_user, users::delete_user))
        .routes(routes!(users::create_access_key))
        .routes(routes!(users::revoke_access_key))
        .routes(routes!(acls::list_acls, acls::add_acls))
        .routes(routes!(acls::remove_acls))
        .routes(routes!(tables::list_topics, tables::create_topic))
        .routes(routes!(tables::describe_topic, tables::configure_topic, tables::delete_topic))
        .routes(routes!(tables::grow_topic))
        .routes(routes!(tables::maintain_topic))
        .routes(routes!(tables::describe_table, tables::configure_table))
        .routes(routes!(tables::maintain_table))
        .routes(routes!(produce::produce).layer(DefaultBodyLimit::max(events_limit)))
        .routes(routes!(read::read))
        .routes(routes!(
            expansions::show_expansion,
            expansions::create_expansion,
            expansions::change_expansion,
            expansions::drop_expansion
        ))
        .routes(routes!(expansions::rebuild_expansion, expansions::cancel_rebuild))
        .routes(routes!(groups::list_groups))
        .routes(routes!(groups::describe_group, groups::delete_group))
        .routes(routes!(groups::reset_offsets))
        .routes(routes!(mirrors::list_mirrors, mirrors::create_mirror))
        .routes(routes!(mirrors::show_mirror, mirrors::delete_mirror))
        .routes(routes!(mirrors::promote_mirror))
        .routes(routes!(quotas::list_quotas, quotas::change_quota))
        .routes(routes!(backups::begin_backup))
        .routes(routes!(backups::end_backup))
        .routes(routes!(backups::read_backup_file))
        .routes(routes!(sql::execute))
        .routes(routes!(sql::list_queries))
        .routes(routes!(sql::cancel_query))
        .routes(routes!(load::load_table))
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES));
    let (router, description) = OpenApiRouter::new().nest("/api/v1", api).split_for_parts();
    let description = std::sync::Arc::new(description);
    let describe = get(async move || Json(complete(&description)));
    (router, Router::new().route("/api/v1/openapi.json", describe))
}

/// Adds what all routes have in common: the names in the path, the view, the login and the errors.
fn complete(description: &OpenApi) -> Value {
    let mut document = json!(description);
    document["info"] = json!({ "title": "Stoa", "version": env!("CARGO_PKG_VERSION") });
    document["security"] = json!([{}, { "password": [] }, { "token": [] }]);
    document["components"]["securitySchemes"] = json!({
        "password": { "type": "http", "scheme": "basic" },
        "token": { "type": "http", "scheme": "bearer" },
    });
    document["components"]["schemas"]["Failure"] = json!(error::Failure::schema());
    let schema = json!({ "$ref": "#/components/schemas/Failure" });
    let failure = json!({ "description": "A failure", "content": { "application/json": { "schema": schema } } });
    let parameter = |name: &str, place: &str| json!({ "name": name, "in": place, "required": place == "path", "schema": { "type": "string" } });
    for (path, operations) in document["paths"].as_object_mut().into_iter().flatten() {
        let names = path.split('/').filter_map(|part| part.strip_prefix('{')?.strip_suffix('}'));
        let parameters: Vec<_> =
            names.map(|name| parameter(name, "path")).chain([parameter("view", "query")]).collect();
        for (_, operation) in operations.as_object_mut().into_iter().flatten() {
            let own = operation["parameters"]
                .as_array()
                .into_iter()
                .flatten()
                .filter(|own| own["in"] == "query");
            operation["parameters"] = parameters.iter().chain(own).cloned().collect();
            for (_, success) in operation["responses"].as_object_mut().into_iter().flatten() {
                success["description"] = "Success".into();
            }
            operation["responses"]["default"] = failure.clone();
        }
    }
    document
}
