//! Changes the columns that an expansion fills.

use std::sync::Arc;

use stoa_format::{BROKER_TIME, ColumnType, Declared, FieldId};

use crate::columns::check_columns;
use crate::error::CatalogError;
use crate::expansion::{Expansion, Mapping, provenance};
use crate::field_path::{EventPart, FieldPath};
use crate::filling::{ColumnRule, ExpandedColumn, ExpansionOptions};
use crate::table::Table;

/// Each column that reads the same field as another, or a part of it, takes one more pass over an event.
const MAX_OVERLAPS: usize = 8;
/// The dropped columns that are remembered.
const MAX_UNWANTED: usize = 10_000;

pub(super) fn provenance_columns(options: &ExpansionOptions) -> Vec<Declared> {
    let names = || ColumnType::List(Box::new(ColumnType::String));
    let mut all = vec![
        Declared::new(provenance::PARTITION, ColumnType::Int32),
        Declared::new(provenance::OFFSET, ColumnType::Int64),
        Declared::new(provenance::TIMESTAMP, BROKER_TIME),
        Declared::new(provenance::MISSING, names()),
        Declared::new(provenance::EXCESS, names()),
        Declared::new(provenance::ERROR, ColumnType::String),
        Declared::new(provenance::VALUE, ColumnType::Binary),
    ];
    all.splice(2..2, options.explodes.then(|| Declared::new(provenance::INDEX, ColumnType::Int32)));
    all.splice(2..2, options.keying.map(|_| Declared::new(provenance::KEY, ColumnType::Binary)));
    all
}

impl Table {
    /// Whether its expansion fills a column of this name by itself.
    pub fn is_provenance(&self, name: &str) -> bool {
        provenance::ALL.contains(&name)
            || self.filling.options.explodes && name == provenance::INDEX
            || self.is_keyed() && name == provenance::KEY
    }

    /// The columns that `rule` fills in this table, as somebody would declare them.
    pub fn expanded_columns(&self, rule: &Expansion) -> Vec<ExpandedColumn> {
        let paths: foldhash::HashMap<_, _> =
            rule.mappings.iter().map(|one| (one.column, &one.path)).collect();
        let filled = self.columns().iter().filter_map(|column| {
            let ColumnRule { part, unit, is_required } = self.filling.rule(column.id);
            let path = FieldPath { part, names: paths.get(&column.id)?.to_vec() };
            let is_usual = part == EventPart::Value && path.names == [column.name.clone()];
            let declared = Declared::new(&column.name, column.kind.clone());
            Some(ExpandedColumn { declared, path: (!is_usual).then_some(path), unit, is_required })
        });
        filled.collect()
    }
}

/// Copies of an expansion and of its target, to be changed and put back.
#[derive(Clone)]
pub(super) struct Filled {
    pub(super) rule: Expansion,
    pub(super) target: Table,
    /// What a person should know of the change.
    pub(super) notes: Vec<String>,
    /// Set once the table has been found to have no room for another column.
    pub(super) is_full: bool,
}

fn has_time(kind: &ColumnType) -> bool {
    match kind {
        ColumnType::List(item) | ColumnType::Map(item) => has_time(item),
        ColumnType::Struct(fields) => fields.iter().any(|field| has_time(&field.kind)),
        _ => matches!(kind, ColumnType::Date | ColumnType::Time | ColumnType::Timestamp(_)),
    }
}

impl Filled {
    pub(super) fn of((rule, target): (&Expansion, &Arc<Table>)) -> Filled {
        Filled {
            rule: rule.clone(),
            target: Table::clone(target),
            notes: Vec::new(),
            is_full: false,
        }
    }

    pub(super) fn add_provenance(&mut self) -> Result<(), CatalogError> {
        let all = provenance_columns(&self.target.filling.options);
        all.into_iter().try_for_each(|column| {
            self.ensure_column(self.target.columns().len(), column).map(drop)
        })
    }

    pub(super) fn add(&mut self, columns: &[ExpandedColumn]) -> Result<(), CatalogError> {
        check_columns(&Vec::from_iter(columns.iter().map(|column| column.declared.clone())))?;
        for ExpandedColumn { declared, path, unit, is_required } in columns {
            if unit.is_some() && !has_time(&declared.kind) {
                return Err(CatalogError::Refused(format!(
                    "a UNIT is for a date or a time, not for {declared}"
                )));
            }
            let FieldPath { part, names } = path.clone().unwrap_or_else(|| FieldPath {
                names: vec![declared.name.clone()],
                ..FieldPath::default()
            });
            self.add_flattened(
                declared.clone(),
                names,
                ColumnRule { part, unit: *unit, is_required: *is_required },
            )?;
        }
        Ok(())
    }

