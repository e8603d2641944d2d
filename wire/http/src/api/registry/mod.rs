//! Confluent's Schema Registry API, at `/registry` and at `/views/NAME/registry`.

mod answers;
mod call;
mod schemas;
mod settings;
mod subjects;

use axum::routing::{get, post};
use axum::{Json, Router};
use serde_json::json;

pub(crate) use answers::{in_its_own_terms, view_in};
pub(crate) use call::PARSES_AT_A_TIME;

use crate::Server;

/// A schema is a string in JSON, and so may take several times its size.
const MAX_BODY_BYTES: usize = 8 << 20;

pub(crate) fn routes() -> Router<Server> {
    let version = "/subjects/{name}/versions/{version}";
    let config = get(settings::config).put(settings::set_config).delete(settings::reset_config);
    let mode = get(settings::mode).put(settings::set_mode).delete(settings::reset_mode);
    let routes = [
        ("", get(async || Json(json!({})))),
        ("/contexts", get(async || Json(["."]))),
        ("/schemas", get(schemas::list)),
        ("/schemas/types", get(async || Json(["AVRO", "JSON", "PROTOBUF"]))),
        ("/schemas/ids/{id}", get(schemas::show)),
        ("/schemas/ids/{id}/schema", get(schemas::show_text)),
        ("/schemas/ids/{id}/subjects", get(schemas::subjects)),
        ("/schemas/ids/{id}/versions", get(schemas::versions)),
        ("/schemas/guids/{guid}", get(schemas::show)),
        ("/schemas/guids/{guid}/ids", get(schemas::ids)),
        ("/subjects", get(subjects::list)),
        ("/subjects/{name}", post(subjects::look_up).delete(subjects::delete)),
        ("/subjects/{name}/metadata", get(subjects::with_metadata)),
        ("/subjects/{name}/versions", get(subjects::versions).post(subjects::register)),
        (version, get(subjects::show).delete(subjects::delete_version)),
        (&format!("{version}/schema"), get(subjects::show_text)),
        (&format!("{version}/referencedby"), get(subjects::referenced_by)),
        ("/compatibility/subjects/{name}/versions", post(subjects::compare)),
        (&format!("/compatibility{version}"), post(subjects::compare)),
        ("/config", config.clone()),
        ("/config/{name}", config),
        ("/mode", mode.clone()),
        ("/mode/{name}", mode),
    ];
    let mut router = Router::new();
    for (path, handlers) in routes {
        for (view, end) in [("", ""), ("", "/"), ("/views/{view}", ""), ("/views/{view}", "/")] {
            router = router.route(&format!("{view}/registry{path}{end}"), handlers.clone());
        }
    }
    router.layer(axum::extract::DefaultBodyLimit::max(MAX_BODY_BYTES))
}
