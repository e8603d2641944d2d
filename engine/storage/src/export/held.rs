//! The files that stay on a shard's disk because an export of their table may still be read.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};
use stoa_format::{Epoch, FileId, FileRole, TableId};

/// Of one table on one shard. They are in every checkpoint. At one more, the oldest goes early.
const MAX_HELD_FILES: usize = 100_000;

/// Until then, a sealed file that is no newer than this must stay.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Promise {
    pub until_ms: i64,
    pub newest: (Epoch, u64),
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct HeldFiles {
    /// The latest. It covers what the earlier ones did.
    promise: Option<Promise>,
    /// Each with when it may go, in that order: the role, the epoch and the number of its ID.
    files: VecDeque<(i64, FileRole, Epoch, u64)>,
}

impl HeldFiles {
    pub fn is_empty(&self) -> bool {
        self.promise.is_none()
    }

    pub fn promise(&mut self, Promise { until_ms, newest }: Promise) {
        let until_ms = self.promise.map_or(until_ms, |earlier| earlier.until_ms.max(until_ms));
        self.promise = Some(Promise { until_ms, newest });
    }

    /// For a file that nothing else uses. Returns the file that can go now, which may be the same.
    pub fn hold(&mut self, id: FileId) -> Option<FileId> {
        let covers = |promise: &Promise| {
            id.role == FileRole::Export || (id.epoch, id.number) <= promise.newest
        };
        let Some(Promise { until_ms, .. }) = self.promise.filter(covers) else { return Some(id) };
        self.files.push_back((until_ms, id.role, id.epoch, id.number));
        let is_full = self.files.len() > MAX_HELD_FILES;
        let (_, role, epoch, number) = self.files.pop_front_if(|_| is_full)?;
        Some(FileId { role, epoch, number, ..id })
    }

    pub fn ids(&self, table: TableId) -> impl Iterator<Item = FileId> {
        self.files.iter().map(move |&(_, role, epoch, number)| FileId {
            role,
            table,
            epoch,
            number,
        })
    }

    /// When [`HeldFiles::end`] next has something to do.
    pub fn next_end_ms(&self) -> Option<i64> {
        self.files.front().map(|file| file.0).or(self.promise.map(|promise| promise.until_ms))
    }

    /// When the last file with rows may go.
    pub fn rows_until_ms(&self) -> Option<i64> {
        self.files.iter().rfind(|file| file.1 == FileRole::Rows).map(|file| file.0)
    }

    /// Returns the files whose time is up at `now_ms`.
    pub fn end(&mut self, table: TableId, now_ms: i64) -> Vec<FileId> {
        let count = self.files.partition_point(|file| file.0 <= now_ms);
        let ended = self.ids(table).take(count).collect();
        self.files.drain(..count);
        self.promise.take_if(|promise| promise.until_ms <= now_ms);
        ended
    }
}
