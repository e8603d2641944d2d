//! How a shard tells a replica of what it has committed.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use stoa_catalog::Catalog;
use stoa_format::{DataFile, Epoch, FileLocation, Manifest, SealedFile, SegmentNumber, ShardId};

use crate::retirement::FilePin;
use crate::store::Store;

/// A shard as of one commit.
#[derive(Clone, Debug)]
pub struct Cut {
    pub segment: SegmentNumber,
    pub manifest: Manifest,
    pub epoch: Epoch,
    pub catalog: Arc<Catalog>,
    pub files: Arc<LiveFiles>,
    pub _pin: FilePin,
}

#[derive(Debug, Default)]
pub struct LiveFiles {
    /// The closed ones, with their lengths.
    pub segments: BTreeMap<SegmentNumber, u64>,
    /// Each with the time of its newest row.
    pub sealed: Vec<(i64, SealedFile)>,
}

impl LiveFiles {
    pub fn of<'a>(all: impl Iterator<Item = &'a DataFile>) -> LiveFiles {
        let mut files = LiveFiles::default();
        for data_file in all {
            match data_file.location {
                FileLocation::Segment(segment) => {
                    files.segments.insert(segment.number, segment.length);
                }
                FileLocation::Sealed(file) => {
                    files.sealed.push((data_file.summary.broker_ms.1, file))
                }
            }
        }
        files
    }
}

/// Whatever keeps a copy of a shard.
pub trait Follower: std::fmt::Debug + Send + Sync {
    /// Called on the shard's thread once the commit is durable, and before the shard acts on it. It
    /// must not block.
    fn committed(&self, shard: ShardId, cut: Cut, now_ms: i64);

    /// Called by a job for each file that it has made, before it hands in its edit. It may block.
    fn file_written(&self, store: &Store, path: &Path, now_ms: i64);
}
