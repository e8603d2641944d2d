//! One event's values in a flat list, which is used again for the next. Its text stays where it is.
//!
//! An event is checked whole as it goes onto the tape. So a column never gets a part of a bad one.
//!
//! Invariant: the tape of an event, and the text that is made for it, take a bounded number of *steps*.

use std::fmt::Display;
use std::io::Write;
use std::ops::Range;

use arrow::datatypes::i256;
use stoa_format::TimeUnit;
use stoa_schemas::{MAX_DEPTH, Meaning, NodeId, Shape};
use uuid::Uuid;

use crate::input::{Input, Scanned, malformed};

/// For any event, however long.
pub(crate) const MAX_STEPS: usize = 2_000_000;
/// One huge event must not keep its memory for good.
const KEPT_TOKENS: usize = 1 << 10;

/// Some bytes of the event, or of what was made for it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Span {
    start: u32,
    end: u32,
    is_made: bool,
}

impl Span {
    #[inline(always)]
    pub(crate) fn of(range: Range<usize>) -> Span {
        Span { start: range.start as u32, end: range.end as u32, is_made: false }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Token {
    Null,
    Boolean(bool),
    Integer(i64),
    Unsigned(u64),
    Float(f32),
    Double(f64),
    /// Its digits, and how many of them follow the point.
    Decimal(i64, u8),
    /// It is UTF-8.
    Text(Span),
    Bytes(Span),
    /// One whole JSON value.
    Json(Span),
    /// Days since 1970.
    Date(i64),
    /// Since midnight.
    Time(i64, TimeUnit),
    /// Since 1970, with some more nanoseconds.
    Instant(i64, TimeUnit, u32),
    /// These say how many of the tokens after them are inside them.
    List(u32),
    /// A key, then its value, and so on.
    Map(u32),
    /// A value for each field, in their order. Then the number of each that the schema does not know.
    Record(NodeId, u32),
}

#[derive(Debug, Default)]
pub(crate) struct Tape {
    pub(crate) tokens: Vec<Token>,
    /// Text that the event does not hold, such as an enum's symbols.
    pub(crate) made: Vec<u8>,
    steps_left: usize,
}

impl Tape {
    #[inline]
    pub(crate) fn begin(&mut self, most_steps: usize) {
        self.tokens.clear();
        self.made.clear();
        self.steps_left = most_steps;
    }

    /// For when no event is being read.
    pub(crate) fn shrink(&mut self) {
        self.begin(0);
        self.tokens.shrink_to(KEPT_TOKENS);
        self.made.shrink_to(KEPT_TOKENS);
    }

    pub(crate) fn steps_left(&self) -> usize {
        self.steps_left
    }

    #[inline(always)]
    pub(crate) fn spend(&mut self, steps: usize) -> Scanned {
        let Some(left) = self.steps_left.checked_sub(steps) else {
            return malformed("it has more than 2,000,000 values, or far more values than bytes");
        };
        self.steps_left = left;
        Ok(())
    }

    #[inline(always)]
    pub(crate) fn push(&mut self, token: Token) -> Scanned {
        self.tokens.push(token);
        self.spend(1)
    }

    /// Begins a list, a map or a record that is inside `depth` others. Returns where it is.
    #[inline(always)]
    pub(crate) fn open(&mut self, depth: usize) -> Scanned<usize> {
        if depth >= MAX_DEPTH {
            return malformed("it is nested more than 100 deep");
        }
        self.push(Token::Null).map(|()| self.tokens.len() - 1)
    }

    #[inline(always)]
    pub(crate) fn close(&mut self, at: usize, token: impl FnOnce(u32) -> Token) {
        self.tokens[at] = token((self.tokens.len() - at - 1) as u32);
    }

    /// Keeps a copy of bytes that the caller has accounted for.
    #[inline]
    pub(crate) fn copy(&mut self, bytes: &[u8]) -> Span {
        self.made.extend_from_slice(bytes);
        Span { is_made: true, ..Span::of(self.made.len() - bytes.len()..self.made.len()) }
    }

    fn print(&mut self, text: impl Display) -> Scanned<Span> {
        let start = self.made.len();
        write!(self.made, "{text}").expect("it goes to memory");
        self.spend((self.made.len() - start) / 8)?;
        Ok(Span { is_made: true, ..Span::of(start..self.made.len()) })
    }

    #[inline(always)]
    pub(crate) fn bytes<'a>(&'a self, span: Span, event: &'a [u8]) -> &'a [u8] {
        &(if span.is_made { &self.made } else { event })[span.start as usize..span.end as usize]
    }

    /// A number for which an enum has no symbol stays a number.
    #[inline(always)]
    pub(crate) fn push_integer(&mut self, number: i64, meaning: &Meaning) -> Scanned {
        let token = match meaning {
            Meaning::Plain => Token::Integer(number),
            Meaning::Enum(symbols) if let Some(name) = symbols.names.get(&(number as i32)) => {
                self.spend(name.len() / 8)?;
                Token::Text(self.copy(name.as_bytes()))
            }
            _ => time_token(number, meaning).unwrap_or(Token::Integer(number)),
        };
        self.push(token)
    }

    #[inline(always)]
    pub(crate) fn push_text(&mut self, text: Range<usize>, event: &[u8]) -> Scanned {
        match is_ascii(event, text.clone()) || str::from_utf8(&event[text.clone()]).is_ok() {
            true => self.push(Token::Text(Span::of(text))),
            false => malformed("a string is not UTF-8"),
        }
    }

    #[inline]
    pub(crate) fn push_bytes(&mut self, span: Span, event: &[u8], meaning: &Meaning) -> Scanned {
        let bytes = self.bytes(span, event);
        match meaning {
            Meaning::Decimal { scale, .. } => {
                self.push_decimal(integer_of(bytes)?, (*scale).into())
            }
            Meaning::BigDecimal => {
                let mut input = Input::new(bytes, 0..bytes.len());
                let length = input.zigzag()?;
                let (digits, scale) =
                    (integer_of(&bytes[input.take(length as u64)?])?, input.zigzag()?);
                self.push_decimal(digits, scale)
            }
            Meaning::Uuid if let Ok(uuid) = Uuid::from_slice(bytes) => {
                let text = self.print(uuid)?;
                self.push(Token::Text(text))
            }
            _ => self.push(Token::Bytes(span)),
        }
    }

    pub(crate) fn push_decimal(&mut self, digits: i256, scale: i64) -> Scanned {
        let small = digits.to_i128().and_then(|digits| i64::try_from(digits).ok());
        let token = match (small, scale) {
            (Some(digits), 0..=38) => Token::Decimal(digits, scale as u8),
            _ => Token::Json(self.print(decimal_text(digits, scale))?),
        };
        self.push(token)
    }
}

#[inline(always)]
fn time_token(number: i64, meaning: &Meaning) -> Option<Token> {
    match meaning {
        Meaning::Date => Some(Token::Date(number)),
        Meaning::Time(unit) => Some(Token::Time(number, *unit)),
        Meaning::Timestamp(unit) => Some(Token::Instant(number, *unit, 0)),
        _ => None,
    }
}

/// Nearly all text in events is short and ASCII. This looks at such text with few branches.
#[inline(always)]
fn is_ascii(event: &[u8], text: Range<usize>) -> bool {
    let Some(last) = event[..text.end].last_chunk() else { return event[text].is_ascii() };
    // The last word may begin before the text.
    let last =
        u64::from_le_bytes(*last).unbounded_shr(8 * 8usize.saturating_sub(text.len()) as u32);
    let words = event[text].as_chunks().0.iter();
    words.fold(last, |all, word| all | u64::from_le_bytes(*word)) & 0x8080_8080_8080_8080 == 0
}

/// From two's complement, the highest byte first.
pub(crate) fn integer_of(bytes: &[u8]) -> Scanned<i256> {
    let sign = if bytes.first().is_some_and(|first| *first >= 0x80) { 0xff } else { 0 };
    let (padding, bytes) = bytes.split_at(bytes.len().saturating_sub(32));
    let mut all = [sign; 32];
    all[32 - bytes.len()..].copy_from_slice(bytes);
    match padding.iter().all(|byte| *byte == sign) && (all[0] >= 0x80) == (sign == 0xff) {
        true => Ok(i256::from_be_bytes(all)),
        false => malformed("a decimal has more than 76 digits"),
    }
}

/// As a JSON number.
pub(crate) fn decimal_text(digits: impl Display, scale: i64) -> String {
    let digits = digits.to_string();
    let (sign, unsigned) = digits.split_at(digits.starts_with('-').into());
    match usize::try_from(scale) {
        Ok(0) => digits,
        Ok(scale @ ..=100) => {
            let padded = format!("{unsigned:0>width$}", width = scale + 1);
            let (whole, fraction) = padded.split_at(padded.len() - scale);
            format!("{sign}{whole}.{fraction}")
        }
        _ => format!("{digits}e{}", -i128::from(scale)),
    }
}

/// A tape, with all that it takes to read it.
#[derive(Clone, Copy)]
pub(crate) struct Decoded<'a> {
    pub(crate) tape: &'a Tape,
    pub(crate) event: &'a [u8],
    /// `None` if the tape has no record.
    pub(crate) writer: Option<Writer<'a>>,
}

/// The schema that an event was written with.
#[derive(Clone, Copy)]
pub(crate) struct Writer<'a> {
    pub(crate) shape: &'a Shape,
    pub(crate) root: NodeId,
    /// Tells it from the other schemas that its decoder has met.
    pub(crate) serial: u64,
    /// The subject's latest version, which has the defaults and the newest names.
    pub(crate) reader: Option<&'a Shape>,
}

