//! Creating and deleting views, and changing who may use them.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};

use super::{
    Catalog, CatalogError, DEFAULT_SCHEMA, DEFAULT_VIEW, TOPICS_SCHEMA, Table, View, ViewSettings,
};
use crate::access::{Acl, User};
use crate::clock::Clock;
use crate::ids::{TableId, ViewId};

const MAX_VIEWS: usize = 1000;
const MAX_VIEW_NAME_BYTES: usize = 63;
/// Of one view.
const MAX_ENDPOINTS: usize = 4;
const MAX_USERS: usize = 10_000;

/// Where a view's Kafka clients connect, as its creator wrote it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Endpoint {
    pub listen: String,
    pub advertise: Option<String>,
}

impl View {
    pub(super) fn new(id: ViewId, name: &str, clock: &dyn Clock) -> View {
        View {
            id,
            name: name.to_owned(),
            cluster_id: TableId(clock.unique_id()).to_string()[..22].to_owned(),
            settings: ViewSettings::default(),
            endpoints: Vec::new(),
            acls: Arc::default(),
            users: BTreeMap::new(),
            schemas: [TOPICS_SCHEMA, DEFAULT_SCHEMA]
                .map(|name| (name.to_owned(), BTreeMap::new()))
                .into(),
        }
    }

    /// What requests that are under way see of the view once it is deleted.
    pub fn emptied(&self) -> View {
        View { users: BTreeMap::new(), acls: Arc::default(), ..self.only(|_| false, |_| false) }
    }

    /// A schema stays if it is wanted, or if one of its tables is.
    pub(crate) fn only(
        &self,
        table: impl Fn(&Table) -> bool,
        schema: impl Fn(&str) -> bool,
    ) -> View {
        let mut view = self.clone();
        view.schemas.retain(|name, tables| {
            tables.retain(|_, kept| table(kept));
            !tables.is_empty() || [TOPICS_SCHEMA, DEFAULT_SCHEMA].contains(&&**name) || schema(name)
        });
        view
    }

    pub fn users(&self) -> impl Iterator<Item = &Arc<User>> {
        self.users.values()
    }

    pub fn has_admin(&self) -> bool {
        self.users().any(|user| user.admin)
    }

    pub fn user(&self, name: &str) -> Result<&Arc<User>, CatalogError> {
        self.users
            .get(name)
            .ok_or_else(|| CatalogError::UnknownUser(name.chars().take(200).collect()))
    }
}

impl Catalog {
    /// The name is also that of a SQL catalog and of an S3 bucket.
    pub fn create_view(&mut self, name: &str, clock: &dyn Clock) -> Result<ViewId, CatalogError> {
        let plain = |letter: char| letter.is_ascii_lowercase() || letter.is_ascii_digit();
        if !name.starts_with(plain)
            || name.len() > MAX_VIEW_NAME_BYTES
            || !name.chars().all(|letter| plain(letter) || "-_".contains(letter))
        {
            let rule = "a view's has 1 to 63 lower-case ASCII letters, digits, '-' and '_', and begins with a letter or a digit";
            return Err(CatalogError::invalid_name(name, rule));
        }
        if self.view_named(name).is_ok() {
            return Err(CatalogError::Exists(format!("view {name:?}")));
        }
        if self.views.len() >= MAX_VIEWS {
            return Err(CatalogError::Limit { what: "views", limit: MAX_VIEWS });
        }
        self.last_view.0 += 1;
        self.views.insert(self.last_view, Arc::new(View::new(self.last_view, name, clock)));
        Ok(self.last_view)
    }

    pub fn set_endpoints(
        &mut self,
        view: ViewId,
        endpoints: Vec<Endpoint>,
    ) -> Result<(), CatalogError> {
        let view = self.view_mut(view)?;
        if view.name == DEFAULT_VIEW {
            return Err(CatalogError::Refused(
                "the default view's addresses are the server's --listen and --advertise".into(),
            ));
        }
        if !(1..=MAX_ENDPOINTS).contains(&endpoints.len()) {
            return Err(CatalogError::Refused(format!(
                "a view has 1 to {MAX_ENDPOINTS} listeners"
            )));
        }
        view.endpoints = endpoints;
        Ok(())
    }

    /// Its topics, tables, groups and users go with it.
    pub fn delete_view(&mut self, name: &str) -> Result<(), CatalogError> {
        if name == DEFAULT_VIEW {
            return Err(CatalogError::Refused("the default view cannot be deleted".into()));
        }
        let view = self.view_named(name)?.clone();
        self.dropped.extend(view.tables().map(|table| table.id));
        self.views.remove(&view.id);
        self.by_id = OnceLock::new();
        Ok(())
    }

    pub fn create_user(&mut self, view: ViewId, user: User) -> Result<(), CatalogError> {
        let users = &mut self.view_mut(view)?.users;
        if users.contains_key(&user.name) {
            return Err(CatalogError::Exists(format!("user {:?}", user.name)));
        }
        if users.len() >= MAX_USERS {
            return Err(CatalogError::Limit { what: "users in a view", limit: MAX_USERS });
        }
        users.insert(user.name.clone(), Arc::new(user));
        Ok(())
    }

    pub fn user_mut(&mut self, view: ViewId, name: &str) -> Result<&mut User, CatalogError> {
        let user = self.view_mut(view)?.users.get_mut(name).map(Arc::make_mut);
        user.ok_or_else(|| CatalogError::UnknownUser(name.to_owned()))
    }

    /// The user's access keys and ACLs go too.
    pub fn delete_user(&mut self, view: ViewId, name: &str) -> Result<(), CatalogError> {
        self.view_mut(view)?
            .users
            .remove(name)
            .ok_or_else(|| CatalogError::UnknownUser(name.to_owned()))?;
        self.remove_acls(view, |acl| acl.user == name).map(drop)
    }

    /// The view and the user that an S3 access key belongs to.
    pub fn owner_of(&self, access_key: &str) -> Option<(&Arc<View>, &Arc<User>)> {
        self.views().find_map(|view| {
            Some((view, view.users().find(|user| user.secret_of(access_key).is_some())?))
        })
    }

    /// Adding one that is there changes nothing.
    pub fn add_acl(&mut self, view: ViewId, acl: Acl) -> Result<(), CatalogError> {
        Arc::make_mut(&mut self.view_mut(view)?.acls).add(acl)
    }

    /// Returns those that it removed.
    pub fn remove_acls(
        &mut self,
        view: ViewId,
        matches: impl Fn(&Acl) -> bool,
    ) -> Result<Vec<Acl>, CatalogError> {
        Ok(Arc::make_mut(&mut self.view_mut(view)?.acls).remove(matches))
    }
}
