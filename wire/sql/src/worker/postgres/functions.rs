//! PostgreSQL's functions of the catalog and the session, and a few that tools use beside them.
//!
//! Each takes text and gives text, row by row, and that is read as the type of its result.

use std::sync::Arc;
use std::time::Duration;

use arrow::array::{ArrayRef, AsArray, StringArray};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::DataType;
use datafusion::common::{DataFusionError, Result, exec_datafusion_err, exec_err};
use datafusion::logical_expr::{ScalarUDF, Volatility};
use serde_json::value::RawValue;

use crate::dialect::events::json_at;
use crate::messages::Found;
use crate::postgres::identifiers::{quoted, split};
use crate::postgres::literals;
use crate::postgres::request::Assignment;
use crate::postgres::types::{Base, Type};
use crate::postgres::values::Values;
use crate::worker::postgres::closure::{Call, function};
use crate::worker::postgres::conversions::{self, type_of};
use crate::worker::postgres::inventory::{CLIENT_OID, OWNER};
use crate::worker::postgres::scope::Scope;
use crate::worker::postgres::system::definitions::CATALOG;

type Arguments<'a> = [Option<&'a str>];
type Answer = Result<Option<String>>;
type Run = fn(&Scope, &Arguments<'_>) -> Answer;

/// What a function gets of each argument.
#[derive(Clone, Copy, PartialEq)]
enum Takes {
    Text,
    /// The same, and it does more than give a value.
    TextWithEffect,
    Json,
    /// Text or bytes that hold JSON, or a value as JSON.
    Document,
    TypeName,
}

fn some(value: impl ToString) -> Answer {
    Ok(Some(value.to_string()))
}

/// For a function that gives null for a null.
fn first(arguments: &Arguments<'_>, run: impl FnOnce(&str) -> Option<String>) -> Answer {
    Ok(arguments.first().copied().flatten().and_then(run))
}

fn list(items: impl IntoIterator<Item = impl Into<serde_json::Value>>) -> String {
    serde_json::Value::from_iter(items).to_string()
}

const TEXT: Type = Base::Text.one();
const NAME: Type = Base::Name.one();
const BOOL: Type = Base::Bool.one();

/// These describe what Stoa does not have: comments, defaults, indexes, rules and the like.
#[rustfmt::skip]
const OF_NOTHING: [&str; 17] = [
    "obj_description", "col_description", "shobj_description", "pg_get_expr", "pg_get_constraintdef", "pg_get_indexdef",
    "pg_get_ruledef", "pg_get_triggerdef", "pg_get_partkeydef", "pg_get_serial_sequence", "pg_get_functiondef",
    "pg_get_function_result", "pg_get_function_arguments", "pg_get_function_identity_arguments",
    "pg_get_statisticsobjdef_columns", "pg_tablespace_location", "pg_advisory_unlock_all",
];

#[rustfmt::skip]
const FUNCTIONS: [(&[&str], Type, Takes, Run); 43] = [
    (&OF_NOTHING, TEXT, Takes::Text, |_, _| Ok(None)),
    (&["pg_table_size", "pg_relation_size", "pg_total_relation_size", "pg_indexes_size", "pg_database_size"], Base::Int8.one(), Takes::Text, |_, _| Ok(None)),
    (&["pg_is_in_recovery", "pg_relation_is_publishable", "pg_is_other_temp_schema"], BOOL, Takes::Text, |_, _| some(false)),
    (&["pg_type_is_visible", "pg_function_is_visible", "pg_collation_is_visible"], BOOL, Takes::Text, |_, all| first(all, |_| Some("t".into()))),
    (&["pg_my_temp_schema"], Base::Oid.one(), Takes::Text, |_, _| some(0)),
    (&["version"], TEXT, Takes::Text, |scope, _| Ok(setting(scope, &[Some("server_version")])?.map(|own| format!("PostgreSQL {own}")))),
    (&["current_database", "current_catalog"], NAME, Takes::Text, |scope, _| some(&scope.database)),
    (&["current_user", "session_user", "user"], NAME, Takes::Text, |scope, _| some(&scope.client.user)),
    (&["current_schema"], NAME, Takes::Text, |scope, _| Ok(scope.inventory().path.first().cloned())),
    (&["current_schemas"], Base::Name.array(), Takes::Text, |scope, all| {
        let implicit = (all == [Some("t")]).then(|| CATALOG.to_owned());
        some(list(implicit.into_iter().chain(scope.inventory().path.clone())))
    }),
    (&["pg_backend_pid"], Base::Int4.one(), Takes::Text, |scope, _| some(scope.client.process_id)),
    (&["current_setting"], TEXT, Takes::Text, setting),
    (&["set_config"], TEXT, Takes::TextWithEffect, set_config),
    (&["pg_sleep"], TEXT, Takes::TextWithEffect, |_, all| first(all, |seconds| {
        std::thread::sleep(Duration::try_from_secs_f64(seconds.parse().ok()?).unwrap_or_default());
        Some(String::new())
    })),
    (&["pg_encoding_to_char", "pg_client_encoding", "getdatabaseencoding"], NAME, Takes::Text, |_, _| some("UTF8")),
    (&["pg_get_userbyid"], NAME, Takes::Text, |scope, all| first(all, |oid| {
        Some(if oid.parse() == Ok(CLIENT_OID) { &scope.client.user } else { OWNER.1 }.to_owned())
    })),
    (&["pg_table_is_visible"], BOOL, Takes::Text, |scope, all| first(all, |oid| {
        Some(scope.inventory().is_visible(scope.inventory().relation(oid)?).to_string())
    })),
    (&["pg_get_viewdef"], TEXT, Takes::Text, |scope, all| first(all, |view| {
        match scope.find(&scope.inventory().relation(view)?.listed.name)? {
            Found::SqlView(view) => Some(view.query.clone()),
            Found::Table(_) => None,
        }
    })),
    (&["format_type"], TEXT, Takes::Text, |_, all| first(all, |oid| {
        let modifier = all.get(1).and_then(|modifier| (*modifier)?.parse().ok()).unwrap_or(-1);
        Some(Type::with_oid(oid.parse().ok()?).map_or(if oid == "0" { "-" } else { "???" }.into(), |kind| kind.spelt(modifier)))
    })),
    (&["to_regclass"], Base::Regclass.one(), Takes::Text, |scope, all| reference(scope, all, Base::Regclass)),
    (&["to_regtype"], Base::Regtype.one(), Takes::Text, |scope, all| reference(scope, all, Base::Regtype)),
    (&["to_regnamespace"], Base::Regnamespace.one(), Takes::Text, |scope, all| reference(scope, all, Base::Regnamespace)),
    (&["to_regproc"], TEXT, Takes::Text, |_, all| first(all, |name| split(name, '.')?.pop())),
    (&["has_table_privilege", "has_any_column_privilege"], BOOL, Takes::Text, |scope, all| on_table(scope, all, 2)),
    (&["has_column_privilege"], BOOL, Takes::Text, |scope, all| on_table(scope, all, 3)),
    (&["has_schema_privilege"], BOOL, Takes::Text, on_schema),
    (&["has_database_privilege"], BOOL, Takes::Text, |scope, all| privilege(scope, all, 2, |name, wanted| {
        Some(wanted == "connect" && scope.inventory().databases.iter().any(|(oid, own)| own == name || name.parse() == Ok(*oid)))
    })),
    (&["pg_size_pretty"], TEXT, Takes::Text, |_, all| first(all, |bytes| size(bytes.parse().ok()?))),
    (&["quote_ident"], TEXT, Takes::Text, |_, all| first(all, |name| Some(quoted(name)))),
    (&["quote_literal"], TEXT, Takes::Text, |_, all| first(all, |text| Some(literal(text)))),
    (&["parse_ident"], Base::Text.array(), Takes::Text, |_, all| first(all, |name| split(name, '.').map(list))),
    (&["format"], TEXT, Takes::Text, format),
    (&["like_escape"], TEXT, Takes::Text, like_escape),
    (&["pg_typeof"], TEXT, Takes::TypeName, |_, all| first(all, |name| Some(name.into()))),
    (&["to_json", "to_jsonb", "array_to_json"], Base::Jsonb.one(), Takes::Json, |_, all| first(all, |json| Some(json.into()))),
    (&["json_build_object", "jsonb_build_object"], Base::Jsonb.one(), Takes::Json, build_object),
    (&["jsonb_typeof", "json_typeof"], TEXT, Takes::Document, |_, all| first(all, |json| Some(match json.trim_start().bytes().next()? {
        b'{' => "object", b'[' => "array", b'"' => "string", b't' | b'f' => "boolean", b'n' => "null", _ => "number",
    }.into()))),
    (&["jsonb_array_length", "json_array_length"], Base::Int4.one(), Takes::Document, |_, all| Ok(items(all)?.map(|all| all.len().to_string()))),
    (&["jsonb_items"], Base::Jsonb.array(), Takes::Document, |_, all| Ok(items(all)?.map(|all| list(all.iter().map(|item| item.get()))))),
    (&["jsonb_texts"], Base::Text.array(), Takes::Document, |_, all| items(all).and_then(|_| first(all, |json| Some(json.into())))),
    (&["jsonb_keys"], Base::Text.array(), Takes::Document, |_, all| match all {
        [Some(json)] => some(list(literals::object(json).ok_or_else(|| failed("cannot read the JSON as an object"))?.into_iter().map(|(key, _)| key))),
        _ => Ok(None),
    }),
    (&["jsonb_at_path"], Base::Jsonb.one(), Takes::Text, |_, all| at_path(all, false)),
    (&["jsonb_text_at_path"], TEXT, Takes::Text, |_, all| at_path(all, true)),
];

pub(super) fn takes_json(name: &str) -> bool {
    FUNCTIONS.iter().any(|(names, _, takes, _)| *takes == Takes::Json && names.contains(&name))
}

pub(super) fn named(name: &str, scope: &Arc<Scope>) -> Option<Arc<ScalarUDF>> {
    let (_, kind, takes, run) = *FUNCTIONS.iter().find(|(names, ..)| names.contains(&name))?;
    let (scope, field) = (scope.clone(), Arc::new(kind.field(name, &scope.zone)));
    let run = move |call: Call<'_>| {
        let spell = |(values, field): (&ArrayRef, _)| match takes {
            Takes::TypeName => Ok(StringArray::from(vec![type_of(field).spelt(-1); call.rows])),
            Takes::Document if values.data_type().is_string() || values.data_type().is_binary() => {
                Ok(cast_with_options(
                    values,
                    &DataType::Utf8,
                    &CastOptions { safe: false, ..CastOptions::default() },
                )?
                .as_string()
                .clone())
            }
            Takes::Json | Takes::Document => {
                Ok(Values::new(values, type_of(field))?.strings(call.rows, Values::json))
            }
            _ => Ok(Values::new(values, type_of(field))?.strings(call.rows, Values::text)),
        };
        let texts: Vec<_> =
            call.arguments.iter().zip(call.fields).map(spell).collect::<Result<_>>()?;
        let mut texts = Vec::from_iter(texts.iter().map(StringArray::iter));
        let row =
            |_| run(&scope, &Vec::from_iter(texts.iter_mut().map(|own| own.next().flatten())));
        let results: StringArray = (0..call.rows).map(row).collect::<Result<_>>()?;
        conversions::read(&scope, &results, kind, call.result.data_type())
    };
    let volatility =
        if takes == Takes::TextWithEffect { Volatility::Volatile } else { Volatility::Stable };
    Some(function(name, volatility, move |_| Ok(field.clone()), run))
}

