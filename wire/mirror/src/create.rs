//! Makes a mirror, once it is known that all of the source can be copied.

use std::sync::Arc;

use serde::Serialize;
use stoa_engine::catalog::{Catalog, CatalogError};
use stoa_engine::clock::Clock;
use stoa_engine::host::Engine;
use stoa_engine::ids::ViewId;
use stoa_engine::mirror::MirrorSource;
use utoipa::ToSchema;

use crate::client::source::Bound;
use crate::error::{MirrorError, Result};
use crate::link::Route;
use crate::registry::client::{RegistryClient, hide_login};
use crate::report::Problem;
use crate::{rights, topics};

/// What a new mirror has to copy.
#[derive(Debug, Serialize, ToSchema)]
pub struct Plan {
    name: String,
    topics: Vec<String>,
    partitions: usize,
    /// From each partition's start to its end. Markers and compacted events take offsets too.
    offsets: i64,
    /// All that the source shows, also those that read other topics.
    groups: usize,
    /// Versions of subjects.
    schemas: usize,
    notes: Vec<String>,
}

/// If it `only_checks`, it changes nothing. Reading the source takes time, so `permit` is asked at the moment of the change.
pub async fn create(
    engine: &Engine,
    view: ViewId,
    name: &str,
    mut given: MirrorSource,
    only_checks: bool,
    permit: impl Fn(&Catalog) -> Result<(), CatalogError> + Clone + Send + 'static,
) -> Result<Plan> {
    hide_login(&mut given)?;
    let (route, current) = (Route::new(&given)?, engine.catalog().view(view)?.clone());
    engine
        .rehearse(|catalog, clock| catalog.create_mirror(view, name, given.clone(), None, clock))?;
    let mut source = route.source(None);
    let cluster = source.cluster().await?;
    if cluster.id.as_ref() == Some(&current.cluster_id) {
        return Err(MirrorError::Invalid(
            "--from leads to this view itself, or to a copy of it".into(),
        ));
    }
    let names =
        Vec::from_iter(cluster.topics.keys().map(String::as_str).filter(|name| route.takes(name)));
    let described = Arc::new(topics::describe(&mut source, &cluster, &names).await?);
    // This also shows that every leader can be reached at the address that it advertises.
    let (starts, ends) = (
        source.offsets(&cluster, &names, Bound::Start).await?,
        source.offsets(&cluster, &names, Bound::End).await?,
    );
    let (denied, groups) = rights::probe(&mut source, &cluster, &names).await?;
    let schemas = match RegistryClient::of(&given, &route)? {
        Some(client) => Some(Arc::new(client.read(current.registry(), true).await?)),
        None => None,
    };
    let mut plan = Plan {
        name: name.to_owned(),
        topics: names.iter().map(|name| (*name).to_owned()).collect(),
        partitions: ends.len(),
        offsets: ends
            .iter()
            .map(|(at, end)| (*end - starts.get(at).copied().unwrap_or(*end)).max(0))
            .fold(0, i64::saturating_add),
        groups,
        schemas: schemas.as_ref().map_or(0, |schemas| schemas.count()),
        notes: Vec::new(),
    };

    let (name, cluster_id) = (name.to_owned(), cluster.id.clone());
    let make = move |catalog: &mut Catalog, clock: &dyn Clock| {
        let mirror = catalog.create_mirror(view, &name, given, cluster_id, clock)?;
        let mut findings = described.apply(catalog, view, &mirror, clock);
        findings.add(denied);
        if let Some(schemas) = schemas {
            findings.add(schemas.apply(catalog, view)?);
        }
        match findings.problems.is_empty() {
            true => Ok(findings.notes),
            false => Err(CatalogError::Refused(format!(
                "the source cannot be mirrored as it is, and nothing has changed.\n{}",
                Problem::list(&findings.problems)
            ))),
        }
    };
    let rehearsing = engine.clone();
    plan.notes = if only_checks {
        engine.offload(move || rehearsing.rehearse(make)).await
    } else {
        engine
            .change_catalog(move |catalog, clock| {
                permit(catalog).and_then(|()| make(catalog, clock))
            })
            .await
    }?;
    plan.notes.extend(names.is_empty().then(|| topics::NONE_MATCHES.to_owned()));
    Ok(plan)
}
