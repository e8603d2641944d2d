//! Finds offsets in a partition, for somebody who may know of them and need not see any event.

use stoa_format::Epoch;
use stoa_io::StorageError;

use crate::read::partition::{PartitionReader, Position};
use crate::visibility::Bounds;

#[derive(Debug)]
pub struct OffsetFinder(PartitionReader);

impl From<PartitionReader> for OffsetFinder {
    fn from(reader: PartitionReader) -> OffsetFinder {
        OffsetFinder(reader)
    }
}

impl OffsetFinder {
    pub fn bounds(&self) -> Bounds {
        self.0.bounds()
    }

    /// The epoch that wrote the first offset, if any wrote here.
    pub fn first_epoch(&self) -> Option<Epoch> {
        self.0.first_epoch()
    }

    /// The first event whose timestamp is `time_ms` or later. It blocks.
    pub fn find_time(&self, time_ms: i64) -> Result<Option<Position>, StorageError> {
        self.0.find_time(time_ms)
    }

    /// The first event with the largest timestamp. It blocks.
    pub fn find_latest(&self) -> Result<Option<Position>, StorageError> {
        self.0.find_latest()
    }
}
