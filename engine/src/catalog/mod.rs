//! The catalog: views, with their tables, settings, expansions and users.
//!
//! A [`Catalog`] is an immutable snapshot. One writer derives the next from the last, stores it,
//! and hands it to every shard.

mod column;
mod error;
mod expansions;
mod file;
mod settings;
mod table;
mod tables;
#[cfg(test)]
mod tests;
mod views;

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

pub use column::{Column, ColumnType, Declared, MAX_NESTING, Precision};
pub(crate) use column::{MAX_COLUMNS, check_identifier};
pub use error::CatalogError;
pub(crate) use expansions::provenance;
pub use expansions::{Expansion, ExpansionRequest, Mapping};
pub(crate) use file::{COPY_NAME, FILE_NAME};
pub use settings::{Definition, SettingChange, TopicSettings, ValueKind, ViewSettings};
pub use table::{Table, TableName, field, topic};
use tables::MAX_PARTITIONS;
pub use views::Endpoint;

use crate::access::{Acls, User};
use crate::clock::Clock;
use crate::error::StorageError;
use crate::ids::{CatalogVersion, Offset, ShardId, TableId, TablePartition, ViewId};

const MAX_SHARDS: u16 = 256;
pub const DEFAULT_VIEW: &str = "default";
/// The schema that holds every topic, and nothing else.
pub const TOPICS_SCHEMA: &str = "kafka_topics";
/// The schema of a table whose name gives none.
pub const DEFAULT_SCHEMA: &str = "public";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Catalog {
    pub version: CatalogVersion,
    pub shards: u16,
    /// Counts the changes of the shard count. The shards' directories are named after it.
    pub(crate) layout: u32,
    views: BTreeMap<ViewId, Arc<View>>,
    /// The newest that there has been.
    last_view: ViewId,
    /// Shards collect a table's data only on its appearance here, never on its absence from a
    /// view. An entry stays until every shard has committed the drop.
    pub(crate) dropped: Vec<TableId>,
    #[serde(skip)]
    by_id: OnceLock<Arc<HashMap<TableId, Arc<Table>>>>,
}

/// One Kafka cluster and one database.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct View {
    pub id: ViewId,
    pub name: String,
    pub cluster_id: String,
    pub settings: ViewSettings,
    /// Empty for the default view, whose addresses are given at each start.
    pub endpoints: Vec<Endpoint>,
    pub acls: Arc<Acls>,
    users: BTreeMap<String, Arc<User>>,
    schemas: BTreeMap<String, BTreeMap<String, Arc<Table>>>,
}

impl Catalog {
    pub(crate) fn new(shards: u16, clock: &dyn Clock) -> Catalog {
        let view = View::new(ViewId(0), DEFAULT_VIEW, clock);
        Catalog {
            version: CatalogVersion(0),
            shards,
            layout: 0,
            last_view: view.id,
            views: [(view.id, Arc::new(view))].into(),
            dropped: Vec::new(),
            by_id: OnceLock::new(),
        }
    }

    /// `path` is for the error.
    pub(crate) fn check_shard_count(shards: u16, path: &Path) -> Result<(), StorageError> {
        match (1..=MAX_SHARDS).contains(&shards) {
            true => Ok(()),
            false => Err(StorageError::unusable(
                path,
                format!("there are 1 to {MAX_SHARDS} shards, not {shards}"),
            )),
        }
    }

    /// The next version, to be changed and stored.
    pub(crate) fn successor(&self) -> Catalog {
        Catalog {
            version: CatalogVersion(self.version.0 + 1),
            by_id: OnceLock::new(),
            ..self.clone()
        }
    }

    pub(crate) fn shard_ids(&self) -> impl Iterator<Item = ShardId> + use<> {
        (0..self.shards).map(ShardId)
    }

    pub fn views(&self) -> impl Iterator<Item = &Arc<View>> {
        self.views.values()
    }

    pub fn view(&self, id: ViewId) -> Result<&Arc<View>, CatalogError> {
        self.views.get(&id).ok_or_else(|| CatalogError::UnknownView(id.to_string()))
    }

