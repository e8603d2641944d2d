//! Avro files whose bytes depend on nothing but their records, so that one can be made again for each read.

use std::collections::BTreeMap;

use apache_avro::types::Value;
use apache_avro::writer::datum::GenericDatumWriter;
use apache_avro::{Codec, Schema, Writer};
use bytes::Bytes;
use serde_json::json;

use crate::error::Result;

const MAGIC: &[u8; 4] = b"Obj\x01";
/// It parts the blocks of a file. Iceberg's readers go by the blocks' lengths, and never search for it.
const MARKER: [u8; 16] = *b"stoa\xfficeberg\xff\x00\x01\x02";

/// A schema, with the text that has Iceberg's field IDs.
pub(crate) struct Layout(Schema, String);

pub(crate) fn field(id: i32, name: &str, kind: impl Into<serde_json::Value>) -> serde_json::Value {
    json!({ "name": name, "field-id": id, "type": kind.into() })
}

pub(crate) fn optional(
    id: i32,
    name: &str,
    kind: impl Into<serde_json::Value>,
) -> serde_json::Value {
    json!({ "name": name, "field-id": id, "type": ["null", kind.into()], "default": null })
}

pub(crate) fn record(name: &str, fields: &[serde_json::Value]) -> serde_json::Value {
    json!({ "type": "record", "name": name, "fields": fields })
}

/// The value of a record. Its fields are in the order of its schema.
pub(crate) fn values<const N: usize>(fields: [(&str, Value); N]) -> Value {
    Value::Record(fields.into_iter().map(|(name, value)| (name.to_owned(), value)).collect())
}

/// The value of an [`optional`] field.
pub(crate) fn maybe(value: Option<Value>) -> Value {
    Value::Union(value.is_some().into(), value.unwrap_or(Value::Null).into())
}

impl Layout {
    pub(crate) fn new(schema: &serde_json::Value) -> Layout {
        Layout(
            Schema::parse(schema.clone()).expect("it is one of this crate's own"),
            schema.to_string(),
        )
    }

    /// The library's own header has its entries in a different order each time.
    fn header(&self, properties: &[(&str, &str)]) -> Result<Vec<u8>> {
        let all = [("avro.schema", &*self.1), ("avro.codec", "deflate")].into_iter();
        let all = BTreeMap::from_iter(all.chain(properties.iter().copied()));
        let (mut header, schema) = (MAGIC.to_vec(), Schema::map(Schema::String).build());
        GenericDatumWriter::builder(&schema).build()?.write_ser(&mut header, &all)?;
        header.extend(MARKER);
        Ok(header)
    }

    pub(crate) fn file(
        &self,
        properties: &[(&str, &str)],
        records: impl IntoIterator<Item = Result<Value>>,
    ) -> Result<Bytes> {
        let codec = Codec::Deflate(Default::default());
        let mut writer =
            Writer::append_to_with_codec(&self.0, self.header(properties)?, codec, MARKER)?;
        for record in records {
            writer.unvalidated_append_value(record?)?;
        }
        Ok(writer.into_inner()?.into_boxed_slice().into())
    }
}
