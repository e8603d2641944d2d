//! JSON as producers write it.

use stoa_format::{ColumnType, Declared, Precision, TimeUnit};

use crate::event::Incoming;
use crate::expander::Expander;
use crate::infer::infer;
use crate::json;
use crate::tests::{Rig, column, row};

fn expander(columns: &[(&str, ColumnType)], flatten: bool) -> Expander {
    let mut rig = Rig::new();
    rig.delimiter = flatten.then(|| "__".into());
    rig.given(columns.iter().map(|(name, kind)| column(name, kind.clone())).collect())
}

/// Each value must read as the text beside it, or be refused where that is `None`.
fn check(kind: ColumnType, cases: &[(&str, Option<&str>)]) {
    check_in(kind, None, cases)
}

fn check_in(kind: ColumnType, unit: Option<TimeUnit>, cases: &[(&str, Option<&str>)]) {
    let mut only = column("v", kind);
    only.unit = unit;
    let mut expander = Rig::new().given(vec![only]);
    for (value, expected) in cases {
        let found = row(&mut expander, format!(r#"{{"v": {value}}}"#));
        match expected {
            Some(text) => assert_eq!(found, format!("v={text}"), "{value}"),
            None => assert!(found.starts_with("_error=v: "), "{value} gave {found}"),
        }
    }
}

#[test]
fn an_integer_is_read_exactly_or_not_at_all() {
    let exact = [
        ("3.0", "3"),
        ("1e3", "1000"),
        ("-12.50e1", "-125"),
        ("\"42\"", "42"),
        ("0e999999999999999999999", "0"),
        ("9007199254740993.0", "9007199254740993"),
    ];
    check(ColumnType::Int64, &exact.map(|(value, text)| (value, Some(text))));
    check(
        ColumnType::Int64,
        &["1.5", "1e-1", "9223372036854775808", "1e400", "\"\"", "\"1x\"", "true", "NaN", "[1]"]
            .map(|value| (value, None)),
    );
    check(ColumnType::UInt8, &[("255", Some("255")), ("256", None), ("-1", None)]);
    check(
        ColumnType::Decimal { precision: 4, scale: 2 },
        &[("12.3", Some("12.30")), ("\"-1e-2\"", Some("-0.01")), ("100", None), ("0.001", None)],
    );
}

#[test]
fn a_float_takes_nan_and_infinity_but_no_overflow() {
    let cases = [
        ("NaN", Some("NaN")),
        ("-Infinity", Some("-inf")),
        ("\"Infinity\"", Some("inf")),
        ("\"0.1\"", Some("0.1")),
        ("0.0", Some("0.0")),
    ];
    check(ColumnType::Float64, &cases);
    check(
        ColumnType::Float64,
        &["1e999", "1e-999", "9007199254740993", "\"1,5\""].map(|value| (value, None)),
    );
    check(ColumnType::Float32, &[("1e39", None), ("16777217", None)]);
}

#[test]
fn times_are_read_in_every_unambiguous_form() {
    let same = [
        "\"2026-03-04T15:30:00Z\"",
        "\"2026-03-04 15:30:00\"",
        "\"2026-03-04t17:30:00.000+02:00\"",
        "\"2026-03-04T10:30-0500\"",
        "1772638200000",
        "1772638200000000",
        "1772638200000000000",
    ];
    let kind = ColumnType::Timestamp(Precision::Milliseconds);
    check(kind.clone(), &same.map(|value| (value, Some("2026-03-04T15:30:00Z"))));
    check(
        kind,
        &[
            "\"03/04/2026\"",
            "\"2026-02-30\"",
            "\"2026-03-04T15:30:00.0001Z\"",
            "1772638200.5",
            "17726382000000000",
        ]
        .map(|value| (value, None)),
    );
    check(
        ColumnType::Date,
        &[("\"2026-03-04\"", Some("2026-03-04")), ("\"2026-03-04T15:30:00Z\"", None)],
    );
    check(
        ColumnType::Time,
        &[
            ("\"15:30:00.25\"", Some("15:30:00.250")),
            ("\"15:30:00+02:00\"", None),
            ("\"25:00\"", None),
        ],
    );
}

#[test]
fn strings_and_booleans_are_read_as_producers_write_them() {
    check(
        ColumnType::String,
        &[
            (r#""a\n\u00e9\ud83d\ude00""#, Some("a\né😀")),
            (r#"{"a": [1]}"#, Some(r#"{"a": [1]}"#)),
            ("1.50", Some("1.50")),
        ],
    );
    check(
        ColumnType::Boolean,
        &[("true", Some("true")), ("\"False\"", Some("false")), ("1", None)],
    );
}

#[test]
fn what_surrounds_the_json_is_passed_over() {
    let mut expander = expander(&[("a", ColumnType::Int32)], false);
    for value in [
        &b"\xef\xbb\xbf{\"a\":1}"[..],
        b"\0\0\0\0\x20{\"a\":1}",
        b" {\r\n  \"a\" : 1\r\n}\r\n",
        br#"{"\u0061":1}"#,
    ] {
        assert_eq!(row(&mut expander, value), "a=1");
    }
}

#[test]
fn names_match_exactly_or_else_ignoring_case_and_the_last_wins() {
    let mut expander = expander(&[("id", ColumnType::Int32), ("b", ColumnType::Int32)], false);
    assert_eq!(row(&mut expander, r#"{"id": "bad", "b": null, "id": 2}"#), "id=2");
    assert_eq!(
        row(&mut expander, r#"{"ID": 1, "ID": 2, "x": 0, "x": 0}"#),
        "id=2 _missing=[b] _excess=[x]"
    );
    assert_eq!(row(&mut expander, r#"{"ID": 1, "id": 2, "b": 3}"#), "id=2 b=3 _excess=[ID]");
    assert!(
        row(&mut expander, r#"{"ID": 1, "Id": 2, "b": 3}"#)
            .starts_with("b=3 _excess=[ID, Id] _error=id: more than one")
    );
}

#[test]
fn a_bad_value_keeps_whatever_could_be_read() {
    let mut expander = expander(
        &[("a", ColumnType::Int32), ("s", ColumnType::String), ("z", ColumnType::Int32)],
        false,
    );
    let deep =
        format!(r#"{{"a": 1, "s": {}{}, "z": 2}}"#, "[".repeat(100_000), "]".repeat(100_000));
    for value in [
        deep.as_bytes(),
        br#"{"a": 1, "s": "\ux", "z": 2}"#,
        b"{\"a\": 1, \"s\": \"\xff\", \"z\": 2}",
    ] {
        assert!(row(&mut expander, value).starts_with("a=1 z=2 _error=s: "));
    }
    assert!(
        row(&mut expander, r#"{"a": 1, "s": "cut"#)
            .starts_with("a=1 _error=s: it is not valid JSON")
    );
    assert!(row(&mut expander, r#"{"a": 1} trailing"#).starts_with("a=1 _error=the value: "));
    for value in ["", "[1]", "null", "plain text"] {
        assert!(row(&mut expander, value).starts_with("_error=the value: it is "));
    }
}

#[test]
fn nested_values_are_read_whole_or_flattened() {
    let inner = ColumnType::Struct(vec![
        Declared::new("x", ColumnType::Int32),
        Declared::new("y", ColumnType::List(Box::new(ColumnType::Int32))),
    ]);
    let columns = [("o", inner), ("m", ColumnType::Map(Box::new(ColumnType::Boolean)))];
    let value = r#"{"o": {"y": [1, "x", null], "w": 0}, "m": {"k": false, "k": true}}"#;
    let report = r#"m={k: true} _missing=[o.x] _excess=[o.w] _error=o.y: "x" is not a number"#;
    assert_eq!(
        row(&mut expander(&columns, false), value),
        format!("o={{x: null, y: [1, null, null]}} {report}")
    );
    assert_eq!(row(&mut expander(&columns, true), value), format!("o__y=[1, null, null] {report}"));
}

#[test]
fn any_mangling_of_a_value_gives_exactly_one_row() {
    let inner =
        ColumnType::Struct(vec![Declared::new("t", ColumnType::Timestamp(Precision::Nanoseconds))]);
    let mut expander = expander(
        &[
            ("l", ColumnType::List(Box::new(inner))),
            ("m", ColumnType::Map(Box::new(ColumnType::Float32))),
        ],
        false,
    );
    let sound = r#"{"l": [{"t": "2026-03-04T15:30:00.5+01:00"}, {"T": 1e3}], "m": {"é\n": -1.5e2}, "x": [{}]}"#.as_bytes();
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..5000 {
        let mut value = sound[..sound.len() - random.usize(..3)].to_vec();
        (0..random.usize(1..4)).for_each(|_| {
            value[random.usize(..sound.len() - 2)] = sound[random.usize(..sound.len())]
        });
        expander.push(&Incoming::new(&value));
    }
    assert_eq!(expander.finish()[0].num_rows(), 5000);
}

#[test]
fn members_are_found_exactly_where_serde_json_finds_them() {
    let sound = r#"{"a":10,"long plain name": "some plain text","c":0.25, "d":"é\"","e":-1e3,"f":[1],"g":0}"#.as_bytes();
    let (mut random, mut valid) = (fastrand::Rng::with_seed(2), 0);
    for _ in 0..20_000 {
        let mut value = sound.to_vec();
        value[random.usize(1..sound.len())] = b"\"\\{}[]:,. 0e\n\x7f"[random.usize(..14)];
        let (mut found, mut sound_parts) = (serde_json::Map::new(), true);
        let outcome = json::members(&value, |name, part| match part.map(serde_json::from_slice) {
            Ok(Ok(part)) => drop(found.insert(String::from_utf8(name.to_vec()).unwrap(), part)),
            _ => sound_parts = false,
        });
        let expected = serde_json::from_slice(&value).ok();
        valid += usize::from(expected.is_some());
        assert_eq!(
            (outcome.is_ok() && sound_parts).then_some(found),
            expected,
            "{}",
            value.escape_ascii()
        );
    }
    assert!(valid > 1000);
}

#[test]
fn inference_widens_to_what_holds_every_sample() {
    let samples = [
        r#"{"id": 1, "n": 1, "at": "2026-03-04", "o": {"a": [true]}, "mixed": 1}"#,
        "junk",
        r#"{"n": 1.5, "at": "2026-03-04 10:00", "mixed": {}, "_error": 1, "z": null}"#,
    ];
    let columns: Vec<_> = infer(samples.iter().map(|sample| sample.as_bytes()))
        .iter()
        .map(Declared::to_string)
        .collect();
    assert_eq!(
        columns,
        [
            "id BIGINT",
            "n DOUBLE",
            "at TIMESTAMP",
            "o STRUCT(a BOOLEAN[])",
            "mixed VARCHAR",
            "z VARCHAR"
        ]
    );
}

#[test]
fn a_small_value_cannot_fill_a_wide_list_without_limit() {
    let wide = ColumnType::Struct(
        (0..1000).map(|field| Declared::new(&format!("f{field}"), ColumnType::Int8)).collect(),
    );
    let mut expander = expander(&[("l", ColumnType::List(Box::new(wide)))], false);
    let value = format!(r#"{{"l": [{}null]}}"#, "null,".repeat(50_000));
    expander.push(&Incoming::new(value.as_bytes()));
    let row = expander.finish().remove(0);
    assert_eq!(
        (
            arrow::array::AsArray::as_list::<i32>(&row["l"]).value_length(0),
            row["_error"].is_valid(0)
        ),
        (2000, true)
    );
}

#[test]
fn a_number_is_a_time_by_its_unit_or_else_by_its_size() {
    use TimeUnit::{Days, Microseconds, Milliseconds, Seconds};
    let micros = ColumnType::Timestamp(Precision::Microseconds);
    check(
        micros.clone(),
        &[
            ("1700000000123456", Some("2023-11-14T22:13:20.123456Z")),
            ("0", Some("1970-01-01T00:00:00Z")),
        ],
    );
    let seconds = [
        ("1700000000", Some("2023-11-14T22:13:20Z")),
        ("\"1.7e9\"", Some("2023-11-14T22:13:20Z")),
        ("1700000000.25", Some("2023-11-14T22:13:20.250Z")),
        ("1700000000.1230001", Some("2023-11-14T22:13:20.123Z")),
        ("-0.5", Some("1969-12-31T23:59:59.500Z")),
        ("\"2023-11-14T22:13:20Z\"", Some("2023-11-14T22:13:20Z")),
        ("0.0000001", None),
        ("1e30", None),
    ];
    check_in(micros.clone(), Some(Seconds), &seconds);
    check_in(micros.clone(), Some(Days), &[("1.5", Some("1970-01-02T12:00:00Z"))]);
    check_in(micros.clone(), Some(Microseconds), &[("1", Some("1970-01-01T00:00:00.000001Z"))]);
    check_in(
        ColumnType::Date,
        Some(Days),
        &[("20793", Some("2026-12-06")), ("-1", Some("1969-12-31")), ("1.5", None)],
    );
    check_in(
        ColumnType::Time,
        Some(Milliseconds),
        &[("1500", Some("00:00:01.500")), ("86400000", None)],
    );
    check(
        ColumnType::Date,
        &["\"2026-12-05Z\"", "\"2026-12-05-08:00\""].map(|value| (value, Some("2026-12-05"))),
    );

    let mut expander = expander(&[("at", micros), ("d", ColumnType::Date)], false);
    for value in [r#"{"at": "20260101"}"#, r#"{"at": 20260101120000}"#, r#"{"d": 20260101}"#] {
        assert!(row(&mut expander, value).contains("looks like a date without dashes"), "{value}");
    }
    let found = row(&mut expander, r#"{"at": 1700000000, "d": 20793}"#);
    assert!(
        found.starts_with("at=1970-01-20T16:13:20Z _error=at: 1700000000 looks like seconds"),
        "{found}"
    );
    assert!(
        found.contains("UNIT seconds; d: 20793 looks like days") && found.ends_with("UNIT days"),
        "{found}"
    );
}

#[test]
fn a_floats_rounding_is_no_extra_digit() {
    let cases = [
        ("59.970000000000006", Some("59.97")),
        ("-59.96999999999999", Some("-59.97")),
        ("0.30000000000000004", Some("0.30")),
        ("59.970001220703125", Some("59.97")),
        ("59.975", None),
        ("59.9700001", None),
        ("59.9700000000000000001", None),
        ("123456.125", None),
    ];
    check(ColumnType::Decimal { precision: 12, scale: 2 }, &cases);
    check(ColumnType::Int64, &[("3.0000000000000004", Some("3")), ("999999999999999.5", None)]);
}

#[test]
fn half_a_surrogate_pair_is_a_replacement_character_wherever_it_is() {
    let list = ColumnType::List(Box::new(ColumnType::String));
    let mut expander = expander(&[("t", ColumnType::String), ("l", list)], false);
    let value = r#"{"x\ud83d": 1, "t": "cut \ud83d", "l": ["\ude00\ud83d\ude00", "\\ud83d", "\ud83d\u0041"]}"#;
    assert_eq!(
        row(&mut expander, value),
        "t=cut \u{fffd} l=[\u{fffd}😀, \\ud83d, \u{fffd}A] _excess=[x\u{fffd}]"
    );
}

#[test]
fn inference_picks_no_type_that_refuses_or_rounds_what_it_saw() {
    let cases: [(&[&str], &str); 10] = [
        (&["0.5", "1"], "DOUBLE"),
        (&["1", "NaN", "1e300"], "DOUBLE"),
        (&["9007199254740993", "0.5"], "DECIMAL(38, 1)"),
        (&["0.12345678901234567890123"], "DECIMAL(38, 23)"),
        (&["0.10000000000000001", "0.30000000000000004"], "DOUBLE"),
        (&["18446744073709551615", "-1"], "DECIMAL(38, 0)"),
        (&["1e999"], "VARCHAR"),
        (&["\"2026-12-05Z\"", "\"2026-12-06\""], "DATE"),
        (&["\"9999-12-31\"", "\"2026-12-05T10:00:00Z\""], "VARCHAR"),
        (&[r#"{"": 1}"#], "MAP(VARCHAR, VARCHAR)"),
    ];
    for (values, kind) in cases {
        let samples = Vec::from_iter(values.iter().map(|value| format!(r#"{{"v": {value}}}"#)));
        let [found] = infer(samples.iter().map(String::as_bytes)).try_into().unwrap();
        assert_eq!(found.kind.to_string(), kind, "{values:?}");
        let mut expander = expander(&[("v", found.kind)], false);
        samples
            .iter()
            .for_each(|sample| assert!(!row(&mut expander, sample).contains("_error"), "{sample}"));
    }
}
