//! A topic's columns, read row by row.

use std::ops::Range;

use arrow::array::{
    Array, ArrayRef, AsArray, BinaryArray, RecordBatch, StringArray, TimestampMillisecondArray,
};
use arrow::datatypes::{Int32Type, Int64Type, TimestampMillisecondType};

use crate::batch::NO_TIMESTAMP;
use crate::ids::{Offset, PartitionId};
use crate::schema::topic;

pub struct Events<'a> {
    keys: &'a BinaryArray,
    values: &'a BinaryArray,
    broker_ms: &'a [i64],
    producer_ms: &'a TimestampMillisecondArray,
    header_column: HeaderColumn<'a>,
    partitions: &'a [i32],
    offsets: &'a [i64],
}

#[inline(always)]
fn optional(array: &BinaryArray, row: usize) -> Option<&[u8]> {
    array.is_valid(row).then(|| array.value(row))
}

/// The `headers` of some events, which may be known to have none.
#[derive(Clone, Copy)]
pub struct HeaderColumn<'a>(Option<(&'a [i32], &'a StringArray, &'a BinaryArray)>);

impl<'a> HeaderColumn<'a> {
    pub(crate) fn new(column: &'a ArrayRef) -> HeaderColumn<'a> {
        let headers = column.as_list::<i32>();
        let entries = headers.values().as_struct();
        let (keys, values) = (entries.column(0).as_string(), entries.column(1).as_binary());
        HeaderColumn((!entries.is_empty()).then_some((headers.value_offsets(), keys, values)))
    }

    pub(crate) fn none() -> HeaderColumn<'a> {
        HeaderColumn(None)
    }

    #[inline(always)]
    fn entries(self, row: usize) -> Range<usize> {
        self.0.map_or(0..0, |(ends, ..)| ends[row] as usize..ends[row + 1] as usize)
    }

    #[inline(always)]
    pub fn of(
        self,
        row: usize,
    ) -> impl Iterator<Item = (&'a [u8], Option<&'a [u8]>)> + Clone + use<'a> {
        self.entries(row).filter_map(move |entry| {
            self.0.map(|(_, keys, values)| (keys.value(entry).as_bytes(), optional(values, entry)))
        })
    }
}

impl<'a> Events<'a> {
    /// `batch` must have all of a topic's columns.
    pub fn new(batch: &'a RecordBatch) -> Events<'a> {
        Events {
            keys: batch.column(topic::KEY).as_binary(),
            values: batch.column(topic::VALUE).as_binary(),
            broker_ms: batch
                .column(topic::TIME)
                .as_primitive::<TimestampMillisecondType>()
                .values(),
            producer_ms: batch.column(topic::PRODUCER_TIME).as_primitive(),
            header_column: HeaderColumn::new(batch.column(topic::HEADERS)),
            partitions: batch.column(topic::PARTITION).as_primitive::<Int32Type>().values(),
            offsets: batch.column(topic::OFFSET).as_primitive::<Int64Type>().values(),
        }
    }

    #[inline(always)]
    pub fn key(&self, row: usize) -> Option<&'a [u8]> {
        optional(self.keys, row)
    }

    #[inline(always)]
    pub fn value(&self, row: usize) -> Option<&'a [u8]> {
        optional(self.values, row)
    }

    pub fn partition(&self, row: usize) -> PartitionId {
        PartitionId(self.partitions[row])
    }

    #[inline(always)]
    pub fn offset(&self, row: usize) -> Offset {
        Offset(self.offsets[row])
    }

    #[inline(always)]
    pub fn broker_ms(&self, row: usize) -> i64 {
        self.broker_ms[row]
    }

    /// [`NO_TIMESTAMP`] if the producer set none.
    #[inline(always)]
    pub fn producer_ms(&self, row: usize) -> i64 {
        if self.producer_ms.is_valid(row) { self.producer_ms.value(row) } else { NO_TIMESTAMP }
    }

    #[inline(always)]
    pub fn headers(
        &self,
        row: usize,
    ) -> impl Iterator<Item = (&'a [u8], Option<&'a [u8]>)> + Clone + use<'a> {
        self.header_column.of(row)
    }

    #[inline(always)]
    pub(crate) fn header_count(&self, row: usize) -> usize {
        self.header_column.entries(row).len()
    }

    /// The key, the value and the headers.
    #[inline(always)]
    pub fn size_bytes(&self, row: usize) -> u64 {
        let headers: usize =
            self.headers(row).map(|(key, value)| key.len() + value.map_or(0, <[u8]>::len)).sum();
        (self.keys.value_length(row) + self.values.value_length(row)) as u64 + headers as u64
    }

    /// Those of `rows`, all in one partition, whose offsets are in `offsets`.
    pub fn within(&self, rows: Range<usize>, offsets: Range<Offset>) -> Range<usize> {
        let find = |bound: Offset| {
            rows.start + self.offsets[rows.clone()].partition_point(|offset| *offset < bound.0)
        };
        find(offsets.start)..find(offsets.end)
    }
}
