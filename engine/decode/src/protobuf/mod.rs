//! Puts Protobuf's binary encoding onto a tape.
//!
//! A message's fields come in any order, and any number of times. So they are first listed as *entries*,
//! and then go onto the tape in the schema's order. `in_order` has the short way for the usual event.

mod in_order;
mod wire;

use std::ops::Range;

use chrono::NaiveDate;
use foldhash::HashMap;
use stoa_format::TimeUnit;
use stoa_schemas::{Field, Node, NodeId, Primitive, Record, Role, Scalar, Shape};

use crate::input::{Input, Scanned, from_zigzag, malformed};
use crate::protobuf::wire::{Wire, pack, read, read_group, tag, unpack, wire_of};
use crate::tape::{MAX_STEPS, Span, Tape, Token, integer_of};
use crate::typed_json;

/// The position of a field that the schema does not know.
const UNKNOWN: u32 = u32::MAX;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Entry {
    /// Among the message's fields.
    position: u32,
    wire: Wire,
    /// The number, or where the bytes start and end. For an unknown field, its number.
    value: u64,
}

struct Scanner<'a> {
    tape: &'a mut Tape,
    shape: &'a Shape,
    event: &'a [u8],
    /// Those of the message at hand follow those of the messages around it.
    entries: &'a mut Vec<Entry>,
}

/// `entries` is only room to work in.
pub(crate) fn scan(
    tape: &mut Tape,
    entries: &mut Vec<Entry>,
    (shape, root): (&Shape, NodeId),
    event: &[u8],
) -> Scanned {
    let Some(record) = shape.record(root) else { return malformed("its schema has no message") };
    let steps = tape.steps_left();
    entries.clear();
    let mut scanner = Scanner { tape, shape, event, entries };
    if scanner.message_in_order((root, record), 0..event.len(), 0).is_some() {
        return Ok(());
    }
    scanner.tape.begin(steps);
    scanner.entries.clear();
    scanner.entries.push(Entry { position: 0, wire: Wire::Delimited, value: pack(0..event.len()) });
    scanner.message((root, record), 0..1, 0)
}

