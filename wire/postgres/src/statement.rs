//! A prepared statement, and a portal: such a statement with its parameters, and how far it has run.
//!
//! Only the text is kept, so each run sees the tables as they are.

use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use stoa_sql::postgres::{Answer, Column, Parameter, Settings};

use crate::command::Command;
use crate::error::Error;
use crate::room::{Kept, Room};

pub(crate) struct Statement {
    pub(crate) command: Command,
    /// What a worker gets.
    pub(crate) text: String,
    /// In the query that had it, for the position of an error.
    pub(crate) letters_before: usize,
    /// One for each parameter. It is 0 where the client left the type open.
    pub(crate) type_oids: Vec<u32>,
    /// What the client was told, and may rely on.
    pub(crate) description: OnceLock<Description>,
    pub(crate) _room: Kept,
}

pub(crate) struct Description {
    pub(crate) type_oids: Vec<u32>,
    pub(crate) columns: Option<Vec<Column>>,
    pub(crate) _room: Kept,
}

impl Statement {
    pub(crate) fn new(
        room: &Room,
        name: &str,
        text: &str,
        type_oids: Vec<u32>,
    ) -> Result<Statement, Error> {
        let _room = room.keep(name, text.len() + 4 * type_oids.len())?;
        let (command, part) = Command::read(text)?;
        let text = part.unwrap_or_else(|| text.to_owned());
        Ok(Statement {
            command,
            text,
            letters_before: 0,
            type_oids,
            description: OnceLock::new(),
            _room,
        })
    }

    pub(crate) fn told_columns(&self) -> Option<&[Column]> {
        self.description.get()?.columns.as_deref()
    }
}

pub(crate) struct Portal {
    pub(crate) statement: Arc<Statement>,
    pub(crate) parameters: Vec<Parameter>,
    /// Which columns are binary: none, all alike, or each for itself.
    pub(crate) formats: Vec<bool>,
    /// Once they are known.
    pub(crate) columns: Option<Vec<Column>>,
    pub(crate) progress: Progress,
    /// With this, it runs its statement's query and not the `DECLARE`.
    pub(crate) cursor: Option<Cursor>,
    pub(crate) room: Kept,
}

pub(crate) enum Progress {
    New,
    Running(Box<Running>),
    Done,
}

pub(crate) struct Running {
    pub(crate) answer: Answer,
    /// Those that the client has not asked for yet, and their number.
    pub(crate) rows: Bytes,
    pub(crate) count: usize,
    /// Of the chunk that they came in.
    pub(crate) chunk_bytes: usize,
    pub(crate) room: Kept,
}

/// What `DECLARE` adds to a portal.
pub(crate) struct Cursor {
    /// Until its first `FETCH`: the connection's count of changes and its settings, as they were at the start.
    pub(crate) unread_since: Option<(u64, Settings)>,
    /// Whether it is `WITH HOLD`, and its transaction has committed.
    pub(crate) is_held: bool,
}

impl Portal {
    pub(crate) fn new(
        statement: Arc<Statement>,
        parameters: Vec<Parameter>,
        formats: Vec<bool>,
    ) -> Portal {
        Portal {
            statement,
            parameters,
            formats,
            columns: None,
            progress: Progress::New,
            cursor: None,
            room: None,
        }
    }

    pub(crate) fn is_running(&self) -> bool {
        matches!(&self.progress, Progress::Running(running) if running.answer.is_running())
    }

    /// Returns whether it stays open after a transaction that ends so.
    pub(crate) fn outlives_transaction(&mut self, is_committed: bool) -> bool {
        let is_wanted =
            matches!(self.statement.command, Command::Declare { outlives_transaction: true, .. });
        self.cursor.as_mut().is_some_and(|cursor| {
            cursor.is_held |= is_wanted && is_committed;
            cursor.is_held
        })
    }
}

pub(crate) fn size_of_parameters(parameters: &[Parameter]) -> usize {
    parameters
        .iter()
        .map(|own| size_of::<Parameter>() + own.value.as_ref().map_or(0, Bytes::len))
        .sum()
}

pub(crate) fn is_binary(formats: &[bool], position: usize) -> bool {
    formats.get(position).or(formats.first()).is_some_and(|is_binary| *is_binary)
}
