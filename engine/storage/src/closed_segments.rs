//! The closed segments of a shard that some table still has rows in.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use stoa_format::{ClosedSegment, DataFile, FileLocation, IndexLocation, SegmentNumber};

/// A clone is cheap, and never changes.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct ClosedSegments(Arc<BTreeMap<SegmentNumber, Held>>);

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Held {
    segment: ClosedSegment,
    /// How many data files have it among their segments.
    holders: u32,
}

impl ClosedSegments {
    pub fn iter(&self) -> impl ExactSizeIterator<Item = ClosedSegment> {
        self.0.values().map(|held| held.segment)
    }

    pub fn contains(&self, number: SegmentNumber) -> bool {
        self.0.contains_key(&number)
    }

    /// Those that the rows of `file` may be in, oldest first.
    pub fn of(&self, file: &DataFile) -> impl Iterator<Item = ClosedSegment> {
        let last = match file.location {
            FileLocation::Segment(last) => Some(last),
            FileLocation::Sealed(_) => None,
        };
        let earlier = self.0.range(file.origin..).map(|(_, held)| held.segment);
        let earlier = earlier
            .take_while(move |segment| last.is_some_and(|last| segment.number < last.number));
        // A repair asks for them all as salvaged ones, before it has made them so.
        let salvaged =
            last.map(|last| last.index).filter(|index| *index == IndexLocation::Salvaged);
        earlier
            .map(move |segment| ClosedSegment {
                index: salvaged.unwrap_or(segment.index),
                ..segment
            })
            .chain(last)
    }

    fn within(
        &mut self,
        numbers: RangeInclusive<SegmentNumber>,
    ) -> impl Iterator<Item = &mut Held> {
        let from = Arc::make_mut(&mut self.0).range_mut(numbers.start()..);
        from.take_while(move |(number, _)| *number <= numbers.end()).map(|(_, held)| held)
    }

    /// Counts one more holder of `last`, and of those from `first` up to it.
    pub fn hold(&mut self, first: SegmentNumber, last: ClosedSegment) {
        let held = Arc::make_mut(&mut self.0)
            .entry(last.number)
            .or_insert(Held { segment: last, holders: 0 });
        // A repair may have changed where its index comes from.
        held.segment = last;
        self.within(first..=last.number).for_each(|held| held.holders += 1);
    }

    /// For a data file that has left its list. Returns the segments that nothing holds any more.
    pub fn release(&mut self, file: &DataFile) -> Vec<ClosedSegment> {
        let Some(numbers) = file.segments() else { return Vec::new() };
        let unused = self.within(numbers).filter_map(|held| {
            held.holders = held.holders.saturating_sub(1);
            (held.holders == 0).then_some(held.segment)
        });
        let unused: Vec<_> = unused.collect();
        unused.iter().for_each(|segment| _ = Arc::make_mut(&mut self.0).remove(&segment.number));
        unused
    }
}
