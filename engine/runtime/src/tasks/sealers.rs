//! Gives a shard's closed segments to as many sealers as its urgency and the idle cores allow.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use stoa_format::{SegmentNumber, TableId};
use stoa_shard::Shard;
use stoa_storage::{JobResult, MaintenanceError, Urgency};

use crate::tasks::jobs::{Jobs, noted};

/// One job seals no more of a segment's tables than these.
const FILES_IN_A_JOB: usize = 1024;
/// How often it looks whether the producers have left room, or another shard's sealers a core.
const LOOK_AGAIN_MS: i64 = 100;
/// Rows also become due because time passes.
const QUIET_MS: i64 = 1000;

/// The origin and the table of a data file that is not sealed.
type UnsealedId = (SegmentNumber, TableId);

pub(super) struct Sealers {
    jobs: Jobs<Vec<(UnsealedId, JobResult<bool>)>>,
    /// The urgency of each running job, under each of its files.
    running: HashMap<UnsealedId, Urgency>,
    job_count: usize,
    /// What could not be sealed, with the error if there was one.
    postponed: HashMap<UnsealedId, Option<MaintenanceError>>,
    /// What has been tried in vain once since then. The cause may have passed, so it gets a second try.
    tried: HashSet<UnsealedId>,
    pauses_producers: bool,
}

impl Sealers {
    pub(super) fn new(jobs: Jobs<Vec<(UnsealedId, JobResult<bool>)>>) -> Sealers {
        let (running, postponed, tried) = Default::default();
        Sealers { jobs, running, job_count: 0, postponed, tried, pauses_producers: false }
    }

    pub(super) fn try_postponed_again(&mut self) {
        self.postponed.clear();
        self.tried.clear();
    }

    /// The same for those of one table that have only had to wait.
    pub(super) fn try_again(&mut self, table: TableId) {
        self.postponed.retain(|(_, own), error| *own != table || error.is_some());
    }

    /// Whether each of `files` has been tried in vain.
    pub(super) fn has_given_up(&self, mut files: impl Iterator<Item = UnsealedId>) -> bool {
        files.all(|file| self.postponed.contains_key(&file))
    }

    pub(super) fn failure_of(&self, table: TableId) -> Option<MaintenanceError> {
        let mut own = self.postponed.iter().filter(|((_, own), _)| *own == table);
        own.find_map(|(_, error)| error.clone())
    }

    /// Takes in the jobs that have ended, and starts more. Somebody waits for the segments up to
    /// `wanted`. Returns how soon to call it again.
    pub(super) fn turn(&mut self, wanted: Option<SegmentNumber>) -> JobResult<i64> {
        while let Some(results) = self.jobs.next_result() {
            self.job_count -= 1;
            for (file, outcome) in results {
                self.running.remove(&file);
                match outcome {
                    Ok(true) => {}
                    Ok(false) | Err(MaintenanceError::Stale) if self.tried.insert(file) => {}
                    outcome => drop(self.postponed.insert(file, outcome.err())),
                }
            }
        }
        let wait_ms = self.start_jobs(wanted);
        let holds = self.running.values().any(|urgency| *urgency == Urgency::Exclusive);
        // A shard that has recovered meanwhile has forgotten it.
        if std::mem::replace(&mut self.pauses_producers, holds) || holds {
            self.jobs.maintainer.shard.run_blocking(move |local| async move {
                local.with(|shard| shard.pause_producers(holds));
                local.wake_all();
            })?;
        }
        wait_ms
    }

    fn start_jobs(&mut self, wanted: Option<SegmentNumber>) -> JobResult<i64> {
        let maintainer = self.jobs.maintainer.clone();
        let mut due = maintainer.due_for_sealing()?;
        due.retain(|file| {
            let id = (file.origin, file.table);
            !self.running.contains_key(&id) && !self.postponed.contains_key(&id)
        });
        if due.is_empty() {
            return Ok(QUIET_MS);
        }
        for file in due.iter_mut().filter(|file| Some(file.origin) <= wanted) {
            file.urgency = file.urgency.max(Urgency::Prompt);
        }
        due.sort_by_key(|file| Reverse(file.urgency));
        let look = |shard: &mut Shard| (shard.is_saturated(), shard.spare_bytes());
        let (is_saturated, spare_bytes) = maintainer.shard.call_blocking(look)?;
        let alike =
            due.chunk_by(|one, next| (one.origin, one.urgency) == (next.origin, next.urgency));
        for job in alike.flat_map(|files| files.chunks(FILES_IN_A_JOB)) {
            let urgency = job[0].urgency;
            if urgency == Urgency::Idle && is_saturated || !self.has_room_for(urgency, spare_bytes)
            {
                return Ok(LOOK_AGAIN_MS);
            }
            let files: Vec<_> = job.iter().map(|file| (file.origin, file.table)).collect();
            self.running.extend(files.iter().map(|file| (*file, urgency)));
            self.job_count += 1;
            let sealer = self.jobs.threads.count_sealer();
            self.jobs.start(urgency, move |maintainer| {
                let outcomes = maintainer.seal_all(&files);
                drop(sealer);
                files.into_iter().zip(outcomes.into_iter().map(noted)).collect()
            });
        }
        Ok(QUIET_MS)
    }

    /// A shard can always have one job of each urgency, and keeps disk space for that. More need a core,
    /// must leave working memory for requests and the caches, and must leave the producers most of their `spare_bytes`.
    fn has_room_for(&self, urgency: Urgency, spare_bytes: u64) -> bool {
        let context = &self.jobs.maintainer.context;
        let (pool, job_bytes) = (&context.store.memory.work, context.memory.segment * 5 / 4);
        let running_bytes = self.job_count * job_bytes;
        // A job that has just started has no permit yet.
        let free_bytes = pool.free_bytes().min(pool.limit_bytes().saturating_sub(running_bytes));
        self.running.values().all(|other| *other < urgency)
            || self.jobs.threads.has_idle_core()
                && free_bytes >= job_bytes + pool.limit_bytes() / 4
                && running_bytes as u64 <= spare_bytes / 4
    }
}
