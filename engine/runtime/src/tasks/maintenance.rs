//! The thread that decides which maintenance a shard needs next, and how urgently.

use std::collections::HashSet;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use stoa_format::{SegmentNumber, TableId};
use stoa_io::HOUR_MS;
use stoa_storage::{Effort, Maintainer, MaintenanceError, Scrubber, Unavailable};
use tokio::sync::oneshot;

use crate::call::Call;
use crate::engine::Engine;
use crate::shard_thread::handle::ShardHandle;
use crate::shard_thread::local::LocalShard;
use crate::shard_thread::signals::MaintenanceRequest;

/// This often, files are rewritten however few of their rows are gone.
const THOROUGH_EVERY_MS: i64 = 6 * HOUR_MS;
/// Segments that close this soon after one another are a burst, which needs all of the disk.
const BURST_MS: i64 = 1500;
/// Sealing waits for a burst to end while no more closed segments wait than these, and gains one
/// step of priority for each beyond them.
const CALM_BACKLOG: usize = 64;
/// Other work is looked for after sealing this many of a segment's tables.
const FILES_IN_A_TURN: usize = 1024;
const LOWEST_PRIORITY: i32 = 19;
/// For work that somebody waits for. On a busy core, the lowest gets a seventieth of the time.
const REQUESTED_PRIORITY: i32 = 10;

pub(crate) struct Background {
    maintainer: Maintainer<ShardHandle>,
    scrubber: Scrubber,
    passed_ms: i64,
    thorough_ms: Option<i64>,
    /// The newest closed segment, and when it was first seen.
    newest: (SegmentNumber, i64),
    /// What could not be sealed. It is tried again after the next pass.
    postponed: HashSet<(SegmentNumber, TableId)>,
}

