//! Makes a copy of a server's data fit to take its place, although the server went on after the copy was taken.

use std::path::Path;
use std::sync::Arc;

use stoa_catalog::Catalog;
use stoa_format::{Epoch, Offset, TablePartition};
use stoa_io::{At, Clock, Disk, OsDisk, StorageError, SystemClock};
use stoa_shard::{Change, Shard};

use crate::shards::{RESTORING_NAME, end_transactions, open_unchecked};
use crate::standalone::BlockingDriver;

/// The old server may have recovered any number of times since the copy. Its epochs name files
/// and producers, so the new ones start far beyond them.
pub const EPOCH_GAP: i32 = 1000;

/// A producer may be in the middle of a transaction whose later commits the copy lacks, and must not finish it.
pub fn begin_new_history(shards: &mut [Shard], forgets_offsets: bool) -> Result<(), StorageError> {
    end_transactions(shards)?;
    shards.iter_mut().for_each(Shard::fence_transactional_producers);
    cut_offsets_back(shards, forgets_offsets);
    shards.iter_mut().try_for_each(Shard::run_until_settled)
}

/// For a directory that has all the files of a backup, durably, and the one that says that it is unfinished.
pub fn finish_backup(directory: &Path) -> Result<Arc<Catalog>, StorageError> {
    let (disk, clock): (Arc<dyn Disk>, Arc<dyn Clock>) =
        (Arc::new(OsDisk::CACHED), Arc::new(SystemClock::default()));
    let (catalog, mut shards) = open_unchecked(&disk, &clock, directory)?;
    for shard in &mut shards {
        shard.change(Change::Epoch(Epoch(shard.epoch().0 + EPOCH_GAP)));
    }
    begin_new_history(&mut shards, false)?;
    catalog.store(&*disk, directory)?;
    let marker = directory.join(RESTORING_NAME);
    disk.remove(&marker).and_then(|()| disk.flush_directory(directory)).at(&marker)?;
    Ok(catalog)
}

/// A group must not wait at an offset that new events will be given.
fn cut_offsets_back(shards: &mut [Shard], forget: bool) {
    let catalog = shards[0].catalog().clone();
    let end_of = |shards: &[Shard], at: TablePartition| {
        let owner = catalog.table(at.table).and_then(|table| table.shard_of(at.partition));
        let partition = owner.and_then(|owner| shards[usize::from(owner.0)].state().partition(at));
        // A mirror will fill those before a group's with the events that they had.
        let is_mirrored = catalog.table(at.table).is_some_and(|topic| topic.takes_copies());
        if is_mirrored {
            Offset(i64::MAX)
        } else {
            partition.map_or(Offset(0), |partition| partition.next)
        }
    };
    for position in 0..shards.len() {
        let state = shards[position].state();
        let pending = state.enlisted.values().flat_map(|enlistment| enlistment.groups.values());
        let all = state.groups.offsets().map(|(_, offsets)| offsets).chain(pending);
        let partitions: Vec<_> = all.flat_map(|offsets| offsets.keys().copied()).collect();
        let ends =
            partitions.into_iter().filter(|_| !forget).map(|at| (at, end_of(shards, at))).collect();
        shards[position].change(Change::LimitOffsets(ends));
    }
}
