//! Creating, configuring and dropping topics, ordinary tables and schemas.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;

use stoa_format::{Declared, ShardId, TableId, ViewId};
use stoa_io::Clock;

use crate::catalog::Catalog;
use crate::columns::check_identifier;
use crate::error::{CatalogError, MAX_PARTITIONS};
use crate::names::{DEFAULT_SCHEMA, TOPICS_SCHEMA, TableName};
use crate::persistent::{Named, Same};
use crate::settings::{SettingChange, TopicSettings};
use crate::table::Table;

/// In all the topics of one view.
pub(crate) const MAX_VIEW_PARTITIONS: usize = 1_000_000;
/// Topics and ordinary tables in one view. It limits schemas too.
pub(crate) const MAX_TABLES: usize = 20_000;
const MAX_TOPIC_NAME_BYTES: usize = 249;
const RESERVED_SCHEMAS: [&str; 3] = [TOPICS_SCHEMA, DEFAULT_SCHEMA, "information_schema"];

impl TableName {
    /// Applies Kafka's rule for the name of a topic.
    pub fn check_topic(name: &str) -> Result<(), CatalogError> {
        let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
        if matches!(name, "" | "." | "..")
            || name.len() > MAX_TOPIC_NAME_BYTES
            || !name.bytes().all(allowed)
        {
            let rule = "a topic's has 1 to 249 ASCII letters, digits, '.', '_' and '-', and is not '.' or '..'";
            return Err(CatalogError::invalid_name(name, rule));
        }
        Ok(())
    }
}

impl Catalog {
    /// `partitions` is `None` when the request leaves the count to the view.
    pub fn create_topic(
        &mut self,
        view: ViewId,
        name: &str,
        partitions: Option<i32>,
        settings: &SettingChange,
        clock: &dyn Clock,
    ) -> Result<Arc<Table>, CatalogError> {
        TableName::check_topic(name)?;
        let current = self.view(view)?;
        if current.topic(name).is_ok() {
            return Err(CatalogError::Exists(format!("topic {name:?}")));
        }
        let count =
            partitions.or(current.settings.num_partitions).ok_or(CatalogError::NoPartitionCount)?;
        self.check_room(view, count, count)?;
        let settings = TopicSettings::default().changed(settings, &current.settings)?;
        let id = TableId(clock.unique_id());
        self.insert(Table::new(
            id,
            view,
            TableName::topic(name),
            self.place(count as usize),
            settings,
        ))
    }

    /// For a topic that is to have `count` partitions, of which `added` are new.
    fn check_room(&self, view: ViewId, count: i32, added: i32) -> Result<(), CatalogError> {
        if !(1..=MAX_PARTITIONS).contains(&count) {
            return Err(CatalogError::InvalidPartitions(count));
        }
        let present = self.index().partitions_in.get(&view).copied().unwrap_or(0);
        if present + added as usize > MAX_VIEW_PARTITIONS {
            return Err(CatalogError::Limit {
                what: "partitions in a view",
                limit: MAX_VIEW_PARTITIONS,
            });
        }
        Ok(())
    }

    /// Gives a topic more partitions, so that it has `count`.
    pub fn grow_topic(&mut self, view: ViewId, name: &str, count: i32) -> Result<(), CatalogError> {
        let current = self.view(view)?.clone();
        let topic = current.topic(name)?;
        let present = topic.partition_count() as i32;
        let cause = if count <= present {
            format!("the topic has {present} partitions, and can only get more")
        } else if topic.is_mirrored() {
            "the topic is mirrored, and gets its partitions from its source until it is promoted"
                .into()
        } else if !current.settings.create_partitions {
            format!(
                "a topic's partition count is fixed, and this one has {present}. To allow more, run `stoa view set {} create.partitions.enable=true`",
                current.name
            )
        } else {
            return self.add_partitions(topic, count);
        };
        Err(CatalogError::CannotGrow(cause))
    }

    pub(super) fn add_partitions(&mut self, topic: &Table, count: i32) -> Result<(), CatalogError> {
        if let Some((_, keyed)) = self.expansion_of(topic).filter(|(_, target)| target.is_keyed()) {
            return Err(CatalogError::CannotGrow(format!(
                "the topic is expanded into the keyed table {}, whose keys would move with more partitions. Drop the expansion first",
                keyed.name
            )));
        }
        let added = count - topic.partition_count() as i32;
        self.check_room(topic.view, count, added)?;
        let placement = [&*topic.placement, &self.place(added as usize)].concat();
        self.view_mut(topic.view)?.table_mut(&topic.name)?.placement = placement.into();
        Ok(())
    }

    /// Gives each new partition to the shard that has the fewest.
    fn place(&self, count: usize) -> Arc<[ShardId]> {
        let load_of = |shard| self.index().partitions_on.get(&shard).copied().unwrap_or(0);
        let mut loads: BinaryHeap<_> =
            self.shard_ids().map(|shard| Reverse((load_of(shard), shard))).collect();
        let mut next = || {
            let Reverse((load, shard)) = &mut *loads.peek_mut().expect("there is a shard");
            *load += 1;
            *shard
        };
        (0..count).map(|_| next()).collect()
    }

