//! What a mirror needs of the shards. Its source is no concern of the engine's.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use futures::future::try_join_all;
use serde::{Deserialize, Serialize};
use stoa_catalog::Table;
use stoa_format::{
    BatchError, Nonce, Offset, PartitionId, ShardId, TableId, TablePartition, ViewName,
};
use stoa_shard::{
    Acting, AppendError, Copied, GroupError, MirrorPosition, Offered, Offsets, PartitionError,
    Shard,
};
use stoa_storage::{MaintenanceError, Unavailable};

use crate::call::Call;
use crate::engine::Engine;
use crate::shard_thread::local::LocalShard;

/// Its owner runs the mirrors.
const RUNNING_SHARD: ShardId = ShardId(0);
/// Of groups, so that no call holds a shard for long.
const OFFSETS_IN_A_CALL: usize = 10_000;

/// What one fetch has brought of a partition.
#[derive(Clone, Serialize, Deserialize)]
pub struct PartitionCopy {
    pub batches: Vec<(Copied, Bytes)>,
    /// Where the partition is once they are stored.
    pub position: MirrorPosition,
}

/// Why some copies were not stored. The positions say which were.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum CopyError {
    /// Reading them again is all that it takes.
    Again,
    Refused(TablePartition, String),
    Unavailable(Unavailable),
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct StoreCopies(Vec<PartitionCopy>);

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct MirrorPositions(Vec<TableId>);

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct MirrorOffsets(Vec<(ViewName, Offsets)>);

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct LimitMirroredOffsets(BTreeMap<TablePartition, Offset>);

/// Leaves a mirror's report with the shard, or with `None` asks for it.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct MirrorReport(Nonce, Option<Bytes>);

impl Call for StoreCopies {
    type Answer = Result<(), CopyError>;

    async fn answer(self, shard: LocalShard) -> Result<Self::Answer, Unavailable> {
        let (mut offered, mut ends) = (Vec::new(), Vec::new());
        for PartitionCopy { batches, position } in self.0 {
            offered.extend(
                batches
                    .into_iter()
                    .map(|(copied, batch)| Offered::copy(position.at, batch, copied)),
            );
            ends.push((offered.len(), position));
        }
        let (outcomes, ticket) = shard.produce(offered, Acting::UntilRefused).await;
        let stored = outcomes.iter().take_while(|outcome| outcome.is_ok()).count();
        let whole = Vec::from_iter(
            ends.iter().take_while(|(end, _)| *end <= stored).map(|(_, position)| *position),
        );
        // A position says that the events before it are here, which after a recovery they may not be.
        let follow = |shard: &mut Shard| {
            let is_sound = !matches!(shard.outcome(ticket), Some(Err(_))) && shard.is_served();
            is_sound.then(|| shard.follow_source(&whole)).ok_or(Unavailable(shard.id()))
        };
        shard.commit(follow).await??;
        if shard.with(|shard| {
            whole.iter().any(|position| shard.mirror_position(position.at).start < position.start)
        }) {
            shard.commit(follow).await??;
        }
        Ok(match outcomes.into_iter().nth(stored) {
            None | Some(Ok(_)) => Ok(()),
            Some(Err(AppendError::Unavailable(error))) => return Err(error),
            Some(Err(
                AppendError::StaleCopy
                | AppendError::Partition(PartitionError::Unknown | PartitionError::NotLeader),
            )) => Err(CopyError::Again),
            Some(Err(AppendError::Batch(BatchError::ExpandsTooFar { .. }))) if stored > 0 => {
                Err(CopyError::Again)
            }
            Some(Err(error)) => Err(CopyError::Refused(ends[whole.len()].1.at, error.to_string())),
        })
    }
}

impl Call for MirrorPositions {
    type Answer = Vec<MirrorPosition>;

    async fn answer(self, shard: LocalShard) -> Result<Self::Answer, Unavailable> {
        let list = |shard: &mut Shard| {
            let topics = self.0.iter().filter_map(|id| shard.catalog().table(*id));
            let all = topics.flat_map(|topic| {
                topic.partitions_on(shard.id()).map(|partition| topic.at(partition))
            });
            all.map(|at| shard.mirror_position(at)).collect()
        };
        shard.commit(list).await
    }
}

impl Call for MirrorOffsets {
    type Answer = Vec<(ViewName, Result<bool, GroupError>)>;

    async fn answer(self, shard: LocalShard) -> Result<Self::Answer, Unavailable> {
        let each = |shard: &mut Shard| {
            self.0
                .into_iter()
                .map(|(group, offsets)| (group.clone(), shard.mirror_offsets(&group, offsets)))
                .collect()
        };
        shard.commit(each).await
    }
}

