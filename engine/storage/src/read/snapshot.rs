//! One shard's part of a table, fixed at one moment.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use stoa_catalog::Table;
use stoa_format::{BlockEntry, Offset, PartitionId, ProducerId, SegmentNumber, Summary};

use crate::read::files::TableFiles;
use crate::visibility::Visibility;
use crate::writer::Progress;

#[derive(Debug)]
pub struct Snapshot {
    pub table: Arc<Table>,
    pub files: TableFiles,
    /// The active segment, and its durable blocks of this table.
    pub active: (SegmentNumber, Vec<BlockEntry>),
    pub(super) durable: Progress,
    /// Only the partitions in which some stored rows may not count.
    pub(super) hiding: BTreeMap<PartitionId, Visibility>,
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
        Snapshot { table, files, active, durable, hiding }
    }

    /// Counts the rows of these producers' open transactions, whose markers are on their way.
    pub fn reveal(&mut self, committed: &[ProducerId]) {
        for visibility in self.hiding.values_mut() {
            visibility.open.retain(|(producer, _)| !committed.contains(producer));
        }
    }

    pub(crate) fn visibility(&self, partition: PartitionId) -> &Visibility {
        static ALL_COUNT: LazyLock<Visibility> = LazyLock::new(Visibility::default);
        self.hiding.get(&partition).unwrap_or(&ALL_COUNT)
    }

    pub(crate) fn start(&self, partition: PartitionId) -> Offset {
        self.visibility(partition).bounds.start
    }

    /// Whether some of the summarised rows may lie before their partition's start.
    pub(crate) fn may_cut(&self, summary: &Summary) -> bool {
        let mut partitions = self.hiding.range(summary.partitions.0..=summary.partitions.1);
        partitions.any(|(_, visibility)| visibility.bounds.start > summary.offsets.0)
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
            || self.files.list.iter().any(|file| file.deletions.is_some())
            || all.transactional && self.hiding.values().any(Visibility::hides_transactions)
            || self.may_cut(&all);
        (!doubtful).then_some(all.rows)
    }
}
