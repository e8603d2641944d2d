//! How an event names its schema.
//!
//! ```text
//! 0, an ID of 4 bytes   ┐ then, for Protobuf, which message: ┐ before the value,
//! 1, a GUID of 16 bytes ┘ a count and that many indexes      ┘ or as a header
//! ```

use stoa_catalog::{SchemaId, SchemaKey};
use stoa_format::Record;
use stoa_schemas::{MAX_DEPTH, NodeId, Shape};

use crate::input::{Input, Scanned, malformed};

pub const VALUE_SCHEMA_HEADER: &str = "__value_schema_id";
pub const KEY_SCHEMA_HEADER: &str = "__key_schema_id";

#[derive(Clone, Copy)]
pub(crate) struct Framed<'a> {
    pub(crate) key: SchemaKey,
    /// What follows the key.
    rest: &'a [u8],
    /// Where that is a header, the value.
    apart: Option<&'a [u8]>,
}

#[inline(always)]
fn split_key(bytes: &[u8]) -> Option<(SchemaKey, &[u8])> {
    match bytes.split_first()? {
        (0, rest) => rest
            .split_first_chunk()
            .map(|(id, rest)| (SchemaKey::Id(SchemaId(i32::from_be_bytes(*id))), rest)),
        (1, rest) => rest.split_first_chunk().map(|(guid, rest)| (SchemaKey::Guid(*guid), rest)),
        _ => None,
    }
}

/// The schemas that a record seems to name, for its key and its value.
pub fn schema_keys<'a>(record: &Record<'a>) -> impl Iterator<Item = SchemaKey> + use<'a> {
    let is_for_schema = |name: &[u8]| {
        name == VALUE_SCHEMA_HEADER.as_bytes() || name == KEY_SCHEMA_HEADER.as_bytes()
    };
    let in_headers =
        record.headers.filter(move |(name, _)| is_for_schema(name)).map(|(_, value)| value);
    // Serializers put a GUID only in a header.
    let in_front = [record.key, record.value]
        .into_iter()
        .filter(|bytes| bytes.is_some_and(|bytes| bytes.starts_with(&[0])));
    in_front.chain(in_headers).filter_map(|bytes| Some(split_key(bytes?)?.0))
}

impl<'a> Framed<'a> {
    #[inline(always)]
    pub(crate) fn of(value: &'a [u8], header: Option<&'a [u8]>) -> Option<Framed<'a>> {
        match header.and_then(split_key) {
            Some((key, rest)) => Some(Framed { key, rest, apart: Some(value) }),
            None => split_key(value).map(|(key, rest)| Framed { key, rest, apart: None }),
        }
    }

    /// For any format but Protobuf.
    #[inline(always)]
    pub(crate) fn payload(self) -> &'a [u8] {
        self.apart.unwrap_or(self.rest)
    }

    /// For Protobuf: the message, and its bytes.
    #[inline(always)]
    pub(crate) fn message(self, shape: &Shape) -> Scanned<(NodeId, &'a [u8])> {
        let mut input = Input::new(self.rest, 0..self.rest.len());
        let count =
            if self.apart.is_some() && self.rest.is_empty() { 0 } else { input.zigzag()? as u64 };
        let message = match count {
            // This is short for the file's first message.
            0 => shape.first_message,
            _ if count > MAX_DEPTH as u64 => None,
            _ => {
                let mut indexes = [0; MAX_DEPTH];
                for index in &mut indexes[..count as usize] {
                    *index = input.zigzag()?.try_into().unwrap_or(u32::MAX);
                }
                shape.message_at(&indexes[..count as usize])
            }
        };
        match message {
            Some(message) => Ok((message, self.apart.unwrap_or(input.rest()))),
            None => malformed("its message indexes name none of the schema's messages"),
        }
    }
}
