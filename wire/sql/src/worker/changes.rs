//! Reads the statements that change something.

use datafusion::common::{SchemaReference, TableReference};
use datafusion::logical_expr::dml::InsertOp;
use datafusion::logical_expr::{DdlStatement, LogicalPlan, WriteOp};
use datafusion::sql::planner::object_name_to_table_reference;
use datafusion::sql::sqlparser::ast::{
    self, AlterTableOperation, ObjectName, ObjectType, RenameTableNameKind,
};
use stoa_engine::catalog::{DEFAULT_SCHEMA, Declared, TableName};

use crate::change::{Alteration, Change, Existing};
use crate::columns::{self, folded};
use crate::messages::Failure;

pub(super) const UNSUPPORTED: &str = "this statement is not supported. Stoa runs queries, INSERT, UPDATE, DELETE, TRUNCATE, SET TIME ZONE, ALTER TABLE, \
    and CREATE and DROP of schemas, tables and SQL views. SQL cannot read or write files; `stoa table load` sends one";
const NO_CONSTRAINTS: &str =
    "a table has only columns that can be null: no constraints, defaults or TEMPORARY";
const ALTERATIONS: &str = "ALTER TABLE can add, drop and rename columns, or else rename the table";

fn table_name(catalog: &str, reference: &TableReference) -> Result<TableName, Failure> {
    match reference.catalog() {
        Some(named) if named != catalog => {
            Err(Failure::Invalid(format!("the only catalog here is {catalog:?}")))
        }
        _ => Ok(TableName::new(reference.schema().unwrap_or(DEFAULT_SCHEMA), reference.table())),
    }
}

pub(super) fn named(catalog: &str, name: &ObjectName) -> Result<TableName, Failure> {
    table_name(catalog, &object_name_to_table_reference(name.clone(), true)?)
}

pub(super) fn existing(or_replace: bool, if_not_exists: bool) -> Result<Existing, Failure> {
    match (or_replace, if_not_exists) {
        (true, true) => Err(Failure::invalid("OR REPLACE and IF NOT EXISTS do not go together")),
        (true, _) => Ok(Existing::Replace),
        (_, true) => Ok(Existing::Keep),
        _ => Ok(Existing::Refuse),
    }
}

/// Declared columns are read here, so that they have the same types as an expansion's.
fn declared(column: &ast::ColumnDef) -> Result<Declared, Failure> {
    match column.options.iter().all(|option| option.option == ast::ColumnOption::Null) {
        true => Ok(columns::declared(&column.name, &column.data_type, folded)?),
        false => Err(Failure::invalid(NO_CONSTRAINTS)),
    }
}

/// `None` for a statement that DataFusion must plan.
pub(super) fn of_statement(
    catalog: &str,
    statement: &ast::Statement,
) -> Result<Option<Change>, Failure> {
    use ast::Statement::{
        CreateSchema, Explain, ExplainTable, Insert, Query, ShowColumns, ShowCreate, ShowFunctions,
        ShowTables, ShowVariable,
    };
    Ok(Some(match statement {
        ast::Statement::CreateTable(create) => {
            let columns = create.columns.iter().map(declared).collect::<Result<_, _>>()?;
            let existing = existing(create.or_replace, create.if_not_exists)?;
            match create.query {
                _ if create.temporary || !create.constraints.is_empty() => {
                    return Err(Failure::invalid(NO_CONSTRAINTS));
                }
                _ if create.inherits.is_some()
                    || create.partition_of.is_some()
                    || create.like.is_some()
                    || create.clone.is_some() =>
                {
                    return Err(Failure::invalid(
                        "INHERITS, PARTITION OF, LIKE and CLONE are not supported; use CREATE TABLE … AS SELECT",
                    ));
                }
                Some(_) => return Ok(None),
                None => Change::CreateTable {
                    name: named(catalog, &create.name)?,
                    columns,
                    existing,
                    has_rows: false,
                    makes_schema: false,
                },
            }
        }
        ast::Statement::Drop {
            object_type: kind @ (ObjectType::Table | ObjectType::View),
            names,
            if_exists,
            ..
        } => {
            let (names, if_exists) = (
                names.iter().map(|name| named(catalog, name)).collect::<Result<_, _>>()?,
                *if_exists,
            );
            if *kind == ObjectType::Table {
                Change::DropTables { names, if_exists }
            } else {
                Change::DropSqlViews { names, if_exists }
            }
        }
        ast::Statement::AlterTable(alter) => {
            let (name, mut steps) = (named(catalog, &alter.name)?, Vec::new());
            for operation in &alter.operations {
                steps.extend(alterations(catalog, &name, operation)?);
            }
            if steps.len() > 1 && steps.iter().any(|step| matches!(step, Alteration::Rename(_))) {
                return Err(Failure::invalid(ALTERATIONS));
            }
            Change::AlterTable { name, steps, if_exists: alter.if_exists }
        }
        Query(_)
        | Insert(_)
        | CreateSchema { .. }
        | ast::Statement::Drop { object_type: ObjectType::Schema, .. }
        | Explain { .. }
        | ExplainTable { .. }
        | ShowTables { .. }
        | ShowColumns { .. }
        | ShowCreate { .. }
        | ShowFunctions { .. }
        | ShowVariable { .. } => return Ok(None),
        _ => return Err(Failure::invalid(UNSUPPORTED)),
    }))
}

