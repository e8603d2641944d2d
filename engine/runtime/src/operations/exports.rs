//! Exports a table for other engines: has its rows sealed, lists its files, and has those kept for a time.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::time::Duration;

use stoa_catalog::{Denied, Operation, Principal, Table};
use stoa_format::{Nonce, PartitionId, TableId, encode};
use stoa_io::{MIB, SECOND_MS, StorageError};
use stoa_storage::{
    Export, ExportCut, FileAddress, MaintenanceError, PortableSnapshot, Unavailable, needs_cut,
    unfit_files,
};
use tokio::time::{Instant, sleep};

use crate::engine::Engine;
use crate::operations::export_steps::{
    Convert, HoldFiles, SEALING_PATIENCE, Seal, Spare, StoreExport,
};
use crate::operations::queries::TableSnapshot;

/// Before it starts again, because the table has changed in a way that spoils it.
const PAUSE: Duration = Duration::from_millis(100);
/// Any event can widen a column, so a reader waits this long for the files to be written again.
const WIDENING_PATIENCE: Duration = Duration::from_secs(10);
/// For the keys of a keyed table's tail, and as much again for reading them.
const MERGE_BYTES: usize = 16 * MIB;
/// An export of a provisional cut is served for this long.
const PROVISIONAL_MS: i64 = 2 * SECOND_MS;

#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ExportError {
    #[error(transparent)]
    Denied(#[from] Denied),
    #[error("{unfit} of its {all} files have still to be written again in Iceberg's types")]
    Unfit {
        unfit: usize,
        all: usize,
        /// Whether that is only because a column has been widened.
        is_widened: bool,
    },
    #[error(
        "its newest rows are not ready, because a transaction is open, a backfill runs or the server is overloaded; try again"
    )]
    Behind,
    #[error(transparent)]
    Failed(#[from] MaintenanceError),
}

impl From<Unavailable> for ExportError {
    fn from(error: Unavailable) -> ExportError {
        ExportError::Failed(error.into())
    }
}

impl From<StorageError> for ExportError {
    fn from(error: StorageError) -> ExportError {
        ExportError::Failed(error.into())
    }
}

/// Where an export is stored, and what it was made from.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct StoredExport {
    pub address: FileAddress,
    table: Arc<Table>,
    mark: u64,
    /// On the steady clock. After that it lags by too much.
    served_until_ms: i64,
}

/// A hash that retention, `DELETE`, `UPDATE` and `maintain` change, and new rows do not.
fn mark_of(parts: &TableSnapshot) -> u64 {
    let mut hasher = DefaultHasher::new();
    for part in parts {
        let statements = part.files.deletions.as_ref().map_or(0, |all| all.statements);
        (statements, part.ends.maintained).hash(&mut hasher);
        part.starts().for_each(|start| start.hash(&mut hasher));
    }
    hasher.finish()
}

fn count_unfit(parts: &TableSnapshot) -> usize {
    parts.iter().map(|part| unfit_files(&part.files.list, &part.table, true).count()).sum()
}

fn check_fit(parts: &TableSnapshot) -> Result<(), ExportError> {
    let lists = || parts.iter().map(|part| part.files.list.statistics());
    let all = lists().map(|list| list.sealed_files).sum();
    let is_widened = lists().all(|list| list.iceberg_files == list.sealed_files);
    match count_unfit(parts) {
        0 => Ok(()),
        unfit => Err(ExportError::Unfit { unfit, all, is_widened }),
    }
}

/// A table's files, which stay for the time that its settings ask.
struct Held {
    parts: TableSnapshot,
    cut: Option<ExportCut>,
    /// How far they lagged when the export began.
    lag_ms: i64,
}

impl Engine {
    /// An export of the table as it is now. It may be served for as long as the table's settings let it lag, and can
    /// be read for as long after that as they say.
    pub async fn export_as(
        &self,
        principal: &Principal,
        table: TableId,
    ) -> Result<(Arc<Export>, StoredExport), ExportError> {
        let began = Instant::now();
        while began.elapsed() < SEALING_PATIENCE {
            let catalog = self.catalog();
            let table = catalog.table(table).filter(|table| catalog.is_for_iceberg(table));
            let table = table.ok_or(MaintenanceError::Stale)?;
            catalog.rights(principal)?.check_on(Operation::Read, table)?;
            match self.try_export(table).await {
                Ok(Some(made)) => return Ok(made),
                Ok(None) => {}
                Err(error @ ExportError::Unfit { is_widened, .. }) => {
                    self.call_each(self.shard_ids(), Convert(table.id)).await?;
                    if !is_widened || began.elapsed() >= WIDENING_PATIENCE {
                        return Err(error);
                    }
                }
                Err(error) => return Err(error),
            }
            sleep(PAUSE).await;
        }
        Err(ExportError::Behind)
    }

