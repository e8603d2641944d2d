//! Avro's types, and its events under other versions than their own.

use stoa_format::{ColumnType, Declared};
use stoa_schemas::SchemaFormat::Avro;

use crate::tests::{Rig, column, framed, row, varint};

pub(super) fn long(number: i64) -> Vec<u8> {
    varint((number << 1 ^ number >> 63) as u64)
}

pub(super) fn bytes(text: impl AsRef<[u8]>) -> Vec<u8> {
    [&long(text.as_ref().len() as i64), text.as_ref()].concat()
}

fn record(fields: &str) -> String {
    format!(r#"{{"type": "record", "name": "R", "fields": [{fields}]}}"#)
}

fn with_field(kind: &str) -> Rig {
    let mut rig = Rig::new();
    rig.register("t-value", Avro, &record(&format!(r#"{{"name": "v", "type": {kind}}}"#)));
    rig
}

#[test]
fn each_type_gets_its_column() {
    let logical =
        |kind: &str, name: &str| format!(r#"{{"type": "{kind}", "logicalType": "{name}"}}"#);
    let decimal = r#"{"type": "bytes", "logicalType": "decimal", "precision": 30, "scale": 2}"#;
    let two = r#"[{"type": "record", "name": "A", "fields": [{"name": "x", "type": "int"}]},
        {"type": "record", "name": "B", "fields": [{"name": "x", "type": "int"}]}]"#;
    let cases: [(&str, Vec<u8>, &str, &str); 15] = [
        (&logical("int", "date"), long(20793), "DATE", "2026-12-06"),
        (&logical("int", "time-millis"), long(1500), "TIME", "00:00:01.500"),
        (
            &logical("long", "timestamp-millis"),
            long(1_700_000_000),
            "TIMESTAMP(3)",
            "1970-01-20T16:13:20Z",
        ),
        (
            &logical("long", "local-timestamp-micros"),
            long(-1),
            "TIMESTAMP(6)",
            "1969-12-31T23:59:59.999999Z",
        ),
        (
            &logical("long", "timestamp-nanos"),
            long(1),
            "TIMESTAMP",
            "1970-01-01T00:00:00.000000001Z",
        ),
        (
            &logical("bytes", "big-decimal"),
            bytes([bytes([5]), long(3)].concat()),
            "VARCHAR",
            "0.005",
        ),
        (decimal, bytes([0xff, 0x38]), "DECIMAL(30, 2)", "-2.00"),
        (decimal, bytes([1, 0, 0, 0, 0, 0, 0, 0, 0]), "DECIMAL(30, 2)", "184467440737095516.16"),
        (
            r#"{"type": "fixed", "name": "U", "size": 16, "logicalType": "uuid"}"#,
            vec![0x11; 16],
            "VARCHAR",
            "11111111-1111-1111-1111-111111111111",
        ),
        (r#"{"type": "enum", "name": "E", "symbols": ["A", "B"]}"#, long(1), "VARCHAR", "B"),
        (r#"["null", "int", "long"]"#, [long(1), long(7)].concat(), "BIGINT", "7"),
        (r#"["int", "string"]"#, [long(0), long(7)].concat(), "VARCHAR", "7"),
        (
            two,
            [long(1), long(7)].concat(),
            r#"STRUCT("A" STRUCT(x INT), "B" STRUCT(x INT))"#,
            "{A: null, B: {x: 7}}",
        ),
        (
            r#"{"type": "map", "values": "bytes"}"#,
            [long(-1), long(4), bytes("k"), bytes([255]), long(0)].concat(),
            "MAP(VARCHAR, BYTEA)",
            "{k: ff}",
        ),
        (
            r#"["null", "R"]"#,
            [long(1), long(1), long(0)].concat(),
            "VARCHAR",
            r#"{"v":{"v":null}}"#,
        ),
    ];
    for (kind, payload, column, value) in cases {
        let mut rig = with_field(kind);
        let found = row(&mut rig.following(), framed(1, &[&payload]));
        assert_eq!(rig.columns(), format!("v {column}"));
        assert_eq!(found, format!("v={value}"), "{kind}");
    }
}

#[test]
fn bad_bytes_give_an_error_and_no_part_of_a_row() {
    let mut rig = Rig::new();
    let fields = r#"{"name": "a", "type": "int"}, {"name": "s", "type": "string"}, {"name": "l", "type": {"type": "array", "items": "null"}}"#;
    rig.register("t-value", Avro, &record(fields));
    let (mut expander, sound) = (rig.following(), framed(1, &[&long(1), &bytes("abc"), &long(0)]));
    assert_eq!(row(&mut expander, &sound), "a=1 s=abc l=[]");
    let cases = [
        (framed(1, &[&long(1), &long(1 << 40)]), "a length in it is wrong, in the field s"),
        (framed(1, &[&long(1), &long(-1)]), "a length in it is wrong"),
        (framed(1, &[&long(1), &bytes([255]), &long(0)]), "not UTF-8"),
        (framed(1, &[&long(1), &bytes(""), &long(i64::MAX)]), "far more values than bytes"),
        (framed(1, &[&long(1 << 40)]), "more than 32 bits"),
        ([&sound[..], &[0]].concat(), "bytes after its end"),
        (framed(9, &[&long(1)]), "the schema 9, which the registry does not have"),
        (sound[5..].to_vec(), "--unframed"),
    ];
    for (event, cause) in
        (5..sound.len()).map(|end| (sound[..end].to_vec(), "cut short")).chain(cases)
    {
        let found = row(&mut expander, &event);
        assert!(found.starts_with("_error=the value: ") && found.contains(cause), "{found}");
    }
    assert_eq!(row(&mut expander, framed(9, &[br#"{"a": 2, "s": "", "l": []}"#])), "a=2 s= l=[]");
}

#[test]
fn what_recurses_has_a_limit() {
    let found = row(&mut with_field(r#"["null", "R"]"#).following(), framed(1, &[&[2; 100_000]]));
    assert!(found.contains("nested more than 100 deep"), "{found}");
}

#[test]
fn a_table_follows_new_versions_and_still_reads_the_old() {
    let mut rig = Rig::new();
    let inner = |fields: &str| {
        format!(
            r#"{{"name": "o", "type": {{"type": "record", "name": "O", "fields": [{fields}]}}}}"#
        )
    };
    let first = [
        r#"{"name": "n", "type": "int"}, {"name": "name", "type": "string"}"#,
        &inner(r#"{"name": "x", "type": "float"}"#),
    ];
    rig.register("t-value", Avro, &record(&first.join(",")));
    rig.following();
    let second = [
        r#"{"name": "n", "type": "long"}, {"name": "title", "aliases": ["name"], "type": "string"}"#,
        &inner(
            r#"{"name": "y", "aliases": ["x"], "type": "double"}, {"name": "z", "type": "bytes", "default": "\u00ff"}"#,
        ),
        r#"{"name": "day", "type": {"type": "int", "logicalType": "date"}, "default": 1}, {"name": "_value", "type": "int"}"#,
    ];
    rig.register("t-value", Avro, &record(&second.join(",")));
    assert_eq!(
        rig.columns(),
        "n BIGINT, title VARCHAR, o STRUCT(y DOUBLE, z BYTEA), day DATE, _value_2 INT PATH '_value'"
    );
    let old = framed(1, &[&long(1), &bytes("a"), &0.5f32.to_le_bytes()]);
    assert_eq!(
        row(&mut rig.expander(), &old),
        "n=1 title=a o={y: 0.5, z: ff} day=1970-01-02 _missing=[_value]"
    );
    let third = second
        .join(",")
        .replace(r#""title", "aliases": ["name"]"#, r#""heading", "aliases": ["title"]"#);
    rig.register("t-value", Avro, &record(&third.replace(r#""aliases": ["x"],"#, "")));
    assert!(row(&mut rig.expander(), &old).starts_with("n=1 heading=a o={y: 0.5, z: ff}"));
}

#[test]
fn given_columns_take_what_converts_as_it_would_from_json() {
    let mut rig = Rig::new();
    let fields = r#"{"name": "ID", "type": "string"}, {"name": "at", "type": "long"}, {"name": "big", "type": "long"}, {"name": "other", "type": "int"}"#;
    rig.register("other", Avro, &record(fields));
    let time = ColumnType::Timestamp(stoa_format::Precision::Milliseconds);
    let mut expander = rig.given(vec![
        column("id", ColumnType::Int32),
        column("at", time),
        column("big", ColumnType::Int8),
    ]);
    assert_eq!(
        row(&mut expander, framed(1, &[&bytes("42"), &long(86_400_000), &long(300), &long(0)])),
        "id=42 at=1970-01-02T00:00:00Z _excess=[other] _error=big: 300 is outside the column's range"
    );
}

#[test]
fn events_without_framing_keep_their_schema_when_the_subject_moves_on() {
    let mut rig = with_field(r#"{"type": "array", "items": "long"}"#);
    rig.options.is_unframed = true;
    rig.following();
    rig.register("t-value", Avro, &record(r#"{"name": "w", "type": "string", "default": "d"}"#));
    assert_eq!(row(&mut rig.expander(), [2, 14, 0]), "v=[7] w=d");
    assert_eq!(row(&mut rig.expander(), framed(2, &[&bytes("x")])), "w=x _missing=[v]");
}

#[test]
fn a_value_that_is_no_record_has_one_column_or_is_exploded() {
    let mut rig = Rig::new();
    rig.register("t-value", Avro, r#""string""#);
    assert_eq!(row(&mut rig.following(), framed(1, &[&bytes("x")])), "value=x");
    let mut rig = Rig::new();
    rig.options.explodes = true;
    rig.register(
        "t-value",
        Avro,
        &format!(r#"{{"type": "array", "items": {}}}"#, record(r#"{"name": "n", "type": "int"}"#)),
    );
    assert_eq!(
        row(&mut rig.following(), framed(1, &[&[4, 2, 4, 0]])),
        "n=1 _index=0 | n=2 _index=1"
    );
}

#[test]
fn an_old_value_is_read_as_the_latest_version_means_it() {
    let inner = |name| {
        format!(
            r#"{{"type": "record", "name": "{name}", "fields": [{{"name": "x", "type": "int"}}]}}"#
        )
    };
    let micros = r#"{"type": "long", "logicalType": "timestamp-micros"}"#;
    let cases = [
        (
            format!(r#"["null", {}]"#, inner("A")),
            format!(r#"["null", {}, {}]"#, inner("A"), inner("B")),
            "v={A: {x: 7}, B: null}",
        ),
        (
            r#"["null", "long"]"#.into(),
            format!(r#"["null", {micros}]"#),
            "v=1970-01-01T00:00:00.000007Z",
        ),
    ];
    for (old, new, expected) in cases {
        let mut rig = with_field(&old);
        rig.register("t-value", Avro, &record(&format!(r#"{{"name": "v", "type": {new}}}"#)));
        assert_eq!(row(&mut rig.following(), framed(1, &[&long(1), &long(7)])), expected);
    }
    let mut rig = with_field(r#"{"type": "array", "items": "long"}"#);
    rig.register(
        "t-value",
        Avro,
        &record(&format!(r#"{{"name": "v", "type": {{"type": "array", "items": {micros}}}}}"#)),
    );
    assert_eq!(
        row(&mut rig.following(), framed(1, &[&long(1), &long(7), &long(0)])),
        "v=[1970-01-01T00:00:00.000007Z]"
    );
}

#[test]
fn a_time_that_no_calendar_has_is_an_error_and_its_unit_is_never_guessed() {
    let cases = [
        // The very ends stand for infinities.
        ("long", "timestamp-millis", i64::MAX - 1),
        ("long", "timestamp-millis", 200_000_000_000_000_000),
        ("long", "timestamp-micros", i64::MIN + 1),
        ("int", "date", i32::MAX.into()),
        ("int", "time-millis", 86_400_000),
    ];
    for (kind, name, number) in cases {
        let mut rig = with_field(&format!(r#"{{"type": "{kind}", "logicalType": "{name}"}}"#));
        let shown = row(&mut rig.following(), framed(1, &[&long(number)]));
        assert!(shown.starts_with(&format!("_error=v: {number} is out")), "{shown}");
    }
}

#[test]
fn a_later_version_changes_no_value_that_it_does_not_speak_of() {
    let status =
        r#"{"type": "record", "name": "status", "fields": [{"name": "status", "type": "int"}]}"#;
    let mut rig = with_field(&format!(r#"["null", {status}]"#));
    rig.given(vec![column(
        "v",
        ColumnType::Struct(vec![Declared::new("status", ColumnType::String)]),
    )]);
    let other = r#"{"type": "record", "name": "B", "fields": []}"#;
    rig.register(
        "t-value",
        Avro,
        &record(&format!(r#"{{"name": "v", "type": ["null", {status}, {other}]}}"#)),
    );
    assert_eq!(row(&mut rig.expander(), framed(1, &[&long(1), &long(7)])), "v={status: 7}");

    let mut rig = with_field(r#"["long", {"type": "int", "logicalType": "date"}]"#);
    let mut expander = rig.given(vec![column("v", ColumnType::Date)]);
    assert_eq!(row(&mut expander, framed(1, &[&long(0), &long(86_400_000)])), "v=1970-01-02");
}
