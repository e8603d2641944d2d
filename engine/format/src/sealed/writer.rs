//! Gathers rows into slabs, and writes them as one sealed file.

use std::path::PathBuf;
use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::{Int32Type, Int64Type, Schema, SchemaRef, TimestampMillisecondType};
use parquet::errors::ParquetError;
use stoa_io::{Access, At, Disk, FORMAT_VERSION, LARGE_BYTES, MIB, StorageError};

use crate::batch::NO_TIMESTAMP;
use crate::batch::codec::Codec;
use crate::data_file::{DataFile, FileId, FileLocation, SealedFile};
use crate::encoding::encode;
use crate::events::Events;
use crate::ids::{FieldId, Offset, PartitionId, SegmentNumber};
use crate::schema::{field, position_in, topic_schema};
use crate::sealed::output::Output;
use crate::sealed::parquet_file::{ParquetFile, ROW_GROUP_BYTES, Style};
use crate::sealed::unflushed::Unflushed;
use crate::sealed::{MAGIC, SLAB_ROWS, SealedDirectory, SealedExtent};
use crate::summary::{Extent, Summary};

/// With [`RECORD_BYTES`] for each row, so that a slab fits in the mebibyte that consumers ask for.
const SLAB_BYTES: u64 = 1000 << 10;
const RECORD_BYTES: u64 = 12;
/// A slab of this size ends with its partition, so that no two consumers need the same one.
const OWN_SLAB_BYTES: u64 = 32 << 10;
/// Levels of zstd. The faster one leaves JSON about 40% larger.
const USUAL_LEVEL: i32 = 1;
const FASTER_LEVEL: i32 = -3;
/// A slab holds on to the batches that its rows are in, and ends early when they have this many.
const MAX_HELD_COLUMNS: usize = 100_000;
/// An extent this small may have events of several codecs, and names the last that compresses. So
/// producers that take turns do not make an extent of every batch.
const MIXED_CODECS_BYTES: u64 = 16 << 10;
/// The values, null or not, in one slab and in the open pages of all columns.
const SLAB_CELLS: usize = 1 << 20;
/// A column's dictionary and its compressor.
const COLUMN_WRITER_BYTES: usize = 64 << 10;
/// What a header takes in columns, besides its name and its value.
const HEADER_BYTES: u64 = 16;

/// How many of these fit in one slab.
pub fn runs_in_slab(runs: impl Iterator<Item = Extent>) -> usize {
    let sums = runs.scan((0, 0), |(bytes, rows), run| {
        (*bytes, *rows) = (
            *bytes + run.event_bytes + RECORD_BYTES * u64::from(run.rows),
            *rows + run.rows as usize,
        );
        Some((*bytes, *rows))
    });
    sums.take_while(|(bytes, rows)| *bytes < SLAB_BYTES && *rows < SLAB_ROWS).count()
}

pub struct SealedWriter {
    disk: Arc<dyn Disk>,
    schema: SchemaRef,
    /// The same with an ID on every nested field, which only Parquet's own schema has.
    numbered: Schema,
    id: FileId,
    path: PathBuf,
    /// Where the partition, the offset and the broker's time are in the schema.
    positions: [usize; 3],
    /// Made with the first slab, so that a file with no rows never exists.
    parquet: Option<ParquetFile>,
    directory: SealedDirectory,
    batches: Vec<RecordBatch>,
    /// The open slab: each row's batch and its position there.
    slab: Vec<(usize, usize)>,
    slab_bytes: u64,
    /// A slab has no more rows than a page, since every row takes room in every column there.
    style: Style,
    /// The most that the file may take.
    room_bytes: u64,
}

fn is_topic(schema: &SchemaRef) -> bool {
    Arc::ptr_eq(schema, topic_schema())
}

/// Columns, counting those inside others.
fn width(schema: &SchemaRef) -> usize {
    schema.flattened_fields().len()
}

/// The working memory for writing a file with `schema`, whose events take `event_bytes`, and at most
/// `largest_bytes` in one row.
pub fn writer_bytes(schema: &SchemaRef, event_bytes: u64, largest_bytes: usize) -> usize {
    // A row group, a buffer for the disk, and a slab with the batches that it is made of.
    let buffers_bytes = (MIB + 4 * event_bytes as usize).min(ROW_GROUP_BYTES + 16 * MIB);
    // Parquet encodes a value, copies it into a page and compresses that.
    buffers_bytes + width(schema) * COLUMN_WRITER_BYTES + 3 * largest_bytes
}

impl SealedWriter {
    /// No row that it is given is larger than `largest_bytes`.
    pub fn new(
        disk: Arc<dyn Disk>,
        path: PathBuf,
        (schema, numbered): (&SchemaRef, Schema),
        id: FileId,
        largest_bytes: usize,
    ) -> SealedWriter {
        SealedWriter {
            disk,
            schema: schema.clone(),
            numbered,
            id,
            path,
            positions: [field::PARTITION, field::OFFSET, field::TIME]
                .map(|id| position_in(schema, id)),
            parquet: None,
            directory: SealedDirectory::default(),
            batches: Vec::new(),
            slab: Vec::new(),
            slab_bytes: 0,
            style: Style {
                page_rows: (SLAB_CELLS / width(schema)).clamp(1, SLAB_ROWS),
                has_large_rows: largest_bytes > LARGE_BYTES,
                level: USUAL_LEVEL,
                is_plain: false,
                borrows: false,
                for_iceberg: None,
            },
            room_bytes: u64::MAX,
        }
    }

