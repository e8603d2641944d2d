//! The tables of one statement: the catalog as it was at the start, and the snapshots that it has pinned.

use std::collections::HashMap;
use std::sync::Arc;

use stoa_engine::access::{Denied, Operation, Principal, Rights};
use stoa_engine::catalog::{Table, TableName, View};
use stoa_engine::host::{Engine, TableSnapshot};
use stoa_engine::ids::TableId;
use stoa_engine::read::Snapshot;

use crate::error::SqlError;
use crate::messages::{Failure, Found, TableSize};

pub(super) struct Tables {
    pub(super) view: Arc<View>,
    principal: Principal,
    found: HashMap<TableId, Arc<Table>>,
    missed: Vec<TableName>,
    pinned: HashMap<TableId, Result<TableSnapshot, Denied>>,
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

    /// Takes one snapshot of all the tables that the principal may read.
    pub(super) async fn pin(
        &mut self,
        engine: &Engine,
        ids: Vec<TableId>,
    ) -> Result<Vec<Option<TableSize>>, SqlError> {
        let mut readable = Vec::new();
        for table in ids.iter().filter_map(|id| self.found.get(id)) {
            match self.view.rights(&self.principal).check_table(Operation::Read, &table.name) {
                Ok(()) => readable.push(table.clone()),
                Err(denied) => drop(self.pinned.insert(table.id, Err(denied))),
            }
        }
        let snapshots = engine.snapshots_as(&self.principal, &readable).await??;
        // A table that was replaced while the statement was planned would seem empty.
        if let Some((table, _)) =
            readable.iter().zip(&snapshots).find(|(_, parts)| parts.len() < engine.shards().len())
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
        Ok(ids.iter().map(|id| self.pinned.get(id)?.as_ref().ok().map(size)).collect())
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
