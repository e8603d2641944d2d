//! Reads a data directory with no server, as a recovery would see it. Only a repair and a change
//! of the shard count write.

mod inspect;
mod repair;
mod reshard;
mod verify;

use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use inspect::{ColumnSize, FileFacts, FileKind, ManifestFacts, ShardFacts, TablePart};
pub use repair::repair;
pub use reshard::reshard;
#[cfg(test)]
pub(crate) use reshard::reshard_with;
pub use verify::Finding;

use crate::cache::Key;
use crate::catalog::{Catalog, Table};
use crate::clock::Clock;
use crate::disk::{Access, Disk};
use crate::error::{At, StorageError};
use crate::ids::{SegmentNumber, ShardId};
use crate::memory::MemoryPlan;
use crate::read::{Files, Snapshot};
use crate::replica::{Link, check_not_restoring};
use crate::segment::Progress;
use crate::shard::recovery::Mode;
use crate::shard::{Replay, Shard, ShardContext, State};
use crate::source::{ClosedSegment, IndexSource, Location, Source};
use crate::store::Store;

const CACHE_BYTES: usize = 128 << 20;

#[derive(Debug)]
pub struct DataDirectory {
    disk: Arc<dyn Disk>,
    path: PathBuf,
    catalog: Arc<Catalog>,
    /// Why the catalog came from its copy.
    catalog_damage: Option<StorageError>,
    shards: Vec<Result<StoppedShard, StorageError>>,
    /// The replica, if some sealed files may be only there.
    tier: Option<String>,
}

/// Recovers every shard, for a tool that needs all their files. The caller must hold the directory's lock.
pub(crate) fn open_shards(
    disk: &Arc<dyn Disk>,
    clock: &Arc<dyn Clock>,
    path: &Path,
) -> Result<(Arc<Catalog>, Vec<Shard>), StorageError> {
    check_has_catalog(&**disk, path)?;
    Link::check_all_local(&**disk, path)?;
    let catalog = Arc::new(Catalog::recover(&**disk, path)?);
    let shards = catalog.shard_ids().map(|id| {
        let store = Store::new(
            disk.clone(),
            path,
            catalog.layout,
            id,
            CACHE_BYTES / usize::from(catalog.shards),
        );
        Shard::open(
            ShardContext::alone(store, clock.clone(), MemoryPlan::default()),
            catalog.clone(),
            Mode::Recover,
        )
    });
    let shards = shards.collect::<Result<Vec<_>, _>>()?;
    Link::part_ways(disk, path, &shards)?;
    Ok((catalog, shards))
}

