//! Turns a topic's events into the rows of its expansion.

use std::borrow::Cow;
use std::ops::ControlFlow::{Break, Continue};

use arrow::array::RecordBatch;
use stoa_catalog::{Catalog, EventPart, Expansion, ExpansionOptions, NewFields, Table};
use stoa_format::{Records, TableId};
use stoa_schemas::{Encoding, NodeId, Shape};

use crate::block::Block;
use crate::decoder::Effort;
use crate::event::Incoming;
use crate::framing::{Framed, KEY_SCHEMA_HEADER, VALUE_SCHEMA_HEADER};
use crate::parts::{Datum, Part, Splitter};
use crate::sample::Fields;
use crate::sides::SideReader;
use crate::tape::{MAX_STEPS, Token};

/// The rows of one event take at most this, and four times its own size.
const MAX_EXPLODED_BYTES: usize = 32 << 20;
/// The work of a byte of an envelope, whose schema may have to be parsed, in about nanoseconds.
const ENVELOPE_WORK: usize = 40;

#[derive(Debug)]
pub struct Expander {
    /// The topic and its target.
    tables: (TableId, TableId),
    options: ExpansionOptions,
    has_schemas: bool,
    values: Splitter,
    sides: SideReader,
    block: Block,
    /// The blocks that filled up in the middle of an event.
    full: Vec<RecordBatch>,
    full_bytes: usize,
    /// Those of the events that had more than the table has columns for.
    new_fields: Option<Fields>,
    first_error: Option<String>,
}

/// Whether a table that follows a Protobuf schema has met another of its messages than the main one.
fn is_other_message(options: &ExpansionOptions, shape: &Shape, root: NodeId) -> bool {
    options.follows_registry
        && options.message.is_none()
        && shape.encoding == Encoding::Protobuf
        && root != shape.root
}

impl Expander {
    /// `rule` is one of the expansions of `topic`, and all are of `catalog`.
    pub fn new(catalog: &Catalog, topic: &Table, (rule, target): (&Expansion, &Table)) -> Expander {
        let (registry, filling) =
            (catalog.view(topic.view).expect("it has the topic").registry(), target.filling());
        let (name, options) = (&topic.name.table, &filling.options);
        let keys = Splitter::of_keys(registry, &format!("{name}-key"), options);
        Expander {
            tables: (topic.id, target.id),
            options: options.clone(),
            has_schemas: registry.has_schemas(),
            values: Splitter::of_values(registry, name, options, filling.unframed_schema),
            sides: SideReader::new(keys),
            block: Block::new(rule, target),
            full: Vec::new(),
            full_bytes: 0,
            new_fields: None,
            first_error: None,
        }
    }

    /// Whether each event gives at most one row, is never refused, and adds no column.
    pub fn is_simple(options: &ExpansionOptions) -> bool {
        !(options.is_strict || options.evolves || options.explodes)
    }

    /// The most work that these `rows` events can be, in about nanoseconds. Their rows take no more bytes
    /// than that. `None` if that cannot be told at once, or if one of them may add a column.
    pub fn most_work(&mut self, rows: usize, records: Records<'_>) -> Option<usize> {
        let (bytes, mut steps) = (records.size_bytes(), 0usize);
        let reads_keys = self.block.sides.iter().any(|side| side.part == EventPart::Key);
        let origin = Incoming::new(&[]).origin;
        let looked_at =
            records.map_while(Result::ok).take(if self.has_schemas { usize::MAX } else { 0 });
        for event in looked_at.filter_map(|record| Incoming::of_record(origin, &record)) {
            let value = (&mut self.values, event.value, VALUE_SCHEMA_HEADER);
            let key = event
                .key
                .filter(|_| reads_keys)
                .map(|key| (&mut self.sides.keys, key, KEY_SCHEMA_HEADER));
            for (splitter, bytes, header) in [value].into_iter().chain(key) {
                match splitter.decoder.effort(bytes, event.header(header).flatten()) {
                    Effort::Json => {}
                    Effort::Unknown => return None,
                    Effort::Decoding(shape, root, _)
                        if is_other_message(&self.options, shape, root) =>
                    {
                        return None;
                    }
                    Effort::Decoding(shape, _, reader) => {
                        let reader = reader.filter(|reader| !std::ptr::eq(*reader, shape));
                        let each = [shape]
                            .into_iter()
                            .chain(reader)
                            .map(|shape| shape.most_steps(1, bytes.len()));
                        steps = each.fold(steps, usize::saturating_add);
                    }
                }
            }
        }
        let unwrapping = usize::from(self.options.unwraps_connect) * ENVELOPE_WORK * bytes;
        Some(self.block.most_work(rows, bytes, steps).saturating_add(unwrapping))
    }

