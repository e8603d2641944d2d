//! Beginning, advancing and ending a [`Rebuild`].

use std::sync::Arc;

use stoa_format::{CatalogVersion, Declared, ViewId};
use stoa_io::Clock;

use crate::catalog::Catalog;
use crate::changes::filled::{Filled, provenance_columns};
use crate::error::CatalogError;
use crate::expansion::{Expansion, Rebuild};
use crate::filling::{ColumnChoice, ExpansionOptions, Filling};
use crate::names::TableName;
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
    /// Without `columns`, they stay as they are. A rebuild that is under way is given up. Returns what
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
        let draft = self.create_draft(view, &provenance_columns(options.explodes), clock)?;
        let rule = Expansion {
            created: self.version,
            target: draft.id,
            mappings: Vec::new(),
            ..old.rule.clone()
        };
        let mut new = Filled::of((&rule, &draft));
        // It never times out.
        (new.target.draft_renewed_ms, new.target.rebuilds) =
            (Some(i64::MAX), Some(topic.to_owned()));
        let unwanted = if columns.is_some() {
            Default::default()
        } else {
            old.target.filling.unwanted.clone()
        };
        new.target.filling = Filling { options: options.clone(), unwanted, ..Filling::default() };
        let same = old.target.expanded_columns(&old.rule);
        let same = if same.is_empty() {
            ColumnChoice::Inferred(Vec::new())
        } else {
            ColumnChoice::Given(same)
        };
        let notes = new.start(&self.view(view)?.registry, topic, columns.unwrap_or(&same))?;
        if matches!(columns, Some(ColumnChoice::Given(_))) {
            let left_out = old.of_value().filter(|mapping| !new.reads(&mapping.path));
            Vec::from_iter(left_out)
                .into_iter()
                .for_each(|mapping| new.leave_out(mapping.path.clone()));
        }
        if options.is_unframed && !matches!(columns, Some(ColumnChoice::Registry)) {
            let filling = &mut new.target.filling;
            filling.unframed_schema =
                old.target.filling.unframed_schema.or(filling.unframed_schema);
        }
        new.keep_other_columns_of(&old)?;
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
        (table.settings, table.rebuilds) = (old.settings.clone(), None);
        (table.expanded_from, table.made_by_expansion) =
            (old.expanded_from.clone(), old.made_by_expansion);
        for source in &old.expanded_from {
            if view.topic(source).is_ok_and(|topic| topic.former_targets.contains(&old.id)) {
                view.table_mut(&TableName::topic(source))?.former_targets.insert(new.id);
            }
        }
        Ok(())
    }
}

impl Filled {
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
