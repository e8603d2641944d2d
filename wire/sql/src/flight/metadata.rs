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
    let mut entries = SqlInfoDataBuilder::new();
    entries.append(SqlInfo::FlightSqlServerName, "Stoa");
    entries.append(SqlInfo::FlightSqlServerVersion, env!("CARGO_PKG_VERSION"));
    entries.append(SqlInfo::FlightSqlServerArrowVersion, arrow::ARROW_VERSION);
    entries.append(SqlInfo::FlightSqlServerReadOnly, false);
    entries.append(SqlInfo::FlightSqlServerSql, true);
    entries.append(SqlInfo::FlightSqlServerSubstrait, false);
    entries.append(SqlInfo::FlightSqlServerTransaction, 0);
    entries.append(SqlInfo::SqlDdlCatalog, false);
    entries.append(SqlInfo::SqlDdlSchema, true);
    entries.append(SqlInfo::SqlDdlTable, true);
    entries.append(SqlInfo::SqlIdentifierQuoteChar, "\"");
    command.into_builder(&entries.build()?).build()
}
