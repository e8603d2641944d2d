//! The threads that all shards' background jobs share. A thread cannot win priority back, so each
//! priority has its own. They are started when they are first needed, and then last.

use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use rustix::thread::{CpuSet, gettid, sched_setaffinity};
use stoa_storage::Urgency;
use tokio::runtime::{Builder, Runtime};

/// The kernel gives a thread with the first of these a seventieth of a busy core, and with the second a tenth.
const NICENESS: [i32; 3] = [19, 10, 0];
/// One in each lane, and a sealer of each urgency.
const JOBS_OF_A_SHARD: usize = 6 + 4;

pub(crate) struct JobThreads {
    pools: Vec<Runtime>,
    /// One more than the cores, so that they stay busy while one waits for the disk.
    most_sealers: usize,
    sealers: Arc<AtomicUsize>,
}

/// Counts as a running sealer while it lives.
pub(super) struct Sealer(Arc<AtomicUsize>);

impl Drop for Sealer {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}

impl JobThreads {
    pub(crate) fn new(cores: usize, shards: usize, allowed: CpuSet) -> io::Result<JobThreads> {
        let pool = |niceness| {
            Builder::new_current_thread()
                .thread_name("stoa-maintain")
                // As many as can have a job, so that none waits behind another.
                .max_blocking_threads(cores + 1 + shards * JOBS_OF_A_SHARD)
                .thread_keep_alive(Duration::from_secs(3600))
                .on_thread_start(move || {
                    // Where these are refused, jobs run as the thread that started them does.
                    let _ = sched_setaffinity(None, &allowed);
                    let _ = rustix::process::setpriority_process(Some(gettid()), niceness);
                })
                .build()
        };
        Ok(JobThreads {
            pools: NICENESS.into_iter().map(pool).collect::<io::Result<_>>()?,
            most_sealers: cores + 1,
            sealers: Arc::default(),
        })
    }

    pub(super) fn spawn(&self, urgency: Urgency, job: impl FnOnce() + Send + 'static) {
        self.pools[(urgency as usize).min(NICENESS.len() - 1)].spawn_blocking(job);
    }

    pub(super) fn has_idle_core(&self) -> bool {
        self.sealers.load(Relaxed) < self.most_sealers
    }

    pub(super) fn count_sealer(&self) -> Sealer {
        self.sealers.fetch_add(1, Relaxed);
        Sealer(self.sealers.clone())
    }
}
