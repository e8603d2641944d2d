//! Finds an event's schema, and reads the event by it.

use std::fmt;
use std::sync::Arc;

use foldhash::fast::RandomState;
use indexmap::IndexMap;
use stoa_catalog::{Registry, SchemaId, SchemaKey};
use stoa_schemas::{Encoding, Node, NodeId, Primitive, Scalar, Shape};

use crate::framing::Framed;
use crate::input::Scanned;
use crate::tape::{Decoded, MAX_STEPS, Span, Tape, Writer};
use crate::{avro, json, protobuf};

/// A decoder forgets the schemas that it has met once they take more.
const KNOWN_BYTES: usize = 16 << 20;

/// Where a decoder finds schemas.
pub trait Schemas: Send + Sync {
    /// It may block.
    fn shape(&self, key: SchemaKey) -> Option<Arc<Shape>>;

    /// Whether [`Schemas::shape`] would return at once.
    fn is_ready(&self, _: SchemaKey) -> bool {
        false
    }
}

impl Schemas for Registry {
    fn shape(&self, key: SchemaKey) -> Option<Arc<Shape>> {
        self.schema(key).and_then(|schema| Registry::shape(self, schema)).ok()
    }

    fn is_ready(&self, key: SchemaKey) -> bool {
        self.schema(key).ok().is_none_or(|schema| schema.ready_shape().is_some())
    }
}

pub(crate) enum Content<'a> {
    /// It may not be valid. With the schema that it names, if the registry has none such.
    Json(&'a [u8], Option<SchemaKey>),
    Decoded(Decoded<'a>),
}

/// Reads Avro, Protobuf and JSON.
pub struct Decoder {
    schemas: Arc<dyn Schemas>,
    /// Each with its serial number, or `None` if there is no such schema.
    known: IndexMap<SchemaKey, Option<(Arc<Shape>, u64)>, RandomState>,
    /// Which of those the last event had.
    last: usize,
    known_bytes: usize,
    serial: u64,
    /// The subject's latest version.
    pub(crate) reader: Option<SchemaId>,
    reader_shape: Option<Arc<Shape>>,
    /// For events that name no schema: theirs, and its message.
    unframed: Option<(SchemaId, Option<String>)>,
    unframed_root: Option<Result<NodeId, String>>,
    tape: Tape,
    entries: Vec<protobuf::Entry>,
}

/// What reading an event would take.
pub(crate) enum Effort<'a> {
    Json,
    /// Its schema, its message or record, and the subject's latest version.
    Decoding(&'a Shape, NodeId, Option<&'a Shape>),
    /// A schema must be parsed first.
    Unknown,
}

impl fmt::Debug for Decoder {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Decoder({} schemas)", self.known.len())
    }
}

impl Decoder {
    pub fn new(schemas: Arc<dyn Schemas>) -> Decoder {
        Decoder {
            schemas,
            known: IndexMap::default(),
            last: 0,
            known_bytes: 0,
            serial: 0,
            reader: None,
            reader_shape: None,
            unframed: None,
            unframed_root: None,
            tape: Tape::default(),
            entries: Vec::new(),
        }
    }

    /// Says what the events are that name no schema. A `message` is one of a Protobuf schema's.
    pub fn set_unframed(&mut self, schema: SchemaId, message: Option<&str>) {
        (self.unframed, self.unframed_root) = (Some((schema, message.map(str::to_owned))), None);
    }

    /// A key or a value as JSON. `header` is the one that may name its schema. `None` if it has no
    /// schema that is known.
    pub fn to_json(
        &mut self,
        bytes: &[u8],
        header: Option<&[u8]>,
    ) -> Result<Option<String>, String> {
        let json = match self.read(bytes, header)? {
            Content::Decoded(decoded) => decoded.root().to_json(),
            Content::Json(json, None) if Framed::of(bytes, header).is_some() => json.to_vec(),
            Content::Json(..) => return Ok(None),
        };
        String::from_utf8(json).map(Some).map_err(|_| "it is not UTF-8".into())
    }

    /// For when no event is being read.
    pub(crate) fn shrink(&mut self) {
        self.tape.shrink();
        self.entries.clear();
        self.entries.shrink_to(1 << 10);
    }

    /// Where it is among the known ones.
    #[inline(always)]
    fn position(&mut self, key: SchemaKey) -> Option<usize> {
        if self.known.get_index(self.last).is_none_or(|(last, _)| *last != key) {
            self.last = self.known.get_index_of(&key)?;
        }
        Some(self.last)
    }

    /// Returns the same.
    #[cold]
    fn learn(&mut self, key: SchemaKey) -> usize {
        if self.known_bytes > KNOWN_BYTES {
            (self.known, self.known_bytes) = Default::default();
        }
        let shape = self.schemas.shape(key);
        if shape.is_some() && self.reader_shape.is_none() {
            self.reader_shape = self.reader.and_then(|id| self.schemas.shape(SchemaKey::Id(id)));
        }
        // Keys that name nothing count for much, so that noise cannot keep a lot of memory.
        self.known_bytes +=
            shape.as_ref().map_or(KNOWN_BYTES >> 8, |shape| 1024 + shape.size_bytes());
        self.serial += 1;
        self.known.insert_full(key, shape.map(|shape| (shape, self.serial))).0
    }

    fn is_ready(&self, key: SchemaKey) -> bool {
        [key]
            .into_iter()
            .chain(self.reader.map(SchemaKey::Id))
            .all(|key| self.schemas.is_ready(key))
    }

