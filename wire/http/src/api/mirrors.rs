//! Mirrors, which copy topics from another Kafka cluster.

use std::collections::BTreeMap;

use axum::Json;
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use stoa_engine::mirror::MirrorSource;
use stoa_mirror::{MirrorStatus, Plan};
use utoipa::ToSchema;

use super::Deleted;
use super::error::{Answer, ApiError, Created};
use super::request::{Body, RawBody, Scope};

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct NewMirror {
    name: String,
    /// HOST:PORT, with commas between several.
    from: String,
    /// A regular expression that a topic's whole name must match.
    topics: Option<String>,
    /// The URL of the source's schema registry.
    registry: Option<String>,
    /// A Kafka client's settings for TLS and SASL. They are never shown again.
    #[serde(default)]
    properties: BTreeMap<String, String>,
    /// Only finds out whether all of the source can be copied.
    #[serde(default)]
    check: bool,
}

#[derive(Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Promotion {
    #[serde(default)]
    force: bool,
}

#[derive(Serialize, ToSchema)]
pub(super) struct Promoted {
    promoted: String,
    /// With what `force` has overridden.
    notes: Vec<String>,
}

/// List the mirrors
#[utoipa::path(get, path = "/mirrors", responses((status = 200, body = Vec<MirrorStatus>)))]
pub(super) async fn list_mirrors(scope: Scope) -> Answer<Vec<MirrorStatus>> {
    scope.check_admin()?;
    let mut all = Vec::new();
    for mirror in scope.view().mirrors() {
        all.push(stoa_mirror::status(scope.engine(), scope.view(), mirror, false).await?);
    }
    Ok(Json(all))
}

/// Create a mirror
#[utoipa::path(post, path = "/mirrors", request_body = NewMirror, responses((status = 201, body = Plan), (status = 200, body = Plan)))]
pub(super) async fn create_mirror(scope: Scope, body: RawBody) -> Created<Plan> {
    // The server connects to whatever the sender names, and takes ACLs from there.
    scope.check_server_admin()?;
    scope.check_not_by_token()?;
    // The parser's own message could quote a secret.
    let NewMirror { name, from, topics, registry, properties, check } = RawBody::parse(&body.bytes).map_err(|_| {
        ApiError::invalid("give name and from, and perhaps topics and registry, as text; properties as an object of texts; and check as a boolean")
    })?;
    drop(body);
    let plan = stoa_mirror::create(
        scope.engine(),
        scope.view().id,
        &name,
        MirrorSource { from, topics, registry, properties },
        check,
        scope.password_check(),
    )
    .await?;
    if !check {
        tracing::info!(
            view = scope.view().name,
            mirror = name,
            by = scope.principal.user(),
            "created a mirror"
        );
    }
    Ok((if check { StatusCode::OK } else { StatusCode::CREATED }, Json(plan)))
}

/// Show how far a mirror is behind its source now
#[utoipa::path(get, path = "/mirrors/{name}", responses((status = 200, body = MirrorStatus)))]
pub(super) async fn show_mirror(scope: Scope) -> Answer<MirrorStatus> {
    scope.check_admin()?;
    Ok(Json(
        stoa_mirror::status(scope.engine(), scope.view(), scope.view().mirror(&scope.name)?, true)
            .await?,
    ))
}

/// Copy the rest of a source that has no producers any more, and open the topics to producers
#[utoipa::path(post, path = "/mirrors/{name}/promote", request_body = Promotion, responses((status = 200, body = Promoted)))]
pub(super) async fn promote_mirror(scope: Scope, Body(body): Body<Promotion>) -> Answer<Promoted> {
    scope.check_admin()?;
    let notes =
        stoa_mirror::promote(scope.engine(), scope.view().id, &scope.name, body.force).await?;
    Ok(Json(Promoted { promoted: scope.name, notes }))
}

/// Delete a mirror. Its topics stay as they are, and become ordinary ones
#[utoipa::path(delete, path = "/mirrors/{name}", responses((status = 200, body = Deleted)))]
pub(super) async fn delete_mirror(scope: Scope) -> Answer<Deleted> {
    scope.check_admin()?;
    stoa_mirror::delete(scope.engine(), scope.view().id, &scope.name).await?;
    Ok(Json(Deleted { deleted: scope.name }))
}
