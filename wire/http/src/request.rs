//! The parts of a request that many routes share.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::Json;
use axum::extract::{FromRequest, FromRequestParts, Path, Query, Request};
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use stoa_engine::catalog::{
    DEFAULT_VIEW, Definition, SettingChange, TOPICS_SCHEMA, Table, TableName, View,
};
use stoa_engine::host::Engine;

use crate::Server;
use crate::error::ApiError;

/// How many bodies of more than [`LARGE_BODY_BYTES`] are read at a time.
pub(crate) const MAX_LARGE_BODIES: usize = 2;
const LARGE_BODY_BYTES: usize = 64 << 10;
const BODY_TIMEOUT: std::time::Duration = std::time::Duration::from_secs(60);

/// A JSON body, whose faults are answered like any other.
pub(crate) struct Body<T>(pub(crate) T);

impl<T: DeserializeOwned> FromRequest<Server> for Body<T> {
    type Rejection = ApiError;

    async fn from_request(request: Request, server: &Server) -> Result<Body<T>, ApiError> {
        let length = request
            .headers()
            .get(header::CONTENT_LENGTH)
            .and_then(|length| length.to_str().ok()?.parse::<usize>().ok());
        let _turn = if length.is_some_and(|length| length < LARGE_BODY_BYTES) {
            None
        } else {
            server.large_bodies.acquire().await.ok()
        };
        let read = tokio::time::timeout(BODY_TIMEOUT, Json::from_request(request, server)).await;
        let read = read.map_err(|_| {
            ApiError::new(StatusCode::REQUEST_TIMEOUT, "the body took too long to arrive")
        })?;
        let Json(body) = read.map_err(|fault| ApiError::new(fault.status(), fault.body_text()))?;
        Ok(Body(body))
    }
}

/// The view that `?view=` names, and the names in the path.
pub(crate) struct Scope {
    pub(crate) engine: Engine,
    pub(crate) view: Arc<View>,
    pub(crate) name: String,
    schema: String,
}

impl FromRequestParts<Server> for Scope {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, server: &Server) -> Result<Scope, ApiError> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Options {
            view: Option<String>,
        }
        let Query(Options { view }) = Query::try_from_uri(&parts.uri)
            .map_err(|fault| ApiError::invalid(fault.body_text()))?;
        let view =
            server.engine.catalog().view_named(view.as_deref().unwrap_or(DEFAULT_VIEW))?.clone();
        let names = Path::<BTreeMap<String, String>>::from_request_parts(parts, server).await;
        let Path(mut names) = names.map_err(|fault| ApiError::invalid(fault.body_text()))?;
        let schema = names.remove("schema").unwrap_or_else(|| TOPICS_SCHEMA.into());
        Ok(Scope {
            engine: server.engine.clone(),
            view,
            name: names.remove("name").unwrap_or_default(),
            schema,
        })
    }
}

impl Scope {
    pub(crate) fn table_name(&self) -> TableName {
        TableName::new(&self.schema, &self.name)
    }

    /// The topic or the ordinary table, as it is now.
    pub(crate) fn table(&self) -> Result<Arc<Table>, ApiError> {
        Ok(self.engine.catalog().view(self.view.id)?.table(&self.table_name())?.clone())
    }
}

/// Settings as JSON gives them. A null returns one to its default.
#[derive(Default, Deserialize)]
pub(crate) struct Settings(BTreeMap<String, Value>);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Configure {
    pub(crate) settings: Settings,
}

impl From<Settings> for SettingChange {
    fn from(Settings(given): Settings) -> SettingChange {
        let text = |value: Value| match value {
            Value::Null => None,
            Value::String(text) => Some(text),
            other => Some(other.to_string()),
        };
        SettingChange {
            values: given.into_iter().map(|(name, value)| (name, text(value))).collect(),
            replace: false,
        }
    }
}

/// Every setting's value, and the names of those that were given.
pub(crate) fn describe_settings<'a>(
    all: impl Iterator<Item = (&'static Definition, Option<&'a str>)>,
) -> (Value, Vec<&'static str>) {
    let mut changed = Vec::new();
    let values = all.map(|(definition, given)| {
        changed.extend(given.map(|_| definition.name));
        (definition.name, given.or(definition.default))
    });
    (values.collect(), changed)
}
