//! A request that would keep its shard's thread for long is prepared on another one: decompressed,
//! checked, expanded and laid out as blocks. The shard then only gives out offsets.
//!
//! Invariant: preparing changes nothing, and appending what was prepared is one call. So the request
//! still lands in one commit, and a batch that turns out to be a retry leaves no row.

use std::sync::Arc;

use super::append::{Acting, Admission};
use super::validate::{Heading, Totals};
use super::{AppendError, Appended, Offered, PartitionError, RequestBudget, Shard, TableRows};
use crate::batch::{Batch, BatchError, Codec, Records};
use crate::catalog::{Catalog, Table};
use crate::expansion::{Expander, Origin};
use crate::ids::{Offset, PartitionId};
use crate::memory::MIB;
use crate::segment::{Draft, Run, Span};

/// Batches of one topic share a block up to this size.
const BLOCK_BYTES: usize = MIB;
/// What is kept of each batch besides its bytes.
const BATCH_BYTES: usize = 512;
/// Expanding a value holds it in the parser, in a column, in `_value` and in the block.
const EXPANSION_COPIES: usize = 6;

pub(crate) struct Prepared {
    catalog: Arc<Catalog>,
    groups: Vec<Group>,
    /// The batches that are refused whatever the shard's state, by their position in the request.
    refused: Vec<(usize, AppendError)>,
}

/// Batches of one topic that share a block.
struct Group {
    topic: Arc<Table>,
    block: Draft,
    batches: Vec<(PreparedBatch, Span)>,
}

struct PreparedBatch {
    position: usize,
    partition: PartitionId,
    heading: Heading,
    totals: Totals,
    expanded: Vec<TableRows>,
}

struct Preparer<'a> {
    catalog: &'a Catalog,
    request: RequestBudget,
    /// What is left of the permit.
    room_bytes: usize,
    /// The whole permit, if no larger one can be had.
    last_bytes: Option<usize>,
    expander: Option<(&'a Arc<Table>, Expander)>,
}

impl Prepared {
    /// Takes no more than `permit_bytes`. If that is too little it returns `None`, unless it
    /// `is_all` that there is: then it refuses the batches that do not fit.
    pub(crate) fn new(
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
            last_bytes: is_all.then_some(permit_bytes),
            expander: None,
        };
        let (mut accepted, mut refused, mut scratch) = (Vec::new(), Vec::new(), Vec::new());
        for (position, offer) in offered.iter().enumerate() {
            match preparer.prepare(position, offer, &mut scratch)? {
                Ok(batch) => accepted.push(batch),
                Err(error) => refused.push((position, error)),
            }
        }
        drop((preparer, scratch));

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
            groups.push(Group { topic, block, batches: batches.into_iter().zip(spans).collect() });
        }
        Some(Prepared { catalog, groups, refused })
    }

    /// What the batches take before anything is decompressed or expanded.
    pub(crate) fn least_bytes(offered: &[Offered]) -> usize {
        offered.iter().map(|offer| offer.batch.len() + BATCH_BYTES).sum()
    }

    pub(crate) fn size_bytes(&self) -> usize {
        let batches = self.groups.iter().flat_map(|group| &group.batches);
        let expanded = batches.flat_map(|(batch, _)| &batch.expanded).map(TableRows::size_bytes);
        self.groups.iter().map(|group| group.block.size_bytes()).chain(expanded).sum()
    }
}

impl<'a> Preparer<'a> {
    /// `None` if a larger permit is needed.
    fn prepare(
        &mut self,
        position: usize,
        offer: &Offered,
        scratch: &mut Vec<u8>,
    ) -> Option<Result<PreparedBatch, AppendError>> {
        let outcome = (|| {
            let topic = self.catalog.table(offer.at.table).ok_or(PartitionError::Unknown)?;
            let batch = Batch::produced(&offer.batch)?;
            let heading = Heading::of(&batch, &topic.settings)?;
            if batch.codec() != Codec::None && scratch.capacity() == 0 {
                // Growing would copy it. What is never written takes no memory.
                let limit_bytes = self.request.limit_bytes(&topic.settings).min(self.room_bytes);
                scratch.reserve_exact(limit_bytes + MIB);
            }
            let Some(found) =
                self.request.inspect(&batch, &topic.settings, scratch, self.room_bytes)
            else {
                return Ok(None);
            };
            let (totals, records) = found?;
            let held_bytes = if batch.codec() == Codec::None { 0 } else { records.size_bytes() };
            let partition = offer.at.partition;
            let expanded = self.expand(topic, partition, records, held_bytes)?;
            Ok(expanded.map(|expanded| PreparedBatch {
                position,
                partition,
                heading,
                totals,
                expanded,
            }))
        })();
        // What a large batch has touched must not stay beside the rows of later ones.
        if scratch.len() > BLOCK_BYTES {
            *scratch = Vec::new();
        }
        let too_much = |limit_bytes| Err(BatchError::ExpandsTooFar { limit_bytes }.into());
        outcome.transpose().or(self.last_bytes.map(too_much))
    }

