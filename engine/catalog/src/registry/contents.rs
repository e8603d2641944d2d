//! What a registry holds, and looking things up in it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use imbl::OrdMap;
use serde::{Deserialize, Serialize};

use crate::persistent::{Named, Same};
use crate::registry::error::RegistryError;
use crate::registry::schema::{SchemaId, SchemaKey, StoredSchema};
use crate::registry::settings::{RegistryMode, RegistrySettings};

/// A copy costs nothing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Registry {
    pub(crate) schemas: OrdMap<SchemaId, Same<StoredSchema>>,
    pub(crate) guids: Named<SchemaId>,
    pub(crate) subjects: Named<Same<Subject>>,
    pub(crate) settings: RegistrySettings,
    /// The highest that there has been.
    pub(crate) last_id: SchemaId,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Subject {
    pub(crate) versions: BTreeMap<i32, Entry>,
    pub(crate) settings: RegistrySettings,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Entry {
    pub(crate) id: SchemaId,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_deleted: bool,
}

/// One version of one subject.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct SubjectVersion<'a> {
    pub subject: &'a str,
    pub number: i32,
    pub schema: &'a Arc<StoredSchema>,
    /// Softly. Its events can still be read.
    pub is_deleted: bool,
}

/// Whether a look-up finds the versions that have been deleted softly.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Deleted {
    Hidden,
    Shown,
}

impl Registry {
    pub fn has_schemas(&self) -> bool {
        !self.schemas.is_empty()
    }

    pub(crate) fn is_unused(&self) -> bool {
        *self == Registry::default()
    }

    pub fn schema(&self, key: SchemaKey) -> Result<&Arc<StoredSchema>, RegistryError> {
        let id = match key {
            SchemaKey::Id(id) => Some(id),
            SchemaKey::Guid(_) => self.guids.get(&key.to_string()).copied(),
        };
        let found = id.and_then(|id| self.schemas.get(&id));
        found.map(|schema| &schema.0).ok_or(RegistryError::UnknownSchema)
    }

    /// Oldest first.
    pub fn versions<'a>(
        &'a self,
        subject: &str,
        deleted: Deleted,
    ) -> impl DoubleEndedIterator<Item = SubjectVersion<'a>> + use<'a> {
        self.subjects.get_key_value(subject).into_iter().flat_map(move |(subject, own)| {
            let found = own.versions.iter();
            let found =
                found.filter(move |(_, entry)| deleted == Deleted::Shown || !entry.is_deleted);
            found.map(|(number, entry)| SubjectVersion {
                subject,
                number: *number,
                schema: &self.schemas[&entry.id].0,
                is_deleted: entry.is_deleted,
            })
        })
    }

    /// Those of every subject, by name.
    pub fn all_versions(&self, deleted: Deleted) -> impl Iterator<Item = SubjectVersion<'_>> {
        self.subjects.keys().flat_map(move |subject| self.versions(subject, deleted))
    }

    /// Without a `number`, the latest.
    pub fn version(
        &self,
        subject: &str,
        number: Option<i32>,
        deleted: Deleted,
    ) -> Result<SubjectVersion<'_>, RegistryError> {
        let versions = || self.versions(subject, deleted);
        let latest = versions().next_back().ok_or_else(|| RegistryError::unknown(subject))?;
        let Some(number) = number else { return Ok(latest) };
        versions()
            .rfind(|version| version.number == number)
            .ok_or(RegistryError::UnknownVersion(number))
    }

    /// The versions whose schemas refer to this one.
    pub fn referring_to<'a>(
        &'a self,
        (subject, number): (&'a str, i32),
        deleted: Deleted,
    ) -> impl Iterator<Item = SubjectVersion<'a>> {
        self.all_versions(deleted).filter(move |other| {
            let mut references = other.schema.content.references.iter();
            references.any(|one| one.subject == subject && one.version == number)
        })
    }

    /// Whether the schema is a version of one of the `subjects`, or is needed to read one.
    pub(crate) fn is_reached_from(&self, subjects: impl Fn(&str) -> bool, id: SchemaId) -> bool {
        let ids =
            |subject: &Subject| Vec::from_iter(subject.versions.values().map(|entry| entry.id));
        let owns = |subject: &Subject| subject.versions.values().any(|entry| entry.id == id);
        if self.subjects.iter().any(|(name, subject)| owns(subject) && subjects(name)) {
            return true;
        }
        let own = self.subjects.iter().filter(|(name, _)| subjects(name));
        let mut waiting: Vec<_> = own.flat_map(|(_, subject)| ids(subject)).collect();
        let mut imported = BTreeSet::new();
        while let Some(next) = waiting.pop() {
            waiting.extend(self.schemas[&next].imports.iter().filter(|id| imported.insert(**id)));
        }
        imported.contains(&id)
    }

    /// Those that were set for the subject itself, or with `None` for the registry.
    pub fn own_settings(&self, subject: Option<&str>) -> RegistrySettings {
        let of_subject = |name| self.subjects.get(name).map(|own| own.settings).unwrap_or_default();
        subject.map_or(self.settings, of_subject)
    }

    pub(super) fn writable_mode(
        &self,
        subject: Option<&str>,
    ) -> Result<RegistryMode, RegistryError> {
        match self.settings(subject).mode.unwrap_or_default() {
            RegistryMode::Readonly | RegistryMode::ReadonlyOverride => {
                Err(RegistryError::NotPermitted(match subject {
                    Some(subject) => format!("Subject '{subject}' is in read-only mode."),
                    None => "The registry is in read-only mode.".into(),
                }))
            }
            mode => Ok(mode),
        }
    }

    /// Those that apply.
    pub fn settings(&self, subject: Option<&str>) -> RegistrySettings {
        self.own_settings(subject).within(self.settings)
    }
}
