//! Segments that stay on the disk after they have been sealed, so that a consumer which is behind gets
//! its events as they came, with nothing to decompress or compress.
//!
//! Invariant: a segment stands in for exactly the sealed files that were made of it, and only while
//! those are live. Whatever takes rows out of a file gives it another ID, and a reader passes over
//! rows before its partition's start. So the sealed files decide which offsets there are. Rows that
//! sealing dropped for any other reason, which is an aborted transaction, keep a file out of here.
//!
//! It is only a cache. Letting a segment go is not logged, and a recovery forgets those that are gone.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use stoa_format::{ClosedSegment, DataFile, FileId, SegmentNumber};

/// Every checkpoint holds the window, so it must stay small with any number of topics.
const MAX_FILES_IN_SEGMENT: usize = 64;
const MAX_SEGMENTS: usize = 1024;

/// A clone is cheap, and never changes.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct ReplayWindow(Arc<BTreeMap<SegmentNumber, Kept>>);

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Kept {
    segment: ClosedSegment,
    disk_bytes: u64,
    files: Vec<FileId>,
    /// When the broker received the oldest of their rows.
    oldest_ms: i64,
}

impl ReplayWindow {
    pub fn contains(&self, number: SegmentNumber) -> bool {
        self.0.contains_key(&number)
    }

    pub fn segments(&self) -> impl Iterator<Item = ClosedSegment> {
        self.0.values().map(|kept| kept.segment)
    }

    pub fn size_bytes(&self) -> u64 {
        self.0.values().map(|kept| kept.disk_bytes).sum()
    }

    /// The segment that has the same rows as a sealed file.
    pub(crate) fn instead_of(&self, file: &DataFile) -> Option<ClosedSegment> {
        let (kept, sealed) = (self.0.get(&file.origin)?, file.sealed()?);
        kept.files.contains(&sealed.id).then_some(kept.segment)
    }

    /// Notes that `file` has just been made of a topic's rows in `segment`, and of no others.
    pub fn keep(&mut self, segment: ClosedSegment, disk_bytes: u64, file: &DataFile) {
        let oldest_ms = file.summary.broker_ms.0;
        let kept = Arc::make_mut(&mut self.0).entry(segment.number).or_insert(Kept {
            segment,
            disk_bytes,
            files: Vec::new(),
            oldest_ms,
        });
        kept.oldest_ms = kept.oldest_ms.min(oldest_ms);
        kept.files.extend(
            file.sealed().map(|file| file.id).filter(|_| kept.files.len() < MAX_FILES_IN_SEGMENT),
        );
    }

    /// For a file that has left its list. Returns its segment, if that now stands in for nothing.
    pub fn release(&mut self, file: &DataFile) -> Option<ClosedSegment> {
        let segment = self.instead_of(file)?;
        let all = Arc::make_mut(&mut self.0);
        let files = &mut all.get_mut(&segment.number)?.files;
        files.retain(|id| file.sealed().is_some_and(|sealed| sealed.id != *id));
        files.is_empty().then(|| all.remove(&segment.number)).map(|_| segment)
    }

    /// Lets the oldest segments go until the rest take at most `limit_bytes`, and none has rows from
    /// before `oldest_ms`. Returns them.
    pub fn trim(&mut self, limit_bytes: u64, oldest_ms: i64) -> Vec<ClosedSegment> {
        let (mut size_bytes, mut count) = (self.size_bytes(), self.0.len());
        self.let_go(|kept| {
            let goes =
                size_bytes > limit_bytes || count > MAX_SEGMENTS || kept.oldest_ms < oldest_ms;
            if goes {
                (size_bytes, count) = (size_bytes - kept.disk_bytes, count - 1);
            }
            goes
        })
    }

    /// Lets go of the segments that are not `wanted`, and returns them.
    pub fn retain(&mut self, wanted: impl Fn(SegmentNumber) -> bool) -> Vec<ClosedSegment> {
        self.let_go(|kept| !wanted(kept.segment.number))
    }

    fn let_go(&mut self, mut goes: impl FnMut(&Kept) -> bool) -> Vec<ClosedSegment> {
        let gone: Vec<_> =
            self.0.values().filter(|kept| goes(kept)).map(|kept| kept.segment).collect();
        gone.iter().for_each(|segment| _ = Arc::make_mut(&mut self.0).remove(&segment.number));
        gone
    }
}
