//! Configuration and modes, of one subject or of all.

use axum::Json;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};
use stoa_engine::access::Operation;
use stoa_engine::registry::{RegistryError, RegistrySettings};

use super::call::Call;
use crate::api::error::{Answer, ApiError};
use crate::api::request::Body;

const LEVELS: &str = "A compatibility level is NONE, BACKWARD, FORWARD or FULL, or one of the last three with _TRANSITIVE.";
const MODES: &str = "A mode is READWRITE, READONLY, READONLY_OVERRIDE or IMPORT.";

/// `None` for the whole registry.
fn subject(call: &Call) -> Option<&str> {
    Some(&*call.scope.name).filter(|name| !name.is_empty())
}

/// Those that were set, and those that apply.
fn settings(call: &Call) -> Result<(RegistrySettings, RegistrySettings), ApiError> {
    if subject(call).is_some() {
        call.subject(Operation::Read).or_else(|_| call.subject(Operation::DescribeConfigs))?;
    }
    Ok((call.registry().own_settings(subject(call)), call.registry().settings(subject(call))))
}

/// Returns them as they were.
async fn change(
    call: &Call,
    change: impl FnOnce(&mut RegistrySettings) + Clone + Send + 'static,
) -> Result<RegistrySettings, ApiError> {
    let (subject, is_forced) = (subject(call).map(str::to_owned), call.flag("force"));
    let changing = call.scope.change(move |catalog, view, _, _| {
        let before = catalog.view(view)?.registry().own_settings(subject.as_deref());
        catalog.configure_registry(view, subject.as_deref(), change, is_forced).map(|()| before)
    });
    Ok(changing.await?)
}

fn parse_word<T: DeserializeOwned>(word: &Value) -> Option<T> {
    serde_json::from_value(word.as_str()?.to_ascii_uppercase().into()).ok()
}

fn has_config(settings: RegistrySettings) -> bool {
    settings.compatibility.is_some() || settings.normalize.is_some()
}

fn describe_config(settings: RegistrySettings) -> Json<Value> {
    let mut described = json!({ "compatibilityLevel": settings.compatibility.unwrap_or_default() });
    if let Some(normalize) = settings.normalize {
        described["normalize"] = normalize.into();
    }
    Json(described)
}

pub(super) async fn config(call: Call) -> Answer<Value> {
    let (own, applied) = settings(&call)?;
    match subject(&call) {
        Some(name) if !has_config(own) && !call.flag("defaultToGlobal") => Err(ApiError::coded(
            40408,
            format!("Subject '{name}' does not have subject-level compatibility configured."),
        )),
        _ => Ok(describe_config(applied)),
    }
}

pub(super) async fn set_config(
    call: Call,
    Body(mut given): Body<Map<String, Value>>,
) -> Answer<Value> {
    given.retain(|_, value| !value.is_null());
    let (mut level, mut normalize) = (None, None);
    for (name, value) in &given {
        match (&**name, value) {
            ("compatibility" | "compatibilityLevel", _) => {
                level = Some(parse_word(value).ok_or_else(|| ApiError::coded(42203, LEVELS))?)
            }
            ("normalize", Value::Bool(truth)) => normalize = Some(*truth),
            // Asking for something to be off is no harm.
            (_, Value::Bool(false)) => {}
            _ => {
                return Err(ApiError::coded(
                    42205,
                    format!(
                        "Only compatibility and normalize can be set, and not {name:?} like this."
                    ),
                ));
            }
        }
    }
    change(&call, move |own| {
        (own.compatibility, own.normalize) =
            (level.or(own.compatibility), normalize.or(own.normalize))
    })
    .await?;
    Ok(Json(given.into()))
}

pub(super) async fn reset_config(call: Call) -> Answer<Value> {
    let before = change(&call, |own| (own.compatibility, own.normalize) = (None, None)).await?;
    match subject(&call) {
        Some(name) if !has_config(before) => Err(RegistryError::UnknownSubject(name.into()).into()),
        _ => Ok(describe_config(before)),
    }
}

pub(super) async fn mode(call: Call) -> Answer<Value> {
    let (own, applied) = settings(&call)?;
    match subject(&call) {
        Some(name) if own.mode.is_none() && !call.flag("defaultToGlobal") => Err(ApiError::coded(
            40409,
            format!("Subject '{name}' does not have subject-level mode configured."),
        )),
        _ => Ok(Json(json!({ "mode": applied.mode.unwrap_or_default() }))),
    }
}

pub(super) async fn set_mode(call: Call, Body(given): Body<Value>) -> Answer<Value> {
    let mode = parse_word(&given["mode"]).ok_or_else(|| ApiError::coded(42204, MODES))?;
    change(&call, move |own| own.mode = Some(mode)).await?;
    Ok(Json(json!({ "mode": mode })))
}

pub(super) async fn reset_mode(call: Call) -> Answer<Value> {
    match (change(&call, |own| own.mode = None).await?.mode, subject(&call)) {
        (None, Some(name)) => Err(RegistryError::UnknownSubject(name.into()).into()),
        (before, _) => Ok(Json(json!({ "mode": before.unwrap_or_default() }))),
    }
}
