//! Reads the numbers and lengths that Avro and Protobuf are made of, and never past the end.

use std::fmt;
use std::num::NonZeroU64;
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
    event: &'a [u8],
    /// From the event's start to this part's end.
    bytes: &'a [u8],
    at: usize,
}

impl<'a> Input<'a> {
    #[inline]
    pub(crate) fn new(event: &'a [u8], part: Range<usize>) -> Input<'a> {
        Input { event, bytes: &event[..part.end], at: part.start }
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
        if let Some(word) = self.event[self.at..].first_chunk()
            && let Some((number, length)) = varint_in(u64::from_le_bytes(*word))
            && self.at + length <= self.bytes.len()
        {
            self.at += length;
            return Ok(number);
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

/// The number that eight bytes begin with, and its length, if it ends in them. No branch depends on the length.
#[inline(always)]
fn varint_in(word: u64) -> Option<(u64, usize)> {
    let ends = NonZeroU64::new(!word & 0x8080_8080_8080_8080)?;
    let own = word & (ends.get() ^ (ends.get() - 1));
    let pairs = own & 0x007f_007f_007f_007f | (own & 0x7f00_7f00_7f00_7f00) >> 1;
    let fours = pairs & 0x0000_3fff_0000_3fff | (pairs & 0x3fff_0000_3fff_0000) >> 2;
    Some((fours & 0x0fff_ffff | (fours >> 32) << 28, ends.trailing_zeros() as usize / 8 + 1))
}

#[inline(always)]
pub(crate) fn from_zigzag(number: u64) -> i64 {
    (number >> 1) as i64 ^ -((number & 1) as i64)
}

#[test]
fn a_number_of_any_length_is_read_and_never_from_beyond_its_part() {
    for number in (0..64).flat_map(|shift| [u64::MAX >> shift, 0xa5c3_1e78_96d2_4b0f >> shift]) {
        let alone = crate::tests::varint(number);
        for event in [alone.clone(), [&alone[..], &[0x55; 8]].concat()] {
            let mut input = Input::new(&event, 0..alone.len());
            assert_eq!((input.varint().unwrap(), input.position()), (number, alone.len()));
            assert!(Input::new(&event, 0..alone.len() - 1).varint().is_err());
        }
    }
}
