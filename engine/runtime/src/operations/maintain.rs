//! Maintenance that somebody asks for, and waits for.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use stoa_format::TableId;
use stoa_io::HOUR_MS;
use stoa_storage::{MaintenanceError, Unavailable};
use tokio::sync::oneshot;

use crate::call::Call;
use crate::engine::Engine;
use crate::shard_thread::local::LocalShard;
use crate::shard_thread::signals::MaintenanceRequest;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Maintain(TableId);

impl Call for Maintain {
    type Answer = Result<(), MaintenanceError>;
    const TIME_LIMIT: Duration = Duration::from_millis(6 * HOUR_MS as u64);

    async fn answer(self, local: LocalShard) -> Result<Self::Answer, Unavailable> {
        let ((reply, outcome), shard) = (oneshot::channel(), local.signals());
        if shard.maintenance.try_send(MaintenanceRequest::Now(self.0, reply)).is_err() {
            return Ok(Err(MaintenanceError::busy()));
        }
        let outcome = outcome.await.map_err(|_| Unavailable(shard.id));
        local.with(|shard| shard.note_maintained(self.0));
        outcome
    }
}

impl Engine {
    /// Seals all that the table has acknowledged so far, expires and compacts it, and waits for that.
    pub async fn maintain(&self, table: TableId) -> Result<(), MaintenanceError> {
        // The first turn may make rows complete, which must then be sealed, and may find a truncate for the other shards.
        let is_debezium =
            self.catalog().table(table).is_some_and(|own| own.filling().options.is_debezium());
        for _ in 0..=usize::from(is_debezium) {
            let outcomes = self.call_each(self.shard_ids(), Maintain(table)).await?;
            outcomes.into_iter().collect::<Result<(), _>>()?;
        }
        Ok(())
    }
}
