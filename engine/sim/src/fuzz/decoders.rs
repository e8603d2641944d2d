//! Decodes any bytes as Avro or as Protobuf, and compares the result with that of the format's own crate.
//!
//! What Stoa reads, the crate must read alike. What the crate reads and writes again, Stoa must read alike.
//! The crates are more lenient in places, so nothing is required of bytes that only they read.

use std::sync::{Arc, LazyLock};

use apache_avro::reader::datum::GenericDatumReader;
use apache_avro::types::Value as Avro;
use apache_avro::writer::datum::GenericDatumWriter;
use arrow::array::{Array, AsArray};
use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use prost_reflect::prost::Message;
use prost_reflect::prost_types::FileDescriptorProto;
use prost_reflect::{
    DescriptorPool, DynamicMessage, Kind, MapKey, MessageDescriptor, ReflectMessage,
    Value as Protobuf,
};
use serde_json::{Value, json};
use stoa_catalog::{
    Catalog, ColumnChoice, ExpansionOptions, ExpansionRequest, SchemaContent, SchemaId, SchemaKey,
    TableName,
};
use stoa_decode::{Decoder, Expander, Incoming};
use stoa_schemas::SchemaFormat;

use crate::bench::VIEW;
use crate::clock::SimulatedClock;

const AVRO: &str = r#"{"type": "record", "name": "R", "fields": [
    {"name": "long", "type": "long"}, {"name": "either", "type": ["null", "string", "int"]},
    {"name": "list", "type": {"type": "array", "items": ["null", "R"]}},
    {"name": "map", "type": {"type": "map", "values": "bytes"}},
    {"name": "kind", "type": {"type": "enum", "name": "E", "symbols": ["A", "B", "C"]}},
    {"name": "flag", "type": "boolean"}, {"name": "fixed", "type": {"type": "fixed", "name": "F", "size": 2}},
    {"name": "float", "type": "float"}, {"name": "double", "type": "double"}]}"#;
const PROTOBUF: &str = r#"syntax = "proto3";
    message M {
        int32 a = 1; sint64 b = 2; string c = 3; M d = 4; repeated sint32 e = 5; map<int32, M> f = 6;
        oneof choice { uint64 g = 7; M h = 8; bytes i = 9; }
        optional bool j = 10; E k = 11; repeated M l = 12; fixed32 m = 13; double n = 14; repeated float o = 15;
        enum E { A = 0; B = 1; }
    }"#;

/// The topic `t` is expanded by the schema, which has the ID 1.
fn catalog_with(format: SchemaFormat, text: &str) -> Catalog {
    let (clock, mut content) = (SimulatedClock::default(), SchemaContent::default());
    let mut catalog = Catalog::new(1, &clock);
    catalog.create_topic(VIEW, "t", Some(1), &Default::default(), &clock).unwrap();
    (content.format, content.text) = (format, text.into());
    let candidate =
        catalog.view(VIEW).unwrap().registry().candidate("t-value", content, false).unwrap();
    catalog.register_schema(VIEW, candidate).unwrap();
    let into = TableName::new("s", "t");
    let request = ExpansionRequest {
        into,
        columns: Vec::new(),
        delimiter: None,
        copy_source: false,
        backfill: false,
    };
    catalog
        .create_expansion_with(
            VIEW,
            "t",
            &request,
            (&ColumnChoice::Registry, &ExpansionOptions::default()),
            &clock,
        )
        .unwrap();
    catalog
}

/// Also requires one row, which has an error and the bytes exactly if the event cannot be decoded.
fn ours(catalog: &Catalog, prefix: &[u8], payload: &[u8]) -> Result<Value, String> {
    let (view, event) = (catalog.view(VIEW).unwrap(), [prefix, payload].concat());
    let json = Decoder::new(Arc::new(view.registry().clone())).to_json(&event, None);
    let (rule, target) = catalog.expansion(VIEW, "t").unwrap();
    let mut expander = Expander::new(catalog, view.topic("t").unwrap(), (rule, target));
    assert_eq!(expander.push(&Incoming::new(&event)), 1);
    let row = expander.finish().remove(0);
    assert_eq!(row["_error"].is_valid(0), json.is_err(), "{:?} for {json:?}", row["_error"]);
    assert_eq!(
        row["_value"].as_binary::<i32>().iter().next(),
        Some(json.is_err().then_some(&event[..]))
    );
    // `serde_json` reads nothing that is nested more than 128 deep, and Stoa allows 100.
    json.map(|json| serde_json::from_str(&json.unwrap()).unwrap())
}

/// Stoa's own limits are lower than the crates'.
fn is_over_a_limit(outcome: &Result<Value, String>) -> bool {
    outcome
        .as_ref()
        .is_err_and(|cause| cause.contains("100 deep") || cause.contains("more values than bytes"))
}

/// As it reads when it has been written as JSON.
fn float(number: impl Into<f64> + Copy + std::fmt::Debug) -> Value {
    match number.into() {
        wide if wide.is_finite() => serde_json::from_str(&format!("{number:?}")).unwrap(),
        wide => wide.to_string().replace("inf", "Infinity").into(),
    }
}

