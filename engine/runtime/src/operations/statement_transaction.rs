//! The transaction that makes a `DELETE`, an `UPDATE` or a large `INSERT` atomic. It is like any producer's, but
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
/// For the markers, of which a shard that is moving may not get its own.
const MARKER_PATIENCE: Duration = Duration::from_secs(10);

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct StatementTransaction {
    id: ViewName,
    pub(crate) producer: Producer,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct OpenStatement(ViewName, Additions);

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct RenewStatement(ViewName);

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct EndStatement(StatementTransaction, bool);

impl Call for OpenStatement {
    /// With the transaction's serial number.
    type Answer = (Producer, u64);
    const IS_REPEATABLE: bool = false;

    async fn answer(self, shard: LocalShard) -> Result<Self::Answer, Unavailable> {
        let OpenStatement(id, added) = self;
        let open = |shard: &mut Shard| {
            let producer = shard.init_transactional(&id, TIMEOUT_MS, None).ok()??;
            Some((producer, shard.add_to_transaction(&id, producer, &added).ok()?.0))
        };
        shard.commit(open).await?.ok_or(Unavailable(shard.signals().id))
    }
}

impl Call for RenewStatement {
    type Answer = ();

    async fn answer(self, shard: LocalShard) -> Result<(), Unavailable> {
        shard.commit(|shard| shard.renew_transaction(&self.0)).await
    }
}

impl Call for EndStatement {
    /// False if it had timed out.
    type Answer = bool;

    async fn answer(self, shard: LocalShard) -> Result<bool, Unavailable> {
        let EndStatement(StatementTransaction { id, producer }, commit) = self;
        match shard.commit(|shard| shard.decide(&id, producer, commit)).await? {
            Ok(()) => {}
            Err(TransactionError::Unavailable(_) | TransactionError::NotCoordinator) => {
                return Err(Unavailable(shard.signals().id));
            }
            Err(_) => return Ok(false),
        }
        // Queries see the outcome already. Fetches, sealing and the next statement need the markers.
        shard.0.sweep_now.notify_one();
        let marked =
            shard.until(|shard| shard.state().transactions.decision(&id).is_none().then_some(()));
        let _ = tokio::time::timeout(MARKER_PATIENCE, marked).await;
        Ok(true)
    }
}

impl StatementTransaction {
    /// For rows that are added to `table`.
    pub(crate) async fn open(
        engine: &Engine,
        table: &Table,
    ) -> Result<StatementTransaction, Unavailable> {
        let (transaction, enlist) =
            StatementTransaction::begin(engine, INSERT_ID_PREFIX, table, true).await?;
        engine.call(engine.shard_for_inserts(table.id), enlist).await?;
        Ok(transaction)
    }

    /// Also returns what each shard that takes part must be sent first.
    pub(crate) async fn begin(
        engine: &Engine,
        prefix: &str,
        table: &Table,
        adds_rows: bool,
    ) -> Result<(StatementTransaction, Enlist), Unavailable> {
        let id =
            ViewName::new(table.view, &format!("{prefix}{}", TableId(engine.0.clock.unique_id())));
        let at = table.at(PartitionId(engine.shard_for_inserts(table.id).0.into()));
        let added = Additions { partitions: Vec::from_iter(adds_rows.then_some(at)), group: None };
        let coordinator = id.shard(engine.shards().len() as u16);
        let (producer, serial) =
            engine.call(coordinator, OpenStatement(id.clone(), added.clone())).await?;
        let enlist =
            Enlist { producer, serial, added: added.into(), catalog: engine.catalog().version };
        Ok((StatementTransaction { id, producer }, enlist))
    }

    pub(crate) async fn renew(&self, engine: &Engine) -> Result<(), Unavailable> {
        engine
            .call(self.id.shard(engine.shards().len() as u16), RenewStatement(self.id.clone()))
            .await
    }

    pub(crate) async fn end(self, engine: &Engine, commit: bool) -> Result<(), AppendError> {
        let coordinator = self.id.shard(engine.shards().len() as u16);
        match engine.call(coordinator, EndStatement(self, commit)).await? {
            true => Ok(()),
            false => Err(AppendError::Reported(
                "nothing was changed, because the server stalled for a minute or a shard had to recover".into(),
            )),
        }
    }
}