    /// Has it compress less, and take less time. Call it before the first row.
    pub fn hurry(&mut self) {
        self.style.level = FASTER_LEVEL;
    }

    /// Lets it keep the batches of a row group, up to [`SealedWriter::end_row_group`], and so copy each value
    /// once. For batches of which all rows are pushed, or that are in memory anyway. Call it before the first row.
    pub fn borrow_values(&mut self) {
        self.style.borrows = true;
    }

    /// Has it leave the columns uncompressed, if their dictionaries and compressors would take more than
    /// `memory_bytes`. Call it before the first row.
    pub fn fit_columns_in(&mut self, memory_bytes: usize) {
        self.style.is_plain = width(&self.schema) * COLUMN_WRITER_BYTES > memory_bytes;
    }

    /// Has it write the types that Iceberg's readers take. Call it before the first row.
    pub fn use_iceberg_types(&mut self, newest_column: FieldId) {
        self.style.for_iceberg = Some(newest_column);
    }

    /// Has it fail once the file takes more than `room_bytes`.
    pub fn keep_within(&mut self, room_bytes: u64) {
        self.room_bytes = room_bytes;
    }

    /// Adds some rows of `batch`, which has the table's schema. They were stored as `from`, and
    /// had come in `codec`.
    pub fn push(
        &mut self,
        batch: &RecordBatch,
        (from, codec): (&Extent, Codec),
        rows: impl Iterator<Item = usize>,
    ) -> Result<(), StorageError> {
        let [partitions, offsets, times] = self.positions.map(|position| batch.column(position));
        let partitions = partitions.as_primitive::<Int32Type>().values();
        let offsets = offsets.as_primitive::<Int64Type>().values();
        let times_ms = times.as_primitive::<TimestampMillisecondType>().values();
        let events = is_topic(&self.schema).then(|| Events::new(batch));
        let average_bytes = from.event_bytes / u64::from(from.rows.max(1));

        let is_other = |last: &SealedExtent| last.extent.partition != from.partition;
        if events.is_some()
            && self.slab_bytes >= OWN_SLAB_BYTES
            && self.directory.extents.last().is_some_and(is_other)
        {
            self.write_slab()?;
        }
        let is_same = |last: &RecordBatch| Arc::ptr_eq(last.column(0), batch.column(0));
        let mut listed = self.batches.last().is_some_and(is_same);
        // Only of a topic is it known which of its rows is the large one.
        let is_large = events.is_none() && from.event_bytes > LARGE_BYTES as u64;
        if is_large {
            self.end_row_group()?;
            listed = false;
        }
        for row in rows {
            let bytes = events.as_ref().map_or(average_bytes, |events| events.size_bytes(row));
            // It gets a row group of its own, so that nobody reads it for its neighbours' sake.
            let stands_alone = bytes > LARGE_BYTES as u64;
            if stands_alone {
                self.end_row_group()?;
            }
            if !listed || stands_alone {
                self.batches.push(batch.clone());
                listed = true;
            }
            let sealed = self.extent_for(
                PartitionId(partitions[row]),
                Offset(offsets[row]),
                times_ms[row],
                (codec, bytes),
            );
            let extent = &mut sealed.extent;
            (extent.end, extent.broker_ms.1) = (Offset(offsets[row] + 1), times_ms[row]);
            extent.rows += 1;
            extent.event_bytes += bytes;
            if let Some(events) = &events {
                extent.max_producer_ms = extent.max_producer_ms.max(events.producer_ms(row));
                sealed.tombstones += u32::from(events.value(row).is_none());
                sealed.is_keyless &= events.key(row).is_none();
                sealed.is_headerless &= events.header_count(row) == 0;
            }
            self.slab.push((self.batches.len() - 1, row));
            self.slab_bytes += bytes
                + events.as_ref().map_or(0, |events| {
                    RECORD_BYTES + HEADER_BYTES * events.header_count(row) as u64
                });
            if stands_alone {
                self.end_row_group()?;
                listed = false;
            } else if (!is_large && self.slab_bytes >= SLAB_BYTES)
                || self.slab.len() == self.style.page_rows
            {
                self.write_slab()?;
                listed = false;
            }
        }
        if is_large {
            self.end_row_group()?;
        } else if self.batches.len() * batch.num_columns() > MAX_HELD_COLUMNS
            || (self.style.has_large_rows && batch.get_array_memory_size() > 4 * LARGE_BYTES)
        {
            self.write_slab()?;
        }
        Ok(())
    }

    pub fn end_row_group(&mut self) -> Result<(), StorageError> {
        self.write_slab()?;
        let flushed = self.parquet.as_mut().map_or(Ok(()), ParquetFile::end_row_group);
        flushed.map_err(|error| write_error(&self.path, error))
    }

