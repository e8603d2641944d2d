//! A set of rows, each named by its partition and offset. It takes between a bit and two bytes for each.

use std::collections::BTreeMap;
use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use roaring::RoaringBitmap;
use serde::{Deserialize, Serialize};

use crate::ids::{Offset, PartitionId};
use crate::summary::Summary;

/// A *chunk* is this many neighbouring offsets, and so takes at most 128 KiB.
const CHUNK_OFFSETS: i64 = 1 << 20;
/// What a chunk takes besides its bitmap.
const CHUNK_BYTES: usize = 32;
const FEW_ROWS: u64 = 1024;
/// Rows that come in any order are sorted this many at a time.
const SORTED_ROWS: usize = 1 << 18;

/// A partition, and the number of a chunk in it.
pub(crate) type ChunkId = (PartitionId, i64);

/// A clone shares its chunks. None of those is empty.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct RowSet(BTreeMap<ChunkId, Arc<RoaringBitmap>>);

fn place_of(partition: PartitionId, offset: Offset) -> (ChunkId, u32) {
    ((partition, offset.0.div_euclid(CHUNK_OFFSETS)), offset.0.rem_euclid(CHUNK_OFFSETS) as u32)
}

/// The part of `offsets` that lies in a chunk, counted from its start.
fn part_in((_, chunk): ChunkId, offsets: &Range<Offset>) -> Range<u32> {
    let first = Offset(chunk.saturating_mul(CHUNK_OFFSETS));
    let inside = |offset: Offset| (offset - first).clamp(0, CHUNK_OFFSETS) as u32;
    inside(offsets.start)..inside(offsets.end.max(offsets.start))
}

impl RowSet {
    /// Those that have any of `offsets`. There is at least one.
    pub fn chunks_of(partition: PartitionId, offsets: &Range<Offset>) -> RangeInclusive<ChunkId> {
        let last = offsets.start.max(offsets.end + -1);
        place_of(partition, offsets.start).0..=place_of(partition, last).0
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn len(&self) -> u64 {
        self.0.values().map(|bits| bits.len()).sum()
    }

    pub fn size_bytes(&self) -> usize {
        self.0.values().map(|bits| CHUNK_BYTES + bits.serialized_size()).sum()
    }

    pub fn contains(&self, partition: PartitionId, offset: Offset) -> bool {
        let (id, bit) = place_of(partition, offset);
        self.0.get(&id).is_some_and(|bits| bits.contains(bit))
    }

    /// Returns whether it is new.
    pub fn insert(&mut self, partition: PartitionId, offset: Offset) -> bool {
        let (id, bit) = place_of(partition, offset);
        Arc::make_mut(self.0.entry(id).or_default()).insert(bit)
    }

    /// In order.
    pub fn iter(&self) -> impl Iterator<Item = (PartitionId, Offset)> {
        self.0.iter().flat_map(|(&(partition, chunk), bits)| {
            let first = Offset(chunk.saturating_mul(CHUNK_OFFSETS));
            bits.iter().map(move |bit| (partition, first + bit.into()))
        })
    }

    /// Where the rows of each chunk end, in order.
    pub fn ends(&self) -> impl Iterator<Item = (PartitionId, Offset)> {
        self.0.iter().filter_map(|(&(partition, chunk), bits)| {
            Some((
                partition,
                Offset(chunk.saturating_mul(CHUNK_OFFSETS)) + i64::from(bits.max()? + 1),
            ))
        })
    }

    /// Those of its rows that are among a partition's `offsets`.
    pub fn within(&self, partition: PartitionId, offsets: Range<Offset>) -> RowSet {
        let parts = self.0.range(RowSet::chunks_of(partition, &offsets)).map(|(id, bits)| {
            let part = part_in(*id, &offsets);
            let own = match bits.range_cardinality(part.clone()) {
                count if count == bits.len() => return (*id, bits.clone()),
                // An intersection goes through all of the 65,536 offsets around them.
                ..FEW_ROWS => RoaringBitmap::from_sorted_iter(bits.range(part)).expect("they rise"),
                _ => {
                    let mut wanted = RoaringBitmap::new();
                    wanted.insert_range(part);
                    &**bits & &wanted
                }
            };
            (*id, Arc::new(own))
        });
        RowSet(parts.filter(|(_, bits)| !bits.is_empty()).collect())
    }

    /// False only if it has none of the summarised rows.
    pub fn may_overlap(&self, Summary { partitions, offsets, .. }: &Summary) -> bool {
        let offsets = offsets.0..offsets.1 + 1;
        let chunks = self.0.range((partitions.0, i64::MIN)..);
        (chunks.take_while(|((partition, _), _)| *partition <= partitions.1))
            .any(|(id, bits)| bits.range_cardinality(part_in(*id, &offsets)) > 0)
    }

    pub fn add(&mut self, other: &RowSet) {
        for (id, bits) in &other.0 {
            let own = self.0.entry(*id);
            own.and_modify(|own| *Arc::make_mut(own) |= &**bits).or_insert_with(|| bits.clone());
        }
    }

    pub fn remove(&mut self, other: &RowSet) {
        self.0.retain(|id, own| {
            other.0.get(id).inspect(|bits| *Arc::make_mut(own) -= &***bits);
            !own.is_empty()
        });
    }

    /// Takes out the rows of the partitions that are `wanted`.
    pub fn take_partitions(&mut self, wanted: impl Fn(PartitionId) -> bool) -> RowSet {
        RowSet(self.0.extract_if(.., |(partition, _), _| wanted(*partition)).collect())
    }

    /// Takes out the rows of the chunks before `end`.
    pub fn take_before(&mut self, end: ChunkId) -> RowSet {
        RowSet(self.0.extract_if(..end, |_, _| true).collect())
    }

    /// Those of each partition's rows that are at its `start` or later.
    pub fn since(&self, start: impl Fn(PartitionId) -> Offset) -> RowSet {
        let partitions = std::collections::BTreeSet::from_iter(self.0.keys().map(|id| id.0));
        let parts =
            partitions.into_iter().map(|own| self.within(own, start(own)..Offset(i64::MAX)));
        RowSet(parts.flat_map(|part| part.0).collect())
    }

    pub(crate) fn first_chunk(&self) -> Option<ChunkId> {
        self.0.keys().next().copied()
    }

    /// Makes long runs of neighbouring rows take next to nothing.
    pub fn compress(&mut self) {
        self.0.values_mut().for_each(|bits| _ = Arc::make_mut(bits).optimize());
    }

    /// In order, each of about `size_bytes` or less.
    pub fn into_parts(self, size_bytes: usize) -> impl Iterator<Item = RowSet> {
        let mut chunks = self.0.into_iter().peekable();
        std::iter::from_fn(move || {
            let (mut part, mut used_bytes) = (RowSet::default(), 0);
            while let Some((id, bits)) = chunks.next_if(|_| used_bytes < size_bytes) {
                used_bytes += CHUNK_BYTES + bits.serialized_size();
                part.0.insert(id, bits);
            }
            (!part.is_empty()).then_some(part)
        })
    }
}

/// Gathers many rows that come in any order, much faster than [`RowSet::insert`].
#[derive(Debug, Default)]
pub struct RowSetBuilder {
    rows: RowSet,
    unsorted: foldhash::HashMap<ChunkId, Vec<u32>>,
    unsorted_rows: usize,
}

impl RowSetBuilder {
    #[inline]
    pub fn push(&mut self, partition: PartitionId, offset: Offset) {
        let (id, bit) = place_of(partition, offset);
        self.unsorted.entry(id).or_default().push(bit);
        self.unsorted_rows += 1;
        if self.unsorted_rows == SORTED_ROWS {
            self.sort();
        }
    }

