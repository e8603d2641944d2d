//! Changes a stopped directory's shard count.
//!
//! The new shards are built beside the old ones, in directories of the next layout. Storing the
//! catalog that names that layout is the only commit point, so a crash leaves the old shards or the
//! new. Running it again removes what either has left behind.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use stoa_catalog::{Catalog, Table};
use stoa_format::{
    DataFile, Epoch, FileId, FileRole, PartitionId, RowSet, SealedWriter, SegmentNumber, ShardId,
    ViewName,
};
use stoa_io::{At, Clock, Disk, MemoryPlan, StorageError, SystemClock};
use stoa_shard::{Partition, Shard, State, TableState};
use stoa_storage::{
    Budget, Deleted, Deletions, JobTarget, MaintenanceError, Pins, ShardContext, Snapshot, Store,
    Unreadable, awaited_donors, copy_rows, remove_shard_directories, shard_directory_name,
};

use crate::shards::{CACHE_BYTES, end_transactions, open_shards};
use crate::standalone::{BlockingDriver, StandaloneShard};

/// The caller must hold the directory's lock. `progress` gets how many of the new shards are built.
pub fn reshard(
    disk: Arc<dyn Disk>,
    path: &Path,
    count: u16,
    progress: impl FnMut(u16),
) -> Result<(), MaintenanceError> {
    reshard_with(disk, Arc::new(SystemClock::default()), path, count, progress)
}

pub fn reshard_with(
    disk: Arc<dyn Disk>,
    clock: Arc<dyn Clock>,
    path: &Path,
    count: u16,
    mut progress: impl FnMut(u16),
) -> Result<(), MaintenanceError> {
    Catalog::check_shard_count(count, path)?;
    let (catalog, mut shards) = open_shards(&disk, &clock, path)?;
    // A crash may have left the copy behind, and a repair must not go back to shards that are gone.
    catalog.store(&*disk, path)?;
    remove_other_layouts(&*disk, path, &catalog)?;
    if count == catalog.shards {
        return Ok(());
    }
    end_transactions(&mut shards)?;
    let old = shards.into_iter().map(seal_all).collect::<Result<Vec<_>, _>>()?;
    // Producer IDs and file names hold the shard and its epoch, so no earlier one comes again.
    let epoch = Epoch(old.iter().map(|shard| shard.epoch().0).max().unwrap_or(0) + 1);
    let next = Arc::new(catalog.resharded(count));
    for id in next.shard_ids() {
        let store = Store::new(disk.clone(), path, next.layout, id, CACHE_BYTES);
        disk.create_directory(&store.directory).at(&store.directory)?;
        let (state, segment) = gather(&old, &next, &store, epoch)?;
        let space = store.space()?;
        let context = ShardContext::alone(store, clock.clone(), MemoryPlan::default());
        Shard::begin(context, next.clone(), state, segment, space, Pins::default())
            .run_until_settled()?;
        progress(id.0 + 1);
    }
    next.store(&*disk, path)?;
    Ok(remove_other_layouts(&*disk, path, &next)?)
}

fn remove_other_layouts(
    disk: &dyn Disk,
    path: &Path,
    catalog: &Catalog,
) -> Result<(), StorageError> {
    let kept: Vec<_> =
        catalog.shard_ids().map(|id| shard_directory_name(catalog.layout, id)).collect();
    remove_shard_directories(disk, path, |name| !kept.iter().any(|kept| kept == name))
}

fn seal_all(mut shard: Shard) -> Result<Shard, MaintenanceError> {
    shard.close_active_segment();
    shard.run_until_settled()?;
    let maintainer = StandaloneShard::maintained(shard);
    for (segment, table) in maintainer.unsealed()? {
        if !maintainer.seal(table, segment)? {
            let detail =
                "a transaction is open that no shard coordinates, so its rows cannot be moved";
            return Err(MaintenanceError::Refused(detail.into()));
        }
    }
    let mut shard = maintainer.shard.into_inner();
    shard.run_until_settled()?;
    Ok(shard)
}

