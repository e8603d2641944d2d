//! Topics, and what ordinary tables have in common with them.

use std::sync::Arc;

use axum::Json;
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use stoa_engine::access::Operation;
use stoa_engine::catalog::{Table, TopicSettings};
use stoa_engine::host::Remains;
use stoa_engine::metrics::TableMetrics;
use utoipa::ToSchema;

use super::Deleted;
use super::error::{Answer, Created};
use super::request::{Body, IgnoredBody, Scope};
use super::settings::{CurrentSettings, Settings};

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct NewTopic {
    name: String,
    partitions: Option<i32>,
    #[serde(default)]
    settings: Settings,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct TableChange {
    settings: Settings,
}

#[derive(Clone, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Growth {
    /// How many it is to have in all.
    partitions: i32,
}

/// The counts are those since the server started.
#[derive(Serialize, ToSchema)]
pub(super) struct TopicSummary {
    name: String,
    partitions: usize,
    expanded_into: Option<String>,
    written_events: u64,
    written_bytes: u64,
    fetched_bytes: u64,
    stored_bytes: u64,
}

#[derive(Serialize, ToSchema)]
pub(super) struct TableDetails {
    name: String,
    id: String,
    partitions: usize,
    offsets: Vec<PartitionOffsets>,
    #[serde(flatten)]
    settings: CurrentSettings,
    sealed_files: usize,
    sealed_bytes: u64,
    unsealed_bytes: u64,
    damage: Vec<String>,
    /// In a view that serves Iceberg: how many sealed files must be written again before it serves this table.
    #[serde(skip_serializing_if = "Option::is_none")]
    files_to_convert: Option<usize>,
    /// After maintenance: where deleted rows may still be, and until when.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(required = false)]
    notes: Vec<String>,
}

#[derive(Serialize, ToSchema)]
struct PartitionOffsets {
    partition: i32,
    shard: Option<u16>,
    start: i64,
    /// Where the oldest open transaction begins, or else the end. No event appears before it any more.
    stable_end: i64,
    /// The offset that the next event gets.
    end: i64,
}

fn summary(scope: &Scope, topic: &Table, metrics: TableMetrics) -> TopicSummary {
    let catalog = scope.engine().catalog();
    let target = topic.expansion.as_ref().and_then(|rule| catalog.table(rule.target));
    TopicSummary {
        name: topic.name.table.clone(),
        partitions: topic.partition_count(),
        expanded_into: target
            .filter(|table| scope.rights().sees(table))
            .map(|table| table.name.to_string()),
        written_events: metrics.written_rows,
        written_bytes: metrics.written_bytes,
        fetched_bytes: metrics.fetched_bytes,
        stored_bytes: metrics.sealed_bytes + metrics.unsealed_bytes,
    }
}

async fn details(scope: &Scope, table: &Arc<Table>) -> Answer<TableDetails> {
    let status = scope.engine().status(table).await?;
    let offsets = status.partitions.iter().map(|(partition, bounds)| PartitionOffsets {
        partition: partition.0,
        shard: table.shard_of(*partition).map(|shard| shard.0),
        start: bounds.start.0,
        stable_end: bounds.last_stable.0,
        end: bounds.high_watermark.0,
    });
    let files_to_convert = match scope.view().settings.iceberg {
        true => Some(scope.engine().count_unfit_files(table).await?),
        false => None,
    };
    let may_see = scope.rights().check_table(Operation::DescribeConfigs, &table.name).is_ok();
    let settings = table.settings.all().filter(|(setting, _)| {
        may_see && (table.is_topic() || TopicSettings::OF_TABLES.contains(&setting.name))
    });
    Ok(Json(TableDetails {
        name: table.name.table.clone(),
        id: table.id.to_string(),
        partitions: table.partition_count(),
        offsets: offsets.collect(),
        settings: settings.collect(),
        sealed_files: status.sealed_files,
        sealed_bytes: status.sealed_bytes,
        unsealed_bytes: status.unsealed_bytes,
        damage: status.damage,
        files_to_convert,
        notes: Vec::new(),
    }))
}

/// List the topics
#[utoipa::path(get, path = "/topics", responses((status = 200, body = Vec<TopicSummary>)))]
pub(super) async fn list_topics(scope: Scope) -> Answer<Vec<TopicSummary>> {
    let ((_, metrics), rights) = (scope.engine().metrics().await?, scope.rights());
    let topics = scope.view().topics().filter(|topic| rights.sees(topic));
    Ok(Json(
        topics
            .map(|topic| {
                summary(&scope, topic, metrics.get(&topic.id).copied().unwrap_or_default())
            })
            .collect(),
    ))
}

/// Create a topic
#[utoipa::path(post, path = "/topics", request_body = NewTopic, responses((status = 201, body = TopicSummary)))]
pub(super) async fn create_topic(
    scope: Scope,
    Body(body): Body<NewTopic>,
) -> Created<TopicSummary> {
    let NewTopic { name, partitions, settings } = body;

    let topic = scope
        .change(move |catalog, view, _, clock| {
            catalog.create_topic(view, &name, partitions, &settings.into(), clock)
        })
        .await?;
    Ok((StatusCode::CREATED, Json(summary(&scope, &topic, TableMetrics::default()))))
}

