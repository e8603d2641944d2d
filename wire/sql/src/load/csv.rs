//! Loads CSV as spreadsheets and people save it. Where a file can be read in two ways, it names the line
//! and the option that decides.

use std::borrow::Cow;

use stoa_engine::catalog::{ColumnType, Declared};

use crate::load::cells;
use crate::load::csv_columns::{Choice, Evidence, MARKS};
use crate::load::csv_rows::{Layout, Row};
use crate::load::options::LoadOptions;
use crate::load::target::Target;
use crate::load::text::{Rows, TextFile, at_line};
use crate::messages::Failure;

const TOTALS: [&str; 6] = ["total", "totals", "sum", "grand total", "subtotal", "summe"];
/// A row of totals is among the last so many, with notes after it.
const FOOTER_ROWS: u16 = 4;

/// One column of the file.
struct Column {
    name: String,
    evidence: Evidence,
    /// In the table. `None` for one that has neither a name nor a value.
    position: Option<usize>,
    mark: usize,
    day_first: bool,
}

struct Sheet<'a> {
    file: &'a TextFile<'a>,
    options: &'a LoadOptions,
    layout: Layout,
    /// The first row, whether or not it is a header.
    first: Row,
    /// Whether the header shows that cells are padded with spaces.
    is_padded: bool,
}

pub(super) fn load(
    file: &TextFile<'_>,
    options: &LoadOptions,
    target: &mut Target<'_>,
) -> Result<(), Failure> {
    let layout = Layout::find(file, options)?;
    let first =
        layout.rows(file)?.next().ok_or_else(|| Failure::invalid("the file is empty"))??;
    let is_padded = first.cells.iter().any(|cell| cell.trim() != cell)
        && first.cells.iter().skip(1).all(|cell| cell.trim() != cell || cell.is_empty());
    let sheet = Sheet { file, options, layout, first, is_padded };
    if layout.title_rows > 0 {
        target.notes.push(format!(
            "Took line {} for the header, and passed over what is above it",
            layout.first_line
        ));
    }
    let mut own = sheet.columns(target)?;
    sheet.examine(&mut own, &mut target.notes)?;
    sheet.choose_readings(&mut own, &mut target.notes)?;
    let columns = match target.columns.clone() {
        Some(columns) => columns,
        None => sheet.declare(&mut own, &mut target.notes)?,
    };
    let (mut rest, mut json) = (
        layout.rows(file)?.filter(|row| !row.as_ref().is_ok_and(|row| sheet.is_header(row))),
        Vec::new(),
    );
    let batches = Rows::new(&columns).batches(|rows| {
        let Some(row) = rest.next().transpose()? else { return Ok(None) };
        for (cell, column) in row.cells.iter().zip(&own) {
            let Some(position) = column.position else { continue };
            let pushed = sheet
                .value(cell, column, &columns[position].kind, &mut json)
                .and_then(|is_there| if is_there { rows.push(position, &json) } else { Ok(()) });
            pushed.map_err(|cause| at_line(row.line, cause))?;
        }
        Ok(Some(row.line))
    });
    target.write(&columns, batches)
}

fn is_total(row: &Row) -> bool {
    let label = row.cells.iter().map(trimmed).find(|cell| !cell.is_empty()).unwrap_or_default();
    TOTALS.iter().any(|word| label.trim_end_matches(':').eq_ignore_ascii_case(word))
}

fn trimmed(cell: &str) -> &str {
    cell.trim_matches(|letter: char| {
        letter.is_whitespace() || matches!(letter, '\u{feff}' | '\u{200b}')
    })
}

/// Excel keeps a code's leading zeros if it is written as ="007".
fn without_formula(cell: &str) -> &str {
    cell.strip_prefix("=\"")
        .and_then(|rest| rest.strip_suffix('"'))
        .filter(|inner| !inner.contains('"'))
        .unwrap_or(cell)
}

