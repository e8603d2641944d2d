//! What the server and a worker say to each other over their socket.
//!
//! ```text
//! server                        worker
//!   Setup            ──►
//!                    ◄──  Idle
//!   Start            ──►
//!   Answer           ◄─►  Call           any number, from any of its threads
//!                    ◄──  Columns        for a query
//!                    ◄──  Rows           any number
//!                    ◄──  Done or Failed
//!                    ◄──  Idle           once all its threads have stopped
//! ```
//!
//! A frame has two lengths, a message in MessagePack, and a body of bytes. Both ends are the same
//! binary, so there are no versions.

use std::sync::Arc;

use bytes::Bytes;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use stoa_engine::catalog::{SqlView, Table, TableName};
use stoa_engine::ids::{ShardId, TableId};
use stoa_engine::registry::SchemaKey;

use crate::change::{Change, Existing};
use crate::encoding::Format;
use crate::load::options::LoadOptions;
use crate::postgres::request::{Ending, Note, Request};

pub(crate) const LENGTHS_BYTES: usize = 16;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum ToWorker {
    Setup(Setup),
    Start(Box<Statement>),
    /// To the call of that number. The bytes are a value of the type that the call names.
    Answer(u64, Bytes),
    /// How much of the share for queries the other workers leave.
    Room(usize),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Setup {
    /// For all workers together.
    pub(crate) share_bytes: usize,
    pub(crate) threads: usize,
    pub(crate) shards: usize,
    pub(crate) spill_directory: std::ffi::OsString,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Statement {
    pub(crate) work: Work,
    /// The name of the view.
    pub(crate) catalog: String,
    pub(crate) time_zone: Option<String>,
    pub(crate) format: Option<Format>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Work {
    Describe(String),
    /// Any parameters are the input, as Flight's messages.
    Run {
        text: String,
        has_parameters: bool,
    },
    /// The input is a file.
    Load(TableName, LoadOptions),
    /// The input is Flight's messages. Without `existing`, the rows are added to a table that is there.
    Ingest {
        name: TableName,
        creates: bool,
        existing: Option<Existing>,
    },
    Postgres(Request),
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum ToServer {
    Idle,
    Call(u64, Call),
    /// The schema of a query's result.
    Columns(Bytes),
    /// For PostgreSQL's port, in the place of that.
    Note(Note),
    /// A [`crate::encoding::Chunk`] with this header: of a query's result, or of the rows of a change.
    Rows(Bytes),
    Done(Outcome),
    Failed(Failure),
}

/// The server may also refuse one, which ends the statement.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Call {
    /// Gives an `Option<Found>`.
    Find(TableName),
    /// Gives each schema's name, with the names of its tables and SQL views.
    List,
    /// Gives a [`Listing`].
    ListWithRights,
    /// Gives `()`.
    UseSqlView(TableName),
    /// Takes the statement's snapshots. Gives an `Option<TableSize>` for each: `None` if it may not be read.
    /// Gives none at all if a table has changed too much meanwhile, and the statement must be planned again.
    Pin(Vec<TableId>),
    /// Gives an `Option<Shape>`.
    Shape(SchemaKey),
    /// Gives the `Option<SchemaId>` of a subject's latest version.
    Latest(String),
    /// Gives `()`, and as the body one shard's part of a pinned table.
    Part(TableId, usize),
    /// Gives a `Result<u64, String>` and a body, as `Snapshot::read_file` does.
    ReadFile { shard: ShardId, name: String, position: u64, length: usize },
    /// Asks for this much more of the disk. Gives `()`.
    Spill(u64),
    /// Gives the header of the input's next chunk, with its body, or `None` at the end.
    Input,
    /// Gives whether the change wants its rows.
    Begin(Change),
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Found {
    Table(Arc<Table>),
    SqlView(Arc<SqlView>),
}

/// All that a statement's sender may know of.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Listing {
    pub(crate) views: Vec<String>,
    /// Each with whether tables may be made in it.
    pub(crate) schemas: Vec<(String, bool)>,
    pub(crate) tables: Vec<Listed>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Listed {
    pub(crate) name: TableName,
    pub(crate) is_sql_view: bool,
    pub(crate) may_read: bool,
    pub(crate) may_write: bool,
    pub(crate) may_delete: bool,
}

impl Listed {
    /// As SQL names them.
    pub(crate) fn privileges(&self) -> impl Iterator<Item = &'static str> {
        let (may_update, may_delete) =
            (self.may_read && self.may_write, self.may_read && self.may_delete);
        let all = [
            ("SELECT", self.may_read),
            ("INSERT", self.may_write),
            ("UPDATE", may_update),
            ("DELETE", may_delete),
            ("TRUNCATE", may_delete),
        ];
        all.into_iter().filter_map(|(name, is_held)| is_held.then_some(name))
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct TableSize {
    /// If that is known without reading.
    pub(crate) rows: Option<u64>,
    /// Including those that no longer count.
    pub(crate) stored_rows: u64,
    /// Of those, uncompressed.
    pub(crate) stored_bytes: u64,
    pub(crate) parts: usize,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Outcome {
    /// With what a person should know of how a file was read.
    Finished(Vec<String>),
    /// Two schemas. A statement that changes something has no columns.
    Described {
        columns: Option<Bytes>,
        parameters: Bytes,
    },
    Postgres(Ending),
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Failure {
    Invalid(String),
    OutOfMemory(String),
    OutOfSpace(String),
    /// It needs a table for which [`Call::Pin`] gave `None`.
    Denied(TableId),
    Storage {
        path: std::ffi::OsString,
        detail: String,
        is_damage: bool,
    },
    Internal(String),
}

impl Failure {
    pub(crate) fn invalid(cause: impl ToString) -> Failure {
        Failure::Invalid(cause.to_string())
    }
}

pub(crate) fn to_bytes(value: &impl Serialize) -> Vec<u8> {
    rmp_serde::to_vec_named(value).expect("it is plain data")
}

pub(crate) fn from_bytes<T: DeserializeOwned>(bytes: &[u8]) -> std::io::Result<T> {
    rmp_serde::from_slice(bytes).map_err(std::io::Error::other)
}

/// All of a frame but its body.
pub(crate) fn frame_head(message: &impl Serialize, body_bytes: usize) -> Vec<u8> {
    let message = to_bytes(message);
    [&(message.len() as u64).to_le_bytes(), &(body_bytes as u64).to_le_bytes(), &message[..]]
        .concat()
}

/// Of the message and of the body.
pub(crate) fn frame_lengths(lengths: [u8; LENGTHS_BYTES]) -> [usize; 2] {
    let halves = lengths.as_chunks().0;
    [0, 1].map(|half| u64::from_le_bytes(halves[half]) as usize)
}
