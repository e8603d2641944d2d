//! Has a worker run a statement, and passes on what it answers.

use std::time::{Duration, Instant};

use bytes::{Buf, BufMut, Bytes, BytesMut};
use futures::stream::BoxStream;
use pgwire::messages::data::{DataRow, FieldDescription, NoData, RowDescription};
use stoa_sql::SqlError;
use stoa_sql::postgres::{Action, Answer, Client, Column, Ending, Layout, Reply, Request};

use crate::connection::Connection;
use crate::error::{CANCELLED, Error, IN_DOUBT, UNSUPPORTED};
use crate::statement::{Portal, Progress, Running, Statement, is_binary};

/// After this long, a statement is stopped if its client has gone.
const PATIENCE: Duration = Duration::from_secs(1);

/// Of one connection's queries that wait for their client to ask for more. Each has a turn that others lack.
const MAX_PAUSED: usize = 4;
/// A worker's next chunk waits behind the one in hand. One that is larger than this has room of its own.
const MAX_QUEUED_BYTES: usize = 4 << 20;

#[derive(PartialEq)]
pub(crate) enum Sending {
    ColumnsAndRows,
    Rows,
    Nothing,
}

pub(crate) enum Sent {
    /// This many rows, which is the limit.
    Some(u64),
    All(u64),
    /// With its tag.
    Change(String),
}

/// The length of the first `count` messages.
fn length_of(messages: &[u8], count: usize) -> usize {
    (0..count).fold(0, |end, _| end + 1 + (&messages[end + 1..]).get_u32() as usize)
}

impl Connection {
    pub(crate) fn start(
        &self,
        statement: &Statement,
        action: Action,
        data: Option<BoxStream<'static, Result<Bytes, SqlError>>>,
    ) -> Result<Answer, Error> {
        self.port.check_lease()?;
        let client = Client {
            user: self.principal.user().unwrap_or("ANONYMOUS").to_owned(),
            process_id: self.interrupts.process_id,
            settings: self.transaction.settings().clone(),
        };
        Ok(self.port.sql.answer(
            &self.principal,
            Request { text: statement.text.clone(), client, action },
            data,
        )?)
    }

    pub(crate) async fn reply(
        &mut self,
        statement: &Statement,
        answer: &mut Answer,
    ) -> Result<Reply, Error> {
        loop {
            let gone = async {
                tokio::time::sleep(PATIENCE).await;
                self.socket.closed().await
            };
            tokio::select! {
                biased;
                () = self.interrupts.wait() => answer.cancel(),
                reply = answer.next() => {
                    let reply = reply.map_err(|error| self.explain(statement, answer, error))?;
                    break self.transaction.assign(&answer.take_assignments()).map(|()| reply);
                }
                error = gone => break Err(error),
            }
        }
    }

    pub(crate) fn explain(
        &mut self,
        statement: &Statement,
        answer: &Answer,
        error: SqlError,
    ) -> Error {
        let mut error = match error {
            SqlError::Cancelled if self.interrupts.has_timed_out => Error::new(
                CANCELLED,
                "the statement ran for longer than this connection's statement_timeout",
            ),
            error => error.into(),
        };
        if error.state == IN_DOUBT {
            self.transaction.count_changes(1);
        }
        error.position = answer.position();
        error.after(|| statement.letters_before)
    }

    /// For this many runs of a statement. Gives the tag, if it was a change.
    pub(crate) fn conclude(&mut self, ending: Ending, runs: u64) -> Result<Option<String>, Error> {
        if let Some(notice) = &ending.notice {
            self.socket.send_notice("00000", notice)?;
        }
        // A CREATE TABLE AS makes its table even without rows.
        let has_changed =
            ending.change.as_deref().is_some_and(|tag| ending.rows != Some(0) || tag == "SELECT");
        if has_changed && self.transaction.count_changes(runs) {
            self.socket.send_notice(
                "01000",
                "this change is committed already, and ROLLBACK will not undo it",
            )?;
        }
        Ok(ending.change.map(|tag| ending.rows.map_or(tag.clone(), |rows| format!("{tag} {rows}"))))
    }

