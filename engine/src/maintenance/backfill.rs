//! Expands the events that a topic had before its expansion.

use std::ops::ControlFlow;

use super::{Maintainer, MaintenanceError, Outcome, ShardAccess, Survey};
use crate::expansion::{Expander, Origin};
use crate::ids::{PartitionId, TableId};

/// The rows of one commit.
const STEP_BYTES: usize = 2 << 20;
/// Other maintenance gets a turn after this many commits.
const STEPS_IN_A_TURN: usize = 32;

impl<A: ShardAccess> Maintainer<A> {
    /// Returns whether it got anywhere. Events of an open transaction wait for its end.
    pub(crate) fn backfill(&self, topic: TableId) -> Outcome<bool> {
        let mut survey = self.survey(topic)?;
        let mut steps = 0;
        for partition in survey.partitions.keys().copied().collect::<Vec<_>>() {
            while steps < STEPS_IN_A_TURN && self.backfill_step(&mut survey, partition)? {
                steps += 1;
            }
        }
        Ok(steps > 0)
    }

    fn backfill_step(&self, survey: &mut Survey, partition: PartitionId) -> Outcome<bool> {
        let facts = survey.partitions.get_mut(&partition).expect("the survey listed it");
        let (cursor, until) =
            (facts.backfill.start, facts.backfill.end.min(facts.bounds.last_stable));
        if cursor >= until {
            return Ok(false);
        }
        let (topic, version) = (survey.snapshot.table.clone(), survey.catalog);
        let at = topic.at(partition);
        let prepared = self.shard.call(move |shard| {
            let rule = topic.expansion.as_ref()?;
            let expander = Expander::new(rule, shard.catalog().table(rule.target)?);
            let from = cursor.max(shard.bounds(&topic, partition).ok()?.start);
            Some((expander, shard.reader(&topic, partition, from, true, STEP_BYTES).ok()?))
        })?;
        let (mut expander, mut reader) = prepared.ok_or(MaintenanceError::Stale)?;
        reader.until = reader.until.min(until);

        let (mut size_bytes, mut end) = (0, reader.until);
        reader.read(|events, row| {
            let offset = events.offset(row);
            if size_bytes >= STEP_BYTES {
                end = offset;
                return ControlFlow::Break(());
            }
            if let Some(value) = events.value(row) {
                size_bytes += expander
                    .push(Origin { partition, offset, broker_ms: events.broker_ms(row) }, value);
            }
            ControlFlow::Continue(())
        })?;
        let rows = expander.finish();
        let congested = self.shard.call(move |shard| {
            shard.backfill(version, at, cursor..end, &rows).map(|()| shard.is_congested())
        })??;
        if congested {
            self.shard.settle()?;
        }
        facts.backfill.start = end;
        Ok(true)
    }
}
