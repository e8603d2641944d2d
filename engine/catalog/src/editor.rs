//! Changes to the catalog on behalf of a principal. Each checks the right that it takes.

use std::ops::Deref;
use std::sync::Arc;

use stoa_format::{Declared, ViewId};
use stoa_io::Clock;

use crate::acl::Acl;
use crate::catalog::Catalog;
use crate::changes::drafts::NewTable;
use crate::changes::expansions::ExpansionRequest;
use crate::error::CatalogError;
use crate::filling::{ColumnChoice, ExpandedColumn, ExpansionOptions};
use crate::names::{DEFAULT_VIEW, TableName};
use crate::password::{Hash, Verifier};
use crate::permission::Denied;
use crate::permission::Operation::{Alter, AlterConfigs, Create, Delete, Read, Write};
use crate::principal::Principal;
use crate::quota::{Direction, QuotaEntity};
use crate::registry::candidate::Candidate;
use crate::registry::settings::RegistrySettings;
use crate::rights::Rights;
use crate::settings::SettingChange;
use crate::sql_view::SqlView;
use crate::table::Table;
use crate::user::User;
use crate::view::Endpoint;

/// A catalog that one principal is changing. Its methods are those of [`Catalog`].
///
/// Rights are those from before the change, so one step of it cannot grant or take away another.
pub struct CatalogEditor<'a> {
    before: Catalog,
    next: &'a mut Catalog,
    principal: &'a Principal,
}

impl Deref for CatalogEditor<'_> {
    type Target = Catalog;

    fn deref(&self) -> &Catalog {
        self.next
    }
}