/// A thread cannot win priority back, so each job gets a thread of its own.
fn at_priority<T: Send>(nice: i32, job: impl FnOnce() -> T + Send) -> Option<T> {
    std::thread::scope(|scope| {
        let thread =
            std::thread::Builder::new().name("stoa-maintain".into()).spawn_scoped(scope, || {
                // Where this is refused, the job runs at the usual priority.
                let _ = rustix::process::setpriority_process(Some(rustix::thread::gettid()), nice);
                job()
            });
        Some(thread.ok()?.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })
}

/// Logs a failure, unless it only means that the table or the shard has moved on.
fn noted<T>(outcome: Result<T, MaintenanceError>) -> Option<T> {
    if let Err(error @ (MaintenanceError::Storage(_) | MaintenanceError::Refused(_))) = &outcome {
        tracing::error!(%error, "maintenance failed, and will be tried again");
    }
    outcome.ok()
}

impl Background {
    pub(crate) fn run(maintainer: Maintainer<ShardHandle>, requests: Receiver<MaintenanceRequest>) {
        let clock = maintainer.context.clock.clone();
        let mut background = Background {
            maintainer,
            scrubber: Scrubber::default(),
            passed_ms: clock.steady_ms(),
            thorough_ms: None,
            newest: Default::default(),
            postponed: HashSet::new(),
        };
        while let Ok(interval_ms) = background
            .maintainer
            .shard
            .call_blocking(|shard| shard.catalog().maintenance_interval_ms())
        {
            if clock.steady_ms() - background.passed_ms >= interval_ms {
                at_priority(LOWEST_PRIORITY, || background.pass(clock.steady_ms()));
                background.passed_ms = clock.steady_ms();
            }
            let (sealing_ms, backfilling) =
                (background.seal_oldest(clock.steady_ms()), background.backfill());
            let wait_ms = if backfilling {
                0
            } else {
                sealing_ms.min(background.passed_ms + interval_ms - clock.steady_ms())
            };
            match requests.recv_timeout(Duration::from_millis(wait_ms.max(0) as u64)) {
                Ok(MaintenanceRequest::Now(table, reply)) => {
                    let outcome = at_priority(REQUESTED_PRIORITY, || {
                        background.maintainer.maintain_now(table)
                    });
                    let _ = reply.send(outcome.unwrap_or(Err(MaintenanceError::Refused(
                        "no thread could be started".into(),
                    ))));
                }
                Ok(MaintenanceRequest::Wake) | Err(RecvTimeoutError::Timeout) => {}
                Ok(MaintenanceRequest::Stop) | Err(RecvTimeoutError::Disconnected) => return,
            }
        }
    }

    fn pass(&mut self, now_ms: i64) {
        let thorough = self.thorough_ms.is_none_or(|last_ms| now_ms - last_ms >= THOROUGH_EVERY_MS);
        self.thorough_ms = if thorough { Some(now_ms) } else { self.thorough_ms };
        let tables = self
            .maintainer
            .shard
            .call_blocking(|shard| shard.state().tables.keys().copied().collect::<Vec<_>>());
        for table in tables.unwrap_or_default() {
            noted(
                self.maintainer
                    .tidy(table, if thorough { Effort::Thorough } else { Effort::Routine }),
            );
        }
        noted(self.scrubber.take_turn(&self.maintainer));
        self.postponed.clear();
    }

    /// Returns how long to wait before looking again.
    fn seal_oldest(&mut self, now_ms: i64) -> i64 {
        let mut waiting = self.maintainer.due_for_sealing().unwrap_or_default();
        waiting.retain(|rows| !self.postponed.contains(rows));
        let mut segments = waiting.chunk_by(|one, next| one.0 == next.0);
        let (Some(oldest), Some(&(newest, _))) = (segments.next(), waiting.last()) else {
            return i64::MAX;
        };
        if newest > self.newest.0 {
            self.newest = (newest, now_ms);
        }
        let (backlog, store) = (segments.count(), &self.maintainer.context.store);
        let has_room = store
            .disk
            .space(&store.directory)
            .is_ok_and(|space| space.free_bytes > space.total_bytes / 8);
        if now_ms - self.newest.1 < BURST_MS && backlog < CALM_BACKLOG && has_room {
            return self.newest.1 + BURST_MS - now_ms;
        }
        let urgency = backlog.saturating_sub(CALM_BACKLOG).min(LOWEST_PRIORITY as usize) as i32;
        let sealed = at_priority(LOWEST_PRIORITY - urgency, || {
            let turn = &oldest[..oldest.len().min(FILES_IN_A_TURN)];
            for (file, sealed) in turn.iter().zip(self.maintainer.seal_all(turn)) {
                if noted(sealed) != Some(true) {
                    self.postponed.insert(*file);
                }
            }
        });
        if sealed.is_some() { 0 } else { BURST_MS }
    }

    /// Returns whether there may be more to expand.
    fn backfill(&self) -> bool {
        let topics = self.maintainer.shard.call_blocking(|shard| {
            let expanded =
                shard.state().tables.iter().filter(|(_, table)| table.expansion.is_some());
            let behind = expanded.filter(|(_, table)| {
                table.partitions.values().any(|partition| !partition.backfill.is_empty())
            });
            behind.map(|(id, _)| *id).collect::<Vec<_>>()
        });
        let advanced = |topic: &TableId| {
            at_priority(LOWEST_PRIORITY, || noted(self.maintainer.backfill(*topic)))
                == Some(Some(true))
        };
        topics.unwrap_or_default().into_iter().filter(advanced).count() > 0
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Maintain(TableId);

impl Call for Maintain {
    type Answer = Result<(), MaintenanceError>;
    const TIME_LIMIT: Duration = Duration::from_millis(6 * HOUR_MS as u64);

    async fn answer(self, shard: LocalShard) -> Result<Self::Answer, Unavailable> {
        let ((reply, outcome), shard) = (oneshot::channel(), shard.signals());
        if shard.maintenance.try_send(MaintenanceRequest::Now(self.0, reply)).is_err() {
            return Ok(Err(MaintenanceError::Refused(
                "too much maintenance is waiting; try again".into(),
            )));
        }
        outcome.await.map_err(|_| Unavailable(shard.id))
    }
}

impl Engine {
    /// Seals all that the table has acknowledged so far, expires and compacts it, and waits for that.
    pub async fn maintain(&self, table: TableId) -> Result<(), MaintenanceError> {
        self.call_each(self.shard_ids(), Maintain(table)).await?.into_iter().collect()
    }
}
