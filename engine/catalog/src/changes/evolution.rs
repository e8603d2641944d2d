//! Gives a table columns for the fields that events or a schema have.
//!
//! Nothing here fails: neither a produce nor a schema is refused for the sake of a table. A field that
//! gets no column is named in `_excess`, and a value that does not fit its column in `_error`.

use std::sync::Arc;

use stoa_format::{ColumnType, Declared, FieldId, Precision, ViewId};
use stoa_schemas::{NodeId, Shape};

use crate::catalog::Catalog;
use crate::changes::filled::Filled;
use crate::columns::{MAX_COLUMNS, MAX_PROPOSED_COLUMNS, check_identifier, count_leaves};
use crate::error::CatalogError;
use crate::expansion::Expansion;
use crate::field_path::{EventPart, FieldPath};
use crate::filling::{ColumnRule, NewFields};
use crate::registry::contents::{Deleted, Registry};
use crate::registry::schema::{SchemaId, SchemaKey};
use crate::table::{Table, check_not_hidden};

const MAX_EARLIER_NAMES: usize = 10_000;

/// What a column takes from a field that it has already.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Growth {
    /// The new fields of its structs. One odd event must not change a column's type.
    Fields,
    /// Wider types too.
    Types,
    /// Its type, in a table that has no rows yet. One that somebody must have chosen stays.
    Anew,
}

/// The field among `own` that reads the field `name`. As in an event, case counts only where `siblings` need it to.
fn reader_of<'a>(
    own: impl Iterator<Item = &'a str> + Clone,
    name: &str,
    siblings: &[Declared],
) -> Option<&'a str> {
    let is_unclaimed = |own: &str| siblings.iter().all(|sibling| sibling.name != own);
    let mut similar = own.clone().filter(|own| own.eq_ignore_ascii_case(name) && is_unclaimed(own));
    own.into_iter().find(|own| *own == name).or_else(|| similar.next())
}

fn grown(own: &ColumnType, other: &ColumnType, growth: Growth) -> ColumnType {
    use ColumnType::{Date, Decimal, Float64, Int32, Int64, List, Map, Struct, Time, Timestamp};
    match (own, other) {
        (List(own), List(other)) => List(grown(own, other, growth).into()),
        (Map(own), Map(other)) => Map(grown(own, other, growth).into()),
        (Struct(own), Struct(others)) => {
            let mut all = own.clone();
            for other in others.iter().filter(|other| check_identifier(&other.name).is_ok()) {
                let name = reader_of(own.iter().map(|field| &*field.name), &other.name, others);
                match all.iter_mut().find(|field| Some(&*field.name) == name) {
                    Some(field) => field.kind = grown(&field.kind, &other.kind, growth),
                    None => all.push(other.clone()),
                }
            }
            Struct(all)
        }
        // Inference never takes a number for one of these, nor picks a precision.
        (Date | Time | Timestamp(_) | Decimal { .. }, Int64 | Float64)
        | (Timestamp(_), Timestamp(Precision::Nanoseconds))
            if growth == Growth::Anew =>
        {
            own.clone()
        }
        _ if growth == Growth::Anew => other.clone(),
        // A schema can say later what a number means. Either column reads both.
        (Int32 | Int64, Date | Time | Timestamp(_))
        | (Date | Time | Timestamp(_), Int32 | Int64) => own.clone(),
        _ => own.holding(other).filter(|_| growth == Growth::Types).unwrap_or_else(|| own.clone()),
    }
}

/// The same type, in which the field at each path has the name that `rename` ends that path with.
fn with_names(
    kind: &ColumnType,
    path: &[String],
    rename: &impl Fn(&[String]) -> Vec<String>,
) -> ColumnType {
    match kind {
        ColumnType::List(item) => ColumnType::List(with_names(item, path, rename).into()),
        ColumnType::Map(item) => ColumnType::Map(with_names(item, path, rename).into()),
        ColumnType::Struct(fields) => {
            let each = fields.iter().map(|field| {
                let path = [path, std::slice::from_ref(&field.name)].concat();
                let name =
                    rename(&path).pop().filter(|name| fields.iter().all(|own| own.name != *name));
                Declared::new(
                    name.as_ref().unwrap_or(&field.name),
                    with_names(&field.kind, &path, rename),
                )
            });
            ColumnType::Struct(each.collect())
        }
        _ => kind.clone(),
    }
}

/// Adds `path`, and those of the fields inside a value of this type there.
fn list_paths(kind: &ColumnType, path: Vec<String>, paths: &mut Vec<Vec<String>>) {
    match kind {
        ColumnType::List(item) | ColumnType::Map(item) => return list_paths(item, path, paths),
        ColumnType::Struct(fields) => fields.iter().for_each(|field| {
            list_paths(&field.kind, [&path[..], std::slice::from_ref(&field.name)].concat(), paths)
        }),
        _ => {}
    }
    paths.push(path);
}