impl Scanner<'_> {
    /// Adds the entries of the message whose bytes the entries `parts` have. Several parts are merged.
    #[inline(always)]
    fn list(&mut self, parts: Range<usize>, position_of: impl Fn(u32) -> Option<usize>) -> Scanned {
        for part in parts {
            let Entry { wire: Wire::Delimited | Wire::Group, value, .. } = self.entries[part]
            else {
                return malformed("its wire type is not that of its schema's type");
            };
            let mut input = Input::new(self.event, unpack(value));
            while !input.rest().is_empty() {
                let (number, Some(wire)) = tag(&mut input)? else {
                    return malformed("a group ends that has not begun");
                };
                let value = if wire == Wire::Group {
                    read_group(&mut input, number)?
                } else {
                    read(&mut input, wire)?
                };
                if self.entries.len() > MAX_STEPS {
                    return self.tape.spend(usize::MAX);
                }
                self.entries.push(match position_of(number) {
                    Some(position) => Entry { position: position as u32, wire, value },
                    None => Entry { position: UNKNOWN, wire, value: number.into() },
                });
            }
        }
        Ok(())
    }

    /// Puts the entries from `first` on in the schema's order. Setting a field of a `oneof` clears the others.
    #[inline(always)]
    fn arrange(&mut self, first: usize, fields: &[Field]) {
        let oneof = |entry: &Entry| fields.get(entry.position as usize)?.oneof;
        if self.entries[first..].iter().filter(|entry| oneof(entry).is_some()).nth(1).is_some() {
            let (mut winners, mut own) = (HashMap::default(), self.entries.split_off(first));
            own.reverse();
            own.retain(|entry| {
                let Some(oneof) = oneof(entry) else { return true };
                let winner = winners.entry(oneof).or_insert(Some(entry.position));
                winner.take_if(|winner| *winner != entry.position);
                winner.is_some()
            });
            self.entries.extend(own.into_iter().rev());
        }
        if !self.entries[first..].is_sorted_by_key(|entry| entry.position) {
            self.entries[first..].sort_by_key(|entry| entry.position);
        }
    }

    /// Those from `first` on that are of the field at `position`.
    #[inline(always)]
    fn run(&self, first: usize, position: usize) -> Range<usize> {
        first
            ..first
                + self.entries[first..]
                    .iter()
                    .take_while(|entry| entry.position as usize == position)
                    .count()
    }

    fn message(
        &mut self,
        (id, record): (NodeId, &Record),
        parts: Range<usize>,
        depth: usize,
    ) -> Scanned {
        let (first, at) = (self.entries.len(), self.tape.open(depth)?);
        self.list(parts, |number| record.position_of_number(number))?;
        self.arrange(first, &record.fields);
        if matches!(record.role, Role::Wrapper | Role::Json) && !record.fields.is_empty() {
            self.tape.tokens.pop();
            let set = self.entries[first..]
                .first()
                .map(|entry| entry.position)
                .filter(|at| *at != UNKNOWN);
            let position = set.map_or(record.fields.len() - 1, |position| position as usize);
            self.field(&record.fields[position], self.run(first, position), depth + 1)?;
            self.entries.truncate(first);
            return Ok(());
        }
        self.tape.spend(record.name_steps)?;
        let mut next = first;
        for (position, field) in record.fields.iter().enumerate() {
            let own = self.run(next, position);
            next = own.end;
            self.field(field, own, depth + 1).map_err(|fault| fault.inside(&field.name))?;
        }
        for unknown in &self.entries[next..] {
            self.tape.push(Token::Unsigned(unknown.value))?;
        }
        self.entries.truncate(first);
        self.tape.close(at, |inner| Token::Record(id, inner));
        if record.role == Role::Plain { Ok(()) } else { self.condense(at, record.role) }
    }

    /// Turns the record at `at` into the one value that it stands for.
    fn condense(&mut self, at: usize, role: Role) -> Scanned {
        use Token::{Bytes, Integer};
        const SECOND_NS: i64 = 1_000_000_000;
        let token = match (role, &self.tape.tokens[at + 1..]) {
            (Role::Timestamp, &[Integer(seconds), Integer(nanos @ 0..SECOND_NS), ..]) => {
                Token::Instant(seconds, TimeUnit::Seconds, nanos as u32)
            }
            (Role::Date, &[Integer(year), Integer(month), Integer(day), ..])
                if let Some(date) =
                    NaiveDate::from_ymd_opt(year as i32, month as u32, day as u32) =>
            {
                Token::Date(date.to_epoch_days().into())
            }
            (
                Role::TimeOfDay,
                &[
                    Integer(hour @ 0..24),
                    Integer(minute @ 0..60),
                    Integer(second @ 0..60),
                    Integer(nanos @ 0..SECOND_NS),
                    ..,
                ],
            ) => Token::Time(
                (3600 * hour + 60 * minute + second) * SECOND_NS + nanos,
                TimeUnit::Nanoseconds,
            ),
            (Role::Decimal { .. }, &[Bytes(digits), _, Integer(scale), ..]) => {
                let digits = integer_of(self.tape.bytes(digits, self.event))?;
                self.tape.tokens.truncate(at);
                return self.tape.push_decimal(digits, scale);
            }
            // It stays a record, which its column refuses and quotes.
            _ => return Ok(()),
        };
        self.tape.tokens.truncate(at);
        self.tape.push(token)
    }

    #[inline(always)]
    fn field(&mut self, field: &Field, own: Range<usize>, depth: usize) -> Scanned {
        match (self.shape.node(field.node), &field.default) {
            (Node::List(item), _) => self.repeated(*item, own, depth),
            (Node::Map(key, value), _) => self.map([*key, *value], own, depth),
            (_, Some(default)) if own.is_empty() => {
                typed_json::scan_default(self.tape, (self.shape, field.node), default, depth)
            }
            _ if own.is_empty() && field.has_presence => self.tape.push(Token::Null),
            _ => self.single(field.node, own, depth),
        }
    }

    fn repeated(&mut self, item: NodeId, own: Range<usize>, depth: usize) -> Scanned {
        let (at, node) = (self.tape.open(depth)?, self.shape.node(item));
        for entry in own {
            match (self.entries[entry], wire_of(node)) {
                (Entry { wire: Wire::Delimited, value, .. }, wire) if wire != Wire::Delimited => {
                    let mut packed = Input::new(self.event, unpack(value));
                    while !packed.rest().is_empty() {
                        self.scalar(node, read(&mut packed, wire)?)?;
                    }
                }
                _ => self.single(item, entry..entry + 1, depth + 1)?,
            }
        }
        self.tape.close(at, Token::List);
        Ok(())
    }

    /// Each entry is a message of a key and a value.
    fn map(&mut self, pair: [NodeId; 2], own: Range<usize>, depth: usize) -> Scanned {
        let at = self.tape.open(depth)?;
        for entry in own {
            let first = self.entries.len();
            self.list(entry..entry + 1, |number| (number <= 2).then(|| number as usize - 1))?;
            self.arrange(first, &[]);
            let keys = self.run(first, 0);
            self.single(pair[0], keys.clone(), depth + 1)?;
            self.single(pair[1], self.run(keys.end, 1), depth + 1)?;
            self.entries.truncate(first);
        }
        self.tape.close(at, Token::Map);
        Ok(())
    }

    /// Of several plain values the last stands. With none, it is zero or empty.
    #[inline(always)]
    fn single(&mut self, id: NodeId, own: Range<usize>, depth: usize) -> Scanned {
        let node = self.shape.node(id);
        if let Node::Record(record) = node {
            return self.message((id, record), own, depth);
        }
        match &self.entries[own] {
            all if all.iter().all(|entry| entry.wire == wire_of(node)) => {
                self.scalar(node, all.last().map_or(0, |last| last.value))
            }
            _ => malformed("its wire type is not that of its schema's type"),
        }
    }

    #[inline(always)]
    fn scalar(&mut self, node: &Node, value: u64) -> Scanned {
        let Node::Scalar(Scalar { primitive, meaning, .. }) = node else {
            return self.tape.push(Token::Null);
        };
        let token = match primitive {
            Primitive::Int32 | Primitive::SignedFixed32 => {
                return self.tape.push_integer((value as i32).into(), meaning);
            }
            Primitive::Text => return self.tape.push_text(unpack(value), self.event),
            Primitive::Bytes | Primitive::Fixed(_) => Token::Bytes(Span::of(unpack(value))),
            Primitive::Boolean => Token::Boolean(value != 0),
            Primitive::Int64 | Primitive::SignedFixed64 => Token::Integer(value as i64),
            Primitive::ZigZag32 => Token::Integer(from_zigzag((value as u32).into())),
            Primitive::ZigZag64 => Token::Integer(from_zigzag(value)),
            Primitive::UInt32 | Primitive::Fixed32 => Token::Integer((value as u32).into()),
            Primitive::UInt64 | Primitive::Fixed64 => Token::Unsigned(value),
            Primitive::Float => Token::Float(f32::from_bits(value as u32)),
            Primitive::Double => Token::Double(f64::from_bits(value)),
        };
        self.tape.push(token)
    }
}
