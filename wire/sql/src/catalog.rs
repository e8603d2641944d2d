//! A view as DataFusion's catalog, fixed for the length of one statement.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{Field, Schema, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::{CatalogProvider, SchemaProvider, Session, TableProvider};
use datafusion::common::{DataFusionError, Result, exec_err};
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;
use stoa_engine::access::Denied;
use stoa_engine::catalog::{Table, TableName, View};
use stoa_engine::host::TableSnapshot;
use stoa_engine::ids::TableId;

use crate::prune::Filter;
use crate::scan::ScanExec;
use crate::views::with_views;

/// A table's columns as SQL shows them, without the storage's field IDs.
pub(crate) fn visible_schema(table: &Table) -> SchemaRef {
    let visible = table.schema().fields().iter().take(table.visible_columns());
    Arc::new(Schema::new(
        visible
            .map(|field| Field::new(field.name(), field.data_type().clone(), field.is_nullable()))
            .collect::<Vec<_>>(),
    ))
}

#[derive(Clone, Debug)]
pub(crate) struct ViewCatalog {
    pub(crate) view: Arc<View>,
    /// Of the tables that the statement names. None is taken of one that its sender may not read.
    pub(crate) snapshots: Arc<HashMap<TableId, Result<TableSnapshot, Denied>>>,
}

impl CatalogProvider for ViewCatalog {
    fn schema_names(&self) -> Vec<String> {
        self.view.schemas().map(str::to_owned).collect()
    }

    fn schema(&self, name: &str) -> Option<Arc<dyn SchemaProvider>> {
        let exists = self.view.schemas().any(|schema| schema == name);
        exists.then(|| Arc::new(ViewSchema { catalog: self.clone(), name: name.to_owned() }) as _)
    }
}

#[derive(Debug)]
struct ViewSchema {
    catalog: ViewCatalog,
    name: String,
}

#[async_trait]
impl SchemaProvider for ViewSchema {
    fn table_names(&self) -> Vec<String> {
        self.catalog.view.tables_in(&self.name).map(|table| table.name.table.clone()).collect()
    }

    async fn table(&self, name: &str) -> Result<Option<Arc<dyn TableProvider>>> {
        let table = self.catalog.view.table(&TableName::new(&self.name, name)).ok();
        Ok(table.map(|table| {
            let snapshot = self.catalog.snapshots.get(&table.id).cloned();
            let schema = if snapshot.is_some() {
                with_views(&visible_schema(table))
            } else {
                visible_schema(table)
            };
            Arc::new(StoredTable { schema, table: table.clone(), snapshot }) as _
        }))
    }

    fn table_exist(&self, name: &str) -> bool {
        self.catalog.view.table(&TableName::new(&self.name, name)).is_ok()
    }
}

#[derive(Debug)]
struct StoredTable {
    table: Arc<Table>,
    schema: SchemaRef,
    snapshot: Option<Result<TableSnapshot, Denied>>,
}

#[async_trait]
impl TableProvider for StoredTable {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    /// Filters skip files and pages, and DataFusion applies them to the rows that remain.
    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> Result<Vec<TableProviderFilterPushDown>> {
        Ok(vec![TableProviderFilterPushDown::Inexact; filters.len()])
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&[usize]>,
        filters: &[Expr],
        _: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let Some(snapshot) = self.snapshot.clone() else {
            return exec_err!("no snapshot of {} was taken", self.table.name);
        };
        let snapshot = snapshot.map_err(|denied| DataFusionError::External(Box::new(denied)))?;
        let columns =
            projection.map_or_else(|| (0..self.schema.fields().len()).collect(), <[usize]>::to_vec);
        let (shown, stored) =
            (self.schema.project(&columns)?, with_views(self.table.schema()).project(&columns)?);
        let filter = Filter::new(state, &self.table, &self.schema, filters);
        Ok(Arc::new(ScanExec::new(
            self.table.name.clone(),
            snapshot,
            shown.into(),
            stored.into(),
            filter,
            state.config().target_partitions(),
        )))
    }
}
