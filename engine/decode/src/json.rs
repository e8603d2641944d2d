//! Finds the parts of JSON text without building a tree. A part is handed on as its own text.

use std::borrow::Cow;

use jiter::{Jiter, JiterError};

use crate::plain;

/// Why some text is not JSON.
pub(crate) type Fault = String;

pub(crate) const SEVERAL_OBJECTS: &str =
    "it has several objects in a row; --explode gives a row for each";
const TRAILING: &str = "it is not valid JSON: trailing characters";

/// An event's value without what producers put around the JSON.
pub fn document(value: &[u8]) -> &[u8] {
    // A schema registry's serialiser writes a zero and a four-byte schema ID first.
    let value = match value {
        [0, _, _, _, _, rest @ ..] => rest,
        _ => value,
    };
    trimmed(value)
}

#[inline]
pub(crate) fn trimmed(text: &[u8]) -> &[u8] {
    text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text).trim_ascii()
}

/// By how it begins. Avro or Protobuf can begin with a bracket too, but hardly goes on as JSON does.
pub(crate) fn looks_like_object_or_array(text: &[u8]) -> bool {
    match text.split_first() {
        Some((b'{', rest)) => matches!(rest.trim_ascii_start(), [b'"' | b'}', ..]),
        Some((b'[', rest)) => rest.trim_ascii_start().starts_with(b"{") || rest.ends_with(b"]"),
        _ => false,
    }
}

/// The same text with U+FFFD for each half of a surrogate pair that lacks the other, if there is one.
/// JavaScript writes those when a string is cut inside an emoji. Every byte stays in its place.
#[cold]
fn without_lone_surrogates(text: &[u8]) -> Option<Vec<u8>> {
    let unit = |at: usize| {
        u16::from_str_radix(str::from_utf8(text.get(at..at + 6)?.strip_prefix(b"\\u")?).ok()?, 16)
            .ok()
    };
    let (mut mended, mut at) = (None, 0);
    while at < text.len() {
        at += match (text[at], unit(at)) {
            (_, Some(0xd800..0xdc00)) if matches!(unit(at + 6), Some(0xdc00..0xe000)) => 12,
            (_, Some(0xd800..0xe000)) => {
                mended.get_or_insert_with(|| text.to_vec())[at + 2..at + 6]
                    .copy_from_slice(b"fffd");
                6
            }
            (b'\\', _) => 2,
            _ => 1,
        };
    }
    mended
}

/// Parses the rest of some text, step by step. Once a step fails, it looks for lone surrogates.
#[derive(Default)]
enum Mending {
    #[default]
    Untried,
    /// There are none.
    Useless,
    /// The text from that step on, without them.
    Mended(Vec<u8>),
}

impl Mending {
    /// `text` is an end of what the earlier steps got.
    fn step<T>(
        &mut self,
        text: &[u8],
        mut parse: impl FnMut(&[u8]) -> T,
        has_failed: impl Fn(&T) -> bool,
    ) -> T {
        loop {
            let outcome = parse(match self {
                Mending::Mended(all) => &all[all.len() - text.len()..],
                _ => text,
            });
            if !has_failed(&outcome) || !matches!(self, Mending::Untried) {
                return outcome;
            }
            *self = without_lone_surrogates(text).map_or(Mending::Useless, Mending::Mended);
            if matches!(self, Mending::Useless) {
                return outcome;
            }
        }
    }

    /// Splits off the value that `text` begins with.
    fn value<'a>(&mut self, text: &'a [u8]) -> Result<(&'a [u8], &'a [u8]), Fault> {
        let skip = |text: &[u8]| {
            let mut jiter = parser(text);
            jiter.next_skip().map(|()| jiter.current_index())
        };
        Ok(text.split_at(self.step(text, skip, Result::is_err).map_err(fault)?))
    }
}

fn parser(text: &[u8]) -> Jiter<'_> {
    Jiter::new(text).with_allow_inf_nan()
}

#[cold]
fn fault(error: JiterError) -> Fault {
    format!("it is not valid JSON: {}", error.error_type)
}

/// Hands `visit` each member of an object: its name, and its value or what is wrong with that.
/// Arrays and objects can be nested 200 deep in a value.
#[inline]
pub fn members<'a>(
    text: &'a [u8],
    visit: impl FnMut(&[u8], Result<&'a [u8], Fault>),
) -> Result<(), Fault> {
    walk_object(text, visit).map(drop)
}

