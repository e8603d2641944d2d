//! What the catalog and the gateway call: loading a table, and opening one of its objects.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use quick_cache::sync::Cache;
use quick_cache::{DefaultHashBuilder, OptionsBuilder, Weighter};
use serde_json::Value;
use stoa_engine::access::Principal;
use stoa_engine::catalog::{Table, View};
use stoa_engine::export::{ExportError, ExportedFiles, FileAddress, StoredExport};
use stoa_engine::host::{Engine, MaintenanceError};
use stoa_engine::ids::TableId;
use stoa_engine::memory::Overdraft;
use tokio::sync::Semaphore;

use crate::error::IcebergError;
use crate::java;
use crate::keys::{Key, Name, Part};
use crate::manifests::Made;
use crate::objects::{ByBytes, MadeKey, Maker, Object};
use crate::snapshot::Snapshot;
use crate::turns::Turns;

/// The two caches each take this part of the server's memory at most.
const MEMORY_PARTS: usize = 32;
/// A manifest has the least and greatest values of its files, which must not outlive deleted rows by long.
const EMPTY_CACHES_EVERY: Duration = Duration::from_secs(4 * 3600);
/// How long a load waits for the earlier ones of its table.
const TURN_PATIENCE: Duration = Duration::from_secs(30);
/// Making a snapshot's objects may read each of its files, and takes a thread meanwhile.
const MAKERS_AT_A_TIME: usize = 4;

#[derive(Clone)]
pub struct Iceberg(Arc<Shared>);

struct Shared {
    engine: Engine,
    /// Loads of one table take turns, so that most can share the first one's export. So does making its objects.
    loading: Turns,
    making: Turns,
    /// Each table's.
    latest: Mutex<HashMap<TableId, StoredExport>>,
    snapshots: Cache<(TableId, FileAddress), Arc<Snapshot>, ByBytes>,
    made: Cache<MadeKey, Made, ByBytes>,
    /// Has the caches count as working memory.
    overdraft: Mutex<Overdraft>,
    makers: Arc<Semaphore>,
}

#[non_exhaustive]
pub struct LoadedTable {
    pub metadata: Value,
    pub metadata_url: String,
}

impl LoadedTable {
    /// For a reader that is built on Java's Iceberg.
    pub fn fit_for_java(&mut self) {
        java::fit_schema(&mut self.metadata["schemas"][0]);
    }
}

fn cache<K: Eq + std::hash::Hash, V: Clone>(size_bytes: usize) -> Cache<K, V, ByBytes>
where
    ByBytes: Weighter<K, V>,
{
    // One shard, because each takes only what fits in its own part.
    let mut options = OptionsBuilder::new();
    let options =
        options.shards(1).estimated_items_capacity(1024).weight_capacity(size_bytes as u64);
    let options = options.build().expect("the options are in range");
    Cache::with_options(options, ByBytes, DefaultHashBuilder::default(), Default::default())
}

impl Iceberg {
    /// It must be called in a Tokio runtime.
    pub fn new(engine: Engine) -> Iceberg {
        let size_bytes = engine.memory_bytes() / MEMORY_PARTS;
        let shared = Arc::new(Shared {
            overdraft: engine.overdraft().into(),
            engine,
            loading: Turns::default(),
            making: Turns::default(),
            latest: Mutex::default(),
            snapshots: cache(size_bytes),
            made: cache(size_bytes),
            makers: Semaphore::new(MAKERS_AT_A_TIME).into(),
        });
        let weak = Arc::downgrade(&shared);
        tokio::spawn(async move {
            loop {
                tokio::time::sleep(EMPTY_CACHES_EVERY).await;
                let Some(shared) = weak.upgrade() else { return };
                shared.latest.lock().expect("no holder panics").clear();
                shared.snapshots.clear();
                shared.made.clear();
                shared.count_caches();
            }
        });
        Iceberg(shared)
    }

