//! The types of columns inside a query, and in its result.
//!
//! Queries work on string views, which are much faster to filter and group by. Tables and results
//! have plain strings, which every Arrow client reads. Timestamps are stored in UTC, and a query sees
//! them in its session's time zone.

use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};
use arrow::error::ArrowError;
use stoa_engine::catalog::Table;

/// A table's columns as SQL shows them, without the storage's field IDs.
pub(crate) fn visible_schema(table: &Table) -> SchemaRef {
    first_columns(table, table.visible_columns())
}

/// The same, with those that say where each row is.
pub(super) fn schema_with_row_ids(table: &Table) -> SchemaRef {
    first_columns(table, table.schema().fields().len() - table.version_fields().len())
}

fn first_columns(table: &Table, count: usize) -> SchemaRef {
    let fields = (table.schema().fields().iter().take(count))
        .map(|field| Field::new(field.name(), field.data_type().clone(), field.is_nullable()));
    Arc::new(Schema::new(fields.collect::<Vec<_>>()))
}

fn retyped(field: &FieldRef, kind: DataType) -> FieldRef {
    Arc::new(field.as_ref().clone().with_data_type(kind))
}

fn each_field(schema: &Schema, change: impl Fn(&FieldRef) -> FieldRef) -> SchemaRef {
    Arc::new(Schema::new(schema.fields().iter().map(change).collect::<Vec<_>>()))
}

/// Changes each type that has no other inside it.
fn each_leaf(kind: &DataType, change: &impl Fn(&DataType) -> DataType) -> DataType {
    let inner = |field: &FieldRef| retyped(field, each_leaf(field.data_type(), change));
    match kind {
        DataType::List(item) => DataType::List(inner(item)),
        DataType::LargeList(item) => DataType::LargeList(inner(item)),
        DataType::FixedSizeList(item, length) => DataType::FixedSizeList(inner(item), *length),
        DataType::Map(entry, sorted) => DataType::Map(inner(entry), *sorted),
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(inner).collect()),
        DataType::Dictionary(_, value) => each_leaf(value, change),
        leaf => change(leaf),
    }
}

/// How a query holds its tables' strings.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Strings {
    Views,
    /// A view keeps a whole buffer alive. Windows and sort-merge joins would so keep all of their input.
    Plain,
}

impl Strings {
    pub(super) fn apply(self, schema: SchemaRef) -> SchemaRef {
        each_field(&schema, |field| match (self, field.data_type()) {
            (Strings::Views, DataType::Utf8) => retyped(field, DataType::Utf8View),
            _ => field.clone(),
        })
    }
}

/// Changes only the timestamps that have a zone.
pub(super) fn in_zone(schema: &Schema, zone: &str) -> SchemaRef {
    let change = |kind: &DataType| match kind {
        DataType::Timestamp(unit, Some(_)) => DataType::Timestamp(*unit, Some(zone.into())),
        other => other.clone(),
    };
    each_field(schema, |field| retyped(field, each_leaf(field.data_type(), &change)))
}

/// A result's columns. All can be null, because planning and running may not agree on which cannot.
pub(super) fn result_schema(schema: &Schema) -> SchemaRef {
    let plain = |kind: &DataType| match kind {
        DataType::Utf8View => DataType::Utf8,
        DataType::BinaryView => DataType::Binary,
        other => other.clone(),
    };
    each_field(schema, |field| {
        Arc::new(
            field
                .as_ref()
                .clone()
                .with_data_type(each_leaf(field.data_type(), &plain))
                .with_nullable(true),
        )
    })
}

/// A value that does not fit is an error.
pub(super) fn cast_batch(
    batch: &RecordBatch,
    schema: &SchemaRef,
) -> Result<RecordBatch, ArrowError> {
    let strict = CastOptions { safe: false, ..CastOptions::default() };
    let columns = batch
        .columns()
        .iter()
        .zip(schema.fields())
        .map(|(column, field)| cast_with_options(column, field.data_type(), &strict));
    let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    RecordBatch::try_new_with_options(schema.clone(), columns.collect::<Result<_, _>>()?, &options)
}
