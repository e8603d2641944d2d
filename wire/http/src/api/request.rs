//! The parts of a request that many routes share.

use std::collections::BTreeMap;
use std::error::Error;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use axum::extract::{FromRequest, FromRequestParts, Path, Request};
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use axum::{Json, RequestExt};
use futures::StreamExt;
use http_body_util::LengthLimitError;
use serde::de::DeserializeOwned;
use stoa_engine::access::{Denied, Operation, Principal, Rights};
use stoa_engine::catalog::{
    Catalog, CatalogEditor, CatalogError, DEFAULT_VIEW, TOPICS_SCHEMA, Table, TableName, View,
};
use stoa_engine::clock::Clock;
use stoa_engine::host::Engine;
use stoa_engine::ids::ViewId;
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::error::Elapsed;
use tokio::time::{Instant, timeout_at};

use super::error::ApiError;
use crate::Server;
use crate::login::Proof;

/// How many bodies of more than [`LARGE_BODY_BYTES`] are read at a time.
pub(crate) const MAX_LARGE_BODIES: usize = 2;
const LARGE_BODY_BYTES: usize = 64 << 10;
const SMALL_BODY_TIME: Duration = Duration::from_secs(15);
/// Others wait while a large body is read, so it must keep coming.
const LARGE_BODY_GRACE: Duration = Duration::from_secs(3);
const SLOWEST_BYTES_PER_SECOND: f64 = (64 << 10) as f64;

/// A JSON body, whose faults are answered like any other.
pub(crate) struct Body<T>(pub(crate) T);

impl<T: DeserializeOwned> FromRequest<Server> for Body<T> {
    type Rejection = ApiError;

    async fn from_request(request: Request, server: &Server) -> Result<Body<T>, ApiError> {
        let RawBody { bytes, _turn } = RawBody::from_request(request, server).await?;
        RawBody::parse(&bytes).map(Body)
    }
}

/// A JSON body that has not been parsed. While a large one lives, it keeps its turn.
pub(crate) struct RawBody {
    pub(super) bytes: Vec<u8>,
    pub(super) _turn: Option<OwnedSemaphorePermit>,
}

impl RawBody {
    pub(super) fn parse<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, ApiError> {
        let parsed = Json::from_bytes(bytes);
        Ok(parsed.map_err(|fault| ApiError::new(fault.status(), fault.body_text()))?.0)
    }
}

impl FromRequest<Server> for RawBody {
    type Rejection = ApiError;

    async fn from_request(request: Request, server: &Server) -> Result<RawBody, ApiError> {
        let (parts, body) = request.with_limited_body().into_parts();
        let stated = parts.headers.get(header::CONTENT_LENGTH);
        let stated_bytes = stated.and_then(|length| length.to_str().ok()?.parse::<usize>().ok());
        let (mut pieces, mut bytes, mut turn) = (body.into_data_stream(), Vec::new(), None);
        let mut deadline = Instant::now() + SMALL_BODY_TIME;
        while let Some(piece) = timeout_at(deadline, pieces.next()).await.map_err(too_slow)? {
            let piece = piece.map_err(unreadable)?;
            bytes.extend_from_slice(&piece);
            if bytes.len() > LARGE_BODY_BYTES && turn.is_none() {
                // Together they stay within the share for requests.
                let share_bytes = server.engine.memory().requests;
                let whole_bytes = stated_bytes.unwrap_or(share_bytes).min(share_bytes);
                let turns = (whole_bytes * MAX_LARGE_BODIES).div_ceil(share_bytes).max(1);
                turn = server.large_bodies.clone().acquire_many_owned(turns as u32).await.ok();
                bytes.reserve_exact(whole_bytes.saturating_sub(bytes.len()));
                deadline = Instant::now() + LARGE_BODY_GRACE;
            }
            deadline += Duration::from_secs_f64(piece.len() as f64 / SLOWEST_BYTES_PER_SECOND);
        }
        // This checks only the content type.
        let typed =
            Json::<()>::from_request(Request::from_parts(parts, "null".into()), server).await;
        let _ = typed.map_err(|fault| ApiError::new(fault.status(), fault.body_text()))?;
        Ok(RawBody { bytes, _turn: turn })
    }
}

/// A body that means nothing. One that is left unread resets the connection under a long answer.
pub(crate) struct IgnoredBody;

impl FromRequest<Server> for IgnoredBody {
    type Rejection = ApiError;

    async fn from_request(request: Request, _: &Server) -> Result<IgnoredBody, ApiError> {
        let mut pieces = request.into_limited_body().into_data_stream();
        let deadline = Instant::now() + SMALL_BODY_TIME;
        while let Some(piece) = timeout_at(deadline, pieces.next()).await.map_err(too_slow)? {
            piece.map_err(unreadable)?;
        }
        Ok(IgnoredBody)
    }
}

