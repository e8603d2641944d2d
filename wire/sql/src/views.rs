//! Queries work on string views, which are much faster to filter and group by. Tables and results
//! have plain strings, which every Arrow client reads.

use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::compute::cast;
use arrow::datatypes::{DataType, FieldRef, Schema, SchemaRef};
use arrow::error::ArrowError;

fn retyped(field: &FieldRef, kind: DataType) -> FieldRef {
    Arc::new(field.as_ref().clone().with_data_type(kind))
}

pub(crate) fn with_views(schema: &Schema) -> SchemaRef {
    let field = |field: &FieldRef| {
        if *field.data_type() == DataType::Utf8 {
            retyped(field, DataType::Utf8View)
        } else {
            field.clone()
        }
    };
    Arc::new(Schema::new(schema.fields().iter().map(field).collect::<Vec<_>>()))
}

fn plain(field: &FieldRef) -> FieldRef {
    let kind = match field.data_type() {
        DataType::Utf8View => DataType::Utf8,
        DataType::BinaryView => DataType::Binary,
        DataType::List(item) => DataType::List(plain(item)),
        DataType::Map(entry, sorted) => DataType::Map(plain(entry), *sorted),
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(plain).collect()),
        other => other.clone(),
    };
    retyped(field, kind)
}

/// A result's columns. All can be null, because planning and running may not agree on which cannot.
pub(crate) fn result_schema(schema: &Schema) -> SchemaRef {
    Arc::new(Schema::new(
        schema
            .fields()
            .iter()
            .map(|field| plain(field).as_ref().clone().with_nullable(true))
            .collect::<Vec<_>>(),
    ))
}

pub(crate) fn result_batch(
    batch: &RecordBatch,
    schema: &SchemaRef,
) -> Result<RecordBatch, ArrowError> {
    let columns = batch
        .columns()
        .iter()
        .zip(schema.fields())
        .map(|(column, field)| cast(column, field.data_type()));
    let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    RecordBatch::try_new_with_options(schema.clone(), columns.collect::<Result<_, _>>()?, &options)
}
