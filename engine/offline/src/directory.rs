//! Reads a data directory with no server, as a recovery would see it. It writes nothing.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use stoa_catalog::{Catalog, Table};
use stoa_format::{ClosedSegment, DataFile, FileLocation, IndexLocation, SegmentNumber, ShardId};
use stoa_io::{Access, Disk, SECTOR_BYTES, StorageError};
use stoa_shard::{State, TableState};
use stoa_storage::{FilePin, Progress, Snapshot, Store, TableFiles};

use crate::replay::{Replay, newest_segment_lost};
use crate::replica_link::Link;
use crate::shards::{CACHE_BYTES, check_has_catalog};

#[derive(Debug)]
pub struct DataDirectory {
    pub(crate) disk: Arc<dyn Disk>,
    pub(crate) path: PathBuf,
    pub(crate) catalog: Arc<Catalog>,
    /// Why the catalog came from its copy.
    pub(crate) catalog_damage: Option<StorageError>,
    pub(crate) shards: Vec<Result<StoppedShard, StorageError>>,
    /// The replica, if some sealed files may be only there.
    pub(crate) tier: Option<String>,
}

#[derive(Debug)]
pub(crate) struct StoppedShard {
    pub(crate) store: Arc<Store>,
    /// With the newest segment closed.
    pub(crate) state: State,
    pub(crate) newest: SegmentNumber,
    /// Where its last commit ends.
    pub(crate) end: u64,
    /// What keeps a server from starting.
    pub(crate) damage: Option<StorageError>,
    pub(crate) torn: bool,
    /// A page of a list that has lost both its copies.
    pub(crate) lost_page: Option<PathBuf>,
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
            shards.iter().flatten().flat_map(|shard| shard.state.transactions.records().values());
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
    pub(crate) fn only_in(&self, store: &Store, data_file: &DataFile) -> Option<&str> {
        let is_gone = || {
            let opened = self.disk.open(&store.path(data_file.location), Access::Cached);
            opened.is_err_and(|error| error.kind() == std::io::ErrorKind::NotFound)
        };
        self.tier
            .as_deref()
            .filter(|_| matches!(data_file.location, FileLocation::Sealed(_)) && is_gone())
    }

    /// How many sealed files only the replica has.
    pub fn remote_files(&self) -> usize {
        let count = |shard: &StoppedShard| {
            shard
                .state
                .data_files()
                .filter_map(|(_, data_file)| self.only_in(&shard.store, data_file))
                .count()
        };
        self.shards.iter().flatten().map(count).sum()
    }

    /// From now on, tables lack the rows that only the replica has.
    pub fn keep_to_local_files(&mut self) {
        let mut shards = std::mem::take(&mut self.shards);
        for StoppedShard { store, state, .. } in shards.iter_mut().flatten() {
            for table in state.tables.values_mut() {
                table.files = table
                    .files
                    .iter()
                    .copied()
                    .filter(|data_file| self.only_in(store, data_file).is_none())
                    .collect();
            }
        }
        self.shards = shards;
    }

    pub(crate) fn sound_shards(&self) -> Result<Vec<&StoppedShard>, StorageError> {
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
                .list
                .iter()
                .filter_map(|data_file| self.only_in(&snapshot.files.store, data_file))
        });
        let url = remote.next();
        drop(remote);
        match url.map(str::to_owned) {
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
        let names = store.list()?;
        let replay = Replay::read(&store, &names)?;
        let mut replay = replay.ok_or_else(|| newest_segment_lost(&store))?;
        let (number, path) = (replay.number, store.segment_path(replay.number));
        replay.absorb_last_commit(&path)?;
        let Replay { mut state, index, length, torn, damage, .. } = replay;
        let location =
            if damage.is_some() { IndexLocation::Salvaged } else { IndexLocation::Rebuilt };
        let end = length.next_multiple_of(SECTOR_BYTES as u64);
        let segment = ClosedSegment { number, length, index: location };
        state.close_segment(segment, &index);
        let mut lost_page = None;
        state.load_pages(|page| match store.read_page(page) {
            Err(error) if error.is_loss() => {
                Ok(lost_page.replace((store.sealed_path(page.id), error)).and(None))
            }
            read => read.map(Some),
        })?;
        // The server may have stopped between storing a drop and telling this shard.
        state.tables.retain(|table, _| !catalog.dropped.contains(table));
        store.keep_index(segment, Arc::new(index));
        let (lost_page, page_damage) = lost_page.unzip();
        let damage = damage
            .map(|damage| StorageError::damaged(&path, damage.describe(catalog)))
            .or(page_damage);
        Ok(StoppedShard {
            store,
            state,
            newest: number,
            end,
            lost_page,
            damage,
            torn: torn.is_some_and(|torn| !torn.is_empty()),
        })
    }

    pub(crate) fn snapshot(&self, table: &Arc<Table>) -> Snapshot {
        let list =
            self.state.tables.get(&table.id).map(|state| state.files.clone()).unwrap_or_default();
        let files = TableFiles {
            store: self.store.clone(),
            table: table.id,
            list,
            segments: self.state.segments.clone(),
            window: Default::default(),
            deletions: self.state.tables.get(&table.id).and_then(|state| state.deletions.clone()),
            closing: None,
            _pin: FilePin::default(),
        };
        let everything = Progress { commit: 0, segment: self.newest, length: u64::MAX };
        let mut snapshot = Snapshot::new(
            table.clone(),
            files,
            self.state.hiding(table.id),
            (self.newest, Vec::new()),
            everything,
        );
        let keyed = self.state.tables.get(&table.id).filter(|_| table.is_keyed());
        snapshot.keyed = keyed.map(TableState::keyed).unwrap_or_default();
        snapshot
    }
}