impl Sheet<'_> {
    fn has_header(&self) -> bool {
        self.options.header != Some(false)
    }

    /// Files that were joined have it more than once.
    fn is_header(&self, row: &Row) -> bool {
        let is_alike = || row.cells.iter().map(trimmed).eq(self.first.cells.iter().map(trimmed));
        self.has_header() && (row.line == self.first.line || row.cells.len() > 1 && is_alike())
    }

    fn is_null(&self, text: &str) -> bool {
        let is_usual = || cells::NULLS.iter().any(|word| word.eq_ignore_ascii_case(text));
        text.is_empty() || self.options.null.as_ref().map_or_else(is_usual, |word| word == text)
    }

    fn columns(&self, target: &mut Target<'_>) -> Result<Vec<Column>, Failure> {
        let name = |(at, cell)| match &target.columns {
            _ if self.has_header() => trimmed(cell).replace(char::is_control, " "),
            Some(columns) => {
                columns.get(at).map(|column: &Declared| column.name.clone()).unwrap_or_default()
            }
            None => format!("column_{}", at + 1),
        };
        let column = |name| Column {
            name,
            evidence: Evidence::default(),
            position: None,
            mark: 0,
            day_first: true,
        };
        let mut columns: Vec<_> =
            self.first.cells.iter().enumerate().map(name).map(column).collect();
        let Some(declared) = target.columns.clone() else { return Ok(columns) };
        let named = |column: &Column| !column.name.is_empty();
        let positions = target.positions_of(
            columns.iter().filter(|column| named(column)).map(|column| &*column.name),
        );
        let positions = positions.map_err(|cause| {
            at_line(
                self.first.line,
                format!("{cause}. If that line is no header, give --skip or --header false"),
            )
        })?;
        for (column, position) in columns.iter_mut().filter(|column| named(column)).zip(positions) {
            (column.position, column.evidence) =
                (Some(position), Evidence::of(Some(declared[position].kind.clone())));
        }
        Ok(columns)
    }

    /// The first reading of the file.
    fn examine(&self, columns: &mut [Column], notes: &mut Vec<String>) -> Result<(), Failure> {
        let width =
            columns.iter().rposition(|column| !column.name.is_empty()).map_or(0, |last| last + 1);
        // The line of the last row of totals, and how many rows follow it.
        let (mut totals, mut headers) = (None::<(u64, u16)>, 0);
        let is_new = columns.iter().all(|column| column.position.is_none());
        for row in self.layout.rows(self.file)? {
            let row = row?;
            if self.is_header(&row) {
                headers += 1;
                continue;
            }
            // The first column may be a data frame's index, which has no name.
            let has_no_column = |(at, cell): (usize, &str)| {
                !trimmed(cell).is_empty()
                    && columns
                        .get(at)
                        .is_none_or(|column| column.name.is_empty() && !(is_new && at == 0))
            };
            if row.cells.len() < width || row.cells.iter().enumerate().any(has_no_column) {
                let (count, first) = (row.cells.len(), self.first.line);
                let advice = "Quote a cell that holds the delimiter, or give --delimiter, --skip for a title, or --skip-last for a footer";
                let fault = if count == self.first.cells.len() {
                    format!("it has a value in a column that line {first} does not name")
                } else {
                    format!("it has {count} cells, and line {first} has {width}")
                };
                return Err(at_line(row.line, format!("{fault}. {advice}")));
            }
            for (cell, column) in row
                .cells
                .iter()
                .map(|cell| without_formula(trimmed(cell)))
                .zip(&mut *columns)
                .filter(|(cell, _)| !self.is_null(cell))
            {
                column.evidence.add(row.line, cell);
            }
            let near_the_end = totals
                .map(|(line, after)| (line, after + 1))
                .filter(|(_, after)| *after < FOOTER_ROWS);
            totals = if is_total(&row) { Some((row.line, 0)) } else { near_the_end };
        }
        notes.extend(
            (headers > 1).then(|| format!("Passed over repeats of the header: {}", headers - 1)),
        );
        match (totals, self.options.skip_last) {
            (Some((line, after)), None) => Err(at_line(
                line,
                format!(
                    "it looks like a row of totals. Give --skip-last {} to leave it out, or --skip-last 0 to load it",
                    after + 1
                ),
            )),
            (Some((line, _)), Some(1..)) => {
                notes.push(format!("Line {line} was loaded, though it looks like a row of totals"));
                Ok(())
            }
            _ => Ok(()),
        }
    }

    fn choose_readings(
        &self,
        columns: &mut [Column],
        notes: &mut Vec<String>,
    ) -> Result<(), Failure> {
        let given = |option: &Option<String>, names: [&str; 2], what: &str| {
            let position =
                |given: &String| names.iter().position(|name| name.eq_ignore_ascii_case(given));
            option
                .as_ref()
                .map(|given| {
                    position(given).ok_or_else(|| {
                        Failure::Invalid(format!("the {what} is '{}' or '{}'", names[0], names[1]))
                    })
                })
                .transpose()
        };
        let (given_mark, given_order) = (
            given(&self.options.decimal_mark, [".", ","], "decimal mark")?,
            given(&self.options.date_order, ["dmy", "mdy"], "date order")?,
        );
        let marks = of_all(
            columns
                .iter()
                .filter(|column| column.evidence.is_numeric())
                .map(|column| &column.evidence.marks),
        );
        let orders = of_all(
            columns
                .iter()
                .filter(|column| column.evidence.has_dates())
                .map(|column| &column.evidence.orders),
        );
        for Column { name, evidence, mark, day_first, .. } in columns {
            if evidence.is_numeric() {
                // 1.234 is a fraction wherever semicolons do not hint at a decimal comma.
                let has_point =
                    evidence.marks.unsure.as_ref().is_some_and(|(_, cell)| cell.contains('.'));
                let usual = (has_point && self.layout.delimiter != b';').then_some(0);
                *mark = choose(
                    name,
                    &evidence.marks,
                    given_mark,
                    usual.or(marks),
                    "--decimal-mark . or --decimal-mark ,",
                )?;
                if given_mark.or(evidence.marks.needed()).or(usual).is_none()
                    && evidence.marks.unsure.is_some()
                {
                    notes.push(format!(
                        "{name} is read with the decimal mark '{}', as other columns are",
                        MARKS[*mark]
                    ));
                }
            } else if evidence.has_dates() {
                *day_first = choose(
                    name,
                    &evidence.orders,
                    given_order,
                    orders,
                    "--date-order dmy or --date-order mdy",
                )? == 0;
                if given_order.or(evidence.orders.needed()).is_none()
                    && evidence.orders.unsure.is_some()
                {
                    let first = if *day_first { "day" } else { "month" };
                    notes.push(format!(
                        "{name} is read with the {first} first, as other columns are"
                    ));
                }
            }
            if let Some((line, cell)) =
                evidence.short_year.as_ref().filter(|_| evidence.declared.is_some())
            {
                return Err(at_line(
                    *line,
                    format!("{name}: {cell:?} has a year of two digits; save it with four"),
                ));
            }
        }
        Ok(())
    }

    /// The columns of a new table.
    fn declare(
        &self,
        own: &mut [Column],
        notes: &mut Vec<String>,
    ) -> Result<Vec<Declared>, Failure> {
        let mut columns = Vec::<Declared>::new();
        for (at, column) in own
            .iter_mut()
            .enumerate()
            .filter(|(_, column)| !column.name.is_empty() || column.evidence.values > 0)
        {
            let is_year = column.name.parse().is_ok_and(|year| (1900..=2100).contains(&year));
            let is_number = column.evidence.is_numeric()
                && !is_year
                && MARKS.iter().any(|mark| cells::number(&column.name, *mark).is_some());
            let is_date = column.evidence.has_dates()
                && [true, false]
                    .iter()
                    .any(|day_first| cells::date(&column.name, *day_first).is_some());
            if self.options.header.is_none() && (is_number || is_date) {
                return Err(at_line(
                    self.first.line,
                    format!(
                        "{:?} looks like a value, not a column's name. Give --header false or --header true",
                        column.name
                    ),
                ));
            }
            let name = if column.name.is_empty() {
                format!("column_{}", at + 1)
            } else {
                column.name.clone()
            };
            if columns.iter().any(|other| other.name == name) {
                return Err(at_line(
                    self.first.line,
                    format!("there are two columns named {name:?}"),
                ));
            }
            if let Some((line, cell)) = &column.evidence.short_year {
                notes.push(format!(
                    "{name} is text, because {cell:?} on line {line} has a year of two digits"
                ));
            } else if let Some((what, (line, cell))) = column.evidence.spoiler() {
                notes.push(format!("{name} is text, because {cell:?} on line {line} is not {what} like those above it"));
            }
            column.position = Some(columns.len());
            columns.push(Declared { name, kind: column.evidence.kind(column.mark) });
        }
        Ok(columns)
    }

    /// Writes a cell as JSON. False for a null.
    fn value(
        &self,
        cell: &str,
        column: &Column,
        kind: &ColumnType,
        json: &mut Vec<u8>,
    ) -> Result<bool, String> {
        let text = without_formula(trimmed(cell));
        let refused = |what: &str| {
            format!("{}: {:?} is not {what}", column.name, &text[..text.floor_char_boundary(100)])
        };
        json.clear();
        let value: Cow<'_, str> = match kind {
            // In text, NA may be Namibia.
            ColumnType::String
                if cell.is_empty()
                    || self.options.null.as_deref() == Some(text)
                    || text == "\\N"
                    || text.is_empty() && self.is_padded =>
            {
                return Ok(false);
            }
            ColumnType::String => if self.is_padded { text } else { without_formula(cell) }.into(),
            _ if self.is_null(text) => return Ok(false),
            ColumnType::Binary => text.into(),
            ColumnType::Boolean => {
                cells::boolean(text).ok_or_else(|| refused("true or false"))?.to_string().into()
            }
            ColumnType::Date | ColumnType::Timestamp(_) => {
                cells::date(text, column.day_first).map_or(text.into(), Cow::from)
            }
            ColumnType::Time => {
                cells::time(text).map_or(text.into(), |(time, offset)| (time + offset).into())
            }
            ColumnType::List(_) | ColumnType::Map(_) | ColumnType::Struct(_) => {
                serde_json::from_str::<serde::de::IgnoredAny>(text).map_err(|_| refused("JSON"))?;
                json.extend(text.as_bytes());
                return Ok(true);
            }
            _ => cells::number(text, MARKS[column.mark]).ok_or_else(|| refused("a number"))?,
        };
        serde_json::to_writer(json, &value).expect("writing to memory cannot fail");
        Ok(true)
    }
}

/// The reading that some columns need, if no other needs the other.
fn of_all<'a>(choices: impl Iterator<Item = &'a Choice>) -> Option<usize> {
    let mut needed = choices.filter_map(Choice::needed);
    needed.next().filter(|first| needed.all(|other| other == *first))
}

/// A column's own cells decide, unless the person has. `likely` is for cells that can be read both ways.
fn choose(
    name: &str,
    choice: &Choice,
    given: Option<usize>,
    likely: Option<usize>,
    options: &str,
) -> Result<usize, Failure> {
    match (given.or(choice.needed()), &choice.needs, &choice.unsure) {
        (Some(reading), ..) => Ok(reading),
        (_, [Some((line, one)), Some((other_line, other))], _) => Err(at_line(
            *line.max(other_line),
            format!(
                "{name}: {one:?} on line {line} and {other:?} on line {other_line} are written in different ways"
            ),
        )),
        (_, _, Some((line, cell))) => likely.ok_or_else(|| {
            at_line(*line, format!("{name}: {cell:?} can be read in two ways. Give {options}"))
        }),
        _ => Ok(0),
    }
}