    /// The mappings of the columns that read the event's value.
    pub(super) fn of_value(&self) -> impl Iterator<Item = &Mapping> {
        self.rule
            .mappings
            .iter()
            .filter(|one| self.target.filling.rule(one.column).part == EventPart::Value)
    }

    /// Whether a column has this field of the value.
    pub(super) fn reads(&self, path: &[String]) -> bool {
        self.of_value().any(|mapping| mapping.path == path)
    }

    fn add_flattened(
        &mut self,
        column: Declared,
        path: Vec<String>,
        rule: ColumnRule,
    ) -> Result<(), CatalogError> {
        let (ColumnType::Struct(fields), Some(delimiter)) =
            (&column.kind, self.rule.delimiter.clone())
        else {
            return self.add_one(column, path, rule);
        };
        fields.iter().try_for_each(|Declared { name, kind }| {
            let inner = Declared::new(&[&*column.name, name].join(&delimiter), kind.clone());
            let rule = ColumnRule { unit: rule.unit.filter(|_| has_time(kind)), ..rule };
            self.add_flattened(inner, [&path[..], std::slice::from_ref(name)].concat(), rule)
        })
    }

    pub(super) fn add_one(
        &mut self,
        column: Declared,
        path: Vec<String>,
        rule: ColumnRule,
    ) -> Result<(), CatalogError> {
        if self.target.is_provenance(&column.name) {
            let advice =
                "every expansion has such a column already. Give yours another, and a PATH";
            return Err(CatalogError::invalid_name(&column.name, advice));
        }
        if rule.part == EventPart::Header && path.len() > 1 {
            return Err(CatalogError::Refused("a header cannot be flattened".into()));
        }
        let overlapping = self.rule.mappings.iter().filter(|other| {
            path.starts_with(&other.path)
                && self.target.filling.rule(other.column).part == rule.part
        });
        if overlapping.count() >= MAX_OVERLAPS {
            return Err(CatalogError::Limit { what: "columns for one field", limit: MAX_OVERLAPS });
        }
        let before = self.target.columns().iter().position(|own| own.name == provenance::PARTITION);
        let name = column.name.clone();
        let column = self.ensure_column(before.unwrap_or(0), column)?;
        if self.rule.mappings.iter().any(|other| other.column == column) {
            return Err(CatalogError::Exists(format!("a column for field {name:?}")));
        }
        self.target.filling.rules.extend((rule != ColumnRule::default()).then_some((column, rule)));
        self.target.filling.unwanted.remove(&path);
        self.rule.mappings.push(Mapping { path, column });
        Ok(())
    }

    /// Finds the column in the table, or adds it at `position`.
    fn ensure_column(
        &mut self,
        position: usize,
        wanted: Declared,
    ) -> Result<FieldId, CatalogError> {
        let table = &mut self.target;
        match table.columns().iter().find(|column| column.name == wanted.name) {
            Some(column) if column.kind == wanted.kind => Ok(column.id),
            Some(column) => Err(CatalogError::Refused(format!(
                "column {:?} of {} is {}, not {}",
                column.name, table.name, column.kind, wanted.kind
            ))),
            None => {
                table.insert_columns(position, &[wanted]).map(|()| table.columns()[position].id)
            }
        }
    }

    /// Returns whether the expansion filled the column.
    pub(super) fn remove(&mut self, column: FieldId) -> bool {
        let at = self.rule.mappings.iter().position(|mapping| mapping.column == column);
        let path = at.map(|at| self.rule.mappings.remove(at).path);
        if let Some(path) =
            path.filter(|_| self.target.filling.rule(column).part == EventPart::Value)
        {
            self.leave_out(path);
        }
        self.target.remove_column(column);
        at.is_some()
    }

    /// From now on the field gets no column by itself.
    pub(super) fn leave_out(&mut self, path: Vec<String>) {
        let filling = &mut self.target.filling;
        if (filling.options.evolves || filling.options.follows_registry)
            && filling.unwanted.len() < MAX_UNWANTED
        {
            filling.unwanted.insert(path);
        }
    }
}
