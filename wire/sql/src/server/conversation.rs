//! Follows one statement in one worker, and answers its calls.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use bytes::Bytes;
use futures::StreamExt;
use futures::stream::BoxStream;
use serde::Serialize;
use stoa_engine::access::Operation;
use stoa_engine::host::Engine;
use stoa_engine::registry::{Deleted, ReadableSchemas, Schemas};
use tokio::sync::{Notify, Semaphore};

use crate::encoding::{self, Chunk};
use crate::error::SqlError;
use crate::messages::{self, Call, Outcome, Statement, ToServer, ToWorker, Work};
use crate::server::changes::Begun;
use crate::server::output::Event;
use crate::server::pool::Pool;
use crate::server::process::{Worker, WorkerHandle};
use crate::server::running::{Registry, Running};
use crate::server::spill::SpillSpace;
use crate::server::tables::Tables;
use crate::server::turns::Turns;

/// Chunks that are larger wait for room, while they are on their way to clients.
const LARGE_CHUNK_BYTES: usize = 4 << 20;
/// A worker whose threads go on for longer after the end of its statement is killed.
const SETTLING_TIME: Duration = Duration::from_millis(500);

pub(super) type Input = BoxStream<'static, Result<Chunk, SqlError>>;

/// What all statements share.
pub(super) struct Shared {
    pub(super) engine: Engine,
    pub(super) timeout: Duration,
    pub(super) pool: Pool,
    pub(super) turns: Turns,
    pub(super) registry: Arc<Registry>,
    pub(super) spill: SpillSpace,
    /// In KiB.
    pub(super) large_chunks: Arc<Semaphore>,
    /// Wakes the watch.
    pub(super) started: Arc<Notify>,
}

pub(super) enum Step {
    Event(Event),
    /// It has got on with a change or an upload.
    Progress,
    Done(Outcome),
}

pub(super) struct Conversation {
    shared: Arc<Shared>,
    running: Arc<Running>,
    worker: Worker,
    tables: Tables,
    input: Input,
    is_load: bool,
    pub(super) change: Option<Begun>,
    /// Whether the worker has said that the statement is over.
    has_ended: bool,
}

fn answer(worker: &WorkerHandle, number: u64, value: &impl Serialize, body: Bytes) {
    worker.send(ToWorker::Answer(number, messages::to_bytes(value).into()), body);
}

impl Conversation {
    pub(super) async fn start(
        shared: Arc<Shared>,
        running: Arc<Running>,
        mut statement: Statement,
        input: Input,
    ) -> Result<Conversation, SqlError> {
        let worker = shared.pool.take().await?;
        let (tables, is_load) = (
            Tables::new(&shared.engine, &running.principal)?,
            matches!(statement.work, Work::Load(..)),
        );
        statement.catalog = tables.view.name.clone();
        worker.handle.send(ToWorker::Start(statement.into()), Bytes::new());
        running.set_worker(Some(worker.handle.clone()));
        Ok(Conversation {
            shared,
            running,
            worker,
            tables,
            input,
            is_load,
            change: None,
            has_ended: false,
        })
    }

    pub(super) async fn next(&mut self) -> Result<Step, SqlError> {
        match self.step().await {
            Ok(step) => step,
            Err(_) => Err(self.worker.cause_of_death().await),
        }
    }

    /// The outer error is the socket's.
    async fn step(&mut self) -> io::Result<Result<Step, SqlError>> {
        let max_bytes = self.shared.pool.setup.share_bytes / 2;
        loop {
            let Some((message, body_bytes)) = self.worker.receive(max_bytes).await? else {
                return Ok(Err(SqlError::OutOfMemory(format!(
                    "A row has at most {} MiB",
                    max_bytes >> 20
                ))));
            };
            return Ok(match message {
                ToServer::Call(number, call @ (Call::Begin(_) | Call::Input | Call::Spill(_))) => {
                    self.serve(number, call).await.map(|()| Step::Progress)
                }
                ToServer::Call(number, call) => match self.serve(number, call).await {
                    Ok(()) => continue,
                    Err(error) => Err(error),
                },
                ToServer::Columns(schema) => match encoding::schema_from(schema) {
                    Ok(schema) => Ok(Step::Event(Event::Columns(schema))),
                    Err(_) => Err(SqlError::invalid("the result's types are nested too deep")),
                },
                ToServer::Note(note) => Ok(Step::Event(Event::Note(note))),
                ToServer::Rows(header) => self.take_rows(header, body_bytes).await?,
                ToServer::Done(outcome) => {
                    self.has_ended = true;
                    Ok(Step::Done(outcome))
                }
                ToServer::Failed(failure) => {
                    self.has_ended = true;
                    Err(self.tables.explain(failure))
                }
                ToServer::Idle => return Err(io::ErrorKind::InvalidData.into()),
            });
        }
    }