    pub fn view_named(&self, name: &str) -> Result<&Arc<View>, CatalogError> {
        let view = self.views().find(|view| view.name == name);
        view.ok_or_else(|| CatalogError::UnknownView(name.to_owned()))
    }

    fn view_mut(&mut self, id: ViewId) -> Result<&mut View, CatalogError> {
        self.by_id = OnceLock::new();
        let view = self.views.get_mut(&id).map(Arc::make_mut);
        view.ok_or_else(|| CatalogError::UnknownView(id.to_string()))
    }

    pub fn tables(&self) -> impl Iterator<Item = &Arc<Table>> {
        self.views().flat_map(|view| view.tables())
    }

    pub fn table(&self, id: TableId) -> Option<&Arc<Table>> {
        let index = || Arc::new(self.tables().map(|table| (table.id, table.clone())).collect());
        self.by_id.get_or_init(index).get(&id)
    }

    /// Whether a table of an earlier catalog is in this one with the same settings and columns.
    pub(crate) fn has(&self, table: &Table) -> bool {
        self.table(table.id).is_some_and(|own| {
            std::ptr::eq(&**own, table)
                || (&own.settings, &own.expansion, own.columns())
                    == (&table.settings, &table.expansion, table.columns())
        })
    }

    /// The topic with this ID, if it belongs to `view`.
    pub fn topic_with_id(&self, view: ViewId, id: TableId) -> Option<&Arc<Table>> {
        self.table(id).filter(|table| table.view == view && table.is_topic())
    }

    /// Views share the shards, so the one that wants maintenance most often decides.
    pub(crate) fn maintenance_interval_ms(&self) -> i64 {
        self.views()
            .map(|view| view.settings.maintenance_interval_ms)
            .min()
            .unwrap_or(crate::clock::MINUTE_MS)
    }

    /// Names some offsets of a partition, for a person.
    pub(crate) fn describe_offsets(&self, at: TablePartition, offsets: &Range<Offset>) -> String {
        let table = self
            .table(at.table)
            .map_or_else(|| format!("table {}", at.table), |table| table.name.to_string());
        format!(
            "{table} partition {} offsets {} to {}",
            at.partition,
            offsets.start,
            offsets.end + -1
        )
    }

    pub fn configure_view(
        &mut self,
        view: ViewId,
        change: &SettingChange,
    ) -> Result<(), CatalogError> {
        let view = self.view_mut(view)?;
        view.settings = view.settings.changed(change)?;
        Ok(())
    }
}

impl View {
    pub fn schemas(&self) -> impl Iterator<Item = &str> {
        self.schemas.keys().map(String::as_str)
    }

    pub fn tables(&self) -> impl Iterator<Item = &Arc<Table>> {
        self.schemas.values().flat_map(BTreeMap::values)
    }

    pub fn tables_in(&self, schema: &str) -> impl Iterator<Item = &Arc<Table>> + use<'_> {
        self.schemas.get(schema).into_iter().flat_map(BTreeMap::values)
    }

    pub fn topics(&self) -> impl Iterator<Item = &Arc<Table>> {
        self.tables_in(TOPICS_SCHEMA)
    }

    pub fn table(&self, name: &TableName) -> Result<&Arc<Table>, CatalogError> {
        let table = self.schemas.get(&name.schema).and_then(|tables| tables.get(&name.table));
        table.ok_or_else(|| CatalogError::unknown(name))
    }

    pub fn topic(&self, name: &str) -> Result<&Arc<Table>, CatalogError> {
        let topic = self.schemas.get(TOPICS_SCHEMA).and_then(|topics| topics.get(name));
        topic.ok_or_else(|| CatalogError::UnknownTopic(name.chars().take(250).collect()))
    }

    fn table_mut(&mut self, name: &TableName) -> Result<&mut Table, CatalogError> {
        let table =
            self.schemas.get_mut(&name.schema).and_then(|tables| tables.get_mut(&name.table));
        table.map(Arc::make_mut).ok_or_else(|| CatalogError::unknown(name))
    }
}
