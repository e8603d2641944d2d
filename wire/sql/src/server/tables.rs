//! The tables of one statement: the catalog as it was at the start, and the snapshots that it has pinned.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use stoa_engine::access::{Denied, Operation, Principal, Rights};
use stoa_engine::catalog::{Catalog, Table, TableName, View};
use stoa_engine::host::{Engine, Snapshots, TableSnapshot};
use stoa_engine::ids::TableId;
use stoa_engine::read::Snapshot;
use tokio::time::timeout;

use crate::error::SqlError;
use crate::messages::{Failure, Found, Listed, Listing, TableSize};

/// How often a statement is planned again because one of its tables has been replaced or widened.
const MAX_REPLANS: usize = 16;
/// A shard has a new catalog a moment before the server as a whole.
const CATALOG_PATIENCE: Duration = Duration::from_secs(2);

pub(super) struct Tables {
    pub(super) view: Arc<View>,
    principal: Principal,
    found: HashMap<TableId, Arc<Table>>,
    missed: Vec<TableName>,
    pinned: HashMap<TableId, Result<TableSnapshot, Denied>>,
    replans: usize,
    /// Snapshots that wait for the statement to be planned again, with their tables.
    kept: Option<(Vec<TableId>, Vec<TableSnapshot>)>,
}

impl Tables {
    pub(super) fn new(engine: &Engine, principal: &Principal) -> Result<Tables, SqlError> {
        let view = engine.catalog().view(principal.view())?.clone();
        Ok(Tables {
            view,
            principal: principal.clone(),
            found: HashMap::new(),
            missed: Vec::new(),
            pinned: HashMap::new(),
            replans: 0,
            kept: None,
        })
    }

