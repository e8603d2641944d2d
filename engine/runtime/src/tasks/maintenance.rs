//! The thread that decides which maintenance a shard needs next. It does none of it itself.
//!
//! No kind of job waits behind another. Sealing runs on as many threads as there are idle cores. Each
//! other kind has a *lane*, in which one job runs at a time. Only one lane at a time rewrites a table's
//! files, and retention may drop some of them meanwhile.

use std::collections::VecDeque;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Duration;

use stoa_catalog::Table;
use stoa_format::{SegmentNumber, TableId};
use stoa_io::{HOUR_MS, SECOND_MS};
use stoa_shard::Shard;
use stoa_storage::{Effort, JobResult, MaintenanceError, Scrubber, Urgency};
use tokio::sync::oneshot;

use crate::operations::expansions::JobEngine;
use crate::shard_thread::signals::MaintenanceRequest;
use crate::tasks::job_threads::JobThreads;
use crate::tasks::jobs::{Jobs, ShardMaintainer, noted};
use crate::tasks::sealers::Sealers;

/// This often, files are rewritten however few of their rows are gone.
const THOROUGH_EVERY_MS: i64 = 6 * HOUR_MS;
/// Retention rests for this many times as long as it took, so that rolls cannot keep it running.
const REST: i64 = 9;
/// So does resolving, which reads a hash of each row however short the tail is. Its rest is also no shorter than it
/// took, and within these bounds.
const RESOLUTION_REST_MS: RangeInclusive<i64> = 250..=10 * SECOND_MS;
const MAX_REST_MS: i64 = 2 * SECOND_MS;
/// A turn of the scheduler looks at every table, so a pass over very many takes few turns.
const JOBS_IN_A_PASS: usize = 16;
/// More are refused.
const MAX_REQUESTS: usize = 64;
/// A requested job that retention has overtaken begins again, this many times.
const RETRIES: usize = 3;

