//! Opens all the shards of a directory that no server has.

use std::path::Path;
use std::sync::Arc;

use stoa_catalog::Catalog;
use stoa_io::{At, Clock, Disk, MemoryPlan, StorageError};
use stoa_shard::Shard;
use stoa_storage::{ShardContext, Store};

use crate::recovery::{Mode, open_shard};
use crate::replica_link::{Link, Reach};
use crate::standalone::BlockingDriver;

pub(crate) const CACHE_BYTES: usize = 128 << 20;

/// Recovers every shard, for a tool that needs all their files. The caller must hold the directory's lock.
pub fn open_shards(
    disk: &Arc<dyn Disk>,
    clock: &Arc<dyn Clock>,
    path: &Path,
) -> Result<(Arc<Catalog>, Vec<Shard>), StorageError> {
    check_has_catalog(&**disk, path)?;
    Link::check_all_local(&**disk, path)?;
    open_unchecked(disk, clock, path)
}

pub(crate) fn open_unchecked(
    disk: &Arc<dyn Disk>,
    clock: &Arc<dyn Clock>,
    path: &Path,
) -> Result<(Arc<Catalog>, Vec<Shard>), StorageError> {
    let catalog = Arc::new(Catalog::recover(&**disk, path)?);
    let shards = catalog.shard_ids().map(|id| {
        let store = Store::new(
            disk.clone(),
            path,
            catalog.layout,
            id,
            CACHE_BYTES / usize::from(catalog.shards),
        );
        open_shard(
            ShardContext::alone(store, clock.clone(), MemoryPlan::default()),
            catalog.clone(),
            Mode::Recover,
        )
    });
    let shards = shards.collect::<Result<Vec<_>, _>>()?;
    Link::part_ways(disk, path, Reach::recovered(&shards))?;
    Ok((catalog, shards))
}

/// Finishes those that are decided, and aborts the others as a timeout would.
pub fn end_transactions(shards: &mut [Shard]) -> Result<(), StorageError> {
    for coordinator in 0..shards.len() {
        let ids = shards[coordinator].unfinished_transactions_at(i64::MAX);
        shards[coordinator].run_until_settled()?;
        let decisions: Vec<_> = ids
            .iter()
            .filter_map(|id| shards[coordinator].state().transactions.decision(id))
            .collect();
        for shard in shards.iter_mut() {
            decisions.iter().for_each(|decision| shard.mark(decision));
            shard.run_until_settled()?;
        }
        ids.iter()
            .zip(&decisions)
            .for_each(|(id, decision)| shards[coordinator].complete_transaction(id, decision));
    }
    Ok(())
}

pub(crate) fn check_has_catalog(disk: &dyn Disk, path: &Path) -> Result<(), StorageError> {
    let names = disk.list(path).at(path)?;
    check_not_restoring(path, &names)?;
    match Catalog::is_among(&names) {
        true => Ok(()),
        false => Err(StorageError::unusable(
            path,
            "it has no catalog, so it is not a Stoa data directory",
        )),
    }
}

/// A file of this name is in a directory whose restore or backup has not finished.
pub const RESTORING_NAME: &str = "restoring";

/// `names` are those in `directory`.
pub fn check_not_restoring(directory: &Path, names: &[String]) -> Result<(), StorageError> {
    match names.iter().any(|name| name == RESTORING_NAME) {
        true => Err(StorageError::unusable(
            directory,
            "its restore has not finished; run `stoa restore` again. If it is a backup, delete it and make another",
        )),
        false => Ok(()),
    }
}
