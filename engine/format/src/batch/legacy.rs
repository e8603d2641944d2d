//! Kafka's message formats 0 and 1. Clients cannot send them, but a mirror finds them in old logs.
//!
//! ```text
//! message   offset i64 | size i32 | CRC u32 | format i8 | attributes i8 | timestamp i64? | key | value
//! ```
//!
//! The value of a compressed message is a series of others, and its offset is that of the last.

use bytes::Buf;

use crate::batch::NO_TIMESTAMP;
use crate::batch::builder::Event;
use crate::batch::codec::Codec;
use crate::batch::error::BatchError;
use crate::ids::Offset;

const CODEC_BITS: u8 = 0b111;
const LOG_APPEND_TIME: u8 = 1 << 3;
const MALFORMED: BatchError = BatchError::Invalid("a message's fields do not fill its length");

#[derive(Clone, Copy, Debug)]
pub struct LegacyMessage<'a> {
    pub event: Event<'a>,
    pub codec: Codec,
    format: u8,
    has_append_time: bool,
}

fn nullable<'a>(input: &mut &'a [u8]) -> Result<Option<&'a [u8]>, BatchError> {
    let length = usize::try_from(input.try_get_i32().or(Err(MALFORMED))?).ok();
    length.map(|length| input.split_off(..length).ok_or(MALFORMED)).transpose()
}

impl<'a> LegacyMessage<'a> {
    /// Takes the first message off `input`.
    pub fn read(input: &mut &'a [u8]) -> Result<LegacyMessage<'a>, BatchError> {
        let offset = Offset(input.try_get_i64().or(Err(MALFORMED))?);
        let mut body = nullable(input)?.ok_or(MALFORMED)?;
        let (stated, mut checksum) = (body.try_get_u32().or(Err(MALFORMED))?, flate2::Crc::new());
        checksum.update(body);
        if checksum.sum() != stated {
            return Err(BatchError::Corrupt("its CRC is wrong"));
        }
        let [format, attributes] = body.try_get_u16().or(Err(MALFORMED))?.to_be_bytes();
        let timestamp_ms =
            if format == 0 { NO_TIMESTAMP } else { body.try_get_i64().or(Err(MALFORMED))? };
        let (key, value) = (nullable(&mut body)?, nullable(&mut body)?);
        Ok(LegacyMessage {
            event: Event { offset, timestamp_ms, key, value },
            codec: Codec::from_bits((attributes & CODEC_BITS).into())
                .ok_or(BatchError::Invalid("its codec is unknown"))?,
            format,
            has_append_time: format > 0 && attributes & LOG_APPEND_TIME != 0,
        })
    }

    /// Its events, with the offsets and the timestamps that a consumer gets.
    pub fn events<'s>(
        &self,
        scratch: &'s mut Vec<u8>,
        limit_bytes: usize,
    ) -> Result<Vec<Event<'s>>, BatchError>
    where
        'a: 's,
    {
        if self.codec == Codec::None {
            return Ok(vec![self.event]);
        }
        let mut compressed = self.event.value.unwrap_or_default().to_vec();
        if let (Codec::Lz4, 0, [_, _, _, _, flags, block, checksum, ..]) =
            (self.codec, self.format, &mut compressed[..])
        {
            // Format 0 took this checksum over the wrong bytes.
            *checksum = (twox_hash::XxHash32::oneshot(0, &[*flags, *block]) >> 8) as u8;
        }
        let length = self.codec.decompress(&compressed, scratch, limit_bytes)?.len();
        let (mut rest, mut events) = (&scratch[..length], Vec::new());
        while !rest.is_empty() {
            events.push(LegacyMessage::read(&mut rest)?.event);
        }
        // In format 1 the inner offsets count from 0.
        let shift = events.last().map_or(0, |last| self.event.offset.0.wrapping_sub(last.offset.0));
        for event in &mut events {
            event.offset = Offset(event.offset.0.wrapping_add(shift));
            if self.has_append_time {
                event.timestamp_ms = self.event.timestamp_ms;
            }
        }
        Ok(events)
    }
}
