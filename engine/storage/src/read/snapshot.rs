//! One shard's part of a table, fixed at one moment.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use serde::{Deserialize, Serialize};
use stoa_catalog::Table;
use stoa_format::{
    BlockEntry, DataFile, Epoch, Extent, Offset, PartitionId, ProducerId, RowSet, SegmentNumber,
    Summary,
};
use stoa_io::StorageError;

use crate::deletions::VectorEdit;
use crate::keyed::resolution::KeyedState;
use crate::read::files::TableFiles;
use crate::visibility::Visibility;
use crate::writer::Progress;

#[derive(Clone, Debug)]
pub struct Snapshot {
    pub table: Arc<Table>,
    pub files: TableFiles,
    /// The active segment, and its durable blocks of this table.
    pub active: (SegmentNumber, Vec<BlockEntry>),
    pub(super) durable: Progress,
    /// Only the partitions in which some stored rows may not count.
    pub(super) hiding: BTreeMap<PartitionId, Visibility>,
    pub keyed: KeyedState,
    /// Whether a `DELETE` or an `UPDATE` of the table is under way.
    pub is_locked: bool,
    pub ends: Ends,
}

/// What an export needs to know beyond a query. It is empty unless the table's view serves Iceberg.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Ends {
    pub partitions: BTreeMap<PartitionId, PartitionEnds>,
    /// The shard's life, and how often in it somebody has had the table maintained.
    pub maintained: (Epoch, u64),
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct PartitionEnds {
    /// No row before this is in the active segment.
    pub active_from: Offset,
    pub high_watermark: Offset,
}

impl Snapshot {
    /// `hiding` has the partitions in which some stored rows may not count.
    pub fn new(
        table: Arc<Table>,
        files: TableFiles,
        hiding: BTreeMap<PartitionId, Visibility>,
        mut active: (SegmentNumber, Vec<BlockEntry>),
        durable: Progress,
    ) -> Snapshot {
        active.1.retain(|block| durable.covers(active.0, block.location));
        Snapshot {
            table,
            files,
            active,
            durable,
            hiding,
            keyed: KeyedState::default(),
            is_locked: false,
            ends: Ends::default(),
        }
    }

    /// Counts the rows of these producers' open transactions, whose markers are on their way.
    pub fn reveal(&mut self, committed: &[ProducerId]) {
        for visibility in self.hiding.values_mut() {
            visibility.open.retain(|(producer, _)| !committed.contains(producer));
        }
    }

    /// The same for every open transaction.
    pub(crate) fn revealing_all(mut self) -> Snapshot {
        self.hiding.values_mut().for_each(|visibility| visibility.open.clear());
        self
    }

    /// For a rewrite that must not purge these rows.
    pub fn sparing(mut self, rows: &RowSet) -> Snapshot {
        if let Some(deletions) = self.files.deletions.as_mut().filter(|_| !rows.is_empty()) {
            Arc::make_mut(deletions)
                .rows
                .edit(VectorEdit { purged: rows.clone(), ..VectorEdit::default() });
        }
        self
    }

    pub(crate) fn visibility(&self, partition: PartitionId) -> &Visibility {
        static ALL_COUNT: LazyLock<Visibility> = LazyLock::new(Visibility::default);
        self.hiding.get(&partition).unwrap_or(&ALL_COUNT)
    }

    pub(crate) fn start(&self, partition: PartitionId) -> Offset {
        self.visibility(partition).bounds.start
    }

    /// Of the partitions that have lost their first rows.
    pub fn starts(&self) -> impl Iterator<Item = (PartitionId, Offset)> {
        let all = self.hiding.iter().map(|(partition, own)| (*partition, own.bounds.start));
        all.filter(|(_, start)| *start > Offset(0))
    }

    pub(crate) fn has_open_transaction(&self) -> bool {
        self.hiding.values().any(|visibility| !visibility.open.is_empty())
    }

    /// Whether some of the summarised rows may lie before their partition's start.
    pub(crate) fn may_cut(&self, summary: &Summary) -> bool {
        let mut partitions = self.hiding.range(summary.partitions.0..=summary.partitions.1);
        partitions.any(|(_, visibility)| visibility.bounds.start > summary.offsets.0)
    }

    /// The same, or be of a transaction that has not committed.
    pub(crate) fn may_hide(&self, summary: &Summary) -> bool {
        summary.transactional && self.hiding.values().any(Visibility::hides_transactions)
            || self.may_cut(summary)
    }

    /// Those of an extent's rows that are deleted and can leave the disk. In a keyed table, one that is not
    /// resolved yet must stay, to hide the older versions of its key.
    pub(crate) fn purgeable(&self, extent: &Extent) -> Result<RowSet, StorageError> {
        let resolved = self.table.is_keyed().then(|| self.keyed.resolved(extent.partition));
        self.files
            .deleted(extent.partition, extent.first..resolved.unwrap_or(extent.end).min(extent.end))
    }

    /// How many such rows a sealed file has. Any other data file counts as having none. It blocks.
    pub(crate) fn purgeable_in(&self, file: &DataFile) -> Result<u64, StorageError> {
        let may_have = self.files.vector().is_some_and(|vector| vector.may_overlap(&file.summary));
        let Some(sealed) = file.sealed().filter(|_| may_have) else { return Ok(0) };
        let footer = self.files.store.footer(sealed)?;
        footer
            .directory
            .extents
            .iter()
            .map(|sealed| Ok(self.purgeable(&sealed.extent)?.len()))
            .sum()
    }

    fn summaries(&self) -> impl Iterator<Item = Summary> {
        self.files
            .list
            .statistics()
            .summary
            .into_iter()
            .chain(self.active.1.iter().map(|block| block.summary))
    }

    /// Covers every stored row, whether or not it still counts.
    pub fn summary(&self) -> Option<Summary> {
        self.summaries().reduce(Summary::merge)
    }

    /// The number of rows, if the manifest alone can tell.
    pub fn known_rows(&self) -> Option<u64> {
        let Some(all) = self.summary() else { return Some(0) };
        let doubtful = self.files.closing.is_some()
            || self.files.vector().is_some()
            || self.keyed.has_tail()
            || self.keyed.truncations().next().is_some()
            || self.may_hide(&all);
        (!doubtful).then_some(all.rows)
    }
}
