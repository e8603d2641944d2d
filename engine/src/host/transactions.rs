//! Carries a transaction's steps from its coordinator to the other shards, in the order that
//! [`crate::transactions`] requires.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::sync::OwnedMutexGuard;

use super::question::Question;
use super::{Engine, LocalShard};
use crate::ids::{CatalogVersion, Producer, ProducerId, ViewName};
use crate::shard::{Shard, Unavailable};
use crate::transactions::{Additions, Decision, TransactionError};

const SWEEP_EVERY: Duration = Duration::from_millis(250);

/// Lets one task at a time work on each transactional ID.
#[derive(Default)]
pub(super) struct Locks(Mutex<HashMap<ViewName, Weak<tokio::sync::Mutex<()>>>>);

impl Locks {
    async fn lock(&self, id: &ViewName) -> OwnedMutexGuard<()> {
        let lock = {
            let mut locks = self.0.lock().expect("no holder panics");
            if locks.len() == locks.capacity() {
                locks.retain(|_, lock| lock.strong_count() > 0);
            }
            let slot = locks.entry(id.clone()).or_default();
            let lock = slot.upgrade().unwrap_or_default();
            *slot = Arc::downgrade(&lock);
            lock
        };
        lock.lock_owned().await
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Enlist {
    pub(super) producer: Producer,
    pub(super) serial: u64,
    pub(super) added: Arc<Additions>,
    /// With an older one, a shard would not know that a new partition is its own.
    pub(super) catalog: CatalogVersion,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Mark(Decision);

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct ProducerOf(ViewName);

impl Question for ProducerOf {
    type Answer = Option<ProducerId>;

    async fn answer(self, shard: LocalShard) -> Result<Self::Answer, Unavailable> {
        Ok(shard
            .with(|shard| shard.state.transactions.get(&self.0).map(|record| record.producer.id)))
    }
}

impl Question for Enlist {
    type Answer = ();

    async fn answer(self, shard: LocalShard) -> Result<(), Unavailable> {
        shard.with(|shard| {
            (shard.catalog.version >= self.catalog).then_some(()).ok_or(Unavailable(shard.id()))
        })?;
        shard.commit(|shard| shard.enlist(self.producer, self.serial, &self.added)).await
    }
}

impl Question for Mark {
    type Answer = ();

    async fn answer(self, shard: LocalShard) -> Result<(), Unavailable> {
        shard.commit(|shard| shard.mark(&self.0)).await
    }
}

impl Engine {
    /// Whether a transactional ID has been given this producer ID. Whoever acts in a transaction
    /// away from its coordinator must check that, because rights go by the name.
    pub async fn has_producer(
        &self,
        id: &ViewName,
        producer: ProducerId,
    ) -> Result<bool, Unavailable> {
        if let Some(owner) = self.0.known_producers.get(&producer) {
            return Ok(owner == *id);
        }
        let coordinator = id.shard(self.shards().len() as u16);
        let has_it =
            Box::pin(self.ask(coordinator, ProducerOf(id.clone()))).await? == Some(producer);
        if has_it {
            self.0.known_producers.insert(producer, id.clone());
        }
        Ok(has_it)
    }

    /// An ID for an idempotent producer, from `asked` or from any other shard that this server
    /// serves. Clients ask whichever broker they like.
    pub async fn new_producer_id(&self, asked: &LocalShard) -> Result<ProducerId, Unavailable> {
        let give = |shard: &mut Shard| {
            (shard.is_served() && shard.check_available().is_ok()).then(|| shard.new_producer_id())
        };
        let mut id = asked.with(give);
        for other in self.shards().iter().filter(|shard| shard.is_available()) {
            if id.is_none() {
                id = other.call(give).await?;
            }
        }
        id.ok_or(Unavailable(asked.handle().id()))
    }
}

/// `coordinator` is the shard that the client asked, which refuses an ID that is not its own.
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
        let catalog = coordinator.with(|shard| shard.catalog.version);
        self.ask_each(shards, Enlist { producer, serial, added: Arc::new(added), catalog }).await?;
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
        let Some(decision) = coordinator.commit(|shard| shard.decision(id)).await? else {
            return Ok(());
        };
        coordinator.holds().pass().await;
        self.ask_each(decision.shards.clone(), Mark(decision.clone())).await?;
        coordinator.with(|shard| shard.complete_transaction(id, &decision));
        Ok(())
    }

    /// Ends the transactions that have timed out, and those whose ending was interrupted.
    pub(super) async fn sweep_transactions(&self, coordinator: &LocalShard) {
        for id in coordinator.with(Shard::unfinished_transactions) {
            let _alone = self.0.transactions.lock(&id).await;
            // The next sweep tries again.
            let _ = self.finish(coordinator, &id).await;
        }
    }

    pub(super) async fn keep_sweeping(self, coordinator: LocalShard) {
        loop {
            tokio::time::sleep(SWEEP_EVERY).await;
            self.sweep_transactions(&coordinator).await;
        }
    }
}
