//! The partitions of one fetch request, read together.
//!
//! Left to itself, each reader would wait for one small read after another. Here their next reads are
//! listed first, and put to the disk all at once. What comes back goes to the cache, where the readers
//! find it. So nothing here can fail a fetch: a reader meets any error again by itself.

use std::ops::ControlFlow;

use stoa_format::TablePartition;

use crate::read::files::RowRange;
use crate::read::partition::PartitionReader;
use crate::read::read_limit::ReadLimit;
use crate::read::records::FetchedRecords;
use crate::store::loads::Loads;

/// Tells each of `readers` how many of its topic's partitions are being read near it, in this request
/// and in other recent ones. The more they are, the sooner it reads whole blocks. It blocks.
pub fn find_neighbours<'a>(readers: impl Iterator<Item = &'a mut PartitionReader>) {
    let mut placed = Vec::new();
    for reader in readers {
        if let Some(stripe) = reader.first_stripe() {
            reader.files.store.read_positions.note(reader.table.at(reader.partition), stripe);
            placed.push((reader, stripe));
        }
    }
    // Without room in the cache, each partition would read the same whole blocks again.
    placed.retain(|(reader, _)| reader.files.store.can_share_blocks());
    for (reader, stripe) in placed {
        reader.read_with(reader.files.store.read_positions.near(reader.topic(), stripe));
    }
}

/// Loads what fetches of `readers` will need, in their order, each with its limit and until they have
/// `total_bytes`. They must be of one shard. It blocks.
pub fn read_ahead<'a>(
    readers: impl Iterator<Item = (&'a mut PartitionReader, usize)>,
    mut total_bytes: usize,
) {
    let mut readers = readers.peekable();
    let Some((first, _)) = readers.peek() else { return };
    let store = first.files.store.clone();
    let mut loads = Loads::new(&store);
    for (reader, max_bytes) in readers {
        if total_bytes == 0 || loads.is_full() {
            break;
        }
        let expected_bytes = reader.list_loads(max_bytes.min(total_bytes), &mut loads);
        reader.expected_bytes = Some(expected_bytes);
        total_bytes = total_bytes.saturating_sub(expected_bytes);
    }
    loads.run();
}

impl PartitionReader {
    /// Moves it past `records`, which a fetch of it has returned, for the sake of [`read_ahead`].
    pub fn pass_over(&mut self, records: &FetchedRecords) {
        self.from = records.end.clamp(self.from, self.until);
    }

    /// `None` if its first rows are in Parquet.
    fn first_stripe(&self) -> Option<u64> {
        let mut position = None;
        let _ = self.walk_from(i64::MIN, true, |range, _| {
            if let RowRange::Run { segment, entry, .. } = range {
                position = Some(self.files.store.stripe(segment, entry.location.position));
            }
            Ok(ControlFlow::Break(()))
        });
        position
    }

    /// Returns about how large the answer will be.
    fn list_loads(&self, max_bytes: usize, loads: &mut Loads<'_>) -> usize {
        let (mut read_limit, mut used_bytes) = (ReadLimit::new(self, max_bytes), 0);
        let _ = self.walk_from(i64::MIN, true, |range, _| {
            // A large one is read under a permit of its own.
            if used_bytes >= max_bytes
                || loads.is_full()
                || !read_limit.allows(&range, used_bytes)
                || range.working_bytes(&self.files.store) > 0
            {
                return Ok(ControlFlow::Break(()));
            }
            let stored_bytes = match range {
                RowRange::Sealed(footer, sealed) => {
                    loads.slab(footer, sealed.slab, self.table.settings.log_append_time);
                    sealed.extent.event_bytes
                }
                RowRange::Run { segment, partition, entry, block, alone } => {
                    match (block, alone) {
                        (Some(_), _) => {}
                        (None, Some(table)) => {
                            loads.run_alone(segment, TablePartition { table, partition }, entry)
                        }
                        (None, None) => loads.block(segment, entry.location),
                    }
                    entry
                        .parts
                        .map_or(entry.event_bytes, |parts| {
                            parts.values.length.saturating_add(parts.others.length)
                        })
                        .into()
                }
            };
            used_bytes += range.extent().bytes_from(self.from, stored_bytes) + 1;
            Ok(ControlFlow::Continue(()))
        });
        used_bytes
    }
}
