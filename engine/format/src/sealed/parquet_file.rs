//! The Parquet part of a sealed file that is being written: row groups, and their encodings.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, new_null_array};
use arrow::compute::interleave;
use arrow::datatypes::{DataType, Schema, SchemaRef};
use parquet::arrow::arrow_writer::{
    ArrowColumnWriter, ArrowRowGroupWriterFactory, ArrowWriterOptions, compute_leaves,
};
use parquet::arrow::{ArrowSchemaConverter, ArrowWriter};
use parquet::basic::{Compression, Encoding, ZstdLevel};
use parquet::errors::Result;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::ColumnPath;

use crate::ids::FieldId;
use crate::schema::{topic, topic_schema};
use crate::sealed::iceberg_types::{file_schema, has_rests, split};
use crate::sealed::keys::{KeyHashes, leaf_of};
use crate::sealed::output::Output;
use crate::sealed::values::{
    PAGE_BYTES, Picked, Placeholders, ValueChunk, is_worth_sampling, shrink,
};
use crate::versions;

/// A row group is held in memory, compressed.
pub(super) const ROW_GROUP_BYTES: usize = 8 << 20;
const ROW_GROUP_ROWS: usize = 256 << 10;
/// A search for a key reads all the keys of a row group.
const KEYED_ROW_GROUP_ROWS: usize = 64 << 10;
/// Enough for some 25,000 names or paths. It counts towards the size of its row group.
const TEXT_DICTIONARY_BYTES: usize = 1 << 20;

/// How the file is written.
#[derive(Clone, Copy)]
pub(super) struct Style {
    pub(super) page_rows: usize,
    pub(super) has_large_rows: bool,
    /// Whether its columns go without dictionaries and compressors, to save memory.
    pub(super) is_plain: bool,
    /// Of zstd.
    pub(super) level: i32,
    /// Whether it may keep the batches of a row group, so as not to copy their values.
    pub(super) borrows: bool,
    /// As in [`crate::DataFile`].
    pub(super) for_iceberg: Option<FieldId>,
}

pub(super) struct ParquetFile {
    pub(super) file: SerializedFileWriter<Output>,
    factory: ArrowRowGroupWriterFactory,
    /// The table's, and the file's own.
    schema: SchemaRef,
    stored: SchemaRef,
    style: Style,
    /// The size of the events whose batches the open row group keeps.
    borrowed_bytes: u64,
    /// The open row group, if `rows` is not 0: a writer for each leaf of the schema.
    columns: Vec<ArrowColumnWriter>,
    rows: usize,
    /// A topic's values go here, and not to their writer. Only the keys come before them.
    values: Option<ValueChunk>,
    keys: KeyHashes,
    /// Which of the columns has the keys, if any does.
    key_position: Option<usize>,
}

impl ParquetFile {
    /// `numbered` is `schema` with an ID on every nested field.
    pub(super) fn new(
        output: Output,
        schema: &SchemaRef,
        numbered: &Schema,
        style: Style,
    ) -> Result<ParquetFile> {
        let (stored, numbered) = match style.for_iceberg {
            Some(_) => (file_schema(schema, false).into(), &file_schema(numbered, true)),
            None => (schema.clone(), numbered),
        };
        let options = ArrowWriterOptions::new()
            .with_properties(properties(&stored, versions::key_position(schema).is_some(), style)?)
            .with_parquet_schema(ArrowSchemaConverter::new().convert(numbered)?);
        let (file, factory) = ArrowWriter::try_new_with_options(output, stored.clone(), options)?
            .into_serialized_writer()?;
        let values = Arc::ptr_eq(schema, topic_schema()).then(ValueChunk::new);
        let key_position = values.as_ref().map(|_| topic::KEY).or(versions::key_position(schema));
        Ok(ParquetFile {
            file,
            factory,
            schema: schema.clone(),
            stored,
            style,
            borrowed_bytes: 0,
            columns: Vec::new(),
            rows: 0,
            values,
            keys: KeyHashes::default(),
            key_position,
        })
    }

