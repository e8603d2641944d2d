//! A view: one tenant, with its own tables, settings and users.

use std::collections::HashSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use stoa_format::{TableId, ViewId};
use stoa_io::Clock;

use crate::acl::Acls;
use crate::columns::check_identifier;
use crate::error::CatalogError;
use crate::mirror::Mirror;
use crate::names::{DEFAULT_SCHEMA, DRAFTS_SCHEMA, TOPICS_SCHEMA, TableName};
use crate::persistent::{Named, Same};
use crate::quota::Quotas;
use crate::registry::contents::Registry;
use crate::settings::ViewSettings;
use crate::sql_view::SqlView;
use crate::table::Table;
use crate::table_names;
use crate::user::{User, user_with_token};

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
    pub(crate) users: Named<Same<User>>,
    pub(crate) schemas: Named<Named<Same<Table>>>,
    /// By their names as an ACL spells them.
    #[serde(default, skip_serializing_if = "Named::is_empty")]
    pub(crate) sql_views: Named<Same<SqlView>>,
    #[serde(default, skip_serializing_if = "Registry::is_unused")]
    pub(crate) registry: Registry,
    #[serde(default, skip_serializing_if = "Named::is_empty")]
    pub(crate) mirrors: Named<Same<Mirror>>,
    #[serde(default, skip_serializing_if = "Quotas::is_empty")]
    pub(crate) quotas: Quotas,
}

/// Where a view's Kafka clients connect, as its creator wrote it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Endpoint {
    pub listen: String,
    pub advertise: Option<String>,
}

impl View {
    pub(crate) fn new(id: ViewId, name: &str, clock: &dyn Clock) -> View {
        View {
            id,
            name: name.to_owned(),
            cluster_id: TableId(clock.unique_id()).to_string()[..22].to_owned(),
            settings: ViewSettings::default(),
            endpoints: Vec::new(),
            acls: Arc::default(),
            users: Named::new(),
            schemas: [TOPICS_SCHEMA, DEFAULT_SCHEMA]
                .map(|name| (name.to_owned(), Named::new()))
                .into_iter()
                .collect(),
            sql_views: Named::new(),
            mirrors: Named::new(),
            quotas: Quotas::default(),
            registry: Registry::default(),
        }
    }

    /// What requests that are under way see of the view once it is deleted.
    pub fn emptied(&self) -> View {
        View {
            users: Named::new(),
            mirrors: Named::new(),
            acls: Arc::default(),
            registry: Registry::default(),
            ..self.only(|_| false, |_| false)
        }
    }

    /// A schema stays if it is wanted, or if one of its tables or SQL views is.
    pub(crate) fn only(
        &self,
        table: impl Fn(&TableName) -> bool,
        schema: impl Fn(&str) -> bool,
    ) -> View {
        let sql_views = self.sql_views.iter().filter(|(_, kept)| table(&kept.name));
        let sql_views: Named<Same<SqlView>> =
            sql_views.map(|(key, kept)| (key.clone(), kept.clone())).collect();
        let with_sql_views: HashSet<_> = sql_views.values().map(|kept| &kept.name.schema).collect();
        let schemas = self.schemas.iter().filter_map(|(name, tables)| {
            let kept = tables.iter().filter(|(_, kept)| table(&kept.name));
            let kept: Named<Same<Table>> =
                kept.map(|(name, table)| (name.clone(), table.clone())).collect();
            let stays = !kept.is_empty()
                || with_sql_views.contains(name)
                || [TOPICS_SCHEMA, DEFAULT_SCHEMA].contains(&&**name)
                || schema(name);
            stays.then(|| (name.clone(), kept))
        });
        View { schemas: schemas.collect(), sql_views, ..self.clone() }
    }

    pub fn registry(&self) -> &Registry {
        &self.registry
    }

    pub fn quotas(&self) -> &Quotas {
        &self.quotas
    }

    pub fn users(&self) -> impl Iterator<Item = &Arc<User>> {
        self.users.values().map(|user| &user.0)
    }

    pub fn has_admin(&self) -> bool {
        self.users().any(|user| user.admin)
    }

    pub fn user(&self, name: &str) -> Result<&Arc<User>, CatalogError> {
        self.users
            .get(name)
            .map(|user| &user.0)
            .ok_or_else(|| CatalogError::UnknownUser(name.chars().take(200).collect()))
    }

