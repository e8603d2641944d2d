//! Subjects and their versions.

use std::collections::BTreeSet;

use axum::Json;
use serde_json::{Value, json};
use stoa_engine::access::Operation::{Delete, Read, Write};
use stoa_engine::registry::{Candidate, Deleted, RegistryError, SubjectVersion};

use super::call::{Call, Offer};
use crate::api::error::{Answer, ApiError};
use crate::api::request::Body;

/// The one in the path.
fn version(call: &Call) -> Result<SubjectVersion<'_>, ApiError> {
    let found = call.registry().version(&call.scope.name, call.version()?, call.deleted());
    call.check_readable(&call.scope.name, found.clone().ok())?;
    Ok(found?)
}

pub(super) async fn list(call: Call) -> Answer<Value> {
    call.answer(|call| {
        let mut names =
            BTreeSet::from_iter(call.readable_versions().map(|version| version.subject));
        names.retain(|name| {
            !call.flag("deletedOnly")
                || call.registry().versions(name, Deleted::Hidden).next().is_none()
        });
        Ok(Json(call.page(names).collect()))
    })
    .await
}

pub(super) async fn versions(call: Call) -> Answer<Value> {
    let subject = call.subject(Read)?;
    call.registry().version(subject, None, call.deleted())?;
    let wanted = call
        .registry()
        .versions(subject, call.deleted())
        .filter(|own| own.is_deleted || !call.flag("deletedOnly"));
    Ok(Json(call.page(wanted).map(|version| version.number).collect()))
}

pub(super) async fn show(call: Call) -> Answer<Value> {
    call.answer(|call| call.describe_version(version(call)?).map(Json)).await
}

pub(super) async fn show_text(call: Call) -> Result<String, ApiError> {
    call.answer(|call| call.text_of(version(call)?.schema)).await
}

pub(super) async fn referenced_by(call: Call) -> Answer<Value> {
    call.answer(|call| {
        let SubjectVersion { subject, number, .. } = version(call)?;
        let others = call.registry().referring_to((subject, number), Deleted::Hidden);
        Ok(Json(call.page(BTreeSet::from_iter(others.map(|other| other.schema.id.0))).collect()))
    })
    .await
}

/// The latest version whose metadata has each `key` with its `value`.
pub(super) async fn with_metadata(call: Call) -> Answer<Value> {
    call.answer(|call| {
        let has_all = |version: &SubjectVersion<'_>| {
            let metadata = version.schema.content.metadata.as_deref().unwrap_or_default();
            let metadata: Value = serde_json::from_str(metadata).unwrap_or_default();
            call.all("key")
                .zip(call.all("value"))
                .all(|(key, value)| metadata["properties"][key] == value)
        };
        let found = call.registry().versions(call.subject(Read)?, call.deleted()).rfind(has_all);
        call.describe_version(found.ok_or(RegistryError::UnknownSchema)?).map(Json)
    })
    .await
}

pub(super) async fn look_up(call: Call, Body(offer): Body<Offer>) -> Answer<Value> {
    let looking = call.parsing(|call| {
        let found = call
            .candidate(offer)
            .and_then(|candidate| Ok(call.registry().find(&candidate, call.deleted())?));
        call.check_readable(&call.scope.name, found.as_ref().ok().copied())?;
        call.describe_version(found?).map(Json)
    });
    Ok(looking.await?.1)
}

enum Offered {
    Registered(Value),
    New(Box<Candidate>),
}

pub(super) async fn register(call: Call, Body(offer): Body<Offer>) -> Answer<Value> {
    // A producer registers its schema whenever it starts, so one that is there takes no more than a look-up.
    let checking = call.parsing(|call| {
        let mut candidate =
            call.candidate(offer).or_else(|error| call.subject(Read).and(Err(error)))?;
        if let Some(found) = call.registry().registered(&candidate) {
            call.check_readable(found.subject, Some(found))?;
            return call.describe_version(found).map(Offered::Registered);
        }
        call.subject(Write)?;
        call.registry().approve(&mut candidate)?;
        Ok(Offered::New(candidate.into()))
    });
    let (mut call, candidate) = match checking.await? {
        (_, Offered::Registered(registered)) => return Ok(Json(registered)),
        (call, Offered::New(candidate)) => (call, *candidate),
    };
    let number =
        call.scope.change(|catalog, view, _, _| catalog.register_schema(view, candidate)).await?;
    call.scope.refresh();
    let answering = call.answer(move |call| {
        call.describe_version(call.registry().version(
            &call.scope.name,
            Some(number),
            Deleted::Shown,
        )?)
    });
    answering.await.map(Json)
}

/// With one version, or without that with those that registering it would be compared with.
pub(super) async fn compare(call: Call, Body(offer): Body<Offer>) -> Answer<Value> {
    call.subject(Read)?;
    let comparing = call.parsing(|call| {
        let (registry, subject, number) = (call.registry(), &call.scope.name, call.version()?);
        let candidate = call.candidate(offer)?;
        let versions = match registry.version(subject, number, Deleted::Hidden) {
            _ if !call.scope.path.contains_key("version") => registry.to_compare(&candidate),
            Err(_) if let Some(number) = number => {
                return Err(RegistryError::UnknownVersion(number).into());
            }
            found => Vec::from_iter(found.ok()),
        };
        let conflicts = registry.conflicts(&candidate, &versions)?;
        Ok(match call.flag("verbose") {
            true => json!({ "is_compatible": conflicts.is_empty(), "messages": conflicts }),
            false => json!({ "is_compatible": conflicts.is_empty() }),
        })
    });
    Ok(Json(comparing.await?.1))
}

pub(super) async fn delete(call: Call) -> Answer<Vec<i32>> {
    call.subject(Delete)?;
    let is_permanent = call.flag("permanent");
    Ok(Json(
        call.scope
            .change(move |catalog, view, subject, _| {
                catalog.delete_subject(view, subject, is_permanent)
            })
            .await?,
    ))
}

pub(super) async fn delete_version(call: Call) -> Answer<i32> {
    call.subject(Delete)?;
    let (number, is_permanent) = (call.version()?, call.flag("permanent"));
    let deleting = call.scope.change(move |catalog, view, subject, _| {
        catalog.delete_schema_version(view, subject, number, is_permanent)
    });
    Ok(Json(deleting.await?))
}
