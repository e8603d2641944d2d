//! Statistics of a directory's manifests and files, for a person.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use stoa_format::{
    DataFile, Epoch, FieldId, FileLocation, PartitionId, SegmentNumber, ShardId, Slot, Summary,
    TableId,
};
use stoa_io::{Access, At, StorageError};
use stoa_storage::{Bounds, Contents, segment_number};

use crate::directory::{DataDirectory, StoppedShard};

#[derive(Clone, Debug)]
pub struct ShardStatistics {
    pub shard: ShardId,
    pub epoch: Epoch,
    pub newest_segment: PathBuf,
    pub groups: usize,
    pub transactional_ids: usize,
    /// Whether a crash tore the last commit, so that the one before it counts.
    pub torn: bool,
    pub files: Vec<FileStatistics>,
    pub partitions: Vec<(TableId, PartitionId, Bounds)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileKind {
    Segment,
    Sealed,
}

/// One table's rows in one live file.
#[derive(Clone, Debug)]
pub struct FileStatistics {
    pub path: PathBuf,
    pub kind: FileKind,
    /// Of the whole file. Tables share a segment.
    pub length: u64,
    pub table: TableId,
    pub summary: Summary,
}

/// One of a segment's two slots.
#[derive(Clone, Copy, Debug)]
pub enum SlotContents {
    Valid { commit: u64, length: u64, chain: u32 },
    Blank,
    Damaged,
}

#[derive(Clone, Debug)]
pub struct TablePart {
    pub table: TableId,
    pub partitions: Vec<Summary>,
    pub columns: Vec<ColumnSize>,
}

#[derive(Clone, Debug, Default)]
pub struct ColumnSize {
    pub name: String,
    pub stored_bytes: u64,
    pub plain_bytes: u64,
}

impl DataDirectory {
    pub fn shard_statistics(&self) -> Result<Vec<ShardStatistics>, StorageError> {
        Ok(self.sound_shards()?.into_iter().map(StoppedShard::statistics).collect())
    }

    /// What a live file holds: a segment's manifests, and each table's partitions and columns.
    pub fn inspect_file(
        &self,
        path: &Path,
    ) -> Result<(Vec<SlotContents>, Vec<TablePart>), StorageError> {
        let same = |one: &Path| one.iter().rev().take(2).eq(path.iter().rev().take(2));
        let (mut manifests, mut parts) = (Vec::new(), Vec::new());
        for shard in &self.shards {
            let shard = shard.as_ref().map_err(Clone::clone)?;
            let number = path.file_name().and_then(|name| segment_number(&name.to_string_lossy()));
            if let Some(number) = number.filter(|number| same(&shard.store.segment_path(*number))) {
                manifests = shard.manifests(number)?;
            }
            for (table, data_file) in shard
                .each_file()
                .filter(|(_, data_file)| same(&shard.store.path(data_file.location)))
            {
                parts.extend(self.part(shard, table, &data_file)?);
            }
        }
        if manifests.is_empty() && parts.is_empty() {
            return Err(StorageError::unusable(
                path,
                "no manifest of this data directory lists it",
            ));
        }
        Ok((manifests, parts))
    }

