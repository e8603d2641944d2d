//! Why a record batch cannot be read.

use crate::batch::codec::Codec;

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