    async fn take_rows(
        &mut self,
        header: Bytes,
        body_bytes: usize,
    ) -> io::Result<Result<Step, SqlError>> {
        let turn = match body_bytes > LARGE_CHUNK_BYTES && self.change.is_none() {
            true => self
                .shared
                .large_chunks
                .clone()
                .acquire_many_owned((body_bytes >> 10) as u32)
                .await
                .ok(),
            false => None,
        };
        let chunk = Chunk { header, body: self.worker.read(body_bytes).await?.into() };
        let Some(change) = &mut self.change else {
            return Ok(Ok(Step::Event(Event::Rows(chunk, turn))));
        };
        Ok(change.push(chunk).await.map(|rows| {
            self.running.written_rows.store(rows, Relaxed);
            Step::Progress
        }))
    }

    async fn serve(&mut self, number: u64, call: Call) -> Result<(), SqlError> {
        let (engine, worker, none) =
            (&self.shared.engine, self.worker.handle.clone(), Bytes::new());
        match call {
            Call::Find(name) => answer(&worker, number, &self.tables.find(name), none),
            Call::List => answer(&worker, number, &self.tables.list(), none),
            Call::ListWithRights => {
                let listing = self.tables.listing(engine);
                drop(engine.offload(move || answer(&worker, number, &listing(), none)));
            }
            Call::UseSqlView(name) => {
                self.tables.rights().check_table(Operation::Read, &name)?;
                answer(&worker, number, &(), none)
            }
            Call::Pin(tables) => {
                answer(&worker, number, &self.tables.pin(engine, tables).await?, none)
            }
            Call::Shape(key) => {
                let schemas =
                    ReadableSchemas::new(self.tables.view.clone(), self.running.principal.clone());
                drop(engine.offload(move || answer(&worker, number, &schemas.shape(key), none)));
            }
            Call::Latest(subject) => {
                self.tables.rights().check_subject(Operation::Read, &subject)?;
                let latest = self.tables.view.registry().version(&subject, None, Deleted::Hidden);
                answer(&worker, number, &latest.ok().map(|latest| latest.schema.id), none)
            }
            Call::Part(table, part) => {
                let part = self.tables.part(table, part).ok_or_else(|| {
                    SqlError::Internal("it read a table that is not pinned".into())
                })?;
                drop(engine.offload(move || answer(&worker, number, &(), part.detach().into())));
            }
            Call::ReadFile { shard, name, position, length } => {
                let parts = self.tables.parts();
                drop(engine.offload(move || {
                    let mut allowed = parts.iter().filter(|_| length <= LARGE_CHUNK_BYTES);
                    let read =
                        allowed.find_map(|part| part.read_file(shard, &name, position, length));
                    match read.unwrap_or_else(|| Err(io::ErrorKind::PermissionDenied.into())) {
                        Ok((length, bytes)) => {
                            answer(&worker, number, &Ok::<_, String>(length), bytes)
                        }
                        Err(error) => {
                            answer(&worker, number, &Err::<u64, _>(error.to_string()), none)
                        }
                    }
                }));
            }
            Call::Spill(bytes) => {
                self.shared.spill.grant(
                    &self.running,
                    bytes,
                    self.is_load,
                    &self.shared.registry,
                )?;
                answer(&worker, number, &(), none)
            }
            Call::Input => match self.input.next().await.transpose()? {
                Some(Chunk { header, body }) => answer(&worker, number, &Some(header), body),
                None => answer(&worker, number, &None::<Bytes>, none),
            },
            // A statement that is planned again keeps its lock.
            Call::Begin(_) if matches!(self.change, Some(Begun::Deletion(_))) => {
                answer(&worker, number, &true, none)
            }
            Call::Begin(change) => {
                let begun =
                    Begun::new(engine, &self.running.principal, &self.tables.view, change).await?;
                answer(&worker, number, &self.change.insert(begun).wants_rows(), none);
            }
        }
        Ok(())
    }

    /// Lets the worker serve another statement, if it comes to rest. Otherwise it is killed.
    pub(super) fn release(mut self) {
        self.running.set_worker(None);
        (self.change, self.input) = (None, futures::stream::empty().boxed());
        if !self.has_ended {
            return;
        }
        tokio::spawn(tokio::time::timeout(SETTLING_TIME, async move {
            loop {
                match self.worker.receive(LARGE_CHUNK_BYTES).await.ok()?? {
                    (ToServer::Idle, 0) => break,
                    (
                        ToServer::Call(
                            number,
                            call @ (Call::Part(..)
                            | Call::ReadFile { .. }
                            | Call::Shape(_)
                            | Call::Latest(_)),
                        ),
                        0,
                    ) => self.serve(number, call).await.ok()?,
                    _ => return None,
                }
            }
            self.shared.pool.give_back(self.worker);
            Some(())
        }));
    }
}
