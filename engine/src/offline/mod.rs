//! Reads a data directory with no server, as a recovery would see it. Only a repair writes.

mod inspect;
mod repair;
mod verify;

use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use inspect::{ColumnSize, FileFacts, FileKind, ManifestFacts, ShardFacts, TablePart};
pub use repair::repair;
pub use verify::Finding;

use crate::cache::Key;
use crate::catalog::{COPY_NAME, Catalog, FILE_NAME, Table};
use crate::disk::Disk;
use crate::error::{At, StorageError};
use crate::ids::{SegmentNumber, ShardId};
use crate::read::{Files, Snapshot};
use crate::segment::Progress;
use crate::shard::{Replay, State};
use crate::store::{ClosedSegment, IndexSource, Store};

const CACHE_BYTES: usize = 128 << 20;

#[derive(Debug)]
pub struct DataDirectory {
    disk: Arc<dyn Disk>,
    path: PathBuf,
    catalog: Arc<Catalog>,
    /// Why the catalog came from its copy.
    catalog_damage: Option<StorageError>,
    shards: Vec<Result<StoppedShard, StorageError>>,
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
        if !disk
            .list(path)
            .at(path)?
            .iter()
            .any(|name| [FILE_NAME, COPY_NAME].contains(&name.as_str()))
        {
            return Err(StorageError::unusable(
                path,
                "it has no catalog, so it is not a Stoa data directory",
            ));
        }
        let (catalog, catalog_damage) = match Catalog::load(&*disk, &path.join(FILE_NAME)) {
            Err(error) if error.is_loss() => (
                Catalog::load(&*disk, &path.join(COPY_NAME)).map_err(|_| error.clone())?,
                Some(error),
            ),
            loaded => (loaded?, None),
        };
        let stores = (0..catalog.shards)
            .map(|shard| Store::new(disk.clone(), path, ShardId(shard), CACHE_BYTES));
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
        })
    }

    pub fn catalog(&self) -> &Catalog {
        &self.catalog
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
        Ok(self.sound_shards()?.into_iter().map(|shard| Arc::new(shard.snapshot(table))).collect())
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
