//! Who is asking, and what they may do. Every protocol gets its answer from [`Rights`].
//!
//! The first of these that applies decides:
//!
//! 1. A principal of another view, or whose user has been deleted, may do nothing.
//! 2. An admin may do everything.
//! 3. An ACL that denies.
//! 4. An ACL that allows.
//! 5. Allowed, unless the server requires a login.

mod subjects;
#[cfg(test)]
mod tests;

use stoa_format::{TablePartition, ViewName};

use crate::acl::CLUSTER_NAME;
use crate::catalog::Catalog;
use crate::names::{DEFAULT_VIEW, TableName};
use crate::permission::{Denied, Operation, Resource};
use crate::principal::Principal;
use crate::table::Table;
use crate::table_names;
use crate::user::ANONYMOUS;
use crate::view::View;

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

impl Catalog {
    /// What a principal may do in its own view.
    pub fn rights<'a>(&'a self, principal: &'a Principal) -> Result<Rights<'a>, Denied> {
        Ok(self.view(principal.view()).map_err(|_| Denied::ViewDeleted)?.rights(principal))
    }

    /// The admins of the default view run the server. Where no login is required, everybody does.
    pub fn check_server_admin(&self, principal: &Principal) -> Result<(), Denied> {
        match self.rights(principal) {
            _ if !principal.login_required => Ok(()),
            Ok(rights) => rights.check_server_admin(),
            Err(_) => Err(Denied::NotAdmin(DEFAULT_VIEW.into())),
        }
    }

    /// For an admin of `view`, or of the server.
    pub fn check_admin(&self, principal: &Principal, view: &View) -> Result<(), Denied> {
        self.check_server_admin(principal).or_else(|_| view.rights(principal).check_admin())
    }

    /// The same, or for the user of that name.
    pub fn check_self_or_admin(
        &self,
        principal: &Principal,
        view: &View,
        user: &str,
    ) -> Result<(), Denied> {
        let is_self = view.rights(principal).has_any() && principal.user() == Some(user);
        if is_self { Ok(()) } else { self.check_admin(principal, view) }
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
        // A table that an expansion made has its topics' readers, even for rows that were inserted.
        let follows_topics = matches!(operation, Operation::Read | Operation::Describe)
            && table.is_some_and(|table| table.made_by_expansion)
            && check_sources().is_ok();
        match self.verdict(operation, Resource::Table, &spelt) {
            Some(true) => Ok(()),
            None if follows_topics || !self.principal.login_required => Ok(()),
            _ => Err(self.denied(operation, Resource::Table, &name.to_string())),
        }
    }

    /// For a table that exists, in this view or in any other.
    pub fn check_on(&self, operation: Operation, table: &Table) -> Result<(), Denied> {
        let resource = if table.is_topic() { Resource::Topic } else { Resource::Table };
        match table.view == self.view.id {
            true => self.check_table(operation, &table.name),
            false => Err(self.denied(operation, resource, &table.name.table)),
        }
    }

    /// For each table of `catalog` that one of the partitions is in.
    pub fn check_on_each<'a>(
        &self,
        operation: Operation,
        catalog: &Catalog,
        partitions: impl IntoIterator<Item = &'a TablePartition>,
    ) -> Result<(), Denied> {
        let mut last = None;
        let changes = partitions.into_iter().filter(|at| last.replace(at.table) != Some(at.table));
        changes
            .filter_map(|at| catalog.table(at.table))
            .try_for_each(|table| self.check_on(operation, table))
    }

    /// The group of that name, if the principal may do that to it.
    pub fn group(&self, operation: Operation, name: &str) -> Result<ViewName, Denied> {
        self.check(operation, Resource::Group, name).map(|()| ViewName::new(self.view.id, name))
    }

    /// The transactional ID of that name, if the principal may do that with it.
    pub fn transactional_id(&self, operation: Operation, name: &str) -> Result<ViewName, Denied> {
        self.check(operation, Resource::TransactionalId, name)
            .map(|()| ViewName::new(self.view.id, name))
    }

    /// For making or changing the expansion of `topic` into a table that may not exist yet.
    pub fn check_expansion(&self, topic: &str, into: &TableName) -> Result<(), Denied> {
        self.check_table(Operation::Read, &TableName::topic(topic))?;
        self.check_table(Operation::Alter, &TableName::topic(topic))?;
        let needed: &[_] = match self.view.table(into) {
            Ok(_) => &[Operation::Alter, Operation::Write],
            Err(_) => &[Operation::Create],
        };
        needed.iter().try_for_each(|operation| self.check_table(*operation, into))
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
        let sees_table = |name: &TableName| self.check_table(Operation::Describe, name).is_ok();
        let sees_schema = |schema: &str| self.check_schema(Operation::Describe, schema).is_ok();
        (self.blanket != Some(true)).then(|| self.view.only(sees_table, sees_schema))
    }
}