    /// Adds `rows`, each of which is a batch and a position in it. They stay in one row group.
    pub(super) fn write(
        &mut self,
        batches: &[RecordBatch],
        rows: &[(usize, usize)],
        size_bytes: u64,
    ) -> Result<()> {
        self.write_values(batches, rows, size_bytes)?;
        if self.rows == 0 {
            self.columns =
                self.factory.create_column_writers(self.file.flushed_row_groups().len())?;
        }
        let (mut writers, mut fields) = (self.columns.iter_mut(), self.stored.fields().iter());
        let mut write = |column: Option<ArrayRef>| {
            let field = fields.next().expect("the file has a field for each column");
            let Some(column) = column else {
                writers.next();
                return Ok(());
            };
            let leaves = compute_leaves(field, &column)?;
            leaves.iter().zip(&mut writers).try_for_each(|(leaf, writer)| writer.write(leaf))
        };
        let mut all_rests = Vec::new();
        for (position, field) in self.schema.fields().iter().enumerate() {
            if self.values.is_some() && position == topic::VALUE {
                write(None)?;
                continue;
            }
            let mut column = gather(batches, position, rows)?;
            if Some(position) == self.key_position {
                self.keys.add(&column);
            }
            if self.style.for_iceberg.is_some() {
                let (stored, rests) = split(&column)?;
                all_rests.extend(rests.filter(|_| has_rests(field)));
                column = stored;
            }
            write(Some(column))?;
        }
        all_rests.into_iter().try_for_each(|rests| write(Some(rests)))?;
        self.rows += rows.len();
        let is_keyed = self.key_position.is_some() && self.values.is_none();
        if self.rows >= if is_keyed { KEYED_ROW_GROUP_ROWS } else { ROW_GROUP_ROWS }
            || self.open_bytes().max(self.borrowed_bytes as usize) >= ROW_GROUP_BYTES
        {
            self.end_row_group()?;
        }
        Ok(())
    }

    fn write_values(
        &mut self,
        batches: &[RecordBatch],
        rows: &[(usize, usize)],
        size_bytes: u64,
    ) -> Result<()> {
        let Some(level) = self.values.as_ref().map(|chunk| chunk.level) else { return Ok(()) };
        let arrays: Vec<_> =
            batches.iter().map(|batch| batch.column(topic::VALUE).as_binary::<i32>()).collect();
        let picked = Picked(&arrays, rows);
        let values = picked.values();
        // A row group that is compressed stays so, which costs only time.
        let wanted = match level {
            Some(_) if self.rows > 0 => level,
            None if self.rows > 0 && !is_worth_sampling(&values) => None,
            _ => shrink(&values)?.then_some(self.style.level),
        };
        if wanted != level {
            self.end_row_group()?;
        }
        let chunk = self.values.as_mut().expect("it is a topic");
        chunk.level = wanted;
        let borrows = self.style.borrows && wanted.is_none();
        self.borrowed_bytes += if borrows { size_bytes } else { 0 };
        chunk.write(&values, borrows.then_some(picked))
    }

    fn open_bytes(&self) -> usize {
        let columns = self.columns.iter().map(ArrowColumnWriter::get_estimated_total_bytes);
        columns.sum::<usize>() + self.values.as_ref().map_or(0, ValueChunk::size_bytes)
    }

    /// What the file will take at least.
    pub(super) fn size_bytes(&self) -> usize {
        self.file.bytes_written() + self.values.as_ref().map_or(0, ValueChunk::size_bytes)
    }

    pub(super) fn end_row_group(&mut self) -> Result<()> {
        if std::mem::take(&mut self.rows) == 0 {
            return Ok(());
        }
        self.borrowed_bytes = 0;
        let mut chunks =
            self.columns.drain(..).map(ArrowColumnWriter::close).collect::<Result<Vec<_>>>()?;
        if let Some(leaf) = self.key_position.and_then(|at| leaf_of(self.file.schema_descr(), at)) {
            chunks[leaf].close_mut().bloom_filter = self.keys.finish();
        }
        let mut values = None;
        if let Some(chunk) = &mut self.values {
            let keys_bytes = chunks[topic::KEY].close().metadata.compressed_size() as usize;
            let position = self.file.bytes_written() + keys_bytes;
            let leaf = self.file.schema_descr().column(topic::VALUE);
            values = Some(chunk.close(leaf, self.file.inner_mut(), position)?);
        }
        let mut group = self.file.next_row_group()?;
        for (position, chunk) in chunks.into_iter().enumerate() {
            match values.take_if(|_| position == topic::VALUE) {
                Some(values) => group.append_column(&Placeholders, values)?,
                None => chunk.append_to_row_group(&mut group)?,
            }
        }
        group.close()?;
        // So that the output takes the values now, and lets go of their batches.
        Ok(self.file.flush()?)
    }
}

