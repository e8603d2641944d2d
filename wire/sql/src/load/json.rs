//! Loads JSON objects: one on each line, or laid out over several, or all in one array.

use std::collections::HashMap;
use std::io::BufRead;

use stoa_engine::expansion::{Inference, json};

use crate::load::target::{Target, position_in, unknown_column};
use crate::load::text::{Rows, TextFile, at_line, unreadable_at};
use crate::messages::Failure;

const MAX_OBJECT_BYTES: usize = 256 << 20;

pub(super) fn load(file: &TextFile<'_>, target: &mut Target<'_>) -> Result<(), Failure> {
    let columns = match target.columns.clone() {
        Some(columns) => columns,
        None => {
            let (mut inference, mut objects) = (Inference::default(), Objects::new(file.read()?));
            while let Some((line, object)) = objects.next()? {
                json::members(object, |_, _| {}).map_err(|cause| at_line(line, cause))?;
                inference.add(object);
            }
            Some(inference.columns())
                .filter(|columns| !columns.is_empty())
                .ok_or_else(|| Failure::invalid("the file has no object with a field"))?
        }
    };
    let (mut objects, mut positions) =
        (Objects::new(file.read()?), HashMap::<Vec<u8>, usize>::new());
    let batches = Rows::new(&columns).batches(|rows| {
        let Some((line, object)) = objects.next()? else { return Ok(None) };
        let mut outcome = Ok(());
        let mut push = |name: &[u8], value: Result<&[u8], String>| {
            let position = match positions.get(name) {
                Some(position) => *position,
                None => {
                    let text = String::from_utf8_lossy(name);
                    *positions.entry(name.to_vec()).or_insert(
                        position_in(&columns, &text)
                            .ok_or_else(|| unknown_column(&columns, &text))?,
                    )
                }
            };
            rows.push(position, value?)
        };
        let parsed = json::members(object, |name, value| {
            if outcome.is_ok() {
                outcome = push(name, value);
            }
        });
        parsed.and(outcome).map(|()| Some(line)).map_err(|cause| at_line(line, cause))
    });
    target.write(&columns, batches)?;
    target.note_absent(&positions.into_values().collect::<Vec<_>>());
    Ok(())
}

/// Finds where each object ends, by its brackets.
struct Objects<R> {
    text: R,
    line: u64,
    is_in_array: bool,
    object: Vec<u8>,
}

impl<R: BufRead> Objects<R> {
    fn new(text: R) -> Objects<R> {
        Objects { text, line: 1, is_in_array: false, object: Vec::new() }
    }

    /// With the line on which it begins.
    fn next(&mut self) -> Result<Option<(u64, &[u8])>, Failure> {
        self.object.clear();
        let (mut first_line, mut depth, mut is_in_string, mut is_escaped) =
            (self.line, 0_usize, false, false);
        let unclosed = |line| at_line(line, "the object that begins there is cut short");
        loop {
            let (bytes, mut used) =
                (self.text.fill_buf().map_err(|error| unreadable_at(self.line, error))?, 0);
            match bytes {
                [] if depth > 0 => return Err(unclosed(first_line)),
                [] if self.is_in_array => {
                    return Err(at_line(self.line, "the file ends inside its array"));
                }
                [] => return Ok(None),
                _ if self.object.len() > MAX_OBJECT_BYTES => return Err(unclosed(first_line)),
                _ => {}
            }
            for &byte in bytes {
                used += 1;
                self.line += u64::from(byte == b'\n');
                match byte {
                    b'\n' if is_in_string => return Err(unclosed(first_line)),
                    _ if is_in_string => {
                        (is_in_string, is_escaped) =
                            (is_escaped || byte != b'"', !is_escaped && byte == b'\\')
                    }
                    b'{' if depth == 0 => (depth, first_line) = (1, self.line),
                    // Files that were joined may each have had a byte order mark.
                    b' ' | b'\t' | b'\r' | b'\n' | b',' | 0x1a | 0x1e | 0xef | 0xbb | 0xbf
                        if depth == 0 =>
                    {
                        continue;
                    }
                    b'[' | b']' if depth == 0 && self.is_in_array == (byte == b']') => {
                        self.is_in_array ^= true;
                        continue;
                    }
                    _ if depth == 0 => return Err(at_line(self.line, "it is not a JSON object")),
                    b'"' => is_in_string = true,
                    b'{' | b'[' => depth += 1,
                    b'}' | b']' => depth -= 1,
                    _ => {}
                }
                self.object.push(byte);
                if depth == 0 {
                    break;
                }
            }
            self.text.consume(used);
            if depth == 0 && !self.object.is_empty() {
                return Ok(Some((first_line, &self.object)));
            }
        }
    }
}
