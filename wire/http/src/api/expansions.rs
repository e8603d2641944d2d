//! A topic's expansion.

use std::sync::Arc;

use axum::Json;
use serde::{Deserialize, Serialize};
use stoa_engine::access::Operation;
use stoa_engine::catalog::{Catalog, CatalogError, Declared, Expansion, ExpansionRequest, Table};
use stoa_engine::expansion::{
    ColumnChoice, EventPart, ExpandedColumn, ExpansionOptions, Keying, Sampled,
};
use utoipa::ToSchema;

use super::Deleted;
use super::error::{Answer, ApiError};
use super::expansion_columns::{Chosen, Reading};
use super::expansion_preview::{Preview, preview};
use super::request::{Body, Scope};

const DEFAULT_DELIMITER: &str = "__";

#[derive(Default, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct NewExpansion {
    /// The table, as SQL spells it.
    into: String,
    #[serde(flatten)]
    reading: Reading,
    flatten: bool,
    delimiter: Option<String>,
    copy_source: bool,
    backfill: bool,
    /// Answers with the columns, and creates nothing.
    dry_run: bool,
    /// Has a dry run also answer with the rows of some recent events.
    preview: bool,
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
    columns: Vec<ColumnDetails>,
    delimiter: Option<String>,
    copy_source: bool,
    backfill: bool,
    backfill_remaining: u64,
    /// The rows that have an `_error`. Null while a backfill or a rebuild runs, and for who may not read the table.
    errors: Option<u64>,
    registry: bool,
    subject: String,
    message: Option<String>,
    unframed: bool,
    evolve: bool,
    explode: bool,
    strict: bool,
    connect: bool,
    upsert: bool,
    debezium: bool,
    /// Tells it from the topic's earlier and later expansions. A rebuild brings its own.
    version: u64,
    rebuild: Option<RebuildDetails>,
    /// What a person should know of the change that this answers.
    notes: Vec<String>,
}

#[derive(Serialize, ToSchema)]
struct RebuildDetails {
    version: u64,
    columns: Vec<ColumnDetails>,
    /// Those still to be expanded again, and the old table's rows still to be gone through.
    events_remaining: u64,
    rows_remaining: u64,
}

#[derive(Serialize, ToSchema)]
struct ColumnDetails {
    name: String,
    r#type: String,
    /// Its path in the event.
    field: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    unit: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    #[schema(required = false)]
    not_null: bool,
}

#[derive(Serialize, ToSchema)]
#[serde(untagged)]
pub(super) enum Outcome {
    Created(Box<ExpansionDetails>),
    DryRun {
        proposed_columns: String,
        notes: Vec<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        preview: Option<Preview>,
    },
}

#[derive(Default, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct NewRebuild {
    #[serde(flatten)]
    reading: Reading,
}

fn describe_columns((rule, target): (&Expansion, &Arc<Table>)) -> Vec<ColumnDetails> {
    let describe = |ExpandedColumn { declared, path, unit, is_required, .. }| ColumnDetails {
        field: match path {
            Some(path) if path.part == EventPart::Value => path.names.join("."),
            path => path.map_or_else(|| declared.name.clone(), |path| path.to_string()),
        },
        r#type: declared.kind.to_string(),
        name: declared.name,
        unit: unit.map(|unit| unit.to_string()),
        not_null: is_required,
    };
    target.expanded_columns(rule).into_iter().map(describe).collect()
}

