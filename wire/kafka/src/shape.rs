//! Checks a request before `kafka-protocol` sees it, because that crate allocates whatever an
//! array's count says, and a request of a few bytes could abort the process.
//!
//! Each API states its shape in a small notation. Fields are separated by spaces:
//!
//! | Notation | Field |
//! | --- | --- |
//! | `4` | That many bytes |
//! | `s`, `b` | A string; bytes |
//! | `[s 4]` | An array of structs |
//! | `{4}` | An array of plain values |
//! | `(s 4)` | A struct, or null |
//! | `4@3..`, `s@..7`, `1@8..10` | A field that only these versions have, both ends included |

use std::ops::RangeInclusive;

use crate::codec::{Fatal, MAX_ELEMENTS, Reader, Writer};

#[derive(Debug)]
pub(crate) struct Field {
    pub(crate) kind: Kind,
    pub(crate) versions: RangeInclusive<i16>,
}

#[derive(Debug)]
pub(crate) enum Kind {
    Fixed(usize),
    String,
    Bytes,
    Nullable(Vec<Field>),
    Array { fields: Vec<Field>, of_structs: bool },
}

fn number(notation: &mut &str) -> Option<i16> {
    let (digits, rest) = notation
        .split_at(notation.find(|letter: char| !letter.is_ascii_digit()).unwrap_or(notation.len()));
    *notation = rest;
    digits.parse().ok()
}

fn eat(notation: &mut &str, prefix: &str) -> bool {
    notation.strip_prefix(prefix).map(|rest| *notation = rest).is_some()
}

/// Reads fields up to the end of the notation, or of the array that they are in.
pub(crate) fn parse(notation: &mut &str) -> Vec<Field> {
    let mut fields = Vec::new();
    while !notation.is_empty() && !["]", "}", ")"].iter().any(|end| eat(notation, end)) {
        let kind = match () {
            () if eat(notation, "s") => Kind::String,
            () if eat(notation, "b") => Kind::Bytes,
            () if eat(notation, "(") => Kind::Nullable(parse(notation)),
            () if eat(notation, "[") => Kind::Array { fields: parse(notation), of_structs: true },
            () if eat(notation, "{") => Kind::Array { fields: parse(notation), of_structs: false },
            () => Kind::Fixed(number(notation).expect("the notation is ours") as usize),
        };
        let first = eat(notation, "@").then(|| number(notation)).flatten().unwrap_or(0);
        let last = eat(notation, "..").then(|| number(notation)).flatten().unwrap_or(i16::MAX);
        fields.push(Field { kind, versions: first..=last });
        eat(notation, " ");
    }
    fields
}

/// Returns a copy of the request in which every count is true. It has no tagged fields, whose
/// stated sizes the crate does not keep to.
pub(crate) fn sanitise(
    fields: &[Field],
    version: i16,
    mut input: Reader<'_>,
) -> Result<Vec<u8>, Fatal> {
    let mut output =
        Writer { bytes: Vec::with_capacity(input.rest.len()), flexible: input.flexible };
    copy(fields, true, version, &mut input, &mut output)?;
    Ok(output.bytes)
}

/// The elements in all of a request's arrays.
pub(crate) fn elements(
    fields: &[Field],
    version: i16,
    mut input: Reader<'_>,
) -> Result<usize, Fatal> {
    let mut output = Writer { bytes: Vec::new(), flexible: input.flexible };
    copy(fields, true, version, &mut input, &mut output).map(|()| input.elements)
}

fn copy(
    fields: &[Field],
    is_struct: bool,
    version: i16,
    input: &mut Reader<'_>,
    output: &mut Writer,
) -> Result<(), Fatal> {
    for field in fields.iter().filter(|field| field.versions.contains(&version)) {
        match &field.kind {
            Kind::Fixed(size) => output.bytes.extend_from_slice(input.take(*size)?),
            Kind::String => output.string(input.string()?),
            Kind::Bytes => {
                let bytes = input.bytes()?;
                output.count(bytes.map(<[u8]>::len));
                output.bytes.extend_from_slice(bytes.unwrap_or_default());
            }
            Kind::Nullable(fields) => {
                let is_present = i8::from_be_bytes(input.fixed()?) >= 0;
                output.bytes.push(if is_present { 1 } else { 0xff });
                if is_present {
                    copy(fields, true, version, input, output)?;
                }
            }
            Kind::Array { fields, of_structs } => {
                let count = input.count()?;
                output.count(count);
                (0..count.unwrap_or(0))
                    .try_for_each(|_| copy(fields, *of_structs, version, input, output))?;
            }
        }
    }
    if is_struct {
        input.end_struct()?;
        output.end_struct();
    }
    Ok(())
}

/// The same as [`sanitise`], for what follows the correlation ID in another broker's answer. That can have more elements than a request.
pub fn sanitise_answer(
    mut notation: &str,
    version: i16,
    is_flexible: bool,
    answer: &[u8],
) -> Result<Vec<u8>, String> {
    let mut input = Reader { most_elements: 10 * MAX_ELEMENTS, ..Reader::new(answer, is_flexible) };
    let sanitised =
        input.end_struct().and_then(|()| sanitise(&parse(&mut notation), version, input));
    sanitised.map_err(|error| match error {
        Fatal::Malformed(cause) => cause,
        error => error.to_string(),
    })
}
