//! Expands any value, and compares the row with what `serde_json` makes of it.

use std::sync::LazyLock;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::{DataType, Float64Type, Int64Type};
use serde_json::Value;
use stoa_catalog::{Catalog, ExpansionRequest, TableName};
use stoa_decode::{Expander, Incoming, infer};
use stoa_format::{ColumnType, Declared, Precision};

use crate::bench::VIEW;
use crate::clock::SimulatedClock;

const NAMES: [&str; 12] = ["i", "f", "b", "s", "l", "m", "o", "u", "n", "d", "c", "t"];

fn catalog_with(columns: Vec<Declared>) -> Option<Catalog> {
    let clock = SimulatedClock::default();
    let mut catalog = Catalog::new(1, &clock);
    catalog.create_topic(VIEW, "t", Some(1), &Default::default(), &clock).unwrap();
    let request = ExpansionRequest {
        into: TableName::new("s", "t"),
        columns,
        delimiter: None,
        copy_source: false,
        backfill: false,
    };
    catalog.create_expansion(VIEW, "t", &request, &clock).ok().map(|_| catalog)
}

static CATALOG: LazyLock<Catalog> = LazyLock::new(|| {
    use ColumnType::*;
    let (list, map) = (List(Box::new(Int64)), Map(Box::new(String)));
    let (decimal, time) = (Decimal { precision: 20, scale: 4 }, Timestamp(Precision::Nanoseconds));
    let kinds = [
        Int64,
        Float64,
        Boolean,
        String,
        list,
        map,
        Struct(vec![Declared::new("i", Int64)]),
        UInt8,
        decimal,
        Date,
        Time,
        time,
    ];
    catalog_with(
        NAMES.into_iter().zip(kinds).map(|(name, kind)| Declared::new(name, kind)).collect(),
    )
    .unwrap()
});

/// Whether the row holds `value`, where its column's type plainly can.
fn holds(column: &ArrayRef, row: usize, value: &Value) -> bool {
    let present = column.is_valid(row);
    match (column.data_type(), value) {
        (_, Value::Null) => !present,
        (DataType::Int64, Value::Number(number)) if number.is_i64() => {
            present && Some(column.as_primitive::<Int64Type>().value(row)) == number.as_i64()
        }
        // Without a feature of its own, `serde_json` may be off in the last digits.
        (DataType::Float64, Value::Number(number)) if present => {
            let (ours, theirs) =
                (column.as_primitive::<Float64Type>().value(row), number.as_f64().unwrap());
            (ours - theirs).abs() <= theirs.abs() * 1e-14 + f64::MIN_POSITIVE
        }
        (DataType::Boolean, Value::Bool(truth)) => {
            present && column.as_boolean().value(row) == *truth
        }
        (DataType::Utf8, Value::String(text)) => {
            present && column.as_string::<i32>().value(row) == text
        }
        (DataType::Utf8, _) => {
            present
                && serde_json::from_str::<Value>(column.as_string::<i32>().value(row))
                    .is_ok_and(|kept| kept == *value)
        }
        (DataType::List(_), Value::Array(values)) => {
            let list = column.as_list::<i32>().value(row);
            list.len() == values.len()
                && values.iter().enumerate().all(|(at, value)| holds(&list, at, value))
        }
        (DataType::Map(..), Value::Object(members)) => {
            let entries = column.as_map().value(row);
            let entry = |(at, key): (usize, Option<&str>)| {
                members.get(key.unwrap()).is_some_and(|value| holds(entries.column(1), at, value))
            };
            entries.len() == members.len()
                && entries.column(0).as_string::<i32>().iter().enumerate().all(entry)
        }
        (DataType::Struct(_), Value::Object(members)) => {
            members.get("i").is_none_or(|value| holds(column.as_struct().column(0), row, value))
        }
        _ => true,
    }
}

/// The first byte can put the rest in the place of one field, so that the fuzzer need not find names.
pub fn expansion(input: &[u8]) {
    let Some((choice, rest)) = input.split_first() else { return };
    let framed = |name: &&str| [b"{\"", name.as_bytes(), b"\":", rest, b"}"].concat();
    let value = NAMES.get(usize::from(choice % 16)).map_or_else(|| rest.to_vec(), framed);
    let expand = |catalog: &Catalog| {
        let topic = catalog.view(VIEW).unwrap().topic("t").unwrap();
        let (rule, target) = catalog.expansion_of(topic).unwrap();
        let mut expander = Expander::new(catalog, topic, (rule, target));
        for value in [&value[..], br#"{"i": 1}"#] {
            expander.push(&Incoming::new(value));
        }
        expander.finish().remove(0)
    };
    catalog_with(infer([&value[..]].into_iter())).as_ref().map(expand);

    let (rows, shown) = (expand(&CATALOG), String::from_utf8_lossy(&value));
    let failed = rows["_error"].is_valid(0);
    assert!(
        holds(&rows["i"], 1, &1.into()) && rows["_error"].is_null(1),
        "{shown} spoilt the next row"
    );
    assert_eq!(
        rows["_value"].as_binary::<i32>().iter().next().unwrap(),
        failed.then_some(&value[..])
    );
    match serde_json::from_slice(&value) {
        Ok(Value::Object(members)) => {
            for (name, value) in members.iter().filter(|(name, _)| NAMES.contains(&name.as_str())) {
                assert!(holds(&rows[name], 0, value), "{name} of {shown} became {:?}", rows[name]);
                assert!(
                    failed || value.is_null() || rows[name].is_valid(0),
                    "{name} of {shown} vanished"
                );
            }
        }
        Ok(_) => assert!(failed, "{shown} is no object"),
        Err(_) => {
            // What producers add to JSON, and what `serde_json` cannot hold, are no errors.
            let excused = shown.starts_with(['\0', '\u{1}', '\u{feff}'])
                || shown.contains("NaN")
                || shown.contains("Infinity");
            let is_json =
                serde_json::from_slice::<serde::de::IgnoredAny>(value.trim_ascii()).is_ok();
            assert!(failed || excused || is_json, "{shown} is not JSON");
        }
    }
}
