//! Finds the parts of JSON text without building a tree. A part is handed on as its own text.

use std::borrow::Cow;

use jiter::{Jiter, JiterError};

use crate::plain;

/// Why some text is not JSON.
pub(crate) type Fault = String;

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
    mut visit: impl FnMut(&[u8], Result<&'a [u8], Fault>),
) -> Result<(), Fault> {
    let (mut separator, mut name) = (b'{', Vec::new());
    loop {
        while let Some((name, value, rest)) = plain::member(text, separator) {
            visit(name, Ok(value));
            (text, separator) = (rest, b',');
        }
        if separator == b',' && text == b"}" {
            return Ok(());
        }
        let mut jiter = parser(text);
        let next = if separator == b'{' { jiter.next_object() } else { jiter.next_key() };
        let Some(found) = next.map_err(fault)? else { return jiter.finish().map_err(fault) };
        found.as_bytes().clone_into(&mut name);
        let peek = jiter.peek().map_err(fault)?;
        let start = jiter.current_index();
        let value =
            jiter.known_skip(peek).map(|()| &text[start..jiter.current_index()]).map_err(fault);
        let length = value
            .as_ref()
            .map_or_else(|_| length_of_bad_value(&text[start..]), |value| Some(value.len()));
        visit(&name, value);
        let Some(length) = length else { return Ok(()) };
        (text, separator) = (&text[start + length..], b',');
    }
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
