//! A file of text, and its rows on their way into columns.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek};
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BinaryArray, RecordBatch};
use arrow::datatypes::SchemaRef;
use encoding_rs::Encoding;
use encoding_rs_rw::{DecodingReader, MalformedError};
use flate2::read::MultiGzDecoder;
use stoa_engine::catalog::{ColumnType, Declared};
use stoa_engine::expansion::{RowDecoder, json};

use crate::load::options::LoadOptions;
use crate::messages::Failure;
use crate::worker::writing::stored_schema;

/// As milliseconds, a smaller number is a time before 1973. It more likely counts seconds, or a spreadsheet's days.
const MIN_EPOCH_MS: f64 = 1e11;
const BUFFER_BYTES: usize = 64 << 10;
pub(super) const MALFORMED: &str = "it is not UTF-8, or not in the encoding that was given. Give the file's own, such as --encoding windows-1252";

pub(super) fn at_line(line: u64, cause: impl std::fmt::Display) -> Failure {
    Failure::Invalid(format!("line {line}: {cause}"))
}

pub(super) fn unreadable(error: io::Error) -> Failure {
    Failure::Invalid(format!("the file cannot be read: {error}"))
}

pub(super) fn unreadable_at(line: u64, error: io::Error) -> Failure {
    if is_malformed(&error) { at_line(line, MALFORMED) } else { unreadable(error) }
}

/// Whether some bytes are not in the encoding. Reading can go on after them.
pub(super) fn is_malformed(error: &io::Error) -> bool {
    MalformedError::wrapped_in(error).is_some()
}

pub(super) struct TextFile<'a> {
    file: &'a File,
    encoding: &'static Encoding,
}

impl<'a> TextFile<'a> {
    pub(super) fn new(file: &'a File, options: &LoadOptions) -> Result<TextFile<'a>, Failure> {
        let named = |label: &String| {
            Encoding::for_label(label.as_bytes()).ok_or_else(|| {
                Failure::Invalid(format!(
                    "{label:?} is not an encoding like windows-1252 or shift_jis"
                ))
            })
        };
        let encoding = options.encoding.as_ref().map_or(Ok(encoding_rs::UTF_8), named)?;
        Ok(TextFile { file, encoding })
    }

    /// From its start, decompressed. There is one reader at a time.
    fn bytes(&self) -> Result<Box<dyn BufRead + 'a>, Failure> {
        let (mut file, mut magic) = (self.file, [0; 2]);
        file.rewind().and_then(|()| file.read_at(&mut magic, 0))?;
        Ok(match magic {
            [0x1f, 0x8b] => Box::new(BufReader::new(MultiGzDecoder::new(file))),
            _ => Box::new(BufReader::with_capacity(BUFFER_BYTES, file)),
        })
    }

    /// The same as UTF-8. A byte order mark overrules the encoding.
    pub(super) fn read(&self) -> Result<impl BufRead + use<'a>, Failure> {
        let text = DecodingReader::new(self.bytes()?, self.encoding.new_decoder());
        Ok(BufReader::with_capacity(BUFFER_BYTES, text))
    }

    pub(super) fn begins_like_json(&self) -> Result<bool, Failure> {
        let visible =
            self.read()?.bytes().filter(|byte| !byte.as_ref().is_ok_and(u8::is_ascii_whitespace));
        // Reading the rows meets any error again, and knows its line.
        let start = Vec::from_iter(visible.take(2).map_while(Result::ok));
        Ok(matches!(start[..], [b'{', ..] | [b'[', b'{' | b'[' | b']']))
    }
}

/// Rows in the columns of a table. Bytes are written in hexadecimal, as `stoa sql` writes them.
pub(super) struct Rows<'a> {
    columns: &'a [Declared],
    schema: SchemaRef,
    decoder: RowDecoder,
}

fn from_hex(text: &str) -> Option<Vec<u8>> {
    let digits = text.strip_prefix("\\x").unwrap_or(text).as_bytes();
    let digit = |byte: u8| char::from(byte).to_digit(16);
    digits
        .chunks(2)
        .map(|pair| Some((16 * digit(pair[0])? + digit(*pair.get(1)?)?) as u8))
        .collect()
}

impl<'a> Rows<'a> {
    pub(super) fn new(columns: &'a [Declared]) -> Rows<'a> {
        let as_read = columns.iter().map(|column| match column.kind {
            ColumnType::Binary => Declared::new(&column.name, ColumnType::String),
            _ => column.clone(),
        });
        Rows {
            columns,
            schema: stored_schema(columns),
            decoder: RowDecoder::new(&as_read.collect::<Vec<_>>()),
        }
    }

    /// Gives the open row a value, as JSON.
    pub(super) fn push(&mut self, position: usize, value: &[u8]) -> Result<(), String> {
        let (Declared { name, kind }, text) =
            (&self.columns[position], || json::text(value).unwrap_or_default());
        match kind {
            _ if value == b"null" => {}
            ColumnType::Binary if from_hex(&text()).is_none() => {
                return Err(format!("{name}: bytes are written in hexadecimal"));
            }
            ColumnType::Date | ColumnType::Timestamp(_)
                if text().parse::<f64>().is_ok_and(|number| number.abs() < MIN_EPOCH_MS) =>
            {
                return Err(format!(
                    "{name}: {} is a number, not a date like 2026-03-04 or milliseconds since 1970",
                    text()
                ));
            }
            _ => {}
        }
        self.decoder.push(position, value);
        Ok(())
    }

    /// `fill` pushes the next row's values and returns its line, or `None` at the end.
    pub(super) fn batches(
        mut self,
        mut fill: impl FnMut(&mut Rows<'a>) -> Result<Option<u64>, Failure>,
    ) -> impl Iterator<Item = Result<RecordBatch, Failure>> {
        let mut next = move || {
            while !self.decoder.is_full()
                && let Some(line) = fill(&mut self)?
            {
                self.decoder.end_row().map_err(|cause| at_line(line, cause))?;
            }
            let arrays =
                self.decoder.finish().into_iter().zip(self.columns).map(|(array, column)| {
                    match column.kind {
                        ColumnType::Binary => Arc::new(
                            array
                                .as_string::<i32>()
                                .iter()
                                .map(|text| from_hex(text?))
                                .collect::<BinaryArray>(),
                        ) as ArrayRef,
                        _ => array,
                    }
                });
            Ok(Some(RecordBatch::try_new(self.schema.clone(), arrays.collect())?)
                .filter(|batch| batch.num_rows() > 0))
        };
        std::iter::from_fn(move || next().transpose())
    }
}
