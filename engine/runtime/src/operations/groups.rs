//! Looks at groups and changes them, for tools that do not go to each coordinator themselves.

use std::collections::BTreeMap;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use stoa_format::{Offset, ShardId, TableId, TablePartition, ViewId, ViewName};
use stoa_shard::{
    Beat, BeatRequest, Caller, GroupDescription, GroupError, Offsets, Shard, compile,
};
use stoa_storage::Unavailable;

use crate::call::Call;
use crate::engine::Engine;
use crate::shard_thread::local::LocalShard;

/// Each group's lag in each topic for which it has offsets, or that it has been assigned.
type Lags = BTreeMap<ViewName, BTreeMap<TableId, i64>>;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct ListGroups(ViewId);

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct ListOffsets;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct DescribeGroup(ViewName);

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct DeleteGroup(ViewName);

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct ResetOffsets(ViewName, Offsets);

impl Call for ListGroups {
    type Answer = Vec<GroupDescription>;

    async fn answer(self, shard: LocalShard) -> Result<Self::Answer, Unavailable> {
        Ok(shard.with(|shard| shard.list_groups(self.0)))
    }
}

impl Call for ListOffsets {
    /// A partition that a member has, and for which the group has committed nothing, counts from its start.
    type Answer = Vec<(ViewName, BTreeMap<TablePartition, Offset>)>;

    async fn answer(self, shard: LocalShard) -> Result<Self::Answer, Unavailable> {
        Ok(shard.with(|shard| {
            let each = shard.state().groups.offsets().map(|(name, offsets)| {
                let group =
                    shard.describe_group(name).ok().zip(shard.catalog().view(name.view).ok());
                let assigned = group.into_iter().flat_map(|(group, view)| group.assigned(view));
                let committed = offsets.iter().map(|(at, committed)| (*at, committed.offset));
                let mut all = BTreeMap::from_iter(assigned.map(|at| (at, Offset(0))));
                all.extend(committed);
                (name.clone(), all)
            });
            each.collect()
        }))
    }
}

impl Call for DescribeGroup {
    type Answer = Result<(GroupDescription, Offsets), GroupError>;

    async fn answer(self, shard: LocalShard) -> Result<Self::Answer, Unavailable> {
        let describe = |shard: &mut Shard| {
            let description = shard.describe_group(&self.0)?;
            Ok((
                description,
                shard
                    .fetch_offsets(&self.0, Caller::OUTSIDER)?
                    .committed
                    .cloned()
                    .unwrap_or_default(),
            ))
        };
        shard.commit(describe).await
    }
}

impl Call for DeleteGroup {
    type Answer = Result<(), GroupError>;
    const IS_REPEATABLE: bool = false;

    async fn answer(self, shard: LocalShard) -> Result<Self::Answer, Unavailable> {
        shard.commit(|shard| shard.delete_group(&self.0)).await
    }
}

impl Call for ResetOffsets {
    type Answer = Result<(), GroupError>;
    const IS_REPEATABLE: bool = false;

    async fn answer(self, shard: LocalShard) -> Result<Self::Answer, Unavailable> {
        shard.commit(|shard| shard.commit_offsets(&self.0, Caller::OUTSIDER, self.1)).await
    }
}

impl Engine {
    pub(crate) fn coordinator_of(&self, group: &ViewName) -> ShardId {
        group.shard(self.shards().len() as u16)
    }

    /// Answers a member of a consumer group, once the answer is durable. A large group's partitions
    /// are assigned on another thread, and its members learn of that with their next heartbeats.
    pub(crate) async fn consumer_heartbeat(
        &self,
        coordinator: &LocalShard,
        group: ViewName,
        request: BeatRequest,
    ) -> Result<Beat, GroupError> {
        let pattern = match request.pattern.clone().filter(|text| !text.is_empty()) {
            Some(text) => self.compute(move || compile(&text).map(drop)).await,
            None => Ok(()),
        };
        let (engine, shard) = (self.clone(), coordinator.clone());
        let beat = move |own: &mut Shard| {
            let mut slow = None;
            let beat = own.quick_consumer_heartbeat(&group, request, pattern, &mut slow);
            if let Some(mut targets) = slow {
                tokio::task::spawn_local(async move {
                    let targets = engine.compute(|| {
                        targets.assign();
                        targets
                    });
                    let targets = targets.await;
                    shard.with(|shard| shard.take_targets(&group, targets));
                });
            }
            beat
        };
        coordinator.commit(beat).await?
    }

    /// In order of name, and without their members.
    pub async fn list_groups(&self, view: ViewId) -> Result<Vec<GroupDescription>, Unavailable> {
        let mut groups: Vec<_> = self
            .call_each(self.shard_ids(), ListGroups(view))
            .await?
            .into_iter()
            .flatten()
            .collect();
        groups.sort_by(|one, other| one.name.cmp(&other.name));
        Ok(groups)
    }

    pub async fn describe_group(
        &self,
        group: ViewName,
    ) -> Result<(GroupDescription, Offsets), GroupError> {
        self.call(self.coordinator_of(&group), DescribeGroup(group)).await?
    }

    pub async fn delete_group(&self, group: ViewName) -> Result<(), GroupError> {
        self.call(self.coordinator_of(&group), DeleteGroup(group)).await?
    }

    /// For a group that has no members.
    pub async fn reset_offsets(&self, group: ViewName, offsets: Offsets) -> Result<(), GroupError> {
        match self.call(self.coordinator_of(&group), ResetOffsets(group, offsets)).await? {
            // Only a group with members refuses an outsider.
            Err(GroupError::UnknownMember) => Err(GroupError::NotEmpty),
            outcome => outcome,
        }
    }

    pub async fn lags(&self) -> Result<Lags, Unavailable> {
        self.lags_on(self.shard_ids().collect()).await
    }

    /// Of the groups that this node coordinates.
    pub async fn own_lags(&self) -> Result<Lags, Unavailable> {
        self.lags_on(self.shard_ids().filter(|shard| self.term_of(*shard).is_some()).collect())
            .await
    }

    async fn lags_on(&self, coordinators: Vec<ShardId>) -> Result<Lags, Unavailable> {
        let groups: Vec<_> =
            self.call_each(coordinators, ListOffsets).await?.into_iter().flatten().collect();
        let (catalog, mut bounds, mut lags) = (self.catalog(), HashMap::default(), Lags::new());
        for (group, offsets) in groups {
            let topics = lags.entry(group).or_default();
            for (at, offset) in offsets {
                let Some(topic) = catalog.table(at.table) else { continue };
                if !bounds.contains_key(&at) {
                    let partitions = self.status(topic).await?.partitions.into_iter();
                    bounds.extend(
                        partitions.map(|(partition, bounds)| (topic.at(partition), bounds)),
                    );
                }
                *topics.entry(at.table).or_default() +=
                    bounds.get(&at).map_or(0, |bounds| bounds.lag(offset));
            }
        }
        Ok(lags)
    }
}
