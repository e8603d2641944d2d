//! Writes sealed files again in the types that their table's view asks for.

use stoa_format::TableId;

use crate::export::fitness::unfit_files;
use crate::maintenance::Maintainer;
use crate::maintenance::error::JobResult;
use crate::maintenance::rewrite::Unreadable;
use crate::maintenance::target::ShardAccess;

impl<A: ShardAccess> Maintainer<A> {
    /// It begins no further file after `most_ms`, so that a large table does not hold the others up.
    pub(super) fn convert(&self, table: TableId, most_ms: i64) -> JobResult {
        let (job, began_ms) = (self.unpinned_snapshot(table)?, self.context.clock.steady_ms());
        let (wanted, mut outcome) = (job.is_for_iceberg(), Ok(()));
        for file in unfit_files(&job.rows.files.list, &job.rows.table, wanted) {
            let now = self.unpinned_snapshot(table)?;
            if now.is_for_iceberg() != wanted || self.context.clock.steady_ms() - began_ms > most_ms
            {
                break;
            }
            // A damaged file does not keep the others as they are.
            let replaced = self.replace(&now, &[*file], Unreadable::Fail);
            outcome = outcome.and(self.unless_expired(table, *file, replaced));
            self.store_pages(table)?;
        }
        outcome
    }
}