fn failed(cause: impl std::fmt::Display) -> DataFusionError {
    exec_datafusion_err!("{cause}")
}

fn setting(scope: &Scope, arguments: &Arguments<'_>) -> Answer {
    let [Some(name), rest @ ..] = arguments else { return Ok(None) };
    match scope.client.settings.get(name) {
        Err(_) if rest == [Some("t")] => Ok(None),
        found => some(found.map_err(failed)?.1),
    }
}

fn set_config(scope: &Scope, arguments: &Arguments<'_>) -> Answer {
    let [Some(name), value, is_local] = arguments else {
        return exec_err!(
            "set_config takes a name, a value, and whether it is for this transaction alone"
        );
    };
    let assignment = Assignment {
        name: (*name).into(),
        value: value.map(String::from),
        is_local: *is_local == Some("t"),
    };
    some(scope.assign(assignment).map_err(failed)?)
}

fn reference(scope: &Scope, arguments: &Arguments<'_>, kind: Base) -> Answer {
    first(arguments, |name| Some(scope.inventory().oid_of(kind, name)?.to_string()))
}

/// The arguments are perhaps a user, and then `count` more: first the object, and last a list of privileges.
fn privilege(
    scope: &Scope,
    arguments: &Arguments<'_>,
    count: usize,
    holds: impl Fn(&str, &str) -> Option<bool>,
) -> Answer {
    let (user, rest) = arguments.split_at(arguments.len().saturating_sub(count));
    if user
        .iter()
        .flatten()
        .any(|user| *user != scope.client.user && user.parse() != Ok(CLIENT_OID))
    {
        return exec_err!("asking for another user's rights is not supported; see `stoa acl list`");
    }
    let [Some(object), .., Some(wanted)] = rest else { return Ok(None) };
    let held = wanted.split(',').map(|wanted| holds(object, &wanted.trim().to_lowercase()));
    Ok(held.max().flatten().map(|is_held| is_held.to_string()))
}