fn of_avro(value: &Avro) -> Value {
    match value {
        Avro::Null => Value::Null,
        Avro::Boolean(truth) => json!(truth),
        Avro::Int(number) => json!(number),
        Avro::Long(number) => json!(number),
        Avro::Float(number) => float(*number),
        Avro::Double(number) => float(*number),
        Avro::Bytes(bytes) | Avro::Fixed(_, bytes) => BASE64_STANDARD.encode(bytes).into(),
        Avro::String(text) | Avro::Enum(_, text) => json!(text),
        Avro::Union(_, inner) => of_avro(inner),
        Avro::Array(items) => items.iter().map(of_avro).collect(),
        Avro::Map(entries) => entries.iter().map(|(key, value)| (key, of_avro(value))).collect(),
        Avro::Record(fields) => fields.iter().map(|(name, value)| (name, of_avro(value))).collect(),
        other => unreachable!("the schema has no {other:?}"),
    }
}

pub fn avro(input: &[u8]) {
    static CATALOG: LazyLock<Catalog> = LazyLock::new(|| catalog_with(SchemaFormat::Avro, AVRO));
    static SCHEMA: LazyLock<apache_avro::Schema> =
        LazyLock::new(|| apache_avro::Schema::parse_str(AVRO).unwrap());
    const PREFIX: &[u8] = &[0, 0, 0, 0, 1];
    // The crate recurses without a limit, and believes any length.
    let input = &input[..input.len().min(400)];
    apache_avro::util::max_allocation_bytes(1 << 16);
    let theirs = |mut bytes: &[u8]| {
        GenericDatumReader::builder(&SCHEMA).build().unwrap().read_value(&mut bytes)
    };
    if let Ok(read) = ours(&CATALOG, PREFIX, input) {
        assert_eq!(read, of_avro(&theirs(input).unwrap()));
    }
    // Zeros are a valid value of every type, so most inputs become one by going on with them.
    if let Ok(value) = theirs(&[input, &[0; 2000]].concat())
        && let Ok(written) =
            GenericDatumWriter::builder(&SCHEMA).build().unwrap().write_value_to_vec(value.clone())
    {
        let read = ours(&CATALOG, PREFIX, &written);
        assert!(is_over_a_limit(&read) || read == Ok(of_avro(&value)), "{read:?} is not {value:?}");
    }
}

fn of_protobuf(value: &Protobuf, kind: &Kind) -> Value {
    match (value, kind) {
        (Protobuf::Bool(truth), _) => json!(truth),
        (Protobuf::I32(number), _) => json!(number),
        (Protobuf::I64(number), _) => json!(number),
        (Protobuf::U32(number), _) => json!(number),
        (Protobuf::U64(number), _) => json!(number),
        (Protobuf::F32(number), _) => float(*number),
        (Protobuf::F64(number), _) => float(*number),
        (Protobuf::String(text), _) => json!(text),
        (Protobuf::Bytes(bytes), _) => BASE64_STANDARD.encode(bytes).into(),
        (Protobuf::EnumNumber(number), Kind::Enum(all)) => {
            all.get_value(*number).map_or(json!(number), |one| one.name().into())
        }
        (Protobuf::Message(message), _) => of_message(message),
        (Protobuf::List(items), _) => items.iter().map(|item| of_protobuf(item, kind)).collect(),
        (Protobuf::Map(entries), _) => entries
            .iter()
            .map(|(key, value)| {
                (MapKey::as_i32(key).unwrap().to_string(), of_protobuf(value, kind))
            })
            .collect(),
        (other, _) => unreachable!("the schema has no {other:?}"),
    }
}

fn of_message(message: &DynamicMessage) -> Value {
    let descriptor = message.descriptor();
    let fields = descriptor.fields().map(|field| {
        let is_unset = field.supports_presence() && !message.has_field(&field);
        (
            field.name().to_owned(),
            if is_unset {
                Value::Null
            } else {
                of_protobuf(&message.get_field(&field), &field.kind())
            },
        )
    });
    fields.collect()
}

pub fn protobuf(input: &[u8]) {
    static CATALOG: LazyLock<Catalog> =
        LazyLock::new(|| catalog_with(SchemaFormat::Protobuf, PROTOBUF));
    static MESSAGE: LazyLock<MessageDescriptor> = LazyLock::new(|| {
        let registry = CATALOG.view(VIEW).unwrap().registry();
        let serialized = registry
            .serialized(registry.schema(SchemaKey::Id(SchemaId(1))).unwrap())
            .unwrap()
            .unwrap();
        let (file, mut pool) = (BASE64_STANDARD.decode(serialized).unwrap(), DescriptorPool::new());
        pool.add_file_descriptor_proto(FileDescriptorProto::decode(&file[..]).unwrap()).unwrap();
        pool.get_message_by_name("M").unwrap()
    });
    const PREFIX: &[u8] = &[0, 0, 0, 0, 1, 0];
    let Ok(message) = DynamicMessage::decode(MESSAGE.clone(), input) else {
        // Stoa does not look into a value that a later one replaces, so it may read this.
        return drop(ours(&CATALOG, PREFIX, input));
    };
    let expected = of_message(&message);
    if let Ok(read) = ours(&CATALOG, PREFIX, input) {
        assert_eq!(read, expected);
    }
    // The crate writes no field that equals its default, and takes -0.0 for one.
    let written = message.encode_to_vec();
    let (read, expected) = (
        ours(&CATALOG, PREFIX, &written),
        of_message(&DynamicMessage::decode(MESSAGE.clone(), &written[..]).unwrap()),
    );
    assert!(is_over_a_limit(&read) || read == Ok(expected), "{read:?} is not {message:?}");
}
