//! The version that counts for each of as many keys as fit in memory. Versions may come in any order.

use std::ops::Range;

use hashbrown::HashTable;
use stoa_format::versions::RowKind;
use stoa_format::{Offset, RowSetBuilder};

use crate::keyed::key_set::KeyHash;
use crate::keyed::version::Version;

const NONE: Offset = Offset(-1);
/// The hashes' second parts, by which keys are divided into *slices*.
pub(super) const ALL_HASHES: Range<u64> = 0..1 << 32;

pub(super) struct Entry {
    pub(super) hash: KeyHash,
    /// Of those that are no tombstone.
    best: Option<Version>,
    /// The events of its last tombstone and of its last delete.
    tombstone: Offset,
    delete: Offset,
}

impl Entry {
    /// Adds the version that loses to `superseded`.
    #[inline]
    pub(super) fn add(&mut self, version: Version, superseded: &mut RowSetBuilder) {
        match version.kind {
            // One that has been resolved has had its effect.
            RowKind::Tombstone if version.is_deleted => return,
            RowKind::Tombstone => return self.tombstone = self.tombstone.max(version.event),
            RowKind::Delete => self.delete = self.delete.max(version.event),
            _ => {}
        }
        let loser = match &self.best {
            Some(best) if !version.supersedes(best) => Some(version),
            _ => self.best.replace(version),
        };
        if let Some(loser) = loser.filter(|loser| !loser.is_deleted) {
            superseded.push(loser.partition, loser.row);
        }
    }

    /// The version that beats the others, and whether a tombstone has ended it. One that follows a delete only
    /// repeats that, and so does nothing if the delete was itself sent again.
    pub(super) fn best(&self) -> Option<(Version, bool)> {
        self.best.map(|best| (best, self.tombstone > best.event && self.delete <= best.event))
    }

    pub(super) fn has_lone_tombstone(&self) -> bool {
        self.tombstone != NONE && self.delete == NONE
    }
}

pub(super) struct Latest {
    entries: HashTable<Entry>,
    most_keys: usize,
    /// It shrinks when there are too many keys in it.
    pub(super) slice: Range<u64>,
}

impl Latest {
    pub(super) fn new(memory_bytes: usize, slice: Range<u64>) -> Latest {
        // While the table doubles, the one before is still there. It doubles when it is seven eighths full.
        let places = (memory_bytes * 2 / 3 / (size_of::<Entry>() + 1)).max(16);
        Latest { entries: HashTable::new(), most_keys: (1 << places.ilog2()) / 8 * 7, slice }
    }

    pub(super) fn entries(&self) -> impl ExactSizeIterator<Item = &Entry> {
        self.entries.iter()
    }

    #[inline]
    pub(super) fn get_mut(&mut self, hash: KeyHash) -> Option<&mut Entry> {
        self.entries.find_mut(hash.0 as u64, |entry| entry.hash == hash)
    }

    /// `None` if the key is of another slice.
    #[inline]
    pub(super) fn enter(&mut self, hash: KeyHash) -> Option<&mut Entry> {
        let place = |hash: KeyHash| u64::from(hash.1 as u32);
        while self.entries.len() >= self.most_keys && self.slice.end - self.slice.start > 1 {
            self.slice.end -= (self.slice.end - self.slice.start).div_ceil(4);
            self.entries.retain(|entry| place(entry.hash) < self.slice.end);
        }
        if !self.slice.contains(&place(hash)) {
            return None;
        }
        let entry = self.entries.entry(
            hash.0 as u64,
            |entry| entry.hash == hash,
            |entry| entry.hash.0 as u64,
        );
        Some(entry.or_insert(Entry { hash, best: None, tombstone: NONE, delete: NONE }).into_mut())
    }
}
