//! Runs a statement and streams its rows, and lists and cancels the statements that are running.

use axum::Json;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use futures::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};
use stoa_sql::Session;
use utoipa::ToSchema;

use super::error::{Answer, ApiError};
use super::request::{Body, Scope};
use crate::session::TIME_ZONE;

/// The status waits for this much of the result, so that most failures get one of their own.
const HELD_BYTES: usize = 1 << 20;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Statement {
    query: String,
    #[serde(default)]
    format: Format,
    /// Such as `Europe/Paris`. The answer's `stoa-time-zone` header has the one for the next statement.
    time_zone: Option<String>,
}

#[derive(Clone, Copy, Default, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum Format {
    #[default]
    Json,
    Csv,
    Arrow,
    Parquet,
    /// CSV with bytes as text, in which no cell is a formula.
    Spreadsheet,
    /// A JSON array on each line: first the columns, and then each row with its values as text.
    Cells,
}

/// Run a SQL statement
#[utoipa::path(post, path = "/sql", request_body = Statement, responses((status = 200, content(("application/x-ndjson"), ("text/csv"), ("application/vnd.apache.arrow.stream"), ("application/vnd.apache.parquet")))))]
pub(super) async fn execute(
    scope: Scope,
    Body(body): Body<Statement>,
) -> Result<Response, ApiError> {
    let (content_type, format) = match body.format {
        Format::Json => ("application/x-ndjson", stoa_sql::Format::Json),
        Format::Csv => ("text/csv; charset=utf-8", stoa_sql::Format::Csv),
        Format::Arrow => ("application/vnd.apache.arrow.stream", stoa_sql::Format::Arrow),
        Format::Parquet => ("application/vnd.apache.parquet", stoa_sql::Format::Parquet),
        Format::Spreadsheet => ("text/csv; charset=utf-8", stoa_sql::Format::Spreadsheet),
        Format::Cells => ("application/x-ndjson", stoa_sql::Format::Cells),
    };
    let session = Session::new(body.time_zone.clone());
    let mut chunks =
        scope.server.sql.execute_in(&scope.principal, &session, &body.query, format).await?;
    if body.time_zone.is_none() && session.time_zone().is_some() {
        return Err(ApiError::invalid(
            "a request is a session of its own, so SET TIME ZONE would be forgotten. Send \"time_zone\" with each statement",
        ));
    }
    let mut held = Vec::new();
    while held.len() < HELD_BYTES
        && let Some(chunk) = chunks.try_next().await?
    {
        held.extend_from_slice(&chunk);
    }
    // A later failure breaks the response off, which no client takes for a whole result.
    let rest = chunks.inspect_err(
        |error| tracing::warn!(%error, "a query failed after part of its result was sent"),
    );
    let body = axum::body::Body::from_stream(stream::iter([Ok(held.into())]).chain(rest));
    let mut response = ([(header::CONTENT_TYPE, content_type)], body).into_response();
    response.headers_mut().extend(
        session.time_zone().and_then(|zone| Some((TIME_ZONE, HeaderValue::try_from(zone).ok()?))),
    );
    Ok(response)
}

#[derive(Serialize, ToSchema)]
pub(super) struct Query {
    id: u64,
    user: Option<String>,
    /// `running`, or `waiting` for its turn.
    state: &'static str,
    elapsed_ms: u64,
    memory_bytes: usize,
    spill_bytes: u64,
    /// Those that it has added to a table so far. Nobody sees them before it ends.
    written_rows: u64,
    /// Its first 4 KiB.
    query: String,
}

#[derive(Serialize, ToSchema)]
pub(super) struct Cancelled {
    cancelled: u64,
}

/// List this server's running statements: all of the view's for an admin, and otherwise one's own
#[utoipa::path(get, path = "/queries", responses((status = 200, body = Vec<Query>)))]
pub(super) async fn list_queries(scope: Scope) -> Json<Vec<Query>> {
    let all = scope.server.sql.queries(&scope.principal).into_iter().map(|query| Query {
        id: query.id,
        user: query.user,
        state: if query.is_waiting { "waiting" } else { "running" },
        elapsed_ms: query.elapsed.as_millis() as u64,
        memory_bytes: query.memory_bytes,
        spill_bytes: query.spill_bytes,
        written_rows: query.written_rows,
        query: query.text,
    });
    Json(all.collect())
}

/// Cancel a statement
#[utoipa::path(delete, path = "/queries/{name}", responses((status = 200, body = Cancelled)))]
pub(super) async fn cancel_query(scope: Scope) -> Answer<Cancelled> {
    let id = scope.name.parse().ok().filter(|id| scope.server.sql.cancel(&scope.principal, *id));
    let unknown = || {
        ApiError::new(
            StatusCode::NOT_FOUND,
            "no query of yours with that ID is running on this server",
        )
    };
    Ok(Json(Cancelled { cancelled: id.ok_or_else(unknown)? }))
}
