//! Registering and deleting versions, and changing settings.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::persistent::Same;
use crate::registry::candidate::Candidate;
use crate::registry::contents::{Deleted, Entry, Registry, Subject};
use crate::registry::error::RegistryError;
use crate::registry::schema::{SchemaId, StoredSchema};
use crate::registry::settings::{RegistryMode, RegistrySettings};

const MAX_SUBJECT_BYTES: usize = 1000;
const MAX_SUBJECT_VERSIONS: usize = 10_000;
/// These are for one view, and count what has been deleted softly.
const MAX_SUBJECTS: usize = 50_000;
const MAX_VERSIONS: usize = 100_000;
const MAX_TOTAL_BYTES: usize = 64 << 20;

fn check_limit(count: usize, limit: usize, what: &'static str) -> Result<(), RegistryError> {
    if count > limit { Err(RegistryError::Limit { what, limit }) } else { Ok(()) }
}

fn not_permitted<T>(message: String) -> Result<T, RegistryError> {
    Err(RegistryError::NotPermitted(message))
}

impl Registry {
    /// A subject lasts while it has a version or a setting.
    fn change_subject(
        &mut self,
        name: &str,
        change: impl FnOnce(&mut Subject),
    ) -> Result<(), RegistryError> {
        if !(1..=MAX_SUBJECT_BYTES).contains(&name.len()) || name.chars().any(char::is_control) {
            return Err(RegistryError::InvalidSubject);
        }
        let mut subject =
            self.subjects.remove(name).map(|own| Subject::clone(&own)).unwrap_or_default();
        change(&mut subject);
        check_limit(subject.versions.len(), MAX_SUBJECT_VERSIONS, "versions of a subject")?;
        if !subject.versions.is_empty() || subject.settings != RegistrySettings::default() {
            self.subjects.insert(name.to_owned(), Same(Arc::new(subject)));
        }
        check_limit(self.subjects.len(), MAX_SUBJECTS, "subjects in a view")
    }

    /// Returns the number of its version.
    pub(crate) fn register(&mut self, mut candidate: Candidate) -> Result<i32, RegistryError> {
        if let Some(found) = self.registered(&candidate) {
            return Ok(found.number);
        }
        let subject = candidate.subject.clone();
        if self.resolve(&mut candidate.schema.content)? != candidate.schema.imports {
            return Err(RegistryError::InvalidSchema(
                "one of its references has just changed".into(),
            ));
        }
        self.approve(&mut candidate)?;
        let number = self.number_for(&candidate)?;
        let id = self.store(candidate)?;
        self.change_subject(&subject, |own| {
            _ = own.versions.insert(number, Entry { id, is_deleted: false })
        })?;
        let versions = self.subjects.values().map(|own| own.versions.len()).sum();
        check_limit(versions, MAX_VERSIONS, "schema versions in a view").map(|()| number)
    }

    fn number_for(&self, candidate: &Candidate) -> Result<i32, RegistryError> {
        let versions = || self.versions(&candidate.subject, Deleted::Shown);
        let next = versions().next_back().map_or(Some(1), |last| last.number.checked_add(1));
        let Some(number) = candidate.version.or(next) else {
            return not_permitted("The subject has used up its version numbers.".into());
        };
        match (candidate.id, versions().find(|own| own.number == number)) {
            (Some(id), Some(taken)) if taken.schema.id != id => not_permitted(format!(
                "Version {number} is already the schema with id {}.",
                taken.schema.id.0
            )),
            (None, _) if Some(number) != next => Err(RegistryError::InvalidSchema(format!(
                "version {number} is not the subject's next"
            ))),
            _ => Ok(number),
        }
    }

    /// Gives it an ID, unless it has one under any subject.
    fn store(&mut self, candidate: Candidate) -> Result<SchemaId, RegistryError> {
        let Candidate { schema, normalizes, id, guid, .. } = candidate;
        let is_same = |own: &StoredSchema| own.is_same_as(&schema, normalizes);
        let known = match id {
            Some(id) => self.schemas.get(&id),
            None => self.schemas.values().find(|own| is_same(own)),
        };
        match known {
            Some(own) if is_same(own) => return Ok(own.id),
            Some(own) => return not_permitted(format!("Another schema has the id {}.", own.id.0)),
            None => {}
        }
        let guid = guid
            .filter(|_| id.is_some())
            .map_or_else(|| schema.guid.clone(), |guid| guid.to_string());
        if self.guids.get(&guid).is_some_and(|other| !is_same(&self.schemas[other])) {
            return not_permitted(format!("Another schema has the guid {guid}."));
        }
        let Some(id) = id.or(self.last_id.0.checked_add(1).map(SchemaId)) else {
            return not_permitted("The registry has used up its ids.".into());
        };
        self.last_id = self.last_id.max(id);
        self.guids.entry(guid.clone()).or_insert(id);
        self.schemas.insert(id, Same(Arc::new(StoredSchema { id, guid, ..schema })));
        let size_bytes = self.schemas.values().map(|own| own.content.size_bytes()).sum();
        check_limit(size_bytes, MAX_TOTAL_BYTES, "bytes of schemas in a view").map(|()| id)
    }

