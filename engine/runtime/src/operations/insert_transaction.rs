//! The transaction that makes an insert of several commits atomic. It is like any producer's, but
//! the engine opens it, keeps it from timing out, and ends it.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use stoa_catalog::Table;
use stoa_format::{PartitionId, Producer, TableId, ViewName};
use stoa_shard::{Additions, AppendError, INSERT_ID_PREFIX, Shard, TransactionError};
use stoa_storage::Unavailable;

use crate::call::Call;
use crate::engine::Engine;
use crate::operations::transactions::Enlist;
use crate::shard_thread::local::LocalShard;

/// After a crash, the rows are given up within this time.
const TIMEOUT_MS: i64 = 60_000;
pub(crate) const RENEW_EVERY: Duration = Duration::from_secs(10);
const LOOK_EVERY: Duration = Duration::from_millis(10);
const MAX_LOOKS: usize = 500;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct InsertTransaction {
    id: ViewName,
    pub(crate) producer: Producer,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct OpenInsert(ViewName, Additions);

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct RenewInsert(ViewName);

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct EndInsert(InsertTransaction, bool);

impl Call for OpenInsert {
    /// With the transaction's serial number.
    type Answer = (Producer, u64);
    const IS_REPEATABLE: bool = false;

    async fn answer(self, shard: LocalShard) -> Result<Self::Answer, Unavailable> {
        let OpenInsert(id, added) = self;
        let open = |shard: &mut Shard| {
            let producer = shard.init_transactional(&id, TIMEOUT_MS, None).ok()??;
            Some((producer, shard.add_to_transaction(&id, producer, &added).ok()?.0))
        };
        shard.commit(open).await?.ok_or(Unavailable(shard.signals().id))
    }
}

impl Call for RenewInsert {
    type Answer = ();

    async fn answer(self, shard: LocalShard) -> Result<(), Unavailable> {
        shard.commit(|shard| shard.renew_transaction(&self.0)).await
    }
}

impl Call for EndInsert {
    /// False if it had timed out.
    type Answer = bool;

    async fn answer(self, shard: LocalShard) -> Result<bool, Unavailable> {
        let EndInsert(InsertTransaction { id, producer }, commit) = self;
        match shard.commit(|shard| shard.decide(&id, producer, commit)).await? {
            Ok(()) => {}
            Err(TransactionError::Unavailable(_) | TransactionError::NotCoordinator) => {
                return Err(Unavailable(shard.signals().id));
            }
            Err(_) => return Ok(false),
        }
        // Queries see the rows already. Sealing needs the marker, which the next sweep sends.
        for _ in 0..MAX_LOOKS {
            if shard.with(|shard| shard.state().transactions.decision(&id)).is_none() {
                break;
            }
            tokio::time::sleep(LOOK_EVERY).await;
        }
        Ok(true)
    }
}

impl InsertTransaction {
    pub(crate) async fn open(
        engine: &Engine,
        table: &Table,
    ) -> Result<InsertTransaction, Unavailable> {
        let name = format!("{INSERT_ID_PREFIX}{}", TableId(engine.0.clock.unique_id()));
        let (id, shard) = (ViewName::new(table.view, &name), engine.shard_for_inserts(table.id));
        let added =
            Additions { partitions: vec![table.at(PartitionId(shard.0.into()))], group: None };
        let coordinator = id.shard(engine.shards().len() as u16);
        let (producer, serial) =
            engine.call(coordinator, OpenInsert(id.clone(), added.clone())).await?;
        let catalog = engine.catalog().version;
        engine.call(shard, Enlist { producer, serial, added: added.into(), catalog }).await?;
        Ok(InsertTransaction { id, producer })
    }

    pub(crate) async fn renew(&self, engine: &Engine) -> Result<(), Unavailable> {
        engine.call(self.id.shard(engine.shards().len() as u16), RenewInsert(self.id.clone())).await
    }

    pub(crate) async fn end(self, engine: &Engine, commit: bool) -> Result<(), AppendError> {
        let coordinator = self.id.shard(engine.shards().len() as u16);
        match engine.call(coordinator, EndInsert(self, commit)).await? {
            true => Ok(()),
            false => Err(AppendError::Reported(
                "no row was added, because the server stalled for a minute".into(),
            )),
        }
    }
}