    /// The most memory that expanding this event takes, besides the rows that it has when it is done.
    pub fn working_bytes(&self, event: &Incoming<'_>) -> usize {
        let is_taped = self.options.is_unframed
            || self.options.unwraps_connect
            || self.has_schemas
                && Framed::of(event.value, event.header(VALUE_SCHEMA_HEADER).flatten()).is_some();
        // A value is held in the parser, in a column, in `_value` and in the block. A byte can be a token.
        6 * event.value.len()
            + usize::from(is_taped) * size_of::<Token>() * event.value.len().min(MAX_STEPS)
    }

    /// Returns how many rows it added.
    #[inline]
    pub fn push(&mut self, event: &Incoming<'_>) -> u32 {
        let Expander {
            options,
            values,
            sides,
            block,
            full,
            full_bytes,
            new_fields,
            first_error,
            ..
        } = self;
        let headers = Vec::from_iter(block.sides.iter().map(|side| side.header_in(event)));
        let (mut count, most_bytes) =
            (0, *full_bytes + block.size_bytes() + MAX_EXPLODED_BYTES + 4 * event.value.len());
        let _ = values.split(event.value, event.header(VALUE_SCHEMA_HEADER).flatten(), &mut |mut part| {
            if count > 0 && block.is_full() {
                *full_bytes += block.size_bytes();
                full.push(block.finish());
            }
            let is_too_much = *full_bytes > most_bytes;
            if is_too_much {
                let cause = "its rows take more than 32 MiB and four times its size, so those from here on are left out";
                part = Part { datum: Datum::Bad(cause), is_element: false };
            }
            block.push_value(part.datum);
            let is_open = |datum: Datum<'_>| match datum {
                Datum::Taped(value) if let Some(writer) = value.decoded.writer => {
                    options.evolves || is_other_message(options, writer.shape, writer.root)
                }
                _ => options.evolves,
            };
            if !block.report.excess.is_empty() && is_open(part.datum) {
                new_fields.get_or_insert_default().add(part.datum, options.explodes);
            }
            for (side, header) in block.sides.iter_mut().zip(&headers) {
                sides.push(side, event, *header, &mut block.report);
            }
            let (held_bytes, source) = source_of(event, part);
            if block.end_row(event.origin, count, held_bytes, source) && options.is_strict && first_error.is_none() {
                *first_error = Some(block.report.last_error().to_owned());
            }
            count += 1;
            if is_too_much { Break(()) } else { Continue(()) }
        });
        count as u32
    }

    /// If it is strict: the `_error` of the first row that had one since this was last called.
    pub fn take_error(&mut self) -> Option<String> {
        self.first_error.take()
    }

    /// If it evolves: the fields of the events that had more than the table since this was last called.
    pub fn take_new_fields(&mut self) -> Option<NewFields> {
        let (topic, target) = self.tables;
        self.new_fields.take().map(|fields| NewFields { topic, target, fields: fields.certain() })
    }

    /// Roughly what the rows so far take. A column in which all of them are null takes nothing.
    #[inline]
    pub fn size_bytes(&self) -> usize {
        self.full_bytes + self.block.size_bytes()
    }

    /// Whether the rows so far should be taken before another event is added.
    #[inline]
    pub fn is_full(&self) -> bool {
        !self.full.is_empty() || self.block.is_full()
    }

    /// Takes the rows so far, in blocks. A declared column that no row of a block has is left out of it.
    /// There are several only if an event gave several rows.
    pub fn finish(&mut self) -> Vec<RecordBatch> {
        let mut blocks = std::mem::take(&mut self.full);
        blocks.extend((self.block.size_bytes() > 0).then(|| self.block.finish()));
        self.full_bytes = 0;
        self.values.shrink();
        self.sides.keys.shrink();
        blocks
    }
}

/// How many bytes a part's row may hold, and those that stand for it in `_value`.
#[inline]
fn source_of<'a>(event: &Incoming<'a>, part: Part<'a>) -> (usize, Cow<'a, [u8]>) {
    match part.datum {
        Datum::Json(json) if part.is_element => (json.len(), json.into()),
        Datum::Taped(value) if part.is_element => {
            let json = value.to_json();
            (json.len(), json.into())
        }
        Datum::Taped(value) => {
            (event.value.len() + value.decoded.tape.made.len(), event.value.into())
        }
        _ => (event.value.len(), event.value.into()),
    }
}
