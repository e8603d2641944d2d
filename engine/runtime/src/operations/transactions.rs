//! Carries a transaction's steps from its coordinator to the other shards, in the order that
//! `stoa-shard`'s `transactions/mod.rs` requires.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use stoa_format::{CatalogVersion, Producer, ProducerId, ViewName};
use stoa_shard::{Additions, Decision, Shard, TransactionError};
use stoa_storage::Unavailable;

use crate::call::Call;
use crate::engine::Engine;
use crate::shard_thread::local::LocalShard;

const SWEEP_EVERY: Duration = Duration::from_millis(250);

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Enlist {
    pub(crate) producer: Producer,
    pub(crate) serial: u64,
    pub(crate) added: Arc<Additions>,
    /// With an older one, a shard would not know that a new partition is its own.
    pub(crate) catalog: CatalogVersion,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Mark(Decision);

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct ProducerOf(ViewName);

impl Call for ProducerOf {
    type Answer = Option<ProducerId>;

    async fn answer(self, shard: LocalShard) -> Result<Self::Answer, Unavailable> {
        Ok(shard.with(|shard| {
            shard.state().transactions.records().get(&self.0).map(|record| record.producer.id)
        }))
    }
}

impl Enlist {
    pub(crate) fn apply(&self, shard: &mut Shard) -> Result<(), Unavailable> {
        (shard.catalog().version >= self.catalog).then_some(()).ok_or(Unavailable(shard.id()))?;
        shard.enlist(self.producer, self.serial, &self.added);
        Ok(())
    }
}

impl Call for Enlist {
    type Answer = ();

    async fn answer(self, shard: LocalShard) -> Result<(), Unavailable> {
        shard.commit(|shard| self.apply(shard)).await?
    }
}

impl Call for Mark {
    type Answer = ();

    async fn answer(self, shard: LocalShard) -> Result<(), Unavailable> {
        shard.commit(|shard| shard.mark(&self.0)).await
    }
}

impl Engine {
    /// Whether a transactional ID has been given this producer ID. Whoever acts in a transaction
    /// away from its coordinator must check that, because rights go by the name.
    pub(crate) async fn has_producer(
        &self,
        id: &ViewName,
        producer: ProducerId,
    ) -> Result<bool, Unavailable> {
        if let Some(owner) = self.0.known_producers.get(&producer) {
            return Ok(owner == *id);
        }
        let coordinator = id.shard(self.shards().len() as u16);
        let has_it =
            Box::pin(self.call(coordinator, ProducerOf(id.clone()))).await? == Some(producer);
        if has_it {
            self.0.known_producers.insert(producer, id.clone());
        }
        Ok(has_it)
    }

    /// An ID for an idempotent producer, from `contacted` or from any other shard that this server
    /// serves. Clients turn to whichever broker they like.
    pub(crate) async fn new_producer_id(
        &self,
        contacted: &LocalShard,
    ) -> Result<ProducerId, Unavailable> {
        let give = |shard: &mut Shard| {
            (shard.is_served() && shard.check_available().is_ok()).then(|| shard.new_producer_id())
        };
        let mut id = contacted.with(give);
        for other in self.shards().iter().filter(|shard| shard.signals.is_available()) {
            if id.is_none() {
                id = other.call(give).await?;
            }
        }
        id.ok_or(Unavailable(contacted.signals().id))
    }
}

/// `coordinator` is the shard that the client contacted, which refuses an ID that is not its own.
impl Engine {
    /// Fences the ID's earlier producer, and aborts its open transaction.
    pub async fn init_transactional(
        &self,
        coordinator: &LocalShard,
        id: &ViewName,
        timeout_ms: i64,
        claims: Option<Producer>,
    ) -> Result<Producer, TransactionError> {
        let _alone = self.0.transactions.lock(id).await;
        loop {
            match coordinator
                .commit(|shard| shard.init_transactional(id, timeout_ms, claims))
                .await??
            {
                Some(producer) => return Ok(producer),
                None => self.finish(coordinator, id).await?,
            }
        }
    }

    pub async fn add_to_transaction(
        &self,
        coordinator: &LocalShard,
        id: &ViewName,
        producer: Producer,
        added: Additions,
    ) -> Result<(), TransactionError> {
        let _alone = self.0.transactions.lock(id).await;
        let (serial, shards) =
            coordinator.commit(|shard| shard.add_to_transaction(id, producer, &added)).await??;
        let catalog = coordinator.with(|shard| shard.catalog().version);
        self.call_each(shards, Enlist { producer, serial, added: Arc::new(added), catalog })
            .await?;
        Ok(())
    }

    /// Returns once every marker is durable.
    pub async fn end_transaction(
        &self,
        coordinator: &LocalShard,
        id: &ViewName,
        producer: Producer,
        commit: bool,
    ) -> Result<(), TransactionError> {
        let _alone = self.0.transactions.lock(id).await;
        coordinator.commit(|shard| shard.decide(id, producer, commit)).await??;
        Ok(self.finish(coordinator, id).await?)
    }

    /// Sends the markers of a decided transaction. The caller holds the ID's lock.
    async fn finish(&self, coordinator: &LocalShard, id: &ViewName) -> Result<(), Unavailable> {
        let Some(decision) =
            coordinator.commit(|shard| shard.state().transactions.decision(id)).await?
        else {
            return Ok(());
        };
        coordinator.holds().pass().await;
        self.call_each(decision.shards.clone(), Mark(decision.clone())).await?;
        coordinator.with(|shard| shard.complete_transaction(id, &decision));
        Ok(())
    }

    /// Ends the transactions that have timed out, and those whose ending was interrupted.
    pub(crate) async fn sweep_transactions(&self, coordinator: &LocalShard) {
        for id in coordinator.with(Shard::unfinished_transactions) {
            let _alone = self.0.transactions.lock(&id).await;
            // The next sweep tries again.
            let _ = self.finish(coordinator, &id).await;
        }
    }

    pub(crate) async fn keep_sweeping(self, coordinator: LocalShard) {
        loop {
            let _ = tokio::time::timeout(SWEEP_EVERY, coordinator.0.sweep_now.notified()).await;
            self.sweep_transactions(&coordinator).await;
        }
    }
}
