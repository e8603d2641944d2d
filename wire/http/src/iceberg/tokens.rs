//! OAuth's client credentials, which is how most of Iceberg's clients log in. The ID is a user's name.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::{FromRequest, Query, Request, State};
use axum::http::{StatusCode, Uri};
use bytes::Bytes;
use serde_json::{Value, json};
use stoa_engine::access::User;
use stoa_engine::catalog::DEFAULT_VIEW;

use crate::Server;
use crate::api::ApiError;
use crate::connections::Peer;
use crate::login::Credentials;

pub(super) const MAX_BODY_BYTES: usize = 8 << 10;
const BODY_TIME: Duration = Duration::from_secs(15);
/// A request does not name its view, so a name is tried in this many of the views that have it.
const MAX_TRIED_VIEWS: usize = 4;
/// A token lasts a day, and ends the keys that it has bought. A client that renews it by then has keys that last
/// as long as any snapshot.
const TOKEN_SECONDS: u64 = 18 * 3600;
/// Java's clients renew a token by it. They fall back on sending the password too, and only that is accepted.
const EXCHANGE: &str = "urn:ietf:params:oauth:grant-type:token-exchange";

/// `name` is that of a user, or `VIEW/USER`.
async fn find_user(server: &Server, name: &str, password: &[u8]) -> Option<Arc<User>> {
    let catalog = server.engine.catalog();
    let (named, name) =
        name.split_once('/').map_or((None, name), |(view, name)| (Some(view), name));
    let views = catalog.views().filter(|view| named.is_none_or(|named| view.name == named));
    let mut views = Vec::from_iter(views.filter(|view| view.user(name).is_ok()));
    views.sort_by_key(|view| !view.settings.iceberg);
    for view in views.iter().take(MAX_TRIED_VIEWS) {
        if let Some(user) = server.engine.user_with_password(view, name, password).await {
            return Some(user);
        }
    }
    // A name that nobody has takes as long as a wrong password.
    if let (true, Ok(default)) = (views.is_empty(), catalog.view_named(DEFAULT_VIEW)) {
        server.engine.user_with_password(default, "", password).await;
    }
    None
}

pub(super) async fn issue(
    State(server): State<Server>,
    request: Request,
) -> Result<Json<Value>, ApiError> {
    let peer = request.extensions().get::<Peer>().expect("every connection adds it").clone();
    let in_header = Credentials::of(request.headers());
    let body = tokio::time::timeout(BODY_TIME, Bytes::from_request(request, &server)).await;
    // A form is written as a query is.
    let form = body.ok().and_then(|body| Uri::try_from([b"/?", &body.ok()?[..]].concat()).ok());
    let Query(mut form) = form
        .and_then(|form| Query::<BTreeMap<String, String>>::try_from_uri(&form).ok())
        .filter(|form| match form.get("grant_type").map(String::as_str) {
            Some(EXCHANGE) => matches!(in_header, Some(Credentials::Password { .. })),
            grant => grant == Some("client_credentials"),
        })
        .ok_or_else(|| ApiError::invalid("send a form with grant_type=client_credentials"))?;
    let (name, password) = match (form.remove("client_secret"), in_header) {
        (None, Some(Credentials::Password { user, password })) => (user, password),
        (secret, _) => {
            (form.remove("client_id").unwrap_or_default(), secret.unwrap_or_default().into())
        }
    };
    let own_name = name.rsplit('/').next().unwrap_or_default();
    let is_known = || server.engine.catalog().views().any(|view| view.user(own_name).is_ok());
    let token = match find_user(&server, &name, &password).await {
        Some(user) => server.engine.token_for(&user),
        // Some clients insist on logging in. A view that has users refuses this token.
        None if !server.access.login_required && !is_known() => "none".into(),
        None => {
            server.traffic().failed_logins += 1;
            tracing::warn!(peer = %peer.address, "a login failed");
            return Err(ApiError::new(
                StatusCode::UNAUTHORIZED,
                "the user name or the password is wrong",
            ));
        }
    };
    peer.welcome();
    Ok(Json(json!({
        "access_token": token,
        "token_type": "bearer",
        "expires_in": TOKEN_SECONDS,
        "issued_token_type": "urn:ietf:params:oauth:token-type:access_token",
    })))
}
