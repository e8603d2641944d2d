//! What the engine wants of a shard that may be on another node.

use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use stoa_storage::Unavailable;

use crate::shard_thread::local::LocalShard;

/// Longer than a shard takes to move from a node that has died.
pub(crate) const PATIENCE: Duration = Duration::from_secs(15);

pub(crate) trait Call: Clone + Send + 'static {
    type Answer: Serialize + DeserializeOwned + Send + 'static;
    /// Whether it can be made again after an unknown outcome.
    const IS_REPEATABLE: bool = true;
    /// How long another node may take over it.
    const TIME_LIMIT: Duration = PATIENCE;

    /// Runs on the shard's thread.
    async fn answer(self, shard: LocalShard) -> Result<Self::Answer, Unavailable>;
}

#[derive(Serialize, Deserialize)]
pub(crate) enum CallOutcome<T> {
    Answered(T),
    /// Nothing was done.
    NotServed,
    Unknown,
}
