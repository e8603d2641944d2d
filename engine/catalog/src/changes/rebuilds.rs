//! Beginning, advancing and ending a [`Rebuild`].

use std::sync::Arc;

use stoa_format::{CatalogVersion, Declared, ViewId};
use stoa_io::Clock;

use crate::catalog::Catalog;
use crate::changes::evolution::Growth;
use crate::changes::filled::{Filled, provenance_columns};
use crate::error::CatalogError;
use crate::expansion::{Expansion, Rebuild};
use crate::filling::{ColumnChoice, ExpansionOptions, Filling};
use crate::names::TableName;
use crate::registry::contents::Registry;
use crate::table::Table;
use crate::view::View;

impl View {
    /// What is done to a table during its rebuild would be lost at the swap.
    pub fn check_not_rebuilt(&self, table: &Table) -> Result<(), CatalogError> {
        match self.is_being_rebuilt(table.id) {
            true => Err(CatalogError::Refused(format!(
                "{} is being rebuilt; wait for that, or run `stoa expansion rebuild TOPIC --cancel`",
                table.name
            ))),
            false => Ok(()),
        }
    }
}

impl Catalog {
    /// Only `columns` that are given take the place of the old ones. Others are added to them, and give
    /// them their types. A rebuild that is under way is given up. Returns what
    /// a person should know of the columns.
    pub fn begin_rebuild(
        &mut self,
        view: ViewId,
        topic: &str,
        (columns, options): (Option<&ColumnChoice>, &ExpansionOptions),
        clock: &dyn Clock,
    ) -> Result<Vec<String>, CatalogError> {
        self.discard_rebuild(view, topic)?;
        let old = Filled::of(self.expansion(view, topic)?);
        let options = &options.checked()?;
        if options.keying != old.target.filling.options.keying {
            let cause = "a rebuild cannot change whether or how a table is keyed; drop the expansion, and create one into a new table";
            return Err(CatalogError::Refused(cause.into()));
        }
        let draft = self.create_draft(view, &provenance_columns(options), clock)?;
        let (created, target) = (self.version, draft.id);
        let rule =
            Expansion { created, target, mappings: Vec::new(), backfill: true, ..old.rule.clone() };
        let mut new = Filled::of((&rule, &draft));
        // It never times out.
        new.target.draft_renewed_ms = Some(i64::MAX);
        new.target.rebuilds = Some(topic.to_owned());
        new.target.filling = Filling {
            options: options.clone(),
            rules: Default::default(),
            ..old.target.filling.clone()
        };
        if let Some(keys) = old.target.filling.keys.clone() {
            new.target.share_partitions_of(&old.target, keys);
        }
        let notes = new.succeed(&old, &self.view(view)?.registry, topic, columns)?;
        let name = TableName::topic(topic);
        self.view_mut(view)?.table_mut(&name)?.rebuild = Some(Rebuild { rule, is_carrying: false });
        self.put_back(&name, new).map(|()| notes)
    }

    pub fn cancel_rebuild(&mut self, view: ViewId, topic: &str) -> Result<(), CatalogError> {
        match self.view(view)?.topic(topic)?.rebuild {
            Some(_) => self.discard_rebuild(view, topic),
            None => Err(CatalogError::Refused(format!(
                "the expansion of topic {topic:?} is not being rebuilt"
            ))),
        }
    }

    pub(super) fn discard_rebuild(
        &mut self,
        view: ViewId,
        topic: &str,
    ) -> Result<(), CatalogError> {
        let Some(draft) = self
            .expansions_of(self.view(view)?.topic(topic)?)
            .nth(1)
            .map(|(_, draft)| draft.name.clone())
        else {
            return Ok(());
        };
        self.view_mut(view)?.table_mut(&TableName::topic(topic))?.rebuild = None;
        self.drop_table(view, &draft).map(drop)
    }