fn rest_after(took_ms: i64) -> i64 {
    (REST * took_ms).min(MAX_REST_MS)
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Lane {
    Retention,
    Compaction,
    /// Merging, rewriting files of which much has expired, and the scrub.
    Rewriting,
    Backfill,
    /// Resolving keyed tables, and storing deletion vectors.
    Resolution,
    Request,
}

/// What a lane's job hands back.
enum Ended {
    Job(Lane),
    Scrub(Scrubber),
    /// The lane should take no other job for so long.
    Resting(Lane, i64),
}

/// Somebody waits until the segments up to `through` are sealed, and the table has been purged.
struct Request {
    table: TableId,
    through: SegmentNumber,
    reply: oneshot::Sender<JobResult>,
}

/// What the latest pass has yet to start.
#[derive(Default)]
struct Pass {
    began_ms: i64,
    expires: bool,
    to_compact: VecDeque<(TableId, Effort)>,
    to_rewrite: VecDeque<(TableId, Effort)>,
    tables_in_a_job: usize,
    scrubs: bool,
    resolves: Option<Effort>,
}

pub(crate) struct Scheduler {
    maintainer: Arc<ShardMaintainer>,
    engine: JobEngine,
    sealers: Sealers,
    jobs: Jobs<Ended>,
    /// The lanes that are busy, each with the tables whose files it rewrites.
    busy: Vec<(Lane, Vec<TableId>)>,
    /// The lanes that rest, each with until when.
    resting: Vec<(Lane, i64)>,
    pass: Pass,
    thorough_ms: Option<i64>,
    /// It is away while it works.
    scrubber: Option<Scrubber>,
    requests: VecDeque<Request>,
    /// The newest segment when retention last ran.
    expired_at: SegmentNumber,
}

impl Scheduler {
    pub(crate) fn run(
        mut maintainer: ShardMaintainer,
        engine: JobEngine,
        threads: Arc<JobThreads>,
        requests: &Receiver<MaintenanceRequest>,
    ) {
        maintainer.other_shards = Some(Box::new(engine.clone()));
        let maintainer = Arc::new(maintainer);
        let mut scheduler = Scheduler {
            sealers: Sealers::new(Jobs::new(&maintainer, &threads)),
            jobs: Jobs::new(&maintainer, &threads),
            busy: Vec::new(),
            resting: Vec::new(),
            pass: Pass { began_ms: maintainer.context.clock.steady_ms(), ..Pass::default() },
            thorough_ms: None,
            scrubber: Some(Scrubber::default()),
            requests: VecDeque::new(),
            expired_at: SegmentNumber::default(),
            maintainer,
            engine,
        };
        // It fails only once the shard's thread is gone.
        while let Ok(wait_ms) = scheduler.turn() {
            let first = requests.recv_timeout(Duration::from_millis(wait_ms.max(0) as u64));
            if matches!(first, Err(RecvTimeoutError::Disconnected)) {
                return;
            }
            for request in first.into_iter().chain(requests.try_iter()) {
                match request {
                    MaintenanceRequest::Now(table, reply) => scheduler.accept(table, reply),
                    MaintenanceRequest::Seal(table) => scheduler.sealers.try_again(table),
                    MaintenanceRequest::Convert(table) => scheduler.convert(table),
                    MaintenanceRequest::Wake => {}
                    MaintenanceRequest::Stop => return,
                }
            }
        }
    }

    fn now_ms(&self) -> i64 {
        self.maintainer.context.clock.steady_ms()
    }

    /// Returns how soon to call it again, if nothing happens.
    fn turn(&mut self) -> JobResult<i64> {
        let look = |shard: &mut Shard| {
            (shard.catalog().maintenance_interval_ms(), shard.durable_segment())
        };
        let (interval_ms, segment) = self.maintainer.shard.call_blocking(look)?;
        if self.now_ms() - self.pass.began_ms >= interval_ms {
            self.begin_pass()?;
        }
        self.take_results();
        self.start_retention(segment)?;
        let sealing_ms = self.sealers.turn(self.requests.back().map(|request| request.through))?;
        self.answer_request()?;
        self.start_scrub();
        self.start_rewrites(Lane::Compaction, |pass| &mut pass.to_compact);
        self.start_rewrites(Lane::Rewriting, |pass| &mut pass.to_rewrite);
        self.start_backfill()?;
        self.start_resolution()?;
        let next_ms = (self.resting.iter().filter(|(lane, _)| *lane != Lane::Retention))
            .map(|(_, until_ms)| *until_ms)
            .fold(self.pass.began_ms + interval_ms, i64::min);
        Ok(sealing_ms.min(next_ms - self.now_ms()))
    }

    /// Those with rows on this shard.
    fn tables(&self) -> JobResult<Vec<Arc<Table>>> {
        Ok(self.maintainer.shard.call_blocking(|shard| {
            shard
                .state()
                .tables
                .keys()
                .filter_map(|id| shard.catalog().table(*id))
                .cloned()
                .collect()
        })?)
    }

    /// A lane that is still busy with the last pass goes on with that.
    fn begin_pass(&mut self) -> JobResult {
        let (tables, now_ms, pass) = (self.tables()?, self.now_ms(), &mut self.pass);
        let is_thorough = pass.to_compact.is_empty()
            && pass.to_rewrite.is_empty()
            && self.thorough_ms.is_none_or(|last_ms| now_ms - last_ms >= THOROUGH_EVERY_MS);
        self.thorough_ms = if is_thorough { Some(now_ms) } else { self.thorough_ms };
        let effort = if is_thorough { Effort::Thorough } else { Effort::Routine };
        for (waiting, is_compacted) in [(&mut pass.to_compact, true), (&mut pass.to_rewrite, false)]
        {
            if waiting.is_empty() {
                let own = tables.iter().filter(|table| table.settings.compact == is_compacted);
                waiting.extend(own.map(|table| (table.id, effort)));
            }
        }
        pass.tables_in_a_job = tables.len().div_ceil(JOBS_IN_A_PASS);
        (pass.began_ms, pass.expires, pass.scrubs) = (now_ms, true, true);
        pass.resolves =
            pass.resolves.filter(|waiting| *waiting == Effort::Thorough).or(Some(effort));
        // A request waits until all its files are sealed or postponed.
        if self.requests.is_empty() {
            self.sealers.try_postponed_again();
        }
        Ok(())
    }

    fn take_results(&mut self) {
        let now_ms = self.now_ms();
        while let Some(ended) = self.jobs.next_result() {
            let lane = match ended {
                Ended::Job(lane) => lane,
                Ended::Scrub(scrubber) => {
                    self.scrubber = Some(scrubber);
                    Lane::Rewriting
                }
                Ended::Resting(lane, rest_ms) => {
                    self.resting.push((lane, now_ms + rest_ms));
                    lane
                }
            };
            self.busy.retain(|(own, _)| *own != lane);
        }
        self.resting.retain(|(_, until_ms)| now_ms < *until_ms);
    }

    fn is_free(&self, lane: Lane) -> bool {
        self.busy.iter().all(|(other, _)| *other != lane)
            && self.resting.iter().all(|(other, _)| *other != lane)
    }

    fn is_being_rewritten(&self, table: TableId) -> bool {
        self.busy.iter().any(|(_, tables)| tables.contains(&table))
    }

    fn start(
        &mut self,
        lane: Lane,
        rewritten: Vec<TableId>,
        job: impl FnOnce(&ShardMaintainer) -> Ended + Send + 'static,
    ) {
        let urgency = match lane {
            // It takes little, and gives the disk its room back.
            Lane::Retention => Urgency::First,
            // Each query pays for what is unresolved, so busy queries must not starve that.
            Lane::Request | Lane::Resolution => Urgency::Prompt,
            Lane::Compaction | Lane::Rewriting | Lane::Backfill => Urgency::Idle,
        };
        self.busy.push((lane, rewritten));
        self.jobs.start(urgency, job);
    }

    /// For every table in each pass. For those with a size after each roll too, which a minute of
    /// overload could otherwise take far past it.
    fn start_retention(&mut self, newest: SegmentNumber) -> JobResult {
        if !self.is_free(Lane::Retention) || !self.pass.expires && newest == self.expired_at {
            return Ok(());
        }
        let (mut tables, is_for_all) = (self.tables()?, std::mem::take(&mut self.pass.expires));
        tables.retain(|table| is_for_all || table.settings.retention_bytes.is_some());
        self.expired_at = newest;
        if !tables.is_empty() {
            self.start(Lane::Retention, Vec::new(), move |maintainer| {
                let began_ms = maintainer.context.clock.steady_ms();
                tables.iter().for_each(|table| drop(noted(maintainer.expire(table.id))));
                let took_ms = maintainer.context.clock.steady_ms() - began_ms;
                Ended::Resting(Lane::Retention, rest_after(took_ms))
            });
        }
        Ok(())
    }

    fn accept(&mut self, table: TableId, reply: oneshot::Sender<JobResult>) {
        let closed = match self.requests.len() {
            MAX_REQUESTS.. => Err(MaintenanceError::busy()),
            _ => self.maintainer.close_segment(),
        };
        match closed {
            Ok(through) => {
                self.sealers.try_postponed_again();
                self.requests.push_back(Request { table, through, reply });
            }
            Err(error) => drop(reply.send(Err(error))),
        }
    }

    fn answer_request(&mut self) -> JobResult {
        if self.requests.is_empty() || !self.is_free(Lane::Request) {
            return Ok(());
        }
        // Other tables are sealed too, because a segment leaves the disk only when all have left it.
        let unsealed = self.maintainer.unsealed()?;
        let is_ready = |request: &Request| {
            let own = unsealed.iter().copied().filter(|(origin, _)| *origin <= request.through);
            self.sealers.has_given_up(own) && !self.is_being_rewritten(request.table)
        };
        if let Some(at) = self.requests.iter().position(is_ready)
            && let Some(request @ Request { table, .. }) = self.requests.remove(at)
        {
            let failure = self.sealers.failure_of(table);
            self.start(Lane::Request, vec![table], move |maintainer| {
                let purge =
                    || maintainer.resolve(table, Effort::Thorough).and(maintainer.purge(table));
                let mut purged = purge();
                for _ in 0..RETRIES {
                    if matches!(purged, Err(MaintenanceError::Stale)) {
                        purged = purge();
                    }
                }
                let _ = request.reply.send(failure.map_or(purged, Err));
                Ended::Job(Lane::Request)
            });
        }
        Ok(())
    }

    /// It does not wait for the next pass. Nor does it queue, so readers cannot keep a pass from its turn.
    fn convert(&mut self, table: TableId) {
        if self.pass.to_rewrite.is_empty()
            && self.is_free(Lane::Rewriting)
            && !self.is_being_rewritten(table)
        {
            self.start(Lane::Rewriting, vec![table], move |maintainer| {
                let _ = noted(maintainer.tidy(table, Effort::Routine));
                Ended::Job(Lane::Rewriting)
            });
        }
    }

    fn start_scrub(&mut self) {
        if self.pass.scrubs
            && self.pass.to_rewrite.is_empty()
            && self.is_free(Lane::Rewriting)
            && let Some(mut scrubber) = self.scrubber.take()
        {
            self.pass.scrubs = false;
            self.start(Lane::Rewriting, Vec::new(), move |maintainer| {
                let _ = noted(scrubber.take_turn(maintainer));
                Ended::Scrub(scrubber)
            });
        }
    }

    fn start_rewrites(
        &mut self,
        lane: Lane,
        list: fn(&mut Pass) -> &mut VecDeque<(TableId, Effort)>,
    ) {
        if !self.is_free(lane) {
            return;
        }
        let mut next = Vec::new();
        while next.len() < self.pass.tables_in_a_job.max(1)
            && let Some(&(table, _)) = list(&mut self.pass).front()
            && !self.is_being_rewritten(table)
        {
            next.extend(list(&mut self.pass).pop_front());
        }
        if !next.is_empty() {
            self.start(lane, next.iter().map(|(table, _)| *table).collect(), move |maintainer| {
                for (table, effort) in next {
                    let _ = noted(maintainer.tidy(table, effort));
                }
                Ended::Job(lane)
            });
        }
    }

    fn start_resolution(&mut self) -> JobResult {
        if !self.is_free(Lane::Resolution) {
            return Ok(());
        }
        let pass = self.pass.resolves.take();
        let tables =
            self.maintainer.shard.call_blocking(move |shard| shard.tables_to_resolve(pass))?;
        if !tables.is_empty() {
            self.start(Lane::Resolution, Vec::new(), move |maintainer| {
                let (began_ms, mut has_failed) = (maintainer.context.clock.steady_ms(), false);
                for table in tables {
                    let resolved = noted(maintainer.resolve(table, Effort::Routine));
                    let outcome =
                        noted(maintainer.store_vectors(table, Effort::Routine)).and(resolved);
                    has_failed |= matches!(
                        outcome,
                        Err(MaintenanceError::Storage(_) | MaintenanceError::Refused(_))
                    );
                }
                let took_ms = maintainer.context.clock.steady_ms() - began_ms;
                let rest_ms = if has_failed { i64::MAX } else { rest_after(took_ms).max(took_ms) };
                Ended::Resting(
                    Lane::Resolution,
                    rest_ms.clamp(*RESOLUTION_REST_MS.start(), *RESOLUTION_REST_MS.end()),
                )
            });
        }
        Ok(())
    }

    fn start_backfill(&mut self) -> JobResult {
        if !self.is_free(Lane::Backfill) {
            return Ok(());
        }
        let (topics, engine) = (
            self.maintainer.shard.call_blocking(|shard| shard.topics_behind())?,
            self.engine.clone(),
        );
        if !topics.is_empty() {
            self.start(Lane::Backfill, Vec::new(), move |maintainer| {
                let advances = |topic: &TableId| {
                    matches!(noted(maintainer.backfill(*topic, &engine)), Ok(true))
                };
                match topics.into_iter().filter(advances).count() {
                    // It waits for an open transaction, or has failed.
                    0 => Ended::Resting(Lane::Backfill, SECOND_MS),
                    _ => Ended::Job(Lane::Backfill),
                }
            });
        }
        Ok(())
    }
}
