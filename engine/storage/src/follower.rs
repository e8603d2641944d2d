//! How a shard tells a replica of what it has committed.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, LazyLock};

use stoa_catalog::Catalog;
use stoa_format::{Epoch, Manifest, SealedFile, SegmentNumber, ShardId};

use crate::closed_segments::ClosedSegments;
use crate::file_list::FileList;
use crate::retirement::FilePin;
use crate::store::Store;

/// A shard as of one commit.
#[derive(Clone, Debug)]
pub struct Cut {
    pub segment: SegmentNumber,
    pub manifest: Manifest,
    pub epoch: Epoch,
    pub catalog: Arc<Catalog>,
    pub files: LazyFiles,
    pub _pin: FilePin,
}

#[derive(Debug, Default)]
pub struct LiveFiles {
    /// The closed ones, with their lengths.
    pub segments: BTreeMap<SegmentNumber, u64>,
    /// Each with the time of its newest row. The pages of the lists and the deletion vectors are among them.
    pub sealed: Vec<(i64, SealedFile)>,
}

impl LiveFiles {
    pub fn of<'a>(
        segments: &ClosedSegments,
        lists: impl Iterator<Item = &'a FileList>,
        vectors: impl Iterator<Item = SealedFile>,
    ) -> LiveFiles {
        let mut sealed = Vec::from_iter(vectors.map(|file| (i64::MAX, file)));
        for page in lists.flat_map(FileList::pages) {
            sealed.extend(page.stored().map(|file| (i64::MAX, file)));
            sealed.extend(
                page.files()
                    .iter()
                    .filter_map(|file| Some((file.summary.broker_ms.1, file.sealed()?))),
            );
        }
        LiveFiles {
            segments: segments.iter().map(|segment| (segment.number, segment.length)).collect(),
            sealed,
        }
    }
}

/// Live files that are listed only when somebody looks, which is never on the shard's thread.
pub type LazyFiles = Arc<LazyLock<Arc<LiveFiles>, Box<dyn FnOnce() -> Arc<LiveFiles> + Send>>>;

/// Whatever keeps a copy of a shard.
pub trait Follower: std::fmt::Debug + Send + Sync {
    /// Called on the shard's thread once the commit is durable, and before the shard acts on it. It
    /// must not block.
    fn committed(&self, shard: ShardId, cut: Cut, now_ms: i64);

    /// Called by a job for each file that it has made, before it hands in its edit. It may block.
    fn file_written(&self, store: &Store, path: &Path, now_ms: i64);
}
