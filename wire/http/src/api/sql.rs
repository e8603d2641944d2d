//! Runs a statement, and streams its rows as JSON lines, CSV or Arrow.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray};
use arrow::datatypes::{DataType, Schema};
use arrow::error::ArrowError;
use arrow::ipc::writer::StreamWriter;
use arrow::json::writer::{EncoderOptions, LineDelimited, make_encoder};
use axum::http::header;
use axum::response::{IntoResponse, Response};
use futures::{StreamExt, TryStreamExt, stream};
use serde::Deserialize;
use stoa_sql::SqlError;
use utoipa::ToSchema;

use super::error::ApiError;
use super::floats::NamedFloats;
use super::request::{Body, Scope};

/// The status waits for this much of the result, so that most failures get one of their own.
const HELD_BYTES: usize = 1 << 20;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Statement {
    query: String,
    #[serde(default)]
    format: Format,
}

#[derive(Clone, Copy, Default, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum Format {
    #[default]
    Json,
    Csv,
    Arrow,
}

enum Encoder {
    Json,
    Csv { has_header: bool },
    Arrow(Box<StreamWriter<Vec<u8>>>),
}

/// Run a SQL statement
#[utoipa::path(post, path = "/sql", request_body = Statement, responses((status = 200, content(("application/x-ndjson"), ("text/csv"), ("application/vnd.apache.arrow.stream")))))]
pub(super) async fn execute(
    scope: Scope,
    Body(body): Body<Statement>,
) -> Result<Response, ApiError> {
    let results = scope.server.sql.execute(&scope.principal, &body.query).await?;
    let (content_type, mut encoder) = match body.format {
        Format::Json => ("application/x-ndjson", Encoder::Json),
        Format::Csv => ("text/csv; charset=utf-8", Encoder::Csv { has_header: false }),
        Format::Arrow => {
            let writer =
                StreamWriter::try_new(Vec::new(), &results.schema()).map_err(SqlError::from)?;
            ("application/vnd.apache.arrow.stream", Encoder::Arrow(Box::new(writer)))
        }
    };
    // An empty batch first, so that a result without rows still has its header.
    let batches = stream::iter([Ok(RecordBatch::new_empty(results.schema()))])
        .chain(results)
        .map_ok(Some)
        .chain(stream::iter([Ok(None)]));
    let mut chunks = batches.map(move |batch| Ok::<_, SqlError>(encoder.encode(batch?.as_ref())?));
    let mut held = Vec::new();
    while held.len() < HELD_BYTES
        && let Some(chunk) = chunks.try_next().await?
    {
        held.extend(chunk);
    }
    // A later failure breaks the response off, which no client takes for a whole result.
    let rest = chunks.inspect_err(
        |error| tracing::warn!(%error, "a query failed after part of its result was sent"),
    );
    Ok((
        [(header::CONTENT_TYPE, content_type)],
        axum::body::Body::from_stream(stream::iter([Ok(held)]).chain(rest)),
    )
        .into_response())
}

impl Encoder {
    /// `None` ends the result.
    fn encode(&mut self, batch: Option<&RecordBatch>) -> Result<Vec<u8>, ArrowError> {
        let mut bytes = Vec::new();
        match (self, batch) {
            (Encoder::Json, Some(batch)) => {
                arrow::json::WriterBuilder::new()
                    .with_explicit_nulls(true)
                    .with_encoder_factory(Arc::new(NamedFloats))
                    .build::<_, LineDelimited>(&mut bytes)
                    .write(batch)?;
            }
            (Encoder::Csv { has_header }, Some(batch)) => {
                arrow::csv::WriterBuilder::new()
                    .with_header(!std::mem::replace(has_header, true))
                    .build(&mut bytes)
                    .write(&flat(batch)?)?;
            }
            (Encoder::Arrow(writer), batch) => {
                match batch {
                    Some(batch) => writer.write(batch)?,
                    None => writer.finish()?,
                }
                bytes = std::mem::take(writer.get_mut());
            }
            (_, None) => {}
        }
        Ok(bytes)
    }
}

/// CSV has no lists or structs, so they become JSON text.
fn flat(batch: &RecordBatch) -> Result<RecordBatch, ArrowError> {
    let options = EncoderOptions::default()
        .with_explicit_nulls(true)
        .with_encoder_factory(Arc::new(NamedFloats));
    let columns = batch.schema_ref().fields().iter().zip(batch.columns()).map(|(field, column)| {
        if !field.data_type().is_nested() {
            return Ok((field.clone(), column.clone()));
        }
        let mut encoder = make_encoder(field, column, &options)?;
        let texts = (0..column.len()).map(|row| {
            let mut text = Vec::new();
            (!encoder.is_null(row)).then(|| encoder.encode(row, &mut text))?;
            String::from_utf8(text).ok()
        });
        Ok((
            Arc::new(field.as_ref().clone().with_data_type(DataType::Utf8)),
            Arc::new(texts.collect::<StringArray>()) as ArrayRef,
        ))
    });
    let (fields, columns): (Vec<_>, Vec<_>) = columns.collect::<Result<_, ArrowError>>()?;
    RecordBatch::try_new(Arc::new(Schema::new(fields)), columns)
}
