//! Copies the partitions that one of the source's brokers leads. It fetches while what it fetched before is stored.

mod answer;
mod partition;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use kafka_protocol::messages::FetchRequest;
use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use stoa_engine::ids::{TableId, TablePartition};
use stoa_engine::mirror::{CopyError, PartitionCopy};
use tokio::sync::{Notify, watch};
use tokio::task::JoinHandle;

use crate::batches::Reader;
use crate::client::source::{Address, Bound, FETCHES_BY_ID, Held, Room, Source, check, topic_name};
use crate::error::{MirrorError, Result};
use crate::history::{self, Check};
use crate::link::Link;
use crate::registry::Schemas;
use crate::report::{Findings, Part, Problem, Report};
use answer::Outcome;
pub(crate) use partition::Assigned;
use partition::Partition;

const MAX_FETCH_BYTES: usize = 16 << 20;
const PARTITION_BYTES: usize = 2 << 20;
/// How long the source may hold a fetch that finds nothing.
const FETCH_WAIT: Duration = Duration::from_millis(500);
const MIN_IDLE_TURN: Duration = Duration::from_millis(20);
const RETRY_PAUSE: Duration = Duration::from_millis(250);
/// Unless fetches name it by its ID, a topic could have been made again and filled during a longer pause between two fetches.
const MAX_UNCHECKED_PAUSE: Duration = Duration::from_secs(2);

/// What the copiers of one mirror share.
pub(crate) struct Shared {
    pub(crate) link: Link,
    pub(crate) room: Room,
    pub(crate) schemas: Option<Schemas>,
    pub(crate) report: Report,
    /// Asks for the source's metadata to be read again.
    pub(crate) is_outdated: Notify,
}

pub(crate) struct Copier {
    shared: Arc<Shared>,
    source: Source,
    leader: Address,
    assigned: watch::Receiver<Vec<Assigned>>,
    /// Those that have waited longest for events come first.
    partitions: Vec<Partition>,
    /// Whether their positions are known to be the shards' own, once `storing` has succeeded.
    has_positions: bool,
    storing: Option<JoinHandle<Result<(), CopyError>>>,
    /// The source's count of connections, and the time, at the last answer.
    answered: (u64, Instant),
}

impl Copier {
    pub(crate) fn new(
        shared: Arc<Shared>,
        leader: Address,
        mut assigned: watch::Receiver<Vec<Assigned>>,
    ) -> Copier {
        assigned.mark_changed();
        let source = shared.link.source();
        Copier {
            shared,
            source,
            leader,
            assigned,
            partitions: Vec::new(),
            has_positions: false,
            storing: None,
            answered: (0, Instant::now()),
        }
    }

    /// Until nobody assigns it partitions any more.
    pub(crate) async fn run(mut self) {
        while let Ok(is_reassigned) = self.assigned.has_changed() {
            if is_reassigned {
                self.take_assignment();
            }
            let outcome = self.take_turn().await;
            let problems = self
                .partitions
                .iter()
                .filter_map(Partition::problem)
                .chain(outcome.clone().err().map(Problem::from));
            self.report(problems.collect());
            if outcome.is_err() {
                self.has_positions = false;
                self.shared.is_outdated.notify_one();
                tokio::time::sleep(RETRY_PAUSE).await;
            }
        }
        self.report(Vec::new());
    }

    fn report(&self, problems: Vec<Problem>) {
        self.shared.report.set(
            &self.shared.link.mirror.name,
            Part::Copier(self.leader.clone()),
            Findings { problems, notes: Vec::new() },
        );
    }

    fn take_assignment(&mut self) {
        let mut before = BTreeMap::from_iter(self.partitions.drain(..).map(|own| (own.at(), own)));
        let assigned = self.assigned.borrow_and_update();
        self.partitions = assigned
            .iter()
            .map(|assigned| Partition::new(assigned.clone(), before.remove(&assigned.at())))
            .collect();
        self.has_positions = false;
    }

