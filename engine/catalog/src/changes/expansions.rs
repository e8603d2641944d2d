//! Creating, changing and dropping expansions, together with their target tables.

use std::sync::Arc;

use stoa_format::{BROKER_TIME, ColumnType, Declared, FieldId, ViewId};
use stoa_io::Clock;

use crate::catalog::Catalog;
use crate::columns::check_columns;
use crate::error::CatalogError;
use crate::expansion::{Expansion, Mapping, provenance};
use crate::names::TableName;
use crate::table::Table;

fn provenance_columns() -> [Declared; 7] {
    let names = || ColumnType::List(Box::new(ColumnType::String));
    [
        Declared::new(provenance::PARTITION, ColumnType::Int32),
        Declared::new(provenance::OFFSET, ColumnType::Int64),
        Declared::new(provenance::TIMESTAMP, BROKER_TIME),
        Declared::new(provenance::MISSING, names()),
        Declared::new(provenance::EXCESS, names()),
        Declared::new(provenance::ERROR, ColumnType::String),
        Declared::new(provenance::VALUE, ColumnType::Binary),
    ]
}

#[derive(Clone, Debug)]
pub struct ExpansionRequest {
    pub into: TableName,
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
        let ExpansionRequest { into, columns, delimiter, copy_source, backfill } = request.clone();
        let current = self.view(view)?.clone();
        if current.topic(topic)?.expansion.is_some() {
            return Err(CatalogError::Exists(format!("an expansion of topic {topic:?}")));
        }
        if delimiter.as_deref() == Some("") {
            return Err(CatalogError::Refused("the delimiter cannot be empty".into()));
        }
        if !current.schemas().any(|schema| schema == into.schema) {
            self.create_schema(view, &into.schema)?;
        }
        let target = match current.table(&into) {
            Ok(table) if !table.is_topic() => table.id,
            _ => self.create_table(view, &into, &provenance_columns(), clock)?.id,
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
                 drop the table first, or use another"
            )));
        }
        let created = self.version;
        let view_mut = self.view_mut(view)?;
        let table = view_mut.table_mut(&into)?;
        table.made_by_expansion |= current.table(&into).is_err();
        table.expanded_from.insert(topic.to_owned());
        for column in provenance_columns() {
            ensure_column(table, table.columns().len(), column)?;
        }
        view_mut.table_mut(&TableName::topic(topic))?.expansion = Some(Expansion {
            created,
            target,
            mappings: Vec::new(),
            delimiter,
            copy_source,
            backfill,
        });
        self.add_expansion_columns(view, topic, &columns)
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

    fn change_expansion(
        &mut self,
        view: ViewId,
        topic: &str,
        change: impl FnOnce(&mut Expansion, &mut Table) -> Result<(), CatalogError>,
    ) -> Result<(), CatalogError> {
        let (rule, target) = self.expansion(view, topic)?;
        let (mut rule, target) = (rule.clone(), target.name.clone());
        let view = self.view_mut(view)?;
        change(&mut rule, view.table_mut(&target)?)?;
        view.table_mut(&TableName::topic(topic))?.expansion = Some(rule);
        Ok(())
    }

    pub fn add_expansion_columns(
        &mut self,
        view: ViewId,
        topic: &str,
        columns: &[Declared],
    ) -> Result<(), CatalogError> {
        check_columns(columns)?;
        self.change_expansion(view, topic, |rule, target| {
            let mut leaves = Vec::new();
            flatten(columns, &[], rule.delimiter.is_some(), &mut leaves);
            for (path, kind) in leaves {
                let name = path.join(rule.delimiter.as_deref().unwrap_or_default());
                if provenance_columns().iter().any(|column| column.name == name) {
                    return Err(CatalogError::invalid_name(
                        &name,
                        "every expansion has such a column already",
                    ));
                }
                let before =
                    target.columns().iter().position(|column| column.name == provenance::PARTITION);
                let column =
                    ensure_column(target, before.unwrap_or(0), Declared::new(&name, kind))?;
                let overlaps = |other: &Mapping| {
                    other.path.starts_with(&path) || path.starts_with(&other.path)
                };
                if rule.mappings.iter().any(|other| other.column == column || overlaps(other)) {
                    return Err(CatalogError::Exists(format!(
                        "a column for field {:?}",
                        path.join(".")
                    )));
                }
                rule.mappings.push(Mapping { path, column });
            }
            Ok(())
        })
    }

    pub fn drop_expansion_columns(
        &mut self,
        view: ViewId,
        topic: &str,
        names: &[String],
    ) -> Result<(), CatalogError> {
        self.change_expansion(view, topic, |rule, target| {
            for name in names {
                let id = target
                    .columns()
                    .iter()
                    .find(|column| column.name == *name)
                    .map(|column| column.id);
                let Some(at) = rule.mappings.iter().position(|mapping| Some(mapping.column) == id)
                else {
                    return Err(CatalogError::Refused(format!(
                        "the expansion declares no column {name:?}"
                    )));
                };
                target.remove_column(rule.mappings.remove(at).column);
            }
            Ok(())
        })
    }

    /// The target and its rows stay.
    pub fn drop_expansion(&mut self, view: ViewId, topic: &str) -> Result<(), CatalogError> {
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

fn flatten(
    fields: &[Declared],
    prefix: &[String],
    descend: bool,
    leaves: &mut Vec<(Vec<String>, ColumnType)>,
) {
    for Declared { name, kind } in fields {
        let path = [prefix, std::slice::from_ref(name)].concat();
        match kind {
            ColumnType::Struct(inner) if descend => flatten(inner, &path, descend, leaves),
            _ => leaves.push((path, kind.clone())),
        }
    }
}

/// Finds the column in `table`, or adds it at `position`.
fn ensure_column(
    table: &mut Table,
    position: usize,
    wanted: Declared,
) -> Result<FieldId, CatalogError> {
    match table.columns().iter().find(|column| column.name == wanted.name) {
        Some(column) if column.kind == wanted.kind => Ok(column.id),
        Some(column) => Err(CatalogError::Refused(format!(
            "column {:?} of {} is {}, not {}",
            column.name, table.name, column.kind, wanted.kind
        ))),
        None => table.insert_columns(position, &[wanted]).map(|()| table.columns()[position].id),
    }
}
