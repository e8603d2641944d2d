//! Why a shard refuses to store or to read rows.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use stoa_format::BatchError;
use stoa_storage::{Bounds, RowTooLarge, Unavailable};

/// In one event. Each takes many times its own size in columns.
pub(crate) const MAX_HEADERS: usize = 100_000;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
#[serde(from = "ReportedError", into = "ReportedError")]
pub enum AppendError {
    #[error(transparent)]
    Partition(#[from] PartitionError),
    #[error(transparent)]
    Batch(#[from] BatchError),
    #[error(transparent)]
    Unavailable(#[from] Unavailable),
    #[error("the batch has {size_bytes} bytes, and the topic's max.message.bytes is {limit_bytes}")]
    TooLarge { size_bytes: usize, limit_bytes: usize },
    #[error("record {index} has no key, and the topic is compacted")]
    MissingKey { index: i32 },
    #[error(
        "the timestamp of record {index} is further from the broker's clock than {setting} allows"
    )]
    TimestampOutOfRange {
        index: i32,
        #[serde(skip)]
        setting: &'static str,
    },
    #[error("a producer cannot mark a batch as LogAppendTime")]
    ClaimsLogAppendTime,
    #[error("the next sequence number is {expected}, not {received}")]
    OutOfSequence { expected: i32, received: i32 },
    #[error("a newer epoch of this producer has written to the partition")]
    OldProducerEpoch,
    #[error("the partition is not in the producer's open transaction")]
    NotInTransaction,
    #[error("the producer has an open transaction, and the batch is not transactional")]
    OutsideTransaction,
    #[error("the disk is full or nearly full; delete a topic, shorten a retention or add space")]
    DiskFull,
    #[error(
        "an event or a row has {size_bytes} bytes uncompressed, and may have {limit_bytes}, which \
         is a sixteenth of the server's --memory"
    )]
    EventTooLarge { size_bytes: usize, limit_bytes: usize },
    #[error("record {index} has more than {MAX_HEADERS} headers")]
    TooManyHeaders { index: i32 },
    #[error("the producer ID does not belong to the request's transactional ID")]
    WrongProducer,
    #[error("{}", describe_unfit(.0))]
    Unfit(Arc<[UnfitRecord]>),
    #[error("the table is being rebuilt, and only its topic can change it until that is done")]
    BeingRebuilt,
    #[error(
        "a keyed table gets its rows only from its topic; produce an event with the key instead"
    )]
    Keyed,
    #[error("the topic is mirrored, and takes no producer's events until `stoa mirror promote`")]
    Mirrored,
    #[error("the topic takes no more copies, or has this one already")]
    StaleCopy,
    /// Another node's refusal.
    #[error("{0}")]
    Reported(String),
}

/// A record for which its batch is refused.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct UnfitRecord {
    /// In its batch.
    pub index: i32,
    /// What is wrong with it. Only the first hundred of a batch have one.
    pub cause: Option<String>,
}

impl UnfitRecord {
    const MAX_CAUSES: usize = 100;

    /// Adds one to those of a batch.
    pub fn add_to(all: &mut Vec<UnfitRecord>, index: i32, cause: String) {
        all.push(UnfitRecord {
            index,
            cause: (all.len() < UnfitRecord::MAX_CAUSES).then_some(cause),
        });
    }
}

fn describe_unfit(all: &[UnfitRecord]) -> String {
    let named =
        all.iter().map_while(|one| Some(format!("record {}: {}", one.index, one.cause.as_ref()?)));
    let named = Vec::from_iter(named);
    let more = (all.len() > named.len()).then(|| format!(". And {} more", all.len() - named.len()));
    format!(
        "the topic's expansion is strict, and cannot read {}{}",
        named.join(". Nor "),
        more.unwrap_or_default()
    )
}

/// An [`AppendError`] on its way to another node.
#[derive(Serialize, Deserialize)]
enum ReportedError {
    DiskFull,
    Mirrored,
    Other(String),
    BeingRebuilt,
    Keyed,
    TooLarge { size_bytes: usize, limit_bytes: usize },
    EventTooLarge { size_bytes: usize, limit_bytes: usize },
}

impl From<AppendError> for ReportedError {
    fn from(error: AppendError) -> ReportedError {
        match error {
            AppendError::DiskFull => ReportedError::DiskFull,
            AppendError::Mirrored => ReportedError::Mirrored,
            AppendError::BeingRebuilt => ReportedError::BeingRebuilt,
            AppendError::Keyed => ReportedError::Keyed,
            AppendError::TooLarge { size_bytes, limit_bytes } => {
                ReportedError::TooLarge { size_bytes, limit_bytes }
            }
            AppendError::EventTooLarge { size_bytes, limit_bytes } => {
                ReportedError::EventTooLarge { size_bytes, limit_bytes }
            }
            error => ReportedError::Other(error.to_string()),
        }
    }
}

impl From<ReportedError> for AppendError {
    fn from(report: ReportedError) -> AppendError {
        match report {
            ReportedError::DiskFull => AppendError::DiskFull,
            ReportedError::Mirrored => AppendError::Mirrored,
            ReportedError::BeingRebuilt => AppendError::BeingRebuilt,
            ReportedError::Keyed => AppendError::Keyed,
            ReportedError::TooLarge { size_bytes, limit_bytes } => {
                AppendError::TooLarge { size_bytes, limit_bytes }
            }
            ReportedError::EventTooLarge { size_bytes, limit_bytes } => {
                AppendError::EventTooLarge { size_bytes, limit_bytes }
            }
            ReportedError::Other(message) => AppendError::Reported(message),
        }
    }
}

impl From<RowTooLarge> for AppendError {
    fn from(RowTooLarge { size_bytes, limit_bytes }: RowTooLarge) -> AppendError {
        AppendError::EventTooLarge { size_bytes, limit_bytes }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
pub enum PartitionError {
    #[error("there is no such topic or partition")]
    Unknown,
    #[error("another broker leads this partition")]
    NotLeader,
    #[error("the client's leader epoch is older than the broker's")]
    OldEpoch,
    #[error("the client's leader epoch is newer than the broker's")]
    FutureEpoch,
    #[error("the partition has the offsets from {} to {}", .0.start, .0.high_watermark)]
    OutOfRange(Bounds),
    #[error("records cannot be deleted from a topic whose cleanup.policy lacks `delete`")]
    CompactOnly,
    #[error(
        "a mirrored topic loses only the records that its source has lost, until `stoa mirror promote`"
    )]
    Mirrored,
}
