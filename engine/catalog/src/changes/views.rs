//! Creating and deleting views, and changing who may use them.

use std::sync::Arc;

use stoa_format::ViewId;
use stoa_io::Clock;

use crate::acl::Acl;
use crate::catalog::Catalog;
use crate::error::CatalogError;
use crate::names::DEFAULT_VIEW;
use crate::persistent::Same;
use crate::user::User;
use crate::view::{Endpoint, View};

const MAX_VIEWS: usize = 1000;
const MAX_VIEW_NAME_BYTES: usize = 63;
/// Of one view.
const MAX_ENDPOINTS: usize = 4;
const MAX_USERS: usize = 10_000;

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
        self.dropped.extend(view.tables_and_drafts().map(|table| table.id));
        self.views.remove(&view.id);
        self.forget_index();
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
        users.insert(user.name.clone(), Same(Arc::new(user)));
        Ok(())
    }

    pub fn user_mut(&mut self, view: ViewId, name: &str) -> Result<&mut User, CatalogError> {
        let user = self.view_mut(view)?.users.get_mut(name).map(|user| Arc::make_mut(&mut user.0));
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
