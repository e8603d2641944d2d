//! Keeps other sites' pages from driving the server through a user's browser.
//!
//! Such a page has two ways. It can send a request across sites, and the browser then names it in
//! `Origin`. Or its owner can point their own domain at this server, and the browser then names that
//! domain in `Host`. The second gains nothing where a certificate or a login is needed.

use std::net::IpAddr;

use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderValue, StatusCode, Version, header};
use axum::middleware::Next;
use axum::response::Response;

use crate::Server;
use crate::api::ApiError;

/// Nobody can register a name under these.
const PRIVATE_SUFFIXES: [&str; 5] = [".localhost", ".local", ".internal", ".home.arpa", ".svc"];
/// The hash is that of the import map in the console's `index.html`.
const CONTENT_POLICY: &str = "default-src 'self'; script-src 'self' 'sha256-aAkMoojs6LEHIcMbpNwm1mp7thwmguc+W4TOT/XBNWk='; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

pub(crate) async fn refuse_other_sites(
    State(server): State<Server>,
    request: Request,
    next: Next,
) -> Result<Response, ApiError> {
    if let Some(origin) = request.headers().get(header::ORIGIN) {
        let site = origin.to_str().ok().and_then(|origin| origin.split_once("://")?.1.parse().ok());
        if site.is_none() || site != authority(&request) {
            return Err(ApiError::new(
                StatusCode::FORBIDDEN,
                "requests from other sites' pages are refused",
            ));
        }
    }
    if !server.access.login_required {
        check_host(&server, &request)?;
    }
    let mut response = next.run(request).await;
    for (name, value) in [
        (header::CONTENT_SECURITY_POLICY, CONTENT_POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-store"),
    ] {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    Ok(response)
}

pub(crate) fn authority(request: &Request) -> Option<Authority> {
    let in_header = || request.headers().get(header::HOST)?.to_str().ok()?.parse().ok();
    request.uri().authority().cloned().or_else(in_header)
}

/// For a request that needs no login.
pub(crate) fn check_host(server: &Server, request: &Request) -> Result<(), ApiError> {
    // No browser speaks HTTP/2 without TLS.
    if server.access.tls.is_some() || request.version() == Version::HTTP_2 {
        return Ok(());
    }
    let host = authority(request)
        .map(|authority| authority.host().to_ascii_lowercase())
        .unwrap_or_default();
    let host = host.trim_matches(['[', ']']);
    let is_ours = !host.contains('.')
        || host.parse::<IpAddr>().is_ok()
        || PRIVATE_SUFFIXES.iter().any(|suffix| host.ends_with(suffix))
        || server.access.hosts.iter().any(|known| known.eq_ignore_ascii_case(host));
    let advice = || format!("if {host:?} is a name of this server, give it with --http-host");
    is_ours.then_some(()).ok_or_else(|| ApiError::new(StatusCode::FORBIDDEN, advice()))
}
