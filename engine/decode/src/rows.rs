//! Parses JSON objects into columns, for rows that must fit whole.

use arrow::array::{Array, ArrayRef, AsArray};
use stoa_format::Declared;

use crate::column::{self, ColumnBuilder};
use crate::report::{Report, ReportPath};

/// The most values in a batch, null or not.
const BATCH_CELLS: usize = 1 << 20;
const BATCH_BYTES: usize = 1 << 20;

/// It reads values as an expansion does. But what would be an `_error` or `_excess` there is refused.
#[derive(Debug)]
pub struct RowDecoder {
    builders: Vec<(String, ColumnBuilder)>,
    report: Report,
    /// Which of the columns the open row has.
    is_filled: Vec<bool>,
    row_cells: usize,
    rows: usize,
    size_bytes: usize,
}

impl RowDecoder {
    pub fn new(columns: &[Declared]) -> RowDecoder {
        RowDecoder {
            builders: columns
                .iter()
                .map(|column| (column.name.clone(), ColumnBuilder::new(&column.kind, None)))
                .collect(),
            report: Report::default(),
            is_filled: vec![false; columns.len()],
            row_cells: columns.iter().map(|column| column::cells(&column.kind)).sum(),
            rows: 0,
            size_bytes: 0,
        }
    }

    /// Gives the open row a value, as JSON, in the column at that position.
    pub fn push(&mut self, column: usize, value: &[u8]) {
        let (name, builder) = &mut self.builders[column];
        let path = ReportPath::ROOT.join(name);
        match std::mem::replace(&mut self.is_filled[column], true) {
            true => self.report.error(&path, "it is given twice"),
            false => builder.push_json(value, &path, &mut self.report),
        }
        self.size_bytes += value.len();
    }

    /// The columns that the row lacks are null. After an error, the decoder is of no more use.
    pub fn end_row(&mut self) -> Result<(), String> {
        for ((_, builder), is_filled) in self.builders.iter_mut().zip(&mut self.is_filled) {
            if !std::mem::take(is_filled) {
                builder.push_nulls(1);
            }
        }
        let has_excess = !self.report.excess.is_empty();
        let (has_error, reported_bytes) = self.report.end_row();
        self.size_bytes += reported_bytes;
        self.rows += 1;
        if !has_error && !has_excess {
            return Ok(());
        }
        let [_, excess, errors] = self.report.finish();
        let last = errors.len() - 1;
        Err(match has_error {
            true => errors.as_string::<i32>().value(last).to_owned(),
            false => format!(
                "the table has no field {}",
                excess.as_list::<i32>().value(last).as_string::<i32>().value(0)
            ),
        })
    }

    /// Whether the rows so far should be taken before another is added.
    pub fn is_full(&self) -> bool {
        self.size_bytes >= BATCH_BYTES || self.rows * self.row_cells >= BATCH_CELLS
    }

    /// Takes the rows so far.
    pub fn finish(&mut self) -> Vec<ArrayRef> {
        (self.rows, self.size_bytes) = (0, 0);
        self.report.finish();
        self.builders.iter_mut().map(|(_, builder)| builder.finish()).collect()
    }
}
