//! A consumer of one partition in a thousand, in segments that are not sealed yet.

use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::Result;
use stoa_benches::workload::batch_of;
use stoa_format::{Batch, Codec, Offset, PartitionId};
use stoa_storage::{FetchLimits, JobTarget};

use crate::rig::Rig;

const PARTITIONS: i32 = 1000;
const WRITTEN_BYTES: usize = 512 << 20;

pub(crate) fn measure(parent: &Path) -> Result<()> {
    for events in [1, 16] {
        let mut rig = Rig::new(parent)?;
        let topic = rig.create("t", PARTITIONS)?;
        let value = || std::iter::repeat_with(|| fastrand::u8(..)).take(1000).collect();
        let bytes =
            batch_of(Codec::None, &std::iter::repeat_with(value).take(events).collect::<Vec<_>>());
        let (batch, rounds) =
            (Batch::produced(&bytes)?, WRITTEN_BYTES / bytes.len() / PARTITIONS as usize);
        for _ in 0..rounds {
            (0..PARTITIONS).try_for_each(|partition| rig.append(&topic, partition, &batch))?;
            rig.commit()?;
        }
        rig.shard().close_active_segment();
        rig.commit()?;
        rig.restart()?;
        // The first consumer also reads the segments' indexes, which then serve all the others.
        for (partition, who) in
            [(PartitionId(333), "the first consumer"), (PartitionId(777), "the next")]
        {
            rig.counts.read_bytes.store(0, Relaxed);
            let (mut from, mut delivered_bytes) = (Offset(0), 0);
            while from < Offset((rounds * events) as i64) {
                let reader = rig.shard().reader(&topic, partition, from, true, 1 << 20)?;
                let records = reader.fetch(FetchLimits {
                    max_bytes: 1 << 20,
                    at_least_one: true,
                    unreadable: None,
                })?;
                delivered_bytes += records.len();
                let mut rest = &records[..];
                while !rest.is_empty() {
                    from = Batch::read(&mut rest)?.end_offset();
                }
            }
            let times = rig.counts.read_bytes.load(Relaxed) as f64 / delivered_bytes as f64;
            println!(
                "one partition of {PARTITIONS}, batches of {events} KB, {who}: {times:.1} bytes read for each one delivered"
            );
        }
    }
    Ok(())
}