    /// Whether the export is young enough, and lacks nothing but the table's newest rows.
    pub async fn may_serve_again(&self, stored: &StoredExport) -> Result<bool, Unavailable> {
        Ok(self.catalog().has(&stored.table)
            && self.0.clock.steady_ms() < stored.served_until_ms
            && self.snapshot(&stored.table).await?.is_some_and(|now| mark_of(&now) == stored.mark))
    }

    /// How many of the table's sealed files must be written again before it can be exported.
    pub async fn count_unfit_files(&self, table: &Arc<Table>) -> Result<usize, Unavailable> {
        let parts = self.take_snapshots(std::slice::from_ref(table)).await?.tables.concat();
        Ok(count_unfit(&parts))
    }

    /// `None` if some shard has another catalog, in which the table is missing or has a wider column.
    async fn snapshot(&self, table: &Arc<Table>) -> Result<Option<TableSnapshot>, Unavailable> {
        let taken = self.take_snapshots(std::slice::from_ref(table)).await?;
        let parts = taken.needs_catalog.is_none().then(|| taken.tables.concat());
        Ok(parts.filter(|parts| parts.len() == self.shards().len()))
    }

    /// `None` if it must start again.
    async fn try_export(
        &self,
        table: &Arc<Table>,
    ) -> Result<Option<(Arc<Export>, StoredExport)>, ExportError> {
        let (began_ms, taken_ms) = (self.0.clock.steady_ms(), self.0.clock.wall_ms());
        let Some(before) = self.snapshot(table).await? else { return Ok(None) };
        check_fit(&before)?;
        let held = match needs_cut(&before) {
            true => self.cut_and_hold(table).await?,
            false => self.seal_and_hold(table, None).await?.filter(|held| !needs_cut(&held.parts)),
        };
        let Some(Held { parts, cut, lag_ms }) = held else { return Ok(None) };
        check_fit(&parts)?;
        let is_provisional = cut.as_ref().is_some_and(|cut| cut.is_provisional);
        let served_ms =
            if is_provisional { PROVISIONAL_MS } else { table.settings.iceberg_lag_ms - lag_ms };
        let make = move || {
            Export::of(&parts, cut, taken_ms - lag_ms)
                .map(|export| (encode(&export).into(), export))
        };
        let (encoded, export) = self.offload(make).await?;
        let shard = table.shard_of(PartitionId(0)).unwrap_or_default();
        let address = self.call(shard, StoreExport { table: table.id, encoded }).await??;
        let (mark, served_until_ms) = (mark_of(&before), began_ms + served_ms);
        Ok(Some((
            export.into(),
            StoredExport { address, table: table.clone(), mark, served_until_ms },
        )))
    }

    async fn cut_and_hold(&self, table: &Arc<Table>) -> Result<Option<Held>, ExportError> {
        let export = Nonce::new(&*self.0.clock);
        let spare =
            |begins| self.call_each(self.shard_ids(), Spare { table: table.id, export, begins });
        let holding = async {
            spare(true).await?;
            let Some(parts) = self.snapshot(table).await? else { return Ok(None) };
            let memory_bytes = if table.is_keyed() { 2 * MERGE_BYTES } else { 0 };
            let cut =
                self.offload_with_memory(memory_bytes, |_permit| ExportCut::of(parts, MERGE_BYTES));
            match cut.await? {
                None => Ok(None),
                cut => self.seal_and_hold(table, cut).await,
            }
        };
        let (held, were_spared) = (holding.await, spare(false).await?);
        Ok(held?.filter(|_| !were_spared.contains(&false)))
    }

    async fn seal_and_hold(
        &self,
        table: &Arc<Table>,
        cut: Option<ExportCut>,
    ) -> Result<Option<Held>, ExportError> {
        let (settings, newest_column) = (&table.settings, table.newest_column());
        let seal =
            Seal { table: table.id, max_lag_ms: cut.is_none().then_some(settings.iceberg_lag_ms) };
        let mut lags_ms = self.call_each(self.shard_ids(), seal).await?.into_iter();
        let lag_ms = lags_ms.try_fold(0, |most, own| own.map(|own| own.max(most)));
        let lag_ms = lag_ms.ok_or(ExportError::Behind)?;
        // It is served for the one time, and then read for the other.
        let hold_ms = settings.iceberg_lag_ms + settings.iceberg_retention_ms;
        let parts = self
            .call_each(self.shard_ids(), HoldFiles { table: table.id, newest_column, hold_ms })
            .await?;
        let attach = |(shard, part): (_, Option<PortableSnapshot>)| {
            Some(Arc::new(part?.attach(table, self.store(shard))))
        };
        let parts: Option<_> = self.shard_ids().zip(parts).map(attach).collect();
        Ok(parts.map(|parts| Held { parts, cut, lag_ms }))
    }
}
