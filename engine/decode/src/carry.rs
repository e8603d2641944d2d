//! Casts the rows of an expansion's table to the columns of its rebuild.
//!
//! A value converts as it would from an event. One that does not fit is an `_error`, and then `_value` has
//! the old row as JSON, unless it has the event already.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, BooleanArray, RecordBatch, StringArray};
use arrow::datatypes::{self as types, DataType, FieldRef, Schema};
use stoa_catalog::{Expansion, Table, provenance};
use stoa_format::{ColumnType, FieldId, TimeUnit, versions};

use crate::column::ColumnBuilder;
use crate::input::Scanned;
use crate::report::{Report, ReportPath};
use crate::tape::{Decoded, Tape, Token};

/// The position of an old column, and then those of any fields inside it.
#[derive(Debug)]
struct OldColumn(Vec<usize>);

impl OldColumn {
    /// The field at `path` in the column at `position`, with its type.
    fn inside<'a>(
        table: &'a Table,
        position: usize,
        path: &[String],
    ) -> Option<(OldColumn, &'a ColumnType)> {
        let (mut positions, mut kind) = (vec![position], &table.columns()[position].kind);
        for name in path {
            let ColumnType::Struct(fields) = kind else { return None };
            kind = &fields
                [*positions.push_mut(fields.iter().position(|field| field.name == *name)?)]
            .kind;
        }
        Some((OldColumn(positions), kind))
    }

    fn of<'a>(&self, rows: &'a RecordBatch) -> &'a ArrayRef {
        self.0[1..].iter().fold(rows.column(self.0[0]), |column, at| column.as_struct().column(*at))
    }
}

#[derive(Debug)]
pub struct Carrier {
    /// Each new column that has an old one.
    kept: Vec<(FieldRef, OldColumn)>,
    cast: Vec<(FieldRef, OldColumn, ColumnBuilder)>,
    /// `_error` and `_value`.
    faults: [FieldRef; 2],
    /// The column that says that a row was carried over, if the table has one.
    mark: Option<FieldRef>,
    /// The positions of the old columns that are not the expansion's own.
    declared: Vec<usize>,
    tape: Tape,
    report: Report,
}

impl Carrier {
    /// A new column continues the old one of its name, or else one that read the same field or a struct around it.
    pub fn new(old: (&Expansion, &Table), new: (&Expansion, &Table)) -> Carrier {
        let source = |(rule, table): (&Expansion, &Table), id| {
            let mapping = rule.mappings.iter().find(|mapping| mapping.column == id)?;
            Some((table.filling().rule(id).part, mapping.path.clone()))
        };
        let sources = Vec::from_iter(old.1.columns().iter().map(|column| source(old, column.id)));
        let (mut kept, mut cast) = (Vec::new(), Vec::new());
        let all = || new.1.columns().iter().zip(new.1.schema().fields());
        for (column, field) in all()
            .filter(|(column, _)| ![provenance::ERROR, provenance::VALUE].contains(&&*column.name))
        {
            let by_source = || {
                let (part, path) = source(new, column.id)?;
                sources.iter().enumerate().find_map(|(at, old_source)| {
                    let (_, around) = old_source.as_ref().filter(|(own, _)| *own == part)?;
                    OldColumn::inside(old.1, at, path.strip_prefix(&around[..])?)
                })
            };
            let by_name = old.1.columns().iter().position(|old| old.name == column.name);
            match by_name.and_then(|at| OldColumn::inside(old.1, at, &[])).or_else(by_source) {
                Some((at, kind)) if *kind == column.kind => kept.push((field.clone(), at)),
                Some((at, _)) => cast.push((
                    field.clone(),
                    at,
                    ColumnBuilder::new(&column.kind, new.1.filling().rule(column.id).unit),
                )),
                None => {}
            }
        }
        // They are the last of both tables' stored columns.
        let (of_versions, width) = (old.1.version_fields(), old.1.schema().fields().len());
        let of_versions = of_versions.iter().cloned().zip(width - of_versions.len()..);
        let (mark, of_versions): (Vec<_>, Vec<_>) =
            of_versions.partition(|(field, _)| FieldId::of(field) == Some(versions::IS_CARRIED));
        kept.extend(of_versions.into_iter().map(|(field, at)| (field, OldColumn(vec![at]))));
        let mark = mark.into_iter().next().map(|(field, _)| field);
        let field = |name| {
            all().find(|(column, _)| column.name == name).expect("the catalog added it").1.clone()
        };
        let declared = (0..sources.len())
            .filter(|at| !old.1.is_provenance(&old.1.columns()[*at].name))
            .collect();
        let faults = [provenance::ERROR, provenance::VALUE].map(field);
        Carrier {
            kept,
            cast,
            faults,
            mark,
            declared,
            tape: Tape::default(),
            report: Report::default(),
        }
    }