impl<'a> CatalogEditor<'a> {
    pub fn new(next: &'a mut Catalog, principal: &'a Principal) -> CatalogEditor<'a> {
        CatalogEditor { before: next.clone(), next, principal }
    }

    fn rights(&self, view: ViewId) -> Result<Rights<'_>, CatalogError> {
        Ok(self.before.view(view)?.rights(self.principal))
    }

    fn check_expansion_of(&self, view: ViewId, topic: &str) -> Result<(), CatalogError> {
        let rights = self.rights(view)?;
        rights.check_table(Alter, &TableName::topic(topic))?;
        Ok(rights.check_expansion(topic, &self.next.expansion(view, topic)?.1.name)?)
    }

    pub fn create_topic(
        &mut self,
        view: ViewId,
        name: &str,
        partitions: Option<i32>,
        settings: &SettingChange,
        clock: &dyn Clock,
    ) -> Result<Arc<Table>, CatalogError> {
        self.rights(view)?.check_table(Create, &TableName::topic(name))?;
        self.next.create_topic(view, name, partitions, settings, clock)
    }

    pub fn grow_topic(&mut self, view: ViewId, name: &str, count: i32) -> Result<(), CatalogError> {
        self.rights(view)?.check_table(Alter, &TableName::topic(name))?;
        self.next.grow_topic(view, name, count)
    }

    pub fn create_table(
        &mut self,
        view: ViewId,
        name: &TableName,
        columns: &[Declared],
        clock: &dyn Clock,
    ) -> Result<Arc<Table>, CatalogError> {
        self.rights(view)?.check_table(Create, name)?;
        self.next.create_table(view, name, columns, clock)
    }

    pub fn configure_table(
        &mut self,
        view: ViewId,
        name: &TableName,
        change: &SettingChange,
    ) -> Result<(), CatalogError> {
        self.rights(view)?.check_table(AlterConfigs, name)?;
        self.next.configure_table(view, name, change)
    }

    pub fn drop_table(
        &mut self,
        view: ViewId,
        name: &TableName,
    ) -> Result<Arc<Table>, CatalogError> {
        self.rights(view)?.check_table(Delete, name)?;
        self.next.drop_table(view, name)
    }

    /// Rights go by name, so the new name must not give the principal any that it lacks.
    pub fn rename_table(
        &mut self,
        view: ViewId,
        from: &TableName,
        to: &TableName,
    ) -> Result<(), CatalogError> {
        let rights = self.rights(view)?;
        [Alter, Read, Write, Delete]
            .into_iter()
            .try_for_each(|needed| rights.check_table(needed, from))?;
        rights.check_table(Create, to)?;
        self.next.rename_table(view, from, to)
    }

    pub fn add_column(
        &mut self,
        view: ViewId,
        name: &TableName,
        column: Declared,
    ) -> Result<(), CatalogError> {
        self.rights(view)?.check_table(Alter, name)?;
        self.next.add_column(view, name, column)
    }

    pub fn drop_column(
        &mut self,
        view: ViewId,
        name: &TableName,
        column: &str,
    ) -> Result<(), CatalogError> {
        self.rights(view)?.check_table(Alter, name)?;
        let current = self.next.view(view)?;
        if let Some(topic) =
            current.table(name).ok().and_then(|table| current.topic_expanded_into(table.id))
        {
            self.check_expansion_of(view, &topic.name.table)?;
        }
        self.next.drop_column(view, name, column)
    }

    pub fn rename_column(
        &mut self,
        view: ViewId,
        name: &TableName,
        from: &str,
        to: &str,
    ) -> Result<(), CatalogError> {
        self.rights(view)?.check_table(Alter, name)?;
        self.next.rename_column(view, name, from, to)
    }

    pub fn create_sql_view(&mut self, view: ViewId, new: SqlView) -> Result<(), CatalogError> {
        self.rights(view)?.check_table(Create, &new.name)?;
        self.next.create_sql_view(view, new)
    }

    pub fn drop_sql_view(&mut self, view: ViewId, name: &TableName) -> Result<(), CatalogError> {
        self.rights(view)?.check_table(Delete, name)?;
        self.next.drop_sql_view(view, name)
    }

    pub fn publish_draft(&mut self, draft: &Table, new: &NewTable) -> Result<(), CatalogError> {
        let name = &new.name;
        self.rights(draft.view)?.check_table(Create, name)?;
        if !self.next.table(draft.id).is_some_and(|table| table.is_draft()) {
            return Err(CatalogError::Refused(
                "the new table was given up while it was being filled".into(),
            ));
        }
        if new.makes_schema && !self.next.view(draft.view)?.schemas().any(|own| own == name.schema)
        {
            self.create_schema(draft.view, &name.schema)?;
        }
        if new.replaces && !name.is_topic() && self.next.view(draft.view)?.table(name).is_ok() {
            self.drop_table(draft.view, name)?;
        }
        self.next.rename_table(draft.view, &draft.name, name)
    }

    pub fn create_schema(&mut self, view: ViewId, name: &str) -> Result<(), CatalogError> {
        self.rights(view)?.check_schema(Create, name)?;
        self.next.create_schema(view, name)
    }

    pub fn drop_schema(
        &mut self,
        view: ViewId,
        name: &str,
        cascade: bool,
    ) -> Result<(), CatalogError> {
        let rights = self.rights(view)?;
        rights.check_schema(Delete, name)?;
        self.next
            .view(view)?
            .tables_in(name)
            .try_for_each(|table| rights.check_on(Delete, table))?;
        let mut sql_views =
            self.next.view(view)?.sql_views().filter(|found| found.name.schema == name);
        sql_views.try_for_each(|found| rights.check_table(Delete, &found.name))?;
        drop(sql_views);
        self.next.drop_schema(view, name, cascade)
    }

    pub fn create_expansion(
        &mut self,
        view: ViewId,
        topic: &str,
        request: &ExpansionRequest,
        clock: &dyn Clock,
    ) -> Result<(), CatalogError> {
        self.rights(view)?.check_expansion(topic, &request.into)?;
        self.next.create_expansion(view, topic, request, clock)
    }

    pub fn add_expansion_columns(
        &mut self,
        view: ViewId,
        topic: &str,
        columns: &[Declared],
    ) -> Result<(), CatalogError> {
        self.check_expansion_of(view, topic)?;
        self.next.add_expansion_columns(view, topic, columns)
    }

    fn check_options(
        &self,
        view: ViewId,
        topic: &str,
        options: &ExpansionOptions,
    ) -> Result<(), CatalogError> {
        let uses_subject =
            options.follows_registry || options.is_unframed || options.subject.is_some();
        match uses_subject || options.message.is_some() {
            true => Ok(self.rights(view)?.check_subject(Read, &options.subject_for(topic))?),
            false => Ok(()),
        }
    }

    pub fn create_expansion_with(
        &mut self,
        view: ViewId,
        topic: &str,
        request: &ExpansionRequest,
        (columns, options): (&ColumnChoice, &ExpansionOptions),
        clock: &dyn Clock,
    ) -> Result<Vec<String>, CatalogError> {
        self.rights(view)?.check_expansion(topic, &request.into)?;
        self.check_options(view, topic, options)?;
        self.next.create_expansion_with(view, topic, request, (columns, options), clock)
    }

    pub fn add_expanded_columns(
        &mut self,
        view: ViewId,
        topic: &str,
        columns: &[ExpandedColumn],
    ) -> Result<(), CatalogError> {
        self.check_expansion_of(view, topic)?;
        self.next.add_expanded_columns(view, topic, columns)
    }

    pub fn begin_rebuild(
        &mut self,
        view: ViewId,
        topic: &str,
        (columns, options): (Option<&ColumnChoice>, &ExpansionOptions),
        clock: &dyn Clock,
    ) -> Result<Vec<String>, CatalogError> {
        self.check_expansion_of(view, topic)?;
        self.check_options(view, topic, options)?;
        self.next.begin_rebuild(view, topic, (columns, options), clock)
    }

    pub fn cancel_rebuild(&mut self, view: ViewId, topic: &str) -> Result<(), CatalogError> {
        self.check_expansion_of(view, topic)?;
        self.next.cancel_rebuild(view, topic)
    }

    /// The caller has checked that the principal may read what the schema refers to.
    pub fn register_schema(
        &mut self,
        view: ViewId,
        candidate: Candidate,
    ) -> Result<i32, CatalogError> {
        self.rights(view)?.check_subject(Write, candidate.subject())?;
        self.next.view(view)?.check_takes_schemas()?;
        // An ID near the highest would leave none for anybody else.
        if candidate.id.is_some() {
            self.rights(view)?.check_cluster(AlterConfigs)?;
        }
        self.next.register_schema(view, candidate)
    }

    pub fn delete_subject(
        &mut self,
        view: ViewId,
        subject: &str,
        is_permanent: bool,
    ) -> Result<Vec<i32>, CatalogError> {
        self.rights(view)?.check_subject(Delete, subject)?;
        self.next.delete_subject(view, subject, is_permanent)
    }

    pub fn delete_schema_version(
        &mut self,
        view: ViewId,
        subject: &str,
        number: Option<i32>,
        is_permanent: bool,
    ) -> Result<i32, CatalogError> {
        self.rights(view)?.check_subject(Delete, subject)?;
        self.next.delete_schema_version(view, subject, number, is_permanent)
    }

    pub fn configure_registry(
        &mut self,
        view: ViewId,
        subject: Option<&str>,
        change: impl FnOnce(&mut RegistrySettings),
        is_forced: bool,
    ) -> Result<(), CatalogError> {
        match subject {
            Some(subject) => self.rights(view)?.check_subject(AlterConfigs, subject)?,
            None => self.rights(view)?.check_cluster(AlterConfigs)?,
        }
        self.next.configure_registry(view, subject, change, is_forced)
    }

    pub fn drop_expansion_columns(
        &mut self,
        view: ViewId,
        topic: &str,
        names: &[String],
    ) -> Result<(), CatalogError> {
        self.check_expansion_of(view, topic)?;
        self.next.drop_expansion_columns(view, topic, names)
    }

    pub fn drop_expansion(&mut self, view: ViewId, topic: &str) -> Result<(), CatalogError> {
        self.rights(view)?.check_table(Alter, &TableName::topic(topic))?;
        self.next.drop_expansion(view, topic)
    }

    pub fn create_view(&mut self, name: &str, clock: &dyn Clock) -> Result<ViewId, CatalogError> {
        self.before.check_server_admin(self.principal)?;
        self.next.create_view(name, clock)
    }

    pub fn set_endpoints(
        &mut self,
        view: ViewId,
        endpoints: Vec<Endpoint>,
    ) -> Result<(), CatalogError> {
        self.before.check_server_admin(self.principal)?;
        self.next.set_endpoints(view, endpoints)
    }

    pub fn configure_view(
        &mut self,
        view: ViewId,
        change: &SettingChange,
    ) -> Result<(), CatalogError> {
        if self.before.check_server_admin(self.principal).is_err() {
            self.rights(view)?.check_cluster(AlterConfigs)?;
        }
        self.next.configure_view(view, change)
    }

    /// A rate of `None` removes that limit. A view cannot lift the one that protects the others from it.
    pub fn set_quota(
        &mut self,
        view: ViewId,
        entity: &QuotaEntity,
        rates: &[(Direction, Option<u64>)],
    ) -> Result<(), CatalogError> {
        match self.before.check_server_admin(self.principal) {
            Err(denied) if entity.is_whole_view() => return Err(denied.into()),
            Ok(()) if self.principal.login_required => {}
            _ => self.rights(view)?.check_cluster(AlterConfigs)?,
        }
        self.next.view_mut(view)?.quotas.set(entity, rates)
    }

    pub fn delete_view(&mut self, name: &str) -> Result<(), CatalogError> {
        self.before.check_server_admin(self.principal)?;
        self.next.delete_view(name)
    }

    pub fn create_user(&mut self, view: ViewId, user: User) -> Result<(), CatalogError> {
        self.before.check_admin(self.principal, self.before.view(view)?)?;
        self.next.create_user(view, user)
    }

    /// Takes no right, since nobody has any yet. The caller must know that the client runs the server.
    pub fn create_first_admin(&mut self, view: ViewId, user: User) -> Result<(), CatalogError> {
        match self.next.view(view)?.has_admin() {
            true => Err(Denied::NotAdmin(DEFAULT_VIEW.into()).into()),
            false => self.next.create_user(view, user),
        }
    }

    pub fn user_mut(&mut self, view: ViewId, name: &str) -> Result<&mut User, CatalogError> {
        self.before.check_self_or_admin(self.principal, self.before.view(view)?, name)?;
        self.next.user_mut(view, name)
    }

    /// Makes the user if there is none. `None` removes the verifier.
    pub fn set_verifier(
        &mut self,
        view: ViewId,
        name: &str,
        hash: Hash,
        verifier: Option<Verifier>,
    ) -> Result<(), CatalogError> {
        let rights = self.rights(view)?;
        rights.check_cluster(Alter)?;
        match self.next.view(view)?.user(name) {
            Ok(user) if user.admin => rights.check_admin()?,
            Err(_) if verifier.is_some() => {
                self.next.create_user(view, User::without_password(name, false)?)?
            }
            _ => {}
        }
        self.next.user_mut(view, name)?.set_verifier(hash, verifier)
    }

    pub fn delete_user(&mut self, view: ViewId, name: &str) -> Result<(), CatalogError> {
        self.before.check_admin(self.principal, self.before.view(view)?)?;
        self.next.delete_user(view, name)
    }

    pub fn add_acl(&mut self, view: ViewId, acl: Acl) -> Result<(), CatalogError> {
        self.rights(view)?.check_cluster(Alter)?;
        self.next.add_acl(view, acl)
    }

    pub fn remove_acls(
        &mut self,
        view: ViewId,
        matches: impl Fn(&Acl) -> bool,
    ) -> Result<Vec<Acl>, CatalogError> {
        self.rights(view)?.check_cluster(Alter)?;
        self.next.remove_acls(view, matches)
    }
}
