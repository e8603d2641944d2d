//! A topic's columns, read row by row.

use std::ops::Range;

use arrow::array::{
    Array, AsArray, BinaryArray, RecordBatch, StringArray, TimestampMillisecondArray,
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
    header_ends: &'a [i32],
    header_keys: &'a StringArray,
    header_values: &'a BinaryArray,
    partitions: &'a [i32],
    offsets: &'a [i64],
}

#[inline(always)]
fn optional(array: &BinaryArray, row: usize) -> Option<&[u8]> {
    array.is_valid(row).then(|| array.value(row))
}

impl<'a> Events<'a> {
    /// `batch` must have all of a topic's columns.
    pub fn new(batch: &'a RecordBatch) -> Events<'a> {
        let headers = batch.column(topic::HEADERS).as_list::<i32>();
        let entries = headers.values().as_struct();
        Events {
            keys: batch.column(topic::KEY).as_binary(),
            values: batch.column(topic::VALUE).as_binary(),
            broker_ms: batch
                .column(topic::TIME)
                .as_primitive::<TimestampMillisecondType>()
                .values(),
            producer_ms: batch.column(topic::PRODUCER_TIME).as_primitive(),
            header_ends: headers.value_offsets(),
            header_keys: entries.column(0).as_string(),
            header_values: entries.column(1).as_binary(),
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
        let (keys, values) = (self.header_keys, self.header_values);
        let entries = self.header_ends[row] as usize..self.header_ends[row + 1] as usize;
        entries.map(move |entry| (keys.value(entry).as_bytes(), optional(values, entry)))
    }

    #[inline(always)]
    pub(crate) fn header_count(&self, row: usize) -> usize {
        (self.header_ends[row + 1] - self.header_ends[row]) as usize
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
