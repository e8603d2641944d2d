//! The statements that change something: INSERT, and CREATE and DROP of schemas and tables.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, UInt32Array};
use arrow::compute::{CastOptions, cast_with_options, take};
use arrow::datatypes::Schema;
use datafusion::common::{SchemaReference, TableReference};
use datafusion::execution::SendableRecordBatchStream;
use datafusion::logical_expr::dml::InsertOp;
use datafusion::logical_expr::{DdlStatement, LogicalPlan, WriteOp};
use datafusion::sql::parser::Statement;
use datafusion::sql::planner::object_name_to_table_reference;
use datafusion::sql::sqlparser::ast;
use futures::TryStreamExt;
use stoa_engine::access::{Denied, Operation, Principal, Rights};
use stoa_engine::catalog::{CatalogError, Declared, Table, TableName, View};
use stoa_engine::host::Engine;

use crate::columns;
use crate::error::SqlError;
use crate::statement::table_name;

pub(crate) struct Update {
    kind: Kind,
    /// For IF EXISTS and IF NOT EXISTS.
    tolerant: bool,
    /// The query whose rows go into the table.
    pub(crate) rows: Option<LogicalPlan>,
}

#[derive(Clone)]
enum Kind {
    CreateSchema(String),
    DropSchema { name: String, cascade: bool },
    CreateTable(TableName, Vec<Declared>),
    DropTable(TableName),
    Insert(Arc<Table>),
}

impl Update {
    /// Declared columns are read here, so that they have the same types as an expansion's.
    pub(crate) fn from_statement(
        view: &View,
        statement: &Statement,
    ) -> Result<Option<Update>, SqlError> {
        let Statement::Statement(statement) = statement else { return Ok(None) };
        let ast::Statement::CreateTable(create) = &**statement else { return Ok(None) };
        let constrained = |column: &ast::ColumnDef| {
            column.options.iter().any(|option| option.option != ast::ColumnOption::Null)
        };
        if create.or_replace
            || create.temporary
            || !create.constraints.is_empty()
            || create.columns.iter().any(constrained)
        {
            return Err(SqlError::invalid(
                "a table has only columns that can be null: no constraints, defaults, TEMPORARY or OR REPLACE",
            ));
        }
        if create.query.is_some() {
            return Ok(None);
        }
        let name = table_name(view, &object_name_to_table_reference(create.name.clone(), true)?)?;
        let columns = create
            .columns
            .iter()
            .map(|column| columns::declared(&column.name, &column.data_type, columns::folded));
        Ok(Some(Update {
            kind: Kind::CreateTable(name, columns.collect::<Result<_, _>>()?),
            tolerant: create.if_not_exists,
            rows: None,
        }))
    }

    pub(crate) fn from_plan(view: &View, plan: &LogicalPlan) -> Result<Option<Update>, SqlError> {
        let schema_name = |catalog: Option<&str>, schema: &str| {
            table_name(view, &TableReference::full(catalog.unwrap_or(&view.name), schema, ""))
        };
        let (kind, tolerant, rows) = match plan {
            LogicalPlan::Ddl(DdlStatement::CreateCatalogSchema(create)) => {
                let (catalog, name) = create
                    .schema_name
                    .split_once('.')
                    .map_or((None, &*create.schema_name), |(catalog, name)| (Some(catalog), name));
                (Kind::CreateSchema(schema_name(catalog, name)?.schema), create.if_not_exists, None)
            }
            LogicalPlan::Ddl(DdlStatement::DropCatalogSchema(drop)) => {
                let catalog = if let SchemaReference::Full { catalog, .. } = &drop.name {
                    Some(&**catalog)
                } else {
                    None
                };
                (
                    Kind::DropSchema {
                        name: schema_name(catalog, drop.name.schema_name())?.schema,
                        cascade: drop.cascade,
                    },
                    drop.if_exists,
                    None,
                )
            }
            LogicalPlan::Ddl(DdlStatement::CreateMemoryTable(create)) => {
                let columns = create.input.schema().fields().iter().map(|field| {
                    match columns::from_arrow(field.data_type()) {
                        Some(kind) => Ok(Declared::new(field.name(), kind)),
                        None => Err(SqlError::Invalid(format!(
                            "column {:?} is {}, which Stoa does not store",
                            field.name(),
                            field.data_type()
                        ))),
                    }
                });
                let kind = Kind::CreateTable(
                    table_name(view, &create.name)?,
                    columns.collect::<Result<_, _>>()?,
                );
                (kind, create.if_not_exists, Some(&create.input))
            }
            LogicalPlan::Ddl(DdlStatement::DropTable(drop)) => {
                (Kind::DropTable(table_name(view, &drop.name)?), drop.if_exists, None)
            }
            LogicalPlan::Dml(write) if table_name(view, &write.table_name)?.is_topic() => {
                return Err(SqlError::invalid(
                    "SQL cannot write to a topic. Produce with a Kafka client or `stoa produce`",
                ));
            }
            LogicalPlan::Dml(write) if write.op == WriteOp::Insert(InsertOp::Append) => (
                Kind::Insert(view.table(&table_name(view, &write.table_name)?)?.clone()),
                false,
                Some(&write.input),
            ),
            _ => return Ok(None),
        };
        Ok(Some(Update { kind, tolerant, rows: rows.map(|rows| LogicalPlan::clone(rows)) }))
    }