    /// The next version, with every partition placed on one of `shards`.
    pub fn resharded(&self, shards: u16) -> Catalog {
        let mut next = self.successor();
        (next.shards, next.layout, next.dropped) = (shards, self.layout + 1, Vec::new());
        let mut turns = (0..shards).map(ShardId).cycle();
        for old in self.tables() {
            let table = next
                .view_mut(old.view)
                .and_then(|view| view.table_mut(&old.name))
                .expect("it is a copy");
            let count = table.partition_count();
            table.placement = match table.is_topic() || table.is_keyed() {
                true => turns.by_ref().take(count).collect(),
                // Each shard writes to the partition of its own number. Any others only keep their rows.
                false => (0..shards).map(ShardId).cycle().take(count.max(shards.into())).collect(),
            };
        }
        for old in self.tables() {
            let topic = old.filling.keys.as_ref().and_then(|keys| self.table(keys.topic));
            if let Some((topic, Ok(view))) = topic.map(|topic| (topic, next.view_mut(old.view))) {
                let placement = view.table(&topic.name).expect("it is a copy").placement.clone();
                view.table_mut(&old.name).expect("it is a copy").placement = placement;
            }
        }
        next
    }

    /// An ordinary table has one partition on each shard, and keeps its rows for ever.
    pub fn create_table(
        &mut self,
        view: ViewId,
        name: &TableName,
        columns: &[Declared],
        clock: &dyn Clock,
    ) -> Result<Arc<Table>, CatalogError> {
        self.view(view)?.check_name_is_free(name)?;
        self.add_table(view, name, columns, clock)
    }

    pub(super) fn add_table(
        &mut self,
        view: ViewId,
        name: &TableName,
        columns: &[Declared],
        clock: &dyn Clock,
    ) -> Result<Arc<Table>, CatalogError> {
        let (id, placement) = (TableId(clock.unique_id()), (0..self.shards).map(ShardId).collect());
        let mut table =
            Table::new(id, view, name.clone(), placement, TopicSettings::keep_everything());
        table.insert_columns(0, columns)?;
        self.insert(table)
    }

    fn insert(&mut self, table: Table) -> Result<Arc<Table>, CatalogError> {
        let view = self.view_mut(table.view)?;
        if view.schemas.values().map(Named::len).sum::<usize>() >= MAX_TABLES {
            return Err(CatalogError::Limit {
                what: "topics and tables in a view",
                limit: MAX_TABLES,
            });
        }
        let schema = view.schemas.get_mut(&table.name.schema);
        let schema =
            schema.ok_or_else(|| CatalogError::UnknownSchema(table.name.schema.clone()))?;
        let table = Arc::new(table);
        schema.insert(table.name.table.clone(), Same(table.clone()));
        Ok(table)
    }

    pub fn configure_table(
        &mut self,
        view: ViewId,
        name: &TableName,
        change: &SettingChange,
    ) -> Result<(), CatalogError> {
        let known = TopicSettings::OF_TABLES;
        if !name.is_topic() && change.values.iter().any(|(key, _)| !known.contains(&&**key)) {
            let known = known.join(", ");
            return Err(CatalogError::InvalidSetting(format!(
                "a table's only settings are {known}"
            )));
        }
        let view = self.view_mut(view)?;
        let settings = view.table(name)?.settings.changed(change, &view.settings)?;
        view.table_mut(name)?.settings =
            if name.is_topic() { settings } else { settings.or_keep_everything() };
        Ok(())
    }

    /// Drops a topic or an ordinary table, with all its rows.
    pub fn drop_table(
        &mut self,
        view: ViewId,
        name: &TableName,
    ) -> Result<Arc<Table>, CatalogError> {
        if name.is_topic() {
            self.discard_rebuild(view, &name.table)?;
        }
        let view = self.view_mut(view)?;
        if view.sql_view(name).is_some() {
            return Err(CatalogError::Refused(format!("{name} is a SQL view, not a table")));
        }
        let table = view.table(name)?.clone();
        if let Some(source) = view.topic_expanded_into(table.id) {
            let topic = &source.name.table;
            return Err(CatalogError::Refused(format!(
                "topic {topic:?} is expanded into {name}. Run `stoa expansion drop {topic}` first"
            )));
        }
        view.schemas.get_mut(&name.schema).and_then(|tables| tables.remove(&name.table));
        self.dropped.push(table.id);
        Ok(table)
    }

    pub fn create_schema(&mut self, view: ViewId, name: &str) -> Result<(), CatalogError> {
        check_identifier(name)?;
        let view = self.view_mut(view)?;
        if view.schemas.contains_key(name) || RESERVED_SCHEMAS.contains(&name) {
            return Err(CatalogError::Exists(format!("schema {name:?}")));
        }
        if view.schemas.len() >= MAX_TABLES {
            return Err(CatalogError::Limit { what: "schemas in a view", limit: MAX_TABLES });
        }
        view.schemas.insert(name.to_owned(), Named::new());
        Ok(())
    }

    /// With `cascade`, the schema's tables go too.
    pub fn drop_schema(
        &mut self,
        view: ViewId,
        name: &str,
        cascade: bool,
    ) -> Result<(), CatalogError> {
        check_identifier(name)?;
        if RESERVED_SCHEMAS.contains(&name) {
            return Err(CatalogError::Refused(format!("schema {name} is part of every view")));
        }
        let tables: Vec<_> =
            self.view(view)?.tables_in(name).map(|table| table.name.clone()).collect();
        let sql_views = self.view(view)?.sql_views().map(|found| found.name.clone());
        let sql_views: Vec<_> = sql_views.filter(|found| found.schema == name).collect();
        if !cascade && tables.len() + sql_views.len() > 0 {
            return Err(CatalogError::Refused(format!(
                "schema {name:?} has tables or SQL views. Drop them, or add CASCADE"
            )));
        }
        tables.iter().try_for_each(|table| self.drop_table(view, table).map(drop))?;
        sql_views.iter().try_for_each(|found| self.drop_sql_view(view, found))?;
        let removed = self.view_mut(view)?.schemas.remove(name);
        removed.map(drop).ok_or_else(|| CatalogError::UnknownSchema(name.to_owned()))
    }
}
