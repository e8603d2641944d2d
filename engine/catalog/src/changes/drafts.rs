//! A *draft* is a table that is still being filled. No listing has it, and it gets its name in one
//! change, once all its rows are durable. So a table that is made from a query or a file appears whole
//! or not at all.

use std::sync::Arc;

use stoa_format::{Declared, TableId, ViewId};
use stoa_io::Clock;

use crate::catalog::Catalog;
use crate::error::CatalogError;
use crate::names::{DRAFTS_SCHEMA, TableName};
use crate::table::Table;

/// What becomes of a draft when it is whole.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct NewTable {
    pub name: TableName,
    /// Whether a table that has the name is dropped.
    pub replaces: bool,
    /// Whether the schema is made, if it is missing.
    pub makes_schema: bool,
}

impl NewTable {
    pub fn named(name: TableName) -> NewTable {
        NewTable { name, replaces: false, makes_schema: false }
    }
}

impl Catalog {
    pub fn create_draft(
        &mut self,
        view: ViewId,
        columns: &[Declared],
        clock: &dyn Clock,
    ) -> Result<Arc<Table>, CatalogError> {
        self.view_mut(view)?.schemas.entry(DRAFTS_SCHEMA.into()).or_default();
        let name = TableName::new(DRAFTS_SCHEMA, &TableId(clock.unique_id()).to_string());
        let table = self.add_table(view, &name, columns, clock)?;
        self.renew_draft(&table, clock).map(|()| table)
    }

    /// Says that somebody is still filling it.
    pub fn renew_draft(&mut self, draft: &Table, clock: &dyn Clock) -> Result<(), CatalogError> {
        self.view_mut(draft.view)?.table_mut(&draft.name)?.draft_renewed_ms = Some(clock.wall_ms());
        Ok(())
    }

    /// The drafts that were last renewed before that time.
    pub fn drafts_before(&self, time_ms: i64) -> Vec<Arc<Table>> {
        let drafts = self.views().flat_map(|view| view.tables_in(DRAFTS_SCHEMA));
        drafts.filter(|draft| draft.draft_renewed_ms < Some(time_ms)).cloned().collect()
    }
}
