//! The tables of one statement: the catalog as it was at the start, and the snapshots that it has pinned.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use stoa_engine::access::{Denied, Operation, Principal, Rights};
use stoa_engine::catalog::{Table, TableName, View};
use stoa_engine::host::{Engine, TableSnapshot};
use stoa_engine::ids::TableId;
use stoa_engine::read::Snapshot;

use crate::error::SqlError;
use crate::messages::{Failure, Found, TableSize};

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

    /// Moves on to a catalog in which one of `tables` is different, if there is such a one.
    async fn catch_up(&mut self, engine: &Engine, tables: &[Arc<Table>]) -> Result<bool, SqlError> {
        let mut catalogs = engine.watch_catalog();
        let changed = catalogs.wait_for(|catalog| !tables.iter().all(|table| catalog.has(table)));
        if self.replans == MAX_REPLANS
            || tokio::time::timeout(CATALOG_PATIENCE, changed).await.is_err()
        {
            return Ok(false);
        }
        let pinned = std::mem::take(&mut self.pinned);
        *self =
            Tables { replans: self.replans + 1, pinned, ..Tables::new(engine, &self.principal)? };
        Ok(true)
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
        let snapshots = engine.snapshots_as(&self.principal, &readable).await?;
        // A table that was replaced while the statement was planned would seem empty.
        let is_whole = |parts: &TableSnapshot| parts.len() == engine.shards().len();
        if !snapshots.as_ref().is_ok_and(|all| all.iter().all(is_whole))
            && self.catch_up(engine, &readable).await?
        {
            return Ok(None);
        }
        let snapshots = snapshots?;
        if let Some((table, _)) =
            readable.iter().zip(&snapshots).find(|(_, parts)| !is_whole(parts))
        {
            return Err(SqlError::Invalid(format!(
                "{} was dropped or replaced as the statement began; try again",
                table.name
            )));
        }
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
