//! One version of the catalog, and looking things up in it.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};
use stoa_format::{CatalogVersion, Offset, ShardId, TableId, TablePartition, ViewId};
use stoa_io::{Clock, MINUTE_MS, StorageError};

use crate::error::CatalogError;
use crate::index::{CatalogIndex, table_changes};
use crate::names::DEFAULT_VIEW;
use crate::settings::SettingChange;
use crate::table::Table;
use crate::view::View;

const MAX_SHARDS: u16 = 256;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Catalog {
    pub version: CatalogVersion,
    pub shards: u16,
    /// Counts the changes of the shard count. The shards' directories are named after it.
    pub layout: u32,
    pub(crate) views: BTreeMap<ViewId, Arc<View>>,
    /// The newest that there has been.
    pub(crate) last_view: ViewId,
    /// Shards collect a table's data only on its appearance here, never on its absence from a
    /// view. An entry stays until every shard has committed the drop.
    pub dropped: Vec<TableId>,
    #[serde(skip)]
    pub(crate) index: OnceLock<Arc<CatalogIndex>>,
    /// That of an earlier version, from which the index is derived.
    #[serde(skip)]
    earlier_index: Option<Arc<CatalogIndex>>,
}

impl Catalog {
    pub fn new(shards: u16, clock: &dyn Clock) -> Catalog {
        let view = View::new(ViewId(0), DEFAULT_VIEW, clock);
        Catalog {
            version: CatalogVersion(0),
            shards,
            layout: 0,
            last_view: view.id,
            views: [(view.id, Arc::new(view))].into(),
            dropped: Vec::new(),
            index: OnceLock::new(),
            earlier_index: None,
        }
    }

    /// `path` is for the error.
    pub fn check_shard_count(shards: u16, path: &Path) -> Result<(), StorageError> {
        match (1..=MAX_SHARDS).contains(&shards) {
            true => Ok(()),
            false => Err(StorageError::unusable(
                path,
                format!("there are 1 to {MAX_SHARDS} shards, not {shards}"),
            )),
        }
    }

    /// The next version, to be changed and stored.
    pub fn successor(&self) -> Catalog {
        Catalog { version: CatalogVersion(self.version.0 + 1), ..self.clone() }
    }

    pub fn shard_ids(&self) -> impl Iterator<Item = ShardId> + use<> {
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

    pub(crate) fn view_mut(&mut self, id: ViewId) -> Result<&mut View, CatalogError> {
        self.forget_index();
        let view = self.views.get_mut(&id).map(Arc::make_mut);
        view.ok_or_else(|| CatalogError::UnknownView(id.to_string()))
    }

    pub fn tables(&self) -> impl Iterator<Item = &Arc<Table>> {
        self.views().flat_map(|view| view.tables_and_drafts())
    }

    pub fn table(&self, id: TableId) -> Option<&Arc<Table>> {
        self.index().by_id.get(&id)
    }

    pub(crate) fn index(&self) -> &CatalogIndex {
        self.index.get_or_init(|| {
            Arc::new(
                self.earlier_index.as_deref().cloned().unwrap_or_default().updated_to(&self.views),
            )
        })
    }

    /// For whoever is about to change a view.
    pub(crate) fn forget_index(&mut self) {
        self.earlier_index = self.index.take().or(self.earlier_index.take());
    }

    /// The tables that an `earlier` catalog lacks, or has otherwise.
    pub fn tables_changed_since(&self, earlier: &Catalog) -> Vec<&Arc<Table>> {
        let changes = table_changes(&earlier.views, &self.views).into_iter();
        changes.filter_map(|(_, after)| self.table(after?.id)).collect()
    }

    /// Whether it is a copy of `earlier` in which nothing has been changed.
    pub fn is_unchanged_since(&self, earlier: &Catalog) -> bool {
        self.views().map(Arc::as_ptr).eq(earlier.views().map(Arc::as_ptr))
    }

    /// Whether a table of an earlier catalog is in this one with the same settings and columns.
    pub fn has(&self, table: &Table) -> bool {
        self.table(table.id).is_some_and(|own| {
            std::ptr::eq(&**own, table)
                || own.takes_copies() == table.takes_copies()
                    && own.is_mirrored() == table.is_mirrored()
                    && (&own.settings, &own.expansion, &own.rebuild, &own.filling, own.columns())
                        == (
                            &table.settings,
                            &table.expansion,
                            &table.rebuild,
                            &table.filling,
                            table.columns(),
                        )
        })
    }

    /// The topic with this ID, if it belongs to `view`.
    pub fn topic_with_id(&self, view: ViewId, id: TableId) -> Option<&Arc<Table>> {
        self.table(id).filter(|table| table.view == view && table.is_topic())
    }

    /// Whether the table's sealed files are written for Iceberg's readers.
    pub fn is_for_iceberg(&self, table: &Table) -> bool {
        self.views.get(&table.view).is_some_and(|view| view.settings.iceberg)
    }

    /// Views share the shards, so the one that wants maintenance most often decides.
    pub fn maintenance_interval_ms(&self) -> i64 {
        self.views().map(|view| view.settings.maintenance_interval_ms).min().unwrap_or(MINUTE_MS)
    }

    /// Names some offsets of a partition, for a person.
    pub fn describe_offsets(&self, at: TablePartition, offsets: &Range<Offset>) -> String {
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
