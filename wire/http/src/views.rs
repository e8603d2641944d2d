//! Views and their settings.

use axum::Json;
use serde_json::{Value, json};
use stoa_engine::catalog::View;

use crate::error::Answer;
use crate::request::{Body, Configure, Scope, describe_settings};

fn describe(view: &View) -> Value {
    let (settings, changed) = describe_settings(view.settings.all());
    json!({ "name": view.name, "topics": view.topics().count(), "settings": settings, "changed_settings": changed })
}

pub(crate) async fn list(scope: Scope) -> Answer {
    Ok(Json(scope.engine.catalog().views().map(|view| describe(view)).collect()))
}

pub(crate) async fn configure(
    Scope { engine, name, .. }: Scope,
    Body(body): Body<Configure>,
) -> Answer {
    let changed = engine.change_catalog(move |catalog, _| {
        let view = catalog.view_named(&name)?.id;
        catalog.configure_view(view, &body.settings.into())?;
        catalog.view(view).map(|view| describe(view))
    });
    Ok(Json(changed.await?))
}
