//! The rows of the catalog's tables. A row has only the columns that differ from their defaults.

use arrow::datatypes::Schema;

use crate::encoding;
use crate::messages::Found;
use crate::postgres::identifiers::reserved_words;
use crate::postgres::types::{Base, Type, digits_of, modifier_of};
use crate::worker::postgres::inventory::{CATALOG_OID, CLIENT_OID, OWNER, Relation};
use crate::worker::postgres::scope::Scope;
use crate::worker::postgres::system::definitions;
use crate::worker::types::visible_schema;

const ACCESS_METHOD_OID: u32 = 2;
const TABLESPACE_OID: u32 = 1663;

type Row = Vec<(&'static str, String)>;

macro_rules! row {
    ($($name:ident: $value:expr),* $(,)?) => { vec![$((stringify!($name), $value.to_string())),*] };
}

struct Attribute {
    name: String,
    number: usize,
    kind: Type,
    modifier: i32,
    is_nullable: bool,
}

fn yes(truth: bool) -> &'static str {
    if truth { "YES" } else { "NO" }
}

fn definition_of(relation: &Relation) -> Option<definitions::Definition> {
    definitions::find(&[relation.listed.name.schema.clone(), relation.listed.name.table.clone()])
}

fn attributes(scope: &Scope, relation: &Relation) -> Vec<Attribute> {
    let fields = match definition_of(relation).ok_or_else(|| scope.find(&relation.listed.name)) {
        Ok(definition) => {
            definition.columns().map(|(name, kind, _)| kind.field(name, &scope.zone)).collect()
        }
        Err(Some(Found::Table(table))) => visible_schema(&table).fields().clone(),
        Err(Some(Found::SqlView(view))) => encoding::schema_from(view.columns.clone())
            .map(|own| own.fields().clone())
            .unwrap_or_default(),
        Err(None) => Default::default(),
    };
    let numbered = fields.iter().zip(1..).map(|(field, number)| Attribute {
        name: field.name().clone(),
        number,
        kind: Type::marked(field, field.data_type()),
        modifier: modifier_of(field.data_type()),
        is_nullable: field.is_nullable(),
    });
    numbered.collect()
}

fn query_of(scope: &Scope, relation: &Relation) -> String {
    match scope.find(&relation.listed.name) {
        Some(Found::SqlView(view)) => view.query.clone(),
        _ => String::new(),
    }
}

/// `wanted` are the columns that are read.
pub(super) fn rows(scope: &Scope, table: &str, wanted: &Schema) -> Vec<Row> {
    let roles = [(OWNER.0, OWNER.1), (CLIENT_OID, &scope.client.user)];
    let schemas = || scope.inventory().schemas.iter();
    match table {
        "character_sets" => vec![Vec::new()],
        "pg_am" => vec![row![oid: ACCESS_METHOD_OID, amname: "stoa"]],
        "pg_database" => {
            scope.inventory().databases.iter().map(|(oid, name)| row![oid: oid, datname: name, datdba: OWNER.0, dattablespace: TABLESPACE_OID]).collect()
        }
        "pg_get_keywords" => reserved_words().map(|word| row![word: word]).collect(),
        "pg_namespace" => schemas().map(|schema| row![oid: schema.oid, nspname: schema.name, nspowner: OWNER.0]).collect(),
        "pg_roles" => roles.map(|(oid, name)| row![oid: oid, rolname: name, rolcanlogin: oid == CLIENT_OID]).into(),
        "pg_settings" => {
            scope.client.settings.all().map(|[name, value, about]| row![name: name, setting: value, short_desc: about]).collect()
        }
        "pg_tablespace" => vec![row![oid: TABLESPACE_OID, spcowner: OWNER.0]],
"pg_type" => Type::all().map(of_type).collect(),
        "pg_user" => vec![row![usename: scope.client.user, usesysid: CLIENT_OID]],
        "schemata" => {
            schemas().map(|schema| row![catalog_name: scope.database, schema_name: schema.name, schema_owner: OWNER.1]).collect()
        }
        _ => scope.inventory().relations.iter().flat_map(|relation| of_relation(scope, table, wanted, relation)).collect(),
    }
}

