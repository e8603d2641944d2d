//! Schemas, by their IDs and their GUIDs.

use std::collections::BTreeSet;
use std::sync::Arc;

use axum::Json;
use axum::http::StatusCode;
use serde_json::{Value, json};
use stoa_engine::registry::{RegistryError, SchemaId, SchemaKey, StoredSchema};

use super::call::Call;
use crate::api::error::{Answer, ApiError};

/// In one list of whole schemas, as in Confluent's registry. `offset` gives the next ones.
const MAX_LISTED: usize = 1000;

/// The one in the path.
fn schema(call: &Call) -> Result<&Arc<StoredSchema>, ApiError> {
    let path = &call.scope.path;
    let by_id = path.get("id").and_then(|id| Some(SchemaKey::Id(SchemaId(id.parse().ok()?))));
    let key = by_id
        .or_else(|| SchemaKey::parse_guid(path.get("guid")?))
        .ok_or(RegistryError::UnknownSchema)?;
    let schema = call
        .registry()
        .schema(key)
        .map_err(|_| ApiError::coded(40403, format!("Schema {key} not found.")))?;
    match call.rights().may_read_schema(schema.id) {
        true => Ok(schema),
        false => Err(ApiError::new(
            StatusCode::FORBIDDEN,
            format!("the user may read no subject that has schema {key}; see `stoa acl add`"),
        )),
    }
}

pub(super) async fn show(call: Call) -> Answer<Value> {
    call.answer(|call| call.describe(schema(call)?).map(Json)).await
}

pub(super) async fn show_text(call: Call) -> Result<String, ApiError> {
    call.answer(|call| call.text_of(schema(call)?)).await
}

pub(super) async fn subjects(call: Call) -> Answer<Value> {
    call.answer(|call| {
        let id = schema(call)?.id;
        let own = call.readable_versions().filter(|version| version.schema.id == id);
        Ok(Json(call.page(BTreeSet::from_iter(own.map(|version| version.subject))).collect()))
    })
    .await
}

pub(super) async fn versions(call: Call) -> Answer<Value> {
    call.answer(|call| {
        let id = schema(call)?.id;
        let own = call.readable_versions().filter(|version| version.schema.id == id);
        Ok(Json(
            call.page(own)
                .map(|version| json!({ "subject": version.subject, "version": version.number }))
                .collect(),
        ))
    })
    .await
}

pub(super) async fn ids(call: Call) -> Answer<Value> {
    call.answer(|call| Ok(Json(json!([{ "context": ".", "id": schema(call)?.id }])))).await
}

pub(super) async fn list(call: Call) -> Answer<Value> {
    call.answer(|call| {
        let latest = |subject| {
            call.registry()
                .versions(subject, call.deleted())
                .next_back()
                .map(|latest| latest.number)
        };
        let wanted = call
            .readable_versions()
            .filter(|own| !call.flag("latestOnly") || Some(own.number) == latest(own.subject));
        let listed =
            call.page(wanted).take(MAX_LISTED).map(|version| call.describe_version(version));
        listed.collect::<Result<_, _>>().map(Json)
    })
    .await
}
