//! Turns a topic's events into the rows of its expansion.

use std::borrow::Cow;
use std::ops::ControlFlow::{self, Break, Continue};

use arrow::array::RecordBatch;
use stoa_catalog::{Catalog, EventPart, Expansion, ExpansionOptions, NewFields, Table};
use stoa_format::versions::RowKind;
use stoa_format::{Offset, Records, TableId};
use stoa_schemas::{Encoding, NodeId, Shape};

use crate::block::Block;
use crate::decoder::Effort;
use crate::event::{Incoming, Origin};
use crate::framing::{Framed, KEY_SCHEMA_HEADER, VALUE_SCHEMA_HEADER};
use crate::keyed::Keyed;
use crate::parts::{Datum, Part, Splitter};
use crate::sample::Fields;
use crate::sides::SideReader;
use crate::tape::{MAX_STEPS, Token};
use crate::versions::Version;

/// The rows of one event take at most this, and four times its own size.
const MAX_EXPLODED_BYTES: usize = 32 << 20;
const TOO_MANY_ROWS: &str =
    "its rows take more than 32 MiB and four times its size, so those from here on are left out";
/// The work of a byte of an envelope, whose schema may have to be parsed, in about nanoseconds.
const ENVELOPE_WORK: usize = 40;

#[derive(Debug)]
pub struct Expander {
    /// The topic and its target.
    tables: (TableId, TableId),
    has_schemas: bool,
    values: Splitter,
    rows: Rows,
}

/// The rows so far, and what has been noticed on the way.
#[derive(Debug)]
struct Rows {
    options: ExpansionOptions,
    sides: SideReader,
    block: Block,
    keyed: Option<Box<Keyed>>,
    /// The blocks that filled up in the middle of an event.
    full: Vec<RecordBatch>,
    full_bytes: usize,
    /// Those of the events that had more than the table has columns for.
    new_fields: Option<Fields>,
    first_error: Option<String>,
}

/// An event that is being expanded.
struct Progress<'a> {
    event: &'a Incoming<'a>,
    /// What each of the block's sides found among its headers.
    headers: Vec<Option<Option<&'a [u8]>>>,
    rows: i32,
    /// What the full blocks may come to.
    most_bytes: usize,
}

/// Whether a table that follows a Protobuf schema has met another of its messages than the main one.
fn is_other_message(options: &ExpansionOptions, shape: &Shape, root: NodeId) -> bool {
    options.follows_registry
        && options.message.is_none()
        && shape.encoding == Encoding::Protobuf
        && root != shape.root
}

