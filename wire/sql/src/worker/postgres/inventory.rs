//! The schemas and tables that a statement's sender may know of, each with an OID.
//!
//! An OID is a hash of the name. So it is the same in the next statement and on every node, and is stored nowhere.

use std::collections::{HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};

use stoa_engine::catalog::{DEFAULT_SCHEMA, TableName};

use crate::messages::{Listed, Listing};
use crate::postgres::identifiers::{quoted, split};
use crate::postgres::types::{Base, Type};
use crate::worker::postgres::system::definitions::{self, CATALOG, INFORMATION};

/// The role that owns everything, and the client's own.
pub(super) const OWNER: (u32, &str) = (10, "stoa");
pub(super) const CLIENT_OID: u32 = 16_383;
pub(super) const CATALOG_OID: u32 = 11;
/// PostgreSQL's own objects have lower ones.
const FIRST_OID: u32 = 16_384;

#[derive(Debug)]
pub(super) struct Namespace {
    pub(super) oid: u32,
    pub(super) name: String,
    pub(super) may_create: bool,
}

#[derive(Debug)]
pub(super) struct Relation {
    pub(super) oid: u32,
    pub(super) schema_oid: u32,
    pub(super) listed: Listed,
}

#[derive(Debug)]
pub(super) struct Inventory {
    pub(super) databases: Vec<(u32, String)>,
    pub(super) schemas: Vec<Namespace>,
    pub(super) relations: Vec<Relation>,
    /// The schemas of the search path that exist.
    pub(super) path: Vec<String>,
    by_oid: HashMap<u32, usize>,
    by_name: HashMap<(String, String), usize>,
}

fn oid_for(name: impl Hash, taken: &mut HashSet<u32>) -> u32 {
    let mut hasher = DefaultHasher::new();
    name.hash(&mut hasher);
    // Drivers keep an OID in a signed integer.
    let first = FIRST_OID + (hasher.finish() % (1 << 30)) as u32;
    (first..).find(|oid| taken.insert(*oid)).expect("there are few names")
}

impl Inventory {
    pub(super) fn new(
        Listing { views, mut schemas, mut tables }: Listing,
        search_path: &[String],
    ) -> Inventory {
        let taken = &mut HashSet::new();
        let is_own = |schema: &str| schema != CATALOG && schema != INFORMATION;
        schemas.retain(|(name, _)| is_own(name));
        schemas.extend([CATALOG, INFORMATION].map(|name| (name.to_owned(), false)));
        let namespace = |(name, may_create): (String, bool)| {
            let fixed = [(CATALOG, CATALOG_OID), (DEFAULT_SCHEMA, 2200)];
            let fixed = fixed.into_iter().find_map(|(known, oid)| (known == name).then_some(oid));
            Namespace {
                oid: fixed.unwrap_or_else(|| oid_for(("schema", &name), taken)),
                name,
                may_create,
            }
        };
        let schemas: Vec<_> = schemas.into_iter().map(namespace).collect();
        let schema_oids: HashMap<_, _> =
            schemas.iter().map(|schema| (&*schema.name, schema.oid)).collect();

        tables.retain(|listed| is_own(&listed.name.schema));
        tables.extend(definitions::all().map(|definition| Listed {
            name: TableName::new(definition.schema, definition.name),
            is_sql_view: false,
            may_read: true,
            may_write: false,
            may_delete: false,
        }));
        let relation = |listed: Listed| {
            let TableName { schema, table } = &listed.name;
            Some(Relation {
                oid: oid_for((schema, table), taken),
                schema_oid: *schema_oids.get(&**schema)?,
                listed,
            })
        };
        let relations: Vec<_> = tables.into_iter().filter_map(relation).collect();
        let key = |relation: &Relation| {
            (relation.listed.name.schema.clone(), relation.listed.name.table.clone())
        };
        Inventory {
            databases: views.into_iter().map(|name| (oid_for(&name, taken), name)).collect(),
            path: search_path
                .iter()
                .filter(|name| schema_oids.contains_key(&***name))
                .cloned()
                .collect(),
            by_oid: relations.iter().map(|relation| relation.oid).zip(0..).collect(),
            by_name: relations.iter().map(key).zip(0..).collect(),
            schemas,
            relations,
        }
    }

    fn in_schema(&self, schema: &str, table: &str) -> Option<&Relation> {
        Some(&self.relations[*self.by_name.get(&(schema.to_owned(), table.to_owned()))?])
    }

    fn on_path(&self, table: &str) -> Option<&Relation> {
        let mut path = [CATALOG].into_iter().chain(self.path.iter().map(String::as_str));
        path.find_map(|schema| self.in_schema(schema, table))
    }

    /// By its OID, or by its name as SQL spells it.
    pub(super) fn relation(&self, text: &str) -> Option<&Relation> {
        if let Ok(oid) = text.parse() {
            return Some(&self.relations[*self.by_oid.get(&oid)?]);
        }
        match &split(text, '.')?[..] {
            [table] => self.on_path(table),
            [schema, table] | [_, schema, table] => self.in_schema(schema, table),
            _ => None,
        }
    }

    /// By its OID, or by its plain name.
    pub(super) fn schema(&self, text: &str) -> Option<&Namespace> {
        self.schemas.iter().find(|schema| schema.name == text || text.parse() == Ok(schema.oid))
    }

    /// Whether its name finds it without a schema.
    pub(super) fn is_visible(&self, relation: &Relation) -> bool {
        self.on_path(&relation.listed.name.table).is_some_and(|found| found.oid == relation.oid)
    }

    /// For a `regclass`, a `regtype` or a `regnamespace`.
    pub(super) fn oid_of(&self, kind: Base, name: &str) -> Option<u32> {
        match kind {
            Base::Regclass => Some(self.relation(name)?.oid),
            Base::Regtype => Some(Type::named(name)?.oid()),
            _ => Some(self.schema(split(name, '.')?.first()?)?.oid),
        }
    }

    /// The reverse. An OID that stands for nothing is shown as it is.
    pub(super) fn name_of(&self, kind: Base, oid: &str) -> String {
        let name = match kind {
            _ if oid == "0" => Some("-".into()),
            Base::Regclass => self.relation(oid).map(|relation| {
                let TableName { schema, table } = &relation.listed.name;
                if self.is_visible(relation) {
                    quoted(table)
                } else {
                    format!("{}.{}", quoted(schema), quoted(table))
                }
            }),
            Base::Regtype => oid.parse().ok().and_then(Type::with_oid).map(|kind| kind.spelt(-1)),
            _ => self.schema(oid).map(|schema| quoted(&schema.name)),
        };
        name.unwrap_or_else(|| oid.to_owned())
    }
}