fn of_type(kind: Type) -> Row {
    let (item, array) =
        if kind.is_array { (kind.base.one().oid(), 0) } else { (0, kind.base.array().oid()) };
    let function =
        |verb: &str| if kind.is_array { format!("array_{verb}") } else { kind.name() + verb };
    row![
        oid: kind.oid(), typname: kind.name(), typnamespace: CATALOG_OID, typowner: OWNER.0, typlen: kind.size(),
        typbyval: (1..=8).contains(&kind.size()), typcategory: kind.category(), typelem: item, typarray: array,
        typinput: function("in"), typoutput: function("out"), typreceive: function("recv"), typsend: function("send"),
    ]
}

fn of_relation(scope: &Scope, table: &str, wanted: &Schema, relation: &Relation) -> Vec<Row> {
    let Relation { oid, schema_oid, listed } = relation;
    let (schema, name, is_view) = (&listed.name.schema, &listed.name.table, listed.is_sql_view);
    let named = |more: Row| {
        [row![table_catalog: scope.database, table_schema: schema, table_name: name], more].concat()
    };
    match table {
        "pg_class" => {
            let count = wanted.index_of("relnatts").map_or(0, |_| attributes(scope, relation).len());
            vec![row![
                oid: oid, relname: name, relnamespace: schema_oid, relowner: OWNER.0, relnatts: count,
                relkind: if is_view { 'v' } else { 'r' }, relam: if is_view { 0 } else { ACCESS_METHOD_OID },
            ]]
        }
        "pg_attribute" => Vec::from_iter(attributes(scope, relation).into_iter().map(|own| {
            row![
                attrelid: oid, attname: own.name, atttypid: own.kind.oid(), attlen: own.kind.size(), attnum: own.number,
                attndims: u8::from(own.kind.is_array), atttypmod: own.modifier, attnotnull: !own.is_nullable,
            ]
        })),
        "pg_tables" if !is_view => vec![row![schemaname: schema, tablename: name, tableowner: OWNER.1]],
        "pg_stat_user_tables" if !is_view && definition_of(relation).is_none() => {
            vec![row![relid: oid, schemaname: schema, relname: name]]
        }
        "pg_views" if is_view => {
            vec![row![schemaname: schema, viewname: name, viewowner: OWNER.1, definition: query_of(scope, relation)]]
        }
        "tables" => {
            vec![named(row![table_type: if is_view { "VIEW" } else { "BASE TABLE" }, is_insertable_into: yes(listed.may_write)])]
        }
        "views" if is_view => vec![named(row![view_definition: query_of(scope, relation)])],
        "columns" => Vec::from_iter(attributes(scope, relation).iter().map(|own| {
            named([of_column(own), row![udt_catalog: scope.database, is_updatable: yes(listed.may_write)]].concat())
        })),
        "table_privileges" => Vec::from_iter(listed.privileges().map(|privilege| {
            named(row![grantor: OWNER.1, grantee: scope.client.user, privilege_type: privilege])
        })),
        _ => Vec::new(),
    }
}

fn of_column(Attribute { name, number, kind, modifier, is_nullable }: &Attribute) -> Row {
    let digits = match kind.base {
        _ if kind.is_array => Vec::new(),
        Base::Int2 | Base::Int4 | Base::Int8 => {
            row![numeric_precision: 8 * kind.size(), numeric_precision_radix: 2, numeric_scale: 0]
        }
        Base::Float4 => row![numeric_precision: 24, numeric_precision_radix: 2],
        Base::Float8 => row![numeric_precision: 53, numeric_precision_radix: 2],
        Base::Date => row![datetime_precision: 0],
        Base::Time | Base::Timestamp | Base::Timestamptz | Base::Interval => {
            row![datetime_precision: 6]
        }
        _ if let Some((precision, scale)) = digits_of(*modifier) => {
            row![numeric_precision: precision, numeric_precision_radix: 10, numeric_scale: scale]
        }
        _ => Vec::new(),
    };
    let data_type = if kind.is_array { "ARRAY".into() } else { kind.spelt(-1) };
    let own = row![
        column_name: name, ordinal_position: number, is_nullable: yes(*is_nullable), data_type: data_type, udt_name: kind.name(),
    ];
    [own, digits].concat()
}
