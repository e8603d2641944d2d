//! Loads rows that come with their types: from Parquet, or from a Flight client.

use arrow::array::{Array, ArrayRef, RecordBatch, make_comparator, new_null_array};
use arrow::compute::{CastOptions, cast, cast_with_options};
use arrow::datatypes::{DataType, Schema};
use arrow::util::display::array_value_to_string;
use stoa_engine::catalog::Declared;

use crate::columns::{self, type_name};
use crate::load::target::Target;
use crate::messages::Failure;
use crate::worker::writing::stored_schema;

pub(super) fn load(
    schema: &Schema,
    batches: impl Iterator<Item = Result<RecordBatch, Failure>>,
    target: &mut Target<'_>,
) -> Result<(), Failure> {
    let (columns, positions) = match target.columns.clone() {
        Some(columns) => (
            columns,
            target
                .positions_of(schema.fields().iter().map(|field| &**field.name()))
                .map_err(Failure::Invalid)?,
        ),
        None => (columns::for_schema(schema)?, (0..schema.fields().len()).collect()),
    };
    let (stored, mut rows_before) = (stored_schema(&columns), 0);
    let batches = batches.map(|batch| {
        let batch = batch?;
        if batch.num_columns() != positions.len() {
            return Err(Failure::invalid("the data changes its columns on the way"));
        }
        let mut arrays: Vec<_> = stored
            .fields()
            .iter()
            .map(|field| new_null_array(field.data_type(), batch.num_rows()))
            .collect();
        for (values, position) in batch.columns().iter().zip(&positions) {
            arrays[*position] = convert(values, &columns[*position], rows_before)?;
        }
        rows_before += batch.num_rows();
        Ok(RecordBatch::try_new(stored.clone(), arrays)?)
    });
    target.write(&columns, batches)
}

/// It refuses a value that the column cannot hold as it is.
fn convert(values: &ArrayRef, column: &Declared, rows_before: usize) -> Result<ArrayRef, Failure> {
    let (from, to) = (values.data_type(), column.kind.data_type());
    let mismatch = || {
        Failure::Invalid(format!(
            "column {:?} is {} in the data, and {} in the table",
            column.name,
            type_name(from),
            column.kind
        ))
    };
    // A number says nothing of its unit.
    if from.is_numeric() && to.is_temporal() || from.is_temporal() && to.is_numeric() {
        return Err(mismatch());
    }
    let converted = cast(values, &to).map_err(|_| mismatch())?;
    match first_loss(values, &converted) {
        None if to.is_nested() => {
            cast_with_options(values, &to, &CastOptions { safe: false, ..CastOptions::default() })
                .map_err(|_| mismatch())
        }
        None => Ok(converted),
        Some(row) => {
            let value = array_value_to_string(values, row).unwrap_or_default();
            let (number, value) = (rows_before + row + 1, &value[..value.floor_char_boundary(100)]);
            Err(Failure::Invalid(format!(
                "row {number}: {}: {value} does not fit {}",
                column.name, column.kind
            )))
        }
    }
}

/// The first row whose value has become null, or comes back as another.
fn first_loss(values: &ArrayRef, converted: &ArrayRef) -> Option<usize> {
    let (from, to) = (values.data_type(), converted.data_type());
    let nulls = values.logical_nulls();
    let is_lost = |row: &usize| {
        converted.is_null(*row) && nulls.as_ref().is_none_or(|nulls| nulls.is_valid(*row))
    };
    if from == to {
        return None;
    } else if converted.null_count() > values.logical_null_count() {
        return (0..values.len()).find(is_lost);
    }
    // Text has many spellings of one value, and whoever declares a REAL expects it to round.
    let is_exact = (from.is_numeric() || from.is_temporal() || from.is_nested())
        && !to.is_string()
        && *to != DataType::Float32;
    let back = cast(converted, from).ok().filter(|_| is_exact)?;
    let compare = make_comparator(values, &back, Default::default()).ok()?;
    (0..values.len()).find(|row| compare(*row, *row).is_ne())
}
