//! Protobuf's types, and its ways of writing them.

use stoa_schemas::SchemaFormat::Protobuf;

use crate::event::Incoming;
use crate::tests::{Rig, framed, row, varint};

fn number(field: u64, value: u64) -> Vec<u8> {
    [varint(field << 3), varint(value)].concat()
}

fn bytes(field: u64, value: impl AsRef<[u8]>) -> Vec<u8> {
    [&varint(field << 3 | 2), &varint(value.as_ref().len() as u64), value.as_ref()].concat()
}

fn rig_for(syntax: &str, body: &str) -> Rig {
    let imports = [
        "google/protobuf/timestamp",
        "google/protobuf/wrappers",
        "google/protobuf/struct",
        "confluent/type/decimal",
        "confluent/meta",
    ];
    let imports: String = imports.iter().map(|name| format!("import \"{name}.proto\";")).collect();
    let mut rig = Rig::new();
    rig.register(
        "t-value",
        Protobuf,
        &format!("syntax = \"{syntax}\"; package p; {imports} {body}"),
    );
    rig
}

/// Of the schema's first message.
fn event(fields: &[Vec<u8>]) -> Vec<u8> {
    framed(1, &[&[0], &fields.concat()])
}

#[test]
fn what_is_unset_is_null_only_where_the_schema_can_tell() {
    let body = "message M { int32 a = 1; optional int32 b = 2; string c = 3; M d = 4; E e = 5; repeated int32 f = 6;
        oneof o { int32 g = 7; string h = 8; } enum E { ZERO = 0; } }";
    let mut expander = rig_for("proto3", body).following();
    assert_eq!(row(&mut expander, event(&[])), "a=0 c= e=ZERO f=[]");
    let fields = [
        bytes(8, "x"),
        number(2, 0),
        number(5, 9),
        number(1, 1),
        number(1, u64::MAX),
        number(7, 0),
        number(99, 1),
    ];
    assert_eq!(row(&mut expander, event(&fields)), "a=-1 b=0 c= e=9 f=[] g=0 _excess=[#99]");
    let body = r#"message M { optional int32 a = 1 [default = 5]; optional int32 b = 2; optional group G = 3 { optional int32 x = 1; } }"#;
    assert_eq!(
        row(&mut rig_for("proto2", body).following(), event(&[vec![0x1b, 8, 1, 0x1c]])),
        "a=5 g={x: 1}"
    );
}

#[test]
fn lists_maps_and_repeated_messages_are_read_however_they_come() {
    let body = "message M { repeated sint32 l = 1; map<int32, string> m = 2; P p = 3; M again = 4; } message P { int32 x = 1; int32 y = 2; }";
    let fields = [
        bytes(1, [1, 2]),
        bytes(3, number(1, 1)),
        bytes(2, [bytes(2, "a"), number(1, 5)].concat()),
        number(1, 4),
        bytes(2, []),
        bytes(3, number(2, 2)),
        bytes(4, number(1, 0)),
    ];
    assert_eq!(
        row(&mut rig_for("proto3", body).following(), event(&fields)),
        r#"l=[-1, 1, 2] m={5: a, 0: } p={x: 1, y: 2} again={"l":[0],"m":{},"p":null,"again":null}"#
    );
}

#[test]
fn well_known_types_are_plain_values() {
    let body = r#"message M { google.protobuf.Timestamp at = 1; google.protobuf.Int64Value n = 2; google.protobuf.StringValue s = 3;
        google.protobuf.Struct any = 4; confluent.type.Decimal price = 5 [(confluent.field_meta) = {params: [{key: "scale", value: "2"}]}]; }"#;
    let mut rig = rig_for("proto3", body);
    let fields = [
        bytes(1, [number(1, 1_700_000_000), number(2, 5)].concat()),
        bytes(2, []),
        bytes(4, bytes(1, [bytes(1, "k"), bytes(2, number(4, 1))].concat())),
        bytes(5, [bytes(1, [123]), number(3, 1)].concat()),
    ];
    assert_eq!(
        row(&mut rig.following(), event(&fields)),
        r#"at=2023-11-14T22:13:20.000000005Z n=0 any={"k":true} price=12.30"#
    );
    assert_eq!(
        rig.columns(),
        "at TIMESTAMP, n BIGINT, s VARCHAR, any VARCHAR, price DECIMAL(38, 2)"
    );
}

