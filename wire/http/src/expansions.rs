//! A topic's expansion.

use axum::Json;
use serde::Deserialize;
use serde_json::{Value, json};
use stoa_engine::catalog::{Declared, ExpansionRequest};

use crate::error::{Answer, ApiError};
use crate::request::{Body, Scope};

const DEFAULT_DELIMITER: &str = "__";

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Create {
    /// As SQL spells it.
    into: String,
    columns: Option<String>,
    infer: bool,
    flatten: bool,
    delimiter: Option<String>,
    copy_source: bool,
    backfill: bool,
    /// Answers with the columns, and creates nothing.
    dry_run: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Change {
    add_columns: Option<String>,
    #[serde(default)]
    drop_columns: Vec<String>,
}

pub(crate) async fn show(scope: Scope) -> Answer {
    let catalog = scope.engine.catalog();
    let (rule, target) = catalog.expansion(scope.view.id, &scope.name)?;
    let columns = target.columns().iter().filter_map(|column| {
        let mapping = rule.mappings.iter().find(|mapping| mapping.column == column.id)?;
        Some(json!({ "name": column.name, "type": column.kind.to_string(), "field": mapping.path.join(".") }))
    });
    Ok(Json(json!({
        "topic": scope.name,
        "into": target.name.to_string(),
        "columns": columns.collect::<Value>(),
        "delimiter": rule.delimiter,
        "copy_source": rule.copy_source,
        "backfill": rule.backfill,
        "backfill_remaining": scope.engine.status(&scope.table()?).await?.backfill_remaining,
    })))
}

pub(crate) async fn create(scope: Scope, Body(body): Body<Create>) -> Answer {
    let columns = match (&body.columns, body.infer) {
        (Some(columns), false) => stoa_sql::parse_columns(columns)?,
        (None, true) => scope.engine.infer_columns(&scope.table()?).await?,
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
    let proposal = columns.iter().map(Declared::to_string).collect::<Vec<_>>().join(", ");
    let request = ExpansionRequest {
        into: stoa_sql::parse_table_name(&body.into)?,
        columns,
        delimiter: body.flatten.then(|| body.delimiter.unwrap_or_else(|| DEFAULT_DELIMITER.into())),
        copy_source: body.copy_source,
        backfill: body.backfill,
    };
    let (view, topic) = (scope.view.id, scope.name.clone());
    if body.dry_run {
        scope
            .engine
            .rehearse(|catalog, clock| catalog.create_expansion(view, &topic, &request, clock))?;
        return Ok(Json(json!({ "proposed_columns": proposal })));
    }
    scope
        .engine
        .change_catalog(move |catalog, clock| {
            catalog.create_expansion(view, &topic, &request, clock)
        })
        .await?;
    show(scope).await
}

/// Columns are dropped first, so one request can give a column another type.
pub(crate) async fn change(scope: Scope, Body(body): Body<Change>) -> Answer {
    let (view, topic) = (scope.view.id, scope.name.clone());
    let added = body.add_columns.as_deref().map(stoa_sql::parse_columns).transpose()?;
    let changed = scope.engine.change_catalog(move |catalog, _| {
        catalog.drop_expansion_columns(view, &topic, &body.drop_columns)?;
        added.map_or(Ok(()), |added| catalog.add_expansion_columns(view, &topic, &added))
    });
    changed.await?;
    show(scope).await
}

pub(crate) async fn delete(scope: Scope) -> Answer {
    let (view, topic) = (scope.view.id, scope.name.clone());
    scope.engine.change_catalog(move |catalog, _| catalog.drop_expansion(view, &topic)).await?;
    Ok(Json(json!({ "deleted": scope.name })))
}
