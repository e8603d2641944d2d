//! Finds out who sent a request, before any of its body is read.
//!
//! It leaves the [`Principal`] and the [`View`] that the request names among its extensions.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::extract::{Query, Request, State};
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::Response;
use base64::Engine as _;
use base64::prelude::BASE64_STANDARD_NO_PAD;
use stoa_engine::access::{Principal, User};
use stoa_engine::catalog::{CatalogError, DEFAULT_VIEW, View};

use crate::api::{ApiError, registry};
use crate::connections::Peer;
use crate::{FLIGHT_PATH, Server, pages};

/// What the default view's admins may ask of another view.
const OUTSIDERS_ROUTES: [&str; 7] = [
    "/api/v1/users",
    "/api/v1/views",
    "/api/v1/mirrors",
    "/api/v1/quotas",
    "/api/v1/login",
    "/api/v1/logout",
    "/metrics",
];

/// Marks a request that may create the first admin of a server that has none.
#[derive(Clone, Copy, Debug)]
pub(crate) struct FirstAdmin;

/// How a user proved who they are.
#[derive(Clone)]
pub(crate) struct Proof {
    /// As they were then.
    pub(crate) user: Arc<User>,
    /// If it was not by password. A token buys nothing that would outlast it.
    pub(crate) token: Option<String>,
}

pub(crate) enum Credentials {
    Password { user: String, password: Vec<u8> },
    Token(String),
}

impl Credentials {
    pub(crate) fn of(headers: &HeaderMap) -> Option<Credentials> {
        let (scheme, text) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
        if !scheme.eq_ignore_ascii_case("basic") {
            return Some(Credentials::Token(text.trim().to_owned()));
        }
        // Go's Flight client leaves the padding out.
        let pair =
            BASE64_STANDARD_NO_PAD.decode(text.trim().trim_end_matches('=')).unwrap_or_default();
        let mut parts = pair.splitn(2, |byte| *byte == b':');
        let user = String::from_utf8_lossy(parts.next()?).into_owned();
        Some(Credentials::Password { user, password: parts.next().unwrap_or_default().to_vec() })
    }

    async fn user_in(&self, server: &Server, view: &View) -> Option<Arc<User>> {
        match self {
            Credentials::Password { user, password } => {
                server.engine.user_with_password(view, user, password).await
            }
            Credentials::Token(token) => server.engine.user_with_token(view, token),
        }
    }
}

pub(crate) async fn identify(
    State(server): State<Server>,
    mut request: Request,
    next: Next,
) -> Response {
    let is_flight = request.uri().path().starts_with(FLIGHT_PATH);
    let credentials = Credentials::of(request.headers());
    match admit(&server, &mut request, credentials.as_ref()).await {
        Err(error) => error.into_response_to(request.uri()),
        Ok(user) => {
            let by_password = matches!(credentials, Some(Credentials::Password { .. }));
            let token = match credentials {
                Some(Credentials::Token(token)) => Some(token),
                _ => None,
            };
            if let Some(user) = user.clone() {
                request.extensions_mut().insert(Proof { user, token });
            }
            let mut response = next.run(request).await;
            // Flight's clients send a password once, and expect a token for it.
            if is_flight && by_password {
                let token =
                    user.map_or_else(|| "none".into(), |user| server.engine.token_for(&user));
                let value =
                    HeaderValue::try_from(format!("Bearer {token}")).expect("a token is ASCII");
                response.headers_mut().insert(header::AUTHORIZATION, value);
            }
            response
        }
    }
}

fn view_name(request: &Request) -> Result<String, ApiError> {
    if let Some(name) = registry::view_in(request.uri().path()) {
        return Ok(name.to_owned());
    }
    if let Some(name) = crate::iceberg::view_in(request.uri()) {
        return Ok(name);
    }
    let Query(mut options) = Query::<BTreeMap<String, String>>::try_from_uri(request.uri())
        .map_err(|fault| ApiError::invalid(fault.body_text()))?;
    let view = options.remove("view");
    // Only a load has others, and it checks them.
    if let Some(unknown) =
        options.keys().next().filter(|_| !request.uri().path().ends_with("/load"))
    {
        return Err(ApiError::invalid(format!("unknown field `{unknown}`, expected `view`")));
    }
    let in_header = request
        .headers()
        .get("view")
        .map(|name| String::from_utf8_lossy(name.as_bytes()).into_owned());
    Ok(view.or(in_header).unwrap_or_else(|| DEFAULT_VIEW.into()))
}