    pub fn topic_expanded_into(&self, target: TableId) -> Option<&Arc<Table>> {
        self.topics()
            .find(|topic| topic.expansion.as_ref().is_some_and(|rule| rule.target == target))
    }

    /// Whether a rebuild will put another table in this one's place.
    pub fn is_being_rebuilt(&self, target: TableId) -> bool {
        self.rebuilt_topics()
            .any(|topic| topic.expansion.as_ref().is_some_and(|rule| rule.target == target))
    }

    /// The topics whose expansions are being rebuilt.
    pub fn rebuilt_topics(&self) -> impl Iterator<Item = &Arc<Table>> {
        let drafts = self.tables_in(DRAFTS_SCHEMA);
        drafts.filter_map(|draft| self.topic(draft.rebuilds.as_deref()?).ok())
    }

    pub fn schemas(&self) -> impl Iterator<Item = &str> {
        self.schemas.keys().map(String::as_str).filter(|name| *name != DRAFTS_SCHEMA)
    }

    pub fn tables(&self) -> impl Iterator<Item = &Arc<Table>> {
        self.tables_and_drafts().filter(|table| !table.is_draft())
    }

    pub(crate) fn tables_and_drafts(&self) -> impl Iterator<Item = &Arc<Table>> {
        self.schemas.values().flat_map(Named::values).map(|table| &table.0)
    }

    pub fn sql_views(&self) -> impl Iterator<Item = &Arc<SqlView>> {
        self.sql_views.values().map(|found| &found.0)
    }

    pub fn sql_view(&self, name: &TableName) -> Option<&Arc<SqlView>> {
        self.sql_views.get(&table_names::whole(&name.schema, &name.table)).map(|found| &found.0)
    }

    /// Whether an ordinary table or a SQL view can be given that name.
    pub(crate) fn check_name_is_free(&self, name: &TableName) -> Result<(), CatalogError> {
        if name.is_topic() {
            let advice =
                "holds only topics. Make one with `stoa topic create` or a Kafka admin client";
            return Err(CatalogError::Refused(format!("{TOPICS_SCHEMA} {advice}")));
        }
        check_identifier(&name.table)?;
        if !self.schemas().any(|schema| schema == name.schema) {
            return Err(CatalogError::UnknownSchema(name.schema.clone()));
        }
        match (self.table(name), self.sql_view(name)) {
            (Ok(_), _) => Err(CatalogError::Exists(format!("table {name}"))),
            (_, Some(_)) => Err(CatalogError::Exists(format!("SQL view {name}"))),
            _ => Ok(()),
        }
    }

    pub fn tables_in(&self, schema: &str) -> impl Iterator<Item = &Arc<Table>> + use<'_> {
        self.schemas.get(schema).into_iter().flat_map(Named::values).map(|table| &table.0)
    }

    pub fn topics(&self) -> impl Iterator<Item = &Arc<Table>> {
        self.tables_in(TOPICS_SCHEMA)
    }

    pub fn table(&self, name: &TableName) -> Result<&Arc<Table>, CatalogError> {
        let table = self.schemas.get(&name.schema).and_then(|tables| tables.get(&name.table));
        table.map(|table| &table.0).ok_or_else(|| CatalogError::unknown(name))
    }

    pub fn topic(&self, name: &str) -> Result<&Arc<Table>, CatalogError> {
        let topic = self.schemas.get(TOPICS_SCHEMA).and_then(|topics| topics.get(name));
        topic
            .map(|topic| &topic.0)
            .ok_or_else(|| CatalogError::UnknownTopic(name.chars().take(250).collect()))
    }

    pub(crate) fn table_mut(&mut self, name: &TableName) -> Result<&mut Table, CatalogError> {
        let table =
            self.schemas.get_mut(&name.schema).and_then(|tables| tables.get_mut(&name.table));
        table.map(|table| Arc::make_mut(&mut table.0)).ok_or_else(|| CatalogError::unknown(name))
    }

    pub fn user_with_token(&self, token: &str, now_ms: i64) -> Option<&Arc<User>> {
        user_with_token(token, now_ms, |name| self.user(name).ok())
    }
}
