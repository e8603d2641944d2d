//! The thread that keeps a replica up to date.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Duration;

use stoa_format::ShardId;
use stoa_io::StorageError;
use stoa_remote::{Copier, CopierAccess, SealedCache};

use crate::engine::Engine;

/// From the start of one round to the start of the next. Each costs a request for every shard that
/// has committed, and one more.
const ROUND_MS: i64 = 750;
/// A server that is stopping begins no further round after this long.
const LAST_COPY_MS: i64 = 10_000;

impl CopierAccess for Engine {
    fn retired_paths(&self, shard: ShardId) -> Option<Vec<PathBuf>> {
        self.shard(shard).call_blocking(|shard| shard.retired_paths().collect()).ok()
    }

    fn is_parallel(&self) -> bool {
        true
    }
}

impl Engine {
    /// Once `stop` has closed, it catches up for a last time.
    pub(crate) fn replicate(
        &self,
        mut copier: Copier,
        cache: Option<Arc<SealedCache>>,
        stop: &Receiver<()>,
    ) {
        let (cuts, clock) = (self.0.cuts.as_ref().expect("there is a replica"), &self.0.clock);
        let (mut is_failing, mut stopped_ms) = (false, None);
        loop {
            let began_ms = clock.steady_ms();
            let outcome = copier.round(cuts, &self.0.stores, self);
            match (&outcome, stopped_ms) {
                (
                    Err(error @ (StorageError::Unusable { .. } | StorageError::NewerFormat { .. })),
                    _,
                ) => {
                    cuts.stop();
                    tracing::error!(%error, "NO REPLICA: copying has stopped for good");
                    let round = Duration::from_millis(ROUND_MS as u64);
                    while stopped_ms.is_none()
                        && let Some(cache) = &cache
                        && stop.recv_timeout(round) == Err(RecvTimeoutError::Timeout)
                    {
                        cache.expire(clock.steady_ms());
                    }
                    return;
                }
                (Ok(true), Some(_)) => return,
                (Ok(false), Some(stopped_ms)) if began_ms - stopped_ms < LAST_COPY_MS => {}
                (outcome, Some(_)) => {
                    let error = outcome.as_ref().err().map(ToString::to_string);
                    return tracing::warn!(error, "the replica lacks the last commits");
                }
                (Err(error), None) if !is_failing => {
                    tracing::warn!(%error, "the replica is falling behind")
                }
                (Ok(_), None) if is_failing => tracing::info!("the replica is catching up"),
                _ => {}
            }
            is_failing = outcome.is_err();
            cache.iter().for_each(|cache| cache.expire(began_ms));
            let left =
                Duration::from_millis((began_ms + ROUND_MS - clock.steady_ms()).max(0) as u64);
            if stop.recv_timeout(left) != Err(RecvTimeoutError::Timeout) {
                stopped_ms.get_or_insert(clock.steady_ms());
            }
        }
    }
}