/// The user, and the view that has it. `view` is the default one if `name` names none.
async fn find_user<'a>(
    server: &Server,
    credentials: &Credentials,
    name: &str,
    view: &'a Arc<View>,
    default: &'a Arc<View>,
) -> Option<(&'a Arc<View>, Arc<User>)> {
    let mut found = credentials.user_in(server, view).await.map(|user| (view, user));
    // The default view's admins give other views their first users.
    if found.is_none() && name != DEFAULT_VIEW {
        found = credentials.user_in(server, default).await.map(|user| (default, user));
    }
    found.filter(|(home, user)| home.name == name || user.admin)
}

fn admit_first_admin(server: &Server, request: &mut Request, peer: &Peer) -> Result<(), ApiError> {
    let creates_user = request.method() == Method::POST && request.uri().path() == "/api/v1/users";
    if !creates_user || !peer.address.ip().to_canonical().is_loopback() {
        return Err(ApiError::unauthenticated(
            "there is no admin yet; run `stoa user create NAME --admin` on the server's machine",
        ));
    }
    pages::check_host(server, request)?;
    request.extensions_mut().insert(FirstAdmin);
    Ok(())
}

async fn admit(
    server: &Server,
    request: &mut Request,
    credentials: Option<&Credentials>,
) -> Result<Option<Arc<User>>, ApiError> {
    let peer = request.extensions().get::<Peer>().expect("every connection adds it").clone();
    let (catalog, login_required) = (server.engine.catalog(), server.access.login_required);
    let (name, default) = (view_name(request)?, catalog.view_named(DEFAULT_VIEW)?);
    // A stranger does not learn which views there are.
    let (view, exists) = catalog.view_named(&name).map_or((default, false), |view| (view, true));
    let anonymous = |view: &View| Principal::anonymous(view.id, peer.address.ip(), login_required);

    let found = match credentials {
        Some(credentials) => find_user(server, credentials, &name, view, default).await,
        None => None,
    };
    let has_users = view.users().next().is_some();
    if credentials.is_none() && login_required && name == DEFAULT_VIEW && !view.has_admin() {
        admit_first_admin(server, request, &peer)?;
    } else if found.is_none() && credentials.is_some() && (login_required || has_users) {
        server.traffic().failed_logins += 1;
        tracing::warn!(peer = %peer.address, view = view.name, "a login failed");
        return Err(ApiError::unauthenticated(
            "the user name or the password is wrong, or the token has expired or was logged out",
        ));
    } else if found.is_none() && login_required {
        return Err(ApiError::unauthenticated(
            "this server needs a login; give a user and a password",
        ));
    }
    if !exists {
        return Err(CatalogError::UnknownView(name).into());
    }
    let is_for_outsiders =
        OUTSIDERS_ROUTES.iter().any(|route| request.uri().path().starts_with(route));
    if found.as_ref().is_some_and(|(home, _)| home.id != view.id) && !is_for_outsiders {
        let advice = format!(
            "log in as a user of view {name:?}; `stoa --view {name} user create NAME --admin` makes one"
        );
        return Err(ApiError::new(StatusCode::FORBIDDEN, advice));
    }
    peer.welcome();
    let principal = found
        .as_ref()
        .map_or_else(|| anonymous(view), |(home, user)| anonymous(home).as_user(user));
    request.extensions_mut().insert(principal);
    request.extensions_mut().insert(view.clone());
    Ok(found.map(|(_, user)| user))
}

impl ApiError {
    fn unauthenticated(message: &str) -> ApiError {
        ApiError::new(StatusCode::UNAUTHORIZED, message)
    }
}
