//! What a coordinator may know of its shard during one call. It can change none of it.

use std::collections::BTreeMap;

use stoa_catalog::Catalog;
use stoa_format::{Epoch, ProducerId, ShardId, ViewName};
use stoa_storage::{ShardContext, Unavailable};

use crate::enlistment::Enlistment;

pub(crate) struct ShardStatus<'a> {
    pub(crate) id: ShardId,
    pub(crate) epoch: Epoch,
    pub(crate) catalog: &'a Catalog,
    pub(crate) context: &'a ShardContext,
    pub(crate) is_served: bool,
    pub(crate) availability: Result<(), Unavailable>,
    pub(crate) enlisted: &'a BTreeMap<ProducerId, Enlistment>,
}

impl ShardStatus<'_> {
    /// Whether a group or a transactional ID is this shard's to coordinate, here and now.
    pub(crate) fn coordinates(&self, name: &ViewName) -> bool {
        name.shard(self.catalog.shards) == self.id && self.is_served
    }

    pub(crate) fn wall_ms(&self) -> i64 {
        self.context.clock.wall_ms()
    }

    pub(crate) fn steady_ms(&self) -> i64 {
        self.context.clock.steady_ms()
    }
}