    /// It goes at least as far as the columns, by when a query has its snapshot.
    pub(crate) async fn send_rows(
        &mut self,
        portal: &mut Portal,
        limit: Option<u64>,
        sending: Sending,
    ) -> Result<Sent, Error> {
        let (statement, began, mut sent) = (portal.statement.clone(), Instant::now(), 0);
        let mut is_starting = matches!(portal.progress, Progress::New);
        if is_starting {
            if limit.is_some()
                && self.portals.values().filter(|other| other.is_running()).count() >= MAX_PAUSED
            {
                let message = format!(
                    "a connection has at most {MAX_PAUSED} large results open; read one to its end, or close it"
                );
                return Err(Error::new("54000", message));
            }
            let action =
                Action::Run(vec![portal.parameters.clone()], Layout::Rows(portal.formats.clone()));
            let answer = self.start(&statement, action, None)?;
            portal.progress = Progress::Running(
                Running { answer, rows: Bytes::new(), count: 0, chunk_bytes: 0, room: None }.into(),
            );
        }
        let is_owed = std::mem::take(&mut self.owes_description);
        while let Progress::Running(running) = &mut portal.progress {
            let Running { answer, rows, count, chunk_bytes, room } = &mut **running;
            *room = None;
            if limit == Some(sent) && !is_starting {
                let kept_bytes = if *count > 0 { *chunk_bytes } else { 0 };
                *room = self.room.keep("", kept_bytes + MAX_QUEUED_BYTES.min(*chunk_bytes))?;
                answer.give_back_room();
                return Ok(Sent::Some(sent));
            } else if *count > 0 {
                let taken =
                    limit.map_or(*count, |limit| (limit - sent).min(*count as u64) as usize);
                let messages = if taken < *count {
                    rows.split_to(length_of(rows, taken))
                } else {
                    std::mem::take(rows)
                };
                (*count, sent) = (*count - taken, sent + taken as u64);
                if sending != Sending::Nothing {
                    self.socket.send_bytes(&messages).await?;
                }
                continue;
            }
            match self.reply(&statement, answer).await? {
                Reply::Rows(more, more_count) => {
                    (*chunk_bytes, *rows, *count) = (more.len(), more, more_count)
                }
                Reply::Columns(columns) => {
                    self.port.counts().record("query", began.elapsed());
                    check_unchanged(
                        portal.columns.as_deref().or(statement.told_columns()),
                        &columns,
                    )?;
                    if is_owed || sending == Sending::ColumnsAndRows {
                        self.send_columns(Some(&columns), &portal.formats)?;
                    }
                    (portal.columns, is_starting) = (Some(columns), false);
                }
                Reply::End(ending) => {
                    portal.progress = Progress::Done;
                    if let Some(tag) = self.conclude(ending, 1)? {
                        self.port.counts().record("change", began.elapsed());
                        if is_owed {
                            self.send_columns(None, &[])?;
                        }
                        return Ok(Sent::Change(tag));
                    }
                }
            }
        }
        Ok(Sent::All(sent))
    }

    pub(crate) fn send_columns(
        &mut self,
        columns: Option<&[Column]>,
        formats: &[bool],
    ) -> Result<(), Error> {
        let Some(columns) = columns else { return self.socket.send(NoData::new()) };
        if formats.len() > 1 && formats.len() != columns.len() {
            return Err(Error::protocol(format!(
                "the result has {} columns, and was given {} formats",
                columns.len(),
                formats.len()
            )));
        }
        let field = |(at, column): (usize, &Column)| {
            let Column { name, type_oid, type_size, type_modifier } = column.clone();
            FieldDescription::new(
                name,
                0,
                0,
                type_oid,
                type_size,
                type_modifier,
                is_binary(formats, at).into(),
            )
        };
        self.socket.send(RowDescription::new(columns.iter().enumerate().map(field).collect()))
    }

    /// A row of text, which is the same in both formats.
    pub(crate) fn send_texts(&mut self, texts: &[String]) -> Result<(), Error> {
        let mut cells = BytesMut::new();
        for text in texts {
            cells.put_u32(text.len() as u32);
            cells.put_slice(text.as_bytes());
        }
        self.socket.send(DataRow::new(cells, texts.len() as i16))
    }
}

/// A client reads rows by the columns that it was told. Drivers know this error, and prepare the statement again.
fn check_unchanged(told: Option<&[Column]>, columns: &[Column]) -> Result<(), Error> {
    let shape = |columns: &[Column]| {
        Vec::from_iter(columns.iter().map(|column| (column.name.clone(), column.type_oid)))
    };
    if told.is_none_or(|told| shape(told) == shape(columns)) {
        return Ok(());
    }
    let mut error = Error::new(UNSUPPORTED, "cached plan must not change result type");
    error.routine = Some("RevalidateCachedQuery");
    Err(error)
}
