//! Protobuf's tags, and the values after them as they are read with no schema.

use std::ops::Range;

use stoa_schemas::{MAX_DEPTH, Node, Primitive, Scalar};

use crate::input::{Input, Scanned, malformed};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Wire {
    Varint = 0,
    Fixed64 = 1,
    Delimited = 2,
    Group = 3,
    Fixed32 = 5,
}

/// A range of an event's bytes, as one number.
pub(super) fn pack(range: Range<usize>) -> u64 {
    (range.start as u64) << 32 | range.end as u64
}

pub(super) fn unpack(value: u64) -> Range<usize> {
    (value >> 32) as usize..value as u32 as usize
}

#[inline(always)]
pub(super) fn wire_of(node: &Node) -> Wire {
    use Primitive::{Bytes, Double, Fixed32, Fixed64, Float, SignedFixed32, SignedFixed64, Text};
    match node {
        Node::Scalar(Scalar { primitive: Fixed64 | SignedFixed64 | Double, .. }) => Wire::Fixed64,
        Node::Scalar(Scalar { primitive: Fixed32 | SignedFixed32 | Float, .. }) => Wire::Fixed32,
        Node::Scalar(Scalar { primitive: Text | Bytes, .. }) => Wire::Delimited,
        Node::Scalar(_) | Node::Null => Wire::Varint,
        _ => Wire::Delimited,
    }
}

/// A field's number and its wire type. `None` ends a group.
#[inline(always)]
pub(super) fn tag(input: &mut Input<'_>) -> Scanned<(u32, Option<Wire>)> {
    let Ok(tag @ 8..) = u32::try_from(input.varint()?) else {
        return malformed("a field's number is not valid");
    };
    let wire = match tag & 7 {
        0 => Some(Wire::Varint),
        1 => Some(Wire::Fixed64),
        2 => Some(Wire::Delimited),
        3 => Some(Wire::Group),
        4 => None,
        5 => Some(Wire::Fixed32),
        _ => return malformed("a field's wire type is not valid"),
    };
    Ok((tag >> 3, wire))
}

/// For any wire type but a group.
#[inline(always)]
pub(super) fn read(input: &mut Input<'_>, wire: Wire) -> Scanned<u64> {
    match wire {
        Wire::Varint => input.varint(),
        Wire::Fixed64 => input.array().map(u64::from_le_bytes),
        Wire::Fixed32 => input.array().map(|bytes| u32::from_le_bytes(bytes).into()),
        Wire::Delimited | Wire::Group => {
            input.varint().and_then(|length| input.take(length)).map(pack)
        }
    }
}

/// Finds the end of the group of that `number`, which has just begun.
#[cold]
pub(super) fn read_group(input: &mut Input<'_>, number: u32) -> Scanned<u64> {
    let (start, mut open) = (input.position(), vec![number]);
    loop {
        let end = input.position();
        match tag(input)? {
            (_, Some(Wire::Group)) if open.len() == MAX_DEPTH => {
                return malformed("it is nested more than 100 deep");
            }
            (number, Some(Wire::Group)) => open.push(number),
            (_, Some(wire)) => _ = read(input, wire)?,
            (number, None) if open.pop() != Some(number) => {
                return malformed("a group ends that has not begun");
            }
            (_, None) if open.is_empty() => return Ok(pack(start..end)),
            (_, None) => {}
        }
    }
}
