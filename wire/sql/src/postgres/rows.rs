//! Rows as the messages that a PostgreSQL client gets. A chunk's header is the number of its rows.

use std::io;

use bytes::BufMut;

use crate::encoding::Chunk;
use crate::messages::Failure;
use crate::postgres::binary::{SIGNATURE, with_length};
use crate::postgres::request::{Column, CopyFormat, CopyOptions, Layout};
use crate::postgres::values::Values;

const CHUNK_BYTES: usize = 128 << 10;

pub(crate) struct RowWriter<'a, S> {
    layout: &'a Layout,
    /// For each column: whether it is binary or, in CSV, whether it always has quotes.
    flags: Vec<bool>,
    /// What a binary `COPY` must begin with. It goes in the first row's message, where clients look for it.
    opening: Vec<u8>,
    output: Vec<u8>,
    count: u32,
    send: S,
}

/// Whether a `FORCE_` option names each of the columns.
pub(crate) fn forced(option: &[String], columns: &[&str]) -> Result<Vec<bool>, Failure> {
    if let Some(name) = option.iter().find(|name| *name != "*" && !columns.contains(&&***name)) {
        return Err(Failure::Invalid(format!("there is no column {name:?} in this COPY")));
    }
    Ok(columns.iter().map(|own| option.iter().any(|name| name == own || name == "*")).collect())
}

fn message(kind: u8, output: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) {
    output.push(kind);
    with_length(true, output, write);
}

impl<'a, S: FnMut(Chunk) -> io::Result<()>> RowWriter<'a, S> {
    pub(crate) fn new(layout: &'a Layout, columns: &[Column], send: S) -> Result<Self, Failure> {
        let names = Vec::from_iter(columns.iter().map(|column| &*column.name));
        let (mut opening, mut output) = (Vec::new(), Vec::new());
        let flags = match layout {
            Layout::Rows(formats) => match formats[..] {
                [] => vec![false; names.len()],
                [all] => vec![all; names.len()],
                _ if formats.len() == names.len() => formats.clone(),
                _ => {
                    return Err(Failure::invalid(
                        "the result has changed its columns since it was prepared",
                    ));
                }
            },
            Layout::Copy(options) if options.format == CopyFormat::Binary => {
                opening = [SIGNATURE, &[0; 8]].concat();
                vec![true; names.len()]
            }
            Layout::Copy(options) => {
                if options.has_header {
                    message(b'd', &mut output, |output| {
                        for (number, name) in names.iter().enumerate() {
                            output.extend((number > 0).then_some(options.delimiter));
                            field(name.as_bytes(), options, false, output);
                        }
                        output.push(b'\n');
                    });
                }
                forced(&options.force_quote, &names)?
            }
        };
        Ok(RowWriter { layout, flags, opening, output, count: 0, send })
    }

    pub(crate) fn write(&mut self, columns: &[Values], rows: usize) -> io::Result<()> {
        let mut text = Vec::new();
        for row in 0..rows {
            let cells = columns.iter().zip(&self.flags);
            match self.layout {
                Layout::Copy(options) if options.format != CopyFormat::Binary => {
                    message(b'd', &mut self.output, |output| {
                        for (number, (values, has_quotes)) in cells.enumerate() {
                            output.extend((number > 0).then_some(options.delimiter));
                            if values.is_null(row) {
                                output.extend_from_slice(options.null.as_bytes());
                                continue;
                            }
                            text.clear();
                            values.text(row, &mut text);
                            field(&text, options, *has_quotes, output);
                        }
                        output.push(b'\n');
                    })
                }
                layout => {
                    let kind = if matches!(layout, Layout::Rows(_)) { b'D' } else { b'd' };
                    message(kind, &mut self.output, |output| {
                        output.append(&mut self.opening);
                        output.put_i16(columns.len() as i16);
                        cells.for_each(|(values, is_binary)| values.cell(row, *is_binary, output));
                    })
                }
            }
            self.count += 1;
            if self.output.len() >= CHUNK_BYTES {
                self.flush()?;
                self.output.reserve(CHUNK_BYTES + 4096);
            }
        }
        self.flush()
    }

    fn flush(&mut self) -> io::Result<()> {
        if self.output.is_empty() {
            return Ok(());
        }
        let header = std::mem::take(&mut self.count).to_le_bytes().to_vec().into();
        (self.send)(Chunk { header, body: std::mem::take(&mut self.output).into() })
    }

    pub(crate) fn finish(mut self) -> io::Result<()> {
        if matches!(self.layout, Layout::Copy(options) if options.format == CopyFormat::Binary) {
            message(b'd', &mut self.output, |output| {
                output.append(&mut self.opening);
                output.put_i16(-1);
            });
        }
        self.flush()
    }
}

/// One value of a `COPY` in text or CSV.
fn field(text: &[u8], options: &CopyOptions, has_quotes: bool, output: &mut Vec<u8>) {
    let CopyOptions { delimiter, quote, escape, .. } = *options;
    if options.format == CopyFormat::Text {
        return text.iter().for_each(|byte| match *byte {
            8..=13 => output.extend([b'\\', b"btnvfr"[usize::from(byte - 8)]]),
            _ if *byte == b'\\' || *byte == delimiter => output.extend([b'\\', *byte]),
            _ => output.push(*byte),
        });
    }
    let is_special = |byte: &u8| [delimiter, quote, b'\n', b'\r'].contains(byte);
    let is_misread = text == options.null.as_bytes() || text == b"\\.";
    if !has_quotes && !is_misread && !text.iter().any(is_special) {
        return output.extend_from_slice(text);
    }
    output.push(quote);
    for byte in text {
        output.extend([quote, escape].contains(byte).then_some(escape));
        output.push(*byte);
    }
    output.push(quote);
}