    /// Returns the numbers of its versions. The subject's settings go too.
    pub(crate) fn delete_subject(
        &mut self,
        subject: &str,
        is_permanent: bool,
    ) -> Result<Vec<i32>, RegistryError> {
        self.version(subject, None, Deleted::Shown)?;
        let numbers =
            |deleted| Vec::from_iter(self.versions(subject, deleted).map(|own| own.number));
        let numbers = match (numbers(Deleted::Hidden), is_permanent) {
            (live, false) if live.is_empty() => {
                return Err(RegistryError::SubjectDeleted(subject.into()));
            }
            (live, false) => live,
            (live, true) if live.is_empty() => numbers(Deleted::Shown),
            (_, true) => return Err(RegistryError::SubjectNotDeleted(subject.into())),
        };
        self.delete(subject, &numbers, is_permanent)?;
        self.change_subject(subject, |own| own.settings = RegistrySettings::default())
            .map(|()| numbers)
    }

    /// Without a `number`, the latest. Returns its number.
    pub(crate) fn delete_version(
        &mut self,
        subject: &str,
        number: Option<i32>,
        is_permanent: bool,
    ) -> Result<i32, RegistryError> {
        let deleted =
            if number.is_some() || is_permanent { Deleted::Shown } else { Deleted::Hidden };
        let found = self.version(subject, number, deleted)?;
        match (found.number, found.is_deleted, is_permanent) {
            (number, true, false) => Err(RegistryError::VersionDeleted(number)),
            (number, false, true) => Err(RegistryError::VersionNotDeleted(number)),
            (number, ..) => self.delete(subject, &[number], is_permanent).map(|()| number),
        }
    }

    /// `numbers` are in order.
    fn delete(
        &mut self,
        subject: &str,
        numbers: &[i32],
        is_permanent: bool,
    ) -> Result<(), RegistryError> {
        self.writable_mode(Some(subject))?;
        let goes =
            |name: &str, number: &i32| name == subject && numbers.binary_search(number).is_ok();
        let others = self.all_versions(if is_permanent { Deleted::Shown } else { Deleted::Hidden });
        for other in others.filter(|other| !goes(other.subject, &other.number)) {
            if let Some(used) =
                other.schema.content.references.iter().find(|one| goes(&one.subject, &one.version))
            {
                let (subject, version, by) =
                    (subject.to_owned(), used.version, other.subject.to_owned());
                return Err(RegistryError::Referenced { subject, version, by });
            }
        }
        self.change_subject(subject, |own| {
            own.versions.retain(|number, entry| {
                entry.is_deleted |= goes(subject, number);
                !(is_permanent && goes(subject, number))
            })
        })?;
        if is_permanent {
            self.forget_unused_schemas();
        }
        Ok(())
    }

    fn forget_unused_schemas(&mut self) {
        let used: BTreeSet<_> =
            self.all_versions(Deleted::Shown).map(|own| own.schema.id).collect();
        let unused = Vec::from_iter(self.schemas.keys().copied().filter(|id| !used.contains(id)));
        for schema in unused.iter().filter_map(|id| self.schemas.remove(id)) {
            self.guids.remove(&schema.guid);
        }
        // An import can give one schema two IDs.
        for schema in self.schemas.values() {
            if !self.guids.contains_key(&schema.guid) {
                self.guids.insert(schema.guid.clone(), schema.id);
            }
        }
    }

    /// For one subject, or with `None` for all. The mode `IMPORT` begins only where there is no
    /// schema yet, unless that `is_forced`.
    pub(crate) fn configure(
        &mut self,
        subject: Option<&str>,
        change: impl FnOnce(&mut RegistrySettings),
        is_forced: bool,
    ) -> Result<(), RegistryError> {
        let before = self.own_settings(subject);
        let mut settings = before;
        change(&mut settings);
        if settings.mode == before.mode {
            if settings != before {
                self.writable_mode(subject)?;
            }
        } else if settings.mode == Some(RegistryMode::Import)
            && !is_forced
            && self
                .all_versions(Deleted::Hidden)
                .any(|own| subject.is_none_or(|name| name == own.subject))
        {
            return not_permitted(
                "There are schemas already. Set force=true to import beside them.".into(),
            );
        }
        match subject {
            Some(name) => self.change_subject(name, |own| own.settings = settings)?,
            None => self.settings = settings,
        }
        Ok(())
    }
}