    fn part(
        &self,
        shard: &StoppedShard,
        id: TableId,
        data_file: &DataFile,
    ) -> Result<Option<TablePart>, StorageError> {
        let Some(table) = self.catalog.table(id) else { return Ok(None) };
        let contents = shard.snapshot(table).files.contents(data_file)?;
        let summaries: Vec<_> =
            contents.row_ranges().map(|range| range.extent().summary()).collect();
        let of_partition = summaries.chunk_by(|one, next| one.partitions == next.partitions);
        let partitions =
            of_partition.filter_map(|all| all.iter().copied().reduce(Summary::merge)).collect();

        let mut columns = BTreeMap::<String, (u64, u64)>::new();
        let mut add = |name: &str, stored_bytes: u64, plain_bytes: u64| {
            let sizes = columns.entry(name.to_owned()).or_default();
            *sizes = (sizes.0 + stored_bytes, sizes.1 + plain_bytes);
        };
        match &contents {
            Contents::Sealed(footer) => {
                for chunk in
                    footer.parquet.metadata().row_groups().iter().flat_map(|group| group.columns())
                {
                    add(
                        &chunk.column_path().parts()[0],
                        chunk.compressed_size() as u64,
                        chunk.uncompressed_size() as u64,
                    );
                }
            }
            Contents::Segments { indexes, .. } => {
                let blocks = indexes
                    .iter()
                    .filter_map(|(number, index)| Some((number, index.tables.get(&id)?)));
                for (number, entry) in blocks.flat_map(|(number, index)| {
                    index.blocks.iter().map(move |entry| (number, entry))
                }) {
                    let block = shard.store.read_blocks(*number, &[entry.location])?.remove(0);
                    if block.holds_batches() {
                        add(
                            "(compressed batches)",
                            entry.location.length,
                            entry.summary.event_bytes,
                        );
                    }
                    for (field, bytes) in block.column_sizes() {
                        let column = table
                            .schema()
                            .fields()
                            .iter()
                            .find(|column| FieldId::of(column) == Some(field));
                        add(column.map_or("(dropped)", |column| column.name()), bytes, bytes);
                    }
                }
            }
        }
        let columns = columns.into_iter().map(|(name, (stored_bytes, plain_bytes))| ColumnSize {
            name,
            stored_bytes,
            plain_bytes,
        });
        Ok(Some(TablePart { table: id, partitions, columns: columns.collect() }))
    }
}

impl StoppedShard {
    /// Every data file, with those that span segments split into one for each, as far as they can be read.
    fn each_file(&self) -> impl Iterator<Item = (TableId, DataFile)> {
        self.state.data_files().flat_map(|(table, file)| {
            if file.segments().is_none_or(|own| own.start() == own.end()) {
                return vec![(table, *file)];
            }
            let part = |segment| {
                self.store.index(segment, table, None).ok()?.tables.get(&table)?.data_file(segment)
            };
            self.state.segments.of(file).filter_map(part).map(|part| (table, part)).collect()
        })
    }

    fn statistics(&self) -> ShardStatistics {
        let files = self.each_file().map(|(table, data_file)| {
            let (kind, length) = match data_file.location {
                FileLocation::Segment(segment) => (FileKind::Segment, segment.length),
                FileLocation::Sealed(file) => (FileKind::Sealed, file.length),
            };
            FileStatistics {
                path: self.store.path(data_file.location),
                kind,
                length,
                table,
                summary: data_file.summary,
            }
        });
        let tables = self.state.tables.iter();
        let partitions = tables.flat_map(|(id, table)| {
            table.partitions.iter().map(|(partition, state)| (*id, *partition, state.bounds()))
        });
        ShardStatistics {
            shard: self.store.shard,
            epoch: self.state.epoch,
            newest_segment: self.store.segment_path(self.newest),
            groups: self.state.groups.offsets().len(),
            transactional_ids: self.state.transactions.records().len(),
            torn: self.torn,
            files: files.collect(),
            partitions: partitions.collect(),
        }
    }

    fn manifests(&self, number: SegmentNumber) -> Result<Vec<SlotContents>, StorageError> {
        let path = self.store.segment_path(number);
        let file = self.store.disk.open(&path, Access::Cached).at(&path)?;
        let statistics =
            Slot::read_both(&*file, &path, self.store.segment_id(number))?.map(|slot| match slot {
                Slot::Valid(manifest) => SlotContents::Valid {
                    commit: manifest.commit,
                    length: manifest.length,
                    chain: manifest.chain,
                },
                Slot::Blank => SlotContents::Blank,
                Slot::Damaged => SlotContents::Damaged,
            });
        Ok(statistics.into())
    }
}
