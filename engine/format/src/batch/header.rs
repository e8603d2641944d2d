//! The 61 bytes at the head of a record batch. All fields are big-endian.

use serde::{Deserialize, Serialize};

use crate::batch::codec::Codec;
use crate::batch::error::BatchError;
use crate::batch::record::Records;
use crate::crc;
use crate::ids::{Epoch, Offset, Producer, ProducerId};

pub const HEADER_BYTES: usize = 61;

pub(super) const BASE_OFFSET: usize = 0;
pub(super) const LENGTH: usize = 8;
pub(super) const LEADER_EPOCH: usize = 12;
pub(super) const MAGIC: usize = 16;
pub(super) const CHECKSUM: usize = 17;
pub(super) const ATTRIBUTES: usize = 21;
pub(super) const LAST_OFFSET_DELTA: usize = 23;
pub(super) const BASE_TIMESTAMP: usize = 27;
pub(super) const MAX_TIMESTAMP: usize = 35;
pub(super) const PRODUCER_ID: usize = 43;
pub(super) const PRODUCER_EPOCH: usize = 51;
pub(super) const BASE_SEQUENCE: usize = 53;
pub(super) const RECORD_COUNT: usize = 57;

const CODEC_BITS: u16 = 0b111;
pub(super) const LOG_APPEND_TIME: u16 = 1 << 3;
pub(super) const TRANSACTIONAL: u16 = 1 << 4;
pub(super) const CONTROL: u16 = 1 << 5;

/// Where a batch stands among those of an idempotent producer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sequence {
    pub producer: Producer,
    /// The sequence number of the batch's first record.
    pub first: i32,
    pub transactional: bool,
}

/// One record batch whose length and checksum are right.
#[derive(Clone, Copy, Debug)]
pub struct Batch<'a> {
    bytes: &'a [u8],
    codec: Codec,
}

fn field<const N: usize>(bytes: &[u8], at: usize) -> [u8; N] {
    *bytes[at..].first_chunk().expect("the header is whole")
}

pub(super) fn set<const N: usize>(bytes: &mut [u8], at: usize, value: [u8; N]) {
    bytes[at..at + N].copy_from_slice(&value);
}

pub(super) fn set_checksum(batch: &mut [u8]) {
    set(batch, CHECKSUM, crc::of(&batch[ATTRIBUTES..]).to_be_bytes());
}

impl<'a> Batch<'a> {
    /// Takes the first batch off `input`.
    pub fn read(input: &mut &'a [u8]) -> Result<Batch<'a>, BatchError> {
        match input.get(MAGIC) {
            Some(2) => {}
            Some(&magic @ (0 | 1)) => return Err(BatchError::OldFormat(magic as i8)),
            Some(_) => return Err(BatchError::Corrupt("its magic byte is unknown")),
            None => return Err(BatchError::Invalid("it is shorter than a header")),
        }
        let length = i64::from(i32::from_be_bytes(field(input, LENGTH))) + LEADER_EPOCH as i64;
        if length < HEADER_BYTES as i64 {
            return Err(BatchError::Corrupt("its length is less than a header's"));
        }
        let bytes =
            input.split_off(..length as usize).ok_or(BatchError::Invalid("it is cut short"))?;
        if crc::of(&bytes[ATTRIBUTES..]) != u32::from_be_bytes(field(bytes, CHECKSUM)) {
            return Err(BatchError::Corrupt("its CRC is wrong"));
        }
        Ok(Batch {
            bytes,
            codec: codec_of(bytes).ok_or(BatchError::Invalid("its codec is unknown"))?,
        })
    }

    /// Reads what a producer sent for one partition: exactly one batch of events, numbered from 0.
    pub fn produced(mut input: &'a [u8]) -> Result<Batch<'a>, BatchError> {
        let batch = Batch::read(&mut input)?;
        let sequence = batch.sequence();
        let fault = if !input.is_empty() {
            "a partition takes one batch in each request"
        } else if batch.is_control() {
            "clients cannot write control batches"
        } else if batch.base_offset() != Offset(0) {
            "its base offset is not 0"
        } else if batch.record_count() <= 0 {
            "it has no records"
        } else if batch.end_offset() != Offset(batch.record_count().into()) {
            "its last offset delta does not match its record count"
        } else if sequence.is_some_and(|sequence| sequence.first < 0 || sequence.producer.epoch < 0)
        {
            "it has a producer ID but no sequence number or epoch"
        } else if sequence.is_none() && batch.attributes() & TRANSACTIONAL != 0 {
            "it is transactional but has no producer ID"
        } else {
            return Ok(batch);
        };
        Err(BatchError::Invalid(fault))
    }

    fn attributes(&self) -> u16 {
        u16::from_be_bytes(field(self.bytes, ATTRIBUTES))
    }

    /// Whether it holds a transaction's marker, and no event.
    pub fn is_control(&self) -> bool {
        self.attributes() & CONTROL != 0
    }

    pub fn bytes(&self) -> &'a [u8] {
        self.bytes
    }

    pub fn codec(&self) -> Codec {
        self.codec
    }

    pub fn base_offset(&self) -> Offset {
        Offset(i64::from_be_bytes(field(self.bytes, BASE_OFFSET)))
    }

    /// The offset at which a consumer goes on after this batch.
    pub fn end_offset(&self) -> Offset {
        self.base_offset() + i32::from_be_bytes(field(self.bytes, LAST_OFFSET_DELTA)).into() + 1
    }

    pub fn leader_epoch(&self) -> Epoch {
        Epoch(i32::from_be_bytes(field(self.bytes, LEADER_EPOCH)))
    }

    pub fn record_count(&self) -> i32 {
        i32::from_be_bytes(field(self.bytes, RECORD_COUNT))
    }

    /// The broker's time, if it stands for every record's own.
    pub fn log_append_time_ms(&self) -> Option<i64> {
        (self.attributes() & LOG_APPEND_TIME != 0)
            .then(|| i64::from_be_bytes(field(self.bytes, MAX_TIMESTAMP)))
    }

    pub fn sequence(&self) -> Option<Sequence> {
        let id = ProducerId(i64::from_be_bytes(field(self.bytes, PRODUCER_ID)));
        (id.0 >= 0).then(|| Sequence {
            producer: Producer { id, epoch: i16::from_be_bytes(field(self.bytes, PRODUCER_EPOCH)) },
            first: i32::from_be_bytes(field(self.bytes, BASE_SEQUENCE)),
            transactional: self.attributes() & TRANSACTIONAL != 0,
        })
    }

    /// The batch's records. Compressed ones are expanded into `scratch`, up to `limit_bytes`.
    pub fn records<'s>(
        &self,
        scratch: &'s mut Vec<u8>,
        limit_bytes: usize,
    ) -> Result<Records<'s>, BatchError>
    where
        'a: 's,
    {
        let bytes = self.codec.decompress(&self.bytes[HEADER_BYTES..], scratch, limit_bytes)?;
        Ok(self.records_in(bytes))
    }

