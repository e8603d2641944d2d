//! Brings a shard's state into line with a new catalog.

use std::sync::Arc;

use stoa_catalog::{Catalog, Table};
use stoa_storage::JobTarget;

use crate::shard::Shard;
use crate::state::Change;

impl Shard {
    /// Installing the same catalog again, as recovery does, changes nothing twice.
    pub fn install(&mut self, catalog: Arc<Catalog>) {
        if catalog.version < self.catalog.version {
            return;
        }
        self.forget_expanders();
        let before = std::mem::replace(&mut self.catalog, catalog.clone());
        if catalog.version == self.state.catalog {
            return;
        }
        for table in &catalog.dropped {
            let own = self.state.tables.get(table).into_iter().flat_map(|own| own.files.unsealed());
            let last = own.filter_map(|file| Some(*file.segments()?.end())).max();
            self.commits.urgent_through = self.commits.urgent_through.max(last.unwrap_or_default());
            self.commits.dropped_through =
                self.commits.dropped_through.max(last.unwrap_or_default());
            self.commits.sealing.remove(table);
            self.commits.wanted_sealed.remove(table);
            self.commits.maintained.remove(table);
            self.change(Change::DropTable(*table));
            self.metrics.tables.remove(table);
            // Its space comes back when the segments that it shares with others are sealed.
            if self.writer.appender.index().tables.contains_key(table) {
                self.close_active_segment();
                self.commits.dropped_through = self.writer.appender.segment().number;
            }
        }
        let changed: Vec<_> = match before.version == self.state.catalog {
            true => catalog.tables_changed_since(&before),
            false => catalog.tables().collect(),
        };
        changed
            .into_iter()
            .filter(|table| table.is_topic())
            .for_each(|topic| self.follow_expansions(topic));
        self.change(Change::Catalog(catalog.version));
    }

    /// Notes which events came before an expansion or a rebuild that has just begun.
    fn follow_expansions(&mut self, topic: &Table) {
        let (expanded, rebuilt) = self
            .state
            .tables
            .get(&topic.id)
            .map(|own| (own.expansion, own.rebuild))
            .unwrap_or_default();
        let created = topic.expansion.as_ref().map(|rule| rule.created);
        if expanded != created {
            // What a rebuild leaves behind has all the events already.
            let backfill =
                topic.expansion.as_ref().is_some_and(|rule| rule.backfill) && created != rebuilt;
            self.change(Change::Expansion { topic: topic.id, created, backfill });
        }
        let created = topic.rebuild().map(|rebuild| rebuild.rule.created);
        if rebuilt != created {
            for table in
                [topic.id].into_iter().chain(topic.expansion.as_ref().map(|rule| rule.target))
            {
                self.change(Change::Rebuild { table, created });
            }
        }
    }
}