    /// For when every shard has durably done its part of the step at which `seen`, a topic of an earlier
    /// catalog, has its rebuild. It does nothing if that step is over.
    pub fn advance_rebuild(&mut self, seen: &Table) -> Result<(), CatalogError> {
        let step = |topic: &Table| -> Option<(CatalogVersion, bool)> {
            topic.rebuild.as_ref().map(|own| (own.rule.created, own.is_carrying))
        };
        let Some(topic) = self.table(seen.id).filter(|now| step(now) == step(seen)).cloned() else {
            return Ok(());
        };
        let [(_, old), (rule, new)] = Vec::from_iter(self.expansions_of(&topic))[..] else {
            return Ok(());
        };
        let (rule, old, new) = (rule.clone(), old.clone(), new.clone());
        let own = self.view_mut(topic.view)?.table_mut(&topic.name)?;
        match &mut own.rebuild {
            Some(Rebuild { is_carrying: is_carrying @ false, .. }) => *is_carrying = true,
            _ => {
                (own.expansion, own.rebuild) = (Some(rule), None);
                self.swap(&old, &new)?;
            }
        }
        Ok(())
    }

    fn swap(&mut self, old: &Table, new: &Arc<Table>) -> Result<(), CatalogError> {
        self.drop_table(old.view, &old.name)?;
        self.rename_table(old.view, &new.name, &old.name)?;
        let view = self.view_mut(old.view)?;
        let table = view.table_mut(&old.name)?;
        table.rebuilds = None;
        table.settings = old.settings.clone();
        table.expanded_from = old.expanded_from.clone();
        table.made_by_expansion = old.made_by_expansion;
        for source in &old.expanded_from {
            if view.topic(source).is_ok_and(|topic| topic.former_targets.contains(&old.id)) {
                view.table_mut(&TableName::topic(source))?.former_targets.insert(new.id);
            }
        }
        Ok(())
    }
}

impl Filled {
    /// Gives a rebuild's table its columns. Returns the notes.
    fn succeed(
        &mut self,
        old: &Filled,
        registry: &Registry,
        topic: &str,
        columns: Option<&ColumnChoice>,
    ) -> Result<Vec<String>, CatalogError> {
        let same = old.target.expanded_columns(&old.rule);
        if !matches!(columns, Some(ColumnChoice::Given(_))) && !same.is_empty() {
            self.add(&same)?;
        }
        let mut notes = self.start(
            registry,
            topic,
            columns.unwrap_or(&ColumnChoice::Inferred(Vec::new())),
            Growth::Anew,
        )?;
        self.target.forget_former_columns();
        for mapping in Vec::from_iter(old.of_value().filter(|mapping| !self.reads(&mapping.path))) {
            self.leave_out(mapping.path.clone());
        }
        let filling = &mut self.target.filling;
        let has_same_subject =
            filling.options.subject_for(topic) == old.target.filling.options.subject_for(topic);
        if filling.options.is_unframed
            && has_same_subject
            && !matches!(columns, Some(ColumnChoice::Registry))
        {
            filling.unframed_schema =
                old.target.filling.unframed_schema.or(filling.unframed_schema);
        }
        self.keep_other_columns_of(old)?;
        let gone = same.iter().map(|column| &column.declared.name);
        let gone = Vec::from_iter(
            gone.filter(|name| self.target.columns().iter().all(|own| own.name != **name)),
        );
        notes.extend(
            (!gone.is_empty()).then(|| format!("The new table lacks the columns {gone:?}")),
        );
        Ok(notes)
    }

    /// Those that its expansion did not fill. Rows that are carried over may have values in them.
    fn keep_other_columns_of(&mut self, old: &Filled) -> Result<(), CatalogError> {
        let others = old.target.columns().iter().filter(|column| {
            old.rule.mappings.iter().all(|mapping| mapping.column != column.id)
                && self.target.columns().iter().all(|own| own.name != column.name)
        });
        let others =
            Vec::from_iter(others.map(|column| Declared::new(&column.name, column.kind.clone())));
        self.target.insert_columns(self.target.columns().len(), &others)
    }
}
