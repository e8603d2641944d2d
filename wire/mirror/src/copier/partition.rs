//! What a copier knows of one partition.

use std::sync::Arc;
use std::time::{Duration, Instant};

use stoa_engine::catalog::Table;
use stoa_engine::ids::{Epoch, Offset, PartitionId, TablePartition};
use stoa_engine::mirror::{MirrorPosition, PartitionCopy};

use crate::history::{self, Check};
use crate::report::Problem;

/// After the source has refused it, which it mostly does while a leader changes.
const AFTER_FAILURE: Duration = Duration::from_millis(250);
/// After its events have been refused here, which takes a person to mend.
const AFTER_REFUSAL: Duration = Duration::from_secs(5);

/// A partition that a broker leads.
#[derive(Clone)]
pub(crate) struct Assigned {
    pub(crate) topic: Arc<Table>,
    pub(crate) partition: PartitionId,
    /// The leader's.
    pub(crate) epoch: Epoch,
}

impl Assigned {
    pub(super) fn at(&self) -> TablePartition {
        self.topic.at(self.partition)
    }
}

impl PartialEq for Assigned {
    fn eq(&self, other: &Assigned) -> bool {
        Arc::ptr_eq(&self.topic, &other.topic)
            && (self.partition, self.epoch) == (other.partition, other.epoch)
    }
}

pub(super) struct Partition {
    pub(super) assigned: Assigned,
    /// With all that has been fetched. `None` while its shard does not know it.
    pub(super) position: Option<MirrorPosition>,
    pub(super) check: Check,
    /// What last went wrong, and when it is tried again.
    failure: Option<(String, Instant)>,
    /// Why its topic must stop.
    pub(super) stopped: Option<String>,
}

impl Partition {
    pub(super) fn new(assigned: Assigned, before: Option<Partition>) -> Partition {
        match before.filter(|before| before.assigned.epoch == assigned.epoch) {
            Some(before) => Partition { assigned, ..before },
            None => Partition {
                assigned,
                position: None,
                check: Check::Epoch,
                failure: None,
                stopped: None,
            },
        }
    }

    pub(super) fn at(&self) -> TablePartition {
        self.assigned.at()
    }

    pub(super) fn name(&self) -> &str {
        &self.assigned.topic.name.table
    }

    pub(super) fn source_id(&self) -> uuid::Uuid {
        uuid::Uuid::from_bytes(
            self.assigned.topic.mirrored().and_then(|own| own.source.id).map_or([0; 16], |id| id.0),
        )
    }

    pub(super) fn is_ready(&self) -> bool {
        self.stopped.is_none()
            && self.failure.as_ref().is_none_or(|(_, again)| *again <= Instant::now())
    }

    /// `None` if it is left out of the next fetch.
    pub(super) fn fetch_from(&self) -> Option<Offset> {
        Some(self.check.fetch_from(self.position.as_ref()?))
            .filter(|_| self.is_ready() && self.check != Check::Epoch)
    }

    /// Goes to where its shard is. Another copier may have brought it there, from another leader.
    pub(super) fn move_to(&mut self, position: Option<MirrorPosition>) {
        if self.position.map(|own| own.next) < position.map(|own| own.next) {
            self.check = Check::Epoch;
        }
        self.position = position;
    }

    /// For a fetch that was out of range, from a source whose log begins at `start`.
    pub(super) fn begin_at(&mut self, start: Offset, mirror: &str) -> Option<PartitionCopy> {
        let mut position = self.position?;
        if self.check.fetch_from(&position) >= start {
            self.stop(history::diverged(self.at().partition, position.next));
            return None;
        }
        if position.next < start && position.next > Offset(0) {
            let (topic, partition, lost) =
                (self.name(), self.at().partition.0, start - position.next);
            tracing::warn!(
                mirror,
                topic,
                partition,
                offsets = lost,
                "the source has expired events before they were copied"
            );
        }
        (position.start, position.next, position.mark.event) =
            (start, position.next.max(start), None);
        position.mark.end = position.mark.end.max(start);
        (self.position, self.check) = (Some(position), Check::Passed);
        Some(PartitionCopy { batches: Vec::new(), position })
    }

    pub(super) fn fail(&mut self, cause: impl ToString) {
        (self.failure, self.check) =
            (Some((cause.to_string(), Instant::now() + AFTER_FAILURE)), Check::Epoch);
    }

    pub(super) fn refuse(&mut self, cause: &str) {
        let cause =
            format!("the events of partition {} cannot be stored: {cause}", self.at().partition);
        (self.failure, self.check) = (Some((cause, Instant::now() + AFTER_REFUSAL)), Check::Epoch);
    }

    pub(super) fn succeed(&mut self) {
        // A refusal is known only a turn later, and must not seem mended meanwhile.
        self.failure.take_if(|(_, again)| again.elapsed() > 4 * AFTER_FAILURE);
    }

    pub(super) fn stop(&mut self, cause: String) {
        self.stopped = Some(cause);
    }

    pub(super) fn problem(&self) -> Option<Problem> {
        self.failure.as_ref().map(|(cause, _)| Problem::of_topic(self.name(), cause))
    }
}