    /// Returns whether all of it was stored.
    async fn finish_storing(&mut self) -> Result<bool> {
        let Some(storing) = self.storing.take() else { return Ok(true) };
        match storing.await.unwrap_or(Err(CopyError::Again)) {
            Ok(()) => return Ok(true),
            Err(CopyError::Again) => {}
            Err(CopyError::Refused(at, cause)) => self
                .partitions
                .iter_mut()
                .filter(|own| own.at() == at)
                .for_each(|own| own.refuse(&cause)),
            Err(CopyError::Unavailable(error)) => return Err(error.into()),
        }
        self.has_positions = false;
        Ok(false)
    }

    async fn load_positions(&mut self) -> Result<()> {
        self.finish_storing().await?;
        let topics =
            BTreeSet::<TableId>::from_iter(self.partitions.iter().map(|own| own.at().table));
        let positions =
            self.shared.link.engine.mirror_positions(topics.into_iter().collect()).await?;
        self.partitions.iter_mut().for_each(|own| own.move_to(positions.get(&own.at()).copied()));
        self.has_positions = true;
        Ok(())
    }

    async fn check_epochs(&mut self) -> Result<()> {
        let due = Vec::from_iter(
            self.partitions.iter_mut().filter(|own| own.check == Check::Epoch && own.is_ready()),
        );
        let wanted = due
            .iter()
            .filter_map(|own| Some((own.name(), own.at().partition, own.position?.mark.epoch?.0)));
        let mut ends = history::epoch_ends(&mut self.source, &self.leader, &Vec::from_iter(wanted))
            .await?
            .into_iter();
        for own in due {
            let Some(position) = own.position else { continue };
            match position.mark.epoch.and_then(|(_, copied)| Some((copied, ends.next()?))) {
                Some((copied, Ok(Some(end)))) if end < copied => {
                    own.stop(history::diverged(own.at().partition, copied))
                }
                Some((_, Err(error))) => {
                    own.fail(error);
                    self.shared.is_outdated.notify_one();
                }
                _ => own.check = Check::after_epoch(&position),
            }
        }
        Ok(())
    }

    async fn stop_diverged_topics(&mut self) -> Result<()> {
        let stopped = BTreeMap::from_iter(self.partitions.iter().filter_map(|own| {
            Some((own.at().table, (own.name().to_owned(), own.stopped.clone()?)))
        }));
        for (topic, (name, cause)) in stopped {
            tracing::error!(
                mirror = self.shared.link.mirror.name,
                topic = name,
                cause,
                "a mirror has stopped copying a topic"
            );
            self.shared
                .link
                .change(move |catalog, _, _, _| catalog.stop_topic(topic, &cause))
                .await?;
            self.partitions.retain(|own| own.at().table != topic);
        }
        Ok(())
    }

    fn request(&self, version: i16) -> FetchRequest {
        let max_bytes = MAX_FETCH_BYTES.min(self.shared.room.limit_bytes / 4);
        let ready =
            Vec::from_iter(self.partitions.iter().filter_map(|own| Some((own, own.fetch_from()?))));
        let topics = ready.chunk_by(|one, next| one.0.at().table == next.0.at().table).map(|all| {
            let partitions = all.iter().map(|(own, from)| {
                FetchPartition::default()
                    .with_partition(own.at().partition.0)
                    .with_current_leader_epoch(if version >= 9 { own.assigned.epoch.0 } else { -1 })
                    .with_fetch_offset(from.0)
                    .with_partition_max_bytes(PARTITION_BYTES.max(max_bytes / ready.len()) as i32)
            });
            let topic = FetchTopic::default().with_partitions(partitions.collect());
            match version >= FETCHES_BY_ID {
                true => topic.with_topic_id(all[0].0.source_id()),
                false => topic.with_topic(topic_name(all[0].0.name())),
            }
        });
        FetchRequest::default()
            .with_max_wait_ms(FETCH_WAIT.as_millis() as i32)
            .with_min_bytes(1)
            .with_max_bytes(max_bytes as i32)
            .with_isolation_level(1)
            .with_topics(topics.collect())
    }

    /// Has every partition checked again if the source may have changed unseen, and returns whether it may.
    fn notice_break(&mut self, has_paused: bool) -> bool {
        let (opened, _) =
            std::mem::replace(&mut self.answered, (self.source.opened, Instant::now()));
        let is_broken = has_paused || opened != self.source.opened;
        self.partitions.iter_mut().filter(|_| is_broken).for_each(|own| own.check = Check::Epoch);
        is_broken
    }

