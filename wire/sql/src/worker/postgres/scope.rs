//! What a statement knows of its client and its view. Functions and the catalog's tables share it.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use stoa_engine::catalog::{DEFAULT_SCHEMA, TableName};

use crate::dialect::zones;
use crate::error::SqlError;
use crate::messages::{Call, Failure, Found, Statement, ToServer};
use crate::postgres::request::{Assignment, Client, Note};
use crate::worker::link::Link;
use crate::worker::postgres::inventory::Inventory;

const MAX_ASSIGNMENTS: usize = 100;

#[derive(Debug)]
pub(super) struct Scope {
    pub(super) link: Arc<Link>,
    /// The name of the view.
    pub(super) database: String,
    pub(super) client: Client,
    pub(super) zone: String,
    pub(super) search_path: Vec<String>,
    inventory: OnceLock<Inventory>,
    assignments: AtomicUsize,
}

impl Scope {
    pub(super) fn new(
        link: Arc<Link>,
        statement: &Statement,
        client: &Client,
    ) -> Result<Scope, Failure> {
        Ok(Scope {
            link,
            database: statement.catalog.clone(),
            client: client.clone(),
            zone: zones::resolve(statement.time_zone.as_deref().unwrap_or(zones::UTC))?,
            search_path: client.settings.search_path(),
            inventory: OnceLock::new(),
            assignments: AtomicUsize::new(0),
        })
    }

    pub(super) fn inventory(&self) -> &Inventory {
        // It fails only if the server has gone.
        let listing = || self.link.call(Call::ListWithRights).unwrap_or_default();
        self.inventory.get_or_init(|| Inventory::new(listing(), &self.search_path))
    }

    pub(super) fn find(&self, name: &TableName) -> Option<Found> {
        self.link.call(Call::Find(name.clone())).unwrap_or_default()
    }

    pub(super) fn has_default_path(&self) -> bool {
        self.search_path == [DEFAULT_SCHEMA]
    }

    /// The first schema on the search path that has such a table.
    pub(super) fn schema_with(&self, table: &str) -> Option<&str> {
        let mut path = self.search_path.iter().map(String::as_str);
        path.find(|schema| self.find(&TableName::new(schema, table)).is_some())
    }

    /// The schema in which a name without one is looked for, or else made.
    pub(super) fn schema_for(&self, table: &str, is_new: bool) -> &str {
        if self.has_default_path() {
            return DEFAULT_SCHEMA;
        }
        let found = if is_new { None } else { self.schema_with(table) };
        let first = || self.inventory().path.first().or(self.search_path.first());
        found.or_else(|| first().map(String::as_str)).unwrap_or("pg_catalog")
    }

    pub(super) fn check_may_change(&self) -> Result<(), Failure> {
        match self.client.settings.is_read_only() {
            true => Err(Failure::invalid("this transaction is read-only")),
            false => Ok(()),
        }
    }

    /// It takes effect after the statement. Gives the value as it will be.
    pub(super) fn assign(&self, assignment: Assignment) -> Result<String, SqlError> {
        let mut settings = self.client.settings.clone();
        match &assignment.value {
            Some(value) => settings.set(&assignment.name, value)?,
            None => settings.reset(&assignment.name, &Default::default())?,
        }
        let value = settings.get(&assignment.name).map(|(_, value)| value).unwrap_or_default();
        if self.assignments.fetch_add(1, Relaxed) >= MAX_ASSIGNMENTS {
            return Err(SqlError::Invalid(format!(
                "a statement changes at most {MAX_ASSIGNMENTS} settings"
            )));
        }
        self.link
            .send(&ToServer::Note(Note::Assigned(assignment)), &Default::default())
            .map_err(SqlError::invalid)?;
        Ok(value)
    }
}
