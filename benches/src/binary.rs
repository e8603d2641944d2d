//! The events of [`crate::json`] as Avro and as Protobuf, framed as Confluent's serializers do it.

use serde_json::{Value, json};

use crate::json::JsonEvents;

/// Both have the ID 1, as the first schema of a new server does.
const PREFIX: [u8; 5] = [0, 0, 0, 0, 1];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    Avro,
    Protobuf,
}

/// The name and the SQL type of each field.
fn fields() -> impl Iterator<Item = (&'static str, &'static str)> {
    JsonEvents::COLUMNS.split(", ").filter_map(|column| column.split_once(' '))
}

fn put_varint(output: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        output.push(number as u8 | 0x80);
        number >>= 7;
    }
    output.push(number as u8);
}

impl Encoding {
    /// A file's name, and the schema that it holds.
    pub fn schema(self) -> (&'static str, String) {
        let avro = fields().map(|(name, kind)| match kind {
            "BIGINT" => json!({ "name": name, "type": "long" }),
            "TIMESTAMP" => json!({ "name": name, "type": { "type": "long", "logicalType": "timestamp-millis" } }),
            "DOUBLE" => json!({ "name": name, "type": "double" }),
            _ => json!({ "name": name, "type": "string" }),
        });
        let protobuf = fields().zip(1..).map(|((name, kind), number)| match kind {
            "BIGINT" => format!("int64 {name} = {number};"),
            "TIMESTAMP" => format!("google.protobuf.Timestamp {name} = {number};"),
            "DOUBLE" => format!("double {name} = {number};"),
            _ => format!("string {name} = {number};"),
        });
        let head = r#"syntax = "proto3"; import "google/protobuf/timestamp.proto";"#;
        match self {
            Encoding::Avro => (
                "event.avsc",
                json!({ "type": "record", "name": "Event", "fields": Value::from_iter(avro) })
                    .to_string(),
            ),
            Encoding::Protobuf => (
                "event.proto",
                format!("{head} message Event {{ {} }}", String::from_iter(protobuf)),
            ),
        }
    }

    /// `json` is one of [`JsonEvents`].
    pub fn encode(self, json: &[u8]) -> Vec<u8> {
        let event: Value = serde_json::from_slice(json).expect("it was written as JSON");
        let mut output = PREFIX.to_vec();
        // Avro's numbers are in zigzag, and none of these is negative. Protobuf's events name their message.
        let factor = if self == Encoding::Avro { 2 } else { 1 };
        output.extend((self == Encoding::Protobuf).then_some(0));
        for ((name, kind), number) in fields().zip(1u8..) {
            let (value, wire_type) = (
                &event[name],
                ["BIGINT", "DOUBLE"].iter().position(|own| *own == kind).unwrap_or(2),
            );
            output.extend((self == Encoding::Protobuf).then_some(number << 3 | wire_type as u8));
            match (kind, value.as_u64(), value.as_str()) {
                ("DOUBLE", ..) => output.extend(value.as_f64().unwrap_or_default().to_le_bytes()),
                ("TIMESTAMP", Some(time_ms), _) if self == Encoding::Protobuf => {
                    let mut message = Vec::new();
                    [8, time_ms / 1000, 16, time_ms % 1000 * 1_000_000]
                        .into_iter()
                        .for_each(|part| put_varint(&mut message, part));
                    output.push(message.len() as u8);
                    output.extend(message);
                }
                (_, Some(number), _) => put_varint(&mut output, factor * number),
                (_, None, text) => {
                    put_varint(&mut output, factor * text.map_or(0, str::len) as u64);
                    output.extend(text.unwrap_or_default().as_bytes());
                }
            }
        }
        output
    }
}
