//! Who is asking, and what they may do. Every protocol gets its answer from [`Rights`].
//!
//! The first of these that applies decides:
//!
//! 1. A principal of another view, or whose user has been deleted, may do nothing.
//! 2. An admin may do everything.
//! 3. An ACL that denies.
//! 4. An ACL that allows.
//! 5. Allowed, unless the server requires a login.

mod acl;
mod password;
mod table_names;
#[cfg(test)]
mod tests;
mod user;

use std::net::{IpAddr, Ipv4Addr};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use acl::{Acl, Acls, CLUSTER_NAME, Operation, Resource, WILDCARD};
pub use password::{Hash, Verifier, random_text};
pub use user::User;

use crate::catalog::{DEFAULT_VIEW, Table, TableName, View};
use crate::ids::ViewId;

/// Kafka's name for a client that has not logged in.
pub(crate) const ANONYMOUS: &str = "ANONYMOUS";

/// The sender of a request.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Principal {
    view: ViewId,
    /// The name, and the ID that tells the user from a later one of that name.
    user: Option<(Arc<str>, [u8; 16])>,
    address: IpAddr,
    login_required: bool,
}

impl Principal {
    pub fn anonymous(view: ViewId, address: IpAddr, login_required: bool) -> Principal {
        Principal { view, user: None, address: address.to_canonical(), login_required }
    }

    /// The same client, once it has proved that it is `user`.
    pub fn as_user(&self, user: &User) -> Principal {
        Principal { user: Some((user.name.as_str().into(), user.id)), ..*self }
    }

    pub fn view(&self) -> ViewId {
        self.view
    }

    pub fn address(&self) -> IpAddr {
        self.address
    }

    pub fn user(&self) -> Option<&str> {
        self.user.as_ref().map(|(name, _)| &**name)
    }

    /// Whether it can do nothing but log in.
    pub fn must_log_in(&self) -> bool {
        self.login_required && self.user.is_none()
    }
}

/// Nobody, with no rights.
impl Default for Principal {
    fn default() -> Principal {
        Principal::anonymous(ViewId(0), Ipv4Addr::UNSPECIFIED.into(), true)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Denied {
    #[error("user {user:?} is not allowed to {operation} {resource} {name:?}; see `stoa acl add`")]
    Operation { user: String, operation: Operation, resource: Resource, name: String },
    #[error("only an admin of view {0:?} is allowed to do this")]
    NotAdmin(String),
    #[error("the user's password has been changed since this request was let in")]
    PasswordChanged,
}

/// What one principal may do in a view, as the view is now.
#[derive(Clone, Copy, Debug)]
pub struct Rights<'a> {
    view: &'a View,
    principal: &'a Principal,
    /// The answer to every question, if there is only one.
    blanket: Option<bool>,
}

impl View {
    pub fn rights<'a>(&'a self, principal: &'a Principal) -> Rights<'a> {
        let user = principal.user.as_ref();
        let user = user.map(|(name, id)| self.user(name).ok().filter(|user| user.id == *id));
        let blanket = match user {
            _ if principal.view != self.id || principal.must_log_in() => Some(false),
            Some(None) => Some(false),
            Some(Some(user)) if user.admin => Some(true),
            _ => (!principal.login_required && self.acls.is_empty()).then_some(true),
        };
        Rights { view: self, principal, blanket }
    }
}

impl Rights<'_> {
    /// False once the user has been deleted.
    pub fn has_any(&self) -> bool {
        self.blanket != Some(false)
    }

    fn user(&self) -> &str {
        self.principal.user().unwrap_or(ANONYMOUS)
    }

    /// `None` if no rule speaks of it.
    fn verdict(&self, operation: Operation, resource: Resource, name: &str) -> Option<bool> {
        let (user, address) = (self.user(), self.principal.address);
        self.blanket.or_else(|| self.view.acls.verdict(user, address, operation, resource, name))
    }

    pub fn may(&self, operation: Operation, resource: Resource, name: &str) -> bool {
        self.verdict(operation, resource, name).unwrap_or(!self.principal.login_required)
    }

