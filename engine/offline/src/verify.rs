//! Checks every checksum and every invariant of a data directory.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use stoa_catalog::{Catalog, Table};
use stoa_format::{
    ClosedSegment, DataFile, Extent, FileLocation, IndexLocation, Offset, PartitionId, SealedFile,
    SegmentNumber, ShardId, TableId,
};
use stoa_io::StorageError;
use stoa_storage::Contents;

use crate::directory::{DataDirectory, StoppedShard};

/// Something that is damaged.
#[derive(Clone, Debug)]
pub struct Finding {
    pub error: StorageError,
    /// The offsets that cannot be read, as far as that is known.
    pub lost: Vec<String>,
    /// The table's file, if the damage is to one.
    pub(crate) data_file: Option<(ShardId, TableId, DataFile)>,
    /// The page of a list, or the deletion vector, if one of its copies is damaged.
    pub(crate) page: Option<(ShardId, SealedFile)>,
}

impl From<StorageError> for Finding {
    fn from(error: StorageError) -> Finding {
        Finding { error, lost: Vec::new(), data_file: None, page: None }
    }
}

impl DataDirectory {
    /// `progress` gets how many files have been checked, and how many there are.
    pub fn verify(&self, mut progress: impl FnMut(usize, usize)) -> Vec<Finding> {
        let mut findings: Vec<Finding> =
            self.catalog_damage.iter().cloned().map(Finding::from).collect();
        findings
            .extend(self.catalog.check_copies(&*self.disk, &self.path).err().map(Finding::from));
        let (mut done, total) =
            (0, self.shards.iter().flatten().map(|shard| shard.state.data_files().count()).sum());
        for shard in &self.shards {
            findings.extend(
                shard
                    .as_ref()
                    .map_or_else(|error| Some(error.clone()), |shard| shard.damage.clone())
                    .map(Finding::from),
            );
            let Ok(shard) = shard else { continue };
            if shard.state.catalog > self.catalog.version {
                findings.push(
                    StorageError::damaged(
                        &self.path,
                        "the catalog is older than one that a shard has seen",
                    )
                    .into(),
                );
            }
            for table in shard.state.tables.values() {
                let pages = table.files.pages().iter().filter_map(|page| page.stored());
                let damaged =
                    pages.filter_map(|page| Some((page, shard.store.verify_page(page).err()?)));
                findings.extend(damaged.map(|(page, error)| Finding {
                    page: Some((shard.store.shard, page)),
                    ..error.into()
                }));
            }
            for file in shard.state.tables.values().flat_map(|table| table.vector_files()) {
                let damage = shard.store.verify_vector(file).err();
                findings.extend(damage.map(|error| Finding {
                    page: Some((shard.store.shard, file)),
                    ..error.into()
                }));
            }
            let mut segments = BTreeMap::new();
            for table in self.catalog.tables() {
                let mut ends = BTreeMap::new();
                for data_file in shard.snapshot(table).files.list.iter() {
                    if self.only_in(&shard.store, data_file).is_none()
                        && let Err(error) = shard.check(table, data_file, &mut segments, &mut ends)
                    {
                        let lost = shard.lost(table, data_file, &self.catalog);
                        findings.push(Finding {
                            error,
                            lost,
                            page: None,
                            data_file: Some((shard.store.shard, table.id, *data_file)),
                        });
                    }
                    done += 1;
                    progress(done, total);
                }
            }
        }
        findings
    }
}

impl StoppedShard {
    /// `segments` remembers those that tables share. `ends` is where each partition has got to.
    fn check(
        &self,
        table: &Arc<Table>,
        data_file: &DataFile,
        segments: &mut BTreeMap<(SegmentNumber, bool), Result<(), StorageError>>,
        ends: &mut BTreeMap<PartitionId, Offset>,
    ) -> Result<(), StorageError> {
        if let Some(file) = data_file.sealed() {
            self.store.verify_sealed(file)?;
        }
        for segment in self.state.segments.of(data_file) {
            let check = || self.store.rebuild_index(segment).map(drop);
            segments
                .entry((segment.number, segment.index == IndexLocation::Salvaged))
                .or_insert_with(check)
                .clone()?;
        }
        let broken = |detail: String| {
            Err(StorageError::damaged(&self.store.path(data_file.location), detail))
        };
        let mut rows = 0;
        for Extent { partition, first, end, rows: count, .. } in
            self.snapshot(table).files.contents(data_file)?.row_ranges().map(|at| at.extent())
        {
            let next =
                self.state.partition(table.at(partition)).map_or(Offset(0), |state| state.next);
            if first < ends.insert(partition, end).unwrap_or_default() || end > next {
                return broken(format!("offset {first} of partition {partition} is out of order"));
            }
            rows += u64::from(count);
        }
        if rows != data_file.summary.rows {
            return broken(format!(
                "it has {rows} rows of {}, and the manifest says {}",
                table.name, data_file.summary.rows
            ));
        }
        Ok(())
    }

    fn lost(&self, table: &Arc<Table>, data_file: &DataFile, catalog: &Catalog) -> Vec<String> {
        let Some(ranges) = self.unreadable(table, data_file) else {
            let (summary, name) = (data_file.summary, &table.name);
            let ((first, last), (low, high)) = (summary.partitions, summary.offsets);
            return vec![format!(
                "up to {} rows of {name}, partitions {first} to {last}, offsets {low} to {high}",
                summary.rows
            )];
        };
        ranges
            .iter()
            .map(|(partition, offsets)| catalog.describe_offsets(table.at(*partition), offsets))
            .collect()
    }

    /// `None` if the file cannot even say what it holds.
    fn unreadable(
        &self,
        table: &Arc<Table>,
        data_file: &DataFile,
    ) -> Option<Vec<(PartitionId, Range<Offset>)>> {
        let extents: Vec<_> =
            match (self.snapshot(table).files.contents(data_file).ok()?, data_file.location) {
                (Contents::Sealed(footer), _) => {
                    let slabs =
                        footer.directory.extents.chunk_by(|one, next| one.slab == next.slab);
                    let failing = slabs
                        .filter(|slab| footer.read_slab(table.schema(), slab[0].slab).is_err());
                    failing.flatten().map(|sealed| sealed.extent).collect()
                }
                (contents, FileLocation::Segment(_)) => {
                    let salvage = |segment| {
                        self.store
                            .rebuild_index(ClosedSegment {
                                index: IndexLocation::Salvaged,
                                ..segment
                            })
                            .ok()
                    };
                    let salvaged: Vec<_> =
                        self.state.segments.of(data_file).filter_map(salvage).collect();
                    let survives = |extent: &Extent| {
                        let mut indexes =
                            salvaged.iter().filter_map(|index| index.tables.get(&table.id));
                        indexes.any(|index| {
                            index
                                .runs_from(extent.partition, extent.first)
                                .first()
                                .is_some_and(|run| run.first == extent.first)
                        })
                    };
                    contents
                        .row_ranges()
                        .map(|range| range.extent())
                        .filter(|extent| !survives(extent))
                        .collect()
                }
                _ => return None,
            };
        let joined =
            extents.chunk_by(|one, next| (one.partition, one.end) == (next.partition, next.first));
        Some(joined.map(|run| (run[0].partition, run[0].first..run[run.len() - 1].end)).collect())
    }
}
