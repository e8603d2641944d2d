//! What a shard stores of one table, besides its rows.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use stoa_format::{
    CatalogVersion, FileId, FileLocation, Offset, PartitionId, SealedFile, TablePartition,
};
use stoa_storage::{Deletions, Edit, FileList, HeldFiles, KeyedPartition, KeyedState, Resolution};

use crate::partition::Partition;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct TableState {
    pub partitions: BTreeMap<PartitionId, Partition>,
    /// Sealed files and closed segments, oldest first.
    pub files: FileList,
    /// The expansion that the partitions' backfill ranges belong to.
    pub expansion: Option<CatalogVersion>,
    /// The same for their rebuild ranges.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rebuild: Option<CatalogVersion>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deletions: Option<Arc<Deletions>>,
    /// Set for a keyed table once it has been resolved for the last time before its rebuild replaces it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_frozen: bool,
    #[serde(default, skip_serializing_if = "HeldFiles::is_empty")]
    pub held: HeldFiles,
}

/// What the shard must act on once a change is durable.
#[derive(Debug, Default)]
pub(crate) struct Effects {
    pub(crate) advanced: Vec<(TablePartition, Offset)>,
    /// Files that are no longer used.
    pub(crate) released: Vec<FileLocation>,
    /// The same, of those that an export could have held.
    pub(crate) unheld: Vec<FileId>,
    pub(crate) replaced_pages: Vec<SealedFile>,
}

impl TableState {
    pub(crate) fn deletions_mut(&mut self) -> &mut Deletions {
        Arc::make_mut(self.deletions.get_or_insert_default())
    }

    /// The files of its deletion vectors.
    pub fn vector_files(&self) -> impl Iterator<Item = SealedFile> {
        self.deletions.iter().flat_map(|all| all.files())
    }

    /// For a keyed table, without regard to its active segment.
    pub fn keyed(&self) -> KeyedState {
        let partitions = self.partitions.iter().map(|(partition, own)| {
            (
                *partition,
                KeyedPartition { resolution: own.resolution(), high_watermark: own.high_watermark },
            )
        });
        KeyedState { partitions: partitions.collect(), tail_position: 0 }
    }

    fn resolve(&mut self, resolved: BTreeMap<PartitionId, Resolution>) {
        for (partition, resolution) in resolved {
            self.partitions.entry(partition).or_default().resolution = Some(resolution.into());
        }
        if self.rebuild.is_some()
            && self.partitions.values().all(|own| own.resolution().rows >= own.rebuild.end)
        {
            // The rows that it has just made complete must be carried over too.
            self.partitions.values_mut().for_each(|own| own.rebuild = own.start..own.next);
            self.is_frozen = true;
        }
    }

    pub(crate) fn edit(&mut self, edit: Edit, effects: &mut Effects) {
        if !edit.deleted_rows.is_empty() || !edit.deleted_events.is_empty() {
            let Deletions { rows, events, .. } = self.deletions_mut();
            let replaced =
                rows.edit(edit.deleted_rows).into_iter().chain(events.edit(edit.deleted_events));
            effects.released.extend(replaced.map(FileLocation::Sealed));
        }
        edit.resolved.into_iter().for_each(|resolved| self.resolve(resolved));
        self.files.replace(&edit.remove, &edit.add);
        effects
            .replaced_pages
            .extend(edit.pages.into_iter().flat_map(|new| self.files.replace_pages(new)));
        for (partition, start) in edit.starts {
            self.partitions.entry(partition).or_default().move_start(start);
        }
        for (partition, offset) in edit.sealed {
            self.partitions.entry(partition).or_default().aborted.forget_before(offset);
        }
        for cleaned in edit.cleaned {
            let compaction = &mut self.partitions.entry(cleaned.partition).or_default().compaction;
            compaction.clean = cleaned.clean;
            compaction.tombstones.retain(|(offset, _)| *offset > cleaned.dropped_tombstones_before);
            if cleaned.met_tombstones {
                compaction.start_tombstone_clock(edit.now_ms);
            }
        }
    }
}
