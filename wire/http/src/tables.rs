//! Topics, and what ordinary tables have in common with them.

use axum::Json;
use axum::http::StatusCode;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::error::{Answer, ApiError};
use crate::request::{Body, Configure, Scope, Settings, describe_settings};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct CreateTopic {
    name: String,
    partitions: Option<i32>,
    #[serde(default)]
    settings: Settings,
}

pub(crate) async fn list_topics(scope: Scope) -> Answer {
    let catalog = scope.engine.catalog();
    let topics = scope.view.topics().map(|topic| {
        let target = topic.expansion.as_ref().and_then(|rule| catalog.table(rule.target)).map(|table| table.name.to_string());
        json!({ "name": topic.name.table, "partitions": topic.partition_count(), "expanded_into": target })
    });
    Ok(Json(topics.collect()))
}

pub(crate) async fn create_topic(
    scope: Scope,
    Body(body): Body<CreateTopic>,
) -> Result<(StatusCode, Json<Value>), ApiError> {
    let (view, CreateTopic { name, partitions, settings }) = (scope.view.id, body);
    let topic = scope
        .engine
        .change_catalog(move |catalog, clock| {
            catalog.create_topic(view, &name, partitions, &settings.into(), clock)
        })
        .await?;
    Ok((
        StatusCode::CREATED,
        Json(json!({ "name": topic.name.table, "partitions": topic.partition_count() })),
    ))
}

pub(crate) async fn describe(scope: Scope) -> Answer {
    let table = scope.table()?;
    let status = scope.engine.status(&table).await?;
    let offsets = status.partitions.iter().map(|(partition, bounds)| {
        json!({ "partition": partition, "shard": table.shard_of(*partition), "start": bounds.start, "end": bounds.high_watermark })
    });
    let (settings, changed) = describe_settings(
        table
            .settings
            .all()
            .filter(|(setting, _)| table.is_topic() || setting.name == "retention.ms"),
    );
    Ok(Json(json!({
        "name": table.name.table,
        "id": table.id.to_string(),
        "partitions": table.partition_count(),
        "offsets": offsets.collect::<Value>(),
        "settings": settings,
        "changed_settings": changed,
        "sealed_files": status.sealed_files,
        "sealed_bytes": status.sealed_bytes,
        "unsealed_bytes": status.unsealed_bytes,
        "damage": status.damage,
    })))
}

pub(crate) async fn configure(scope: Scope, Body(body): Body<Configure>) -> Answer {
    let (view, name) = (scope.view.id, scope.table_name());
    scope
        .engine
        .change_catalog(move |catalog, _| {
            catalog.configure_table(view, &name, &body.settings.into())
        })
        .await?;
    describe(scope).await
}

pub(crate) async fn delete(scope: Scope) -> Answer {
    let (view, name) = (scope.view.id, scope.table_name());
    scope.engine.change_catalog(move |catalog, _| catalog.drop_table(view, &name)).await?;
    Ok(Json(json!({ "deleted": scope.name })))
}

/// A topic's expansion target is maintained with it. The body means nothing, but one that is left
/// unread resets the connection under a long answer.
pub(crate) async fn maintain(scope: Scope, _: bytes::Bytes) -> Answer {
    let table = scope.table()?;
    scope.engine.maintain(table.id).await?;
    if let Some(rule) = &table.expansion {
        scope.engine.maintain(rule.target).await?;
    }
    describe(scope).await
}
