//! Adds the rows of a `COPY … FROM STDIN` to a table, all of them or none.

use std::io::{self, BufRead, BufReader, Read};

use arrow::array::{RecordBatch, StringArray, new_null_array};
use arrow::datatypes::SchemaRef;
use bytes::{Buf, Bytes};
use encoding_rs::Encoding;
use encoding_rs_rw::DecodingReader;
use stoa_engine::catalog::TableName;

use crate::change::Change;
use crate::encoding::Chunk;
use crate::messages::{Failure, ToServer};
use crate::postgres::copy_input::{Cell, CopyReader};
use crate::postgres::literals;
use crate::postgres::request::{Column, CopyFormat, CopyOptions, Ending, Note};
use crate::postgres::rows::forced;
use crate::postgres::types::Type;
use crate::worker::postgres::scope::Scope;
use crate::worker::{types, writing};

const BATCH_ROWS: usize = 8192;
const BATCH_BYTES: usize = 2 << 20;

/// The statement's input.
struct Input<I>(I, Bytes);

impl<I: Iterator<Item = io::Result<Chunk>>> Read for Input<I> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.1.is_empty() {
            let Some(chunk) = self.0.next() else { return Ok(0) };
            self.1 = chunk?.body;
        }
        (&mut self.1).reader().read(buffer)
    }
}

fn input(scope: &Scope, options: &CopyOptions) -> Result<Box<dyn BufRead>, Failure> {
    let bytes = Input(scope.link.input().fuse(), Bytes::new());
    if options.format == CopyFormat::Binary {
        return Ok(Box::new(BufReader::new(bytes)));
    }
    let named = |name: &String| {
        let label = name
            .strip_prefix("win")
            .filter(|page| page.starts_with('1'))
            .map(|page| format!("cp{page}"));
        Encoding::for_label(label.as_ref().unwrap_or(name).as_bytes())
            .ok_or_else(|| Failure::Invalid(format!("the encoding {name:?} is not supported")))
    };
    let encoding = options.encoding.as_ref().map_or(Ok(encoding_rs::UTF_8), named)?;
    Ok(Box::new(BufReader::new(DecodingReader::new(BufReader::new(bytes), encoding.new_decoder()))))
}

struct Loader<'a> {
    reader: CopyReader<'a, Box<dyn BufRead>>,
    options: &'a CopyOptions,
    schema: SchemaRef,
    /// Where each of a row's values goes.
    positions: Vec<usize>,
    force_null: Vec<bool>,
    force_not_null: Vec<bool>,
}

pub(super) fn load(
    scope: &Scope,
    table: &[String],
    names: &[String],
    options: &CopyOptions,
) -> Result<Ending, Failure> {
    scope.check_may_change()?;
    let name = match table {
        [database, .., _, _] if *database != scope.database => {
            return Err(Failure::Invalid(format!("the only catalog here is {:?}", scope.database)));
        }
        [.., schema, table] => TableName::new(schema, table),
        _ => TableName::new(scope.schema_for(&table.concat(), false), &table.concat()),
    };
    let columns = writing::columns_of(&scope.link, &name)?;
    let columns =
        columns.ok_or_else(|| Failure::Invalid(format!("there is no table named {name}")))?;
    let schema = types::in_zone(&writing::stored_schema(&columns), &scope.zone);
    let position = |name: &String| {
        let alike = || columns.iter().position(|column| column.name.eq_ignore_ascii_case(name));
        schema
            .index_of(name)
            .ok()
            .or_else(alike)
            .ok_or_else(|| Failure::Invalid(format!("there is no column {name}")))
    };
    let positions: Vec<_> = match names {
        [] => (0..columns.len()).collect(),
        _ => names.iter().map(position).collect::<Result<_, _>>()?,
    };
    if let Some(at) = (0..positions.len()).find(|at| positions[..*at].contains(&positions[*at])) {
        return Err(Failure::Invalid(format!("there are two columns named {}", names[at])));
    }
    let names = Vec::from_iter(positions.iter().map(|at| &*columns[*at].name));
    let types = positions.iter().map(|at| Type::of(schema.field(*at).data_type())).collect();
    let mut loader = Loader {
        reader: CopyReader::new(input(scope, options)?, options, types),
        force_null: forced(&options.force_null, &names)?,
        force_not_null: forced(&options.force_not_null, &names)?,
        options,
        schema,
        positions,
    };
    let mut has_begun = false;
    let next = || {
        // The client is asked for its rows only once the server has agreed to take them.
        if !std::mem::replace(&mut has_begun, true) {
            let columns = names.iter().map(|name| Column::of_text(name)).collect();
            scope.link.send(&ToServer::Note(Note::Columns(columns)), &Bytes::new())?;
            loader.read_header(&names)?;
        }
        loader.batch()
    };
    let batches = std::iter::repeat_with(next).map_while(Result::transpose);
    writing::write(&scope.link, Change::Insert(name), (&columns, &scope.zone), batches)?;
    Ok(Ending { change: Some("COPY".into()), rows: Some(0), ..Ending::default() })
}

impl Loader<'_> {
    fn row(&mut self) -> Result<Option<(Vec<Cell>, usize)>, Failure> {
        self.reader.next().map_err(|cause| {
            Failure::Invalid(format!("line {} of the data: {cause}", self.reader.line))
        })
    }

    fn read_header(&mut self, names: &[&str]) -> Result<(), Failure> {
        let header = if self.options.has_header { self.row()? } else { None };
        let found = header
            .iter()
            .flat_map(|(cells, _)| cells)
            .map(|cell| cell.text.as_deref().unwrap_or_default());
        match found.zip(names).find(|(found, name)| self.options.matches_header && found != *name) {
            Some((found, name)) => Err(Failure::Invalid(format!(
                "line 1 of the data: the header has {found:?} for the column {name}"
            ))),
            None => Ok(()),
        }
    }

    fn batch(&mut self) -> Result<Option<RecordBatch>, Failure> {
        let (mut texts, mut lines, mut size_bytes) =
            (vec![Vec::new(); self.positions.len()], Vec::new(), 0);
        while lines.len() < BATCH_ROWS
            && size_bytes < BATCH_BYTES
            && let Some((cells, row_bytes)) = self.row()?
        {
            size_bytes += row_bytes + 24 * cells.len();
            lines.push(self.reader.line);
            for (at, Cell { text, is_quoted }) in cells.into_iter().enumerate() {
                texts[at].push(match text {
                    None if self.force_not_null[at] => Some(self.options.null.clone()),
                    Some(text) if self.force_null[at] && is_quoted && text == self.options.null => {
                        None
                    }
                    text => text,
                });
            }
        }
        if lines.is_empty() {
            return Ok(None);
        }
        let nulls =
            self.schema.fields().iter().map(|field| new_null_array(field.data_type(), lines.len()));
        let mut columns: Vec<_> = nulls.collect();
        for (texts, position) in texts.into_iter().map(StringArray::from).zip(&self.positions) {
            let field = self.schema.field(*position);
            columns[*position] = literals::read(&texts, field.data_type()).map_err(|cause| {
                let fault = |(row, line)| {
                    Some((line, literals::read(&texts.slice(row, 1), field.data_type()).err()?))
                };
                let (line, cause) =
                    lines.iter().enumerate().find_map(fault).unwrap_or((&lines[0], cause));
                Failure::Invalid(format!(
                    "line {line} of the data, column {}: {cause}",
                    field.name()
                ))
            })?;
        }
        Ok(Some(RecordBatch::try_new(self.schema.clone(), columns)?))
    }
}
