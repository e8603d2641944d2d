//! The table that gets the rows.

use arrow::array::RecordBatch;
use stoa_engine::catalog::{Declared, TableName};

use crate::change::{Change, Existing};
use crate::dialect::zones::UTC;
use crate::messages::Failure;
use crate::worker::link::Link;
use crate::worker::writing;

const LISTED_NAMES: usize = 30;

pub(super) struct Target<'a> {
    link: &'a Link,
    name: &'a TableName,
    /// `None` if the table is to be made.
    pub(super) columns: Option<Vec<Declared>>,
    existing: Existing,
    pub(super) notes: Vec<String>,
}

fn listed(items: impl ExactSizeIterator<Item = String>) -> String {
    let more = if items.len() > LISTED_NAMES { ", …" } else { "" };
    items.take(LISTED_NAMES).collect::<Vec<_>>().join(", ") + more
}

/// A name as it is compared, when no column has exactly that one.
fn loosely(name: &str) -> String {
    name.chars()
        .filter(|letter| !matches!(letter, ' ' | '_' | '-' | '\u{a0}'))
        .flat_map(char::to_lowercase)
        .collect()
}

/// The position of the column that a file means by `name`.
pub(super) fn position_in(columns: &[Declared], name: &str) -> Option<usize> {
    columns.iter().position(|column| column.name == name).or_else(|| {
        let wanted = loosely(name);
        let mut alike = (0..columns.len()).filter(|at| loosely(&columns[*at].name) == wanted);
        alike.next().filter(|_| alike.next().is_none())
    })
}

pub(super) fn unknown_column(columns: &[Declared], name: &str) -> String {
    let (name, known) = (
        &name[..name.floor_char_boundary(100)],
        listed(columns.iter().map(|column| column.name.clone())),
    );
    format!("the table has no column {name:?}; it has {known}")
}

impl<'a> Target<'a> {
    pub(super) fn find(link: &'a Link, name: &'a TableName) -> Result<Target<'a>, Failure> {
        Ok(Target {
            link,
            name,
            columns: writing::columns_of(link, name)?,
            existing: Existing::Refuse,
            notes: Vec::new(),
        })
    }

    /// Without `existing`, the rows are added to a table that is there.
    pub(super) fn require(
        &mut self,
        creates: bool,
        existing: Option<Existing>,
    ) -> Result<(), Failure> {
        match (&self.columns, existing) {
            (None, _) if !creates => {
                return Err(Failure::Invalid(format!("there is no table named {}", self.name)));
            }
            (_, Some(existing)) => (self.columns, self.existing) = (None, existing),
            (_, None) => {}
        }
        Ok(())
    }

    /// For a table that exists: where each of a file's columns goes.
    pub(super) fn positions_of<'n>(
        &mut self,
        names: impl Iterator<Item = &'n str>,
    ) -> Result<Vec<usize>, String> {
        let (columns, mut positions) = (self.columns.as_deref().unwrap_or_default(), Vec::new());
        for name in names {
            match position_in(columns, name) {
                Some(position) if positions.contains(&position) => {
                    return Err(format!("there are two columns for {:?}", columns[position].name));
                }
                Some(position) => positions.push(position),
                None => return Err(unknown_column(columns, name)),
            }
        }
        self.note_absent(&positions);
        Ok(positions)
    }

    /// `positions` are those of the columns that the file has.
    pub(super) fn note_absent(&mut self, positions: &[usize]) {
        let columns = self.columns.as_deref().unwrap_or_default();
        let absent: Vec<_> = (0..columns.len())
            .filter(|at| !positions.contains(at))
            .map(|at| columns[at].name.clone())
            .collect();
        if !absent.is_empty() {
            self.notes.push(format!(
                "The file lacks these columns, which are null: {}",
                listed(absent.into_iter())
            ));
        }
    }

    /// `columns` are the table's own, if it exists.
    pub(super) fn write(
        &mut self,
        columns: &[Declared],
        batches: impl Iterator<Item = Result<RecordBatch, Failure>>,
    ) -> Result<(), Failure> {
        let change = match self.columns {
            Some(_) => Change::Insert(self.name.clone()),
            None => {
                let spelt = columns.iter().map(|column| format!("{} {}", column.name, column.kind));
                self.notes.push(format!("Made the table, with {}", listed(spelt)));
                Change::CreateTable {
                    name: self.name.clone(),
                    columns: columns.to_vec(),
                    existing: self.existing,
                    has_rows: true,
                    makes_schema: true,
                }
            }
        };
        writing::write(self.link, change, (columns, UTC), batches)
    }
}