/// One column of `rows`.
fn gather(batches: &[RecordBatch], column: usize, rows: &[(usize, usize)]) -> Result<ArrayRef> {
    let arrays: Vec<_> = batches.iter().map(|batch| &**batch.column(column)).collect();
    Ok(match arrays[..] {
        [only] if rows.is_sorted_by(|one, next| one.1 + 1 == next.1) => {
            only.slice(rows[0].1, rows.len())
        }
        _ if arrays.iter().all(|array| array.null_count() == array.len()) => {
            new_null_array(arrays[0].data_type(), rows.len())
        }
        _ => interleave(&arrays, rows)?,
    })
}

fn properties(
    schema: &SchemaRef,
    is_keyed: bool,
    Style { page_rows, has_large_rows, is_plain, level, .. }: Style,
) -> Result<WriterProperties> {
    let mut builder = WriterProperties::builder()
        .set_created_by(concat!("stoa version ", env!("CARGO_PKG_VERSION")).into())
        .set_compression(Compression::ZSTD(ZstdLevel::try_new(level)?))
        .set_data_page_size_limit(PAGE_BYTES)
        .set_data_page_row_count_limit(page_rows)
        .set_dictionary_page_size_limit(2 * PAGE_BYTES);
    if is_plain {
        builder = builder.set_compression(Compression::UNCOMPRESSED).set_dictionary_enabled(false);
    }
    if has_large_rows {
        // A dictionary, a minimum and a maximum would each be one more copy of a large value.
        builder =
            builder.set_dictionary_enabled(false).set_statistics_enabled(EnabledStatistics::None);
    }
    if is_keyed && !is_plain {
        // Every query of a keyed table reads the first, whose gaps are random. A search by key reads all of the second.
        builder = builder
            .set_column_compression("_stoa_row".into(), Compression::UNCOMPRESSED)
            .set_column_compression(versions::KEY_COLUMN.into(), Compression::SNAPPY);
    }
    for field in schema.fields() {
        let path = || ColumnPath::from(field.name().as_str());
        if has_large_rows && field.data_type().is_primitive() {
            builder = builder.set_column_statistics_enabled(path(), EnabledStatistics::Page);
        }
        let rises = matches!(field.data_type(), DataType::Timestamp(..))
            || *field.data_type() == DataType::Int64
                && ["_offset", "external_offset", "_stoa_row"].contains(&&**field.name());
        if versions::is_hash(field) {
            builder = builder
                .set_column_dictionary_enabled(path(), false)
                .set_column_compression(path(), Compression::UNCOMPRESSED)
                .set_column_statistics_enabled(path(), EnabledStatistics::None);
        } else if rises {
            builder = builder
                .set_column_dictionary_enabled(path(), false)
                .set_column_encoding(path(), Encoding::DELTA_BINARY_PACKED);
        } else if *field.data_type() == DataType::Binary {
            builder = builder
                .set_column_dictionary_enabled(path(), false)
                .set_column_statistics_enabled(path(), EnabledStatistics::None);
        } else if matches!(field.data_type(), DataType::Int32 | DataType::Int64) {
            // For when its dictionary is full. Plain integers take longer to decompress than to query.
            builder = builder.set_column_encoding(path(), Encoding::DELTA_BINARY_PACKED);
        } else if *field.data_type() == DataType::Utf8 {
            builder = builder.set_column_dictionary_page_size_limit(path(), TEXT_DICTIONARY_BYTES);
        }
    }
    Ok(builder.build())
}
