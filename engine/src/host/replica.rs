//! The thread that keeps a replica up to date.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Duration;

use super::Engine;
use crate::bucket::SealedCache;
use crate::error::StorageError;
use crate::ids::ShardId;
use crate::maintenance::ShardAccess;
use crate::replica::{Copier, CopierAccess};

/// From the start of one round to the start of the next. Each costs a request for every shard that
/// has committed, and one more.
const ROUND_MS: i64 = 750;

impl CopierAccess for Engine {
    fn retired_paths(&self, shard: ShardId) -> Option<Vec<PathBuf>> {
        ShardAccess::call(self.shard(shard), |shard| shard.retired_paths().cloned().collect()).ok()
    }

    fn is_parallel(&self) -> bool {
        true
    }
}

impl Engine {
    /// Makes a last round once `stop` has closed.
    pub(super) fn replicate(
        &self,
        mut copier: Copier,
        cache: Option<Arc<SealedCache>>,
        stop: &Receiver<()>,
    ) {
        let (cuts, clock) = (self.0.cuts.as_ref().expect("there is a replica"), &self.0.clock);
        let (mut is_failing, mut is_last) = (false, false);
        loop {
            let began_ms = clock.steady_ms();
            let outcome = copier.round(cuts, &self.0.stores, self);
            match &outcome {
                Err(error @ (StorageError::Unusable { .. } | StorageError::NewerFormat { .. })) => {
                    cuts.stop();
                    return tracing::error!(%error, "NO REPLICA: copying has stopped for good");
                }
                Err(error) if is_last => {
                    tracing::warn!(%error, "the replica lacks the last commits")
                }
                Err(error) if !is_failing => {
                    tracing::warn!(%error, "the replica is falling behind")
                }
                Ok(()) if is_failing => tracing::info!("the replica has caught up"),
                _ => {}
            }
            if is_last {
                return;
            }
            is_failing = outcome.is_err();
            cache.iter().for_each(|cache| cache.expire(began_ms));
            let left =
                Duration::from_millis((began_ms + ROUND_MS - clock.steady_ms()).max(0) as u64);
            is_last = stop.recv_timeout(left) != Err(RecvTimeoutError::Timeout);
        }
    }
}
