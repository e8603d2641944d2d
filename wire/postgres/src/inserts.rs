//! Makes one statement of the many runs of an `INSERT` that a driver sends without waiting, as `executemany` does.
//!
//! Their answers are written as if they had run, and stay unsent until they have. If they fail, none has added a
//! row, and the error takes the place of those answers.

use std::sync::Arc;
use std::time::Instant;

use pgwire::messages::PgWireFrontendMessage as Frontend;
use pgwire::messages::response::CommandComplete;
use stoa_sql::postgres::{Action, Layout, Parameter, Reply};

use crate::connection::Connection;
use crate::error::Error;
use crate::lexer;
use crate::room::Kept;
use crate::statement::{Portal, Progress, Statement, size_of_parameters};

/// Of their texts and parameters.
const MAX_BYTES: usize = 1 << 20;

pub(crate) struct Inserts {
    statement: Arc<Statement>,
    sets: Vec<Vec<Parameter>>,
    size_bytes: usize,
    room: Vec<Kept>,
    /// Where the answer to the first begins.
    first_answer: usize,
    /// The statements that were prepared since. The client never hears of them if the rows fail.
    pub(crate) parsed: Vec<String>,
}

impl Connection {
    /// Whether `message` can be answered before the rows that are held are added.
    pub(crate) fn continues_inserts(&self, message: &Frontend) -> bool {
        let Some(Inserts { statement: own, .. }) =
            self.inserts.as_ref().filter(|held| held.size_bytes < MAX_BYTES)
        else {
            return false;
        };
        let is_same = |other: &Arc<Statement>| {
            other.text == own.text && other.type_oids.len() == own.type_oids.len()
        };
        let has_same = |name: &Option<String>| {
            self.portals
                .get(name.as_deref().unwrap_or_default())
                .is_some_and(|portal| is_same(&portal.statement))
        };
        match message {
            Frontend::Parse(parse) => {
                lexer::statements(&parse.query).map(|(_, text)| text).eq([&*own.text])
            }
            Frontend::Bind(bind) => self
                .statements
                .get(bind.statement_name.as_deref().unwrap_or_default())
                .is_some_and(is_same),
            Frontend::Describe(describe) => {
                describe.target_type == b'P' && has_same(&describe.name)
            }
            Frontend::Execute(execute) => has_same(&execute.name),
            _ => false,
        }
    }

    /// Each run adds this many `rows`.
    pub(crate) async fn hold_insert(
        &mut self,
        portal: &mut Portal,
        rows: u64,
    ) -> Result<(), Error> {
        self.check_may_run(&portal.statement.command)?;
        let size_bytes = portal.statement.text.len() + size_of_parameters(&portal.parameters);
        // One that is large, or that finds no room, runs by itself.
        let Some(room) = self.room.keep("held", size_bytes).ok().filter(|_| size_bytes < MAX_BYTES)
        else {
            self.finish_inserts().await?;
            return self.run(portal, None, false).await;
        };
        let inserts = self.inserts.get_or_insert_with(|| Inserts {
            statement: portal.statement.clone(),
            sets: Vec::new(),
            size_bytes: 0,
            room: Vec::new(),
            first_answer: self.socket.output.len(),
            parsed: Vec::new(),
        });
        inserts.sets.push(std::mem::take(&mut portal.parameters));
        inserts.room.push(room);
        inserts.size_bytes += size_bytes;
        portal.progress = Progress::Done;
        self.socket.send(CommandComplete::new(format!("INSERT 0 {rows}")))
    }

    pub(crate) async fn finish_inserts(&mut self) -> Result<(), Error> {
        let Some(inserts) = &mut self.inserts else { return Ok(()) };
        let (statement, sets, began) =
            (inserts.statement.clone(), std::mem::take(&mut inserts.sets), Instant::now());
        let runs = sets.len() as u64;
        self.interrupts.begin_statement(self.transaction.settings().statement_timeout());
        let mut answer =
            self.start(&statement, Action::Run(sets, Layout::Rows(Vec::new())), None)?;
        loop {
            if let Reply::End(ending) = self.reply(&statement, &mut answer).await? {
                self.inserts = None;
                self.port.counts().record("change", began.elapsed());
                return self.conclude(ending, runs).map(drop);
            }
        }
    }

    /// After an error.
    pub(crate) fn forget_inserts(&mut self) {
        if let Some(inserts) = self.inserts.take() {
            self.socket.output.truncate(inserts.first_answer);
            inserts.parsed.iter().for_each(|name| drop(self.statements.remove(name)));
        }
    }
}
