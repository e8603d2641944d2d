//! The catalog's routes: its config, its namespaces and its tables.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;

use axum::Json;
use axum::extract::{Query, Request};
use axum::http::StatusCode;
use serde_json::{Value, json};
use stoa_engine::access::Operation;
use stoa_engine::catalog::{CatalogError, Table, View};
use stoa_engine::export::ExportError;
use stoa_iceberg::{Iceberg, LoadedTable};

use super::answers::VIEW_PREFIX;
use crate::api::{ApiError, Scope};
use crate::pages;

const ENDPOINTS: [&str; 6] = [
    "GET /v1/{prefix}/namespaces",
    "GET /v1/{prefix}/namespaces/{namespace}",
    "HEAD /v1/{prefix}/namespaces/{namespace}",
    "GET /v1/{prefix}/namespaces/{namespace}/tables",
    "GET /v1/{prefix}/namespaces/{namespace}/tables/{table}",
    "HEAD /v1/{prefix}/namespaces/{namespace}/tables/{table}",
];
const JAVA_CLIENT: &[u8] = b"Apache Iceberg";
const NAMESPACE_SEPARATOR: char = '\u{1f}';
/// S3's signatures need one. The gateway takes any.
const REGION: &str = "us-east-1";

type Answer = Result<Json<Value>, ApiError>;

/// Where Iceberg's readers find the S3 gateway.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum GatewayAddress {
    /// It listens here. If that is on every interface, or with TLS, they get the name that they reached the catalog by.
    Bound(SocketAddr),
    Url(String),
}

/// Refuses a view that is not served.
fn served(scope: &Scope) -> Result<&(Iceberg, GatewayAddress), ApiError> {
    if let Some(prefix) = scope.path.get("prefix").filter(|prefix| !prefix.starts_with(VIEW_PREFIX))
    {
        let advice = format!("there is no prefix {prefix:?}; a view's is {VIEW_PREFIX}NAME");
        return Err(ApiError::new(StatusCode::NOT_FOUND, advice));
    }
    let name = &scope.view().name;
    match &scope.server.iceberg {
        None => Err(ApiError::invalid(
            "Iceberg needs the S3 gateway; start the server with --s3 HOST:PORT",
        )),
        Some(_) if !scope.view().settings.iceberg => Err(ApiError::invalid(format!(
            "Iceberg is off in view {name}; run `stoa view set {name} iceberg.enable=true`"
        ))),
        Some(served) => Ok(served),
    }
}

pub(super) async fn config(scope: Scope) -> Answer {
    served(&scope)?;
    let prefix = format!("{VIEW_PREFIX}{}", scope.view().name);
    Ok(Json(json!({ "defaults": {}, "overrides": { "prefix": prefix }, "endpoints": ENDPOINTS })))
}

fn visible_part(scope: &Scope) -> Arc<View> {
    scope.rights().visible_part().map_or_else(|| scope.view().clone(), Arc::new)
}

/// The tables of a schema that the sender may know of.
fn tables_in(scope: &Scope, schema: &str) -> Result<Vec<Arc<Table>>, ApiError> {
    served(scope)?;
    let visible = visible_part(scope);
    match visible.schemas().any(|own| own == schema) {
        true => Ok(visible.tables_in(schema).cloned().collect()),
        false => Err(CatalogError::UnknownSchema(schema.chars().take(200).collect()).into()),
    }
}

pub(super) async fn list_namespaces(
    scope: Scope,
    Query(options): Query<BTreeMap<String, String>>,
) -> Answer {
    served(&scope)?;
    let namespaces = match options.get("parent").filter(|parent| !parent.is_empty()) {
        Some(parent) => tables_in(&scope, parent).map(|_| json!([]))?,
        None => visible_part(&scope).schemas().map(|schema| json!([schema])).collect(),
    };
    Ok(Json(json!({ "namespaces": namespaces })))
}

