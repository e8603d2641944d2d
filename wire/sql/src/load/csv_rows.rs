//! The rows of a CSV file: which delimiter it has, and where its table begins and ends.

use std::collections::{HashMap, VecDeque};
use std::io::{self, BufRead, Read};

use csv::{ReaderBuilder, StringRecord};

use crate::load::options::LoadOptions;
use crate::load::text::{MALFORMED, TextFile, at_line, is_malformed, unreadable};
use crate::messages::Failure;

/// Where two fit as well, the earlier is less likely to be part of the text.
const DELIMITERS: [u8; 4] = *b"\t;|,";
const SAMPLE_ROWS: usize = 200;

pub(super) struct Row {
    pub(super) line: u64,
    pub(super) cells: StringRecord,
}

impl Row {
    pub(super) fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.trim().is_empty()).count()
    }
}

#[derive(Clone, Copy)]
pub(super) struct Layout {
    pub(super) delimiter: u8,
    /// Of the header, or else of the first row.
    pub(super) first_line: u64,
    /// Rows above that, which seem to be a title.
    pub(super) title_rows: usize,
    skip_last: usize,
}

impl Layout {
    pub(super) fn find(file: &TextFile<'_>, options: &LoadOptions) -> Result<Layout, Failure> {
        // Excel's way of naming the delimiter.
        let start = Vec::from_iter(file.read()?.bytes().take(8).map_while(Result::ok));
        let named = match start.strip_prefix(b"\"").unwrap_or(&start) {
            [b's' | b'S', b'e' | b'E', b'p' | b'P', b'=', delimiter, b'\r' | b'\n' | b'"', ..] => {
                Some(*delimiter)
            }
            _ => None,
        };
        let given = match options.delimiter.as_deref().map(str::as_bytes) {
            None => named,
            Some(b"tab" | b"\\t") => Some(b'\t'),
            Some([one]) if !b"\"\r\n".contains(one) => Some(*one),
            Some(_) => {
                return Err(Failure::invalid("the delimiter is one ASCII character, or tab"));
            }
        };
        let first_line = options.skip.unwrap_or(named.is_some().into()).saturating_add(1);
        let mut best = None;
        for delimiter in given.map_or(DELIMITERS.to_vec(), |given| vec![given]) {
            let layout = Layout { delimiter, first_line, title_rows: 0, skip_last: 0 };
            let sample: Vec<_> =
                layout.rows(file)?.take(SAMPLE_ROWS).map_while(Result::ok).collect();
            let mut counts = HashMap::<usize, usize>::new();
            sample
                .iter()
                .filter(|row| row.cells.len() > 1)
                .for_each(|row| *counts.entry(row.cells.len()).or_default() += 1);
            let (width, rows) =
                counts.into_iter().max_by_key(|(width, rows)| (*rows, *width)).unwrap_or((1, 0));
            if best.as_ref().is_none_or(|(best_rows, _, _, _)| {
                rows > *best_rows || (*best_rows, delimiter) == (0, b',')
            }) {
                best = Some((rows, width, layout, sample));
            }
        }
        let (rows, width, mut layout, sample) = best.expect("there is a delimiter");
        let is_title = |row: &&Row| {
            let is_comment = row.cells[0].starts_with('#') && row.cells.len() < width;
            is_comment
                || row.filled() == 1 && !row.cells[0].trim().is_empty()
                || 2 * row.filled() < width && row.cells.len() != width
        };
        let titles = sample.iter().take_while(is_title).count();
        // In a file of one column, a few cells may have a delimiter.
        if let Some(header) = sample.get(titles).filter(|_| {
            options.skip.is_none()
                && options.header != Some(false)
                && 2 * rows > sample.len() - titles
        }) {
            (layout.first_line, layout.title_rows) = (header.line, titles);
        }
        Ok(Layout { skip_last: options.skip_last.unwrap_or(0).into(), ..layout })
    }