fn on_table(scope: &Scope, arguments: &Arguments<'_>, count: usize) -> Answer {
    privilege(scope, arguments, count, |table, wanted| {
        let listed = &scope.inventory().relation(table)?.listed;
        Some(listed.privileges().any(|held| held.eq_ignore_ascii_case(wanted)))
    })
}

fn on_schema(scope: &Scope, arguments: &Arguments<'_>) -> Answer {
    privilege(scope, arguments, 2, |schema, wanted| {
        let may_create = scope.inventory().schema(schema)?.may_create;
        Some(wanted == "usage" || wanted == "create" && may_create)
    })
}

fn size(bytes: f64) -> Option<String> {
    let scaled = ["bytes", "kB", "MB", "GB", "TB", "PB"].into_iter().zip(0..);
    let mut scaled = scaled.map(|(unit, power)| ((bytes / 1024_f64.powi(power)).round(), unit));
    scaled
        .find(|(count, unit)| count.abs() < 10_240.0 || *unit == "PB")
        .map(|(count, unit)| format!("{count} {unit}"))
}

fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

fn format(_: &Scope, arguments: &Arguments<'_>) -> Answer {
    let [Some(pattern), values @ ..] = arguments else { return Ok(None) };
    let (mut letters, mut values, mut text) =
        (pattern.chars(), values.iter().copied(), String::new());
    while let Some(letter) = letters.next() {
        let mut value = || values.next().ok_or_else(|| failed("format has too few arguments"));
        match (letter == '%').then(|| letters.next()) {
            None | Some(Some('%')) => text.push(letter),
            Some(Some('s')) => text += value()?.unwrap_or_default(),
            Some(Some('I')) => {
                text += &quoted(value()?.ok_or_else(|| failed("a null is no name"))?)
            }
            Some(Some('L')) => text += &value()?.map_or("NULL".into(), literal),
            _ => return exec_err!("that pattern is not supported; format has %s, %I, %L and %%"),
        }
    }
    some(text)
}

