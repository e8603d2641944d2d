//! Kafka's record batch, format 2: the form in which events arrive and leave.
//!
//! Reading borrows from the input and allocates nothing for each record.

mod builder;
mod compression;
mod header;
mod record;
#[cfg(test)]
mod tests;
mod varint;

pub use builder::{BatchBuilder, Event};
pub use compression::Codec;
pub use header::{Batch, HEADER_BYTES, Sequence, claims_of};
pub(crate) use header::{Stamp, codec_of, count_of, restamp};
pub use record::{Headers, Record, Records};

/// Stands for "none" in a batch's timestamp fields.
pub const NO_TIMESTAMP: i64 = -1;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BatchError {
    #[error("the record batch is corrupt: {0}")]
    Corrupt(&'static str),
    #[error("the record batch is invalid: {0}")]
    Invalid(&'static str),
    #[error("message format {0} is not supported; use a client from Kafka 0.11 or later")]
    OldFormat(i8),
    #[error("the record batch is not valid {0} data")]
    Undecodable(Codec),
    #[error(
        "the record batch expands to more than {limit_bytes} bytes; send smaller batches, or \
         raise max.decompressed.message.bytes and the server's --memory"
    )]
    ExpandsTooFar { limit_bytes: usize },
}