    /// Without those that are empty.
    pub(super) fn rows<'a>(
        self,
        file: &TextFile<'a>,
    ) -> Result<impl Iterator<Item = Result<Row, Failure>> + use<'a>, Failure> {
        let lines =
            Lines { text: file.read()?, layout: self, line: 1, state: State::LineStart, last: 0 };
        let records = ReaderBuilder::new()
            .has_headers(false)
            .flexible(true)
            .delimiter(self.delimiter)
            .from_reader(lines)
            .into_records();
        let mut rows = records.filter_map(|record| match record {
            Ok(cells) => {
                let row = Row { line: cells.position().map_or(0, csv::Position::line), cells };
                let has_zeros = row.cells.as_slice().contains('\0');
                (row.filled() > 0).then(|| {
                    if has_zeros {
                        Err(at_line(
                            row.line,
                            "it has zero bytes. If the file is UTF-16, give --encoding utf-16le",
                        ))
                    } else {
                        Ok(row)
                    }
                })
            }
            Err(error) => Some(Err(match error.into_kind() {
                csv::ErrorKind::Io(error) if error.kind() == io::ErrorKind::Other => {
                    Failure::invalid(error)
                }
                csv::ErrorKind::Io(error) => unreadable(error),
                _ => Failure::invalid("the file is not CSV"),
            })),
        });
        let mut ahead = VecDeque::new();
        Ok(std::iter::from_fn(move || {
            while ahead.len() <= self.skip_last {
                match rows.next()? {
                    Ok(row) => ahead.push_back(row),
                    failure => return Some(failure),
                }
            }
            ahead.pop_front().map(Ok)
        }))
    }
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    LineStart,
    CellStart,
    /// After a space at the start of a cell.
    Indented,
    Plain,
    /// With the line of the opening quote.
    Quoted(u64),
    /// After a quote that may close the cell, or be the first of two.
    AfterQuote(u64),
}

/// Stands before the CSV reader, which accepts any text and counts lines loosely. It ends every line with
/// one line feed, keeps blank ones, and refuses a quote that would swallow the rows after it.
struct Lines<R> {
    text: R,
    layout: Layout,
    line: u64,
    state: State,
    last: u8,
}

fn unclosed(line: u64) -> io::Error {
    io::Error::other(format!(
        "line {line}: a quote is opened there, and not closed. Write a quote inside a cell twice"
    ))
}

impl<R: BufRead> Read for Lines<R> {
    fn read(&mut self, output: &mut [u8]) -> io::Result<usize> {
        let mut filled = 0;
        while filled == 0 {
            let bytes = match self.text.fill_buf() {
                Err(error) if !is_malformed(&error) => return Err(error),
                Err(_) if self.line < self.layout.first_line => continue,
                Err(_) => return Err(io::Error::other(format!("line {}: {MALFORMED}", self.line))),
                Ok(bytes) => bytes,
            };
            // A byte gives at most two.
            let bytes = &bytes[..bytes.len().min(output.len() / 2)];
            if bytes.is_empty() {
                return if let State::Quoted(line) = self.state {
                    Err(unclosed(line))
                } else {
                    Ok(0)
                };
            }
            let mut put = |byte| {
                output[filled] = byte;
                filled += 1;
            };
            for &byte in bytes {
                let is_pair = std::mem::replace(&mut self.last, byte) == b'\r' && byte == b'\n';
                let (byte, is_skipped) =
                    (if byte == b'\r' { b'\n' } else { byte }, self.line < self.layout.first_line);
                if is_pair
                    || is_skipped && byte != b'\n'
                    || byte == 0x1a && self.state == State::LineStart
                {
                    continue;
                }
                self.state = match (self.state, byte) {
                    (State::Quoted(line), b'"') => State::AfterQuote(line),
                    (State::Quoted(line), _) | (State::AfterQuote(line), b'"') => {
                        State::Quoted(line)
                    }
                    (state, b'\n') => {
                        if matches!(state, State::LineStart | State::Indented) {
                            put(b' ');
                        }
                        State::LineStart
                    }
                    (_, byte) if byte == self.layout.delimiter => State::CellStart,
                    (State::AfterQuote(line), _) if line < self.line => return Err(unclosed(line)),
                    (State::LineStart | State::CellStart | State::Indented, b'"') => {
                        State::Quoted(self.line)
                    }
                    // One space after a delimiter is held back, since a quote may follow it.
                    (State::CellStart, b' ') => {
                        self.state = State::Indented;
                        continue;
                    }
                    (State::Indented, _) => {
                        put(b' ');
                        State::Plain
                    }
                    _ => State::Plain,
                };
                self.line += u64::from(byte == b'\n');
                put(byte);
            }
            let used = bytes.len();
            self.text.consume(used);
        }
        Ok(filled)
    }
}
