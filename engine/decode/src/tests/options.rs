//! Paths, rules, and the options that change what an event gives.

use stoa_catalog::{ColumnChoice, ExpandedColumn};
use stoa_format::{Batch, BatchBuilder, ColumnType, Event, Precision};
use stoa_io::SystemClock;
use stoa_schemas::SchemaFormat;

use crate::carry::Carrier;
use crate::event::Incoming;
use crate::expander::Expander;
use crate::sample::{Proposal, Sampler};
use crate::tests::{Rig, VIEW, column, framed, row, shown};

fn at(name: &str, kind: ColumnType, path: &str) -> ExpandedColumn {
    let mut column = column(name, kind);
    column.path = Some(path.parse().unwrap());
    column
}

fn whole(
    expander: &mut Expander,
    key: Option<&[u8]>,
    value: &[u8],
    headers: &[(&str, &[u8])],
) -> String {
    let mut builder = BatchBuilder::default();
    let headers = headers.iter().map(|(name, value)| (name.as_bytes(), Some(*value)));
    builder
        .push(Event { key, value: Some(value), timestamp_ms: 1000, ..Event::default() }, headers);
    let (bytes, mut scratch) = (builder.finish(), Vec::new());
    let record = Batch::produced(&bytes)
        .unwrap()
        .records(&mut scratch, usize::MAX)
        .unwrap()
        .next()
        .unwrap()
        .unwrap();
    expander.push(&Incoming::of_record(Incoming::new(&[]).origin, &record));
    shown(&expander.finish()).join(" | ")
}