    pub(crate) fn check(&self, rights: Rights<'_>) -> Result<(), Denied> {
        match &self.kind {
            Kind::CreateSchema(name) => rights.check_schema(Operation::Create, name),
            Kind::DropSchema { name, .. } => rights.check_schema(Operation::Delete, name),
            Kind::CreateTable(name, _) => rights.check_table(Operation::Create, name),
            Kind::DropTable(name) => rights.check_table(Operation::Delete, name),
            Kind::Insert(table) => rights.check_table(Operation::Write, &table.name),
        }
    }

    /// `rows` are those of [`Update::rows`], for each set of parameters. Returns how many were added.
    pub(crate) async fn apply(
        &self,
        engine: &Engine,
        principal: Principal,
        rows: Vec<RecordBatch>,
    ) -> Result<u64, SqlError> {
        let (kind, view) = (self.kind.clone(), principal.view());
        let table = match kind {
            Kind::Insert(table) => Ok(Some(table)),
            kind => {
                let changed =
                    engine.change_catalog_as(&principal, move |catalog, clock| match &kind {
                        Kind::CreateSchema(name) => {
                            catalog.create_schema(view, name).map(|()| None)
                        }
                        Kind::DropSchema { name, cascade } => {
                            catalog.drop_schema(view, name, *cascade).map(|()| None)
                        }
                        Kind::CreateTable(name, columns) => {
                            catalog.create_table(view, name, columns, clock).map(Some)
                        }
                        Kind::DropTable(name) => catalog.drop_table(view, name).map(|_| None),
                        Kind::Insert(_) => unreachable!("an insert changes no catalog"),
                    });
                changed.await
            }
        };
        let creates = matches!(self.kind, Kind::CreateSchema(_) | Kind::CreateTable(..));
        match table {
            Ok(Some(table)) if !rows.is_empty() => {
                let batches =
                    rows.iter().map(|batch| conform(batch, &table)).collect::<Result<_, _>>()?;
                match creates {
                    true => engine.fill_as(&principal, &table, batches).await??,
                    false => engine.insert_as(&principal, &table, batches).await??,
                }
                Ok(rows.iter().map(|batch| batch.num_rows() as u64).sum())
            }
            Ok(_) => Ok(0),
            Err(CatalogError::Exists(_)) if self.tolerant && creates => Ok(0),
            Err(
                CatalogError::UnknownTable(_)
                | CatalogError::UnknownTopic(_)
                | CatalogError::UnknownSchema(_),
            ) if self.tolerant && !creates => Ok(0),
            Err(error) => Err(error.into()),
        }
    }
}

/// A statement's rows commit together, so all of them are held first.
pub(crate) async fn gather(
    mut stream: SendableRecordBatchStream,
    rows: &mut Vec<RecordBatch>,
    left_bytes: &mut usize,
) -> Result<(), SqlError> {
    while let Some(batch) = stream.try_next().await? {
        let size_bytes = batch
            .columns()
            .iter()
            .map(|column| column.to_data().get_slice_memory_size())
            .sum::<Result<usize, _>>()?;
        let too_many = || {
            SqlError::OutOfMemory(
                "The rows of one INSERT commit together; insert them in parts".into(),
            )
        };
        *left_bytes = left_bytes.checked_sub(size_bytes).ok_or_else(too_many)?;
        rows.push(batch);
    }
    Ok(())
}

/// Gives rows the table's own types and fields, and buffers that hold nothing else.
fn conform(batch: &RecordBatch, table: &Table) -> Result<RecordBatch, SqlError> {
    let fields = &table.schema().fields()[..table.visible_columns()];
    let (all, strict) = (
        UInt32Array::from_iter_values(0..batch.num_rows() as u32),
        CastOptions { safe: false, ..CastOptions::default() },
    );
    let columns = batch.columns().iter().zip(fields).map(|(column, field)| {
        take(&cast_with_options(column, field.data_type(), &strict)?, &all, None)
    });
    Ok(RecordBatch::try_new(
        Arc::new(Schema::new(fields.to_vec())),
        columns.collect::<Result<Vec<ArrayRef>, _>>()?,
    )?)
}
