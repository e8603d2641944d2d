//! A topic's expansion.

use axum::Json;
use serde::{Deserialize, Serialize};
use stoa_engine::access::Operation;
use stoa_engine::catalog::{Declared, ExpansionRequest};
use utoipa::ToSchema;

use super::Deleted;
use super::error::{Answer, ApiError};
use super::request::{Body, Scope};

const DEFAULT_DELIMITER: &str = "__";

#[derive(Default, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct NewExpansion {
    /// The table, as SQL spells it.
    into: String,
    /// Such as `id BIGINT, at TIMESTAMP`. Give this or `infer`.
    columns: Option<String>,
    infer: bool,
    flatten: bool,
    delimiter: Option<String>,
    copy_source: bool,
    backfill: bool,
    /// Answers with the columns, and creates nothing.
    dry_run: bool,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ExpansionChange {
    add_columns: Option<String>,
    #[serde(default)]
    drop_columns: Vec<String>,
}

#[derive(Serialize, ToSchema)]
pub(super) struct ExpansionDetails {
    topic: String,
    into: String,
    columns: Vec<ExpandedColumn>,
    delimiter: Option<String>,
    copy_source: bool,
    backfill: bool,
    backfill_remaining: u64,
}

#[derive(Serialize, ToSchema)]
struct ExpandedColumn {
    name: String,
    r#type: String,
    /// Its path in the JSON.
    field: String,
}

#[derive(Serialize, ToSchema)]
#[serde(untagged)]
pub(super) enum Outcome {
    Created(ExpansionDetails),
    DryRun { proposed_columns: String },
}

/// Describe a topic's expansion
#[utoipa::path(get, path = "/topics/{name}/expansion", responses((status = 200, body = ExpansionDetails)))]
pub(super) async fn show_expansion(mut scope: Scope) -> Answer<ExpansionDetails> {
    // It also answers a change.
    scope.refresh();
    let (topic, catalog) = (scope.table(Operation::Read)?, scope.engine().catalog());
    let (rule, target) = catalog.expansion(scope.view().id, &scope.name)?;
    let columns = target.columns().iter().filter_map(|column| {
        let mapping = rule.mappings.iter().find(|mapping| mapping.column == column.id)?;
        Some(ExpandedColumn {
            name: column.name.clone(),
            r#type: column.kind.to_string(),
            field: mapping.path.join("."),
        })
    });
    Ok(Json(ExpansionDetails {
        topic: scope.name.clone(),
        into: target.name.to_string(),
        columns: columns.collect(),
        delimiter: rule.delimiter.clone(),
        copy_source: rule.copy_source,
        backfill: rule.backfill,
        backfill_remaining: scope.engine().status(&topic).await?.backfill_remaining,
    }))
}

/// Expand a topic's JSON values into a table
#[utoipa::path(post, path = "/topics/{name}/expansion", request_body = NewExpansion, responses((status = 200, body = Outcome)))]
pub(super) async fn create_expansion(
    scope: Scope,
    Body(body): Body<NewExpansion>,
) -> Answer<Outcome> {
    let into = stoa_sql::parse_table_name(&body.into)?;
    scope.rights().check_expansion(&scope.name, &into)?;
    let columns = match (&body.columns, body.infer) {
        (Some(columns), false) => stoa_sql::parse_columns(columns)?,
        (None, true) => {
            scope
                .engine()
                .infer_columns_as(&scope.principal, &scope.table(Operation::Read)?)
                .await??
        }
        _ => return Err(ApiError::invalid("give either columns or infer")),
    };
    if columns.is_empty() {
        return Err(ApiError::invalid(
            "none of the topic's recent events is a JSON object with fields; produce some, or give the columns",
        ));
    }
    if body.delimiter.is_some() && !body.flatten {
        return Err(ApiError::invalid("a delimiter needs flatten"));
    }
    let proposed_columns = columns.iter().map(Declared::to_string).collect::<Vec<_>>().join(", ");
    let request = ExpansionRequest {
        into,
        columns,
        delimiter: body.flatten.then(|| body.delimiter.unwrap_or_else(|| DEFAULT_DELIMITER.into())),
        copy_source: body.copy_source,
        backfill: body.backfill,
    };
    if body.dry_run {
        scope.engine().rehearse_as(&scope.principal, |catalog, clock| {
            catalog.create_expansion(scope.view().id, &scope.name, &request, clock)
        })?;
        return Ok(Json(Outcome::DryRun { proposed_columns }));
    }
    scope
        .change(move |catalog, view, topic, clock| {
            catalog.create_expansion(view, topic, &request, clock)
        })
        .await?;
    Ok(Json(Outcome::Created(show_expansion(scope).await?.0)))
}

/// Add and drop an expansion's columns
///
/// Columns are dropped first, so one request can give a column another type.
#[utoipa::path(patch, path = "/topics/{name}/expansion", request_body = ExpansionChange, responses((status = 200, body = ExpansionDetails)))]
pub(super) async fn change_expansion(
    scope: Scope,
    Body(body): Body<ExpansionChange>,
) -> Answer<ExpansionDetails> {
    let added = body.add_columns.as_deref().map(stoa_sql::parse_columns).transpose()?;
    let changed = scope.change(move |catalog, view, topic, _| {
        catalog.drop_expansion_columns(view, topic, &body.drop_columns)?;
        added.map_or(Ok(()), |added| catalog.add_expansion_columns(view, topic, &added))
    });
    changed.await?;
    show_expansion(scope).await
}

/// Stop expanding a topic. The table keeps its rows
#[utoipa::path(delete, path = "/topics/{name}/expansion", responses((status = 200, body = Deleted)))]
pub(super) async fn drop_expansion(scope: Scope) -> Answer<Deleted> {
    scope.change(|catalog, view, topic, _| catalog.drop_expansion(view, topic)).await?;
    Ok(Json(Deleted { deleted: scope.name }))
}