/// What decoding a key or a value can take. `None` if that cannot be told at once, or if it may add a column.
#[inline(always)]
fn most_steps(
    splitter: &mut Splitter,
    options: &ExpansionOptions,
    bytes: &[u8],
    header: Option<&[u8]>,
) -> Option<usize> {
    match splitter.decoder.effort(bytes, header) {
        Effort::Json => Some(0),
        Effort::Unknown => None,
        Effort::Decoding(shape, root, _) if is_other_message(options, shape, root) => None,
        Effort::Decoding(shape, _, reader) => {
            let reader = reader.filter(|reader| !std::ptr::eq(*reader, shape));
            let defaults = reader.map_or(0, |reader| reader.most_steps(1, bytes.len()));
            Some(shape.most_steps(1, bytes.len()).saturating_add(defaults))
        }
    }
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
            has_schemas: registry.has_schemas(),
            values: Splitter::of_values(registry, name, options, filling.unframed_schema),
            rows: Rows {
                options: options.clone(),
                sides: SideReader::new(keys),
                block: Block::new(rule, target),
                keyed: Keyed::new(target).map(Box::new),
                full: Vec::new(),
                full_bytes: 0,
                new_fields: None,
                first_error: None,
            },
        }
    }

    /// Whether each event gives at most one row, is never refused, and adds no column.
    pub fn is_simple(options: &ExpansionOptions) -> bool {
        !(options.is_strict || options.evolves || options.explodes || options.is_debezium())
    }

    /// The most work that these `rows` events can be, in about nanoseconds. Their rows take no more bytes
    /// than that. `None` if that cannot be told at once, or if one of them may add a column.
    pub fn most_work(&mut self, rows: usize, records: Records<'_>) -> Option<usize> {
        let (Rows { options, sides, block, .. }, bytes) = (&mut self.rows, records.size_bytes());
        let reads_keys = block.sides.iter().any(|side| side.part == EventPart::Key);
        let (origin, mut steps) = (Incoming::new(&[]).origin, 0usize);
        for record in records {
            let (Ok(record), true) = (record, self.has_schemas) else { break };
            let event = Incoming::of_record(origin, &record);
            let header = event.header(VALUE_SCHEMA_HEADER).flatten();
            steps =
                steps.saturating_add(most_steps(&mut self.values, options, event.value, header)?);
            if let Some(key) = event.key.filter(|_| reads_keys) {
                let header = event.header(KEY_SCHEMA_HEADER).flatten();
                steps = steps.saturating_add(most_steps(&mut sides.keys, options, key, header)?);
            }
        }
        let unwrapping = usize::from(options.unwraps_connect) * ENVELOPE_WORK * bytes;
        Some(block.most_work(rows, bytes, steps).saturating_add(unwrapping))
    }

    /// The most memory that expanding this event takes, besides the rows that it has when it is done.
    pub fn working_bytes(&self, event: &Incoming<'_>) -> usize {
        let is_taped = self.rows.options.is_unframed
            || self.rows.options.unwraps_connect
            || self.has_schemas
                && Framed::of(event.value, event.header(VALUE_SCHEMA_HEADER).flatten()).is_some();
        // A value is held in the parser, in a column, in `_value` and in the block. A byte can be a token.
        6 * event.value.len()
            + usize::from(is_taped) * size_of::<Token>() * event.value.len().min(MAX_STEPS)
    }

    /// Returns how many rows it added.
    #[inline]
    pub fn push(&mut self, event: &Incoming<'_>) -> u32 {
        self.expand(event, false)
    }

    /// The same, but an event that cannot be decoded at all gives no row.
    pub fn push_if_decodable(&mut self, event: &Incoming<'_>) -> u32 {
        self.expand(event, true)
    }

    /// For an event whose row a keyed table no longer has. One that ends rows stays what it is, since an earlier
    /// event may have become readable. Any other adds no more than a tombstone at `offset`.
    pub fn push_superseded(&mut self, event: &Incoming<'_>, offset: Option<Offset>) {
        let (Some(keyed), mut kind) = (&mut self.rows.keyed, RowKind::Tombstone) else { return };
        if !event.is_tombstone {
            let header = event.header(VALUE_SCHEMA_HEADER).flatten();
            let _ = self.values.split(event.value, header, &mut |part| {
                kind = keyed.kind_of(part.datum);
                Continue(())
            });
        }
        let mut tombstone = *event;
        (tombstone.value, tombstone.is_tombstone) = (&[], true);
        // Without a key only a truncate ends anything, and any other would get its deleted error back.
        if kind == RowKind::Truncate || kind.is_ending() && event.key.is_some() {
            self.push(event);
        } else if let Some(offset) = offset.filter(|_| event.key.is_some()) {
            tombstone.origin.offset = offset;
            self.push(&tombstone);
        }
    }

    fn expand(&mut self, event: &Incoming<'_>, skips_undecodable: bool) -> u32 {
        match &mut self.rows.keyed {
            Some(keyed) => keyed.read_key(event, &mut self.rows.sides.keys),
            None if event.is_tombstone => return 0,
            None => {}
        }
        let mut progress = Progress {
            event,
            headers: Vec::new(),
            rows: 0,
            most_bytes: self.size_bytes() + MAX_EXPLODED_BYTES + 4 * event.value.len(),
        };
        self.rows.block.sides.iter().for_each(|side| progress.headers.push(side.header_in(event)));
        let header = event.header(VALUE_SCHEMA_HEADER).flatten();
        let mut push = |part: Part<'_>| match part.datum {
            Datum::Bad(_) if skips_undecodable && progress.rows == 0 => Break(()),
            _ => self.rows.push(part, &mut progress),
        };
        let is_skipped =
            !event.is_tombstone && self.values.split(event.value, header, &mut push).is_break();
        // A null in an envelope or in Avro is a tombstone too.
        if progress.rows == 0 && !is_skipped && self.rows.keyed.is_some() {
            self.rows.end_key(event, Version::of(RowKind::Tombstone));
            return 1;
        }
        progress.rows as u32
    }

    /// If it is strict: the `_error` of the first row that had one since this was last called.
    pub fn take_error(&mut self) -> Option<String> {
        self.rows.first_error.take()
    }

    /// If it evolves: the fields of the events that had more than the table since this was last called.
    pub fn take_new_fields(&mut self) -> Option<NewFields> {
        let (topic, target) = self.tables;
        self.rows.new_fields.take().map(|fields| NewFields {
            topic,
            target,
            fields: fields.certain(),
            are_of_source: self.rows.options.is_debezium(),
        })
    }

    /// Roughly what the rows so far take. A column in which all of them are null takes nothing.
    #[inline]
    pub fn size_bytes(&self) -> usize {
        self.rows.full_bytes + self.rows.block.size_bytes()
    }

    /// Whether the rows so far should be taken before another event is added.
    #[inline]
    pub fn is_full(&self) -> bool {
        !self.rows.full.is_empty() || self.rows.block.is_full()
    }

    /// Takes the rows so far, in blocks. A declared column that no row of a block has is left out of it.
    /// There are several only if an event gave several rows.
    pub fn finish(&mut self) -> Vec<RecordBatch> {
        let mut blocks = std::mem::take(&mut self.rows.full);
        blocks.extend((self.rows.block.size_bytes() > 0).then(|| self.rows.block.finish()));
        if let Some(keyed) = &mut self.rows.keyed {
            blocks = Vec::from_iter(blocks.pop().map(|rows| keyed.columns.finish(rows)));
            keyed.shrink();
        }
        self.rows.full_bytes = 0;
        self.values.shrink();
        self.rows.sides.keys.shrink();
        blocks
    }
}

