//! Iceberg's REST catalog, at `/iceberg`. It is read-only. A view is a warehouse, and a schema a namespace.

mod answers;
mod tables;
mod tokens;

use axum::Router;
use axum::routing::{get, post};

pub(crate) use answers::{in_its_own_terms, view_in};
pub use tables::GatewayAddress;

use crate::Server;

/// Those that come after the login.
pub(crate) fn routes() -> Router<Server> {
    let mut router = Router::new().route("/iceberg/v1/config", get(tables::config));
    // A client puts in the prefix that the config gave it. Without one, a path is of the default view.
    for start in ["/iceberg/v1/namespaces", "/iceberg/v1/{prefix}/namespaces"] {
        let table = get(tables::load_table).head(tables::table_exists);
        router = router
            .route(start, get(tables::list_namespaces))
            .route(
                &format!("{start}/{{schema}}"),
                get(tables::show_namespace).head(tables::namespace_exists),
            )
            .route(&format!("{start}/{{schema}}/tables"), get(tables::list_tables))
            .route(&format!("{start}/{{schema}}/tables/{{name}}"), table);
    }
    router
}

/// The one that is itself a login.
pub(crate) fn token_route() -> Router<Server> {
    let limit = axum::extract::DefaultBodyLimit::max(tokens::MAX_BODY_BYTES);
    Router::new().route(answers::TOKENS_PATH, post(tokens::issue).layer(limit))
}