    pub(super) fn rights(&self) -> Rights<'_> {
        self.view.rights(&self.principal)
    }

    fn visible(&self) -> Arc<View> {
        self.rights().visible_part().map_or_else(|| self.view.clone(), Arc::new)
    }

    /// Finds nothing that the principal may not know of.
    pub(super) fn find(&mut self, name: TableName) -> Option<Found> {
        let is_visible = self.rights().check_table(Operation::Describe, &name).is_ok();
        match (self.view.table(&name), self.view.sql_view(&name)) {
            (Ok(table), _) if is_visible && !table.is_draft() => {
                self.found.insert(table.id, table.clone());
                Some(Found::Table(table.clone()))
            }
            (_, Some(found)) if is_visible => Some(Found::SqlView(found.clone())),
            _ => {
                self.missed.push(name);
                None
            }
        }
    }

    pub(super) fn list(&self) -> Vec<(String, Vec<String>)> {
        let view = self.visible();
        let mut sql_views = HashMap::<_, Vec<_>>::new();
        view.sql_views().for_each(|found| {
            sql_views.entry(&*found.name.schema).or_default().push(found.name.table.clone())
        });
        let names = |schema| {
            let tables = view.tables_in(schema).map(|table| table.name.table.clone());
            (
                schema.to_owned(),
                tables.chain(sql_views.remove(schema).unwrap_or_default()).collect(),
            )
        };
        view.schemas().map(names).collect()
    }

    /// Takes a while if there are many tables, so it does not borrow.
    pub(super) fn listing(&self, engine: &Engine) -> impl FnOnce() -> Listing + Send + use<> {
        let (catalog, view, principal) =
            (engine.catalog(), self.view.clone(), self.principal.clone());
        move || {
            let rights = view.rights(&principal);
            let visible = rights.visible_part().map_or_else(|| view.clone(), Arc::new);
            let listed = |name: &TableName, is_sql_view: bool| {
                let may = |operation| rights.check_table(operation, name).is_ok();
                Listed {
                    name: name.clone(),
                    is_sql_view,
                    may_read: may(Operation::Read),
                    may_write: !is_sql_view && !name.is_topic() && may(Operation::Write),
                    may_delete: !is_sql_view && may(Operation::Delete),
                }
            };
            let tables = visible.tables().filter(|table| !table.is_draft());
            let tables = tables.map(|table| listed(&table.name, false));
            let sees_all = catalog.check_server_admin(&principal).is_ok();
            let views = catalog.views().filter(|other| sees_all || other.id == view.id);
            let schema = |name: &str| {
                (name.to_owned(), rights.check_schema(Operation::Create, name).is_ok())
            };
            Listing {
                views: views.map(|view| view.name.clone()).collect(),
                schemas: visible.schemas().map(schema).collect(),
                tables: tables
                    .chain(visible.sql_views().map(|found| listed(&found.name, true)))
                    .collect(),
            }
        }
    }

    /// Moves on to a catalog that `is_enough`. Returns false if there is none.
    async fn catch_up(
        &mut self,
        engine: &Engine,
        is_enough: impl FnMut(&Arc<Catalog>) -> bool,
    ) -> Result<bool, SqlError> {
        let mut catalogs = engine.watch_catalog();
        if self.replans == MAX_REPLANS
            || timeout(CATALOG_PATIENCE, catalogs.wait_for(is_enough)).await.is_err()
        {
            return Ok(false);
        }
        (self.view, self.replans) =
            (engine.catalog().view(self.view.id)?.clone(), self.replans + 1);
        Ok(true)
    }

    /// `None` if the statement must be planned again.
    async fn snapshots(
        &mut self,
        engine: &Engine,
        tables: &[Arc<Table>],
    ) -> Result<Option<Vec<TableSnapshot>>, SqlError> {
        let ids = Vec::from_iter(tables.iter().map(|table| table.id));
        if let Some((_, kept)) = self.kept.take().filter(|(own, _)| *own == ids) {
            return Ok(Some(kept));
        }
        let Snapshots { tables: taken, needs_catalog, .. } =
            engine.take_snapshots_as(&self.principal, tables).await??;
        // A table that was replaced while the statement was planned would seem empty.
        let gone = tables.iter().zip(&taken).find(|(_, parts)| parts.len() < engine.shards().len());
        let has_caught_up = match (gone, needs_catalog) {
            (None, None) => return Ok(Some(taken)),
            (Some((table, _)), _) => {
                self.catch_up(engine, |catalog| catalog.table(table.id).is_none()).await?
            }
            (None, Some(version)) => {
                // New ones could be too new again, for as long as a table keeps widening.
                self.kept = Some((ids, taken));
                self.catch_up(engine, |catalog| catalog.version >= version).await?
            }
        };
        let refusal = || {
            SqlError::invalid("a table was replaced or changed as the statement began; try again")
        };
        has_caught_up.then_some(None).ok_or_else(refusal)
    }

    /// Takes one snapshot of all the tables that the principal may read. `None` if the statement must be
    /// planned again.
    pub(super) async fn pin(
        &mut self,
        engine: &Engine,
        ids: Vec<TableId>,
    ) -> Result<Option<Vec<Option<TableSize>>>, SqlError> {
        let mut readable = Vec::new();
        for table in ids.iter().filter_map(|id| self.found.get(id)) {
            match self.view.rights(&self.principal).check_table(Operation::Read, &table.name) {
                Ok(()) => readable.push(table.clone()),
                Err(denied) => drop(self.pinned.insert(table.id, Err(denied))),
            }
        }
        let Some(snapshots) = self.snapshots(engine, &readable).await? else { return Ok(None) };
        self.pinned
            .extend(readable.iter().map(|table| table.id).zip(snapshots.into_iter().map(Ok)));
        let size = |parts: &TableSnapshot| {
            let all =
                parts.iter().filter_map(|part| part.summary()).reduce(|all, one| all.merge(one));
            TableSize {
                rows: parts.iter().map(|part| part.known_rows()).sum(),
                stored_rows: all.map_or(0, |all| all.rows),
                stored_bytes: all.map_or(0, |all| all.event_bytes),
                parts: parts.len(),
            }
        };
        Ok(Some(ids.iter().map(|id| self.pinned.get(id)?.as_ref().ok().map(size)).collect()))
    }

    pub(super) fn part(&self, table: TableId, number: usize) -> Option<Arc<Snapshot>> {
        self.pinned.get(&table)?.as_ref().ok()?.get(number).cloned()
    }

    pub(super) fn parts(&self) -> Vec<Arc<Snapshot>> {
        self.pinned.values().flatten().flatten().cloned().collect()
    }

    /// Adds what only the server knows.
    pub(super) fn explain(&self, failure: Failure) -> SqlError {
        match failure {
            Failure::Denied(table) if let Some(Err(denied)) = self.pinned.get(&table) => {
                denied.clone().into()
            }
            Failure::Invalid(message) => self.with_hint(message),
            other => other.into(),
        }
    }

    /// A missing table may be hidden from the user. Or it is a topic without its schema or its quotes.
    fn with_hint(&self, message: String) -> SqlError {
        let is_named = |name: &&TableName| {
            message.contains(&format!("{}.{}' not found", name.schema, name.table))
        };
        let Some(name) = self.missed.iter().find(is_named) else {
            return SqlError::Invalid(message);
        };
        let view = self.visible();
        let mut names =
            view.tables().map(|table| &table.name).chain(view.sql_views().map(|found| &found.name));
        if let Some(similar) = names.find(|known| known.table.eq_ignore_ascii_case(&name.table)) {
            return SqlError::Invalid(format!("{message}; did you mean {similar}?"));
        }
        // The same words whether or not there is such a table.
        self.rights()
            .check_table(Operation::Describe, name)
            .map_or_else(SqlError::Denied, |()| SqlError::Invalid(message))
    }
}
