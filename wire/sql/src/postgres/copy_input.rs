//! Splits the data of a `COPY … FROM STDIN` into rows, and those into the texts of their values.

use std::io::{BufRead, Read};

use encoding_rs_rw::MalformedError;

use crate::postgres::binary::SIGNATURE;
use crate::postgres::binary_input::{spell, utf8};
use crate::postgres::request::{CopyFormat, CopyOptions};
use crate::postgres::types::Type;

const MAX_ROW_BYTES: usize = 32 << 20;

pub(crate) struct Cell {
    pub(crate) text: Option<String>,
    /// In CSV. Without quotes, the text that stands for null is null.
    pub(crate) is_quoted: bool,
}

pub(crate) struct CopyReader<'a, R> {
    input: R,
    options: &'a CopyOptions,
    types: Vec<Type>,
    /// Of the row that was read last. In the binary format, each row is a line.
    pub(crate) line: u64,
    lines_read: u64,
    row_bytes: usize,
    has_ended: bool,
    /// As the first line does.
    ends_with_bare_return: Option<bool>,
}

impl<'a, R: BufRead> CopyReader<'a, R> {
    pub(crate) fn new(input: R, options: &'a CopyOptions, types: Vec<Type>) -> Self {
        CopyReader {
            input,
            options,
            types,
            line: 0,
            lines_read: 0,
            row_bytes: 0,
            has_ended: false,
            ends_with_bare_return: None,
        }
    }

    /// Also gives the size of the row.
    pub(crate) fn next(&mut self) -> Result<Option<(Vec<Cell>, usize)>, String> {
        if self.has_ended {
            return Ok(None);
        }
        (self.line, self.row_bytes) = (self.lines_read + 1, 0);
        let row = match self.options.format {
            CopyFormat::Binary => self.binary_row()?,
            _ => self.text_row()?,
        };
        if row.is_none() {
            self.has_ended = true;
            self.check_end()?;
        }
        Ok(row.map(|row| (row, self.row_bytes)))
    }

    /// Rows after the mark for the end would be lost in silence.
    fn check_end(&mut self) -> Result<(), String> {
        while let Some(byte) = self.take()? {
            if !byte.is_ascii_whitespace() {
                return Err("there is more after the mark that ends the data".into());
            }
        }
        Ok(())
    }

    fn peek(&mut self) -> Result<Option<u8>, String> {
        let describe = |error| match MalformedError::wrapped_in(&error) {
            Some(_) => "it is not UTF-8, or not in the ENCODING that was given".to_owned(),
            None => error.to_string(),
        };
        Ok(self.input.fill_buf().map_err(describe)?.first().copied())
    }

    fn count(&mut self, bytes: usize) -> Result<(), String> {
        self.row_bytes += bytes;
        match self.row_bytes > MAX_ROW_BYTES {
            true => Err(format!("a row has at most {} MiB", MAX_ROW_BYTES >> 20)),
            false => Ok(()),
        }
    }

    fn take_if(&mut self, is_wanted: impl Fn(u8) -> bool) -> Result<Option<u8>, String> {
        let byte = self.peek()?.filter(|byte| is_wanted(*byte));
        self.input.consume(usize::from(byte.is_some()));
        self.count(usize::from(byte.is_some())).map(|()| byte)
    }

    fn take(&mut self) -> Result<Option<u8>, String> {
        self.take_if(|_| true)
    }

    fn text_row(&mut self) -> Result<Option<Vec<Cell>>, String> {
        let CopyOptions { format, delimiter, quote, escape, .. } = *self.options;
        let (mut cells, mut written) = (Vec::new(), Vec::new());
        let (mut is_quoted, mut is_inside) = (false, false);
        if self.peek()?.is_none() {
            return Ok(None);
        }
        loop {
            match self.take()? {
                None if is_inside => return Err("a quote is not closed".into()),
                Some(byte) if is_inside => {
                    let escaped = match byte == escape {
                        true => self.take_if(|next| next == quote || next == escape)?,
                        false => None,
                    };
                    is_inside = escaped.is_some() || byte != quote;
                    written.extend(is_inside.then_some(escaped.unwrap_or(byte)));
                    self.lines_read += u64::from(byte == b'\n');
                }
                Some(byte) if byte == quote && format == CopyFormat::Csv => {
                    (is_quoted, is_inside) = (true, true)
                }
                Some(b'\\') if format == CopyFormat::Text => {
                    written.extend([b'\\'].into_iter().chain(self.take()?))
                }
                Some(byte) if byte == delimiter => {
                    cells.push(self.cell(&written, std::mem::take(&mut is_quoted))?);
                    written.clear();
                    if cells.len() >= self.types.len() {
                        return Err(format!(
                            "the row has more values than the {} of this COPY",
                            self.types.len()
                        ));
                    }
                }
                end @ (None | Some(b'\n' | b'\r')) => {
                    let is_bare =
                        end == Some(b'\r') && self.take_if(|next| next == b'\n')?.is_none();
                    if end.is_some()
                        && *self.ends_with_bare_return.get_or_insert(is_bare) != is_bare
                    {
                        return Err("some lines end with a carriage return alone and some do not; quote or escape one that is data".into());
                    }
                    self.lines_read += 1;
                    if cells.is_empty() && !is_quoted && written == b"\\." {
                        return Ok(None);
                    }
                    // A blank line cannot be a row of several values.
                    if cells.is_empty() && !is_quoted && written.is_empty() && self.types.len() > 1
                    {
                        self.line += 1;
                        match self.peek()? {
                            Some(_) => continue,
                            None => return Ok(None),
                        }
                    }
                    cells.push(self.cell(&written, is_quoted)?);
                    return self.check_count(cells.len()).map(|()| Some(cells));
                }
                Some(byte) => written.push(byte),
            }
        }
    }

