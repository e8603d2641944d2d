//! Reads the numbers and lengths that Avro and Protobuf are made of, and never past the end.

use std::fmt;
use std::ops::Range;

/// Why some bytes are not what their schema says.
#[derive(Debug)]
pub(crate) struct Malformed {
    cause: &'static str,
    /// The fields in which that was found, the innermost first.
    fields: Vec<String>,
}

pub(crate) type Scanned<T = ()> = Result<T, Box<Malformed>>;

/// More are not named.
const MAX_NAMED_FIELDS: usize = 8;

#[cold]
pub(crate) fn malformed<T>(cause: &'static str) -> Scanned<T> {
    Err(Box::new(Malformed { cause, fields: Vec::new() }))
}

impl Malformed {
    #[cold]
    pub(crate) fn inside(mut self: Box<Self>, field: &str) -> Box<Malformed> {
        self.fields.drain(..self.fields.len().saturating_sub(MAX_NAMED_FIELDS - 1));
        self.fields.push(field[..field.floor_char_boundary(100)].to_owned());
        self
    }
}

impl fmt::Display for Malformed {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.cause)?;
        for (name, before) in self
            .fields
            .iter()
            .rev()
            .zip([", in the field "].into_iter().chain(["."; MAX_NAMED_FIELDS]))
        {
            write!(formatter, "{before}{name}")?;
        }
        Ok(())
    }
}

/// A part of an event's bytes, read from its start.
#[derive(Clone, Copy)]
pub(crate) struct Input<'a> {
    /// From the event's start to this part's end.
    bytes: &'a [u8],
    at: usize,
}

impl<'a> Input<'a> {
    #[inline]
    pub(crate) fn new(event: &'a [u8], part: Range<usize>) -> Input<'a> {
        Input { bytes: &event[..part.end], at: part.start }
    }

    #[inline]
    pub(crate) fn position(&self) -> usize {
        self.at
    }

    #[inline]
    pub(crate) fn rest(&self) -> &'a [u8] {
        &self.bytes[self.at..]
    }

    #[inline(always)]
    pub(crate) fn varint(&mut self) -> Scanned<u64> {
        if let Some(&byte @ ..0x80) = self.bytes.get(self.at) {
            self.at += 1;
            return Ok(byte.into());
        }
        let (mut number, mut shift) = (0, 0);
        while let Some(&byte) = self.bytes.get(self.at) {
            if shift == 63 && byte > 1 {
                return malformed("a number has more than 64 bits");
            }
            self.at += 1;
            number |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(number);
            }
            shift += 7;
        }
        malformed("it is cut short")
    }

    #[inline(always)]
    pub(crate) fn zigzag(&mut self) -> Scanned<i64> {
        self.varint().map(from_zigzag)
    }

    /// Passes over so many bytes, and says where they are.
    #[inline(always)]
    pub(crate) fn take(&mut self, length: u64) -> Scanned<Range<usize>> {
        if length > self.rest().len() as u64 {
            return malformed("it is cut short, or a length in it is wrong");
        }
        self.at += length as usize;
        Ok(self.at - length as usize..self.at)
    }

    #[inline(always)]
    pub(crate) fn array<const LENGTH: usize>(&mut self) -> Scanned<[u8; LENGTH]> {
        let Some(bytes) = self.rest().first_chunk() else { return malformed("it is cut short") };
        self.at += LENGTH;
        Ok(*bytes)
    }
}

#[inline(always)]
pub(crate) fn from_zigzag(number: u64) -> i64 {
    (number >> 1) as i64 ^ -((number & 1) as i64)
}
