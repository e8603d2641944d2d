//! In which stripe of a shard's log each partition has lately been read.

use std::collections::BTreeMap;
use std::sync::Mutex;

use foldhash::HashMap;
use stoa_format::{TableId, TablePartition};

/// A partition is forgotten after this many reads of others, or four for each that is known.
const MIN_REMEMBERED_READS: u64 = 1024;

#[derive(Debug, Default)]
pub(crate) struct ReadPositions(Mutex<Readers>);

#[derive(Debug, Default)]
struct Readers {
    /// Each with the count of reads at its last one.
    stripes: HashMap<TablePartition, (u64, u64)>,
    counts: BTreeMap<(TableId, u64), usize>,
    reads: u64,
}

impl ReadPositions {
    pub(crate) fn note(&self, at: TablePartition, stripe: u64) {
        let own = &mut *self.0.lock().expect("no holder panics");
        own.reads += 1;
        *own.counts.entry((at.table, stripe)).or_default() += 1;
        let mut gone: Vec<_> = own
            .stripes
            .insert(at, (stripe, own.reads))
            .map(|before| (at, before))
            .into_iter()
            .collect();
        if own.reads.is_multiple_of(MIN_REMEMBERED_READS) {
            let oldest =
                own.reads.saturating_sub(MIN_REMEMBERED_READS.max(4 * own.stripes.len() as u64));
            gone.extend(own.stripes.extract_if(|_, (_, read)| *read < oldest));
        }
        for (at, (stripe, _)) in gone {
            let count = own.counts.entry((at.table, stripe)).or_insert(1);
            *count -= 1;
            if *count == 0 {
                own.counts.remove(&(at.table, stripe));
            }
        }
    }

    /// How many of a topic's partitions are being read so near that the cache keeps a block from the one until the other.
    pub(crate) fn near(&self, table: TableId, stripe: u64) -> usize {
        const NEAR_STRIPES: u64 = 6;
        let own = self.0.lock().expect("no holder panics");
        let near = (table, stripe.saturating_sub(NEAR_STRIPES))
            ..=(table, stripe.saturating_add(NEAR_STRIPES));
        own.counts.range(near).map(|(_, count)| count).sum()
    }
}
