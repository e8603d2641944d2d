//! Parses events' JSON values straight into the columns of a table.
//!
//! Invariant: every value gives exactly one row. What cannot be read is null there, with the
//! cause in `_error` and the bytes in `_value`.

mod column;
mod infer;
pub mod json;
mod numbers;
mod object;
mod plain;
mod report;
mod scalar;
#[cfg(test)]
mod tests;
mod times;

use std::sync::Arc;

use arrow::array::{
    ArrayRef, BinaryBuilder, Int32Array, Int64Array, RecordBatch, TimestampMillisecondArray,
};
use arrow::datatypes::{Schema, SchemaRef};

pub use infer::infer;

use crate::catalog::{Expansion, Table, provenance};
use crate::ids::{FieldId, Offset, PartitionId};
use object::Object;
use report::{Path, Report};

/// The event that a row comes from.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Origin {
    pub(crate) partition: PartitionId,
    pub(crate) offset: Offset,
    pub(crate) broker_ms: i64,
}

#[derive(Debug)]
pub(crate) struct Expander {
    schema: SchemaRef,
    root: Object,
    report: Report,
    origins: Vec<Origin>,
    values: BinaryBuilder,
    copy_source: bool,
}

impl Expander {
    pub(crate) fn new(rule: &Expansion, target: &Table) -> Expander {
        let field_of = |id: FieldId| target.schema().fields()[target.position_of(id)].clone();
        let column = |id: FieldId| {
            target
                .columns()
                .iter()
                .find(|column| column.id == id)
                .expect("the catalog keeps mapped columns")
        };
        let mut root = Object::default();
        for mapping in &rule.mappings {
            root.add(&mapping.path, &column(mapping.column).kind, Some(mapping.column));
        }
        use provenance::{ERROR, EXCESS, MISSING, OFFSET, PARTITION, TIMESTAMP, VALUE};
        let added = [PARTITION, OFFSET, TIMESTAMP, MISSING, EXCESS, ERROR, VALUE];
        let added = added.map(|name| {
            target
                .columns()
                .iter()
                .find(|column| column.name == name)
                .expect("the catalog added it")
                .id
        });
        let fields: Vec<_> = root.columns().into_iter().chain(added).map(field_of).collect();
        let (schema, values) = (Arc::new(Schema::new(fields)), BinaryBuilder::new());
        Expander {
            schema,
            root,
            report: Report::default(),
            origins: Vec::new(),
            values,
            copy_source: rule.copy_source,
        }
    }

    /// Adds a row, and returns roughly how much memory that took.
    pub(crate) fn push(&mut self, origin: Origin, value: &[u8]) -> usize {
        let document = json::document(value);
        if document.first() == Some(&b'{') {
            self.root.push(document, &Path::ROOT, &mut self.report);
        } else {
            self.report.error(
                &Path::ROOT,
                if document.is_empty() { "it is empty" } else { "it is not a JSON object" },
            );
            self.root.push_null();
        }
        let (failed, reported_bytes) = self.report.end_row();
        let kept = Some(value).filter(|_| failed || self.copy_source);
        self.values.append_option(kept);
        self.origins.push(origin);
        value.len() + kept.map_or(0, <[u8]>::len) + reported_bytes + 8 * self.schema.fields().len()
    }

    /// Takes the rows so far.
    pub(crate) fn finish(&mut self) -> RecordBatch {
        let mut columns: Vec<ArrayRef> = Vec::with_capacity(self.schema.fields().len());
        self.root.finish(&mut columns);
        let origins = || self.origins.iter();
        columns.push(Arc::new(Int32Array::from_iter_values(
            origins().map(|origin| origin.partition.0),
        )));
        columns
            .push(Arc::new(Int64Array::from_iter_values(origins().map(|origin| origin.offset.0))));
        let times =
            TimestampMillisecondArray::from_iter_values(origins().map(|origin| origin.broker_ms));
        columns.push(Arc::new(
            times.with_data_type(self.schema.field(columns.len()).data_type().clone()),
        ));
        columns.extend(self.report.finish());
        columns.push(Arc::new(self.values.finish()));
        self.origins.clear();
        RecordBatch::try_new(self.schema.clone(), columns).expect("every column got every row")
    }
}
