//! Reads every sealed file now and then, so that damage is found before a reader needs the rows.

use stoa_format::{SealedFile, SegmentNumber, TableId};
use stoa_io::DAY_MS;

use crate::maintenance::Maintainer;
use crate::maintenance::error::{JobResult, MaintenanceError};
use crate::maintenance::target::ShardAccess;

/// What one turn reads. At a turn a minute, that is 360 GiB a day for each shard.
const TURN_BYTES: u64 = 256 << 20;

/// A shard's files are checked no more often than this.
const ROUND_MS: i64 = DAY_MS;

#[derive(Debug, Default)]
pub struct Scrubber {
    /// The last file that was checked in this round.
    last: Option<(TableId, SegmentNumber)>,
    /// When the latest round that found a file began.
    began_ms: Option<i64>,
}

impl Scrubber {
    /// Checks the next files in turn, and stops after the last. Damage is reported to the shard.
    pub fn take_turn<A: ShardAccess>(&mut self, maintainer: &Maintainer<A>) -> JobResult {
        let (after, now_ms) = (self.last, maintainer.context.clock.steady_ms());
        if after.is_none() && self.began_ms.is_some_and(|began_ms| now_ms - began_ms < ROUND_MS) {
            return Ok(());
        }
        let lists = maintainer.shard.call(|shard| shard.lists())?;
        let rest = lists
            .iter()
            .filter(|(table, _)| after.is_none_or(|(last, _)| *table >= last))
            .flat_map(|(table, list)| {
                let next =
                    after.filter(|(last, _)| last == table).map_or(0, |(_, origin)| origin.0 + 1);
                list.since_origin(SegmentNumber(next))
                    .filter_map(|file| Some((file.origin, file.sealed()?)))
            });
        if after.is_none() {
            maintainer.mend_pages(&lists)?;
        }
        let mut bytes = 0;
        let turn = rest.take_while(|(_, file)| {
            bytes += file.length.max(1 << 20);
            bytes - file.length.max(1 << 20) < TURN_BYTES
        });
        let files: Vec<_> = turn.collect();
        self.last = files.last().map(|(origin, file)| (file.id.table, *origin));
        if after.is_none() && self.last.is_some() {
            self.began_ms = Some(now_ms);
        }
        let store = maintainer.store();
        let is_local = |file: &SealedFile| !store.disk.is_remote(&store.sealed_path(file.id));
        for file in files.into_iter().map(|(_, file)| file).filter(is_local) {
            let verified = maintainer
                .unless_removed(file.id.table, store.verify_sealed(file).map_err(Into::into));
            if let Err(MaintenanceError::Storage(error)) = verified {
                tracing::error!(%error, "the scrub could not verify a sealed file");
                if error.is_loss() {
                    maintainer
                        .shard
                        .call(move |shard| shard.note_damage(file.id, error.to_string()))?;
                }
            }
        }
        Ok(())
    }
}
