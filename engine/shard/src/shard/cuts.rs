//! A shard's part in a backup: one commit, after which it begins no other until every shard has made its own.
//!
//! A shard acts only on what is durable. So none of those commits depends on anything that another one lacks,
//! and together they are what a power cut could have left. Producers go on being accepted meanwhile.

use stoa_format::{BlockKind, Nonce};
use stoa_io::SECOND_MS;
use stoa_storage::Cut;

use crate::shard::Shard;

/// Then commits go on, because whoever takes the backup may have died.
const MAX_HOLD_MS: i64 = 3 * SECOND_MS;

#[derive(Debug)]
pub(super) struct BackupCut {
    id: Nonce,
    /// Set once its commit has begun.
    held_until_ms: Option<i64>,
    /// Set once that is durable.
    cut: Option<Cut>,
}

impl Shard {
    /// Has the next commit be the backup's. Returns false if another backup is taking its own.
    #[doc(hidden)]
    pub fn begin_cut(&mut self, id: Nonce) -> bool {
        let is_free = self.commits.backup.is_none() && self.failure.is_none();
        if is_free {
            self.commits.backup = Some(BackupCut { id, held_until_ms: None, cut: None });
            self.writer.appender.block(BlockKind::Change, &[]);
        }
        is_free
    }

    /// Lets commits go on. Returns the backup's, unless they have gone on already.
    #[doc(hidden)]
    pub fn end_cut(&mut self, id: Nonce) -> Option<Cut> {
        self.commits.backup.take_if(|own| own.id == id)?.cut
    }

    pub(super) fn is_paused_for_backup(&self) -> bool {
        self.commits.backup.as_ref().is_some_and(|own| own.held_until_ms.is_some())
    }

    /// For a commit that is beginning.
    pub(super) fn begins_backup(&mut self) -> bool {
        let Some(own) = &mut self.commits.backup else { return false };
        own.held_until_ms = Some(self.context.clock.steady_ms() + MAX_HOLD_MS);
        true
    }

    pub(super) fn note_cut_for_backup(&mut self, cut: Option<&Cut>) {
        if let Some(own) = self.commits.backup.as_mut().filter(|own| own.held_until_ms.is_some()) {
            own.cut = cut.cloned();
        }
    }

    pub(super) fn end_overdue_cut(&mut self, now_ms: i64) {
        self.commits
            .backup
            .take_if(|own| own.held_until_ms.is_some_and(|until_ms| until_ms <= now_ms));
    }
}
