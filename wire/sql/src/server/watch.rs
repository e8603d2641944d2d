//! Keeps all the workers together within the share for queries, and off the log's room on the disk.
//!
//! The kernel bounds each worker alone. This looks at what they really use, tells each how much the others
//! leave it, so that it spills in time, and stops the largest statement if they pass the share all the same.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use stoa_engine::memory::Overdraft;

use crate::error::SqlError;
use crate::messages::ToWorker;
use crate::server::pool::Pool;
use crate::server::running::{Registry, Running};
use crate::server::spill::SpillSpace;
use crate::server::turns::Turns;

/// A core can fill about 20 MB in this time.
pub(super) const BUSY_INTERVAL: Duration = Duration::from_millis(10);
pub(super) const IDLE_INTERVAL: Duration = Duration::from_secs(1);
/// With more statements than cores, one that has run for this long gives way to newer ones.
const LONG_QUERY: Duration = Duration::from_secs(1);

/// Returns whether the next look must come soon.
pub(super) fn look(
    pool: &Pool,
    registry: &Registry,
    spill: &SpillSpace,
    turns: &Turns,
    overdraft: &mut Overdraft,
) -> bool {
    let (all, share_bytes) = (registry.all(), pool.setup.share_bytes);
    let most_bytes = share_bytes + turns.trial_bytes();
    let busy = all.iter().filter_map(|running| {
        let (worker, since) = running.worker()?;
        Some((running, worker.memory_bytes(), worker, since))
    });
    let busy: Vec<_> = busy.collect();
    let busy_bytes: usize = busy.iter().map(|(_, bytes, ..)| bytes).sum();
    // An idle worker may keep its memory only while the busy ones are far from wanting it.
    let idle_bytes = pool.tidy(share_bytes.saturating_sub(2 * busy_bytes));
    overdraft.cover(busy_bytes + idle_bytes);
    for (_, bytes, worker, since) in &busy {
        worker.send(ToWorker::Room(share_bytes.saturating_sub(busy_bytes - bytes)), Bytes::new());
        if busy.len() > pool.setup.threads && since.elapsed() > LONG_QUERY {
            worker.demote();
        }
    }
    if let Some((largest, bytes, ..)) =
        busy.iter().max_by_key(|(_, bytes, ..)| *bytes).filter(|_| busy_bytes > most_bytes)
    {
        let (own, share) = (bytes >> 20, share_bytes >> 20);
        largest.stop(SqlError::OutOfMemory(format!(
            "It had {own} MiB, and all queries together may have {share} MiB"
        )));
    }
    let spilled_bytes = |running: &&Arc<Running>| running.disk_bytes();
    if let Some(largest) =
        all.iter().max_by_key(spilled_bytes).filter(|running| spilled_bytes(running) > 0)
        && let Err(error) = spill.check_log_has_room(0)
    {
        largest.stop(error);
    }
    !all.is_empty() || busy_bytes + idle_bytes > share_bytes / 2
}
