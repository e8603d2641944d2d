//! Follows a mirror's source in what is not an event: gaps, starts, and groups' offsets.

use std::collections::BTreeMap;

use stoa_format::{Offset, TablePartition, ViewName};

use crate::committed::Offsets;
use crate::groups::GroupError;
use crate::mirrored::MirrorPosition;
use crate::shard::Shard;
use crate::state::Change;

impl Shard {
    #[doc(hidden)]
    pub fn mirror_position(&self, at: TablePartition) -> MirrorPosition {
        let own = self.state.partition(at);
        MirrorPosition {
            at,
            start: own.map_or(Offset(0), |own| own.start),
            next: own.map_or(Offset(0), |own| own.next),
            mark: own.and_then(|own| own.source.as_deref().copied()).unwrap_or_default(),
        }
    }

    /// Moves mirrored partitions forward, and never back. A start moves only as far as is durable, so it
    /// may take a second call after the commit.
    #[doc(hidden)]
    pub fn follow_source(&mut self, positions: &[MirrorPosition]) {
        let moved = positions.iter().filter_map(|wanted| {
            let topic = self.catalog.table(wanted.at.table).filter(|topic| topic.takes_copies())?;
            let (bounds, own) =
                (self.bounds(topic, wanted.at.partition).ok()?, self.mirror_position(wanted.at));
            let start = wanted.start.min(bounds.high_watermark).max(own.start);
            Some(MirrorPosition { start, ..*wanted })
                .filter(|moved| moved.next >= own.next && *moved != own)
        });
        let moved = Vec::from_iter(moved);
        if !moved.is_empty() {
            self.change(Change::Mirrored(moved));
        }
    }

    /// Returns whether the group took them all. It keeps any that it has committed here.
    #[doc(hidden)]
    pub fn mirror_offsets(
        &mut self,
        group: &ViewName,
        offsets: Offsets,
    ) -> Result<bool, GroupError> {
        self.with_groups(|groups, shard| groups.mirror_offsets(shard, group, offsets))
    }

    /// Cuts the offsets that a mirror has brought back to these ends.
    #[doc(hidden)]
    pub fn limit_mirrored_offsets(&mut self, ends: &BTreeMap<TablePartition, Offset>) {
        self.with_groups(|groups, _| groups.limit_mirrored_offsets(ends));
    }
}