impl Filled {
    /// `fields` are those of the value's field at `path`.
    pub(super) fn absorb(&mut self, path: &[String], fields: &[Declared], growth: Growth) {
        let inner = self.of_value().filter_map(|mapping| mapping.path.strip_prefix(path)?.first());
        let known: Vec<String> = inner.cloned().collect();
        for field in fields {
            let name = reader_of(known.iter().map(String::as_str), &field.name, fields);
            let own = [path, &[name.unwrap_or(&field.name).to_owned()]].concat();
            let whole =
                self.of_value().find(|mapping| mapping.path == own).map(|mapping| mapping.column);
            match (whole, &field.kind) {
                (Some(column), _)
                    if self.target.filling.rule(column).unit.is_some()
                        && growth == Growth::Anew => {}
                (Some(column), kind) => self.retype(column, |own| grown(own, kind, growth)),
                _ if self.target.filling.unwanted.contains(&own) => {}
                (None, ColumnType::Struct(inner))
                    if name.is_some() || self.rule.delimiter.is_some() =>
                {
                    self.absorb(&own, inner, growth)
                }
                (None, _) if name.is_some() => {}
                (None, kind) => self.add_field(own, kind, fields),
            }
        }
    }

    fn retype(&mut self, id: FieldId, change: impl FnOnce(&ColumnType) -> ColumnType) {
        let Some(column) = self.target.columns().iter().find(|column| column.id == id) else {
            return;
        };
        let kind = change(&column.kind);
        if kind != column.kind
            && let Ok(new) = self.target.widen_column(id, kind)
        {
            self.rule
                .mappings
                .iter_mut()
                .filter(|own| own.column == id)
                .for_each(|own| own.column = new);
        }
    }

    fn name_for(&self, path: &[String]) -> String {
        path.join(self.rule.delimiter.as_deref().unwrap_or("__"))
    }

    /// The column of that name, if it can take a field of this type. The table may have one from an earlier expansion.
    fn column_named(&self, name: String, kind: &ColumnType) -> Option<Declared> {
        check_identifier(&name)
            .and(check_not_hidden(&name))
            .ok()
            .filter(|()| !self.target.is_provenance(&name))?;
        let Some(own) = self.target.columns().iter().find(|own| own.name == name) else {
            return Some(Declared { name, kind: kind.clone() });
        };
        let is_unused = self.rule.mappings.iter().all(|mapping| mapping.column != own.id);
        (is_unused && own.kind.holding(kind).as_ref() == Some(&own.kind))
            .then(|| Declared { name, kind: own.kind.clone() })
    }

    fn add_field(&mut self, path: Vec<String>, kind: &ColumnType, siblings: &[Declared]) {
        if self.is_full {
            return;
        }
        let usual = self.name_for(&path);
        let legal = usual.replace(char::is_control, "_");
        let others =
            (2..).map(|number| format!("{}_{number}", &legal[..legal.floor_char_boundary(240)]));
        let others = others.filter(|name| siblings.iter().all(|sibling| sibling.name != *name));
        let column = [usual.clone()]
            .into_iter()
            .chain(others)
            .find_map(|name| self.column_named(name, kind));
        let column = column.expect("there are more numbers than columns");
        let (name, field) =
            (column.name.clone(), FieldPath { part: EventPart::Value, names: path.clone() });
        let as_text = Declared::new(&name, ColumnType::String);
        let added = self.add_one(column, path.clone(), ColumnRule::default());
        match added.or_else(|_| self.add_one(as_text, path, ColumnRule::default())) {
            Ok(()) if name == usual => {}
            Ok(()) => self.notes.push(format!(
                "The field {field} is in the column {name:?}, because its own name is taken or not allowed"
            )),
            Err(error) => {
                self.is_full = matches!(error, CatalogError::Limit { limit: MAX_COLUMNS, .. });
                self.notes.push(format!("The field {field} has no column: {error}"));
            }
        }
    }

    /// Takes the fields of a schema, at `root`.
    pub(super) fn absorb_schema(&mut self, shape: &Shape, root: NodeId, growth: Growth) {
        let mut fields = shape.columns(root, self.target.filling.options.explodes);
        let mut count: usize = fields.iter().map(|field| count_leaves(&field.kind)).sum();
        while count > MAX_PROPOSED_COLUMNS
            && let Some(widest) = fields.iter_mut().max_by_key(|field| count_leaves(&field.kind))
            && let saved @ 1.. = count_leaves(&widest.kind) - 1
        {
            self.notes.push(format!(
                "The field {:?} is JSON text, because the schema has too many fields",
                widest.name
            ));
            (widest.kind, count) = (ColumnType::String, count - saved);
        }
        self.absorb(&[], &fields, growth);
    }

