//! Reads in one pass a message that has its fields in the schema's order, as serializers write them.
//!
//! Invariant: this gives the same tape as the way by entries, or else `None`. It names no fault.

use std::ops::Range;

use stoa_format::TimeUnit;
use stoa_schemas::{Field, MAX_DEPTH, Node, NodeId, Primitive, Record, Role, Scalar};

use crate::input::Input;
use crate::protobuf::wire::{Wire, read, unpack, wire_of};
use crate::protobuf::{Entry, Scanner};
use crate::tape::{MAX_STEPS, Token};

/// It is between a field's tag and its value, or else at the message's end.
struct Cursor<'a> {
    input: Input<'a>,
    tag: u64,
}

impl Cursor<'_> {
    /// No tag is so large.
    const END: u64 = u64::MAX;

    #[inline(always)]
    fn new(event: &[u8], message: Range<usize>) -> Option<Cursor<'_>> {
        let mut cursor = Cursor { input: Input::new(event, message), tag: Cursor::END };
        cursor.advance().map(|()| cursor)
    }

    #[inline(always)]
    fn advance(&mut self) -> Option<()> {
        self.tag = match self.input.rest() {
            [] => Cursor::END,
            _ => u32::try_from(self.input.varint().ok()?).ok()?.into(),
        };
        Some(())
    }

    #[inline(always)]
    fn is_at(&self, field: &Field) -> bool {
        self.tag >> 3 == u64::from(field.number)
    }

    #[inline(always)]
    fn has(&self, wire: Wire) -> bool {
        self.tag & 7 == wire as u64
    }

    /// Takes the value, if it is of that wire type, and the next tag.
    #[inline(always)]
    fn take(&mut self, wire: Wire) -> Option<u64> {
        let value = self.has(wire).then(|| read(&mut self.input, wire))?.ok()?;
        self.advance().map(|()| value)
    }

    /// Takes all of a `Timestamp`, which most events have.
    #[inline(always)]
    fn timestamp(mut self) -> Option<Token> {
        let seconds = if self.tag >> 3 == 1 { self.take(Wire::Varint)? } else { 0 };
        let nanos = if self.tag >> 3 == 2 { self.take(Wire::Varint)? } else { 0 };
        let is_whole = self.tag == Cursor::END && nanos < 1_000_000_000;
        is_whole.then_some(Token::Instant(seconds as i64, TimeUnit::Seconds, nanos as u32))
    }
}

impl Scanner<'_> {
    pub(super) fn message_in_order(
        &mut self,
        (id, record): (NodeId, &Record),
        bytes: Range<usize>,
        depth: usize,
    ) -> Option<()> {
        let mut cursor = Cursor::new(self.event, bytes)?;
        let (at, mut last_oneof) = (self.tape.open(depth).ok()?, None);
        self.tape.spend(record.name_steps).ok()?;
        for field in &record.fields {
            let is_set = cursor.is_at(field);
            // A second field of a `oneof` would clear the first.
            if is_set && field.oneof.is_some() {
                last_oneof = Some(field.oneof.filter(|oneof| Some(*oneof) > last_oneof)?);
            }
            match self.shape.node(field.node) {
                node @ Node::Scalar(scalar) if is_set => {
                    self.scalar_in_order((node, scalar), &mut cursor)?
                }
                Node::Record(inner)
                    if is_set && inner.role == Role::Timestamp && depth + 1 < MAX_DEPTH =>
                {
                    let bytes = unpack(cursor.take(Wire::Delimited)?);
                    self.tape.push(Cursor::new(self.event, bytes)?.timestamp()?).ok()?
                }
                Node::Record(inner)
                    if is_set && !matches!(inner.role, Role::Wrapper | Role::Json) =>
                {
                    let bytes = unpack(cursor.take(Wire::Delimited)?);
                    self.message_in_order((field.node, inner), bytes, depth + 1)?
                }
                _ => cursor = self.field_in_order(field, cursor, depth + 1)?,
            }
        }
        (cursor.tag == Cursor::END).then_some(())?;
        self.tape.close(at, |inner| Token::Record(id, inner));
        if record.role == Role::Plain { Some(()) } else { self.condense(at, record.role).ok() }
    }

    /// The commonest types are tried in turn, which is quicker than a table of jumps.
    #[inline(always)]
    fn scalar_in_order(
        &mut self,
        (node, scalar): (&Node, &Scalar),
        cursor: &mut Cursor<'_>,
    ) -> Option<()> {
        let tape = &mut *self.tape;
        let pushed = if cursor.has(Wire::Delimited) && scalar.primitive == Primitive::Text {
            tape.push_text(unpack(cursor.take(Wire::Delimited)?), self.event)
        } else if cursor.has(Wire::Varint) && scalar.primitive == Primitive::Int64 {
            tape.push(Token::Integer(cursor.take(Wire::Varint)? as i64))
        } else if cursor.has(Wire::Varint) && scalar.primitive == Primitive::Int32 {
            tape.push_integer((cursor.take(Wire::Varint)? as i32).into(), &scalar.meaning)
        } else if cursor.has(Wire::Fixed64) && scalar.primitive == Primitive::Double {
            tape.push(Token::Double(f64::from_bits(cursor.take(Wire::Fixed64)?)))
        } else {
            self.scalar(node, cursor.take(wire_of(node))?)
        };
        pushed.ok()
    }

    /// Any field, by the entries that it has at the cursor.
    #[inline(never)]
    fn field_in_order<'a>(
        &mut self,
        field: &Field,
        mut cursor: Cursor<'a>,
        depth: usize,
    ) -> Option<Cursor<'a>> {
        while cursor.is_at(field) && self.entries.len() < MAX_STEPS {
            let wires = [Wire::Delimited, Wire::Varint, Wire::Fixed64, Wire::Fixed32];
            let wire = wires.into_iter().find(|wire| cursor.has(*wire))?;
            self.entries.push(Entry { position: 0, wire, value: cursor.take(wire)? });
        }
        self.field(field, 0..self.entries.len(), depth).ok()?;
        self.entries.clear();
        Some(cursor)
    }
}