/// Describe a topic
#[utoipa::path(get, path = "/topics/{name}", responses((status = 200, body = TableDetails)))]
pub(super) async fn describe_topic(scope: Scope) -> Answer<TableDetails> {
    describe_table(scope).await
}

/// Change a topic's settings
#[utoipa::path(patch, path = "/topics/{name}", request_body = TableChange, responses((status = 200, body = TableDetails)))]
pub(super) async fn configure_topic(scope: Scope, body: Body<TableChange>) -> Answer<TableDetails> {
    configure_table(scope, body).await
}

/// Add partitions to a topic
#[utoipa::path(post, path = "/topics/{name}/grow", request_body = Growth, responses((status = 200, body = TableDetails)))]
pub(super) async fn grow_topic(mut scope: Scope, Body(body): Body<Growth>) -> Answer<TableDetails> {
    scope
        .change(move |catalog, view, name, _| catalog.grow_topic(view, name, body.partitions))
        .await?;
    scope.refresh();
    describe_table(scope).await
}

/// Delete a topic, and every group's offsets for it
#[utoipa::path(delete, path = "/topics/{name}", responses((status = 200, body = Deleted)))]
pub(super) async fn delete_topic(scope: Scope) -> Answer<Deleted> {
    let name = scope.table_name(Operation::Delete)?;
    scope.change(move |catalog, view, _, _| catalog.drop_table(view, &name)).await?;
    Ok(Json(Deleted { deleted: scope.name }))
}

/// Seal, expire and compact a topic and its expansion's table, and wait for that
#[utoipa::path(post, path = "/topics/{name}/maintain", responses((status = 200, body = TableDetails)))]
pub(super) async fn maintain_topic(scope: Scope, body: IgnoredBody) -> Answer<TableDetails> {
    maintain_table(scope, body).await
}

/// Describe an ordinary table
#[utoipa::path(get, path = "/tables/{schema}/{name}", responses((status = 200, body = TableDetails)))]
pub(super) async fn describe_table(scope: Scope) -> Answer<TableDetails> {
    details(&scope, &scope.table(Operation::Describe)?).await
}

/// Change an ordinary table's settings
#[utoipa::path(patch, path = "/tables/{schema}/{name}", request_body = TableChange, responses((status = 200, body = TableDetails)))]
pub(super) async fn configure_table(
    mut scope: Scope,
    Body(body): Body<TableChange>,
) -> Answer<TableDetails> {
    let name = scope.table_name(Operation::AlterConfigs)?;
    scope
        .change(move |catalog, view, _, _| {
            catalog.configure_table(view, &name, &body.settings.into())
        })
        .await?;
    scope.refresh();
    details(&scope, &scope.table(Operation::AlterConfigs)?).await
}

/// Seal and expire an ordinary table, erase its deleted rows, and wait for that
#[utoipa::path(post, path = "/tables/{schema}/{name}/maintain", responses((status = 200, body = TableDetails)))]
pub(super) async fn maintain_table(scope: Scope, _: IgnoredBody) -> Answer<TableDetails> {
    let table = scope.table(Operation::Alter)?;
    scope.engine().maintain_as(&scope.principal, &table).await??;
    let (catalog, mut notes) = (scope.engine().catalog(), Vec::new());
    for own in [&table].into_iter().chain(catalog.expansion_of(&table).map(|(_, target)| target)) {
        notes.extend(describe_remains(scope.engine().await_erasure(own).await?));
    }
    notes.sort();
    notes.dedup();
    Ok(Json(TableDetails { notes, ..details(&scope, &table).await?.0 }))
}

fn describe_remains(
    Remains { is_postponed, is_held, exported_for, is_in_replica, in_bucket_for, .. }: Remains,
) -> Vec<String> {
    let causes = [
        (
            is_postponed,
            "An open transaction, a backfill or a rebuild may keep deleted rows on the disk. Run this again when that has ended",
        ),
        (
            is_held,
            "A query or a download is still reading replaced files. They go when it ends, which for a query is within --query-timeout",
        ),
        (is_in_replica, "The replica is behind. It loses the deleted rows when it has caught up"),
    ];
    let in_bucket = in_bucket_for.map(|delay| {
        format!("Replaced files leave the bucket in {} seconds, when no query can still be reading them", delay.as_secs() + 5)
    });
    let exported = exported_for.map(|time| {
        format!(
            "An Iceberg snapshot still has replaced files. They go in {} seconds",
            time.as_secs() + 2
        )
    });
    causes
        .into_iter()
        .filter(|(holds, _)| *holds)
        .map(|(_, note)| note.to_owned())
        .chain(exported)
        .chain(in_bucket)
        .collect()
}
