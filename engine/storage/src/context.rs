//! What a shard and its maintenance are given, and keep through recoveries.

use std::sync::Arc;

use stoa_catalog::GroupCounts;
use stoa_io::{Clock, MemoryPlan};

use crate::follower::Follower;
use crate::store::Store;

/// What a shard is given, and keeps through recoveries.
#[derive(Clone, Debug)]
pub struct ShardContext {
    pub store: Arc<Store>,
    pub clock: Arc<dyn Clock>,
    pub memory: MemoryPlan,
    pub group_counts: Arc<GroupCounts>,
    /// The most that the replay window keeps on the disk.
    pub replay_bytes: u64,
    /// The replica, if there is one.
    pub follower: Option<Arc<dyn Follower>>,
}

impl ShardContext {
    /// For a shard that shares nothing with others.
    pub fn alone(store: Arc<Store>, clock: Arc<dyn Clock>, memory: MemoryPlan) -> ShardContext {
        ShardContext {
            store,
            clock,
            memory,
            group_counts: Arc::default(),
            replay_bytes: 0,
            follower: None,
        }
    }
}
