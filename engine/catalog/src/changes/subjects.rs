//! Changes to a view's schema registry, and to the tables that follow it.

use stoa_format::ViewId;

use crate::catalog::Catalog;
use crate::error::CatalogError;
use crate::registry::candidate::Candidate;
use crate::registry::contents::Deleted;
use crate::registry::schema::SchemaId;
use crate::registry::settings::RegistrySettings;

impl Catalog {
    /// Returns the schema's version. Tables that follow the subject get their new columns in the same
    /// change, and so before any producer learns the schema's ID.
    pub fn register_schema(
        &mut self,
        view: ViewId,
        candidate: Candidate,
    ) -> Result<i32, CatalogError> {
        let subject = candidate.subject().to_owned();
        let latest = |catalog: &Catalog| -> Option<SchemaId> {
            let registry = &catalog.view(view).ok()?.registry;
            Some(registry.version(&subject, None, Deleted::Hidden).ok()?.schema.id)
        };
        let before = latest(self);
        let number = self.view_mut(view)?.registry.register(candidate)?;
        if latest(self) != before {
            self.follow_subject(view, &subject, before)?;
        }
        Ok(number)
    }

    /// Registers a schema of another registry, with the ID and the version that it has there. It makes all of
    /// that change or none.
    pub fn mirror_schema(
        &mut self,
        view: ViewId,
        mut candidate: Candidate,
    ) -> Result<(), CatalogError> {
        let mut next = self.clone();
        candidate.is_mirrored = true;
        next.register_schema(view, candidate).map(|_| *self = next)
    }

    /// Returns the numbers of its versions.
    pub fn delete_subject(
        &mut self,
        view: ViewId,
        subject: &str,
        is_permanent: bool,
    ) -> Result<Vec<i32>, CatalogError> {
        Ok(self.view_mut(view)?.registry.delete_subject(subject, is_permanent)?)
    }

    /// Without a `number`, the latest. Returns its number.
    pub fn delete_schema_version(
        &mut self,
        view: ViewId,
        subject: &str,
        number: Option<i32>,
        is_permanent: bool,
    ) -> Result<i32, CatalogError> {
        Ok(self.view_mut(view)?.registry.delete_version(subject, number, is_permanent)?)
    }

    /// For one subject, or with `None` for all. With `is_forced`, an import can begin beside other schemas.
    pub fn configure_registry(
        &mut self,
        view: ViewId,
        subject: Option<&str>,
        change: impl FnOnce(&mut RegistrySettings),
        is_forced: bool,
    ) -> Result<(), CatalogError> {
        Ok(self.view_mut(view)?.registry.configure(subject, change, is_forced)?)
    }
}