/// Finishes those that are decided, and aborts the others as a timeout would.
pub(crate) fn end_transactions(shards: &mut [Shard]) -> Result<(), StorageError> {
    for coordinator in 0..shards.len() {
        let ids = shards[coordinator].unfinished_transactions_at(i64::MAX);
        shards[coordinator].run_until_settled()?;
        let decisions: Vec<_> =
            ids.iter().filter_map(|id| shards[coordinator].decision(id)).collect();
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

fn check_has_catalog(disk: &dyn Disk, path: &Path) -> Result<(), StorageError> {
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

#[derive(Debug)]
struct StoppedShard {
    store: Arc<Store>,
    /// With the newest segment closed.
    state: State,
    newest: SegmentNumber,
    /// What keeps a server from starting.
    damage: Option<StorageError>,
    torn: bool,
}

impl DataDirectory {
    /// A damaged shard does not fail this. It fails whatever needs that shard.
    pub fn open(disk: Arc<dyn Disk>, path: &Path) -> Result<DataDirectory, StorageError> {
        check_has_catalog(&*disk, path)?;
        let tier = Link::find(&*disk, path)?.filter(|link| link.is_tiered).map(|link| link.url);
        let (catalog, catalog_damage) = Catalog::read(&*disk, path)?;
        let stores = (0..catalog.shards).map(|shard| {
            Store::new(disk.clone(), path, catalog.layout, ShardId(shard), CACHE_BYTES)
        });
        let mut shards: Vec<_> = stores.map(|store| StoppedShard::read(store, &catalog)).collect();
        // A server would first send the markers that a crash left unwritten.
        let transactions =
            shards.iter().flatten().flat_map(|shard| shard.state.transactions.values());
        let decisions: Vec<_> =
            transactions.filter_map(|transaction| transaction.decision()).collect();
        for shard in shards.iter_mut().flatten() {
            decisions
                .iter()
                .for_each(|decision| shard.state.assume_marker(decision.producer, decision.commit));
            shard.state.reveal();
        }
        Ok(DataDirectory {
            disk,
            path: path.to_owned(),
            catalog: Arc::new(catalog),
            catalog_damage,
            shards,
            tier,
        })
    }

    pub fn catalog(&self) -> &Catalog {
        &self.catalog
    }

    /// The replica that has the only copy of a file, if this directory has none.
    fn only_in(&self, store: &Store, source: &Source) -> Option<&str> {
        let is_gone = || {
            let opened = self.disk.open(&store.path(source.location), Access::Cached);
            opened.is_err_and(|error| error.kind() == std::io::ErrorKind::NotFound)
        };
        self.tier.as_deref().filter(|_| matches!(source.location, Location::Sealed(_)) && is_gone())
    }

    /// How many sealed files only the replica has.
    pub fn remote_files(&self) -> usize {
        let count = |shard: &StoppedShard| {
            shard
                .state
                .sources()
                .filter_map(|(_, source)| self.only_in(&shard.store, source))
                .count()
        };
        self.shards.iter().flatten().map(count).sum()
    }

    /// From now on, tables lack the rows that only the replica has.
    pub fn keep_to_local_files(&mut self) {
        let mut shards = std::mem::take(&mut self.shards);
        for StoppedShard { store, state, .. } in shards.iter_mut().flatten() {
            for table in state.tables.values_mut() {
                Arc::make_mut(&mut table.sources)
                    .retain(|source| self.only_in(store, source).is_none());
            }
        }
        self.shards = shards;
    }

    fn sound_shards(&self) -> Result<Vec<&StoppedShard>, StorageError> {
        let sound = self.shards.iter().map(|shard| {
            let shard = shard.as_ref().map_err(Clone::clone)?;
            shard.damage.clone().map_or(Ok(shard), Err)
        });
        sound.collect()
    }

    /// Each shard's part of a table.
    pub fn snapshots(&self, table: &Arc<Table>) -> Result<Vec<Arc<Snapshot>>, StorageError> {
        let snapshots: Vec<_> =
            self.sound_shards()?.into_iter().map(|shard| Arc::new(shard.snapshot(table))).collect();
        let mut remote = snapshots.iter().flat_map(|snapshot| {
            snapshot
                .files
                .sources
                .iter()
                .filter_map(|source| self.only_in(&snapshot.files.store, source))
        });
        match remote.next() {
            Some(url) => Err(StorageError::unusable(
                &self.path,
                format!(
                    "some rows of {} are only in {url}; read them through the server, or leave them out with --local-only",
                    table.name
                ),
            )),
            None => Ok(snapshots),
        }
    }
}

impl StoppedShard {
    fn read(store: Arc<Store>, catalog: &Catalog) -> Result<StoppedShard, StorageError> {
        let names = store.disk.list(&store.directory).at(&store.directory)?;
        let replay = Replay::read(&store, &names)?;
        let mut replay =
            replay.ok_or_else(|| StorageError::damaged(&store.directory, "it has no segment"))?;
        let (number, path) = (replay.number, store.segment_path(replay.number));
        replay.absorb_last_commit(&path)?;
        let Replay { mut state, index, length, torn, damage, .. } = replay;
        let source = if damage.is_some() { IndexSource::Salvaged } else { IndexSource::Rebuilt };
        state.close_segment(ClosedSegment { number, length, index: source }, &index);
        // The server may have stopped between storing a drop and telling this shard.
        state.tables.retain(|table, _| !catalog.dropped.contains(table));
        store.cache.insert(Key::Index(number, length), Arc::new(index));
        let damage = damage.map(|damage| StorageError::damaged(&path, damage.describe(catalog)));
        Ok(StoppedShard {
            store,
            state,
            newest: number,
            damage,
            torn: torn.is_some_and(|torn| !torn.is_empty()),
        })
    }

    fn snapshot(&self, table: &Arc<Table>) -> Snapshot {
        let sources =
            self.state.tables.get(&table.id).map(|state| state.sources.clone()).unwrap_or_default();
        let files = Files {
            store: self.store.clone(),
            table: table.id,
            sources,
            closing: None,
            _pin: Arc::default(),
        };
        let everything = Progress { commit: 0, segment: self.newest, length: u64::MAX };
        Snapshot::new(table.clone(), files, &self.state, (self.newest, Vec::new()), everything)
    }
}
