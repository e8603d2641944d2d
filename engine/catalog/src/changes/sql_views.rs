//! Creating and dropping SQL views.

use std::sync::Arc;

use stoa_format::ViewId;

use crate::catalog::Catalog;
use crate::changes::tables::MAX_TABLES;
use crate::error::CatalogError;
use crate::names::TableName;
use crate::persistent::Same;
use crate::sql_view::SqlView;
use crate::table_names;

/// Of the queries and columns of all the SQL views in one view.
const MAX_BYTES: usize = 16 << 20;

impl Catalog {
    pub fn create_sql_view(&mut self, view: ViewId, new: SqlView) -> Result<(), CatalogError> {
        self.view(view)?.check_name_is_free(&new.name)?;
        let all = &mut self.view_mut(view)?.sql_views;
        let size_bytes = |one: &SqlView| one.query.len() + one.columns.len();
        if all.len() >= MAX_TABLES {
            return Err(CatalogError::Limit { what: "SQL views in a view", limit: MAX_TABLES });
        }
        if all.values().map(|one| size_bytes(one)).sum::<usize>() + size_bytes(&new) > MAX_BYTES {
            return Err(CatalogError::Limit {
                what: "bytes in a view's SQL views",
                limit: MAX_BYTES,
            });
        }
        all.insert(table_names::whole(&new.name.schema, &new.name.table), Same(Arc::new(new)));
        Ok(())
    }

    pub fn drop_sql_view(&mut self, view: ViewId, name: &TableName) -> Result<(), CatalogError> {
        if self.view(view)?.table(name).is_ok() {
            return Err(CatalogError::Refused(format!("{name} is a table, not a SQL view")));
        }
        let removed =
            self.view_mut(view)?.sql_views.remove(&table_names::whole(&name.schema, &name.table));
        removed.map(drop).ok_or_else(|| CatalogError::UnknownTable(name.clone()))
    }
}
