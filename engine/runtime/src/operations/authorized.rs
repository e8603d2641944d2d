//! The engine's operations on behalf of a principal, which are the ones that protocols call.
//!
//! Each checks the rights that it takes, in the newest catalog, and then does what its namesake
//! without `_as` does. Groups and transactional IDs are those of the principal's view.

use std::sync::Arc;

use bytes::Bytes;
use stoa_catalog::Operation::{Alter, Delete, Describe, IdempotentWrite, Read, Write};
use stoa_catalog::{CatalogEditor, CatalogError, Denied, ExpansionOptions, Principal, Table, View};
use stoa_decode::{Proposal, StrictCheck};
use stoa_format::{Offset, PartitionId, Producer, ProducerId, TablePartition};
use stoa_io::Clock;
use stoa_shard::{
    Additions, AppendError, Beat, BeatRequest, Caller, GroupDescription, GroupError, Offered,
    Offsets, TransactionError,
};
use stoa_storage::{MaintenanceError, PartitionReader, Unavailable};

use crate::engine::Engine;
use crate::operations::produce::Produced;
use crate::operations::queries::{Snapshots, TableSnapshot};
use crate::operations::sampling::Sampled;
use crate::shard_thread::local::LocalShard;

impl Engine {
    pub async fn change_catalog_as<T: Send + 'static>(
        &self,
        principal: &Principal,
        change: impl FnOnce(&mut CatalogEditor<'_>, &dyn Clock) -> Result<T, CatalogError>
        + Clone
        + Send
        + 'static,
    ) -> Result<T, CatalogError> {
        let principal = principal.clone();
        self.change_catalog(move |next, clock| {
            change(&mut CatalogEditor::new(next, &principal), clock)
        })
        .await
    }

