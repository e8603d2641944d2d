//! Carries the data of a `COPY` between the client and a worker.

use bytes::{Bytes, BytesMut};
use futures::StreamExt;
use pgwire::messages::PgWireFrontendMessage as Frontend;
use pgwire::messages::copy::{CopyDone, CopyInResponse, CopyOutResponse};
use stoa_sql::SqlError;
use stoa_sql::postgres::{Action, Answer, CopyFormat, CopyOptions, Layout, Reply};
use tokio::sync::mpsc;

use crate::connection::Connection;
use crate::error::{CANCELLED, Error};
use crate::statement::{Portal, Statement};

/// Some clients send each row in a message of its own.
const CHUNK_BYTES: usize = 128 << 10;

fn formats(options: &CopyOptions, columns: usize) -> (i8, i16, Vec<i16>) {
    let is_binary = options.format == CopyFormat::Binary;
    (is_binary.into(), columns as i16, vec![is_binary.into(); columns])
}

impl Connection {
    /// Gives the command's tag, like the next.
    pub(crate) async fn copy_out(
        &mut self,
        portal: &mut Portal,
        options: &CopyOptions,
    ) -> Result<String, Error> {
        let action = Action::Run(
            vec![std::mem::take(&mut portal.parameters)],
            Layout::Copy(options.clone()),
        );
        let (mut answer, mut rows) = (self.start(&portal.statement, action, None)?, 0);
        loop {
            match self.reply(&portal.statement, &mut answer).await? {
                Reply::Columns(columns) => {
                    let (format, count, each) = formats(options, columns.len());
                    self.socket.send(CopyOutResponse::new(format, count, each))?;
                }
                Reply::Rows(messages, count) => {
                    rows += count;
                    self.socket.send_bytes(&messages).await?;
                }
                Reply::End(ending) => {
                    self.socket.send(CopyDone::new())?;
                    return self.conclude(ending, 1).map(|_| format!("COPY {rows}"));
                }
            }
        }
    }

    pub(crate) async fn copy_in(
        &mut self,
        statement: &Statement,
        table: &[String],
        columns: &[String],
        options: &CopyOptions,
    ) -> Result<String, Error> {
        // The data ends with a `None`. If it only stops, the client has failed or gone, and nothing may be added.
        let (sender, mut receiver) = mpsc::channel(1);
        let data = futures::stream::poll_fn(move |context| {
            receiver.poll_recv(context).map(|chunk| chunk.ok_or(SqlError::Cancelled).transpose())
        });
        let action = Action::CopyIn {
            table: table.into(),
            columns: columns.into(),
            options: options.clone(),
        };
        let mut answer = self.start(statement, action, Some(data.boxed()))?;
        loop {
            match self.reply(statement, &mut answer).await? {
                Reply::Columns(columns) => {
                    let (format, count, each) = formats(options, columns.len());
                    self.socket.send(CopyInResponse::new(format, count, each))?;
                    self.socket.flush().await?;
                    self.pass_data(statement, &mut answer, &sender).await?;
                }
                Reply::Rows(..) => {}
                Reply::End(ending) => return Ok(self.conclude(ending, 1)?.unwrap_or_default()),
            }
        }
    }

    async fn pass_data(
        &mut self,
        statement: &Statement,
        answer: &mut Answer,
        sender: &mpsc::Sender<Option<Bytes>>,
    ) -> Result<(), Error> {
        let (mut gathered, mut has_ended) = (BytesMut::new(), false);
        loop {
            let is_full = gathered.len() >= CHUNK_BYTES;
            tokio::select! {
                biased;
                () = self.interrupts.wait() => answer.cancel(),
                Err(error) = answer.next() => return Err(self.explain(statement, answer, error)),
                received = self.socket.receive(), if !has_ended && !is_full => match received?.1? {
                    Frontend::CopyData(more) => gathered.extend_from_slice(&more.data),
                    Frontend::CopyDone(_) => has_ended = true,
                    Frontend::CopyFail(cause) => {
                        return Err(Error::new(CANCELLED, format!("the client gave up the COPY: {}", cause.message)));
                    }
                    Frontend::Flush(_) | Frontend::Sync(_) => {}
                    _ => return Err(Error::protocol("that message has no place in a COPY").fatal()),
                },
                Ok(permit) = sender.reserve(), if has_ended || !gathered.is_empty() => {
                    let chunk = Some(gathered.split_to(gathered.len().min(2 * CHUNK_BYTES)).freeze()).filter(|chunk| !chunk.is_empty());
                    let is_last = chunk.is_none();
                    permit.send(chunk);
                    if is_last {
                        return Ok(());
                    }
                }
            }
        }
    }
}
