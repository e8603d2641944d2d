//! What an export asks of each shard, in the order in which it does.

use std::time::Duration;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use stoa_format::{FieldId, FileId, FileRole, Nonce, TableId, write_export};
use stoa_io::{At, StorageError};
use stoa_storage::{FileAddress, JobTarget, MaintenanceError, PortableSnapshot, Unavailable};
use tokio::time::{Instant, sleep};

use crate::call::{Call, PATIENCE};
use crate::shard_thread::local::LocalShard;
use crate::shard_thread::signals::MaintenanceRequest;

/// How long an export waits for rows that it must have, and for those that it can do without.
pub(super) const SEALING_PATIENCE: Duration = Duration::from_secs(30);
const SHORT_PATIENCE: Duration = Duration::from_secs(1);
const LOOK_EVERY: Duration = Duration::from_millis(5);
/// Rows that had to wait for a transaction are tried again after this many looks.
const LOOKS_BETWEEN_TRIES: u32 = 40;

/// Has the table's files written again in Iceberg's types, without waiting for that.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Convert(pub(super) TableId);

impl Call for Convert {
    type Answer = ();

    async fn answer(self, shard: LocalShard) -> Result<(), Unavailable> {
        let _ = shard.signals().maintenance.try_send(MaintenanceRequest::Convert(self.0));
        Ok(())
    }
}

/// Keeps the table's deleted rows from being purged.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Spare {
    pub(super) table: TableId,
    pub(super) export: Nonce,
    /// Or else it ends.
    pub(super) begins: bool,
}

impl Call for Spare {
    /// False if it had ended early.
    type Answer = bool;

    async fn answer(self, shard: LocalShard) -> Result<bool, Unavailable> {
        Ok(shard.with(|shard| {
            if self.begins {
                shard.spare_rows(self.table, self.export);
            }
            self.begins || shard.stop_sparing(self.export)
        }))
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Seal {
    pub(super) table: TableId,
    /// Younger rows, and those behind an open transaction, may stay unsealed. With `None` no row may.
    pub(super) max_lag_ms: Option<i64>,
}

impl Call for Seal {
    /// How long before the call the oldest row came that is still unsealed, or 0. `None` if that is too long.
    type Answer = Option<i64>;
    const TIME_LIMIT: Duration = SEALING_PATIENCE.saturating_add(PATIENCE);

    async fn answer(self, local: LocalShard) -> Result<Option<i64>, Unavailable> {
        let (Seal { table, max_lag_ms }, began) = (self, Instant::now());
        let began_ms = local.with(|shard| shard.context().clock.wall_ms());
        let through = local.commit(|shard| shard.want_sealed(table)).await?;
        for look in 0_u32.. {
            let lag_ms = local.with(|shard| {
                let Some(since_ms) = shard.unsealed_since_ms(table, through) else {
                    return Some(0);
                };
                let lag_ms = (began_ms - since_ms).max(0);
                let is_enough = lag_ms < max_lag_ms? || shard.awaits_transaction(table);
                (is_enough && began.elapsed() >= SHORT_PATIENCE).then_some(lag_ms)
            });
            if lag_ms.is_some() || began.elapsed() >= SEALING_PATIENCE {
                return Ok(lag_ms);
            } else if look.is_multiple_of(LOOKS_BETWEEN_TRIES) {
                let _ = local.signals().maintenance.try_send(MaintenanceRequest::Seal(table));
            }
            sleep(LOOK_EVERY).await;
        }
        Ok(None)
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct HoldFiles {
    pub(super) table: TableId,
    /// Of those that the caller knows.
    pub(super) newest_column: FieldId,
    pub(super) hold_ms: i64,
}

impl Call for HoldFiles {
    /// `None` if the shard's catalog does not have the table as the caller takes it to be.
    type Answer = Option<PortableSnapshot>;

    async fn answer(self, shard: LocalShard) -> Result<Self::Answer, Unavailable> {
        let held = shard.commit(|shard| {
            let table = shard.catalog().table(self.table)?.clone();
            (shard.catalog().is_for_iceberg(&table) && !table.has_widened_since(self.newest_column))
                .then(|| PortableSnapshot::of(shard.export(&table, self.hold_ms)))
        });
        held.await
    }
}

/// Only one shard gets it.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct StoreExport {
    pub(super) table: TableId,
    pub(super) encoded: Bytes,
}

impl Call for StoreExport {
    type Answer = Result<FileAddress, MaintenanceError>;

    async fn answer(self, local: LocalShard) -> Result<Self::Answer, Unavailable> {
        let (id, store) = local.with(|shard| {
            (
                FileId { role: FileRole::Export, ..shard.new_file_id(self.table) },
                shard.context().store.clone(),
            )
        });
        let write = move |_| -> Result<_, StorageError> {
            let file = write_export(&*store.disk, &store.sealed_path(id), id, &self.encoded)?;
            store.disk.flush_directory(&store.directory).at(&store.directory)?;
            Ok(FileAddress::new(store.shard, file))
        };
        let written = local.workers().run(0, write).await;
        // It is held even if writing failed, so that what there is of it is removed.
        let is_held = local.commit(|shard| shard.hold_export(id) && shard.epoch() == id.epoch);
        Ok(match is_held.await? {
            true => written.map_err(Into::into),
            false => Err(MaintenanceError::Refused(
                "a snapshot cannot be kept, because the disk is nearly full or a shard has restarted".into(),
            )),
        })
    }
}