    /// Follows the fields that have other names in a new schema. A column that has its field's name gets the new one.
    fn rename(&mut self, rename: impl Fn(&[String]) -> Vec<String>) {
        self.note_earlier_names(&rename);
        for mapping in Vec::from_iter(self.of_value().cloned()) {
            let path = rename(&mapping.path);
            if !self.reads(&path) {
                let (old, new) = (self.name_for(&mapping.path), self.name_for(&path));
                if self
                    .target
                    .columns()
                    .iter()
                    .any(|own| own.id == mapping.column && own.name == old)
                {
                    // If the name is taken, the column keeps its own.
                    let _ = self.target.rename_column(mapping.column, &new);
                }
                let own = self.rule.mappings.iter_mut().filter(|own| own.column == mapping.column);
                own.for_each(|own| own.path = path.clone());
            }
            self.retype(mapping.column, |kind| with_names(kind, &mapping.path, &rename));
        }
    }

    fn note_earlier_names(&mut self, rename: &impl Fn(&[String]) -> Vec<String>) {
        let mut paths = Vec::new();
        for column in self.target.expanded_columns(&self.rule) {
            let path = column.path.unwrap_or_else(|| FieldPath {
                part: EventPart::Value,
                names: vec![column.declared.name],
            });
            if path.part == EventPart::Value {
                paths.extend((1..path.names.len()).map(|end| path.names[..end].to_vec()));
                list_paths(&column.declared.kind, path.names, &mut paths);
            }
        }
        let known = std::mem::take(&mut self.target.filling.earlier_names).into_iter();
        let all = known
            .chain(paths.into_iter().filter_map(|path| Some((path.clone(), path.last()?.clone()))));
        let renamed = all
            .map(|(path, name)| (rename(&path), name))
            .filter(|(path, name)| path.last() != Some(name));
        self.target.filling.earlier_names = renamed.take(MAX_EARLIER_NAMES).collect();
    }

    /// A schema's shape, and the part of it that this table has.
    pub(super) fn shape_of(
        &self,
        registry: &Registry,
        id: SchemaId,
    ) -> Result<(Arc<Shape>, NodeId), CatalogError> {
        let shape = registry.shape(registry.schema(SchemaKey::Id(id))?)?;
        let root = shape.message_named(self.target.filling.options.message.as_deref());
        root.map(|root| (shape, root)).map_err(CatalogError::Refused)
    }
}

impl Catalog {
    /// Returns whether the table has changed.
    pub fn evolve(&mut self, new: &NewFields) -> bool {
        let Some(topic) = self.table(new.topic).cloned() else { return false };
        let Some(mut filled) =
            self.expansions_of(&topic).find(|(_, own)| own.id == new.target).map(Filled::of)
        else {
            return false;
        };
        let before = filled.rule.clone();
        let is_free = filled.target.filling.keys.as_ref().is_some_and(|keys| !keys.has_given_types);
        let growth = if new.are_of_source && is_free { Growth::Types } else { Growth::Fields };
        filled.absorb(&[], &new.fields, growth);
        filled.rule != before && self.put_back(&topic.name, filled).is_ok()
    }

    /// Whether [`Catalog::evolve`] would change the table.
    pub fn lacks(&self, new: &NewFields) -> bool {
        self.clone().evolve(new)
    }

    /// For a subject that has a new latest version, in the place of the schema `before`.
    pub(super) fn follow_subject(
        &mut self,
        view: ViewId,
        subject: &str,
        before: Option<SchemaId>,
    ) -> Result<(), CatalogError> {
        let view = self.view(view)?.clone();
        let latest = view.registry.version(subject, None, Deleted::Hidden)?.schema.id;
        for topic in view.topics() {
            let follows = |(_, target): &(&Expansion, &Arc<Table>)| {
                let options = &target.filling.options;
                options.follows_registry && options.subject_for(&topic.name.table) == subject
            };
            for mut filled in
                Vec::from_iter(self.expansions_of(topic).filter(follows).map(Filled::of))
            {
                let Ok((shape, root)) = filled.shape_of(&view.registry, latest) else { continue };
                if let Some(Ok((earlier, its_root))) =
                    before.map(|id| filled.shape_of(&view.registry, id))
                {
                    filled.rename(|path| shape.renamed(root, (&earlier, its_root), path));
                }
                filled.absorb_schema(&shape, root, Growth::Types);
                self.put_back(&topic.name, filled)?;
            }
        }
        Ok(())
    }
}