/// Writes a new shard's sealed files. Returns its state, and the number of its first segment.
fn gather(
    old: &[Shard],
    next: &Catalog,
    store: &Store,
    epoch: Epoch,
) -> Result<(State, SegmentNumber), StorageError> {
    let mut state = State { epoch, catalog: next.version, ..State::default() };
    let is_own = |name: &ViewName| name.shard(next.shards) == store.shard;
    for from in old.iter().map(Shard::state) {
        state.groups.copy_from(&from.groups, is_own);
        state.transactions.copy_from(&from.transactions, is_own);
    }
    // A table's files are ordered by the segments that they came from, so each takes a number.
    let mut number = 0;
    for table in next.tables() {
        let (mut files, mut purged) = (Vec::new(), RowSet::default());
        let spared =
            awaited_donors(&Vec::from_iter(old.iter().map(|shard| shard.snapshot(table).into())))?;
        for snapshot in old.iter().map(|shard| shard.snapshot(table).sparing(&spared)) {
            for data_file in snapshot.files.list.iter() {
                number += 1;
                let largest_bytes = Budget::for_rewriting(&snapshot, &[*data_file])?.largest_bytes;
                let id = FileId { role: FileRole::Rows, table: table.id, epoch, number };
                let mut writer = store.sealed_writer(next, table, id, largest_bytes);
                purged.add(&move_rows(&snapshot, data_file, store.shard, &mut writer)?);
                files.extend(writer.finish(SegmentNumber(number))?);
            }
        }
        let expansion = table.expansion.as_ref().map(|rule| rule.created);
        let rebuild = table.rebuild().map(|rebuild| rebuild.rule.created);
        let deletions = deletions_for(old, table, store.shard, &purged)?;
        let parts = || old.iter().filter_map(|shard| shard.state().tables.get(&table.id));
        let is_frozen = parts().any(|own| own.is_frozen)
            && parts().all(|own| own.is_frozen || own.partitions.is_empty());
        let partitions = partitions_for(old, table, store.shard);
        state.tables.insert(
            table.id,
            TableState {
                partitions,
                files: files.into_iter().collect(),
                expansion,
                rebuild,
                deletions,
                is_frozen,
                held: Default::default(),
            },
        );
    }
    Ok((state, SegmentNumber(number + 1)))
}

/// Returns the deleted rows that it has left out.
fn move_rows(
    snapshot: &Snapshot,
    data_file: &DataFile,
    to: ShardId,
    writer: &mut SealedWriter,
) -> Result<RowSet, StorageError> {
    let moves = |partition| snapshot.table.shard_of(partition) == Some(to);
    copy_rows(snapshot, &[*data_file], writer, Unreadable::Fail, moves, |_, _| true)
}

/// The first shard gets all the deleted events, since a rebuild asks every shard for them.
fn deletions_for(
    old: &[Shard],
    table: &Table,
    to: ShardId,
    purged: &RowSet,
) -> Result<Option<Arc<Deletions>>, StorageError> {
    let mut moved = Deleted::default();
    for shard in old {
        let Some(all) = shard.state().tables.get(&table.id).and_then(|own| own.deletions.as_ref())
        else {
            continue;
        };
        all.rows.each_part(&shard.context().store, |mut rows| {
            moved
                .rows
                .add(&rows.take_partitions(|partition| table.shard_of(partition) == Some(to)));
            Ok(())
        })?;
        all.events.each_part(&shard.context().store, |mut events| {
            moved.events.add(&events.take_partitions(|_| to == ShardId(0)));
            Ok(())
        })?;
    }
    moved.rows.remove(purged);
    let mut deletions = Deletions::default();
    deletions.add(&moved);
    Ok((!moved.is_empty()).then(|| deletions.into()))
}

fn partitions_for(old: &[Shard], table: &Table, to: ShardId) -> BTreeMap<PartitionId, Partition> {
    let all = old
        .iter()
        .filter_map(|shard| shard.state().tables.get(&table.id))
        .flat_map(|table| &table.partitions);
    let moved = all.filter(|(partition, _)| table.shard_of(**partition) == Some(to));
    // Sealed files hold no aborted rows.
    moved
        .map(|(id, partition)| {
            (*id, Partition { aborted: Default::default(), ..partition.clone() })
        })
        .collect()
}
