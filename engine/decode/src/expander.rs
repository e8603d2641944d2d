//! Parses events' JSON values straight into the columns of a table.
//!
//! Invariant: every value gives exactly one row. What cannot be read is null there, with the
//! cause in `_error` and the bytes in `_value`.

use std::sync::Arc;

use arrow::array::{BinaryBuilder, Int32Array, Int64Array, RecordBatch, TimestampMillisecondArray};
use arrow::datatypes::{FieldRef, Schema};
use foldhash::HashMap;
use stoa_catalog::{Expansion, Table, provenance};
use stoa_format::{Offset, PartitionId};

use crate::column::{self, Object};
use crate::json;
use crate::report::{self, FieldPath, Report};

/// The event that a row comes from.
#[derive(Clone, Copy, Debug)]
pub struct Origin {
    pub partition: PartitionId,
    pub offset: Offset,
    pub broker_ms: i64,
}

/// Rows are taken out as a block once they hold about this much.
const BLOCK_BYTES: usize = 1 << 20;
/// The most values in a block, null or not. One row can bring every column into use.
const BLOCK_CELLS: usize = 1 << 20;
/// What a row's origin and its report take at least.
const ROW_BYTES: usize = 40;
/// The most that a row's lists, maps and report take, besides the text that they hold.
pub const MAX_ADDED_BYTES: usize = 17 * report::MAX_ITEM_CELLS + (2 << 20);

#[derive(Debug)]
pub struct Expander {
    /// The columns that every expansion has.
    provenance: [FieldRef; 7],
    root: Object,
    report: Report,
    origins: Vec<Origin>,
    values: BinaryBuilder,
    copy_source: bool,
    /// What the rows hold besides one value in each column that is in use.
    varying_bytes: usize,
    /// The values in a row with every column, and in the widest item of any list or map.
    row_cells: usize,
    item_cells: usize,
}

impl Expander {
    /// `rule` and `target` must be of one catalog.
    pub fn new(rule: &Expansion, target: &Table) -> Expander {
        let all = || target.columns().iter().zip(target.schema().fields());
        let by_id: HashMap<_, _> = all().map(|found| (found.0.id, found)).collect();
        let (mut root, mut row_cells, mut item_cells) = (Object::default(), 1, 0);
        for mapping in &rule.mappings {
            let (column, field) = by_id[&mapping.column];
            root.add(&mapping.path, &column.kind, Some(field));
            row_cells += column::cells(&column.kind);
            item_cells = column::item_cells(&column.kind).max(item_cells);
        }
        use provenance::{ERROR, EXCESS, MISSING, OFFSET, PARTITION, TIMESTAMP, VALUE};
        let provenance =
            [PARTITION, OFFSET, TIMESTAMP, MISSING, EXCESS, ERROR, VALUE].map(|name| {
                all()
                    .find(|(column, _)| column.name == name)
                    .expect("the catalog added it")
                    .1
                    .clone()
            });
        Expander {
            provenance,
            root,
            report: Report::default(),
            origins: Vec::new(),
            values: BinaryBuilder::new(),
            copy_source: rule.copy_source,
            varying_bytes: 0,
            row_cells,
            item_cells,
        }
    }

    /// The most work that `rows` events of `bytes` together can be, in about nanoseconds. Their rows
    /// take no more bytes than that.
    pub fn most_work(&self, rows: usize, bytes: usize) -> usize {
        // An item takes three bytes of JSON, and each of its fields can be missing.
        let of_row = ROW_BYTES + 8 * self.row_cells + 48 * self.row_cells.min(report::MAX_NAMES);
        rows.saturating_mul(of_row).saturating_add(bytes.saturating_mul(4 + 16 * self.item_cells))
    }

    /// Adds a row.
    pub fn push(&mut self, origin: Origin, value: &[u8]) {
        let document = json::document(value);
        if document.first() == Some(&b'{') {
            self.root.push(document, &FieldPath::ROOT, &mut self.report);
        } else {
            self.report.error(
                &FieldPath::ROOT,
                if document.is_empty() { "it is empty" } else { "it is not a JSON object" },
            );
            self.root.push_nulls(1);
        }
        let (failed, reported_bytes) = self.report.end_row();
        let kept = Some(value).filter(|_| failed || self.copy_source);
        self.values.append_option(kept);
        self.origins.push(origin);
        self.varying_bytes += value.len() + kept.map_or(0, <[u8]>::len) + reported_bytes;
    }

    /// Roughly what the rows so far take. A column in which all of them are null takes nothing.
    pub fn size_bytes(&self) -> usize {
        self.varying_bytes + self.origins.len() * (ROW_BYTES + 8 * self.report.cells_in_use)
    }

    /// Whether the rows so far should be taken before another is added.
    pub fn is_full(&self) -> bool {
        self.size_bytes() >= BLOCK_BYTES || self.origins.len() * self.row_cells >= BLOCK_CELLS
    }

    /// Takes the rows so far. A declared column that none of them has is left out.
    pub fn finish(&mut self) -> RecordBatch {
        let (mut fields, mut columns) = (Vec::new(), Vec::new());
        self.root.finish_columns(&mut fields, &mut columns);
        fields.extend(self.provenance.clone());
        let origins = || self.origins.iter();
        columns.push(Arc::new(Int32Array::from_iter_values(
            origins().map(|origin| origin.partition.0),
        )));
        columns
            .push(Arc::new(Int64Array::from_iter_values(origins().map(|origin| origin.offset.0))));
        let times =
            TimestampMillisecondArray::from_iter_values(origins().map(|origin| origin.broker_ms));
        columns.push(Arc::new(times.with_data_type(fields[columns.len()].data_type().clone())));
        columns.extend(self.report.finish());
        columns.push(Arc::new(self.values.finish()));
        self.origins.clear();
        self.varying_bytes = 0;
        RecordBatch::try_new(Arc::new(Schema::new(fields)), columns)
            .expect("every column got every row")
    }
}