fn too_slow(_: Elapsed) -> ApiError {
    ApiError::new(StatusCode::REQUEST_TIMEOUT, "the body took too long to arrive")
}

fn unreadable(error: axum::Error) -> ApiError {
    const LIMIT: &str = "A body has at most 8 MiB, and one to produce an eighth of a shard's --memory, up to 96 MiB";
    match error.source().is_some_and(<dyn Error>::is::<LengthLimitError>) {
        true => ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, format!("{error}. {LIMIT}")),
        false => ApiError::invalid(format!("the body cannot be read: {error}")),
    }
}

/// Who asks, in which view, and about what.
pub(crate) struct Scope {
    pub(crate) server: Server,
    /// As it was at the login, and as it is once the body has arrived.
    view: (Arc<View>, OnceLock<Arc<View>>),
    pub(crate) principal: Principal,
    /// `None` for a client that has not logged in.
    pub(crate) proof: Option<Proof>,
    /// `{name}` in the path.
    pub(super) name: String,
    /// The path's other names.
    pub(crate) path: BTreeMap<String, String>,
}

impl FromRequestParts<Server> for Scope {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, server: &Server) -> Result<Scope, ApiError> {
        let path = Path::<BTreeMap<String, String>>::from_request_parts(parts, server).await;
        let Path(mut path) = path.map_err(|fault| ApiError::invalid(fault.body_text()))?;
        let known = parts.extensions.remove().zip(parts.extensions.remove());
        let (view, principal) = known.expect("the login comes before every route");
        let name = path.remove("name").unwrap_or_default();
        Ok(Scope {
            server: server.clone(),
            view: (view, OnceLock::new()),
            principal,
            proof: parts.extensions.remove(),
            name,
            path,
        })
    }
}

impl Scope {
    pub(crate) fn engine(&self) -> &Engine {
        &self.server.engine
    }

    pub(crate) fn view(&self) -> &Arc<View> {
        self.view.1.get_or_init(|| {
            let now = self.engine().catalog().view(self.view.0.id).cloned();
            now.unwrap_or_else(|_| self.view.0.emptied().into())
        })
    }

    /// For a handler that has waited or changed the catalog. Rights that were taken away meanwhile no
    /// longer count.
    pub(super) fn refresh(&mut self) {
        self.view.1.take();
    }

    pub(crate) fn rights(&self) -> Rights<'_> {
        self.view().rights(&self.principal)
    }

    pub(crate) fn is_in_default_view(&self) -> bool {
        self.view().name == DEFAULT_VIEW
    }

    /// The admins of the default view run the server. Where no login is required, everybody does.
    pub(crate) fn check_server_admin(&self) -> Result<(), Denied> {
        self.engine().catalog().check_server_admin(&self.principal)
    }

    /// Lets an admin of the server through who has been `denied` a right in another view.
    pub(super) fn check_as_outsider(&self, denied: Denied) -> Result<(), Denied> {
        let is_outsider = self.principal.view() != self.view().id;
        if is_outsider { self.check_server_admin() } else { Err(denied) }
    }

    /// For whatever gives somebody access that outlasts the sender's token.
    pub(super) fn check_not_by_token(&self) -> Result<(), ApiError> {
        let advice = "a token cannot give lasting access; send the password, with HTTP Basic";
        match self.proof {
            Some(Proof { token: Some(_), .. }) => Err(ApiError::new(StatusCode::FORBIDDEN, advice)),
            _ => Ok(()),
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

    /// The same table.
    pub(crate) fn table(&self, operation: Operation) -> Result<Arc<Table>, ApiError> {
        let name = self.table_name(operation)?;
        Ok(self.view().table(&name)?.clone())
    }

    /// For the moment of a change. Without it, a request whose body is held back could undo a change of the password.
    pub(super) fn password_check(
        &self,
    ) -> impl Fn(&Catalog) -> Result<(), CatalogError> + Clone + use<> {
        let (home, proof) = (self.principal.view(), self.proof.clone());
        move |catalog| match &proof {
            Some(Proof { user, .. })
                if !catalog
                    .view(home)?
                    .user(&user.name)
                    .is_ok_and(|now| now.has_password_of(user)) =>
            {
                Err(Denied::PasswordChanged.into())
            }
            _ => Ok(()),
        }
    }

    /// Changes the catalog. `change` gets the view and the name in the path.
    pub(super) async fn change<T: Send + 'static>(
        &self,
        change: impl FnOnce(&mut CatalogEditor<'_>, ViewId, &str, &dyn Clock) -> Result<T, CatalogError>
        + Clone
        + Send
        + 'static,
    ) -> Result<T, CatalogError> {
        let (view, name) = (self.view().id, self.name.clone());
        let check_password = self.password_check();
        let checked = move |catalog: &mut CatalogEditor<'_>, clock: &dyn Clock| {
            check_password(catalog)?;
            change(catalog, view, &name, clock)
        };
        self.engine().change_catalog_as(&self.principal, checked).await
    }
}