async fn describe(mut scope: Scope, notes: Vec<String>) -> Result<ExpansionDetails, ApiError> {
    // It also answers a change.
    scope.refresh();
    scope.table(Operation::Read)?;
    let (engine, catalog) = (scope.engine(), scope.engine().catalog());
    let (topic, (rule, target)) = (
        catalog.view(scope.view().id)?.topic(&scope.name)?,
        catalog.expansion(scope.view().id, &scope.name)?,
    );
    let backfill_remaining = engine.backfill_remaining(topic).await?;
    let (mut rebuild, mut errors) = (None, None);
    if let Some(new) = catalog.expansions_of(topic).nth(1) {
        let progress = engine.rebuild_progress(topic).await?.unwrap_or_default();
        let (events_remaining, rows_remaining) = (progress.events_left, progress.rows_left);
        rebuild = Some(RebuildDetails {
            version: new.0.created.0,
            columns: describe_columns(new),
            events_remaining,
            rows_remaining,
        });
    } else if backfill_remaining == 0 {
        errors = engine.count_errors_as(&scope.principal, target).await.ok().transpose()?;
    }
    let options = &target.filling().options;
    Ok(ExpansionDetails {
        topic: scope.name.clone(),
        into: target.name.to_string(),
        columns: describe_columns((rule, target)),
        delimiter: rule.delimiter.clone(),
        copy_source: rule.copy_source,
        backfill: rule.backfill,
        backfill_remaining,
        errors,
        registry: options.follows_registry,
        subject: options.subject_for(&scope.name),
        message: options.message.clone(),
        unframed: options.is_unframed,
        evolve: options.evolves,
        explode: options.explodes,
        strict: options.is_strict,
        connect: options.unwraps_connect && !options.is_debezium(),
        upsert: options.keying == Some(Keying::Upsert),
        debezium: options.is_debezium(),
        version: rule.created.0,
        rebuild,
        notes,
    })
}

/// Describe a topic's expansion
#[utoipa::path(get, path = "/topics/{name}/expansion", responses((status = 200, body = ExpansionDetails)))]
pub(super) async fn show_expansion(scope: Scope) -> Answer<ExpansionDetails> {
    describe(scope, Vec::new()).await.map(Json)
}

/// Expand a topic's events into a table
#[utoipa::path(post, path = "/topics/{name}/expansion", request_body = NewExpansion, responses((status = 200, body = Outcome)))]
pub(super) async fn create_expansion(
    scope: Scope,
    Body(body): Body<NewExpansion>,
) -> Answer<Outcome> {
    let into = stoa_sql::parse_table_name(&body.into)?;
    scope.rights().check_expansion(&scope.name, &into)?;
    if body.preview && !body.dry_run {
        return Err(ApiError::invalid("a preview needs dry_run"));
    }
    if body.delimiter.is_some() && !body.flatten {
        return Err(ApiError::invalid("a delimiter needs flatten"));
    }
    let sampled = if body.backfill { Sampled::All } else { Sampled::Recent };
    let Chosen { columns, options, mut notes, objection } =
        body.reading.or_inferred().choose(&scope, ExpansionOptions::default(), sampled).await?;
    let columns =
        columns.ok_or_else(|| ApiError::invalid("give either columns or infer or registry"))?;
    let request = ExpansionRequest {
        into,
        columns: Vec::new(),
        delimiter: body.flatten.then(|| body.delimiter.unwrap_or_else(|| DEFAULT_DELIMITER.into())),
        copy_source: body.copy_source,
        backfill: body.backfill,
    };
    if body.dry_run {
        let engine = scope.engine().clone();
        let rehearsing =
            move || (rehearse(&scope, &request, (&columns, &options), &mut notes), scope, notes);
        let (rehearsed, scope, notes) = engine.offload(rehearsing).await;
        let (proposed_columns, catalog) = rehearsed?;
        let preview = if body.preview { Some(preview(&scope, catalog).await?) } else { None };
        return Ok(Json(Outcome::DryRun { proposed_columns, notes, preview }));
    }
    objection.map_or(Ok(()), Err)?;
    let partitions = scope.engine().status(&scope.table(Operation::Read)?).await?.partitions;
    if !body.backfill && partitions.iter().any(|(_, bounds)| bounds.start < bounds.high_watermark) {
        notes.push(format!(
            "The table has only new events; `stoa expansion rebuild {}` adds the earlier ones",
            scope.name
        ));
    }
    let creating = scope.change(move |catalog, view, topic, clock| {
        catalog.create_expansion_with(view, topic, &request, (&columns, &options), clock)
    });
    notes.extend(creating.await?);
    Ok(Json(Outcome::Created(describe(scope, notes).await?.into())))
}