    /// `None` if the rows do not fit beside the `held_bytes` of their records.
    fn expand(
        &mut self,
        topic: &'a Arc<Table>,
        partition: PartitionId,
        records: Records<'_>,
        held_bytes: usize,
    ) -> Result<Option<Vec<TableRows>>, AppendError> {
        let Some((rule, target)) = self.catalog.expansion_of(topic) else {
            return Ok(Some(Vec::new()));
        };
        // It is put back only without rows in it.
        let kept = self.expander.take().filter(|(of, _)| Arc::ptr_eq(of, topic));
        let mut expander =
            kept.map_or_else(|| Expander::new(rule, target), |(_, expander)| expander);
        let (mut blocks, mut room_bytes) = (Vec::new(), self.room_bytes - held_bytes);
        let mut records = records.flatten().peekable();
        while let Some(record) = records.next() {
            if let Some(value) = record.value {
                if EXPANSION_COPIES * value.len() + 2 * expander.size_bytes() > room_bytes {
                    return Ok(None);
                }
                let offset = Offset(record.offset_delta);
                expander.push(Origin { partition, offset, broker_ms: 0 }, value);
            }
            if expander.is_full() || records.peek().is_none() && expander.size_bytes() > 0 {
                let rows = blocks.push_mut(TableRows::awaiting_offsets(expander.finish()));
                self.request.spend(rows.size_bytes())?;
                let Some(rest) = room_bytes.checked_sub(rows.size_bytes()) else { return Ok(None) };
                room_bytes = rest;
            }
        }
        (self.expander, self.room_bytes) = (Some((topic, expander)), room_bytes + held_bytes);
        Ok(Some(blocks))
    }
}

impl Shard {
    /// Appends each batch to the open commit, or refuses it. If one of their tables has changed
    /// since they were prepared, it does nothing and returns `None`.
    pub(crate) fn append_prepared(
        &mut self,
        Prepared { catalog, groups, refused }: Prepared,
        acting: Acting,
    ) -> Option<Vec<Result<Appended, AppendError>>> {
        let is_current = |Group { topic, .. }: &Group| {
            let target = catalog.expansion_of(topic).map(|(_, target)| target);
            [topic].into_iter().chain(target).all(|table| self.catalog.has(table))
        };
        if !groups.iter().all(is_current) {
            return None;
        }
        self.write_expanded_rows();
        let mut outcomes: Vec<_> =
            refused.into_iter().map(|(at, error)| (at, Err(error))).collect();
        let now_ms = self.wall_ms();
        for Group { topic, block, batches } in groups {
            let (mut runs, mut expanded) = (Vec::new(), Vec::new());
            for (batch, span) in batches {
                let admitted = self.admit(&topic, batch.partition, batch.heading, now_ms, acting);
                let outcome = admitted.and_then(|admission| match admission {
                    Admission::Retry(earlier) => Ok(earlier),
                    Admission::New(run) => {
                        let rows_bytes: usize =
                            batch.expanded.iter().map(TableRows::size_bytes).sum();
                        self.upkeep.claim_space(batch.heading.size_bytes + rows_bytes)?;
                        let run = Run { packed: Some(span), ..batch.totals.of(run) };
                        self.accept(topic.id, &run);
                        runs.push(run);
                        expanded.extend(batch.expanded.into_iter().map(|rows| (run, rows)));
                        Ok(self.appended(topic.at(run.partition), run.first, run.broker_ms))
                    }
                });
                outcomes.push((batch.position, outcome));
            }
            if !runs.is_empty() {
                self.writer.appender.draft(topic.id, runs, block, None);
            }
            for (source, rows) in expanded {
                self.write_expanded(&topic, rows, Some(&source));
            }
        }
        outcomes.sort_by_key(|(position, _)| *position);
        Some(outcomes.into_iter().map(|(_, outcome)| outcome).collect())
    }
}
