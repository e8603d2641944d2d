//! A file of position deletes, for one data file.

use std::collections::HashMap;
use std::iter::repeat_n;
use std::sync::Arc;

use arrow::array::{Int64Array, RecordBatch, StringArray};
use arrow::datatypes::{DataType, Field, Schema};
use bytes::Bytes;
use parquet::arrow::{ArrowWriter, PARQUET_FIELD_ID_META_KEY};
use parquet::basic::{Compression, Encoding};
use parquet::errors::Result;
use parquet::file::properties::WriterProperties;

/// The IDs that Iceberg reserves for the two columns.
pub(crate) const PATH_ID: i32 = 2_147_483_546;
const POSITION_ID: i32 = 2_147_483_545;
/// The path is repeated for each row of a batch.
const BATCH_ROWS: usize = 4096;

/// `positions` are in order.
pub(crate) fn deletes_file(data_url: &str, positions: &[i64]) -> Result<Bytes> {
    let field = |id: i32, name, kind| {
        let id = (PARQUET_FIELD_ID_META_KEY.to_owned(), id.to_string());
        Field::new(name, kind, false).with_metadata(HashMap::from([id]))
    };
    let fields = vec![
        field(PATH_ID, "file_path", DataType::Utf8),
        field(POSITION_ID, "pos", DataType::Int64),
    ];
    let schema = Arc::new(Schema::new(fields));
    let properties = WriterProperties::builder()
        .set_created_by("stoa".into())
        .set_compression(Compression::SNAPPY)
        // Readers choose rows by the path's statistics, so those are not cut short.
        .set_statistics_truncate_length(None)
        .set_column_dictionary_enabled("pos".into(), false)
        .set_column_encoding("pos".into(), Encoding::DELTA_BINARY_PACKED);
    let mut writer = ArrowWriter::try_new(Vec::new(), schema.clone(), Some(properties.build()))?;
    for batch in positions.chunks(BATCH_ROWS) {
        let paths = StringArray::from_iter_values(repeat_n(data_url, batch.len()));
        let columns = vec![Arc::new(paths) as _, Arc::new(Int64Array::from(batch.to_vec())) as _];
        writer.write(&RecordBatch::try_new(schema.clone(), columns)?)?;
    }
    Ok(writer.into_inner()?.into_boxed_slice().into())
}
