//! The content types and the errors that the registry's clients expect.

use axum::Json;
use axum::extract::Request;
use axum::http::{HeaderValue, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use serde_json::json;
use stoa_engine::catalog::DEFAULT_VIEW;

use crate::api::error::ApiError;

/// The first is for a client that names none of them.
const CONTENT_TYPES: [&str; 3] = [
    "application/vnd.schemaregistry.v1+json",
    "application/vnd.schemaregistry+json",
    "application/json",
];

/// The view whose registry a path is in, if it is in one.
pub(crate) fn view_in(path: &str) -> Option<&str> {
    match Vec::from_iter(path.splitn(5, '/'))[..] {
        ["", "registry", ..] => Some(DEFAULT_VIEW),
        ["", "views", name, "registry", ..] => Some(name),
        _ => None,
    }
}

/// It stands outside the login and the fallbacks, so that their refusals get this form too.
pub(crate) async fn in_its_own_terms(request: Request, next: Next) -> Response {
    if view_in(request.uri().path()).is_none() {
        return next.run(request).await;
    }
    let accepted = request
        .headers()
        .get(header::ACCEPT)
        .and_then(|types| types.to_str().ok())
        .unwrap_or_default();
    let content_type =
        CONTENT_TYPES.into_iter().find(|own| accepted.contains(own)).unwrap_or(CONTENT_TYPES[0]);
    let mut response = next.run(request).await;
    if let Some(error) = response.extensions_mut().remove::<ApiError>() {
        let body = Json(json!({ "error_code": error.registry_code(), "message": error.message() }));
        *response.body_mut() = body.into_response().into_body();
        response.headers_mut().remove(header::CONTENT_LENGTH);
    }
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}
