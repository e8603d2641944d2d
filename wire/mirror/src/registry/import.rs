//! Puts what has been read of another registry into a view's.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;
use stoa_engine::catalog::{Catalog, CatalogError};
use stoa_engine::ids::ViewId;
use stoa_engine::registry::{
    Compatibility, Deleted, SchemaContent, SchemaFormat, SchemaId, SchemaKey, SchemaReference,
};

use crate::report::{Findings, Problem};

pub(crate) struct Import {
    pub(super) subjects: Vec<Subject>,
    pub(super) compatibility: Option<Compatibility>,
    /// How many subjects are outside the default context.
    pub(super) in_contexts: usize,
    /// Whether a version that has its ID here already is compared all the same.
    pub(super) is_thorough: bool,
}

pub(super) struct Subject {
    pub(super) name: String,
    pub(super) versions: Vec<Version>,
    /// Softly.
    pub(super) deleted: BTreeSet<i32>,
    pub(super) compatibility: Option<Compatibility>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Version {
    id: SchemaId,
    version: i32,
    pub(super) schema: Arc<str>,
    guid: Option<String>,
    schema_type: Option<SchemaFormat>,
    references: Option<Vec<SchemaReference>>,
    metadata: Option<Value>,
    rule_set: Option<Value>,
}

impl Import {
    pub(crate) fn count(&self) -> usize {
        self.subjects.iter().map(|subject| subject.versions.len()).sum()
    }

    /// Returns what could not be put in.
    pub(crate) fn apply(
        &self,
        catalog: &mut Catalog,
        view: ViewId,
    ) -> Result<Findings, CatalogError> {
        let mut waiting =
            Vec::from_iter(self.subjects.iter().flat_map(|subject| {
                subject.versions.iter().map(move |version| (subject, version))
            }));
        waiting.sort_by_key(|(_, version)| (version.version, version.id));
        let mut findings = Findings::default();
        // A schema goes in once those that it refers to have.
        loop {
            let count = waiting.len();
            findings.problems.clear();
            waiting.retain(|(subject, version)| {
                let Err(error) = self.add(catalog, view, subject, version) else { return false };
                let (name, number) = (&subject.name, version.version);
                findings.problems.push(Problem::general(format!(
                    "Version {number} of subject {name:?} cannot be copied: {error}. Its events are copied, \
                     but an expansion gives them an _error until it is here and you rebuild"
                )));
                true
            });
            if waiting.len() == count {
                break;
            }
        }
        for subject in &self.subjects {
            for number in &subject.deleted {
                if catalog
                    .view(view)?
                    .registry()
                    .version(&subject.name, Some(*number), Deleted::Hidden)
                    .is_ok()
                {
                    // One that another here still refers to stays.
                    attempt(catalog, |next| {
                        next.delete_schema_version(view, &subject.name, Some(*number), false)
                            .map(drop)
                    });
                }
            }
        }
        let levels =
            self.subjects.iter().map(|subject| (Some(&*subject.name), subject.compatibility));
        for (subject, level) in [(None, self.compatibility)].into_iter().chain(levels) {
            if level.is_some_and(|level| {
                level
                    != catalog
                        .view(view)
                        .ok()
                        .and_then(|view| view.registry().settings(subject).compatibility)
                        .unwrap_or_default()
            }) {
                attempt(catalog, |next| {
                    next.configure_registry(view, subject, |own| own.compatibility = level, false)
                });
            }
        }
        if self.in_contexts > 0 {
            findings.notes.push(format!(
                "{} subjects are left out, because they are not in the default context",
                self.in_contexts
            ));
        }
        Ok(findings)
    }

    fn add(
        &self,
        catalog: &mut Catalog,
        view: ViewId,
        subject: &Subject,
        version: &Version,
    ) -> Result<(), CatalogError> {
        let registry = catalog.view(view)?.registry();
        let known = registry
            .version(&subject.name, Some(version.version), Deleted::Shown)
            .ok()
            .filter(|known| known.schema.id == version.id);
        if known.is_some_and(|known| {
            known.is_deleted == subject.deleted.contains(&version.version)
                && (known.is_deleted || !self.is_thorough)
        }) {
            return Ok(());
        }
        let mut content = SchemaContent::default();
        (content.format, content.text) =
            (version.schema_type.unwrap_or(SchemaFormat::Avro), version.schema.clone());
        content.references = version.references.clone().unwrap_or_default();
        [content.metadata, content.rule_set] = [&version.metadata, &version.rule_set]
            .map(|extra| extra.as_ref().map(Value::to_string));
        let mut candidate = registry.candidate(&subject.name, content, false)?;
        (candidate.id, candidate.version) = (Some(version.id), Some(version.version));
        candidate.guid = version.guid.as_deref().and_then(SchemaKey::parse_guid);
        if registry.registered(&candidate).is_some() {
            Ok(())
        } else {
            catalog.mirror_schema(view, candidate)
        }
    }
}

/// Makes all of a change, or none if it is refused.
fn attempt(catalog: &mut Catalog, change: impl FnOnce(&mut Catalog) -> Result<(), CatalogError>) {
    let mut next = catalog.clone();
    if change(&mut next).is_ok() {
        *catalog = next;
    }
}