    /// The table's metadata, with a snapshot that is as fresh as its settings ask.
    pub async fn load(
        &self,
        principal: &Principal,
        view: &Arc<View>,
        table: &Arc<Table>,
    ) -> Result<LoadedTable, ExportError> {
        let (shared, principal, view, table) =
            (self.0.clone(), principal.clone(), view.clone(), table.clone());
        let turn = tokio::time::timeout(TURN_PATIENCE, shared.loading.take(table.id)).await;
        let turn = turn.map_err(|_| ExportError::Behind)?;
        // A task of its own, so that a reader that gives up leaves the work for its next try.
        let loading = tokio::spawn(async move {
            let snapshot = shared.snapshot_now(&principal, &view, &table).await?;
            drop(turn);
            Ok(LoadedTable {
                metadata: snapshot.metadata(),
                metadata_url: snapshot.url(Part::Table),
            })
        });
        loading.await.unwrap_or(Err(MaintenanceError::Stale.into()))
    }

    pub async fn object(
        &self,
        principal: &Principal,
        view: &Arc<View>,
        Key { table, name }: Key,
    ) -> Result<Object, IcebergError> {
        let (shared, view, catalog) = (self.0.clone(), view.clone(), self.0.engine.catalog());
        let found =
            catalog.table(table).filter(|found| found.view == view.id && view.settings.iceberg);
        let files = shared.engine.exported_files_as(principal, found.ok_or(IcebergError::Gone)?)?;
        let (address, part) = match name {
            Name::Data(address) => {
                return shared.engine.offload(move || Object::sealed(&files, address)).await;
            }
            Name::Metadata(address, part) => (address, part),
        };
        let (own, own_files) = (shared.clone(), files.clone());
        let look = move || {
            let snapshot = own.stored_snapshot(&view, table, &own_files, address)?;
            let made =
                Maker { snapshot: &snapshot, files: &own_files, cache: &own.made }.cached(part);
            Ok::<_, IcebergError>((snapshot, made))
        };
        let made = match shared.engine.offload(look).await? {
            (_, Some(made)) => made,
            (snapshot, None) => {
                let turns =
                    (shared.making.take(table).await, shared.makers.clone().acquire_owned().await);
                let make = move || {
                    let made = Maker { snapshot: &snapshot, files: &files, cache: &shared.made }
                        .part(part);
                    shared.count_caches();
                    drop(turns);
                    made
                };
                self.0.engine.offload(make).await?
            }
        };
        Ok(Object::made(made.bytes, address))
    }
}

impl Shared {
    fn count_caches(&self) {
        let size_bytes = self.snapshots.weight() + self.made.weight();
        self.overdraft.lock().expect("no holder panics").cover(size_bytes as usize);
    }

    /// It blocks.
    fn stored_snapshot(
        &self,
        view: &View,
        table: TableId,
        files: &ExportedFiles,
        address: FileAddress,
    ) -> Result<Arc<Snapshot>, IcebergError> {
        // The caches may outlast it.
        if !files.has_export(address)? {
            return Err(IcebergError::Gone);
        }
        self.snapshots.get_or_insert_with(&(table, address), || {
            let export = files.export(address)?.ok_or(IcebergError::Gone)?;
            Ok(Arc::new(Snapshot::new(&view.name, export.into(), address)))
        })
    }

    /// The caller has the table's turn for loading.
    async fn snapshot_now(
        self: &Arc<Self>,
        principal: &Principal,
        view: &Arc<View>,
        table: &Table,
    ) -> Result<Arc<Snapshot>, ExportError> {
        let files = self.engine.exported_files_as(principal, table)?;
        let latest = self.latest.lock().expect("no holder panics").get(&table.id).cloned();
        if let Some(latest) = latest
            && self.engine.may_serve_again(&latest).await?
        {
            let (own, view, table) = (self.clone(), view.clone(), table.id);
            let stored = move || own.stored_snapshot(&view, table, &files, latest.address);
            if let Ok(snapshot) = self.engine.offload(stored).await {
                return Ok(snapshot);
            }
        }
        let (export, stored) = self.engine.export_as(principal, table.id).await?;
        let (view, address) = (view.clone(), stored.address);
        let snapshot =
            self.engine.offload(move || Arc::new(Snapshot::new(&view.name, export, address))).await;
        self.snapshots.insert((table.id, address), snapshot.clone());
        self.count_caches();
        self.latest.lock().expect("no holder panics").insert(table.id, stored);
        Ok(snapshot)
    }
}
