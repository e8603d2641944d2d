//! Creating, changing and dropping expansions, together with their target tables.

use std::sync::Arc;

use stoa_format::{Declared, ViewId};
use stoa_io::Clock;
use stoa_schemas::Encoding;

use crate::catalog::Catalog;
use crate::changes::evolution::Growth;
use crate::changes::filled::{Filled, provenance_columns};
use crate::error::CatalogError;
use crate::expansion::Expansion;
use crate::filling::{ColumnChoice, ExpandedColumn, ExpansionOptions, Filling, Keys};
use crate::names::TableName;
use crate::registry::contents::{Deleted, Registry};
use crate::table::Table;

/// More are only counted.
const MAX_NOTES: usize = 20;

#[derive(Clone, Debug)]
pub struct ExpansionRequest {
    pub into: TableName,
    /// Ignored by `create_expansion_with`, which takes a [`ColumnChoice`].
    pub columns: Vec<Declared>,
    pub delimiter: Option<String>,
    pub copy_source: bool,
    pub backfill: bool,
}

impl Catalog {
    pub fn create_expansion(
        &mut self,
        view: ViewId,
        topic: &str,
        request: &ExpansionRequest,
        clock: &dyn Clock,
    ) -> Result<(), CatalogError> {
        let columns =
            ColumnChoice::Given(request.columns.iter().cloned().map(Into::into).collect());
        self.create_expansion_with(
            view,
            topic,
            request,
            (&columns, &ExpansionOptions::default()),
            clock,
        )
        .map(drop)
    }

    /// `columns` take the place of the request's. Returns what a person should know of them.
    pub fn create_expansion_with(
        &mut self,
        view: ViewId,
        topic: &str,
        request: &ExpansionRequest,
        (columns, options): (&ColumnChoice, &ExpansionOptions),
        clock: &dyn Clock,
    ) -> Result<Vec<String>, CatalogError> {
        let ExpansionRequest { into, delimiter, copy_source, backfill, .. } = request.clone();
        let current = self.view(view)?.clone();
        let (source, options) = (current.topic(topic)?, &options.checked()?);
        if source.expansion.is_some() {
            return Err(CatalogError::Exists(format!("an expansion of topic {topic:?}")));
        }
        if delimiter.as_deref() == Some("") {
            return Err(CatalogError::Refused("the delimiter cannot be empty".into()));
        }
        if !current.schemas().any(|schema| schema == into.schema) {
            self.create_schema(view, &into.schema)?;
        }
        let target = match current.table(&into) {
            Ok(table) if table.is_keyed() || options.keying.is_some() && !table.is_topic() => {
                return Err(CatalogError::Refused(format!(
                    "{into} exists, and a keyed table has the rows of one expansion only; drop it, or use another name"
                )));
            }
            Ok(table) if !table.is_topic() => table.id,
            _ => self.create_table(view, &into, &provenance_columns(options), clock)?.id,
        };
        if let Some(other) = current.topic_expanded_into(target) {
            let other = &other.name.table;
            return Err(CatalogError::Refused(format!(
                "topic {other:?} is already expanded into {into}"
            )));
        }
        if backfill && current.topic(topic)?.former_targets.contains(&target) {
            return Err(CatalogError::Refused(format!(
                "{into} has rows of this topic already, which a backfill would repeat; \
                 drop the table first, use another, or leave the backfill out and run `stoa expansion rebuild`"
            )));
        }
        let rule = Expansion {
            created: self.version,
            target,
            mappings: Vec::new(),
            delimiter,
            copy_source,
            backfill,
        };
        let mut filled = Filled::of((&rule, self.view(view)?.table(&into)?));
        filled.target.made_by_expansion |= current.table(&into).is_err();
        filled.target.expanded_from.insert(topic.to_owned());
        filled.target.filling = Filling { options: options.clone(), ..Filling::default() };
        if options.keying.is_some() {
            let keys = Keys { topic: source.id, salt: clock.unique_id(), ..Keys::default() };
            filled.target.share_partitions_of(source, keys);
        }
        filled.add_provenance()?;
        let notes = filled.start(&current.registry, topic, columns, Growth::Fields)?;
        self.put_back(&TableName::topic(topic), filled).map(|()| notes)
    }

    /// A topic's expansion and its target.
    pub fn expansion(
        &self,
        view: ViewId,
        topic: &str,
    ) -> Result<(&Expansion, &Arc<Table>), CatalogError> {
        let found = self.expansion_of(self.view(view)?.topic(topic)?);
        found.ok_or_else(|| CatalogError::NoExpansion(topic.to_owned()))
    }

