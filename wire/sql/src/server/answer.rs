//! A statement of PostgreSQL's port, from its start to its end.

use bytes::{Buf, Bytes};
use futures::StreamExt;
use futures::stream::BoxStream;
use stoa_engine::access::Principal;
use tokio::sync::OwnedSemaphorePermit;

use crate::encoding::Chunk;
use crate::error::SqlError;
use crate::messages::{Outcome, Work};
use crate::postgres::request::{Assignment, Column, Ending, Note, Request};
use crate::server::execution::Source;
use crate::server::output::{Ended, Event, Started};
use crate::server::service::Sql;
use crate::session::Session;

/// Dropping it stops the statement, and leaves open whether a change was made.
pub struct Answer {
    started: Started,
    /// That of the last chunk, which the client is busy with until it asks for the next.
    turn: Option<OwnedSemaphorePermit>,
    position: Option<usize>,
    assignments: Vec<Assignment>,
}

#[derive(Debug)]
pub enum Reply {
    /// The first reply, for a statement that gives rows.
    Columns(Vec<Column>),
    /// Whole messages, and how many rows they are.
    Rows(Bytes, usize),
    End(Ending),
}

impl Sql {
    /// `data` is that of a `COPY … FROM STDIN`. An error in it ends the statement.
    #[doc(hidden)]
    pub fn answer(
        &self,
        principal: &Principal,
        request: Request,
        data: Option<BoxStream<'static, Result<Bytes, SqlError>>>,
    ) -> Result<Answer, SqlError> {
        let chunk = |body: Result<_, _>| body.map(|body| Chunk { header: Bytes::new(), body });
        let source = data
            .map_or(Source::Parameters(Vec::new()), |data| Source::Upload(data.map(chunk).boxed()));
        let (session, text) =
            (Session::new(request.client.settings.time_zone()), request.text.clone());
        let started =
            self.begin(principal, &session, &text, (Work::Postgres(request), None), source)?;
        Ok(Answer { started, turn: None, position: None, assignments: Vec::new() })
    }
}

impl Answer {
    /// Nothing is lost if the wait is given up.
    pub async fn next(&mut self) -> Result<Reply, SqlError> {
        self.turn = None;
        while let Some(event) = self.started.events.recv().await {
            match event {
                Event::Note(Note::Columns(columns)) => return Ok(Reply::Columns(columns)),
                Event::Note(Note::Position(position)) => self.position = Some(position),
                Event::Rows(Chunk { mut header, body }, turn) => {
                    self.turn = turn;
                    return Ok(Reply::Rows(body, header.get_u32_le() as usize));
                }
                Event::Note(Note::Assigned(assignment)) => self.assignments.push(assignment),
                Event::Columns(_) => {}
            }
        }
        match std::future::poll_fn(|context| self.started.poll_end(context)).await.transpose()? {
            Some(Ended { outcome: Outcome::Postgres(ending), added_rows }) => {
                Ok(Reply::End(Ending { rows: ending.rows.map(|_| added_rows), ..ending }))
            }
            _ => Err(SqlError::Internal("the statement has ended".into())),
        }
    }

    /// A change that is already committing goes on, and [`Answer::next`] tells which it was.
    pub fn cancel(&self) {
        self.started.running.upgrade().inspect(|running| running.stop(SqlError::Cancelled));
    }

    /// The calls of `set_config` since this was last asked.
    pub fn take_assignments(&mut self) -> Vec<Assignment> {
        std::mem::take(&mut self.assignments)
    }

    /// For a caller that counts the memory of the last rows by itself, and may keep them for long.
    pub fn give_back_room(&mut self) {
        self.turn = None;
    }

    /// Whether it still has one of the turns that statements share, or waits for one.
    pub fn is_running(&self) -> bool {
        self.started.running.strong_count() > 0
    }

    /// After a failure, the letter of the text at which it was found. The first is 1.
    pub fn position(&self) -> Option<usize> {
        self.position
    }
}
