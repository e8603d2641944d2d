//! What a catalog knows of all its tables together. The next catalog's is derived from it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use stoa_format::{ShardId, TableId, ViewId};

use crate::persistent::differences;
use crate::table::Table;
use crate::view::View;

pub(crate) type Views = BTreeMap<ViewId, Arc<View>>;
type TableChange<'a> = (Option<&'a Arc<Table>>, Option<&'a Arc<Table>>);

#[derive(Clone, Debug, Default)]
pub(crate) struct CatalogIndex {
    /// What it was made from.
    views: Views,
    pub(crate) by_id: imbl::GenericHashMap<
        TableId,
        Arc<Table>,
        foldhash::fast::RandomState,
        imbl::shared_ptr::DefaultSharedPtr,
    >,
    pub(crate) partitions_on: BTreeMap<ShardId, usize>,
    /// Only those of topics.
    pub(crate) partitions_in: BTreeMap<ViewId, usize>,
}

/// Each table that differs, as it was and as it is.
pub(crate) fn table_changes<'a>(before: &'a Views, after: &'a Views) -> Vec<TableChange<'a>> {
    let mut changes = Vec::new();
    for id in before.keys().chain(after.keys()).collect::<BTreeSet<_>>() {
        let [before, after] = [before, after].map(|views| views.get(id).map(|view| &view.schemas));
        for (_, before, after) in differences(before, after) {
            let tables = differences(before, after).into_iter();
            changes.extend(tables.map(|(_, before, after)| {
                (before.map(|table| &table.0), after.map(|table| &table.0))
            }));
        }
    }
    changes
}

impl CatalogIndex {
    pub(crate) fn updated_to(mut self, views: &Views) -> CatalogIndex {
        let before = std::mem::replace(&mut self.views, views.clone());
        let changes = table_changes(&before, views);
        for table in changes.iter().filter_map(|(before, _)| *before) {
            self.by_id.remove(&table.id);
            self.count(table, -1);
        }
        for table in changes.iter().filter_map(|(_, after)| *after) {
            self.by_id.insert(table.id, table.clone());
            self.count(table, 1);
        }
        self
    }

    fn count(&mut self, table: &Table, step: isize) {
        let add = |count: &mut usize, by: isize| *count = count.saturating_add_signed(by);
        table
            .partitions()
            .for_each(|(_, shard)| add(self.partitions_on.entry(shard).or_default(), step));
        if table.is_topic() {
            add(
                self.partitions_in.entry(table.view).or_default(),
                step * table.partition_count() as isize,
            );
        }
    }
}
