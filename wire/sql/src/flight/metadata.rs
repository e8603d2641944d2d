//! What Flight SQL clients ask about a view's tables.

use std::collections::HashMap;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field, FieldRef, Schema};
use arrow_flight::error::Result;
use arrow_flight::sql::{
    CommandGetCatalogs, CommandGetDbSchemas, CommandGetPrimaryKeys, CommandGetTableTypes,
    CommandGetTables,
};
use stoa_engine::catalog::View;

use crate::columns::type_name;
use crate::encoding::schema_from;
use crate::worker::types::visible_schema;

const TABLE_TYPE: &str = "TABLE";
const SQL_VIEW_TYPE: &str = "VIEW";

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
            &described(&visible_schema(table)),
        )?;
    }
    for found in view.sql_views() {
        builder.append(
            &view.name,
            &found.name.schema,
            &found.name.table,
            SQL_VIEW_TYPE,
            &described(&*schema_from(found.columns.clone())?),
        )?;
    }
    builder.build()
}

pub(super) fn table_types(command: CommandGetTableTypes, _: &View) -> Result<RecordBatch> {
    let mut builder = command.into_builder();
    builder.append(TABLE_TYPE);
    builder.append(SQL_VIEW_TYPE);
    builder.build()
}

/// With what JDBC shows of each column.
fn described(schema: &Schema) -> Schema {
    let describe = |field: &FieldRef| {
        let mut entries =
            vec![("TYPE_NAME", type_name(field.data_type())), ("IS_AUTO_INCREMENT", "0".into())];
        if let DataType::Decimal128(precision, scale) = field.data_type() {
            entries.extend([("PRECISION", precision.to_string()), ("SCALE", scale.to_string())]);
        }
        let entries =
            entries.into_iter().map(|(key, value)| (format!("ARROW:FLIGHT:SQL:{key}"), value));
        field.as_ref().clone().with_metadata(entries.collect::<HashMap<_, _>>())
    };
    Schema::new(schema.fields().iter().map(describe).collect::<Vec<_>>())
}

/// No table has a key.
pub(super) fn primary_keys(_: CommandGetPrimaryKeys, _: &View) -> Result<RecordBatch> {
    let mut fields = column_of_key("");
    fields.extend([
        Field::new("key_name", DataType::Utf8, true),
        Field::new("key_sequence", DataType::Int32, false),
    ]);
    Ok(RecordBatch::new_empty(Schema::new(fields).into()))
}

pub(super) fn foreign_keys<C>(_: C, _: &View) -> Result<RecordBatch> {
    let mut fields = [column_of_key("pk_"), column_of_key("fk_")].concat();
    fields.push(Field::new("key_sequence", DataType::Int32, false));
    fields
        .extend(["fk_key_name", "pk_key_name"].map(|name| Field::new(name, DataType::Utf8, true)));
    fields.extend(
        ["update_rule", "delete_rule"].map(|name| Field::new(name, DataType::UInt8, false)),
    );
    Ok(RecordBatch::new_empty(Schema::new(fields).into()))
}

fn column_of_key(prefix: &str) -> Vec<Field> {
    let names = [
        ("catalog_name", true),
        ("db_schema_name", true),
        ("table_name", false),
        ("column_name", false),
    ];
    names
        .map(|(name, is_nullable)| {
            Field::new(format!("{prefix}{name}"), DataType::Utf8, is_nullable)
        })
        .into()
}