    /// `rows` has the old table's columns, in their order.
    pub fn carry(&mut self, rows: &RecordBatch) -> RecordBatch {
        let (old_errors, old_values) = (
            rows[provenance::ERROR].as_string::<i32>(),
            rows[provenance::VALUE].as_binary::<i32>(),
        );
        let (mut errors, mut values) = (Vec::new(), Vec::new());
        for (row, (old_error, old_value)) in old_errors.iter().zip(old_values).enumerate() {
            for (field, at, builder) in &mut self.cast {
                let path = ReportPath::ROOT.join(field.name());
                self.tape.begin(usize::MAX);
                match record(&mut self.tape, at.of(rows), row) {
                    Ok(()) => builder.push_taped(
                        Decoded::plain(&self.tape, &[]).root(),
                        &path,
                        &mut self.report,
                    ),
                    Err(fault) => {
                        self.report.error(&path, fault);
                        builder.push_nulls(1);
                    }
                }
            }
            let error = self.report.end_row().0.then(|| self.report.last_error().to_owned());
            values.push(
                old_value
                    .map(<[u8]>::to_vec)
                    .or_else(|| error.as_ref().and_then(|_| self.as_json(rows, row))),
            );
            errors.push(
                old_error
                    .map(str::to_owned)
                    .into_iter()
                    .chain(error)
                    .reduce(|old, new| format!("{old}; {new}")),
            );
        }
        self.report.finish();
        self.tape.shrink();
        let kept = self.kept.iter().map(|(field, at)| (field.clone(), at.of(rows).clone()));
        let cast =
            self.cast.iter_mut().map(|(field, _, builder)| (field.clone(), builder.finish()));
        let faults: [ArrayRef; 2] =
            [Arc::new(StringArray::from(errors)), Arc::new(BinaryArray::from_iter(values))];
        let marks: ArrayRef = Arc::new(BooleanArray::from(vec![true; rows.num_rows()]));
        let mark = self.mark.clone().map(|field| (field, marks));
        let (fields, columns): (Vec<_>, Vec<_>) =
            kept.chain(cast).chain(mark).chain(self.faults.clone().into_iter().zip(faults)).unzip();
        RecordBatch::try_new(Arc::new(Schema::new(fields)), columns)
            .expect("every column got every row")
    }

    fn as_json(&mut self, rows: &RecordBatch, row: usize) -> Option<Vec<u8>> {
        self.tape.begin(usize::MAX);
        let members =
            self.declared.iter().map(|at| (rows.schema_ref().field(*at).name(), rows.column(*at)));
        record_members(&mut self.tape, members, row).ok()?;
        Some(Decoded::plain(&self.tape, &[]).root().to_json())
    }
}

fn record_members<'a>(
    tape: &mut Tape,
    members: impl Iterator<Item = (&'a String, &'a ArrayRef)>,
    row: usize,
) -> Scanned {
    let at = tape.open(0)?;
    for (name, column) in members {
        let name = tape.copy(name.as_bytes());
        tape.push(Token::Text(name))?;
        record(tape, column, row)?;
    }
    tape.close(at, Token::Map);
    Ok(())
}

/// Puts one stored value onto the tape.
fn record(tape: &mut Tape, column: &ArrayRef, row: usize) -> Scanned {
    fn plain<T: types::ArrowPrimitiveType>(column: &ArrayRef, row: usize) -> T::Native {
        column.as_primitive::<T>().value(row)
    }
    let token = match column.data_type() {
        _ if column.is_null(row) => Token::Null,
        DataType::Boolean => Token::Boolean(column.as_boolean().value(row)),
        DataType::Int8 => Token::Integer(plain::<types::Int8Type>(column, row).into()),
        DataType::Int16 => Token::Integer(plain::<types::Int16Type>(column, row).into()),
        DataType::Int32 => Token::Integer(plain::<types::Int32Type>(column, row).into()),
        DataType::Int64 => Token::Integer(plain::<types::Int64Type>(column, row)),
        DataType::UInt8 => Token::Integer(plain::<types::UInt8Type>(column, row).into()),
        DataType::UInt16 => Token::Integer(plain::<types::UInt16Type>(column, row).into()),
        DataType::UInt32 => Token::Integer(plain::<types::UInt32Type>(column, row).into()),
        DataType::UInt64 => Token::Unsigned(plain::<types::UInt64Type>(column, row)),
        DataType::Float32 => Token::Float(plain::<types::Float32Type>(column, row)),
        DataType::Float64 => Token::Double(plain::<types::Float64Type>(column, row)),
        DataType::Decimal128(_, scale) => {
            return tape.push_decimal(
                types::i256::from_i128(plain::<types::Decimal128Type>(column, row)),
                (*scale).into(),
            );
        }
        DataType::Utf8 => Token::Text(tape.copy(column.as_string::<i32>().value(row).as_bytes())),
        DataType::Binary => Token::Bytes(tape.copy(column.as_binary::<i32>().value(row))),
        DataType::Date32 => Token::Date(plain::<types::Date32Type>(column, row).into()),
        DataType::Time64(_) => {
            Token::Time(plain::<types::Time64NanosecondType>(column, row), TimeUnit::Nanoseconds)
        }
        DataType::Timestamp(types::TimeUnit::Millisecond, _) => Token::Instant(
            plain::<types::TimestampMillisecondType>(column, row),
            TimeUnit::Milliseconds,
            0,
        ),
        DataType::Timestamp(types::TimeUnit::Microsecond, _) => Token::Instant(
            plain::<types::TimestampMicrosecondType>(column, row),
            TimeUnit::Microseconds,
            0,
        ),
        DataType::Timestamp(..) => Token::Instant(
            plain::<types::TimestampNanosecondType>(column, row),
            TimeUnit::Nanoseconds,
            0,
        ),
        DataType::Struct(fields) => {
            return record_members(
                tape,
                fields.iter().map(|field| field.name()).zip(column.as_struct().columns()),
                row,
            );
        }
        DataType::List(_) => {
            return record_items(tape, &[column.as_list::<i32>().value(row)], Token::List);
        }
        DataType::Map(..) => {
            return record_items(tape, column.as_map().value(row).columns(), Token::Map);
        }
        other => unreachable!("no table has a column of {other}"),
    };
    tape.push(token)
}

/// Each item has a value in each of `parts`.
fn record_items(tape: &mut Tape, parts: &[ArrayRef], token: fn(u32) -> Token) -> Scanned {
    let at = tape.open(0)?;
    for item in 0..parts[0].len() {
        parts.iter().try_for_each(|part| record(tape, part, item))?;
    }
    tape.close(at, token);
    Ok(())
}
