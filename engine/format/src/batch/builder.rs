//! Writes record batches, one after another, into one buffer.

use crate::batch::codec::Codec;
use crate::batch::header::{self, HEADER_BYTES, Sequence, set};
use crate::batch::{NO_TIMESTAMP, varint};
use crate::ids::{Epoch, Offset, Producer, ProducerId};

/// What one record holds, besides its headers.
#[derive(Clone, Copy, Debug, Default)]
pub struct Event<'a> {
    pub offset: Offset,
    pub timestamp_ms: i64,
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
}

/// The settings apply to the batch that is open when [`BatchBuilder::close`] is called.
#[derive(Debug, Default)]
pub struct BatchBuilder {
    pub codec: Codec,
    pub epoch: Epoch,
    pub sequence: Option<Sequence>,
    pub log_append_time: bool,
    output: Vec<u8>,
    open: Option<OpenBatch>,
}

#[derive(Debug)]
struct OpenBatch {
    start: usize,
    base_offset: Offset,
    last_offset: Offset,
    base_timestamp_ms: i64,
    max_timestamp_ms: i64,
    count: i32,
}

impl BatchBuilder {
    pub fn new(codec: Codec) -> BatchBuilder {
        BatchBuilder { codec, ..BatchBuilder::default() }
    }

    /// The bytes so far, with the open batch not yet compressed.
    pub fn size_bytes(&self) -> usize {
        self.output.len()
    }

    pub fn reserve(&mut self, additional_bytes: usize) {
        self.output.reserve(additional_bytes);
    }

    /// Whether an event at `offset` needs a new batch, given how large one should be.
    pub fn is_full(&self, offset: Offset, batch_bytes: usize) -> bool {
        self.open.as_ref().is_some_and(|open| {
            self.output.len() - open.start >= batch_bytes
                || offset - open.base_offset > i32::MAX.into()
        })
    }

    fn open(output: &mut Vec<u8>, offset: Offset, timestamp_ms: i64) -> OpenBatch {
        let start = output.len();
        output.extend_from_slice(&[0; HEADER_BYTES]);
        OpenBatch {
            start,
            base_offset: offset,
            last_offset: offset,
            base_timestamp_ms: timestamp_ms,
            max_timestamp_ms: timestamp_ms,
            count: 0,
        }
    }

    /// Adds an event to the open batch, or opens one for it. Offsets must rise.
    #[inline]
    pub fn push<'a>(
        &mut self,
        event: Event<'_>,
        headers: impl Iterator<Item = (&'a [u8], Option<&'a [u8]>)> + Clone,
    ) {
        let output = &mut self.output;
        let open =
            self.open.get_or_insert_with(|| Self::open(output, event.offset, event.timestamp_ms));
        open.last_offset = event.offset;
        open.max_timestamp_ms = open.max_timestamp_ms.max(event.timestamp_ms);
        open.count += 1;

        let timestamp_delta = event.timestamp_ms.wrapping_sub(open.base_timestamp_ms);
        let offset_delta = event.offset - open.base_offset;
        let (header_count, header_bytes) =
            headers.clone().fold((0, 0), |(count, bytes), (key, value)| {
                (count + 1, bytes + varint::size_of_bytes(Some(key)) + varint::size_of_bytes(value))
            });
        let length = 1
            + varint::size(timestamp_delta)
            + varint::size(offset_delta)
            + varint::size_of_bytes(event.key)
            + varint::size_of_bytes(event.value)
            + varint::size(header_count)
            + header_bytes;
        varint::write(output, length as i64);
        output.push(0);
        varint::write(output, timestamp_delta);
        varint::write(output, offset_delta);
        varint::write_bytes(output, event.key);
        varint::write_bytes(output, event.value);
        varint::write(output, header_count);
        for (key, value) in headers {
            varint::write_bytes(output, Some(key));
            varint::write_bytes(output, value);
        }
    }

    /// Adds a batch without records, which moves a consumer from `from` to `end`.
    pub fn push_gap(&mut self, from: Offset, end: Offset) {
        self.close();
        let base_offset = from.max(end + -i64::from(i32::MAX));
        let mut open = Self::open(&mut self.output, base_offset, NO_TIMESTAMP);
        open.last_offset = end + -1;
        self.write_header(&open, Codec::None, false);
    }

    /// Adds a commit marker of no producer in particular, which moves a consumer past `offset`.
    pub fn push_marker(&mut self, offset: Offset) {
        // Version 0 and the type "commit"; version 0 and the coordinator's epoch.
        let (key, value) = ([0, 0, 0, 1], [0; 6]);
        let sequence = Sequence {
            producer: Producer { id: ProducerId(0), epoch: 0 },
            first: -1,
            transactional: true,
        };
        let mut marker =
            BatchBuilder { epoch: self.epoch, sequence: Some(sequence), ..BatchBuilder::default() };
        marker.push(
            Event { offset, timestamp_ms: NO_TIMESTAMP, key: Some(&key), value: Some(&value) },
            std::iter::empty(),
        );
        let batch = self.push_whole(&marker.finish());
        batch[header::ATTRIBUTES + 1] |= header::CONTROL as u8;
        header::set_checksum(batch);
    }

    /// Adds a whole batch, and lends its copy for changes to the header.
    pub fn push_whole(&mut self, batch: &[u8]) -> &mut [u8] {
        self.close();
        let start = self.output.len();
        self.output.extend_from_slice(batch);
        &mut self.output[start..]
    }

    /// Ends the open batch, if there is one.
    pub fn close(&mut self) {
        let Some(open) = self.open.take() else { return };
        if self.codec != Codec::None {
            let records = self.output.split_off(open.start + HEADER_BYTES);
            self.codec.compress(&records, &mut self.output);
        }
        self.write_header(&open, self.codec, self.log_append_time);
    }

    fn write_header(&mut self, open: &OpenBatch, codec: Codec, log_append_time: bool) {
        let batch = &mut self.output[open.start..];
        let mut attributes = codec as u16;
        if log_append_time {
            attributes |= header::LOG_APPEND_TIME;
        }
        batch[header::PRODUCER_ID..header::RECORD_COUNT].fill(0xff);
        if let Some(Sequence { producer, first, transactional }) = self.sequence {
            attributes |= if transactional { header::TRANSACTIONAL } else { 0 };
            set(batch, header::PRODUCER_ID, producer.id.0.to_be_bytes());
            set(batch, header::PRODUCER_EPOCH, producer.epoch.to_be_bytes());
            set(batch, header::BASE_SEQUENCE, first.to_be_bytes());
        }
        let length = (batch.len() - header::LEADER_EPOCH) as i32;
        let last_offset_delta = (open.last_offset - open.base_offset) as i32;
        set(batch, header::BASE_OFFSET, open.base_offset.0.to_be_bytes());
        set(batch, header::LENGTH, length.to_be_bytes());
        set(batch, header::LEADER_EPOCH, self.epoch.0.to_be_bytes());
        set(batch, header::MAGIC, [2]);
        set(batch, header::ATTRIBUTES, attributes.to_be_bytes());
        set(batch, header::LAST_OFFSET_DELTA, last_offset_delta.to_be_bytes());
        set(batch, header::BASE_TIMESTAMP, open.base_timestamp_ms.to_be_bytes());
        set(batch, header::MAX_TIMESTAMP, open.max_timestamp_ms.to_be_bytes());
        set(batch, header::RECORD_COUNT, open.count.to_be_bytes());
        header::set_checksum(batch);
    }

    pub fn finish(mut self) -> Vec<u8> {
        self.close();
        self.output
    }
}