pub(super) fn proposal(rig: &Rig, values: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Proposal {
    let mut sampler = Sampler::new(rig.catalog.view(VIEW).unwrap().registry(), "t", &rig.options);
    values.into_iter().for_each(|value| sampler.add(&Incoming::new(value.as_ref())));
    sampler.finish()
}

#[test]
fn paths_reach_all_of_an_event_and_may_overlap() {
    use ColumnType::{Int64, String};
    let mut rig = Rig::new();
    rig.register(
        "t-key",
        SchemaFormat::Avro,
        r#"{"type": "record", "name": "K", "fields": [{"name": "a", "type": "long"}]}"#,
    );
    let mut expander = rig.given(vec![
        at("id", Int64, "user.id"),
        column("user", String),
        at("again", String, "user.id"),
        at("key", String, "$key"),
        at("a", Int64, "$key.a"),
        at("tries", Int64, "$header.x.tries"),
        at("sent", ColumnType::Timestamp(Precision::Nanoseconds), "$timestamp"),
    ]);
    assert_eq!(
        whole(
            &mut expander,
            Some(br#"{"a": 5, "b": 6}"#),
            br#"{"user": {"id": 1, "x": 2}}"#,
            &[("x.tries", b"2"), ("x.tries", b"3")]
        ),
        r#"user={"id": 1, "x": 2} id=1 again=1 key={"a": 5, "b": 6} a=5 tries=3 sent=1970-01-01T00:00:01Z"#
    );
    let cut_short = whole(&mut expander, Some(&framed(1, &[&[0x80]])), b"{}", &[]);
    assert!(cut_short.contains("_error=$key: it does not fit the Avro schema 1"), "{cut_short}");
    let guid = rig
        .catalog
        .view(VIEW)
        .unwrap()
        .registry()
        .version("t-key", None, stoa_catalog::Deleted::Hidden)
        .unwrap()
        .schema
        .guid
        .clone();
    let header = [&[1], &uuid::Uuid::parse_str(&guid).unwrap().into_bytes()[..]].concat();
    let expected = r#"key={"a":5} a=5 sent=1970-01-01T00:00:01Z _missing=[$header.x.tries]"#;
    assert_eq!(
        whole(&mut expander, Some(&framed(1, &[&[10]])), br#"{"user": null}"#, &[]),
        expected
    );
    assert_eq!(
        whole(&mut expander, Some(&[10]), br#"{"user": null}"#, &[("__key_schema_id", &header)]),
        expected
    );
}

#[test]
fn a_column_that_is_not_null_makes_its_absence_an_error() {
    let mut columns =
        vec![at("id", ColumnType::Int64, "a.id"), at("key", ColumnType::String, "$key")];
    columns.iter_mut().for_each(|column| column.is_required = true);
    let mut expander = Rig::new().given(columns);
    assert_eq!(whole(&mut expander, Some(b"k"), br#"{"a": {"id": 1}}"#, &[]), "id=1 key=k");
    for (key, value, name) in [
        (Some(&b"k"[..]), r#"{"a": {"id": null}}"#, "a.id"),
        (Some(b"k"), "{}", "a"),
        (None, r#"{"a": {"id": 1}}"#, "$key"),
    ] {
        let found = whole(&mut expander, key, value.as_bytes(), &[]);
        assert!(
            found.ends_with(&format!(
                "_error={name}: it is absent or null, and its column is NOT NULL"
            )),
            "{found}"
        );
    }
}

#[test]
fn an_array_or_several_objects_are_exploded_or_name_the_option() {
    let (mut rig, columns) = (Rig::new(), vec![column("n", ColumnType::Int32)]);
    rig.options.explodes = true;
    let (mut exploding, mut plain) = (rig.given(columns.clone()), Rig::new().given(columns));
    for value in [
        r#"[{"n":1},{"n":2}]"#,
        r#"{"n":1}{"n":2}"#,
        "{\"n\":1}\r\n{\"n\":2}\r\n",
        r#"{"n":1}, {"n":2}"#,
    ] {
        assert_eq!(row(&mut exploding, value), "n=1 _index=0 | n=2 _index=1");
        assert!(row(&mut plain, value).contains("--explode"), "{value}");
    }
    assert_eq!(row(&mut exploding, r#"{"n":1}"#), "n=1 _index=0");
    assert_eq!(row(&mut exploding, "[]"), "");
    assert_eq!(
        row(&mut exploding, r#"[7, {"n":2}]"#),
        "_index=0 _error=the value: it is not a JSON object | n=2 _index=1"
    );
    assert!(
        row(&mut exploding, r#"[{"n":1},{"n""#)
            .starts_with("n=1 _index=0 | _index=1 _error=the value: it is not valid JSON")
    );
}

#[test]
fn a_small_event_cannot_explode_without_limit() {
    let mut rig = Rig::new();
    rig.options.explodes = true;
    let mut expander = rig.given(
        (0..200).map(|number| column(&format!("{number:0>200}"), ColumnType::Int8)).collect(),
    );
    let count = expander.push(&Incoming::new(format!("[{}{{}}]", "{},".repeat(10_000)).as_bytes()));
    let last = expander.finish().pop().unwrap();
    assert!(
        count < 1000
            && shown(&[last.slice(last.num_rows() - 1, 1)])[0].contains("more than 32 MiB")
    );
}

#[test]
fn connects_envelope_gives_the_types() {
    let fields = r#"[{"field": "n", "type": "int16"}, {"field": "day", "type": "int32", "name": "org.apache.kafka.connect.data.Date"},
        {"field": "price", "type": "bytes", "name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": "2"}},
        {"field": "raw", "type": "bytes"}, {"field": "m", "type": "map", "keys": {"type": "int32"}, "values": {"type": "string"}}]"#;
    let envelope = |payload: &str| {
        format!(r#"{{"schema": {{"type": "struct", "fields": {fields}}}, "payload": {payload}}}"#)
    };
    let (value, mut rig) = (
        envelope(
            r#"{"n": 1, "day": 20793, "price": "BNI=", "raw": "/w==", "m": [[1, "a"]], "x": 0}"#,
        ),
        Rig::new(),
    );
    assert_eq!(proposal(&rig, [&value, r#"{"schema": {"a": 1}, "payload": 1}"#]).envelopes, 1);
    rig.options.unwraps_connect = true;
    let mut expander = rig.create(ColumnChoice::Inferred(proposal(&rig, [&value]).fields));
    assert_eq!(
        rig.columns(),
        "n SMALLINT, day DATE, price DECIMAL(38, 2), raw BYTEA, m MAP(VARCHAR, VARCHAR)"
    );
    assert_eq!(
        row(&mut expander, &value),
        "n=1 day=2026-12-06 price=12.34 raw=ff m={1: a} _excess=[x]"
    );
    assert_eq!(row(&mut expander, envelope("null")), "");
    let spelt = |payload: &str| envelope(payload).replace(r#""field": "n""#, r#""field": "N""#);
    assert!(row(&mut expander, spelt(r#"{"N": 3}"#)).starts_with("n=3 "));
    let twice = row(
        &mut expander,
        envelope(r#"{"Day": 1, "DAY": 2}"#)
            .replace(r#""field": "day""#, r#""field": "Day""#)
            .replace(r#""field": "n""#, r#""field": "DAY""#),
    );
    assert!(twice.contains("day: more than one field has this name"), "{twice}");
    for plain in [r#"{"schema": null, "payload": {"n": 2}}"#, r#"{"n": 2}"#] {
        assert!(row(&mut expander, plain).starts_with("n=2 _missing"));
    }
}

#[test]
fn a_new_field_becomes_a_column_once_it_has_a_value_and_unless_it_was_dropped() {
    let mut rig = Rig::new();
    rig.options.evolves = true;
    rig.given(vec![column("id", ColumnType::Int32), column("gone", ColumnType::Int32)]);
    rig.catalog.drop_expansion_columns(VIEW, "t", &["gone".into()]).unwrap();
    let mut evolve = |value: &str| {
        let mut expander = rig.expander();
        expander.push(&Incoming::new(value.as_bytes()));
        expander.take_new_fields().is_some_and(|new| rig.catalog.evolve(&new))
    };
    assert!(!evolve(r#"{"ID": "text", "gone": 1, "later": null, "list": []}"#));
    assert!(evolve(r#"{"later": 1.5, "o": {"a": 1}, "_error": true}"#));
    assert!(evolve(r#"{"o": {"A": "text", "b": [1]}}"#));
    assert_eq!(
        rig.columns(),
        "id INT, later DOUBLE, o STRUCT(a BIGINT, b BIGINT[]), _error_2 BOOLEAN PATH '_error'"
    );
}

#[test]
fn inferred_fields_whose_names_clash_get_others_and_a_note() {
    let mut rig = Rig::new();
    rig.delimiter = Some("_".into());
    let value = r#"{"_timestamp": "2024-05-01T10:00:00Z", "_value": 21.5, "a": {"b": 1}, "a_b": 2, "": 3, "_value_2": 4}"#;
    let mut expander = rig.create(ColumnChoice::Inferred(proposal(&rig, [value]).fields));
    assert_eq!(
        row(&mut expander, value),
        "_timestamp_2=2024-05-01T10:00:00Z _value_3=21.5 a_b=1 a_b_2=2 _2=3 _value_2=4"
    );
    assert_eq!(rig.notes.len(), 4, "{:?}", rig.notes);
}

#[test]
fn of_too_many_fields_the_rarest_objects_become_text() {
    let object = Vec::from_iter((0..70).map(|field| format!(r#""f{field}": 1"#))).join(",");
    let events = (0..30).flat_map(|kind| {
        vec![format!(r#"{{"id": 1, "kind{kind}": {{{object}}}}}"#); 1 + usize::from(kind % 10 > 0)]
    });
    let mut rig = Rig::new();
    let Proposal { fields, notes, .. } = proposal(&rig, events);
    let as_text =
        fields.iter().filter(|field| field.kind == ColumnType::String).map(|field| &*field.name);
    assert_eq!((Vec::from_iter(as_text), notes.len()), (vec!["kind0", "kind10", "kind20"], 1));
    rig.create(ColumnChoice::Inferred(fields));
    assert_eq!(rig.notes, [""; 0]);
}

#[test]
fn a_row_that_is_carried_over_is_cast_and_loses_nothing() {
    use ColumnType::{Int64, List, String, Timestamp};
    let mut rig = Rig::new();
    let mut expander =
        rig.given(vec![column("n", String), column("at", Int64), column("l", List(Int64.into()))]);
    for value in [r#"{"n": "7", "at": 86400, "l": [1]}"#, r#"{"n": "seven", "at": 0, "l": []}"#] {
        expander.push(&Incoming::new(value.as_bytes()));
    }
    let mut columns = vec![
        column("n", Int64),
        at("time", Timestamp(Precision::Milliseconds), "at"),
        column("l", List(String.into())),
    ];
    columns[1].unit = Some(stoa_format::TimeUnit::Seconds);
    rig.catalog
        .begin_rebuild(
            VIEW,
            "t",
            (Some(&ColumnChoice::Given(columns)), &rig.options),
            &SystemClock::default(),
        )
        .unwrap();
    let topic = rig.catalog.view(VIEW).unwrap().topic("t").unwrap();
    let [old, new] = Vec::from_iter(rig.catalog.expansions_of(topic))[..] else {
        panic!("there are two")
    };
    let rows = Carrier::new((old.0, old.1), (new.0, new.1)).carry(&expander.finish()[0]);
    assert_eq!(
        arrow::array::AsArray::as_binary::<i32>(&rows["_value"]).value(1),
        br#"{"n":"seven","at":0,"l":[]}"#
    );
    assert_eq!(
        shown(&[rows]),
        [
            "n=7 time=1970-01-02T00:00:00Z l=[1]",
            r#"time=1970-01-01T00:00:00Z l=[] _error=n: "seven" is not a number"#
        ]
    );
}
