//! A statement's result on its way to a client.

use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll};

use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use arrow::datatypes::SchemaRef;
use arrow::error::ArrowError;
use bytes::Bytes;
use futures::Stream;
use tokio::sync::{OwnedSemaphorePermit, mpsc};
use tokio::task::JoinSet;

use crate::encoding::{self, Chunk, Format};
use crate::error::SqlError;
use crate::messages::Outcome;
use crate::postgres::request::Note;
use crate::server::running::Running;

pub(super) enum Event {
    Columns(SchemaRef),
    Note(Note),
    /// A large chunk comes with its room.
    Rows(Chunk, Option<OwnedSemaphorePermit>),
}

/// How a statement ended.
pub(super) struct Ended {
    pub(super) outcome: Outcome,
    pub(super) added_rows: u64,
}

/// A statement that is running. Dropping it stops the statement.
pub(super) struct Started {
    pub(super) events: mpsc::Receiver<Event>,
    pub(super) task: JoinSet<Result<Ended, SqlError>>,
    pub(super) running: Weak<Running>,
}

impl Started {
    pub(super) fn poll_end(
        &mut self,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Ended, SqlError>>> {
        let failed = |error: tokio::task::JoinError| Err(SqlError::Internal(error.to_string()));
        self.task.poll_join_next(context).map(|joined| Some(joined?.unwrap_or_else(failed)))
    }

    /// For a statement that sends no rows.
    pub(super) async fn end(mut self) -> Result<Ended, SqlError> {
        std::future::poll_fn(|context| self.poll_end(context)).await.expect("it has its task")
    }
}

/// The bytes of a statement's rows, as they are made. For a change, one row with the `count` of rows
/// added, deleted or updated, and perhaps a `notice`. Dropping it stops the statement.
pub struct Output {
    schema: SchemaRef,
    /// `None` for a query.
    pub(crate) added_rows: Option<u64>,
    started: Started,
    /// That of the last chunk, which the client is busy with until it asks for the next.
    turn: Option<OwnedSemaphorePermit>,
}

impl Output {
    pub(super) fn of_query(schema: SchemaRef, started: Started) -> Output {
        Output { schema, added_rows: None, started, turn: None }
    }

    pub(super) fn of_change(
        Ended { outcome, added_rows: rows }: Ended,
        format: Option<Format>,
    ) -> Result<Output, SqlError> {
        let mut columns =
            vec![("count", Arc::new(Int64Array::from(vec![rows as i64])) as ArrayRef, true)];
        // Flight has told its client the columns already.
        if let (Outcome::Finished(notes), Some(_)) = (outcome, format) {
            columns.extend(
                notes
                    .first()
                    .map(|note| ("notice", Arc::new(StringArray::from(vec![&**note])) as _, true)),
            );
        }
        let batch =
            RecordBatch::try_from_iter_with_nullable(columns).expect("each column has one row");
        let (schema, batch) = (batch.schema(), Ok::<_, ArrowError>(batch));
        let (sender, events) = mpsc::channel(8);
        let send = |chunk| {
            sender
                .try_send(Event::Rows(chunk, None))
                .map_err(|_| std::io::ErrorKind::WouldBlock.into())
        };
        encoding::encode(format, &schema, std::iter::once(batch), send)?;
        Ok(Output {
            schema,
            added_rows: Some(rows),
            started: Started { events, task: JoinSet::new(), running: Weak::new() },
            turn: None,
        })
    }

    pub fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    pub(crate) fn poll_chunk(
        &mut self,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Chunk, SqlError>>> {
        self.turn = None;
        match std::task::ready!(self.started.events.poll_recv(context)) {
            Some(Event::Rows(chunk, turn)) => {
                self.turn = turn;
                Poll::Ready(Some(Ok(chunk)))
            }
            Some(Event::Columns(_) | Event::Note(_)) => self.poll_chunk(context),
            None => self.started.poll_end(context).map(|ended| ended?.err().map(Err)),
        }
    }
}

impl Stream for Output {
    type Item = Result<Bytes, SqlError>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.poll_chunk(context).map_ok(|chunk| chunk.body)
    }
}
