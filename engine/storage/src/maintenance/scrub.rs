//! Reads every sealed file now and then, so that damage is found before a reader needs the rows.

use stoa_format::{FileLocation, SealedFile, SegmentNumber, TableId};

use crate::maintenance::Maintainer;
use crate::maintenance::error::JobResult;
use crate::maintenance::target::ShardAccess;

/// What one turn reads. At a turn a minute, that is 360 GiB a day for each shard.
const TURN_BYTES: u64 = 256 << 20;

/// Remembers the last file that was checked.
#[derive(Debug, Default)]
pub struct Scrubber(Option<(TableId, SegmentNumber)>);

impl Scrubber {
    /// Checks the next files in turn, and stops after the last. Damage is reported to the shard.
    pub fn take_turn<A: ShardAccess>(&mut self, maintainer: &Maintainer<A>) -> JobResult {
        let after = self.0;
        let files = maintainer.shard.call(move |shard| {
            let rest = shard
                .data_files()
                .filter(|(table, data_file)| Some((*table, data_file.origin)) > after);
            let sealed = rest.filter_map(|(_, data_file)| match data_file.location {
                FileLocation::Sealed(file) => Some((data_file.origin, file)),
                FileLocation::Segment(_) => None,
            });
            let mut bytes = 0;
            let turn = sealed.take_while(|(_, file)| {
                bytes += file.length.max(1 << 20);
                bytes - file.length.max(1 << 20) < TURN_BYTES
            });
            (turn.collect::<Vec<_>>(), shard.pin())
        })?;
        self.0 = files.0.last().map(|(origin, file)| (file.id.table, *origin));
        let store = maintainer.store();
        let is_local = |file: &SealedFile| !store.disk.is_remote(&store.sealed_path(file.id));
        for file in files.0.into_iter().map(|(_, file)| file).filter(is_local) {
            if let Err(error) = store.verify_sealed(file) {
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
