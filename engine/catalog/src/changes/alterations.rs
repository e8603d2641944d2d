//! Renaming an ordinary table, and adding, dropping and renaming its columns.

use std::sync::Arc;

use stoa_format::{Declared, FieldId, ViewId};

use crate::catalog::Catalog;
use crate::error::CatalogError;
use crate::names::TableName;
use crate::persistent::Same;
use crate::table::Table;
use crate::view::View;

impl View {
    fn alterable(&self, name: &TableName) -> Result<&Table, CatalogError> {
        match self.sql_view(name) {
            _ if name.is_topic() => {
                Err(CatalogError::Refused("a topic's name and columns never change".into()))
            }
            Some(_) => Err(CatalogError::Refused(format!(
                "{name} is a SQL view; change it with CREATE OR REPLACE VIEW"
            ))),
            None => Ok(self.table(name)?),
        }
    }
}

impl Catalog {
    /// The table keeps its rows, its expansion, and its memory of the topics that were expanded into it.
    pub fn rename_table(
        &mut self,
        view: ViewId,
        from: &TableName,
        to: &TableName,
    ) -> Result<(), CatalogError> {
        let view = self.view_mut(view)?;
        let mut table = Table::clone(view.alterable(from)?);
        view.check_name_is_free(to)?;
        (table.name, table.draft_renewed_ms) = (to.clone(), None);
        view.schemas.entry(from.schema.clone()).or_default().remove(&from.table);
        view.schemas
            .entry(to.schema.clone())
            .or_default()
            .insert(to.table.clone(), Same(Arc::new(table)));
        Ok(())
    }

    /// The rows that are there have a null in it.
    pub fn add_column(
        &mut self,
        view: ViewId,
        name: &TableName,
        column: Declared,
    ) -> Result<(), CatalogError> {
        self.view(view)?.check_not_rebuilt(self.view(view)?.alterable(name)?)?;
        let table = self.view_mut(view)?.table_mut(name)?;
        table.insert_columns(table.columns().len(), &[column])
    }

    /// An expansion that fills the column no longer does.
    pub fn drop_column(
        &mut self,
        view: ViewId,
        name: &TableName,
        column: &str,
    ) -> Result<(), CatalogError> {
        let id = self.changeable_column(view, name, column)?;
        let current = self.view(view)?.clone();
        if current.table(name)?.columns().len() == 1 {
            return Err(CatalogError::Refused(format!("{column:?} is the only column of {name}")));
        }
        if let Some(topic) = current.topic_expanded_into(current.table(name)?.id) {
            return self.change_expansion(view, &topic.name.table, |filled| {
                filled.remove(id);
                Ok(())
            });
        }
        self.view_mut(view)?.table_mut(name)?.remove_column(id);
        Ok(())
    }

    /// An expansion goes on filling the column from the same field.
    pub fn rename_column(
        &mut self,
        view: ViewId,
        name: &TableName,
        from: &str,
        to: &str,
    ) -> Result<(), CatalogError> {
        let id = self.changeable_column(view, name, from)?;
        self.view_mut(view)?.table_mut(name)?.rename_column(id, to)
    }

    fn changeable_column(
        &self,
        view: ViewId,
        name: &TableName,
        column: &str,
    ) -> Result<FieldId, CatalogError> {
        let view = self.view(view)?;
        let table = view.alterable(name)?;
        view.check_not_rebuilt(table)?;
        let found = table.columns().iter().find(|own| own.name == column);
        let found = found.ok_or_else(|| {
            let similar = table.columns().iter().find(|own| own.name.eq_ignore_ascii_case(column));
            let hint =
                similar.map(|own| format!("; did you mean {:?}, in double quotes?", own.name));
            CatalogError::Refused(format!(
                "{name} has no column {column:?}{}",
                hint.unwrap_or_default()
            ))
        })?;
        match view.topic_expanded_into(table.id) {
            Some(topic) if table.is_provenance(column) => Err(CatalogError::Refused(format!(
                "the expansion of topic {:?} needs the column {column:?}",
                topic.name.table
            ))),
            None if table.is_keyed() && table.is_provenance(column) => {
                Err(CatalogError::Refused(format!("a keyed table needs the column {column:?}")))
            }
            _ => Ok(found.id),
        }
    }
}