    fn check_count(&self, count: usize) -> Result<(), String> {
        match count == self.types.len() {
            true => Ok(()),
            false => Err(format!(
                "the row has {count} of {} values; check the FORMAT and the DELIMITER",
                self.types.len()
            )),
        }
    }

    fn cell(&self, written: &[u8], is_quoted: bool) -> Result<Cell, String> {
        let text = match self.options.format {
            _ if !is_quoted && written == self.options.null.as_bytes() => None,
            CopyFormat::Text if written.contains(&b'\\') => Some(utf8(&unescaped(written))?.into()),
            _ => Some(
                utf8(written).map_err(|cause| cause + "; name the file's ENCODING")?.to_owned(),
            ),
        };
        Ok(Cell { text, is_quoted })
    }

    fn exactly(&mut self, length: usize) -> Result<Vec<u8>, String> {
        self.count(length)?;
        let mut bytes = Vec::new();
        let read = (&mut self.input).take(length as u64).read_to_end(&mut bytes);
        match read.map_err(|error| error.to_string())? == length {
            true => Ok(bytes),
            false => Err("the data ends inside a row".into()),
        }
    }

    fn number(&mut self, size: usize) -> Result<i64, String> {
        Ok(bytes::Buf::get_int(&mut &self.exactly(size)?[..], size))
    }

    fn binary_row(&mut self) -> Result<Option<Vec<Cell>>, String> {
        if self.lines_read == 0 {
            if self.exactly(SIGNATURE.len())? != SIGNATURE || self.number(4)? >> 16 != 0 {
                return Err("the data does not begin as binary COPY does".into());
            }
            let extension_bytes = self.number(4)? as u32;
            self.exactly(extension_bytes as usize)?;
        }
        self.lines_read += 1;
        match if self.peek()?.is_some() { self.number(2)? } else { -1 } {
            -1 => return Ok(None),
            count => self.check_count(count as u16 as usize)?,
        }
        let count = self.types.len();
        let cell = |position: usize| {
            let text = match self.number(4)? {
                -1 => None,
                length => Some(self.exactly(length as u32 as usize)?),
            };
            let text = text.map(|bytes| spell(self.types[position], &bytes)).transpose()?;
            Ok(Cell { text, is_quoted: false })
        };
        (0..count).map(cell).collect::<Result<_, String>>().map(Some)
    }
}

/// Reads the escapes that begin with a backslash, as in COPY's text format.
pub fn unescaped(mut rest: &[u8]) -> Vec<u8> {
    // The byte that some digits give, and how many they are.
    let number = |digits: &[u8], most: usize, radix: u32| {
        let digits = digits.iter().take(most).map_while(|digit| char::from(*digit).to_digit(radix));
        digits.fold((0, 0), |(sum, count), digit| (sum * radix + digit, count + 1))
    };
    let mut bytes = Vec::with_capacity(rest.len());
    loop {
        let (byte, length) = match rest {
            [] => return bytes,
            [b'\\', b'0'..=b'7', ..] => {
                let (byte, count) = number(&rest[1..], 3, 8);
                (byte as u8, count + 1)
            }
            [b'\\', b'x', digit, ..] if digit.is_ascii_hexdigit() => {
                let (byte, count) = number(&rest[2..], 2, 16);
                (byte as u8, count + 2)
            }
            [b'\\', letter, ..] => {
                let control = b"btnvfr".iter().position(|known| known == letter);
                (control.map_or(*letter, |at| at as u8 + 8), 2)
            }
            [byte, ..] => (*byte, 1),
        };
        bytes.push(byte);
        rest = &rest[length..];
    }
}
