//! A request that would keep its shard's thread for long is prepared on another one: decompressed,
//! checked, expanded and laid out as blocks. The shard then only gives out offsets.
//!
//! Invariant: preparing changes nothing, and appending what was prepared is one call. So the request
//! still lands in one commit, and a batch that turns out to be a retry leaves no row.

use std::sync::{Arc, LazyLock};

use stoa_catalog::{Catalog, NewFields, Table, TopicSettings};
use stoa_decode::{Expander, Incoming, Origin};
use stoa_format::{
    Batch, BatchError, Codec, Draft, Offset, PartitionId, Records, RunParts, TableId,
    TablePartition,
};
use stoa_io::MIB;
use stoa_storage::TableRows;

use crate::error::{AppendError, PartitionError, UnfitRecord};
use crate::mirrored::CopiedTimes;
use crate::offered::Offered;
use crate::validate::{Heading, RequestBudget, Totals};

/// Batches of one topic share a block up to this size.
const BLOCK_BYTES: usize = MIB;
/// What is kept of each batch besides its bytes.
const BATCH_BYTES: usize = 512;
/// The new fields of later batches are found when the request is prepared again.
const MAX_PROPOSALS: usize = 256;

pub struct Prepared {
    pub(crate) catalog: Arc<Catalog>,
    pub(crate) groups: Vec<BatchGroup>,
    pub(crate) refused: Vec<Refused>,
    /// What evolving tables lack. The caller should give them those columns, and prepare the request again.
    pub new_fields: Vec<NewFields>,
}

/// A batch that cannot be stored, whatever the shard's state.
pub(crate) struct Refused {
    /// In the request.
    pub(crate) position: usize,
    pub(crate) at: TablePartition,
    /// It may yet be the retry of a batch that was stored when the topic had other rules.
    pub(crate) heading: Option<Heading>,
    pub(crate) error: AppendError,
}

enum Unprepared {
    NeedsMemory,
    Refused(AppendError),
}

impl<E: Into<AppendError>> From<E> for Unprepared {
    fn from(error: E) -> Unprepared {
        Unprepared::Refused(error.into())
    }
}

/// Batches of one topic that share a block.
pub(crate) struct BatchGroup {
    pub(crate) topic: Arc<Table>,
    pub(crate) block: Draft,
    pub(crate) batches: Vec<(PreparedBatch, RunParts)>,
}

pub(crate) struct PreparedBatch {
    pub(crate) position: usize,
    pub(crate) partition: PartitionId,
    pub(crate) heading: Heading,
    pub(crate) totals: Totals,
    pub(crate) copied: Option<CopiedTimes>,
    /// Each with its table.
    pub(crate) expanded: Vec<(TableId, TableRows)>,
}

struct Preparer<'a> {
    catalog: &'a Catalog,
    request: RequestBudget,
    /// What is left of the permit.
    room_bytes: usize,
    /// Those of the last batch's topic, by their targets. They hold no rows.
    expanders: Vec<(TableId, Expander)>,
    new_fields: Vec<NewFields>,
}

