use stoa_format::Declared;

use crate::SchemaFormat::{self, Avro, Json, Protobuf};
use crate::{Import, Parsed, Source};

fn parse(format: SchemaFormat, text: &str, imports: &[(&str, &str)]) -> Result<Parsed, String> {
    let imports = imports
        .iter()
        .map(|(name, text)| Import { name: (*name).into(), text: (*text).into() })
        .collect();
    Parsed::new(&Source { format, text: text.into(), imports })
}

fn columns(parsed: &Parsed) -> String {
    Vec::from_iter(parsed.shape.columns(parsed.shape.root, false).iter().map(Declared::to_string))
        .join(", ")
}

/// Each case is an old schema's body, a new one's, and whether the new reads the old and the old the new.
/// Every refusal must name the field `f`.
fn check(format: SchemaFormat, whole: fn(&str) -> String, cases: &[(&str, &str, bool, bool)]) {
    for (old, new, is_backward, is_forward) in cases {
        let [first, second] = [old, new].map(|body| parse(format, &whole(body), &[]).unwrap());
        for (reader, writer, expected) in
            [(&second, &first, is_backward), (&first, &second, is_forward)]
        {
            let conflicts = reader.conflicts_reading(writer, ["the reader", "the writer"]);
            assert_eq!(conflicts.is_empty(), *expected, "{old} to {new}: {conflicts:?}");
            assert!(conflicts.iter().all(|one| one.contains("f`")), "{conflicts:?}");
        }
    }
}