/// One value on a tape.
#[derive(Clone, Copy)]
pub(crate) struct Taped<'a> {
    pub(crate) decoded: &'a Decoded<'a>,
    /// Its own, and those inside it.
    tokens: &'a [Token],
    /// Where the reader's schema has it.
    pub(crate) reader: Option<NodeId>,
}

impl<'a> Decoded<'a> {
    pub(crate) fn plain(tape: &'a Tape, event: &'a [u8]) -> Decoded<'a> {
        Decoded { tape, event, writer: None }
    }

    #[inline]
    pub(crate) fn root(&'a self) -> Taped<'a> {
        Taped {
            decoded: self,
            tokens: &self.tape.tokens,
            reader: self.writer.and_then(|writer| Some(writer.reader?.root)),
        }
    }
}

impl<'a> Taped<'a> {
    #[inline(always)]
    pub(crate) fn token(self) -> Token {
        self.tokens[0]
    }

    #[inline(always)]
    pub(crate) fn bytes(self, span: Span) -> &'a [u8] {
        self.decoded.tape.bytes(span, self.decoded.event)
    }

    /// The values directly inside it.
    #[inline(always)]
    pub(crate) fn inner(self) -> impl Iterator<Item = Taped<'a>> {
        let mut rest = &self.tokens[1..];
        std::iter::from_fn(move || {
            let count = match *rest.first()? {
                Token::List(inner) | Token::Map(inner) | Token::Record(_, inner) => inner as usize,
                _ => 0,
            };
            Some(Taped { tokens: rest.split_off(..=count)?, ..self })
        })
    }

    /// The date or time that the reader's schema takes a plain integer for.
    pub(crate) fn readers_time(self) -> Option<Token> {
        let (Token::Integer(number), shape) = (self.token(), self.decoded.writer?.reader?) else {
            return None;
        };
        time_token(number, &shape.only_scalar_in(self.reader?)?.meaning)
    }

    #[inline(always)]
    pub(crate) fn read_as(self, reader: Option<NodeId>) -> Taped<'a> {
        Taped { reader, ..self }
    }

    /// Another plain value in this one's place.
    pub(crate) fn replaced_by(self, token: &'a Token) -> Taped<'a> {
        Taped { tokens: std::slice::from_ref(token), ..self }
    }

    /// A map's keys, each with its value.
    pub(crate) fn entries(self) -> impl Iterator<Item = (Taped<'a>, Taped<'a>)> {
        let mut inner = self.inner();
        std::iter::from_fn(move || inner.next().zip(inner.next()))
    }
}

#[test]
fn a_byte_that_is_not_ascii_is_found_at_any_place_in_a_text_and_nowhere_else() {
    for (start, length, place) in (0..8000).map(|case| (case / 400, case / 20 % 20, case % 20)) {
        let (mut event, text) = ([b'a'; 40], start..start + length);
        event[place] = 0x80;
        assert_eq!(is_ascii(&event, text.clone()), !text.contains(&place));
    }
}