impl Prepared {
    /// Takes no more than `permit_bytes`. If that is too little it returns `None`, unless it
    /// `is_all` that there is: then it refuses the batches that do not fit.
    pub fn new(
        offered: &[Offered],
        catalog: Arc<Catalog>,
        request: RequestBudget,
        permit_bytes: usize,
        is_all: bool,
    ) -> Option<Prepared> {
        let mut preparer = Preparer {
            catalog: &catalog,
            request,
            room_bytes: permit_bytes.saturating_sub(Prepared::least_bytes(offered)),
            expanders: Vec::new(),
            new_fields: Vec::new(),
        };
        let (mut accepted, mut refused, mut scratch) = (Vec::new(), Vec::new(), Vec::new());
        for (position, offer) in offered.iter().enumerate() {
            let outcome = preparer.prepare(position, offer, &mut scratch);
            // What a large batch has touched must not stay beside the rows of later ones.
            if scratch.len() > BLOCK_BYTES {
                scratch = Vec::new();
            }
            let error = match outcome {
                Ok(batch) => {
                    accepted.push(batch);
                    continue;
                }
                Err(Unprepared::Refused(error)) => error,
                Err(Unprepared::NeedsMemory) if !is_all => return None,
                Err(Unprepared::NeedsMemory) => {
                    BatchError::ExpandsTooFar { limit_bytes: permit_bytes }.into()
                }
            };
            let heading = preparer.read(offer).ok().map(|(.., heading)| heading);
            refused.push(Refused { position, at: offer.at, heading, error });
        }
        let new_fields = std::mem::take(&mut preparer.new_fields);
        drop((preparer, scratch));
        pass_times_back(&mut accepted, offered);

        let (mut groups, mut accepted) = (Vec::new(), accepted.into_iter().peekable());
        while let Some(first) = accepted.next() {
            let table = offered[first.position].at.table;
            let (mut size_bytes, mut batches) = (first.heading.size_bytes, vec![first]);
            while let Some(next) = accepted.next_if(|next| {
                size_bytes += next.heading.size_bytes;
                offered[next.position].at.table == table && size_bytes <= BLOCK_BYTES
            }) {
                batches.push(next);
            }
            let bytes: Vec<_> =
                batches.iter().map(|batch| &offered[batch.position].batch[..]).collect();
            let (block, spans) = Draft::of_batches(&bytes);
            let topic = catalog.table(table).expect("its batches were accepted").clone();
            groups.push(BatchGroup {
                topic,
                block,
                batches: batches.into_iter().zip(spans).collect(),
            });
        }
        Some(Prepared { catalog, groups, refused, new_fields })
    }

    /// What the batches take before anything is decompressed or expanded.
    pub fn least_bytes(offered: &[Offered]) -> usize {
        offered.iter().map(|offer| offer.batch.len() + BATCH_BYTES).sum()
    }

    pub fn size_bytes(&self) -> usize {
        let batches = self.groups.iter().flat_map(|group| &group.batches);
        let expanded =
            batches.flat_map(|(batch, _)| &batch.expanded).map(|(_, rows)| rows.size_bytes());
        self.groups.iter().map(|group| group.block.size_bytes()).chain(expanded).sum()
    }
}

/// A copied batch with no plausible timestamp may need one of a later batch of its partition.
fn pass_times_back(batches: &mut [PreparedBatch], offered: &[Offered]) {
    let mut later = None;
    for batch in batches.iter_mut().rev() {
        let (at, Some(times)) = (offered[batch.position].at, &mut batch.copied) else { continue };
        times.following_ms =
            times.following_ms.or(later.filter(|(of, _)| *of == at).map(|(_, time_ms)| time_ms));
        later = times.following_ms.map(|time_ms| (at, time_ms));
    }
}

/// A mirror copies whatever its source took.
fn rules_for<'a>(offer: &Offered, topic: &'a Table) -> &'a TopicSettings {
    static NONE: LazyLock<TopicSettings> = LazyLock::new(TopicSettings::without_rules);
    if offer.copied.is_some() { &NONE } else { &topic.settings }
}

