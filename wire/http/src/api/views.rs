//! Views, with their listeners and settings.

use axum::Json;
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use stoa_engine::access::Operation;
use stoa_engine::catalog::{Endpoint, View};
use stoa_engine::ids::ViewId;
use utoipa::ToSchema;

use super::Deleted;
use super::error::{Answer, ApiError, Created};
use super::request::{Body, Scope};
use super::settings::{CurrentSettings, Settings};

#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Listener {
    /// HOST:PORT. Shard n listens on this port plus n.
    listen: String,
    /// HOST or HOST:PORT, if clients connect elsewhere. {shard} stands for the shard's number.
    advertise: Option<String>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct NewView {
    name: String,
    listeners: Vec<Listener>,
    #[serde(default)]
    settings: Settings,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ViewChange {
    /// They replace all that the view has.
    listeners: Option<Vec<Listener>>,
    #[serde(default)]
    settings: Settings,
}

#[derive(Serialize, ToSchema)]
pub(super) struct ViewDetails {
    name: String,
    topics: usize,
    /// Empty for the default view, whose listeners are the server's flags.
    listeners: Vec<Listener>,
    /// For each open listener, what Kafka clients take as their bootstrap servers.
    addresses: Vec<String>,
    #[serde(flatten)]
    settings: CurrentSettings,
}

fn endpoints(listeners: Vec<Listener>) -> Vec<Endpoint> {
    listeners
        .into_iter()
        .map(|Listener { listen, advertise }| Endpoint { listen, advertise })
        .collect()
}

fn details(scope: &Scope, view: &View) -> ViewDetails {
    let (rights, is_admin) = (view.rights(&scope.principal), scope.check_server_admin().is_ok());
    let may_see = is_admin || rights.check_cluster(Operation::DescribeConfigs).is_ok();
    let listeners = view
        .endpoints
        .iter()
        .cloned()
        .map(|Endpoint { listen, advertise }| Listener { listen, advertise });
    ViewDetails {
        name: view.name.clone(),
        topics: view.topics().filter(|topic| is_admin || rights.sees(topic)).count(),
        listeners: listeners.collect(),
        addresses: scope.server.kafka.addresses(view.id),
        settings: view.settings.all().filter(|_| may_see).collect(),
    }
}

fn details_now(scope: &Scope, view: ViewId) -> Answer<ViewDetails> {
    Ok(Json(details(scope, scope.engine().catalog().view(view)?)))
}

async fn open_ports(scope: &Scope, view: ViewId) -> Result<(), ApiError> {
    scope.server.kafka.follow_catalog(view).await.map_err(ApiError::invalid)
}

/// Ports and the catalog must end in step, even if the client hangs up half way.
async fn to_the_end<T: Send + 'static>(
    work: impl Future<Output = Result<T, ApiError>> + Send + 'static,
) -> Result<T, ApiError> {
    tokio::spawn(work)
        .await
        .map_err(|error| ApiError::new(StatusCode::INTERNAL_SERVER_ERROR, error))?
}

/// List the views. Only the server's admins see more than their own
#[utoipa::path(get, path = "/views", responses((status = 200, body = Vec<ViewDetails>)))]
pub(super) async fn list_views(scope: Scope) -> Answer<Vec<ViewDetails>> {
    let (catalog, sees_all) = (scope.engine().catalog(), scope.check_server_admin().is_ok());
    let shown = catalog.views().filter(|view| sees_all || view.id == scope.view().id);
    Ok(Json(shown.map(|view| details(&scope, view)).collect()))
}

/// Create a view, and open its ports
#[utoipa::path(post, path = "/views", request_body = NewView, responses((status = 201, body = ViewDetails)))]
pub(super) async fn create_view(scope: Scope, Body(body): Body<NewView>) -> Created<ViewDetails> {
    scope.check_server_admin()?;
    to_the_end(async move {
        let name = body.name.clone();
        let created = scope.change(move |catalog, _, _, clock| {
            let view = catalog.create_view(&body.name, clock)?;
            catalog.set_endpoints(view, endpoints(body.listeners))?;
            catalog.configure_view(view, &body.settings.into()).map(|()| view)
        });
        let view = created.await?;
        if let Err(error) = open_ports(&scope, view).await {
            scope.change(move |catalog, _, _, _| catalog.delete_view(&name)).await?;
            return open_ports(&scope, view).await.and(Err(error));
        }
        Ok((StatusCode::CREATED, details_now(&scope, view)?))
    })
    .await
}

/// Change a view's settings or listeners
#[utoipa::path(patch, path = "/views/{name}", request_body = ViewChange, responses((status = 200, body = ViewDetails)))]
pub(super) async fn change_view(scope: Scope, Body(body): Body<ViewChange>) -> Answer<ViewDetails> {
    match scope.name == scope.view().name && body.listeners.is_none() {
        true => scope
            .check_server_admin()
            .or_else(|_| scope.rights().check_cluster(Operation::AlterConfigs))?,
        false => scope.check_server_admin()?,
    }
    to_the_end(async move {
        let before = scope.engine().catalog().view_named(&scope.name)?.clone();
        let (view, settings) = (before.id, body.settings.into());
        scope
            .engine()
            .rehearse_as(&scope.principal, |catalog, _| catalog.configure_view(view, &settings))?;
        if let Some(listeners) = body.listeners {
            let set = |endpoints| {
                scope.change(move |catalog, _, _, _| catalog.set_endpoints(view, endpoints))
            };
            set(endpoints(listeners)).await?;
            if let Err(error) = open_ports(&scope, view).await {
                set(before.endpoints.clone()).await?;
                return open_ports(&scope, view).await.and(Err(error));
            }
        }
        scope.change(move |catalog, _, _, _| catalog.configure_view(view, &settings)).await?;
        details_now(&scope, view)
    })
    .await
}

/// Delete a view with all its topics, tables, groups and users
#[utoipa::path(delete, path = "/views/{name}", responses((status = 200, body = Deleted)))]
pub(super) async fn delete_view(scope: Scope) -> Answer<Deleted> {
    scope.check_server_admin()?;
    to_the_end(async move {
        let deleted = scope.change(|catalog, _, name, _| {
            let view = catalog.view_named(name)?.id;
            catalog.delete_view(name).map(|()| view)
        });
        open_ports(&scope, deleted.await?).await?;
        Ok(Json(Deleted { deleted: scope.name }))
    })
    .await
}