    /// The same, from bytes that have been decompressed before.
    pub fn records_in<'s>(&self, decompressed: &'s [u8]) -> Records<'s> {
        Records::new(decompressed, self.record_count(), self.base_timestamp_ms())
    }

    /// A copy for another log, if its header says something that is true only of its own: a producer's
    /// transaction, a broker's time, or when compaction may drop its tombstones.
    pub fn without_log_state(&self) -> Option<Vec<u8>> {
        (self.attributes() & !CODEC_BITS != 0).then(|| {
            let mut copy = self.bytes.to_vec();
            set(&mut copy, ATTRIBUTES, (self.codec as u16).to_be_bytes());
            copy[PRODUCER_ID..RECORD_COUNT].fill(0xff);
            set_checksum(&mut copy);
            copy
        })
    }

    pub(crate) fn base_timestamp_ms(&self) -> i64 {
        i64::from_be_bytes(field(self.bytes, BASE_TIMESTAMP))
    }
}

/// The codec of a batch that has been checked before.
pub fn codec_of(batch: &[u8]) -> Option<Codec> {
    Codec::from_bits(u16::from_be_bytes(field(batch, ATTRIBUTES)) & CODEC_BITS)
}

/// The number of records that a batch's header claims.
pub(crate) fn count_of(batch: &[u8]) -> Option<u32> {
    (batch.len() >= HEADER_BYTES).then(|| u32::from_be_bytes(field(batch, RECORD_COUNT)))
}

/// The codec and the sequence that a batch's header claims, with no look at the rest of it.
pub fn claims_of(bytes: &[u8]) -> Option<(Codec, Option<Sequence>)> {
    let codec = codec_of(bytes.get(..HEADER_BYTES).filter(|header| header[MAGIC] == 2)?)?;
    Some((codec, Batch { bytes, codec }.sequence()))
}

/// What the broker adds to a batch that it serves as the producer sent it.
pub struct Stamp {
    pub base_offset: Offset,
    pub epoch: Epoch,
    pub max_timestamp_ms: i64,
    pub log_append_time: bool,
}

impl Stamp {
    /// Whether it changes a part of `batch` that its checksum covers.
    pub fn changes_checksum(&self, batch: &[u8]) -> bool {
        self.log_append_time || field(batch, MAX_TIMESTAMP) != self.max_timestamp_ms.to_be_bytes()
    }
}

/// Unless the stamp changes the checksum, `batch` may be only the header.
pub fn restamp(batch: &mut [u8], stamp: &Stamp) {
    set(batch, BASE_OFFSET, stamp.base_offset.0.to_be_bytes());
    set(batch, LEADER_EPOCH, stamp.epoch.0.to_be_bytes());
    if stamp.changes_checksum(batch) {
        set(batch, MAX_TIMESTAMP, stamp.max_timestamp_ms.to_be_bytes());
        batch[ATTRIBUTES + 1] |= if stamp.log_append_time { LOG_APPEND_TIME as u8 } else { 0 };
        set_checksum(batch);
    }
}
