//! Loads a file into a table.

use std::io;
use std::time::Duration;

use axum::Json;
use axum::extract::{Query, Request};
use axum::http::header;
use futures::StreamExt;
use serde::{Deserialize, Serialize};
use stoa_engine::catalog::TableName;
use stoa_sql::LoadOptions;
use utoipa::{IntoParams, ToSchema};

use super::error::{Answer, ApiError};
use super::request::Scope;

/// A load holds a worker, so its file must keep coming.
const SILENCE: Duration = Duration::from_secs(60);

/// What is not given is found out from the file.
#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct Options {
    #[param(ignore)]
    #[serde(rename = "view")]
    _view: Option<String>,
    /// `csv`, `json` or `parquet`
    format: Option<String>,
    /// Such as `windows-1252`
    encoding: Option<String>,
    /// One character, or `tab`
    delimiter: Option<String>,
    /// Whether the first row has the columns' names
    header: Option<bool>,
    /// Lines before that row
    skip: Option<u64>,
    /// Rows at the end that are no data
    skip_last: Option<u16>,
    /// `.` or `,`
    decimal_mark: Option<String>,
    /// `dmy` or `mdy`
    date_order: Option<String>,
    /// What stands for null
    null: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub(super) struct Loaded {
    table: String,
    rows: u64,
    /// What a person should know of how the file was read.
    notes: Vec<String>,
}

/// Add all the rows of a CSV, JSON Lines or Parquet file to a table, or none. A table that is missing is made
#[utoipa::path(post, path = "/tables/{schema}/{name}/load", params(Options), request_body(content_type = "application/octet-stream"), responses((status = 200, body = Loaded)))]
pub(super) async fn load_table(scope: Scope, request: Request) -> Answer<Loaded> {
    let Query(given) = Query::<Options>::try_from_uri(request.uri())
        .map_err(|fault| ApiError::invalid(fault.body_text()))?;
    if request
        .headers()
        .get(header::CONTENT_TYPE)
        .is_some_and(|kind| kind.as_bytes().starts_with(b"multipart/"))
    {
        return Err(ApiError::invalid("the body is the file itself, not a form"));
    }
    let mut options = LoadOptions::default();
    (options.format, options.encoding, options.delimiter) =
        (given.format, given.encoding, given.delimiter);
    (options.header, options.skip, options.skip_last) = (given.header, given.skip, given.skip_last);
    (options.decimal_mark, options.date_order, options.null) =
        (given.decimal_mark, given.date_order, given.null);
    let file =
        futures::stream::unfold(request.into_body().into_data_stream(), async |mut pieces| {
            let piece = tokio::time::timeout(SILENCE, pieces.next())
                .await
                .map_err(|_| io::Error::other("nothing came for a minute"));
            Some((piece.transpose()?.and_then(|piece| piece.map_err(io::Error::other)), pieces))
        });
    let table = TableName::new(&scope.path["schema"], &scope.name);
    let loaded = scope.server.sql.load(&scope.principal, table.clone(), options, file).await?;
    Ok(Json(Loaded { table: table.to_string(), rows: loaded.rows, notes: loaded.notes }))
}
