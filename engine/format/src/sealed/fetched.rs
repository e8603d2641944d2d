//! A slab of a topic, with only the columns that a consumer gets, and of those only the ones that its
//! directory does not already tell. Values stay in the pages that they were read or decompressed into.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{
    Array, AsArray, BinaryArray, BinaryViewArray, RecordBatch, TimestampMillisecondArray,
};
use arrow::datatypes::{DataType, Int64Type, Schema, SchemaRef};
use bytes::Bytes;
use stoa_io::StorageError;

use crate::batch::NO_TIMESTAMP;
use crate::batch::builder::Event;
use crate::events::HeaderColumn;
use crate::ids::Offset;
use crate::schema::{topic, topic_schema};
use crate::sealed::footer::Footer;
use crate::sealed::{RANGE_BYTES, SealedExtent};

/// Which columns of which slab to read.
pub struct SlabPlan {
    footer: Arc<Footer>,
    slab: u32,
    /// Positions in a topic's schema: the value, a time, and whatever else is needed.
    columns: Vec<usize>,
}

#[derive(Debug)]
pub struct FetchedSlab {
    batch: RecordBatch,
    columns: Vec<usize>,
    size_bytes: usize,
}

impl SlabPlan {
    /// Consumers get the broker's times if `by_broker`, and otherwise the producer's.
    pub fn new(footer: &Arc<Footer>, slab: u32, by_broker: bool) -> SlabPlan {
        let all = &footer.directory.extents;
        let own = &all
            [all.partition_point(|at| at.slab < slab)..all.partition_point(|at| at.slab <= slab)];
        let has_gaps =
            |at: &SealedExtent| at.extent.end - at.extent.first != i64::from(at.extent.rows);
        let mut columns =
            vec![topic::VALUE, if by_broker { topic::TIME } else { topic::PRODUCER_TIME }];
        columns.extend(own.iter().any(|at| !at.is_keyless).then_some(topic::KEY));
        columns.extend(own.iter().any(|at| !at.is_headerless).then_some(topic::HEADERS));
        columns.extend(own.iter().any(has_gaps).then_some(topic::OFFSET));
        SlabPlan { footer: footer.clone(), slab, columns }
    }

    fn schema(&self) -> SchemaRef {
        let mut fields: Vec<_> =
            self.columns.iter().map(|at| topic_schema().field(*at).clone()).collect();
        fields[0].set_data_type(DataType::BinaryView);
        Arc::new(Schema::new(fields))
    }

    /// The bytes of the file that decoding it takes, in order, as whole ranges of its checksums.
    pub fn ranges(&self) -> Vec<Range<u64>> {
        let (rows, unit) = (self.footer.directory.slab_rows(self.slab), RANGE_BYTES as u64);
        let mut ranges = Vec::<Range<u64>>::new();
        for page in self.footer.pages(&self.columns, rows) {
            let end = page.end.next_multiple_of(unit).min(self.footer.file.tail_position);
            match ranges.last_mut() {
                Some(last) if (last.start..=last.end).contains(&page.start) => {
                    last.end = last.end.max(end)
                }
                _ => ranges.push((page.start / unit * unit).min(end)..end),
            }
        }
        ranges
    }

    /// `read` has the bytes of [`SlabPlan::ranges`], each with its position. They are verified here.
    pub fn decode(self, read: Vec<(u64, Bytes)>) -> Result<FetchedSlab, StorageError> {
        let read_bytes: usize = read.iter().map(|(_, bytes)| bytes.len()).sum();
        let batch = self.footer.decode_slab(&self.schema(), self.slab, read)?;
        let size_bytes = batch.get_array_memory_size().max(read_bytes);
        Ok(FetchedSlab { batch, columns: self.columns, size_bytes })
    }
}

/// The events of one extent.
pub struct SlabEvents<'a> {
    values: &'a BinaryViewArray,
    times_ms: &'a TimestampMillisecondArray,
    keys: Option<&'a BinaryArray>,
    pub headers: HeaderColumn<'a>,
    offsets: Option<&'a [i64]>,
    /// The extent's rows, and its first offset.
    rows: Range<usize>,
    first: Offset,
}

impl FetchedSlab {
    pub fn size_bytes(&self) -> usize {
        self.size_bytes
    }

    /// `extent` must be in this slab.
    pub fn events(&self, extent: &SealedExtent) -> SlabEvents<'_> {
        let column =
            |wanted| Some(self.batch.column(self.columns.iter().position(|at| *at == wanted)?));
        SlabEvents {
            values: self.batch.column(0).as_binary_view(),
            times_ms: self.batch.column(1).as_primitive(),
            keys: column(topic::KEY).map(AsArray::as_binary),
            headers: column(topic::HEADERS).map_or_else(HeaderColumn::none, HeaderColumn::new),
            offsets: column(topic::OFFSET)
                .map(|offsets| &offsets.as_primitive::<Int64Type>().values()[..]),
            rows: extent.rows(),
            first: extent.extent.first,
        }
    }
}

impl<'a> SlabEvents<'a> {
    /// The rows whose offsets are in `offsets`.
    pub fn within(&self, offsets: Range<Offset>) -> Range<usize> {
        let find = |bound: Offset| {
            self.rows.start
                + match self.offsets {
                    Some(stored) => {
                        stored[self.rows.clone()].partition_point(|offset| *offset < bound.0)
                    }
                    None => (bound - self.first).clamp(0, self.rows.len() as i64) as usize,
                }
        };
        find(offsets.start)..find(offsets.end)
    }

    #[inline(always)]
    pub fn event(&self, row: usize) -> Event<'a> {
        Event {
            offset: self
                .offsets
                .map_or(self.first + (row - self.rows.start) as i64, |stored| Offset(stored[row])),
            timestamp_ms: if self.times_ms.is_valid(row) {
                self.times_ms.value(row)
            } else {
                NO_TIMESTAMP
            },
            key: self.keys.filter(|keys| keys.is_valid(row)).map(|keys| keys.value(row)),
            value: self.values.is_valid(row).then(|| self.values.value(row)),
        }
    }
}
