//! Expanded rows gather in builders, so that many small batches share one block.
//!
//! Invariant: they are written before any change and before the commit ends, and so always share
//! their events' commit.

use std::collections::BTreeMap;
use std::sync::Arc;

use stoa_catalog::{Catalog, Table};
use stoa_decode::Expander;
use stoa_format::{Appender, Records, Run, TableId};
use stoa_storage::count_errors;

use crate::metrics::ShardMetrics;

/// The work of setting an expander up, for each column, in about nanoseconds.
const COLUMN_WORK: usize = 1000;

#[derive(Debug, Default)]
pub(crate) struct Expansions {
    pub(crate) by_topic: BTreeMap<TableId, Gathered>,
    /// The topics whose builders hold rows.
    pub(crate) unwritten: Vec<TableId>,
    pub(crate) unwritten_bytes: usize,
}

#[derive(Debug)]
pub(crate) struct Gathered {
    pub(crate) target: TableId,
    pub(crate) expander: Expander,
    pub(crate) runs: Vec<Run>,
}

impl Expansions {
    /// `None` if the topic has no expansion.
    pub(crate) fn gathered(&mut self, catalog: &Catalog, topic: &Table) -> Option<&mut Gathered> {
        let (rule, target) = catalog.expansion_of(topic)?;
        Some(self.by_topic.entry(topic.id).or_insert_with(|| Gathered {
            target: target.id,
            expander: Expander::new(catalog, topic, (rule, target)),
            runs: Vec::new(),
        }))
    }

    /// Whether the topic's events can be expanded here, and need not be prepared.
    pub(crate) fn are_simple(catalog: &Catalog, topic: &Table) -> bool {
        let is_simple =
            |(_, target): (_, &Arc<Table>)| Expander::is_simple(&target.filling().options);
        topic.rebuild().is_none() && catalog.expansion_of(topic).is_none_or(is_simple)
    }

    /// The most that expanding these `rows` events can be, in about nanoseconds. `None` if they must be prepared.
    pub(crate) fn most_work(
        &mut self,
        catalog: &Catalog,
        topic: &Table,
        rows: usize,
        records: Records<'_>,
    ) -> Option<usize> {
        let Some(rule) = &topic.expansion else { return Some(0) };
        let is_new = !self.by_topic.contains_key(&topic.id);
        let setting_up = usize::from(is_new) * COLUMN_WORK * rule.mappings.len();
        let expanding = self
            .gathered(catalog, topic)
            .map_or(Some(0), |own| own.expander.most_work(rows, records))?;
        Some(expanding.saturating_add(setting_up))
    }

    /// Appends the rows that wait in builders.
    pub(crate) fn write(&mut self, appender: &mut Appender, metrics: &mut ShardMetrics) {
        self.unwritten_bytes = 0;
        for topic in self.unwritten.drain(..) {
            let gathered = self.by_topic.get_mut(&topic).expect("it gathered rows");
            let [columns] =
                gathered.expander.finish().try_into().expect("a simple expansion has one block");
            metrics.table(topic).expansion_errors += count_errors(&columns);
            appender.columns(gathered.target, std::mem::take(&mut gathered.runs), &columns);
        }
    }
}
