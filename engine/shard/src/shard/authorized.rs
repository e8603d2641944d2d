//! The shard's operations on behalf of a principal, which are the ones that protocols call.
//!
//! Each checks the rights that it takes, in the catalog that the shard has now, and then does what
//! its namesake without `_as` does. Groups and transactional IDs are those of the principal's view.

use std::sync::Arc;

use stoa_catalog::Operation::{Delete, Describe, Read};
use stoa_catalog::{Denied, Principal, Resource, Table};
use stoa_format::{Offset, PartitionId};
use stoa_storage::{Bounds, OffsetFinder, PartitionReader};

use crate::committed::Offsets;
use crate::error::PartitionError;
use crate::groups::classic::Answer;
use crate::groups::classic::messages::{JoinRequest, Joined, SyncRequest, Synced};
use crate::groups::description::GroupDescription;
use crate::groups::offsets::FetchedOffsets;
use crate::groups::{Caller, GroupError};
use crate::shard::Shard;
use crate::shard::reading::ProducerStatus;
use crate::transactions::error::TransactionError;
use crate::transactions::record::Transaction;

impl Shard {
    pub fn reader_as(
        &self,
        principal: &Principal,
        topic: &Arc<Table>,
        partition: PartitionId,
        from: Offset,
        read_committed: bool,
        max_bytes: usize,
    ) -> Result<Result<PartitionReader, PartitionError>, Denied> {
        self.catalog.rights(principal)?.check_on(Read, topic)?;
        Ok(self.reader(topic, partition, from, read_committed, max_bytes))
    }

    /// Finds offsets from the partition's start on. Only one that `searches` can look for a time.
    pub fn offset_finder_as(
        &self,
        principal: &Principal,
        topic: &Arc<Table>,
        partition: PartitionId,
        read_committed: bool,
        searches: bool,
    ) -> Result<Result<OffsetFinder, PartitionError>, Denied> {
        self.catalog.rights(principal)?.check_on(Describe, topic)?;
        let max_bytes = if searches { usize::MAX } else { 0 };
        let open =
            |bounds: Bounds| self.reader(topic, partition, bounds.start, read_committed, max_bytes);
        Ok(self.bounds(topic, partition).and_then(open).map(OffsetFinder::from))
    }

    pub fn producers_as(
        &self,
        principal: &Principal,
        topic: &Table,
        partition: PartitionId,
    ) -> Result<Result<Vec<ProducerStatus>, PartitionError>, Denied> {
        self.catalog.rights(principal)?.check_on(Read, topic)?;
        Ok(self.producers(topic, partition))
    }

    pub fn delete_records_as(
        &mut self,
        principal: &Principal,
        topic: &Table,
        partition: PartitionId,
        before: Option<Offset>,
    ) -> Result<Result<Offset, PartitionError>, Denied> {
        self.catalog.rights(principal)?.check_on(Delete, topic)?;
        Ok(self.delete_records(topic, partition, before))
    }

    pub fn join_group_as(
        &mut self,
        principal: &Principal,
        group: &str,
        request: JoinRequest,
    ) -> Result<Answer<Joined>, Denied> {
        let group = self.catalog.rights(principal)?.group(Read, group)?;
        Ok(self.join_group(&group, request))
    }

    pub fn sync_group_as(
        &mut self,
        principal: &Principal,
        group: &str,
        caller: Caller<'_>,
        request: SyncRequest,
    ) -> Result<Answer<Synced>, Denied> {
        let group = self.catalog.rights(principal)?.group(Read, group)?;
        Ok(self.sync_group(&group, caller, request))
    }

    pub fn heartbeat_as(
        &mut self,
        principal: &Principal,
        group: &str,
        caller: Caller<'_>,
    ) -> Result<Result<(), GroupError>, Denied> {
        let group = self.catalog.rights(principal)?.group(Read, group)?;
        Ok(self.heartbeat(&group, caller))
    }

    pub fn leave_group_as(
        &mut self,
        principal: &Principal,
        group: &str,
        members: &[(&str, Option<&str>)],
    ) -> Result<Result<Vec<Result<(), GroupError>>, GroupError>, Denied> {
        let group = self.catalog.rights(principal)?.group(Read, group)?;
        Ok(self.leave_group(&group, members))
    }

    pub fn describe_group_as(
        &self,
        principal: &Principal,
        group: &str,
    ) -> Result<Result<GroupDescription, GroupError>, Denied> {
        let group = self.catalog.rights(principal)?.group(Describe, group)?;
        Ok(self.describe_group(&group))
    }

    pub fn delete_group_as(
        &mut self,
        principal: &Principal,
        group: &str,
    ) -> Result<Result<(), GroupError>, Denied> {
        let group = self.catalog.rights(principal)?.group(Delete, group)?;
        Ok(self.delete_group(&group))
    }

    /// Leaves out those that the principal may not know of.
    pub fn list_groups_as(&self, principal: &Principal) -> Vec<GroupDescription> {
        let (rights, mut groups) =
            (self.catalog.rights(principal), self.list_groups(principal.view()));
        groups.retain(|group| {
            rights.as_ref().is_ok_and(|rights| rights.check_group_listed(&group.name).is_ok())
        });
        groups
    }

    pub fn commit_offsets_as(
        &mut self,
        principal: &Principal,
        group: &str,
        caller: Caller<'_>,
        offsets: Offsets,
    ) -> Result<Result<(), GroupError>, Denied> {
        let group = self.catalog.rights(principal)?.group(Read, group)?;
        self.catalog.rights(principal)?.check_on_each(Read, &self.catalog, offsets.keys())?;
        Ok(self.commit_offsets(&group, caller, offsets))
    }

    /// The caller leaves out the topics that the principal may not know of.
    pub fn fetch_offsets_as(
        &self,
        principal: &Principal,
        group: &str,
        caller: Caller<'_>,
    ) -> Result<Result<FetchedOffsets<'_>, GroupError>, Denied> {
        let group = self.catalog.rights(principal)?.group(Describe, group)?;
        Ok(self.fetch_offsets(&group, caller))
    }

    pub fn delete_offsets_as(
        &mut self,
        principal: &Principal,
        group: &str,
        topic: Option<&Table>,
        partitions: &[PartitionId],
    ) -> Result<Result<(), GroupError>, Denied> {
        let rights = self.catalog.rights(principal)?;
        let group = rights.group(Delete, group)?;
        topic.map_or(Ok(()), |topic| rights.check_on(Read, topic))?;
        Ok(self.delete_offsets(&group, topic, partitions))
    }

    pub fn transaction_as(
        &self,
        principal: &Principal,
        id: &str,
    ) -> Result<Result<&Transaction, TransactionError>, Denied> {
        let id = self.catalog.rights(principal)?.transactional_id(Describe, id)?;
        Ok(self.transaction(&id))
    }

    /// Leaves out those that the principal may not know of.
    pub fn transactions_as<'a>(
        &'a self,
        principal: &'a Principal,
    ) -> impl Iterator<Item = (&'a str, &'a Transaction, Option<i64>)> {
        let rights = self.catalog.rights(principal).ok();
        self.transactions(principal.view()).filter(move |(id, ..)| {
            rights.is_some_and(|rights| rights.may(Describe, Resource::TransactionalId, id))
        })
    }
}