impl Rows {
    /// Adds the row of one part of an event, and says whether it may have another.
    fn push(&mut self, mut part: Part<'_>, progress: &mut Progress<'_>) -> ControlFlow<()> {
        let (block, event) = (&mut self.block, progress.event);
        if progress.rows > 0 && block.is_full() {
            self.full_bytes += block.size_bytes();
            self.full.push(block.finish());
        }
        let is_too_much = self.full_bytes > progress.most_bytes;
        if is_too_much {
            part = Part { datum: Datum::Bad(TOO_MANY_ROWS), is_element: false };
        }
        let change = self
            .keyed
            .as_mut()
            .and_then(|keyed| keyed.push_change(part.datum, block, &mut self.new_fields));
        match change {
            Some(version) if version.kind.is_ending() => {
                progress.rows += 1;
                self.end_key(event, version);
                return Continue(());
            }
            Some(_) => {}
            None => {
                block.push_value(part.datum);
                if !block.report.excess.is_empty() && adds_columns(&self.options, part.datum) {
                    self.new_fields.get_or_insert_default().add(part.datum, self.options.explodes);
                }
            }
        }
        for (side, header) in block.sides.iter_mut().zip(&progress.headers) {
            self.sides.push(side, event, *header, &mut block.report);
        }
        if let Some(keyed) = &mut self.keyed {
            keyed.end_row(
                event,
                &change.unwrap_or(Version::of(RowKind::Update)),
                &mut block.report,
            );
        }
        self.end_row(event.origin, progress.rows, source_of(event, part));
        progress.rows += 1;
        if is_too_much { Break(()) } else { Continue(()) }
    }

    /// Adds the row of an event that ends its key's row, or all rows.
    fn end_key(&mut self, event: &Incoming<'_>, version: Version) {
        self.block.push_nothing();
        self.keyed
            .iter_mut()
            .for_each(|keyed| keyed.end_row(event, &version, &mut self.block.report));
        self.end_row(event.origin, 0, (event.value.len(), event.value.into()));
    }

    #[inline(always)]
    fn end_row(
        &mut self,
        origin: Origin,
        index: i32,
        (held_bytes, source): (usize, Cow<'_, [u8]>),
    ) {
        let has_failed = self.block.end_row(origin, index, held_bytes, source);
        if has_failed && self.options.is_strict && self.first_error.is_none() {
            self.first_error = Some(self.block.report.last_error().to_owned());
        }
    }
}

/// Whether the table grows by the fields of this value that it lacks.
fn adds_columns(options: &ExpansionOptions, datum: Datum<'_>) -> bool {
    let writer = if let Datum::Taped(value) = datum { value.decoded.writer } else { None };
    options.evolves
        || writer.is_some_and(|writer| is_other_message(options, writer.shape, writer.root))
}

/// How many bytes a part's row may hold, and those that stand for it in `_value`.
#[inline(always)]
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
