//! A table's columns as Iceberg describes them, with the IDs that its sealed files have.

use std::collections::HashSet;

use arrow::datatypes::{DataType, Field};
use serde_json::{Value, json};
use stoa_engine::catalog::Table;
use stoa_engine::export::iceberg_type;
use stoa_engine::ids::FieldId;

/// A manifest has counts and bounds of this many columns and fields of structs, as Iceberg's own writers do.
const MAX_MEASURED: usize = 100;

#[derive(Default)]
pub(crate) struct Schema {
    pub(crate) json: Value,
    /// It changes whenever the columns do.
    pub(crate) id: i32,
    pub(crate) last_column: i32,
    /// The plain fields that are in no list and no map.
    pub(crate) measured: Vec<i32>,
    /// Of each field, in lower case and with the names of its structs before it.
    paths: HashSet<String>,
}

impl Schema {
    pub(crate) fn of(table: &Table) -> Schema {
        let (mut schema, stored) = (Schema::default(), table.numbered_schema());
        let fields = stored.fields()[..table.visible_columns()].iter();
        let fields = Value::from_iter(fields.map(|field| schema.field(field, "", true)));
        schema.id = (twox_hash::XxHash64::oneshot(0, fields.to_string().as_bytes()) >> 33) as i32;
        schema.json = json!({ "type": "struct", "schema-id": schema.id, "fields": fields });
        schema
    }

    fn id(&mut self, field: &Field) -> i32 {
        let id = FieldId::of(field).expect("a numbered schema has an ID on every field").0 as i32;
        self.last_column = self.last_column.max(id);
        id
    }

    /// Readers ignore case, or take a dot for a struct's. A name that they could not tell from an earlier one gets its ID.
    fn field(&mut self, field: &Field, parent: &str, is_single: bool) -> Value {
        let (id, mut name) = (self.id(field), field.name().clone());
        while !self.paths.insert(format!("{parent}.{name}").to_lowercase()) {
            name = format!("{name}_{id}");
        }
        let kind = self.kind(field, &format!("{parent}.{name}"), is_single);
        if is_single && kind.is_string() && self.measured.len() < MAX_MEASURED {
            self.measured.push(id);
        }
        json!({ "id": id, "name": name, "required": !field.is_nullable(), "type": kind })
    }

    fn kind(&mut self, field: &Field, path: &str, is_single: bool) -> Value {
        match field.data_type() {
            DataType::Struct(fields) => {
                let fields =
                    Value::from_iter(fields.iter().map(|own| self.field(own, path, is_single)));
                json!({ "type": "struct", "fields": fields })
            }
            DataType::List(item) => json!({
                "type": "list",
                "element-id": self.id(item),
                "element": self.kind(item, path, false),
                "element-required": false,
            }),
            DataType::Map(entries, _) if let DataType::Struct(pair) = entries.data_type() => {
                json!({
                    "type": "map",
                    "key-id": self.id(&pair[0]),
                    "key": self.kind(&pair[0], path, false),
                    "value-id": self.id(&pair[1]),
                    "value": self.kind(&pair[1], path, false),
                    "value-required": false,
                })
            }
            plain => Value::from(match iceberg_type(plain) {
                DataType::Decimal128(precision, scale) => {
                    return format!("decimal({precision}, {scale})").into();
                }
                DataType::Boolean => "boolean",
                DataType::Int32 => "int",
                DataType::Int64 => "long",
                DataType::Float32 => "float",
                DataType::Float64 => "double",
                DataType::Utf8 => "string",
                DataType::Binary => "binary",
                DataType::Date32 => "date",
                DataType::Time64(_) => "time",
                DataType::Timestamp(..) => "timestamptz",
                other => unreachable!("no column is of type {other}"),
            }),
        }
    }
}