fn alterations(
    catalog: &str,
    table: &TableName,
    operation: &AlterTableOperation,
) -> Result<Vec<Alteration>, Failure> {
    Ok(match operation {
        AlterTableOperation::AddColumn {
            column_def, if_not_exists, column_position: None, ..
        } => {
            vec![Alteration::AddColumn {
                column: declared(column_def)?,
                if_missing: *if_not_exists,
            }]
        }
        AlterTableOperation::DropColumn { column_names, if_exists, .. } => column_names
            .iter()
            .map(|name| Alteration::DropColumn { name: folded(name), if_exists: *if_exists })
            .collect(),
        AlterTableOperation::RenameColumn { old_column_name, new_column_name } => {
            vec![Alteration::RenameColumn {
                from: folded(old_column_name),
                to: folded(new_column_name),
            }]
        }
        AlterTableOperation::RenameTable {
            table_name: RenameTableNameKind::To(to) | RenameTableNameKind::As(to),
        } => {
            let name = named(catalog, to)?;
            // A name without a schema stays in the table's.
            vec![Alteration::Rename(if to.0.len() == 1 {
                TableName::new(&table.schema, &name.table)
            } else {
                name
            })]
        }
        _ => return Err(Failure::invalid(ALTERATIONS)),
    })
}

/// The change, if the plan makes one, and the query that is left to run.
pub(super) fn of_plan(
    catalog: &str,
    plan: LogicalPlan,
) -> Result<(Option<Change>, Option<LogicalPlan>), Failure> {
    let schema_name = |named: Option<&str>, schema: &str| {
        table_name(catalog, &TableReference::full(named.unwrap_or(catalog), schema, ""))
            .map(|name| name.schema)
    };
    let (change, rows) = match &plan {
        LogicalPlan::Ddl(DdlStatement::CreateCatalogSchema(create)) => {
            let (named, name) = create
                .schema_name
                .split_once('.')
                .map_or((None, &*create.schema_name), |(named, name)| (Some(named), name));
            (
                Change::CreateSchema {
                    name: schema_name(named, name)?,
                    if_missing: create.if_not_exists,
                },
                None,
            )
        }
        LogicalPlan::Ddl(DdlStatement::DropCatalogSchema(drop)) => {
            let named = if let SchemaReference::Full { catalog, .. } = &drop.name {
                Some(&**catalog)
            } else {
                None
            };
            let name = schema_name(named, drop.name.schema_name())?;
            (Change::DropSchema { name, cascade: drop.cascade, if_exists: drop.if_exists }, None)
        }
        LogicalPlan::Ddl(DdlStatement::CreateMemoryTable(create)) => {
            // The columns are those of the query, once its types are coerced.
            let (name, existing) = (
                table_name(catalog, &create.name)?,
                existing(create.or_replace, create.if_not_exists)?,
            );
            (
                Change::CreateTable {
                    name,
                    columns: Vec::new(),
                    existing,
                    has_rows: true,
                    makes_schema: false,
                },
                Some(&create.input),
            )
        }
        LogicalPlan::Dml(write) if write.op == WriteOp::Insert(InsertOp::Append) => {
            (Change::Insert(table_name(catalog, &write.table_name)?), Some(&write.input))
        }
        _ => return Ok((None, Some(plan))),
    };
    Ok((Some(change), rows.map(|rows| LogicalPlan::clone(rows))))
}
