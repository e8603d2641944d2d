//! Finds the events that deleting others from a compacted topic would uncover.

use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use stoa_format::{Offset, PartitionId, RowSet, RowSetBuilder, field};
use stoa_io::StorageError;

use crate::maintenance::keys::LatestOffsets;
use crate::read::filters::WithKeys;
use crate::read::snapshot::Snapshot;
use crate::read::stored_scan::StoredScan;
use crate::read::wanted::{Wanted, row_ids};

/// For this many keys, the files' bloom filters are asked.
const FEW_KEYS: usize = 100;

fn keyed_events(batch: &RecordBatch) -> impl Iterator<Item = (PartitionId, &[u8], Offset)> {
    let (partitions, offsets) = row_ids(batch, 0);
    let events = partitions.iter().zip(offsets).zip(batch.column(2).as_binary::<i32>());
    events.filter_map(|((partition, offset), key)| {
        Some((PartitionId(*partition), key?, Offset(*offset)))
    })
}

/// The earlier events that have the key of one of `deleted`. `parts` are the topic's. It works through as many keys
/// at a time as fit in `memory_bytes`, and blocks.
pub fn older_versions(
    parts: &[Arc<Snapshot>],
    deleted: &RowSet,
    memory_bytes: usize,
) -> Result<RowSet, StorageError> {
    let Some(first) = parts.first() else { return Ok(RowSet::default()) };
    let (schema, mut older) = (
        first.table.project(&[field::PARTITION, field::OFFSET, field::KEY]),
        RowSetBuilder::default(),
    );
    // An earlier event may be in a transaction that commits afterwards.
    let all =
        Vec::from_iter(parts.iter().map(|part| Arc::new(Snapshot::clone(part).revealing_all())));
    let mut sweep = |latest: &LatestOffsets, keys: Vec<Vec<u8>>| {
        let filter = (keys.len() <= FEW_KEYS).then(|| Arc::new(WithKeys(keys)) as _);
        for batch in StoredScan::new(&all, schema.clone(), Wanted::live(), filter).batches() {
            let batch = batch?;
            let superseded = keyed_events(&batch)
                .filter(|(partition, key, offset)| latest.supersedes(*partition, key, *offset));
            superseded.for_each(|(partition, _, offset)| older.push(partition, offset));
        }
        Ok::<_, StorageError>(())
    };
    let (mut latest, mut keys) = (LatestOffsets::new(memory_bytes), Vec::new());
    for batch in
        StoredScan::new(parts, schema.clone(), Wanted::Only(deleted.clone()), None).batches()
    {
        for (partition, key, offset) in keyed_events(&batch?) {
            while !latest.insert(partition, key, offset) {
                sweep(&latest, std::mem::take(&mut keys))?;
                latest = LatestOffsets::new(memory_bytes);
            }
            keys.extend((keys.len() <= FEW_KEYS).then(|| key.to_vec()));
        }
    }
    sweep(&latest, keys)?;
    Ok(older.finish())
}
