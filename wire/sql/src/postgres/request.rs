//! A statement from PostgreSQL's port, and what comes back besides its rows.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::postgres::settings::Settings;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Request {
    pub text: String,
    pub client: Client,
    pub action: Action,
}

impl Request {
    pub(crate) fn parameter_bytes(&self) -> usize {
        let Action::Run(sets, _) = &self.action else { return 0 };
        sets.iter().flatten().flat_map(|parameter| &parameter.value).map(Bytes::len).sum()
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Client {
    pub user: String,
    pub process_id: i32,
    pub settings: Settings,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Action {
    /// With each parameter's type, or 0 for one that is to be found out.
    Describe(Vec<u32>),
    /// With one set of parameters. An `INSERT` with `VALUES` may have more, and adds the rows of all or of none.
    Run(Vec<Vec<Parameter>>, Layout),
    /// The rows are the statement's input. Without `columns`, they have all of the table's.
    CopyIn { table: Vec<String>, columns: Vec<String>, options: CopyOptions },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Parameter {
    pub type_oid: u32,
    pub is_binary: bool,
    pub value: Option<Bytes>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Layout {
    /// `DataRow` messages. It says which columns are binary: none, all alike, or each for itself.
    Rows(Vec<bool>),
    /// `CopyData` messages.
    Copy(CopyOptions),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum CopyFormat {
    Text,
    Csv,
    Binary,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CopyOptions {
    pub format: CopyFormat,
    pub has_header: bool,
    /// Whether a header that is read must have the columns' names.
    pub matches_header: bool,
    pub delimiter: u8,
    pub quote: u8,
    pub escape: u8,
    pub null: String,
    /// Of what is read, if it is not UTF-8.
    pub encoding: Option<String>,
    /// Each has the names of columns, or `*`.
    pub force_quote: Vec<String>,
    pub force_null: Vec<String>,
    pub force_not_null: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Column {
    pub name: String,
    pub type_oid: u32,
    pub type_size: i16,
    pub type_modifier: i32,
}

impl Column {
    pub fn of_text(name: &str) -> Column {
        Column { name: name.to_owned(), type_oid: 25, type_size: -1, type_modifier: -1 }
    }
}

/// What a worker says before a statement's end.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Note {
    Columns(Vec<Column>),
    /// Of the letter at which the failure that follows was found. The first is 1.
    Position(usize),
    /// It comes before the rows, since a client may never ask for the last of them.
    Assigned(Assignment),
}

/// A call of `set_config`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Assignment {
    pub name: String,
    /// `None` resets it.
    pub value: Option<String>,
    pub is_local: bool,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Ending {
    /// Of a statement that was described.
    pub parameter_types: Vec<u32>,
    /// For a change, what PostgreSQL calls it, such as `CREATE TABLE`.
    pub change: Option<String>,
    /// For a change that counts them.
    pub rows: Option<u64>,
    pub notice: Option<String>,
}
