//! A view as DataFusion's catalog. The server answers for it, with the rights of the statement's sender.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use arrow::datatypes::{Schema, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::{CatalogProvider, SchemaProvider, Session, TableProvider};
use datafusion::common::{DataFusionError, Result, internal_err};
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;
use stoa_engine::catalog::{SqlView, Table, TableName};
use stoa_engine::ids::TableId;
use stoa_engine::read::DetachedStores;

use crate::encoding;
use crate::messages::{Call, Found, TableSize};
use crate::worker::failure::NotPinned;
use crate::worker::link::Link;
use crate::worker::prune::Filter;
use crate::worker::scan::{PinnedTable, ScanExec};
use crate::worker::target::TARGET_SCHEMA;
use crate::worker::types::{Strings, in_zone, schema_with_row_ids, visible_schema};

/// What one statement knows of its view.
#[derive(Debug)]
pub(super) struct Tables {
    pub(super) link: Arc<Link>,
    pub(super) stores: Arc<DetachedStores>,
    pub(super) zone: String,
    /// False for a statement that only shows columns, which then have the types that results have.
    pub(super) are_read: bool,
    pub(super) strings: Strings,
    /// In one batch, counting the columns that are not read.
    pub(super) scanned_bytes: u64,
    pub(super) listing: OnceLock<Vec<(String, Vec<String>)>>,
    pub(super) pinned: OnceLock<HashMap<TableId, TableSize>>,
    pub(super) target: OnceLock<Arc<Table>>,
}

impl Tables {
    fn listing(&self) -> &[(String, Vec<String>)] {
        // It fails only if the server has gone.
        self.listing.get_or_init(|| self.link.call(Call::List).unwrap_or_default())
    }

    fn in_query(&self, schema: SchemaRef) -> SchemaRef {
        // `information_schema` lists the tables before it asks for their columns.
        if self.are_read && self.listing.get().is_none() {
            self.strings.apply(in_zone(&schema, &self.zone))
        } else {
            schema
        }
    }
}

#[derive(Debug)]
pub(super) struct ViewCatalog(pub(super) Arc<Tables>);

impl CatalogProvider for ViewCatalog {
    fn schema_names(&self) -> Vec<String> {
        self.0.listing().iter().map(|(name, _)| name.clone()).collect()
    }

    /// One that is missing has no tables.
    fn schema(&self, name: &str) -> Option<Arc<dyn SchemaProvider>> {
        Some(Arc::new(ViewSchema { tables: self.0.clone(), name: name.to_owned() }))
    }
}

#[derive(Debug)]
struct ViewSchema {
    tables: Arc<Tables>,
    name: String,
}

impl ViewSchema {
    fn find(&self, name: &str) -> std::io::Result<Option<Found>> {
        self.tables.link.call(Call::Find(TableName::new(&self.name, name)))
    }
}

#[async_trait]
impl SchemaProvider for ViewSchema {
    fn table_names(&self) -> Vec<String> {
        let own = self.tables.listing().iter().find(|(name, _)| *name == self.name);
        own.map(|(_, names)| names.clone()).unwrap_or_default()
    }

    async fn table(&self, name: &str) -> Result<Option<Arc<dyn TableProvider>>> {
        if let Some(table) = self.tables.target.get().filter(|_| self.name == TARGET_SCHEMA) {
            let (schema, tables) =
                (self.tables.in_query(schema_with_row_ids(table)), self.tables.clone());
            return Ok(Some(Arc::new(StoredTable { table: table.clone(), schema, tables })));
        }
        Ok(match self.find(name)? {
            Some(Found::Table(table)) => {
                let schema = self.tables.in_query(visible_schema(&table));
                Some(Arc::new(StoredTable { table, schema, tables: self.tables.clone() }))
            }
            Some(Found::SqlView(view)) => {
                let schema = self.tables.in_query(
                    Schema::new(encoding::schema_from(view.columns.clone())?.fields().clone())
                        .into(),
                );
                Some(Arc::new(StoredSqlView { view, schema }))
            }
            None => None,
        })
    }

    fn table_exist(&self, name: &str) -> bool {
        matches!(self.find(name), Ok(Some(_)))
    }
}

#[derive(Debug)]
pub(super) struct StoredTable {
    pub(super) table: Arc<Table>,
    schema: SchemaRef,
    tables: Arc<Tables>,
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
        let size = self.tables.pinned.get().and_then(|pinned| pinned.get(&self.table.id));
        let size =
            *size.ok_or_else(|| DataFusionError::External(Box::new(NotPinned(self.table.id))))?;
        let columns =
            projection.map_or_else(|| (0..self.schema.fields().len()).collect(), <[usize]>::to_vec);
        let stored = self.tables.strings.apply(self.table.schema().clone());
        let (shown, stored) = (self.schema.project(&columns)?, stored.project(&columns)?);
        let filter = Filter::new(state, &self.table, &self.schema, filters);
        let pinned = PinnedTable {
            table: self.table.clone(),
            size,
            link: self.tables.link.clone(),
            stores: self.tables.stores.clone(),
            batch_bytes: self.tables.scanned_bytes,
        };
        Ok(Arc::new(ScanExec::new(
            pinned,
            shown.into(),
            stored.into(),
            filter,
            tokio::runtime::Handle::current().metrics().num_workers(),
        )))
    }
}

/// It stands in a plan until its query takes its place.
#[derive(Debug)]
pub(super) struct StoredSqlView {
    pub(super) view: Arc<SqlView>,
    schema: SchemaRef,
}

#[async_trait]
impl TableProvider for StoredSqlView {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::View
    }

    fn get_table_definition(&self) -> Option<&str> {
        Some(&self.view.query)
    }

    async fn scan(
        &self,
        _: &dyn Session,
        _: Option<&[usize]>,
        _: &[Expr],
        _: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        internal_err!("the SQL view {} was not expanded", self.view.name)
    }
}