/// The same. Returns false if the text breaks off inside a value.
#[inline]
pub(crate) fn walk_object<'a>(
    mut text: &'a [u8],
    mut visit: impl FnMut(&[u8], Result<&'a [u8], Fault>),
) -> Result<bool, Fault> {
    let (mut separator, mut name, mut mending) = (b'{', Vec::new(), Mending::default());
    loop {
        while let Some((name, value, rest)) = plain::member(text, separator) {
            visit(name, Ok(value));
            (text, separator) = (rest, b',');
        }
        if separator == b',' && text == b"}" {
            return Ok(true);
        }
        let read_name = |text: &[u8]| {
            let mut jiter = parser(text);
            let next = if separator == b'{' { jiter.next_object() } else { jiter.next_key() }?;
            let has_name = next.map(|found| found.as_bytes().clone_into(&mut name)).is_some();
            Ok((has_name, jiter.current_index()))
        };
        let (has_name, end) = mending.step(text, read_name, Result::is_err).map_err(fault)?;
        text = skip_spaces(&text[end..]);
        match text {
            _ if has_name => {}
            [] => return Ok(true),
            [b'{', ..] | [b',', b'{' | b' ' | b'\r' | b'\n', ..] => {
                return Err(SEVERAL_OBJECTS.into());
            }
            _ => return Err(TRAILING.into()),
        }
        let value = mending.value(text).map(|(value, _)| value);
        let length =
            value.as_ref().map_or_else(|_| length_of_bad_value(text), |value| Some(value.len()));
        visit(&name, value);
        let Some(length) = length else { return Ok(false) };
        (text, separator) = (&text[length..], b',');
    }
}

#[inline]
fn skip_spaces(text: &[u8]) -> &[u8] {
    &text[text.iter().take_while(|byte| matches!(byte, b' ' | b'\t' | b'\r' | b'\n')).count()..]
}

/// Where a value that does not parse seems to end, so that the members after it are still read.
#[cold]
fn length_of_bad_value(text: &[u8]) -> Option<usize> {
    let (mut depth, mut quoted, mut escaped) = (0usize, false, false);
    text.iter().position(|byte| {
        match byte {
            _ if escaped => escaped = false,
            b'\\' if quoted => escaped = true,
            b'"' => quoted = !quoted,
            _ if quoted => {}
            b',' | b'}' if depth == 0 => return true,
            b'{' | b'[' => depth += 1,
            b'}' | b']' => depth = depth.saturating_sub(1),
            _ => {}
        }
        false
    })
}

/// Hands `visit` each element of an array.
pub fn elements<'a>(text: &'a [u8], mut visit: impl FnMut(&'a [u8])) -> Result<(), Fault> {
    walk_array(text, &mut Mending::default(), &mut visit).map(drop)
}

/// Returns the text after the array.
fn walk_array<'a>(
    text: &'a [u8],
    mending: &mut Mending,
    visit: &mut impl FnMut(&'a [u8]),
) -> Result<&'a [u8], Fault> {
    let mut jiter = parser(text);
    let (mut has_next, mut rest) =
        (jiter.next_array().map_err(fault)?.is_some(), &text[jiter.current_index()..]);
    while has_next {
        let (item, after) = mending.value(skip_spaces(rest))?;
        visit(item);
        jiter = parser(after);
        (has_next, rest) =
            (jiter.array_step().map_err(fault)?.is_some(), &after[jiter.current_index()..]);
    }
    Ok(rest)
}

/// Whether the text is exactly one JSON value.
pub fn is_whole(text: &[u8]) -> bool {
    Mending::default().value(text).is_ok_and(|(_, rest)| rest.is_empty())
}

/// Hands `visit` each of the objects that follow one another in the text, and each element of any array there.
pub(crate) fn documents<'a>(
    mut text: &'a [u8],
    mut visit: impl FnMut(&'a [u8]),
) -> Result<(), Fault> {
    let mut mending = Mending::default();
    loop {
        text = match text.first() {
            Some(b'[') => walk_array(text, &mut mending, &mut visit)?,
            Some(b'{') => {
                let (object, rest) = mending.value(text)?;
                visit(object);
                rest
            }
            _ => return Err(TRAILING.into()),
        };
        // Some write a comma between them, or a record separator.
        text = &text[text
            .iter()
            .take_while(|byte| byte.is_ascii_whitespace() || b",\x1e".contains(byte))
            .count()..];
        if text.is_empty() {
            return Ok(());
        }
    }
}

/// A string's contents, or any other value as it is written.
#[inline]
pub fn text(value: &[u8]) -> Result<Cow<'_, str>, Fault> {
    let plain = match value {
        [b'"', inner @ .., b'"'] if !inner.contains(&b'\\') => inner,
        [b'"', ..] => {
            let decode =
                |value: &[u8]| parser(value).next_str().map(|decoded| decoded.to_owned().into());
            return Mending::default().step(value, decode, Result::is_err).map_err(fault);
        }
        other => other,
    };
    std::str::from_utf8(plain).map(Cow::Borrowed).map_err(|_| "it is not UTF-8".into())
}