    #[inline]
    fn extent_for(
        &mut self,
        partition: PartitionId,
        first: Offset,
        time_ms: i64,
        (codec, bytes): (Codec, u64),
    ) -> &mut SealedExtent {
        let (slab, extents) = (self.directory.slab_ends.len() as u32, &mut self.directory.extents);
        let goes_on = |last: &SealedExtent| {
            (last.slab, last.extent.partition) == (slab, partition)
                && (last.codec == codec || last.extent.event_bytes + bytes < MIXED_CODECS_BYTES)
        };
        if !extents.last().is_some_and(goes_on) {
            let (broker_ms, max_producer_ms) = ((time_ms, time_ms), NO_TIMESTAMP);
            let extent = Extent {
                partition,
                first,
                end: first,
                rows: 0,
                event_bytes: 0,
                broker_ms,
                max_producer_ms,
            };
            extents.push(SealedExtent {
                extent,
                slab,
                row: self.slab.len() as u32,
                tombstones: 0,
                is_keyless: true,
                is_headerless: true,
                codec,
            });
        }
        let last = extents.last_mut().expect("there is one now");
        if codec != Codec::None {
            last.codec = codec;
        }
        last
    }

    /// Ends the open slab, which lets go of the batches that its rows came from.
    pub fn write_slab(&mut self) -> Result<(), StorageError> {
        if self.slab.is_empty() {
            return Ok(());
        }
        let before = self.directory.slab_ends.last().copied().unwrap_or(0);
        self.directory.slab_ends.push(before + self.slab.len() as u64);
        let failed = |error| write_error(&self.path, error);
        let parquet = match &mut self.parquet {
            Some(parquet) => parquet,
            empty => {
                let output =
                    Output::new(self.disk.create(&self.path, Access::Direct).at(&self.path)?);
                empty.insert(
                    ParquetFile::new(output, &self.schema, &self.numbered, self.style)
                        .map_err(failed)?,
                )
            }
        };
        parquet.write(&self.batches, &self.slab, self.slab_bytes).map_err(failed)?;
        self.batches.clear();
        self.slab.clear();
        self.slab_bytes = 0;
        if parquet.size_bytes() as u64 > self.room_bytes {
            let detail = "it would be much larger than the segment that its rows are in, and the disk cannot spare that. They stay in the segment";
            return Err(StorageError::unusable(&self.path, detail));
        }
        Ok(())
    }

    /// Makes the file and its name durable. `None` if no row was pushed.
    pub fn finish(self, origin: SegmentNumber) -> Result<Option<DataFile>, StorageError> {
        let unflushed = self.finish_unflushed(origin)?;
        Ok(Unflushed::flush_all(unflushed.into_iter().collect())?.pop())
    }

    /// Writes all of the file. `None` if no row was pushed.
    pub fn finish_unflushed(
        mut self,
        origin: SegmentNumber,
    ) -> Result<Option<Unflushed>, StorageError> {
        self.write_slab()?;
        let summaries = self.directory.extents.iter().map(|sealed| sealed.extent.summary());
        let (Some(summary), Some(mut parquet)) =
            (summaries.reduce(Summary::merge), self.parquet.take())
        else {
            return Ok(None);
        };
        parquet.end_row_group().map_err(|error| write_error(&self.path, error))?;
        let mut parquet = parquet.file;
        let leaves = parquet.schema_descr().num_columns();
        parquet.flush().at(&self.path)?;
        self.directory.checksums = parquet.inner_mut().begin_tail();
        let directory = encode(&self.directory);
        parquet
            .write_all(&[&MAGIC[..], &FORMAT_VERSION.to_le_bytes(), &directory].concat())
            .at(&self.path)?;
        let output = parquet.into_inner().map_err(|error| write_error(&self.path, error))?;
        let (file, length, tail_position, tail_checksum) = output.finish(leaves).at(&self.path)?;
        let location =
            FileLocation::Sealed(SealedFile { id: self.id, length, tail_position, tail_checksum });
        let times = self.directory.extents.iter().map(|sealed| sealed.extent.max_producer_ms);
        let max_producer_ms = times.max().unwrap_or(NO_TIMESTAMP);
        let data_file = DataFile {
            origin,
            location,
            summary,
            max_producer_ms,
            for_iceberg: self.style.for_iceberg,
        };
        Ok(Some(Unflushed {
            disk: self.disk.clone(),
            path: std::mem::take(&mut self.path),
            file,
            data_file,
        }))
    }
}

/// Removes an unfinished file. Where that fails, the next recovery does it.
impl Drop for SealedWriter {
    fn drop(&mut self) {
        if !self.directory.slab_ends.is_empty() && !self.path.as_os_str().is_empty() {
            let _ = self.disk.remove(&self.path);
        }
    }
}

fn write_error(path: &std::path::Path, error: ParquetError) -> StorageError {
    StorageError::Io { path: path.to_owned(), cause: Arc::new(std::io::Error::other(error)) }
}