    /// It never blocks.
    #[inline(always)]
    pub(crate) fn effort(&mut self, bytes: &[u8], header: Option<&[u8]>) -> Effort<'_> {
        let framed = Framed::of(bytes, header);
        let unframed = self.unframed.as_ref().map(|(id, _)| SchemaKey::Id(*id));
        if framed.is_some() && unframed.is_some() {
            return Effort::Unknown;
        }
        let Some(key) = framed.map(|framed| framed.key).or(unframed) else { return Effort::Json };
        let at = match self.position(key) {
            Some(at) => at,
            None if self.is_ready(key) => self.learn(key),
            None => return Effort::Unknown,
        };
        match &self.known[at] {
            Some((shape, _)) if shape.encoding != Encoding::Json => {
                let framed = framed.filter(|_| shape.encoding == Encoding::Protobuf);
                let message = framed.and_then(|framed| framed.message(shape).ok());
                Effort::Decoding(
                    shape,
                    message.map_or(shape.root, |(id, _)| id),
                    self.reader_shape.as_deref(),
                )
            }
            _ => Effort::Json,
        }
    }

    #[inline(always)]
    pub(crate) fn read<'a>(
        &'a mut self,
        bytes: &'a [u8],
        header: Option<&'a [u8]>,
    ) -> Result<Content<'a>, String> {
        match Framed::of(bytes, header) {
            Some(framed)
                if self.unframed.is_none()
                    || header.is_some()
                    || self.is_prefixed(bytes, framed) =>
            {
                self.read_framed(framed)
            }
            None if self.unframed.is_none() => Ok(Content::Json(json::trimmed(bytes), None)),
            _ => self.read_unframed(bytes),
        }
    }

    /// Unframed Avro can begin as a prefix does. Then it is only by chance that the rest fits.
    fn is_prefixed(&mut self, bytes: &[u8], framed: Framed<'_>) -> bool {
        self.read_unframed(bytes).is_err() && self.schemas.shape(framed.key).is_some()
    }

    fn read_unframed<'a>(&'a mut self, bytes: &'a [u8]) -> Result<Content<'a>, String> {
        let key = SchemaKey::Id(self.unframed.as_ref().expect("the caller has looked").0);
        let at = self.position(key).unwrap_or_else(|| self.learn(key));
        let Some((shape, serial)) = &self.known[at] else {
            return Err(format!("the registry no longer has schema {key}"));
        };
        if shape.encoding == Encoding::Json {
            return Ok(Content::Json(json::document(bytes), None));
        }
        let message = self.unframed.as_ref().and_then(|(_, message)| message.as_deref());
        let root =
            self.unframed_root.get_or_insert_with(|| shape.message_named(message)).clone()?;
        let writer = Writer { shape, root, serial: *serial, reader: self.reader_shape.as_deref() };
        scan((&mut self.tape, &mut self.entries), writer, bytes)
            .map_err(|fault| unfit(shape, key, fault))
    }

    #[inline(always)]
    fn read_framed<'a>(&'a mut self, framed: Framed<'a>) -> Result<Content<'a>, String> {
        let at = self.position(framed.key).unwrap_or_else(|| self.learn(framed.key));
        let Some((shape, serial)) = &self.known[at] else {
            return Ok(Content::Json(json::trimmed(framed.payload()), Some(framed.key)));
        };
        let writer = Writer {
            shape,
            root: shape.root,
            serial: *serial,
            reader: self.reader_shape.as_deref(),
        };
        let (room, payload) = ((&mut self.tape, &mut self.entries), framed.payload());
        let scanned = match (shape.encoding, shape.node(shape.root)) {
            (Encoding::Json | Encoding::Connect, _) => {
                Ok(Content::Json(json::trimmed(payload), None))
            }
            (Encoding::Protobuf, _) => framed
                .message(shape)
                .and_then(|(root, bytes)| scan(room, Writer { root, ..writer }, bytes)),
            // Confluent's serializers give these no length.
            (Encoding::Avro, Node::Scalar(Scalar { primitive: Primitive::Bytes, meaning, .. })) => {
                room.0.begin(64);
                let pushed = room.0.push_bytes(Span::of(0..payload.len()), payload, meaning);
                pushed.map(|()| {
                    Content::Decoded(Decoded { tape: room.0, event: payload, writer: Some(writer) })
                })
            }
            (Encoding::Avro, _) => scan(room, writer, payload),
        };
        scanned.map_err(|fault| unfit(shape, framed.key, fault))
    }
}

#[cold]
fn unfit(shape: &Shape, key: SchemaKey, fault: impl fmt::Display) -> String {
    format!("it does not fit the {:?} schema {key}: {fault}", shape.encoding)
}

#[inline(always)]
fn scan<'a>(
    (tape, entries): (&'a mut Tape, &mut Vec<protobuf::Entry>),
    writer: Writer<'a>,
    event: &'a [u8],
) -> Scanned<Content<'a>> {
    tape.begin(writer.shape.most_steps(1, event.len()).min(MAX_STEPS));
    match writer.shape.encoding {
        Encoding::Protobuf => protobuf::scan(tape, entries, (writer.shape, writer.root), event)?,
        _ => avro::scan(tape, writer.shape, event)?,
    }
    Ok(Content::Decoded(Decoded { tape, event, writer: Some(writer) }))
}