    async fn take_turn(&mut self) -> Result<()> {
        if !self.has_positions {
            self.load_positions().await?;
        }
        // A broker without it fails the fetch, and says why.
        let mut version = self.source.version_of::<FetchRequest>(&self.leader).await?.unwrap_or(0);
        // A new broker that still speaks an old protocol with its peers gives its topics no IDs.
        if self.partitions.iter().any(|own| own.source_id().is_nil()) {
            version = version.min(FETCHES_BY_ID - 1);
            self.source.limit_version::<FetchRequest>(&self.leader, version);
        }
        self.notice_break(
            version < FETCHES_BY_ID && self.answered.1.elapsed() > MAX_UNCHECKED_PAUSE,
        );
        self.check_epochs().await?;
        self.stop_diverged_topics().await?;
        let (request, began) = (self.request(version), Instant::now());
        if request.topics.is_empty() {
            tokio::time::sleep(RETRY_PAUSE).await;
            return self.finish_storing().await.map(drop);
        }
        let (answer, held) =
            self.source.call_within(&self.leader, &request, Some(&self.shared.room)).await?;
        let (fetched, throttle) =
            (Instant::now(), Duration::from_millis(answer.throttle_time_ms.max(0) as u64));
        if self.notice_break(false) {
            return Ok(());
        }
        check(answer.error_code, || "be fetched from".into())?;

        let mut reader = Reader {
            room_bytes: 2 * request.max_bytes as usize,
            limit_bytes: self.shared.link.engine.memory().decompressed,
            schemas: self.shared.schemas.as_ref().map(|_| Default::default()),
            scratch: Vec::new(),
        };
        let (mut partitions, asked) = (std::mem::take(&mut self.partitions), request.topics);
        let reading = move || {
            (answer::read(&mut partitions, &asked, answer, &mut reader), partitions, reader.schemas)
        };
        let (mut outcome, partitions, named) = self.shared.link.engine.compute(reading).await;
        self.partitions = partitions;
        self.find_starts(&mut outcome).await?;
        if let Some((schemas, named)) = self.shared.schemas.as_ref().zip(named) {
            schemas.bring(&self.shared.link, named, fetched).await?;
        }
        if outcome.is_outdated {
            self.shared.is_outdated.notify_one();
        }
        self.store(outcome.copies, held).await?;
        self.stop_diverged_topics().await?;
        // A source that answers at once with nothing must not be asked as fast as it can.
        let least = if outcome.is_fruitless {
            MIN_IDLE_TURN.saturating_sub(began.elapsed())
        } else {
            Duration::ZERO
        };
        if !throttle.max(least).is_zero() {
            tokio::time::sleep(throttle.max(least)).await;
        }
        Ok(())
    }

    /// A fetch that was out of range began either before the source's start, or beyond its end.
    async fn find_starts(&mut self, outcome: &mut Outcome) -> Result<()> {
        let mut refused = Vec::from_iter(
            self.partitions.iter_mut().filter(|own| outcome.out_of_range.contains(&own.at())),
        );
        if refused.is_empty() {
            return Ok(());
        }
        refused.sort_by_key(|own| own.at());
        let wanted = Vec::from_iter(refused.iter().map(|own| (own.name(), own.at().partition)));
        let starts = self.source.offsets_at(&self.leader, &wanted, Bound::Start).await?;
        for own in refused {
            let start = starts[&(own.name().to_owned(), own.at().partition)];
            outcome.copies.extend(own.begin_at(start, &self.shared.link.mirror.name));
        }
        Ok(())
    }

    async fn store(&mut self, copies: Vec<PartitionCopy>, held: Held) -> Result<(), MirrorError> {
        if self.finish_storing().await? && !copies.is_empty() {
            let served = BTreeSet::<TablePartition>::from_iter(
                copies.iter().filter(|copy| !copy.batches.is_empty()).map(|copy| copy.position.at),
            );
            self.partitions.sort_by_key(|own| served.contains(&own.at()));
            let engine = self.shared.link.engine.clone();
            self.storing =
                Some(tokio::spawn(async move { (engine.store_copies(copies).await, held).0 }));
        }
        Ok(())
    }
}
