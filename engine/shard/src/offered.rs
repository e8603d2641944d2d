//! The batches of a produce request, and what becomes of each.

use bytes::Bytes;
use stoa_format::{Offset, ProducerId, TablePartition};

use crate::error::AppendError;
use crate::mirrored::Copied;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Appended {
    pub first: Offset,
    pub broker_ms: i64,
    pub log_start: Offset,
}

/// One batch of a produce request, as the client sent it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Offered {
    pub at: TablePartition,
    pub batch: Bytes,
    pub(crate) copied: Option<Copied>,
}

impl Offered {
    pub fn new(at: TablePartition, batch: Bytes) -> Offered {
        Offered { at, batch, copied: None }
    }

    /// One that a mirror has read from its source.
    #[doc(hidden)]
    pub fn copy(at: TablePartition, batch: Bytes, copied: Copied) -> Offered {
        Offered { at, batch, copied: Some(copied) }
    }
}

/// Whose transactions a request may write to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Acting {
    /// For a program that embeds the engine.
    ForAnybody,
    /// The same, for batches that must not be stored after one that was refused.
    UntilRefused,
    /// For the producer that has the request's transactional ID, if it has one.
    For(Option<ProducerId>),
}

impl Acting {
    /// Whether a batch may be stored after one with this outcome.
    pub(crate) fn may_follow(
        self,
        before: Option<&Result<Appended, AppendError>>,
    ) -> Result<(), AppendError> {
        match before {
            Some(Err(error)) if self == Acting::UntilRefused => Err(error.clone()),
            _ => Ok(()),
        }
    }
}
