//! Which of a table's stored rows on one shard have been deleted, or replaced by a later version of their key.
//!
//! Rows are named by partition and offset, so a deletion holds wherever maintenance moves its row. It is
//! forgotten once a rewrite has *purged* the row from the disk.
//!
//! Invariant: a vector's rows are `recent`, and those in `stored` that are not `purged`. It may name a row
//! that is no longer stored, which does no harm, because an offset is never used again.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};
use stoa_format::{Offset, PartitionId, RowSet, SealedFile, Summary};
use stoa_io::StorageError;

use crate::store::Store;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Deletions {
    pub rows: DeletionVector,
    /// For an expansion's table that is not keyed: the events of the rows that `DELETE` has taken. A rebuild leaves them out.
    pub events: DeletionVector,
    /// How many `DELETE` and `UPDATE` statements have taken rows.
    pub statements: u64,
}

/// What one statement deletes on one shard.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Deleted {
    pub rows: RowSet,
    pub events: RowSet,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct DeletionVector {
    /// These are in every checkpoint, until maintenance moves them into a new file.
    pub recent: RowSet,
    pub stored: Option<SealedFile>,
    /// That file has none of a partition's rows from here on.
    pub(crate) ends: BTreeMap<PartitionId, Offset>,
    pub(crate) purged: RowSet,
    /// Rises whenever rows leave it, or its file is replaced.
    pub(crate) generation: u64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct VectorEdit {
    pub added: RowSet,
    pub purged: RowSet,
    pub stored: Option<NewVectorFile>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NewVectorFile {
    /// `None` if no row is left for it.
    pub file: Option<SealedFile>,
    pub(crate) ends: BTreeMap<PartitionId, Offset>,
    /// Of the vector that it was made from, with the rows that were recent then.
    pub(crate) generation: u64,
    pub(crate) recent: RowSet,
}

impl Deleted {
    pub fn is_empty(&self) -> bool {
        self.rows.is_empty() && self.events.is_empty()
    }

    pub fn add(&mut self, other: &Deleted) {
        self.rows.add(&other.rows);
        self.events.add(&other.events);
    }
}

impl Deletions {
    /// For a statement that has committed.
    pub fn add(&mut self, deleted: &Deleted) {
        self.rows.recent.add(&deleted.rows);
        self.events.recent.add(&deleted.events);
        self.statements += 1;
    }

    pub fn files(&self) -> impl Iterator<Item = SealedFile> + use<> {
        self.rows.stored.into_iter().chain(self.events.stored)
    }

    /// Whether either vector takes so much of a checkpoint that it should go into a file.
    pub fn is_large(&self) -> bool {
        self.rows.is_large() || self.events.is_large()
    }
}

impl VectorEdit {
    pub fn is_empty(&self) -> bool {
        self.added.is_empty() && self.purged.is_empty() && self.stored.is_none()
    }
}

impl DeletionVector {
    pub fn is_empty(&self) -> bool {
        self.recent.is_empty() && self.stored.is_none()
    }

    /// A larger file is written less often.
    pub(crate) fn is_large(&self) -> bool {
        let stored_bytes = self.stored.map_or(0, |file| file.length as usize);
        self.recent.size_bytes() + self.purged.size_bytes()
            > (stored_bytes / 16).clamp(128 << 10, 4 << 20)
    }

    /// False if the edit has a file that was made before the latest change.
    pub fn accepts(&self, edit: &VectorEdit) -> bool {
        edit.stored.as_ref().is_none_or(|new| new.generation == self.generation)
    }

    /// Returns the file that it no longer uses.
    pub fn edit(&mut self, VectorEdit { added, purged, stored }: VectorEdit) -> Option<SealedFile> {
        self.generation += u64::from(stored.is_some() || !purged.is_empty());
        self.recent.add(&added);
        self.recent.remove(&purged);
        if self.stored.is_some() {
            self.purged.add(&purged);
        }
        let new = stored?;
        self.recent.remove(&new.recent);
        (self.purged, self.ends) = (RowSet::default(), new.ends);
        std::mem::replace(&mut self.stored, new.file)
    }

    /// False only if it has none of the summarised rows.
    pub(crate) fn may_overlap(&self, summary: &Summary) -> bool {
        self.stored.is_some() || self.recent.may_overlap(summary)
    }

    /// Whether its file may have a partition's rows from `from` on. If not, [`DeletionVector::within`] does not block.
    pub(crate) fn has_stored(&self, partition: PartitionId, from: Offset) -> bool {
        self.stored.is_some() && self.ends.get(&partition).is_some_and(|end| from < *end)
    }

    /// Those of its rows that are among a partition's `offsets`. It may block.
    pub fn within(
        &self,
        store: &Store,
        partition: PartitionId,
        offsets: Range<Offset>,
    ) -> Result<RowSet, StorageError> {
        let mut rows = RowSet::default();
        if let Some(file) = self.stored.filter(|_| self.has_stored(partition, offsets.start)) {
            let directory = store.vector_directory(file)?;
            for part in directory.parts_with(RowSet::chunks_of(partition, &offsets)) {
                rows.add(
                    &store.vector_part(file, &directory, part)?.within(partition, offsets.clone()),
                );
            }
            rows.remove(&self.purged);
        }
        rows.add(&self.recent.within(partition, offsets));
        Ok(rows)
    }

    /// Hands `visit` all its rows, a part at a time and in order. It blocks.
    pub fn each_part(
        &self,
        store: &Store,
        mut visit: impl FnMut(RowSet) -> Result<(), StorageError>,
    ) -> Result<(), StorageError> {
        let mut recent = self.recent.clone();
        if let Some(file) = self.stored {
            let directory = store.vector_directory(file)?;
            let ends = directory.first_chunks().skip(1).map(Some).chain([None]);
            for (part, end) in (0..directory.first_chunks().len()).zip(ends) {
                let mut rows = RowSet::clone(&*store.vector_part(file, &directory, part)?);
                rows.remove(&self.purged);
                rows.add(&match end {
                    Some(end) => recent.take_before(end),
                    None => std::mem::take(&mut recent),
                });
                visit(rows)?;
            }
        }
        visit(recent)
    }
}