impl Call for LimitMirroredOffsets {
    type Answer = ();

    async fn answer(self, shard: LocalShard) -> Result<(), Unavailable> {
        shard.commit(|shard| shard.limit_mirrored_offsets(&self.0)).await
    }
}

impl Call for MirrorReport {
    type Answer = Option<Bytes>;

    async fn answer(self, shard: LocalShard) -> Result<Self::Answer, Unavailable> {
        let (reports, catalog) = (
            &mut *shard.0.mirror_reports.borrow_mut(),
            shard.with(|shard| shard.catalog().clone()),
        );
        let Some(report) = self.1 else { return Ok(reports.get(&self.0).cloned()) };
        reports.insert(self.0, report);
        reports.retain(|id, _| {
            catalog.views().flat_map(|view| view.mirrors()).any(|mirror| mirror.id == *id)
        });
        Ok(None)
    }
}

/// These check no rights.
#[doc(hidden)]
impl Engine {
    /// In a cluster, one node does at a time. For a moment two may, which does no harm.
    pub fn runs_mirrors(&self) -> bool {
        self.term_of(RUNNING_SHARD).is_some()
    }

    /// Returns once they are durable. Each partition takes its batches in order, and none twice.
    pub async fn store_copies(&self, copies: Vec<PartitionCopy>) -> Result<(), CopyError> {
        let (catalog, mut shards) = (self.catalog(), BTreeMap::<_, Vec<_>>::new());
        for copy in copies {
            let at = copy.position.at;
            let shard = catalog.table(at.table).and_then(|topic| topic.shard_of(at.partition));
            shards.entry(shard.ok_or(CopyError::Again)?).or_default().push(copy);
        }
        let storing = Vec::from_iter(
            shards.into_iter().map(|(shard, own)| self.call(shard, StoreCopies(own))),
        );
        try_join_all(storing).await.map_err(CopyError::Unavailable)?.into_iter().collect()
    }

    /// The durable position of each partition of these topics.
    pub async fn mirror_positions(
        &self,
        topics: Vec<TableId>,
    ) -> Result<BTreeMap<TablePartition, MirrorPosition>, Unavailable> {
        let all = self.call_each(self.shard_ids(), MirrorPositions(topics)).await?;
        Ok(all.into_iter().flatten().map(|position| (position.at, position)).collect())
    }

    /// Returns for each group whether it took them all.
    pub async fn mirror_offsets(
        &self,
        groups: Vec<(ViewName, Offsets)>,
    ) -> Result<Vec<(ViewName, Result<bool, GroupError>)>, Unavailable> {
        let (mut outcomes, mut shards) = (Vec::new(), BTreeMap::<_, (usize, Vec<_>)>::new());
        for (group, offsets) in groups {
            let shard = self.coordinator_of(&group);
            let (count, own) = shards.entry(shard).or_default();
            *count += offsets.len();
            own.push((group, offsets));
            if *count >= OFFSETS_IN_A_CALL {
                *count = 0;
                outcomes.extend(self.call(shard, MirrorOffsets(std::mem::take(own))).await?);
            }
        }
        for (shard, (_, own)) in shards {
            outcomes.extend(self.call(shard, MirrorOffsets(own)).await?);
        }
        Ok(outcomes)
    }

    pub async fn limit_mirrored_offsets(
        &self,
        ends: BTreeMap<TablePartition, Offset>,
    ) -> Result<(), Unavailable> {
        self.call_each(self.shard_ids(), LimitMirroredOffsets(ends)).await.map(drop)
    }

    /// A partition from which retention would remove an event now, and the setting that would.
    pub async fn find_expiring(
        &self,
        topic: &Arc<Table>,
    ) -> Result<Option<(PartitionId, &'static str)>, MaintenanceError> {
        let from = topic.partitions().map(|(partition, _)| (partition, Offset(0))).collect();
        let (readers, now_ms) =
            (self.readers(topic, from, true, usize::MAX).await?, self.0.clock.wall_ms());
        let search = move || {
            let found = readers.iter().map(|reader| {
                Ok(reader.expiring_setting(now_ms)?.map(|setting| (reader.partition(), setting)))
            });
            found.filter_map(Result::transpose).next().transpose()
        };
        self.offload(search).await
    }

    /// Keeps it in memory, where every node can ask for it.
    pub async fn leave_mirror_report(
        &self,
        mirror: Nonce,
        report: Bytes,
    ) -> Result<(), Unavailable> {
        self.call(RUNNING_SHARD, MirrorReport(mirror, Some(report))).await.map(drop)
    }

    pub async fn mirror_report(&self, mirror: Nonce) -> Result<Option<Bytes>, Unavailable> {
        self.call(RUNNING_SHARD, MirrorReport(mirror, None)).await
    }
}
