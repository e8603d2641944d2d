//! The latest offset of each key, within a fixed amount of memory.
//!
//! Whole keys are kept and compared, so no collision of hashes can drop an event.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use stoa_format::{Offset, PartitionId};

struct Entry {
    offset: Offset,
    partition: PartitionId,
    /// Where the key is in the arena.
    start: u32,
    length: u32,
    /// Enough of the hash to place the entry when the table grows, without reading its key.
    hash: u32,
}

/// A table that has just doubled is under half full, and its old allocation is still there.
const ENTRY_BYTES: usize = 2 * (size_of::<Entry>() + 1);

pub(super) struct LatestOffsets {
    entries: HashTable<Entry>,
    arena: Vec<u8>,
    hasher: RandomState,
    limit_bytes: usize,
}

/// hashbrown takes a position from the low bits and a tag from the high ones.
fn widen(hash: u32) -> u64 {
    u64::from(hash).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

impl Entry {
    fn is(&self, partition: PartitionId, key: &[u8], hash: u32, arena: &[u8]) -> bool {
        (self.hash, self.partition) == (hash, partition)
            && arena[self.start as usize..][..self.length as usize] == *key
    }
}

impl LatestOffsets {
    pub(super) fn new(limit_bytes: usize) -> LatestOffsets {
        LatestOffsets {
            entries: HashTable::new(),
            // Growing would copy it. What is never written takes no memory.
            arena: Vec::with_capacity(limit_bytes),
            hasher: RandomState::default(),
            limit_bytes,
        }
    }

    /// Returns false if there is no room for another key. The first always fits.
    pub(super) fn insert(&mut self, partition: PartitionId, key: &[u8], offset: Offset) -> bool {
        let hash = self.hasher.hash_one((partition, key)) as u32;
        if let Some(entry) =
            self.entries.find_mut(widen(hash), |entry| entry.is(partition, key, hash, &self.arena))
        {
            entry.offset = offset;
            return true;
        }
        if self.entries.len() * ENTRY_BYTES + self.arena.len() + key.len() > self.limit_bytes
            && !self.entries.is_empty()
        {
            return false;
        }
        let entry = Entry {
            offset,
            partition,
            start: self.arena.len() as u32,
            length: key.len() as u32,
            hash,
        };
        self.arena.extend_from_slice(key);
        self.entries.insert_unique(widen(hash), entry, |entry| widen(entry.hash));
        true
    }

    pub(super) fn supersedes(&self, partition: PartitionId, key: &[u8], offset: Offset) -> bool {
        let hash = self.hasher.hash_one((partition, key)) as u32;
        let found =
            self.entries.find(widen(hash), |entry| entry.is(partition, key, hash, &self.arena));
        found.is_some_and(|entry| entry.offset > offset)
    }
}