#[test]
fn avro_is_compared_by_its_rules_of_resolution() {
    let enumeration = |rest: &str| {
        format!(r#"{{"name": "f", "type": {{"type": "enum", "name": "E", "symbols": {rest}}}}}"#)
    };
    let (one, two, open) = (
        enumeration(r#"["A"]"#),
        enumeration(r#"["A", "B"]"#),
        enumeration(r#"["A"], "default": "A""#),
    );
    let namesakes = r#"{"name": "f", "type": [{"type": "enum", "name": "a.E", "symbols": ["A"]},
        {"type": "enum", "name": "b.E", "symbols": ["B"]}]}"#;
    let cases = [
        ("", r#"{"name": "f", "type": "int"}"#, false, true),
        ("", r#"{"name": "f", "type": ["null", "int"], "default": null}"#, true, true),
        (r#"{"name": "f", "type": "int"}"#, r#"{"name": "f", "type": "long"}"#, true, false),
        (r#"{"name": "f", "type": "int"}"#, r#"{"name": "f", "type": "string"}"#, false, false),
        (r#"{"name": "f", "type": "string"}"#, r#"{"name": "f", "type": "bytes"}"#, true, true),
        (
            r#"{"name": "f", "type": "int"}"#,
            r#"{"name": "f", "type": ["null", "int"]}"#,
            true,
            false,
        ),
        (
            r#"{"name": "f", "type": "int"}"#,
            r#"{"name": "g", "aliases": ["f"], "type": "int"}"#,
            true,
            false,
        ),
        (
            r#"{"name": "f", "type": ["null", "R"]}"#,
            r#"{"name": "f", "type": ["R", "null"]}"#,
            true,
            true,
        ),
        (namesakes, namesakes, true, true),
        (&one, &two, true, false),
        (&open, &two, true, true),
    ];
    check(
        Avro,
        |fields| format!(r#"{{"type": "record", "name": "R", "fields": [{fields}]}}"#),
        &cases,
    );
}

#[test]
fn protobuf_is_compared_by_what_goes_over_the_wire() {
    let cases = [
        ("", "optional int32 f = 1;", true, true),
        ("optional int32 f = 1;", "optional int64 g = 1;", true, true),
        ("optional int32 f = 1;", "optional string f = 1;", false, false),
        ("optional int32 f = 1;", "optional sint32 f = 1;", false, false),
        ("optional string f = 1;", "repeated bytes f = 1;", true, true),
        ("", "required int32 f = 1;", false, false),
        (
            "optional int32 e = 1; optional int32 f = 2;",
            "oneof o { int32 e = 1; int32 f = 2; }",
            false,
            true,
        ),
        ("oneof o { int32 e = 1; }", "oneof o { int32 e = 1; int32 f = 2; }", true, false),
    ];
    check(Protobuf, |fields| format!("syntax = \"proto2\"; message M {{ {fields} }}"), &cases);
}

#[test]
fn json_schema_is_compared_by_what_it_accepts() {
    let either =
        r#"{"f": {"type": "object", "oneOf": [{"required": ["a"]}, {"required": ["b"]}]}}"#;
    let beside = |draft: &str, length: u8| {
        format!(
            r##"{{"f": {{"$ref": "#/$defs/s", "maxLength": {length}}}}}, "$defs": {{"s": {{"type": "string"}}}}, "$schema": "https://json-schema.org/{draft}/schema""##
        )
    };
    let closed = |kind: &str| {
        format!(
            r##"{{"f": {{"$ref": "#/$defs/o", "unevaluatedProperties": false}}}}, "$defs": {{"o": {{"properties": {{"f": {{"type": "{kind}"}}}}}}}},
            "$schema": "https://json-schema.org/draft/2020-12/schema""##
        )
    };
    let nullable =
        |kind: &str| format!(r#"{{"f": {{"oneOf": [{{"type": "null"}}, {{"type": "{kind}"}}]}}}}"#);
    let cases = [
        (&*closed("integer"), &*closed("number"), true, false),
        (&nullable("integer"), &nullable("number"), true, false),
        (&nullable("integer"), &nullable("string"), false, false),
        (
            r#"{}, "patternProperties": {"^[\\w-]{1,64}$": {"type": "integer"}}"#,
            r#"{"f": {"type": "number"}}"#,
            true,
            false,
        ),
        (either, either, true, true),
        (&beside("draft/2020-12", 5), &beside("draft/2020-12", 9), true, false),
        (&beside("draft-07", 5), &beside("draft-07", 9), true, true),
        (
            r#"{}, "patternProperties": {"^f": {"type": "integer"}}"#,
            r#"{"f": {"type": "number"}}"#,
            true,
            false,
        ),
        (r#"{}"#, r#"{"f": {"type": "string"}}"#, false, true),
        (
            r#"{}, "additionalProperties": false"#,
            r#"{"f": {"type": "string"}}, "additionalProperties": false"#,
            true,
            false,
        ),
        (r#"{"f": {"type": "integer"}}"#, r#"{"f": {"type": "number"}}"#, true, false),
        (
            r#"{"f": {"type": "string"}}"#,
            r#"{"f": {"type": "string"}}, "required": ["f"]"#,
            false,
            true,
        ),
        (
            r#"{"f": {"type": "string"}}"#,
            r#"{"f": {"oneOf": [{"type": "null"}, {"type": "string"}]}}"#,
            true,
            false,
        ),
        (r#"{"f": {"enum": [1, 2]}}"#, r#"{"f": {"enum": [1]}}"#, false, true),
        (r#"{"f": {"maxLength": 5}}"#, r#"{"f": {"maxLength": 9}}"#, true, false),
        (r##"{"f": {"$ref": "#"}}"##, r##"{"f": {"$ref": "#"}}, "title": "t""##, true, true),
    ];
    check(Json, |rest| format!(r#"{{"type": "object", "properties": {rest}}}"#), &cases);
}

#[test]
fn references_come_from_the_imports_and_from_nowhere_else() {
    let cases = [
        (
            Avro,
            r#"{"type": "record", "name": "n.R", "fields": [{"name": "m", "type": "M"}]}"#,
            (
                "n.M",
                r#"{"type": "record", "name": "M", "namespace": "n", "fields": [{"name": "cents", "type": "long"}]}"#,
            ),
        ),
        (
            Protobuf,
            r#"syntax = "proto3"; import "etc/m.proto"; message R { M m = 1; }"#,
            ("etc/m.proto", r#"syntax = "proto3"; message M { int64 cents = 1; }"#),
        ),
        (
            Json,
            r#"{"properties": {"m": {"$ref": "http://127.0.0.1:1/m.json"}}}"#,
            ("http://127.0.0.1:1/m.json", r#"{"properties": {"cents": {"type": "integer"}}}"#),
        ),
    ];
    for (format, text, import) in cases {
        assert_eq!(columns(&parse(format, text, &[import]).unwrap()), "m STRUCT(cents BIGINT)");
        let refusal = parse(format, text, &[]).err().unwrap();
        assert!(refusal.contains(import.0), "{refusal}");
    }
}

#[test]
fn protobuf_is_the_same_schema_as_text_and_as_a_descriptor() {
    let text = r#"syntax = "proto3"; package a.b; import "google/protobuf/timestamp.proto"; import "confluent/meta.proto";
        option java_package = "x"; // A comment
        message M { reserved 9; map<string, N> m = 1; optional E e = 2 [deprecated = true]; oneof o { string s = 3; }
            google.protobuf.Timestamp at = 4 [(confluent.field_meta) = {doc: "When \"it\" was"}];
            message N { repeated int32 l = 1; } enum E { A = 0; } }"#;
    let parsed = parse(Protobuf, text, &[]).unwrap();
    let again = parse(Protobuf, &parsed.serialized().unwrap(), &[]).unwrap();
    assert_eq!((&again.canonical, columns(&again)), (&parsed.canonical, columns(&parsed)));
    assert_eq!(parse(Protobuf, &again.text, &[]).unwrap().canonical, parsed.canonical);
}

#[test]
fn layout_never_counts_and_order_does_not_once_it_is_normalized() {
    let pairs = [
        (
            Protobuf,
            "message M { optional int32 a = 1; optional int32 b = 2; }",
            "message M { optional int32 b = 2; optional int32 a = 1; }",
        ),
        (Json, r#"{"type": "object", "title": "t"}"#, r#"{"title": "t", "type": "object"}"#),
    ];
    for (format, one, other) in pairs {
        let [one, spaced, other] =
            [one, &format!("\u{feff}\r\n{}", one.replace(' ', "\t ")), other]
                .map(|text| parse(format, text, &[]).unwrap());
        assert!(
            one.canonical == spaced.canonical
                && one.canonical != other.canonical
                && one.normal == other.normal
        );
    }
}

#[test]
fn what_is_malformed_or_nested_without_end_is_refused() {
    let cases = [
        (Avro, r#"{"type": "record", "name": "R"}"#.to_owned()),
        (Avro, r#"["int", "int"]"#.to_owned()),
        (
            Avro,
            format!(
                "{}\"int\"{}",
                r#"{"type": "array", "items": "#.repeat(20_000),
                "}".repeat(20_000)
            ),
        ),
        (Protobuf, "message M { Missing m = 1; }".to_owned()),
        (Protobuf, format!("{}{}", "message M {".repeat(80_000), "}".repeat(80_000))),
        (Protobuf, format!("option (o) = {}{};", "{a:".repeat(200_000), "}".repeat(200_000))),
        (Json, r#"{"type": "text"}"#.to_owned()),
        (Json, format!("{}{{}}{}", r#"{"items": "#.repeat(50_000), "}".repeat(50_000))),
    ];
    for (format, text) in cases {
        assert!(parse(format, &text, &[]).is_err(), "{}", &text[..text.len().min(40)]);
    }
}

#[test]
fn long_names_and_forged_maps_are_refused() {
    let long = "n".repeat(2001);
    let entry = |fields: &str, label: &str| {
        format!(
            r#"syntax = "proto3"; message M {{ {label} E e = 1; }} message E {{ option map_entry = true; {fields} }}"#
        )
    };
    let cases = [
        (
            Avro,
            format!(r#"{{"type": "fixed", "name": "F", "namespace": "{long}", "size": 1}}"#),
            "500 bytes",
        ),
        (Protobuf, format!("package {long}; message M {{}}"), "500 bytes"),
        (Protobuf, format!("message M {{ message {long} {{}} }}"), "500 bytes"),
        (Json, format!(r#"{{"properties": {{"{long}": {{}}}}}}"#), "2000 bytes"),
        (Protobuf, entry("string key = 1; E value = 2;", "repeated"), "map_entry"),
        (Protobuf, entry("", "repeated"), "map_entry"),
        (Protobuf, entry("string key = 1; string value = 2;", ""), "map_entry"),
    ];
    for (format, text, cause) in cases {
        let refusal = parse(format, &text, &[]).err().unwrap();
        assert!(refusal.contains(cause), "{refusal}");
    }
}
