//! The parts of a request that many routes share.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::Json;
use axum::extract::{FromRequest, FromRequestParts, Path, Request};
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use serde::de::DeserializeOwned;
use stoa_engine::access::{Denied, Operation, Principal, Rights};
use stoa_engine::catalog::{
    Catalog, CatalogError, DEFAULT_VIEW, TOPICS_SCHEMA, Table, TableName, View,
};
use stoa_engine::clock::Clock;
use stoa_engine::host::Engine;
use stoa_engine::ids::ViewId;

use super::error::ApiError;
use crate::Server;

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

/// Who asks, in which view, and about what.
pub(crate) struct Scope {
    pub(crate) server: Server,
    pub(crate) view: Arc<View>,
    pub(super) principal: Principal,
    /// `{name}` in the path.
    pub(super) name: String,
    /// The path's other names.
    pub(super) path: BTreeMap<String, String>,
}

impl FromRequestParts<Server> for Scope {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, server: &Server) -> Result<Scope, ApiError> {
        let path = Path::<BTreeMap<String, String>>::from_request_parts(parts, server).await;
        let Path(mut path) = path.map_err(|fault| ApiError::invalid(fault.body_text()))?;
        let known = parts.extensions.remove().zip(parts.extensions.remove());
        let (view, principal) = known.expect("the login comes before every route");
        let name = path.remove("name").unwrap_or_default();
        Ok(Scope { server: server.clone(), view, principal, name, path })
    }
}

impl Scope {
    pub(super) fn engine(&self) -> &Engine {
        &self.server.engine
    }

    pub(crate) fn rights(&self) -> Rights<'_> {
        self.view.rights(&self.principal)
    }

    pub(crate) fn is_in_default_view(&self) -> bool {
        self.view.name == DEFAULT_VIEW
    }

    /// The admins of the default view run the server. Where no login is required, everybody does.
    pub(crate) fn check_server_admin(&self) -> Result<(), Denied> {
        let catalog = self.engine().catalog();
        match catalog.view(self.principal.view()) {
            _ if !self.server.access.login_required => Ok(()),
            Ok(home) => home.rights(&self.principal).check_server_admin(),
            Err(_) => Err(Denied::NotAdmin(DEFAULT_VIEW.into())),
        }
    }

    /// The name of the topic or the ordinary table in the path, if the sender may do that to it.
    pub(super) fn table_name(&self, operation: Operation) -> Result<TableName, Denied> {
        let name = TableName::new(
            self.path.get("schema").map_or(TOPICS_SCHEMA, String::as_str),
            &self.name,
        );
        self.rights().check_table(operation, &name).map(|()| name)
    }

    /// The same table, as it is now.
    pub(super) fn table(&self, operation: Operation) -> Result<Arc<Table>, ApiError> {
        let name = self.table_name(operation)?;
        Ok(self.engine().catalog().view(self.view.id)?.table(&name)?.clone())
    }

    /// Changes the catalog. `change` gets the view and the name in the path.
    pub(super) async fn change<T: Send + 'static>(
        &self,
        change: impl FnOnce(&mut Catalog, ViewId, &str, &dyn Clock) -> Result<T, CatalogError>
        + Send
        + 'static,
    ) -> Result<T, CatalogError> {
        let (view, name) = (self.view.id, self.name.clone());
        self.engine()
            .change_catalog(move |catalog, clock| change(catalog, view, &name, clock))
            .await
    }
}