    fn sort(&mut self) {
        self.unsorted_rows = 0;
        for (id, mut bits) in self.unsorted.drain() {
            bits.sort_unstable();
            *Arc::make_mut(self.rows.0.entry(id).or_default()) |= RoaringBitmap::from_iter(bits);
        }
    }

    pub fn finish(mut self) -> RowSet {
        self.sort();
        self.rows
    }
}

impl FromIterator<(PartitionId, Offset)> for RowSet {
    fn from_iter<I: IntoIterator<Item = (PartitionId, Offset)>>(rows: I) -> RowSet {
        let mut builder = RowSetBuilder::default();
        rows.into_iter().for_each(|(partition, offset)| builder.push(partition, offset));
        builder.finish()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::encoding::{decode, encode};

    #[test]
    fn it_behaves_as_a_plain_set_does_across_the_edges_of_chunks() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut near_edge = || Offset(random.i64(1..4) * CHUNK_OFFSETS + random.i64(-9..9));
        for _ in 0..200 {
            let [one, other] = [(); 2].map(|()| {
                BTreeSet::from_iter((0..40).map(|number| (PartitionId(number % 2), near_edge())))
            });
            let [mut rows, others] = [&one, &other].map(|all| RowSet::from_iter(all.clone()));
            let offsets = near_edge()..near_edge();
            let inside = one.iter().filter(|row| row.0.0 == 1 && offsets.contains(&row.1));
            assert!(rows.within(PartitionId(1), offsets.clone()).iter().eq(inside.copied()));
            let later = one.iter().filter(|row| row.1 >= offsets.start);
            assert!(rows.since(|_| offsets.start).iter().eq(later.copied()));

            rows.add(&others);
            rows.compress();
            let parts = Vec::from_iter(decode::<RowSet>(&encode(&rows)).unwrap().into_parts(100));
            assert!(parts.iter().flat_map(RowSet::iter).eq(one.union(&other).copied()));
            rows.remove(&others);
            assert!(rows.iter().eq(one.difference(&other).copied()));
        }
    }
}