    /// The same, for a topic of this catalog.
    pub fn expansion_of<'a>(&'a self, topic: &'a Table) -> Option<(&'a Expansion, &'a Arc<Table>)> {
        let rule = topic.expansion.as_ref()?;
        Some((rule, self.table(rule.target)?))
    }

    /// That, and then its rebuild's.
    pub fn expansions_of<'a>(
        &'a self,
        topic: &'a Table,
    ) -> impl Iterator<Item = (&'a Expansion, &'a Arc<Table>)> {
        topic.expansions().filter_map(|rule| Some((rule, self.table(rule.target)?)))
    }

    pub(super) fn put_back(
        &mut self,
        topic: &TableName,
        mut filled: Filled,
    ) -> Result<(), CatalogError> {
        filled.note_fields();
        let Filled { rule, target, .. } = filled;
        let (view, name) = (self.view_mut(target.view)?, target.name.clone());
        *view.table_mut(&name)? = target;
        match view.table_mut(topic)? {
            Table { rebuild: Some(rebuild), .. } if rebuild.rule.target == rule.target => {
                rebuild.rule = rule
            }
            Table { expansion, .. } => *expansion = Some(rule),
        }
        Ok(())
    }

    pub(super) fn change_expansion(
        &mut self,
        view: ViewId,
        topic: &str,
        change: impl FnOnce(&mut Filled) -> Result<(), CatalogError>,
    ) -> Result<(), CatalogError> {
        let mut filled = Filled::of(self.expansion(view, topic)?);
        self.view(view)?.check_not_rebuilt(&filled.target)?;
        change(&mut filled)?;
        self.put_back(&TableName::topic(topic), filled)
    }

    pub fn add_expansion_columns(
        &mut self,
        view: ViewId,
        topic: &str,
        columns: &[Declared],
    ) -> Result<(), CatalogError> {
        self.add_expanded_columns(
            view,
            topic,
            &Vec::from_iter(columns.iter().cloned().map(Into::into)),
        )
    }

    /// The same, for columns that may have rules.
    pub fn add_expanded_columns(
        &mut self,
        view: ViewId,
        topic: &str,
        columns: &[ExpandedColumn],
    ) -> Result<(), CatalogError> {
        self.change_expansion(view, topic, |filled| filled.add(columns))
    }

    pub fn drop_expansion_columns(
        &mut self,
        view: ViewId,
        topic: &str,
        names: &[String],
    ) -> Result<(), CatalogError> {
        self.change_expansion(view, topic, |filled| {
            for name in names {
                let id = filled
                    .target
                    .columns()
                    .iter()
                    .find(|column| column.name == *name)
                    .map(|column| column.id);
                if !id.is_some_and(|id| filled.remove(id)) {
                    return Err(CatalogError::Refused(format!(
                        "the expansion declares no column {name:?}"
                    )));
                }
            }
            Ok(())
        })
    }

    /// The target and its rows stay.
    pub fn drop_expansion(&mut self, view: ViewId, topic: &str) -> Result<(), CatalogError> {
        self.discard_rebuild(view, topic)?;
        let table = self.view(view)?.table(&TableName::topic(topic))?;
        let target = table
            .expansion
            .as_ref()
            .ok_or_else(|| CatalogError::NoExpansion(topic.to_owned()))?
            .target;
        let targets = table.former_targets.iter().copied().chain([target]);
        let former_targets = targets.filter(|target| self.table(*target).is_some()).collect();
        let table = self.view_mut(view)?.table_mut(&TableName::topic(topic))?;
        (table.expansion, table.former_targets) = (None, former_targets);
        Ok(())
    }
}

impl Filled {
    /// A keyed table must find its columns by their fields even without its expansion.
    fn note_fields(&mut self) {
        let fields = self.of_value().filter(|_| self.target.filling.options.is_debezium());
        let fields = fields.map(|mapping| (mapping.column, mapping.path[0].clone())).collect();
        if let Some(keys) = &mut self.target.filling.keys {
            keys.fields = fields;
        }
    }

    /// Gives a new expansion, which has its options, its columns. Returns the notes.
    pub(super) fn start(
        &mut self,
        registry: &Registry,
        topic: &str,
        columns: &ColumnChoice,
        growth: Growth,
    ) -> Result<Vec<String>, CatalogError> {
        let options = self.target.filling.options.clone();
        let (subject, is_from_registry) =
            (options.subject_for(topic), matches!(columns, ColumnChoice::Registry));
        if let Some(keys) = &mut self.target.filling.keys {
            keys.has_given_types |= matches!(columns, ColumnChoice::Given(_));
        }
        let needs_schema = options.is_unframed
            || options.message.is_some()
            || is_from_registry && !options.evolves;
        let schema = match registry.version(&subject, None, Deleted::Hidden) {
            Ok(latest) if needs_schema || is_from_registry => {
                Some((latest.schema.id, self.shape_of(registry, latest.schema.id)?))
            }
            Err(_) if needs_schema => {
                return Err(CatalogError::Refused(format!(
                    "the registry has no subject {subject:?}; produce an event with a serializer, run \
                     `stoa schema register`, or name another with --subject"
                )));
            }
            _ => None,
        };
        let avro = schema.as_ref().filter(|(_, (shape, _))| shape.encoding == Encoding::Avro);
        self.target.filling.unframed_schema =
            avro.filter(|_| options.is_unframed).map(|(id, _)| *id);
        match (columns, schema) {
            (ColumnChoice::Given(columns), _) => self.add(columns)?,
            (ColumnChoice::Inferred(fields), _) => self.absorb(&[], fields, growth),
            (ColumnChoice::Registry, Some((_, (shape, root)))) if options.is_debezium() => shape
                .changed_row(root)
                .into_iter()
                .for_each(|row| self.absorb_schema(&shape, row, growth)),
            (ColumnChoice::Registry, Some((_, (shape, root)))) => {
                self.absorb_schema(&shape, root, growth)
            }
            (ColumnChoice::Registry, None) => {}
        }
        if self.rule.mappings.is_empty() && !options.evolves && is_from_registry {
            return Err(CatalogError::Refused(format!(
                "the schema of {subject:?} names no fields; use --infer or --columns"
            )));
        }
        let mut notes = std::mem::take(&mut self.notes);
        if let more @ 1.. = notes.len().saturating_sub(MAX_NOTES) {
            notes.splice(MAX_NOTES.., [format!("There are {more} more such fields")]);
        }
        Ok(notes)
    }
}
