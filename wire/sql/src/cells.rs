//! Values as text for people to read: in the console, and in a spreadsheet.

use std::io::Write;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, LargeBinaryArray, RecordBatch, StringArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, FieldRef, Schema};
use arrow::error::ArrowError;
use arrow::json::writer::{Encoder, EncoderFactory, EncoderOptions, NullableEncoder, make_encoder};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use serde::Serialize;

use crate::floats::NamedFloats;

/// A row's values. `None` is null.
pub type Row = Vec<Option<String>>;

#[derive(Debug, Serialize)]
pub struct Column {
    pub name: String,
    /// `number`, `time`, `text` or `other`.
    pub kind: &'static str,
}

impl Column {
    pub fn of(field: &Field) -> Column {
        let kind = match field.data_type() {
            own if own.is_numeric() => "number",
            DataType::Timestamp(..) | DataType::Date32 | DataType::Date64 => "time",
            own if own.is_string() || own.is_binary() => "text",
            _ => "other",
        };
        Column { name: field.name().clone(), kind }
    }
}

/// Bytes are shown as text where they are text, and otherwise as PostgreSQL shows them.
fn text_of(bytes: &[u8]) -> String {
    let is_legible =
        |text: &&str| !text.contains(|one: char| one.is_control() && !one.is_whitespace());
    let in_hex = || {
        let digits = bytes.iter().flat_map(|byte| [byte >> 4, byte & 15]);
        "\\x".chars().chain(digits.filter_map(|digit| char::from_digit(digit.into(), 16))).collect()
    };
    str::from_utf8(bytes).ok().filter(is_legible).map_or_else(in_hex, str::to_owned)
}

/// Has [`text_of`] show the bytes inside a nested value too.
#[derive(Debug)]
struct Legible;

struct LegibleBytes(LargeBinaryArray);

impl Encoder for LegibleBytes {
    fn encode(&mut self, row: usize, output: &mut Vec<u8>) {
        serde_json::to_writer(output, &text_of(self.0.value(row)))
            .expect("writing to memory cannot fail");
    }
}

impl EncoderFactory for Legible {
    fn make_default_encoder<'a>(
        &self,
        field: &'a FieldRef,
        array: &'a dyn Array,
        options: &'a EncoderOptions,
    ) -> Result<Option<NullableEncoder<'a>>, ArrowError> {
        if !array.data_type().is_binary() {
            return NamedFloats.make_default_encoder(field, array, options);
        }
        let bytes = LegibleBytes(cast(array, &DataType::LargeBinary)?.as_binary().clone());
        Ok(Some(NullableEncoder::new(Box::new(bytes), array.nulls().cloned())))
    }
}

/// For a list, a map or a struct.
pub(crate) fn as_json(
    field: &FieldRef,
    column: &ArrayRef,
    encoders: Arc<dyn EncoderFactory>,
) -> Result<Row, ArrowError> {
    let options =
        EncoderOptions::default().with_explicit_nulls(true).with_encoder_factory(encoders);
    let mut encoder = make_encoder(field, column, &options)?;
    let texts = (0..column.len()).map(|row| {
        let mut text = Vec::new();
        (!encoder.is_null(row)).then(|| encoder.encode(row, &mut text))?;
        String::from_utf8(text).ok()
    });
    Ok(texts.collect())
}

/// One for each row.
pub fn texts(field: &FieldRef, column: &ArrayRef) -> Result<Row, ArrowError> {
    if field.data_type().is_binary() {
        let column = cast(column, &DataType::LargeBinary)?;
        return Ok(column.as_binary::<i64>().iter().map(|bytes| bytes.map(text_of)).collect());
    }
    // JSON has no map whose keys are not text, so such a value gets Arrow's notation.
    if field.data_type().is_nested()
        && let Ok(texts) = as_json(field, column, Arc::new(Legible))
    {
        return Ok(texts);
    }
    let (formatter, nulls) =
        (ArrayFormatter::try_new(column, &FormatOptions::new())?, column.logical_nulls());
    let is_valid = |row: usize| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
    (0..column.len())
        .map(|row| is_valid(row).then(|| formatter.value(row).try_to_string()).transpose())
        .collect()
}

pub(crate) fn write_line(output: &mut impl Write, line: &impl Serialize) -> Result<(), ArrowError> {
    serde_json::to_writer(&mut *output, line).map_err(std::io::Error::from)?;
    Ok(output.write_all(b"\n")?)
}

/// Each as a JSON array on a line of its own.
pub(crate) fn write_rows(output: &mut impl Write, batch: &RecordBatch) -> Result<(), ArrowError> {
    let columns = batch.schema_ref().fields().iter().zip(batch.columns());
    let columns: Vec<_> =
        columns.map(|(field, column)| texts(field, column)).collect::<Result<_, _>>()?;
    (0..batch.num_rows()).try_for_each(|row| {
        write_line(output, &Vec::from_iter(columns.iter().map(|column| &column[row])))
    })
}

/// A spreadsheet takes what follows a quote for text.
fn defused(text: String) -> String {
    let is_formula =
        text.starts_with(['\t', '\r']) || text.trim_start().starts_with(['=', '+', '-', '@']);
    if is_formula { format!("'{text}") } else { text }
}

/// All as text, in which no name or value is a formula. A negative number stays a number.
pub(crate) fn for_spreadsheet(batch: &RecordBatch) -> Result<RecordBatch, ArrowError> {
    let (mut fields, mut columns) = (Vec::new(), Vec::<ArrayRef>::new());
    for (field, column) in batch.schema_ref().fields().iter().zip(batch.columns()) {
        let is_safe = field.data_type().is_numeric();
        let safe = |text: String| if is_safe { text } else { defused(text) };
        fields.push(Field::new(defused(field.name().clone()), DataType::Utf8, true));
        columns.push(Arc::new(StringArray::from_iter(
            texts(field, column)?.into_iter().map(|text| text.map(safe)),
        )));
    }
    RecordBatch::try_new(Arc::new(Schema::new(fields)), columns)
}
