//! Writes a topic's `value` column, which is most of its bytes.
//!
//! Parquet's own writer would copy each value four times, set a compressor up for each row group,
//! and use one codec for the whole file. Here a value is copied once, and each row group has
//! the codec that suits it. The pages are ordinary ones: version 1, plain, with definition levels.

use std::cell::RefCell;
use std::io;

use arrow::array::{Array, BinaryArray, BooleanBufferBuilder};
use bytes::Bytes;
use parquet::basic::{Compression, Encoding, ZstdLevel};
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::Result;
use parquet::file::metadata::{ColumnChunkMetaData, OffsetIndexBuilder};
use parquet::file::reader::{ChunkReader, Length};
use parquet::schema::types::ColumnDescPtr;
use zstd::bulk::Compressor;
use zstd::stream::raw::CParameter;

use crate::batch::varint;
use crate::sealed::output::{Output, Splice};

pub(super) const PAGE_BYTES: usize = 128 << 10;
const SAMPLES: usize = 8;
const SAMPLE_BYTES: usize = 2 << 10;
/// With less than this, a wrong guess costs too little time to be worth a sample.
const MIN_SAMPLED_BYTES: usize = 32 << 10;
/// At the size of a page, zstd would also take shorter ones, which cost time and save nothing in events.
const SHORTEST_MATCH_BYTES: u32 = 7;

thread_local! {
    static ZSTD: RefCell<Compressor<'static>> = RefCell::default();
}

fn compress(input: &[u8], level: i32, output: &mut Vec<u8>) -> Result<()> {
    output.clear();
    output.reserve(zstd::compress_bound(input.len()));
    ZSTD.with_borrow_mut(|zstd| {
        zstd.set_compression_level(level)?;
        zstd.set_parameter(CParameter::MinMatch(SHORTEST_MATCH_BYTES))?;
        zstd.compress_to_buffer(input, output)
    })?;
    Ok(())
}

fn total_bytes(values: &[Option<&[u8]>]) -> usize {
    values.iter().flatten().map(|value| value.len()).sum()
}

pub(super) fn is_worth_sampling(values: &[Option<&[u8]>]) -> bool {
    total_bytes(values) >= MIN_SAMPLED_BYTES
}

/// Whether compressing these values is worth its time. Encrypted or compressed ones do not shrink.
/// It tries some pieces from all over them, so that a few unusual ones do not decide for the rest.
pub(super) fn shrink(values: &[Option<&[u8]>]) -> Result<bool> {
    if !is_worth_sampling(values) {
        return Ok(true);
    }
    let (stride, mut sample, mut position) = (total_bytes(values) / SAMPLES, Vec::new(), 0);
    for mut rest in values.iter().flatten().copied() {
        while !rest.is_empty() {
            let inside = position % stride;
            let is_sampled = inside < SAMPLE_BYTES;
            let count = rest.len().min(if is_sampled { SAMPLE_BYTES } else { stride } - inside);
            let piece = rest.split_off(..count).expect("there are that many");
            sample.extend_from_slice(if is_sampled { piece } else { &[] });
            position += count;
        }
    }
    // Large values may repeat one another, though none repeats itself.
    let starts = values.iter().flatten().filter_map(|value| value.get(..SAMPLE_BYTES / 2));
    starts.rev().take(3).for_each(|start| sample.extend_from_slice(start));
    let mut compressed = Vec::new();
    compress(&sample, 1, &mut compressed)?;
    Ok(compressed.len() < sample.len() - sample.len() / 16)
}

/// The pages of one row group.
#[derive(Default)]
struct Pages {
    /// All of them, but for the values in `borrowed`.
    bytes: Vec<u8>,
    /// Values that are still where they came from, each with the position in `bytes` at which they belong.
    borrowed: Vec<(usize, BinaryArray)>,
    size_bytes: usize,
}

impl Splice for Pages {
    fn write_to(&self, output: &mut Output) -> io::Result<()> {
        let mut start = 0;
        for (end, values) in &self.borrowed {
            output.put(&self.bytes[std::mem::replace(&mut start, *end)..*end])?;
            for value in values.iter().flatten() {
                output.put(&(value.len() as u32).to_le_bytes())?;
                output.put(value)?;
            }
        }
        output.put(&self.bytes[start..])
    }
}