impl<'a> Preparer<'a> {
    fn read<'b>(
        &self,
        offer: &'b Offered,
    ) -> Result<(&'a Arc<Table>, Batch<'b>, Heading), AppendError> {
        let topic = self.catalog.table(offer.at.table).ok_or(PartitionError::Unknown)?;
        let Some(copied) = offer.copied else {
            let batch = Batch::produced(&offer.batch)?;
            return Ok((topic, batch, Heading::of(&batch, &topic.settings)?));
        };
        let batch = Batch::read(&mut &offer.batch[..])?;
        if batch.record_count() <= 0 || batch.bytes().len() != offer.batch.len() {
            return Err(BatchError::Invalid("it is not one batch of events").into());
        }
        let heading = Heading::of(&batch, rules_for(offer, topic))?;
        Ok((topic, batch, Heading { sequence: None, copied_at: Some(copied.first), ..heading }))
    }

    fn prepare(
        &mut self,
        position: usize,
        offer: &Offered,
        scratch: &mut Vec<u8>,
    ) -> Result<PreparedBatch, Unprepared> {
        let ((topic, batch, heading), partition) = (self.read(offer)?, offer.at.partition);
        if batch.codec() != Codec::None && scratch.capacity() == 0 {
            // Growing would copy it. What is never written takes no memory.
            let limit_bytes =
                self.request.limit_bytes(rules_for(offer, topic)).min(self.room_bytes);
            scratch.reserve_exact(limit_bytes + MIB);
        }
        let found = self.request.inspect(&batch, rules_for(offer, topic), scratch, self.room_bytes);
        let (totals, records) = found.ok_or(Unprepared::NeedsMemory)??;
        let held_bytes = if batch.codec() == Codec::None { 0 } else { records.size_bytes() };
        let copied = offer
            .copied
            .map(|copied| CopiedTimes::new(copied, records.clone(), self.request.now_ms));
        let expanded = self.expand(topic, partition, (records, copied), held_bytes)?;
        Ok(PreparedBatch { position, partition, heading, totals, copied, expanded })
    }

    /// The rows must fit beside the `held_bytes` of their records.
    fn expand(
        &mut self,
        topic: &'a Arc<Table>,
        partition: PartitionId,
        (records, copied): (Records<'_>, Option<CopiedTimes>),
        held_bytes: usize,
    ) -> Result<Vec<(TableId, TableRows)>, Unprepared> {
        let (catalog, mut kept) = (self.catalog, std::mem::take(&mut self.expanders));
        let (mut blocks, mut room_bytes) = (Vec::new(), self.room_bytes - held_bytes);
        for (rule, target) in catalog.expansions_of(topic) {
            let own = kept.extract_if(.., |(of, _)| *of == target.id).next();
            let mut expander =
                own.map_or_else(|| Expander::new(catalog, topic, (rule, target)), |(_, own)| own);
            let (mut records, mut unfit) = (records.clone().flatten().peekable(), Vec::new());
            let mut batch = Origin { partition, offset: Offset(0), broker_ms: 0 };
            while let Some(record) = records.next() {
                let own_ms = copied.and_then(|times| times.time_of(record.timestamp_ms));
                batch.broker_ms = batch.broker_ms.max(own_ms.unwrap_or(0));
                let event = Incoming::of_record(batch, &record);
                if expander.working_bytes(&event) + 2 * expander.size_bytes() > room_bytes {
                    return Err(Unprepared::NeedsMemory);
                }
                expander.push(&event);
                // A rebuild's table decides only once it is the topic's, and a mirror cannot refuse an event.
                if let Some(cause) =
                    expander.take_error().filter(|_| !target.is_draft() && copied.is_none())
                {
                    UnfitRecord::add_to(&mut unfit, record.offset_delta as i32, cause);
                }
                if !expander.is_full() && records.peek().is_some() {
                    continue;
                }
                for block in expander.finish() {
                    let (_, rows) =
                        blocks.push_mut((target.id, TableRows::awaiting_offsets(block)));
                    self.request.spend(rows.size_bytes())?;
                    room_bytes =
                        room_bytes.checked_sub(rows.size_bytes()).ok_or(Unprepared::NeedsMemory)?;
                }
            }
            if !unfit.is_empty() {
                return Err(AppendError::Unfit(unfit.into()).into());
            }
            let has_room = self.new_fields.len() < MAX_PROPOSALS;
            self.new_fields
                .extend(expander.take_new_fields().filter(|new| has_room && catalog.lacks(new)));
            self.expanders.push((target.id, expander));
        }
        self.room_bytes = room_bytes + held_bytes;
        Ok(blocks)
    }
}