/// The same pattern, with a backslash as its escape.
fn like_escape(_: &Scope, arguments: &Arguments<'_>) -> Answer {
    let [Some(pattern), Some(escape)] = arguments else { return Ok(None) };
    let (mut letters, mut text) = (pattern.chars(), String::new());
    while let Some(letter) = letters.next() {
        match letter {
            _ if escape.starts_with(letter) => {
                text.extend(['\\'].into_iter().chain(letters.next()))
            }
            '\\' => text += "\\\\",
            _ => text.push(letter),
        }
    }
    some(text)
}

fn build_object(_: &Scope, arguments: &Arguments<'_>) -> Answer {
    let member = |pair: &Arguments<'_>| match pair {
        [Some(key), value] => {
            let quote = if key.starts_with('"') { "" } else { "\"" };
            Ok(format!("{quote}{key}{quote}: {}", value.unwrap_or("null")))
        }
        _ => exec_err!("json_build_object takes pairs of a key that is not null, and a value"),
    };
    some(format!("{{{}}}", arguments.chunks(2).map(member).collect::<Result<Vec<_>>>()?.join(", ")))
}

/// `#>` and `#>>`.
fn at_path(arguments: &Arguments<'_>, as_text: bool) -> Answer {
    let [Some(json), Some(path)] = arguments else { return Ok(None) };
    let path: Option<Vec<_>> = literals::list(path).and_then(|steps| steps.into_iter().collect());
    Ok(path.and_then(|path| json_at(json, &path, as_text)))
}

fn items<'a>(arguments: &Arguments<'a>) -> Result<Option<Vec<&'a RawValue>>> {
    let [Some(json)] = arguments else { return Ok(None) };
    serde_json::from_str(json)
        .map(Some)
        .map_err(|error| failed(format!("cannot read the JSON as an array: {error}")))
}
