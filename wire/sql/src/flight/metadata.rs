//! What Flight SQL clients ask about the server and its tables.

use arrow::array::RecordBatch;
use arrow_flight::error::Result;
use arrow_flight::sql::metadata::SqlInfoDataBuilder;
use arrow_flight::sql::{
    CommandGetCatalogs, CommandGetDbSchemas, CommandGetSqlInfo, CommandGetTableTypes,
    CommandGetTables, SqlInfo,
};
use stoa_engine::catalog::View;

use crate::catalog::visible_schema;

const TABLE_TYPE: &str = "TABLE";

pub(super) fn catalogs(command: CommandGetCatalogs, view: &View) -> Result<RecordBatch> {
    let mut builder = command.into_builder();
    builder.append(&view.name);
    builder.build()
}

pub(super) fn schemas(command: CommandGetDbSchemas, view: &View) -> Result<RecordBatch> {
    let mut builder = command.into_builder();
    view.schemas().for_each(|schema| builder.append(&view.name, schema));
    builder.build()
}

pub(super) fn tables(command: CommandGetTables, view: &View) -> Result<RecordBatch> {
    let mut builder = command.into_builder();
    for table in view.tables() {
        builder.append(
            &view.name,
            &table.name.schema,
            &table.name.table,
            TABLE_TYPE,
            &visible_schema(table),
        )?;
    }
    builder.build()
}

pub(super) fn table_types(command: CommandGetTableTypes, _: &View) -> Result<RecordBatch> {
    let mut builder = command.into_builder();
    builder.append(TABLE_TYPE);
    builder.build()
}

pub(super) fn server(command: CommandGetSqlInfo, _: &View) -> Result<RecordBatch> {
    let mut facts = SqlInfoDataBuilder::new();
    facts.append(SqlInfo::FlightSqlServerName, "Stoa");
    facts.append(SqlInfo::FlightSqlServerVersion, env!("CARGO_PKG_VERSION"));
    facts.append(SqlInfo::FlightSqlServerArrowVersion, arrow::ARROW_VERSION);
    facts.append(SqlInfo::FlightSqlServerReadOnly, false);
    facts.append(SqlInfo::FlightSqlServerSql, true);
    facts.append(SqlInfo::FlightSqlServerSubstrait, false);
    facts.append(SqlInfo::FlightSqlServerTransaction, 0);
    facts.append(SqlInfo::SqlDdlCatalog, false);
    facts.append(SqlInfo::SqlDdlSchema, true);
    facts.append(SqlInfo::SqlDdlTable, true);
    facts.append(SqlInfo::SqlIdentifierQuoteChar, "\"");
    command.into_builder(&facts.build()?).build()
}