#[test]
fn indexes_name_the_message_and_another_than_the_main_one_brings_its_columns() {
    let mut rig = rig_for(
        "proto3",
        "message Part { int32 x = 1; } message Main { Part part = 1; message Inner { int32 y = 1; } }",
    );
    let mut expander = rig.following();
    assert_eq!(row(&mut expander, framed(1, &[&[2, 2], &bytes(1, number(1, 7))])), "part={x: 7}");
    assert!(row(&mut expander, framed(1, &[&[2, 8]])).contains("its message indexes name none"));
    let inner = framed(1, &[&[4, 2, 0], &number(1, 7)]);
    expander.push(&Incoming::new(&inner));
    assert!(rig.catalog.evolve(&expander.take_new_fields().unwrap()));
    assert_eq!(row(&mut rig.expander(), inner), "y=7 _missing=[part]");
}

#[test]
fn a_field_is_followed_by_its_number() {
    let mut rig = rig_for("proto3", "message M { int32 old = 1; }");
    rig.following();
    rig.register(
        "t-value",
        Protobuf,
        "syntax = \"proto3\"; package p; message M { int64 new = 1; string added = 2; }",
    );
    assert_eq!(rig.columns(), "new BIGINT, added VARCHAR");
    assert_eq!(row(&mut rig.expander(), event(&[number(1, 7)])), "new=7 _missing=[added]");
}

#[test]
fn bad_bytes_give_an_error() {
    let mut rig =
        rig_for("proto3", "message Other { bool b = 1; } message M { string s = 1; M m = 2; }");
    (rig.options.is_unframed, rig.options.message) = (true, Some("M".into()));
    let mut expander = rig.following();
    assert_eq!(row(&mut expander, bytes(1, "x")), "s=x");
    let deep = (0..200).fold(Vec::new(), |inner, _| bytes(2, inner));
    let cases = [
        (vec![0x0a, 0xff, 0xff, 0x03], "a length in it is wrong"),
        (number(1, 1), "wire type is not that of its schema's type, in the field s"),
        (bytes(1, [255]), "not UTF-8"),
        (vec![0x1b; 500], "100 deep"),
        (deep, "100 deep"),
    ];
    for (event, cause) in cases {
        let found = row(&mut expander, event);
        assert!(found.starts_with("_error=") && found.contains(cause), "{found}");
    }
}

#[test]
fn the_order_of_fields_makes_no_difference() {
    let body = "message M { int32 a = 1; N n = 2; repeated sint32 l = 3; map<string, N> m = 4; string s = 5;
        google.protobuf.Timestamp at = 6; google.protobuf.Int32Value w = 7; oneof o { bool b = 8; N c = 9; } }
        message N { uint64 x = 1; }";
    let (mut expander, inner) = (rig_for("proto3", body).following(), number(1, 5));
    let all = [
        number(1, u64::MAX),
        bytes(2, &inner),
        [number(3, 1), bytes(3, [2, 3])].concat(),
        bytes(4, [bytes(1, "k"), bytes(2, &inner)].concat()),
        bytes(5, "a longer text, which ends in é"),
        bytes(6, [number(1, 60), number(2, 1)].concat()),
        bytes(7, &inner),
        bytes(9, &inner),
    ];
    for chosen in 0..1 << all.len() {
        let mut fields = Vec::from_iter(
            (0..all.len()).filter(|at| chosen >> at & 1 == 1).map(|at| all[at].clone()),
        );
        let in_order = row(&mut expander, event(&fields));
        fields.reverse();
        assert_eq!(row(&mut expander, event(&fields)), in_order);
        assert!(!in_order.contains("_error"), "{in_order}");
    }
    assert_eq!(
        row(&mut expander, event(&[number(8, 1), bytes(9, &inner)])),
        "a=0 l=[] m={} s= c={x: 5}"
    );
    assert!(row(&mut expander, event(&[bytes(5, b"a longer text\xff")])).contains("not UTF-8"));
}