/// Returns the columns, and the catalog as it would be. It may have to parse a schema, and so blocks.
fn rehearse(
    scope: &Scope,
    request: &ExpansionRequest,
    (columns, options): (&ColumnChoice, &ExpansionOptions),
    notes: &mut Vec<String>,
) -> Result<(String, Catalog), CatalogError> {
    scope.engine().rehearse_as(&scope.principal, |catalog, clock| {
        let changes = catalog.create_expansion_with(
            scope.view().id,
            &scope.name,
            request,
            (columns, options),
            clock,
        )?;
        let (rule, target) = catalog.expansion(scope.view().id, &scope.name)?;
        let proposed: Vec<_> = match columns {
            ColumnChoice::Given(given) => given.iter().map(ExpandedColumn::to_string).collect(),
            ColumnChoice::Inferred(fields) if changes.is_empty() => {
                fields.iter().map(Declared::to_string).collect()
            }
            _ => target.expanded_columns(rule).iter().map(ExpandedColumn::to_string).collect(),
        };
        notes.extend(changes);
        Ok((proposed.join(", "), Catalog::clone(catalog)))
    })
}

/// Expand a topic again beside its table, and swap the two when that has caught up
///
/// It answers at once. A rebuild that is under way is given up.
#[utoipa::path(post, path = "/topics/{name}/expansion/rebuild", request_body = NewRebuild, responses((status = 200, body = ExpansionDetails)))]
pub(super) async fn rebuild_expansion(
    scope: Scope,
    Body(body): Body<NewRebuild>,
) -> Answer<ExpansionDetails> {
    scope.table(Operation::Alter)?;
    let so_far = scope
        .engine()
        .catalog()
        .expansion(scope.view().id, &scope.name)?
        .1
        .filling()
        .options
        .clone();
    let Chosen { columns, options, mut notes, objection } =
        body.reading.choose(&scope, so_far, Sampled::All).await?;
    objection.map_or(Ok(()), Err)?;
    let beginning = scope.change(move |catalog, view, topic, clock| {
        catalog.begin_rebuild(view, topic, (columns.as_ref(), &options), clock)
    });
    notes.extend(beginning.await?);
    describe(scope, notes).await.map(Json)
}

/// Give up a rebuild. The table stays as it is
#[utoipa::path(delete, path = "/topics/{name}/expansion/rebuild", responses((status = 200, body = ExpansionDetails)))]
pub(super) async fn cancel_rebuild(scope: Scope) -> Answer<ExpansionDetails> {
    scope.change(|catalog, view, topic, _| catalog.cancel_rebuild(view, topic)).await?;
    describe(scope, Vec::new()).await.map(Json)
}

/// Add and drop an expansion's columns
///
/// Columns are dropped first, so one request can give a column another type.
#[utoipa::path(patch, path = "/topics/{name}/expansion", request_body = ExpansionChange, responses((status = 200, body = ExpansionDetails)))]
pub(super) async fn change_expansion(
    scope: Scope,
    Body(body): Body<ExpansionChange>,
) -> Answer<ExpansionDetails> {
    let added = body.add_columns.as_deref().map(stoa_sql::parse_expanded_columns).transpose()?;
    let note = format!(
        "Older rows are null in the new columns; `stoa expansion rebuild {}` fills them",
        scope.name
    );
    let notes = Vec::from_iter(added.is_some().then_some(note));
    let changed = scope.change(move |catalog, view, topic, _| {
        catalog.drop_expansion_columns(view, topic, &body.drop_columns)?;
        added.map_or(Ok(()), |added| catalog.add_expanded_columns(view, topic, &added))
    });
    changed.await?;
    describe(scope, notes).await.map(Json)
}

/// Stop expanding a topic. The table keeps its rows
#[utoipa::path(delete, path = "/topics/{name}/expansion", responses((status = 200, body = Deleted)))]
pub(super) async fn drop_expansion(scope: Scope) -> Answer<Deleted> {
    scope.change(|catalog, view, topic, _| catalog.drop_expansion(view, topic)).await?;
    Ok(Json(Deleted { deleted: scope.name }))
}