/// Stands for the pages, which the [`Output`] has. It reads as whatever the reader's buffer held.
pub(super) struct Placeholders;

impl io::Read for Placeholders {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        Ok(buffer.len())
    }
}

impl Length for Placeholders {
    fn len(&self) -> u64 {
        u64::MAX
    }
}

impl ChunkReader for Placeholders {
    type T = Placeholders;

    fn get_read(&self, _: u64) -> Result<Placeholders> {
        Ok(Placeholders)
    }

    fn get_bytes(&self, _: u64, length: usize) -> Result<Bytes> {
        Ok(vec![0; length].into())
    }
}

/// Some rows of a column: arrays, and for each row its array and its position there.
#[derive(Clone, Copy)]
pub(super) struct Picked<'a>(pub(super) &'a [&'a BinaryArray], pub(super) &'a [(usize, usize)]);

impl<'a> Picked<'a> {
    pub(super) fn values(self) -> Vec<Option<&'a [u8]>> {
        let Picked(arrays, rows) = self;
        rows.iter()
            .map(|&(at, row)| arrays[at].is_valid(row).then(|| arrays[at].value(row)))
            .collect()
    }

    fn slices(self) -> impl Iterator<Item = BinaryArray> {
        let Picked(arrays, rows) = self;
        let runs = rows.chunk_by(|one, next| (one.0, one.1 + 1) == *next);
        runs.map(|run| arrays[run[0].0].slice(run[0].1, run.len()))
    }
}

/// The column's part of one row group.
pub(super) struct ValueChunk {
    /// Of zstd, or `None` for no compression.
    pub(super) level: Option<i32>,
    pages: Pages,
    index: OffsetIndexBuilder,
    rows: usize,
    uncompressed_bytes: usize,
    plain: Vec<u8>,
    compressed: Vec<u8>,
}

impl ValueChunk {
    pub(super) fn new() -> ValueChunk {
        let (pages, plain, compressed) = Default::default();
        let index = OffsetIndexBuilder::new();
        ValueChunk { level: None, pages, index, rows: 0, uncompressed_bytes: 0, plain, compressed }
    }

    pub(super) fn size_bytes(&self) -> usize {
        self.pages.size_bytes
    }

    /// The values end a page, so that a reader of only these reads no others. With their `source`,
    /// uncompressed ones stay there until the row group is written.
    pub(super) fn write(
        &mut self,
        values: &[Option<&[u8]>],
        source: Option<Picked<'_>>,
    ) -> Result<()> {
        let mut start = 0;
        while start < values.len() {
            let mut size_bytes = 0;
            let fitting = values[start..].iter().take_while(|value| {
                let has_room = size_bytes < PAGE_BYTES;
                size_bytes += value.filter(|_| has_room).map_or(0, |value| 4 + value.len());
                has_room
            });
            let page = start..start + fitting.count();
            let source = source.map(|Picked(arrays, rows)| Picked(arrays, &rows[page.clone()]));
            start = page.end;
            self.write_page(&values[page], size_bytes, source)?;
        }
        Ok(())
    }

