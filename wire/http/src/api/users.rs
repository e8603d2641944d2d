//! Users, their passwords and their S3 keys.

use axum::http::StatusCode;
use axum::{Extension, Json};
use serde::{Deserialize, Serialize};
use stoa_engine::access::{Denied, User};
use stoa_engine::catalog::{Catalog, CatalogError};
use stoa_engine::ids::ViewId;
use utoipa::ToSchema;

use super::Deleted;
use super::error::{Answer, ApiError, Created};
use super::request::{Body, Scope};
use crate::login::{FirstAdmin, Proof};

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct NewUser {
    name: String,
    /// Null for a user who logs in only with a certificate.
    #[serde(deserialize_with = "Option::deserialize")]
    #[schema(required)]
    password: Option<String>,
    #[serde(default)]
    admin: bool,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct UserChange {
    /// Changing it ends the user's tokens.
    password: String,
}

#[derive(Serialize, ToSchema)]
pub(super) struct UserDetails {
    name: String,
    admin: bool,
    access_keys: Vec<String>,
}

#[derive(Serialize, ToSchema)]
pub(super) struct AccessKey {
    access_key: String,
    /// It is shown only this once.
    secret_key: String,
}

/// The token is null for a client that gave no password.
#[derive(Serialize, ToSchema)]
pub(super) struct Session {
    user: Option<String>,
    /// For `Authorization: Bearer`. It lasts a day, or until it is logged out.
    token: Option<String>,
}

impl From<&User> for UserDetails {
    fn from(user: &User) -> UserDetails {
        UserDetails {
            name: user.name.clone(),
            admin: user.admin,
            access_keys: user.access_keys().map(String::from).collect(),
        }
    }
}

impl Scope {
    pub(super) fn check_admin(&self) -> Result<(), Denied> {
        self.engine().catalog().check_admin(&self.principal, self.view())
    }

    fn check_self_or_admin(&self, user: &str) -> Result<(), Denied> {
        self.engine().catalog().check_self_or_admin(&self.principal, self.view(), user)
    }
}

/// Trade a password for a token
#[utoipa::path(post, path = "/login", responses((status = 200, body = Session)))]
pub(super) async fn log_in(scope: Scope) -> Answer<Session> {
    let by_password = scope.proof.as_ref().filter(|proof| proof.token.is_none());
    Ok(Json(Session {
        user: scope.principal.user().map(String::from),
        token: by_password.map(|proof| scope.engine().token_for(&proof.user)),
    }))
}

/// End the token that this request is sent with
#[utoipa::path(post, path = "/logout", responses((status = 200, body = Session)))]
pub(super) async fn log_out(scope: Scope) -> Answer<Session> {
    let Some(Proof { user, token: Some(token) }) = scope.proof.clone() else {
        let advice = "only a token can be ended; send it as `Authorization: Bearer TOKEN`";
        return Err(ApiError::new(StatusCode::FORBIDDEN, advice));
    };
    let (home, name) = (scope.principal.view(), user.name.clone());
    let ended = scope.engine().change_catalog_as(&scope.principal, move |catalog, clock| {
        catalog.user_mut(home, &name).map(|user| user.end_token(&token, clock.wall_ms()))
    });
    ended.await?;
    Ok(Json(Session { user: None, token: None }))
}

/// List the users. Only admins see more than themselves
#[utoipa::path(get, path = "/users", responses((status = 200, body = Vec<UserDetails>)))]
pub(super) async fn list_users(scope: Scope) -> Answer<Vec<UserDetails>> {
    let shown = scope.view().users().filter(|user| scope.check_self_or_admin(&user.name).is_ok());
    Ok(Json(shown.map(|user| UserDetails::from(&**user)).collect()))
}

/// Create a user
#[utoipa::path(post, path = "/users", request_body = NewUser, responses((status = 201, body = UserDetails)))]
pub(super) async fn create_user(
    scope: Scope,
    first: Option<Extension<FirstAdmin>>,
    Body(body): Body<NewUser>,
) -> Created<UserDetails> {
    match first {
        None => scope.check_admin()?,
        Some(_) if body.admin => {}
        Some(_) => return Err(ApiError::invalid("the first user must be an admin; add --admin")),
    }
    scope.check_not_by_token()?;
    let user = match body.password {
        Some(password) => {
            scope.engine().offload(move || User::new(&body.name, &password, body.admin)).await?
        }
        None if body.admin => return Err(ApiError::invalid("an admin needs a password")),
        None => User::without_password(&body.name, false)?,
    };
    let details = UserDetails::from(&user);
    let created = scope.change(move |catalog, view, _, _| match first {
        Some(_) => catalog.create_first_admin(view, user),
        None => catalog.create_user(view, user),
    });
    created.await?;
    tracing::info!(
        view = scope.view().name,
        user = details.name,
        by = scope.principal.user(),
        "created a user"
    );
    Ok((StatusCode::CREATED, Json(details)))
}

/// Change a user's password
#[utoipa::path(patch, path = "/users/{name}", request_body = UserChange, responses((status = 200, body = UserDetails)))]
pub(super) async fn change_user(scope: Scope, Body(body): Body<UserChange>) -> Answer<UserDetails> {
    scope.check_self_or_admin(&scope.name)?;
    scope.check_not_by_token()?;
    let changed = scope.change(move |catalog, view, name, _| {
        let user = catalog.user_mut(view, name)?;
        user.set_password(&body.password).map(|()| UserDetails::from(&*user))
    });
    Ok(Json(changed.await?))
}

/// Delete a user, with their access keys and ACLs
#[utoipa::path(delete, path = "/users/{name}", responses((status = 200, body = Deleted)))]
pub(super) async fn delete_user(scope: Scope) -> Answer<Deleted> {
    let needs_admin = scope.server.access.login_required && scope.is_in_default_view();
    let deleted = scope.change(move |catalog, view, name, _| {
        catalog.delete_user(view, name)?;
        if needs_admin { check_has_admin(catalog, view) } else { Ok(()) }
    });
    deleted.await?;
    tracing::info!(
        view = scope.view().name,
        user = scope.name,
        by = scope.principal.user(),
        "deleted a user"
    );
    Ok(Json(Deleted { deleted: scope.name }))
}

fn check_has_admin(catalog: &Catalog, view: ViewId) -> Result<(), CatalogError> {
    match catalog.view(view)?.has_admin() {
        true => Ok(()),
        false => Err(CatalogError::Refused("this is the last admin; create another first".into())),
    }
}

/// Make an S3 access key
#[utoipa::path(post, path = "/users/{name}/keys", responses((status = 201, body = AccessKey)))]
pub(super) async fn create_access_key(scope: Scope) -> Created<AccessKey> {
    scope.check_self_or_admin(&scope.name)?;
    scope.check_not_by_token()?;
    let (access_key, secret_key) = scope
        .change(|catalog, view, name, _| catalog.user_mut(view, name)?.create_access_key())
        .await?;
    Ok((StatusCode::CREATED, Json(AccessKey { access_key, secret_key })))
}

/// Revoke an S3 access key
#[utoipa::path(delete, path = "/users/{name}/keys/{key}", responses((status = 200, body = Deleted)))]
pub(super) async fn revoke_access_key(scope: Scope) -> Answer<Deleted> {
    let deleted = scope.path["key"].clone();
    let revoked = scope.change(move |catalog, view, name, _| {
        catalog.user_mut(view, name)?.revoke_access_key(&deleted).map(|()| deleted)
    });
    Ok(Json(Deleted { deleted: revoked.await? }))
}