    pub fn check(
        &self,
        operation: Operation,
        resource: Resource,
        name: &str,
    ) -> Result<(), Denied> {
        if self.may(operation, resource, name) {
            Ok(())
        } else {
            Err(self.denied(operation, resource, name))
        }
    }

    fn denied(&self, operation: Operation, resource: Resource, name: &str) -> Denied {
        let (user, name) = (self.user().to_owned(), name.chars().take(300).collect());
        Denied::Operation { user, operation, resource, name }
    }

    /// For an operation on the view as a whole, which Kafka calls the cluster.
    pub fn check_cluster(&self, operation: Operation) -> Result<(), Denied> {
        self.check(operation, Resource::Cluster, CLUSTER_NAME)
    }

    /// Where no login is required, everybody is an admin.
    pub fn check_admin(&self) -> Result<(), Denied> {
        match self.blanket.unwrap_or(!self.principal.login_required) {
            true => Ok(()),
            false => Err(Denied::NotAdmin(self.view.name.clone())),
        }
    }

    /// The admins of the default view run the server.
    pub fn check_server_admin(&self) -> Result<(), Denied> {
        match self.view.name == DEFAULT_VIEW {
            true => self.check_admin(),
            false => Err(Denied::NotAdmin(DEFAULT_VIEW.into())),
        }
    }

    /// Whether it may write to some topic, which Kafka takes as enough for a producer ID.
    pub fn may_produce(&self) -> bool {
        let writes = |name: &str| self.may(Operation::Write, Resource::Topic, name);
        self.check_cluster(Operation::IdempotentWrite).is_ok()
            || self.view.acls.of_user(self.user()).any(|acl| writes(&acl.name))
    }

    pub fn check_group_listed(&self, group: &str) -> Result<(), Denied> {
        self.check_cluster(Operation::Describe)
            .or_else(|_| self.check(Operation::Describe, Resource::Group, group))
    }

    /// For a topic or an ordinary table, whether or not it exists.
    pub fn check_table(&self, operation: Operation, name: &TableName) -> Result<(), Denied> {
        if self.blanket == Some(true) {
            return Ok(());
        }
        if name.is_topic() {
            let own = self.check(operation, Resource::Topic, &name.table);
            let of_cluster =
                operation == Operation::Create && self.check_cluster(operation).is_ok();
            return if of_cluster { Ok(()) } else { own };
        }
        let (table, spelt) =
            (self.view.table(name).ok(), table_names::whole(&name.schema, &name.table));
        let sources = || table.into_iter().flat_map(|table| &table.expanded_from);
        let check_sources =
            || sources().try_for_each(|topic| self.check(Operation::Read, Resource::Topic, topic));
        if operation == Operation::Read {
            check_sources()?;
        }
        // A table that an expansion made holds nothing but its topics, so their rule is enough.
        let follows_topics = matches!(operation, Operation::Read | Operation::Describe)
            && table.is_some_and(|table| table.made_by_expansion)
            && check_sources().is_ok();
        match self.verdict(operation, Resource::Table, &spelt) {
            Some(true) => Ok(()),
            None if follows_topics || !self.principal.login_required => Ok(()),
            _ => Err(self.denied(operation, Resource::Table, &name.to_string())),
        }
    }

    /// A schema is the prefix that the names of its tables share.
    pub fn check_schema(&self, operation: Operation, schema: &str) -> Result<(), Denied> {
        let allowed = self.may(operation, Resource::Table, &table_names::prefix(schema, ""));
        allowed
            .then_some(())
            .ok_or_else(|| self.denied(operation, Resource::Table, &format!("{schema}.")))
    }

    pub fn sees(&self, table: &Table) -> bool {
        self.check_table(Operation::Describe, &table.name).is_ok()
    }

    /// The view without the tables and schemas that the principal may not know of. `None` if it
    /// may know of all.
    pub fn visible_part(&self) -> Option<View> {
        let sees_schema = |schema: &str| self.check_schema(Operation::Describe, schema).is_ok();
        (self.blanket != Some(true)).then(|| self.view.only(|table| self.sees(table), sees_schema))
    }
}
