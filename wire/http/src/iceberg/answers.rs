//! Which view a request to the catalog is for, and the errors that Iceberg's clients expect.

use std::collections::BTreeMap;

use axum::Json;
use axum::extract::{Query, Request};
use axum::http::{StatusCode, Uri, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use serde_json::json;
use stoa_engine::catalog::DEFAULT_VIEW;

use crate::api::ApiError;

pub(super) const TOKENS_PATH: &str = "/iceberg/v1/oauth/tokens";
/// Before a view's name in a path, so that no view is taken for a part of the API.
pub(super) const VIEW_PREFIX: &str = "view-";

/// The view whose catalog a request is for, if it is for one.
pub(crate) fn view_in(uri: &Uri) -> Option<String> {
    let rest = uri.path().strip_prefix("/iceberg/")?;
    let in_path = rest.split('/').nth(1).and_then(|prefix| prefix.strip_prefix(VIEW_PREFIX));
    let in_query =
        || Query::<BTreeMap<String, String>>::try_from_uri(uri).ok()?.0.remove("warehouse");
    let view = in_path.map(str::to_owned).or_else(in_query).filter(|name| !name.is_empty());
    Some(view.unwrap_or_else(|| DEFAULT_VIEW.into()))
}

/// It stands outside the login and the fallbacks, so that their refusals get this form too.
pub(crate) async fn in_its_own_terms(mut request: Request, next: Next) -> Response {
    let path = request.uri().path().to_owned();
    if !path.starts_with("/iceberg/") {
        return next.run(request).await;
    }
    // PyIceberg sends this when it has no login.
    if request.headers().get(header::AUTHORIZATION).is_some_and(|login| login == "Bearer None") {
        request.headers_mut().remove(header::AUTHORIZATION);
    }
    let mut response = if request.method().is_safe() || path == TOKENS_PATH {
        next.run(request).await
    } else {
        let advice = "this Iceberg catalog is read-only; write through Stoa's Kafka or SQL ports";
        ApiError::new(StatusCode::FORBIDDEN, advice).into_response()
    };
    let Some(error) = response.extensions_mut().remove::<ApiError>() else { return response };
    let (status, message) = (response.status(), error.message());
    let kind = match status {
        StatusCode::BAD_REQUEST => "BadRequestException",
        StatusCode::UNAUTHORIZED => "NotAuthorizedException",
        StatusCode::FORBIDDEN => "ForbiddenException",
        StatusCode::NOT_FOUND if path.contains("/tables/") => "NoSuchTableException",
        StatusCode::NOT_FOUND if path.contains("/namespaces") => "NoSuchNamespaceException",
        StatusCode::NOT_FOUND => "NoSuchWarehouseException",
        StatusCode::SERVICE_UNAVAILABLE => "ServiceUnavailableException",
        _ => "RESTException",
    };
    let body = match (&*path, status) {
        (TOKENS_PATH, StatusCode::UNAUTHORIZED) => {
            json!({ "error": "invalid_client", "error_description": message })
        }
        (TOKENS_PATH, _) => json!({ "error": "invalid_request", "error_description": message }),
        _ => json!({ "error": { "message": message, "type": kind, "code": status.as_u16() } }),
    };
    *response.body_mut() = Json(body).into_response().into_body();
    response.headers_mut().remove(header::CONTENT_LENGTH);
    response
}
