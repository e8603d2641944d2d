//! Finds the parts of JSON text without building a tree. A part is handed on as its own text.

use std::borrow::Cow;

use jiter::{Jiter, JiterError};

/// Why some text is not JSON.
pub type Fault = String;

/// An event's value without what producers put around the JSON.
pub fn document(value: &[u8]) -> &[u8] {
    // A schema registry's serialiser writes a zero and a four-byte schema ID first.
    let value = match value {
        [0, _, _, _, _, rest @ ..] => rest,
        _ => value,
    };
    value.strip_prefix("\u{feff}".as_bytes()).unwrap_or(value).trim_ascii()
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
    mut text: &'a [u8],
    mut visit: impl FnMut(&str, Result<&'a [u8], Fault>),
) -> Result<(), Fault> {
    let mut jiter = parser(text);
    let mut name = String::new();
    let mut next = jiter.next_object().map_err(fault)?;
    while let Some(found) = next {
        // A name without escapes is part of the text, and needs no copy.
        let offset = found.as_ptr().addr().wrapping_sub(text.as_ptr().addr());
        let borrowed =
            text.get(offset..).and_then(|rest| rest.get(..found.len())).map(as_checked_text);
        if borrowed.is_none() {
            name.clear();
            name.push_str(found);
        }
        let peek = jiter.peek().map_err(fault)?;
        let start = jiter.current_index();
        match jiter.known_skip(peek) {
            Ok(()) => visit(borrowed.unwrap_or(&name), Ok(&text[start..jiter.current_index()])),
            Err(error) => {
                visit(borrowed.unwrap_or(&name), Err(fault(error)));
                let Some(length) = length_of_bad_value(&text[start..]) else { return Ok(()) };
                text = &text[start + length..];
                jiter = parser(text);
            }
        }
        next = jiter.next_key().map_err(fault)?;
    }
    jiter.finish().map_err(fault)
}

#[inline(always)]
fn as_checked_text(bytes: &[u8]) -> &str {
    std::str::from_utf8(bytes).expect("jiter checked this name")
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
    let mut jiter = parser(text);
    let mut next = jiter.next_array().map_err(fault)?;
    while let Some(peek) = next {
        let start = jiter.current_index();
        jiter.known_skip(peek).map_err(fault)?;
        visit(&text[start..jiter.current_index()]);
        next = jiter.array_step().map_err(fault)?;
    }
    Ok(())
}

/// A string's contents, or any other value as it is written.
#[inline]
pub fn text(value: &[u8]) -> Result<Cow<'_, str>, Fault> {
    let plain = match value {
        [b'"', inner @ .., b'"'] if !inner.contains(&b'\\') => inner,
        [b'"', ..] => {
            return parser(value)
                .next_str()
                .map(|decoded| decoded.to_owned().into())
                .map_err(fault);
        }
        other => other,
    };
    std::str::from_utf8(plain).map(Cow::Borrowed).map_err(|_| "it is not UTF-8".into())
}