    fn write_page(
        &mut self,
        values: &[Option<&[u8]>],
        size_bytes: usize,
        source: Option<Picked<'_>>,
    ) -> Result<()> {
        let levels = definition_levels(values);
        let plain_bytes = 4 + levels.len() + size_bytes;
        let write_body = |body: &mut Vec<u8>, values: &[Option<&[u8]>]| {
            for bytes in [&levels[..]].into_iter().chain(values.iter().flatten().copied()) {
                body.extend_from_slice(&(bytes.len() as u32).to_le_bytes());
                body.extend_from_slice(bytes);
            }
        };
        let mut stored_bytes = plain_bytes;
        if let Some(level) = self.level {
            self.plain.reserve(plain_bytes);
            write_body(&mut self.plain, values);
            compress(&self.plain, level, &mut self.compressed)?;
            stored_bytes = self.compressed.len();
            // After a large value.
            self.plain.clear();
            self.plain.shrink_to(4 * PAGE_BYTES);
        }
        let Pages { bytes, borrowed, size_bytes: start } = &mut self.pages;
        let before_bytes = bytes.len();
        write_page_header(bytes, values.len(), plain_bytes, stored_bytes);
        let header_bytes = bytes.len() - before_bytes;
        match (self.level, source) {
            (Some(_), _) => bytes.extend_from_slice(&self.compressed),
            (None, Some(source)) => {
                write_body(bytes, &[]);
                borrowed.extend(source.slices().map(|values| (bytes.len(), values)));
            }
            (None, None) => {
                bytes.reserve(plain_bytes);
                write_body(bytes, values);
            }
        }
        self.compressed.clear();
        self.compressed.shrink_to(4 * PAGE_BYTES);
        self.index.append_offset_and_size(*start as i64, (header_bytes + stored_bytes) as i32);
        self.index.append_row_count(values.len() as i64);
        *start += header_bytes + stored_bytes;
        self.uncompressed_bytes += header_bytes + plain_bytes;
        self.rows += values.len();
        Ok(())
    }

    /// Hands its pages to `output`, for `position` in the file. Returns their description, and is empty again.
    pub(super) fn close(
        &mut self,
        column: ColumnDescPtr,
        output: &mut Output,
        position: usize,
    ) -> Result<ColumnCloseResult> {
        let (pages, rows) = (std::mem::take(&mut self.pages), std::mem::take(&mut self.rows));
        let size_bytes = pages.size_bytes;
        output.splice(position..position + size_bytes, Box::new(pages));
        let metadata = ColumnChunkMetaData::builder(column)
            .set_compression(
                self.level
                    .map_or(Compression::UNCOMPRESSED, |_| Compression::ZSTD(ZstdLevel::default())),
            )
            .set_encodings(vec![Encoding::PLAIN, Encoding::RLE])
            .set_num_values(rows as i64)
            .set_total_compressed_size(size_bytes as i64)
            .set_total_uncompressed_size(std::mem::take(&mut self.uncompressed_bytes) as i64)
            .set_data_page_offset(0);
        Ok(ColumnCloseResult {
            bytes_written: size_bytes as u64,
            rows_written: rows as u64,
            metadata: metadata.build()?,
            bloom_filter: None,
            column_index: None,
            offset_index: Some(
                std::mem::replace(&mut self.index, OffsetIndexBuilder::new()).build(),
            ),
        })
    }
}

/// Says which values are not null, in Parquet's hybrid of runs and packed bits. A run's header is
/// twice its length, and that of packed bits is twice their bytes and one: both are zigzag numbers.
fn definition_levels(values: &[Option<&[u8]>]) -> Vec<u8> {
    let mut levels = Vec::new();
    if values.iter().all(Option::is_some) {
        varint::write(&mut levels, values.len() as i64);
        levels.push(1);
    } else {
        let mut bits = BooleanBufferBuilder::new(values.len());
        values.iter().for_each(|value| bits.append(value.is_some()));
        varint::write(&mut levels, -1 - bits.as_slice().len() as i64);
        levels.extend_from_slice(bits.as_slice());
    }
    levels
}

/// Parquet's `PageHeader`, in Thrift's compact protocol. A field begins with its distance from the
/// one before, and its type.
fn write_page_header(output: &mut Vec<u8>, rows: usize, plain_bytes: usize, stored_bytes: usize) {
    const NEXT_I32: u8 = 0x15;
    const SECOND_NEXT_STRUCT: u8 = 0x2c;
    const END_OF_STRUCT: u8 = 0;
    const DATA_PAGE: usize = 0;
    let numbers = |output: &mut Vec<u8>, numbers: &[usize]| {
        for number in numbers {
            output.push(NEXT_I32);
            varint::write(output, *number as i64);
        }
    };
    numbers(output, &[DATA_PAGE, plain_bytes, stored_bytes]);
    output.push(SECOND_NEXT_STRUCT);
    numbers(
        output,
        &[rows, Encoding::PLAIN as usize, Encoding::RLE as usize, Encoding::RLE as usize],
    );
    output.extend([END_OF_STRUCT; 2]);
}