    pub fn rehearse_as<T>(
        &self,
        principal: &Principal,
        change: impl FnOnce(&mut CatalogEditor<'_>, &dyn Clock) -> T,
    ) -> T {
        self.rehearse(|next, clock| change(&mut CatalogEditor::new(next, principal), clock))
    }

    /// A transactional ID that the principal may not use counts as none.
    pub async fn produce_as(
        &self,
        principal: &Principal,
        shard: &LocalShard,
        transactional_id: Option<&str>,
        offered: Vec<Offered>,
    ) -> Result<Produced, Denied> {
        let catalog = shard.with(|shard| shard.catalog().clone());
        let rights = catalog.rights(principal)?;
        rights.check_on_each(Write, &catalog, offered.iter().map(|offer| &offer.at))?;
        let id = transactional_id.and_then(|id| rights.transactional_id(Write, id).ok());
        Ok(self.produce(shard, id.as_ref(), offered).await)
    }

    pub async fn append_as(
        &self,
        principal: &Principal,
        topic: &Table,
        batches: Vec<(PartitionId, Bytes)>,
    ) -> Result<Result<(), AppendError>, Denied> {
        self.catalog().rights(principal)?.check_on(Write, topic)?;
        Ok(self.append(topic, batches).await)
    }

    /// Gives a table that evolves the columns that the checked events will need.
    pub async fn add_columns_for_as(
        &self,
        principal: &Principal,
        topic: &Table,
        check: StrictCheck,
    ) -> Result<(), CatalogError> {
        self.catalog().rights(principal)?.check_on(Write, topic)?;
        match check.new_fields().filter(|new| new.topic == topic.id) {
            Some(new) => self.evolve(vec![new]).await,
            None => Ok(()),
        }
    }

    pub async fn readers_as(
        &self,
        principal: &Principal,
        topic: &Arc<Table>,
        from: Vec<(PartitionId, Offset)>,
        read_committed: bool,
        max_bytes: usize,
    ) -> Result<Result<Vec<PartitionReader>, Unavailable>, Denied> {
        self.catalog().rights(principal)?.check_on(Read, topic)?;
        Ok(self.readers(topic, from, read_committed, max_bytes).await)
    }

    pub async fn snapshots_as(
        &self,
        principal: &Principal,
        tables: &[Arc<Table>],
    ) -> Result<Result<Vec<TableSnapshot>, Unavailable>, Denied> {
        tables
            .iter()
            .try_for_each(|table| self.catalog().rights(principal)?.check_on(Read, table))?;
        Ok(self.snapshots(tables).await)
    }

    /// The same for a reader that can move on to a newer catalog.
    pub async fn take_snapshots_as(
        &self,
        principal: &Principal,
        tables: &[Arc<Table>],
    ) -> Result<Result<Snapshots, Unavailable>, Denied> {
        tables
            .iter()
            .try_for_each(|table| self.catalog().rights(principal)?.check_on(Read, table))?;
        Ok(self.take_snapshots(tables).await)
    }

    /// Reads a sample of the topic's events as an expansion with these options would.
    pub async fn propose_columns_as(
        &self,
        principal: &Principal,
        topic: &Arc<Table>,
        options: &ExpansionOptions,
        sampled: Sampled,
    ) -> Result<Result<Proposal, MaintenanceError>, Denied> {
        self.catalog().rights(principal)?.check_on(Read, topic)?;
        Ok(self.propose_columns(topic, options, sampled).await)
    }

    /// How many rows of an expansion's table have an `_error`.
    pub async fn count_errors_as(
        &self,
        principal: &Principal,
        table: &Arc<Table>,
    ) -> Result<Result<u64, MaintenanceError>, Denied> {
        self.catalog().rights(principal)?.check_on(Read, table)?;
        Ok(self.count_errors(table).await)
    }

    /// For a topic, also the table that it is expanded into.
    pub async fn maintain_as(
        &self,
        principal: &Principal,
        table: &Table,
    ) -> Result<Result<(), MaintenanceError>, Denied> {
        self.catalog().rights(principal)?.check_on(Alter, table)?;
        Ok(match (self.maintain(table.id).await, &table.expansion) {
            (Ok(()), Some(rule)) => self.maintain(rule.target).await,
            (outcome, _) => outcome,
        })
    }

    /// Leaves out those that the principal may not know of.
    pub async fn list_groups_as(
        &self,
        principal: &Principal,
        view: &View,
    ) -> Result<Vec<GroupDescription>, Unavailable> {
        let mut groups = self.list_groups(view.id).await?;
        groups.retain(|group| view.rights(principal).check_group_listed(&group.name).is_ok());
        Ok(groups)
    }

    /// The caller leaves out the topics that the principal may not know of.
    pub async fn describe_group_as(
        &self,
        principal: &Principal,
        group: &str,
    ) -> Result<Result<(GroupDescription, Offsets), GroupError>, Denied> {
        let group = self.catalog().rights(principal)?.group(Describe, group)?;
        Ok(self.describe_group(group).await)
    }

    pub async fn delete_group_as(
        &self,
        principal: &Principal,
        group: &str,
    ) -> Result<Result<(), GroupError>, Denied> {
        let group = self.catalog().rights(principal)?.group(Delete, group)?;
        Ok(self.delete_group(group).await)
    }

    pub async fn reset_offsets_as(
        &self,
        principal: &Principal,
        group: &str,
        offsets: Offsets,
    ) -> Result<Result<(), GroupError>, Denied> {
        let catalog = self.catalog();
        let group = catalog.rights(principal)?.group(Read, group)?;
        catalog.rights(principal)?.check_on_each(Read, &catalog, offsets.keys())?;
        Ok(self.reset_offsets(group, offsets).await)
    }

    /// On behalf of the request's principal. The group assigns it only topics that it may know of.
    pub async fn consumer_heartbeat_as(
        &self,
        coordinator: &LocalShard,
        group: &str,
        request: BeatRequest,
    ) -> Result<Result<Beat, GroupError>, Denied> {
        let group = self.catalog().rights(&request.principal)?.group(Read, group)?;
        Ok(self.consumer_heartbeat(coordinator, group, request).await)
    }

    pub async fn new_producer_id_as(
        &self,
        principal: &Principal,
        contacted: &LocalShard,
    ) -> Result<Result<ProducerId, Unavailable>, Denied> {
        let catalog = self.catalog();
        let rights = catalog.rights(principal)?;
        if !rights.may_produce() {
            rights.check_cluster(IdempotentWrite)?;
        }
        Ok(self.new_producer_id(contacted).await)
    }

    pub async fn init_transactional_as(
        &self,
        principal: &Principal,
        coordinator: &LocalShard,
        id: &str,
        timeout_ms: i64,
        claims: Option<Producer>,
    ) -> Result<Result<Producer, TransactionError>, Denied> {
        let id = self.catalog().rights(principal)?.transactional_id(Write, id)?;
        Ok(self.init_transactional(coordinator, &id, timeout_ms, claims).await)
    }

    pub async fn add_to_transaction_as(
        &self,
        principal: &Principal,
        coordinator: &LocalShard,
        id: &str,
        producer: Producer,
        partitions: Vec<TablePartition>,
        group: Option<&str>,
    ) -> Result<Result<(), TransactionError>, Denied> {
        let catalog = self.catalog();
        let rights = catalog.rights(principal)?;
        let id = rights.transactional_id(Write, id)?;
        let group = group.map(|group| rights.group(Read, group)).transpose()?;
        rights.check_on_each(Write, &catalog, &partitions)?;
        Ok(self
            .add_to_transaction(coordinator, &id, producer, Additions { partitions, group })
            .await)
    }

    /// `coordinator` is the group's. The offsets become its own if the transaction commits.
    pub async fn commit_offsets_in_transaction_as(
        &self,
        principal: &Principal,
        coordinator: &LocalShard,
        (id, producer): (&str, Producer),
        (group, caller): (&str, Caller<'_>),
        offsets: Offsets,
    ) -> Result<Result<(), TransactionError>, Denied> {
        let catalog = self.catalog();
        let rights = catalog.rights(principal)?;
        let (id, group) = (rights.transactional_id(Write, id)?, rights.group(Read, group)?);
        rights.check_on_each(Read, &catalog, offsets.keys())?;
        let commit = async {
            if !self.has_producer(&id, producer.id).await? {
                return Err(TransactionError::WrongProducer);
            }
            coordinator
                .commit(|shard| {
                    shard.commit_offsets_in_transaction(&group, caller, producer, offsets)
                })
                .await?
        };
        Ok(commit.await)
    }

    pub async fn end_transaction_as(
        &self,
        principal: &Principal,
        coordinator: &LocalShard,
        id: &str,
        producer: Producer,
        commit: bool,
    ) -> Result<Result<(), TransactionError>, Denied> {
        let id = self.catalog().rights(principal)?.transactional_id(Write, id)?;
        Ok(self.end_transaction(coordinator, &id, producer, commit).await)
    }
}
