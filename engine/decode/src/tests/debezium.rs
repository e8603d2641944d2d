//! Debezium's types give the same columns and values in Connect's envelope and in Avro.

use serde_json::{Value, json};
use stoa_catalog::ColumnChoice;
use stoa_format::ColumnType;
use stoa_schemas::SchemaFormat::Avro;

use crate::tests::avro::{bytes, long};
use crate::tests::options::proposal;
use crate::tests::{Rig, column, framed, row};

const DECIMAL: &str = "io.debezium.data.VariableScaleDecimal";

/// A rig and an event for each of the two. The field is `v`.
fn both(
    (mut connect, value): (Value, Value),
    (avro, encoded): (Value, &[u8]),
) -> [(Rig, Vec<u8>); 2] {
    let (mut of_json, mut of_avro) = (Rig::new(), Rig::new());
    (of_json.options.unwraps_connect, connect["field"]) = (true, "v".into());
    let envelope =
        json!({"schema": {"type": "struct", "fields": [connect]}, "payload": {"v": value}});
    let record = json!({"type": "record", "name": "Value", "fields": [{"name": "v", "type": ["null", avro]}]});
    of_avro.register("t-value", Avro, &record.to_string());
    [(of_json, envelope.to_string().into()), (of_avro, framed(1, &[&long(1), encoded]))]
}

fn check(both: [(Rig, Vec<u8>); 2], kind: &str, expected: &str) {
    for (mut rig, event) in both {
        let mut expander = rig.create(ColumnChoice::Inferred(proposal(&rig, [&event]).fields));
        assert_eq!(
            (rig.columns(), row(&mut expander, event)),
            (format!("v {kind}"), format!("v={expected}"))
        );
    }
}

fn decimal(scale: i64, base64: &str, digits: &[u8]) -> [(Rig, Vec<u8>); 2] {
    let connect = json!({"type": "struct", "name": DECIMAL, "fields": [{"field": "scale", "type": "int32"}, {"field": "value", "type": "bytes"}]});
    let avro = json!({"type": "record", "name": DECIMAL, "fields": [{"name": "scale", "type": "int"}, {"name": "value", "type": "bytes"}]});
    both(
        (connect, json!({"scale": scale, "value": base64})),
        (avro, &[long(scale), bytes(digits)].concat()),
    )
}

#[test]
fn a_time_is_known_by_its_name() {
    let cases = [
        ("Date", json!(-1), "DATE", "1969-12-31"),
        ("Time", json!(1500), "TIME", "00:00:01.500"),
        ("MicroTime", json!(1500), "TIME", "00:00:00.001500"),
        ("NanoTime", json!(1500), "TIME", "00:00:00.000001500"),
        ("Timestamp", json!(1500), "TIMESTAMP(3)", "1970-01-01T00:00:01.500Z"),
        ("MicroTimestamp", json!(1500), "TIMESTAMP(6)", "1970-01-01T00:00:00.001500Z"),
        ("NanoTimestamp", json!(1500), "TIMESTAMP", "1970-01-01T00:00:00.000001500Z"),
        (
            "ZonedTimestamp",
            json!("9999-01-01T02:00:00.5+02:00"),
            "TIMESTAMP(6)",
            "9999-01-01T00:00:00.500Z",
        ),
    ];
    for (name, value, kind, expected) in cases {
        let (connect, avro, encoded) = match (name, value.as_i64()) {
            ("Date" | "Time", Some(number)) => ("int32", "int", long(number)),
            (_, Some(number)) => ("int64", "long", long(number)),
            (_, None) => ("string", "string", bytes(value.as_str().unwrap())),
        };
        let name = format!("io.debezium.time.{name}");
        let connect = (json!({"type": connect, "name": name}), value);
        check(
            both(connect, (json!({"type": avro, "connect.name": name}), &encoded)),
            kind,
            expected,
        );
    }
}

#[test]
fn a_decimal_of_any_scale_keeps_each_digit() {
    check(decimal(2, "BNI=", &[4, 0xd2]), "VARCHAR", "12.34");
    check(decimal(0, "/w==", &[0xff]), "VARCHAR", "-1");
    check(decimal(40, "AQ==", &[1]), "VARCHAR", &format!("0.{:0>40}", 1));
    for (scale, expected) in [(2, "v=12.340"), (-1, "v=12340.000"), (4, "_error=v: 0.1234 ")] {
        for (mut rig, event) in decimal(scale, "BNI=", &[4, 0xd2]) {
            let mut expander =
                rig.given(vec![column("v", ColumnType::Decimal { precision: 10, scale: 3 })]);
            let shown = row(&mut expander, event);
            assert!(shown.starts_with(expected), "{shown}");
        }
    }
}
