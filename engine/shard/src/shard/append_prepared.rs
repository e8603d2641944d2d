//! Gives offsets to a request that was prepared on another thread.

use crate::error::AppendError;
use crate::offered::{Acting, Appended};
use crate::prepare::{BatchGroup, Prepared, Refused};
use crate::shard::Shard;
use crate::shard::append::Admission;

impl Shard {
    /// Appends each batch to the open commit, or refuses it. If one of their tables has changed
    /// since they were prepared, it does nothing and returns `None`.
    pub fn append_prepared(
        &mut self,
        Prepared { catalog, groups, refused, .. }: Prepared,
        acting: Acting,
    ) -> Option<Vec<Result<Appended, AppendError>>> {
        let is_current = |BatchGroup { topic, .. }: &BatchGroup| {
            let targets = catalog.expansions_of(topic).map(|(_, target)| target);
            [topic].into_iter().chain(targets).all(|table| self.catalog.has(table))
        };
        if !groups.iter().all(is_current) {
            return None;
        }
        self.write_expanded_rows();
        let (now_ms, mut outcomes) = (self.wall_ms(), Vec::new());
        let mut refused = refused.into_iter().peekable();
        for BatchGroup { topic, block, batches } in groups {
            let (mut runs, mut expanded) = (Vec::new(), Vec::new());
            for (batch, parts) in batches {
                while let Some(one) = refused.next_if(|one| one.position < batch.position) {
                    outcomes.push(self.refuse_unless_retry(one, acting));
                }
                let admitted = acting.may_follow(outcomes.last()).and_then(|()| {
                    self.admit(&topic, batch.partition, batch.heading, now_ms, acting)
                });
                let outcome = admitted.and_then(|admission| match admission {
                    Admission::Retry(earlier) => Ok(earlier),
                    Admission::New(run) => {
                        let rows_bytes: usize =
                            batch.expanded.iter().map(|(_, rows)| rows.size_bytes()).sum();
                        self.spare_space.claim(batch.heading.size_bytes + rows_bytes)?;
                        let run = batch.totals.of(run).in_batch(parts);
                        let run = batch.copied.map_or(run, |times| {
                            let before = self.state.partition(topic.at(run.partition));
                            times.place(run, before.map_or(0, |own| own.broker_ms))
                        });
                        self.accept(topic.id, &run);
                        runs.push(run);
                        expanded.extend(batch.expanded.into_iter().map(|rows| (run, rows)));
                        Ok(self.appended(topic.at(run.partition), run.first, run.broker_ms))
                    }
                });
                outcomes.push(outcome);
            }
            if !runs.is_empty() {
                self.writer.appender.draft(topic.id, runs, block, None);
            }
            for (source, (target, rows)) in expanded {
                self.write_expanded(&topic, (source.partition, target), rows, Some(&source));
            }
        }
        outcomes.extend(refused.map(|one| self.refuse_unless_retry(one, acting)));
        Some(outcomes)
    }

    fn refuse_unless_retry(
        &self,
        Refused { at, heading, error, .. }: Refused,
        acting: Acting,
    ) -> Result<Appended, AppendError> {
        let admitted = self.catalog.table(at.table).zip(heading).map(|(topic, heading)| {
            self.admit(topic, at.partition, heading, self.wall_ms(), acting)
        });
        match admitted {
            Some(Ok(Admission::Retry(earlier))) => Ok(earlier),
            _ => Err(error),
        }
    }
}