pub(super) async fn show_namespace(scope: Scope) -> Answer {
    tables_in(&scope, &scope.path["schema"])?;
    Ok(Json(json!({ "namespace": [scope.path["schema"]], "properties": {} })))
}

pub(super) async fn namespace_exists(scope: Scope) -> Result<StatusCode, ApiError> {
    tables_in(&scope, &scope.path["schema"]).map(|_| StatusCode::NO_CONTENT)
}

pub(super) async fn list_tables(scope: Scope) -> Answer {
    let tables = tables_in(&scope, &scope.path["schema"])?.into_iter();
    let names =
        tables.map(|table| json!({ "namespace": [table.name.schema], "name": table.name.table }));
    Ok(Json(json!({ "identifiers": Value::from_iter(names) })))
}

pub(super) async fn table_exists(scope: Scope) -> Result<StatusCode, ApiError> {
    served(&scope)?;
    scope.table(Operation::Describe).map(|_| StatusCode::NO_CONTENT)
}

fn refusal(table: &Table, error: ExportError) -> ApiError {
    let message = format!("{} cannot be loaded yet: {error}", table.name);
    match error {
        ExportError::Denied(denied) => denied.into(),
        ExportError::Failed(error) => error.into(),
        ExportError::Unfit { .. } => {
            let command = crate::s3::maintain_command(table);
            let advice = format!(
                "{message}. That goes on in the background, and `stoa {command}` waits for it"
            );
            ApiError::invalid(advice)
        }
        _ => ApiError::new(StatusCode::SERVICE_UNAVAILABLE, message),
    }
}

fn gateway_url(scope: &Scope, address: &GatewayAddress, request: &Request) -> String {
    let has_tls = scope.server.access.tls.is_some();
    let scheme = if has_tls { "https" } else { "http" };
    match (address, pages::authority(request)) {
        (GatewayAddress::Url(url), _) => url.clone(),
        (GatewayAddress::Bound(bound), Some(asked)) if has_tls || bound.ip().is_unspecified() => {
            format!("{scheme}://{}:{}", asked.host(), bound.port())
        }
        (GatewayAddress::Bound(bound), _) => format!("{scheme}://{bound}"),
    }
}

pub(super) async fn load_table(scope: Scope, request: Request) -> Answer {
    let (iceberg, address) = served(&scope)?;
    // Spark tries `topic.files` as a table in a nested namespace, and goes on only if it is told that there is none.
    if scope.path["schema"].contains(NAMESPACE_SEPARATOR) {
        let advice = "namespaces are not nested; if a name has dots, quote it or give it apart from its schema";
        return Err(ApiError::new(StatusCode::NOT_FOUND, advice));
    }
    let (table, endpoint) = (scope.table(Operation::Read)?, gateway_url(&scope, address, &request));
    let loaded = iceberg.load(&scope.principal, scope.view(), &table).await;
    let mut loaded = loaded.map_err(|error| refusal(&table, error))?;
    if request
        .headers()
        .get("x-client-version")
        .is_some_and(|client| client.as_bytes().starts_with(JAVA_CLIENT))
    {
        loaded.fit_for_java();
    }
    let LoadedTable { metadata, metadata_url, .. } = loaded;
    let key = scope
        .proof
        .as_ref()
        .map(|proof| scope.engine().table_key_for(&proof.user, proof.token.as_deref(), &table));
    // Readers insist on signing. Where no login is needed, the gateway takes a made-up key for none.
    let (access_key, secret) =
        key.as_ref().map_or(("anonymous", "anonymous"), |key| (&key.access_key, &key.secret));
    let config = json!({
            "s3.endpoint": endpoint,
            "s3.access-key-id": access_key,
            "s3.secret-access-key": secret,
            "s3.path-style-access": "true",
            "s3.region": REGION,
            "client.region": REGION,
    // The first manifest list of a large table takes longer than PyArrow waits by itself.
    "s3.request-timeout": "300",
        });
    Ok(Json(json!({ "metadata-location": metadata_url, "metadata": metadata, "config": config })))
}
