//! What a partition remembers of idempotent producers, so that a retry stores no second copy.

use serde::{Deserialize, Serialize};
use stoa_format::{Offset, Producer, ProducerId, Run, Sequence};

use crate::error::AppendError;

/// Clients keep at most five requests in flight.
const REMEMBERED_BATCHES: usize = 5;

/// In order of producer ID. New IDs are larger than old ones, so insertion is cheap.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Producers(Vec<ProducerEntry>);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct ProducerEntry {
    #[serde(rename = "p")]
    pub(crate) producer: Producer,
    #[serde(rename = "a")]
    pub(crate) active_ms: i64,
    /// The producer's own time of its last batch.
    #[serde(rename = "t")]
    pub(crate) timestamp_ms: i64,
    /// Oldest first, all of this epoch.
    #[serde(rename = "b")]
    batches: Vec<Remembered>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Remembered {
    #[serde(rename = "s")]
    sequence: i32,
    #[serde(rename = "r")]
    rows: u32,
    #[serde(rename = "f")]
    pub(crate) first: Offset,
    #[serde(rename = "t")]
    pub(crate) broker_ms: i64,
}

impl ProducerEntry {
    /// Sequence numbers wrap from `i32::MAX` to 0.
    fn next_sequence(&self) -> i32 {
        self.batches
            .last()
            .map_or(0, |last| last.sequence.wrapping_add(last.rows as i32) & i32::MAX)
    }

    pub(crate) fn last_sequence(&self) -> Option<i32> {
        self.batches.last().map(|_| self.next_sequence().wrapping_sub(1) & i32::MAX)
    }
}

impl Producers {
    pub(crate) fn entries(&self) -> &[ProducerEntry] {
        &self.0
    }

    fn find(&self, id: ProducerId) -> Result<usize, usize> {
        self.0.binary_search_by_key(&id, |entry| entry.producer.id)
    }

    /// Returns the earlier copy, if the batch is a retry.
    pub(crate) fn check(
        &self,
        sequence: Sequence,
        rows: u32,
    ) -> Result<Option<Remembered>, AppendError> {
        // A producer whose state has expired cannot know that, so any sequence is right for it.
        let Ok(at) = self.find(sequence.producer.id) else { return Ok(None) };
        let entry = &self.0[at];
        let expected = match sequence.producer.epoch.cmp(&entry.producer.epoch) {
            std::cmp::Ordering::Less => return Err(AppendError::OldProducerEpoch),
            std::cmp::Ordering::Greater => 0,
            std::cmp::Ordering::Equal => {
                let same =
                    |batch: &&Remembered| (batch.sequence, batch.rows) == (sequence.first, rows);
                if let Some(earlier) = entry.batches.iter().find(same) {
                    return Ok(Some(*earlier));
                }
                entry.next_sequence()
            }
        };
        if sequence.first != expected {
            return Err(AppendError::OutOfSequence { expected, received: sequence.first });
        }
        Ok(None)
    }

    /// Notes that `producer` is the current holder of its ID, which fences earlier epochs.
    pub(crate) fn touch(&mut self, producer: Producer, now_ms: i64) -> &mut ProducerEntry {
        let at = self.find(producer.id).unwrap_or_else(|at| {
            self.0.reserve_exact(usize::from(self.0.is_empty()));
            self.0.insert(
                at,
                ProducerEntry {
                    producer,
                    active_ms: now_ms,
                    timestamp_ms: now_ms,
                    batches: Vec::new(),
                },
            );
            at
        });
        let entry = &mut self.0[at];
        if entry.producer.epoch != producer.epoch {
            entry.batches.clear();
        }
        (entry.producer, entry.active_ms) = (producer, now_ms);
        entry
    }

    pub(crate) fn record(&mut self, run: &Run) {
        // An expansion's rows name their transaction, but have no sequence number.
        let Some(sequence) = run.sequence.filter(|sequence| sequence.first >= 0) else { return };
        let entry = self.touch(sequence.producer, run.broker_ms);
        // Expiry is not logged. In a replay, a break in the sequence shows where it happened.
        if sequence.first != entry.next_sequence() {
            entry.batches.clear();
        }
        let ProducerEntry { batches, timestamp_ms, .. } = entry;
        *timestamp_ms = run.max_producer_ms;
        if batches.len() == REMEMBERED_BATCHES {
            batches.remove(0);
        }
        batches.reserve_exact(1);
        batches.push(Remembered {
            sequence: sequence.first,
            rows: run.rows,
            first: run.first,
            broker_ms: run.broker_ms,
        });
    }

    pub(crate) fn retain(&mut self, keep: impl Fn(&ProducerEntry) -> bool) {
        self.0.retain(keep);
        self.0.shrink_to(2 * self.0.len());
    }
}
