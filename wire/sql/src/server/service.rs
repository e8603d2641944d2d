//! The SQL service that every protocol calls.

use std::path::PathBuf;
use std::process::Command;
use std::sync::{Arc, Weak};
use std::time::Duration;

use arrow::datatypes::SchemaRef;
use bytes::Bytes;
use futures::{Stream, StreamExt};
use stoa_engine::access::{Operation, Principal};
use stoa_engine::catalog::TableName;
use stoa_engine::host::Engine;
use tokio::runtime::Handle;
use tokio::sync::{Notify, Semaphore, mpsc};
use tokio::task::JoinSet;

use crate::change::Existing;
use crate::encoding::{self, Chunk, Format};
use crate::error::SqlError;
use crate::load::options::LoadOptions;
use crate::messages::{Outcome, Setup, Statement, Work};
use crate::server::conversation::{Input, Shared};
use crate::server::execution::{Execution, Source};
use crate::server::output::{Ended, Event, Output, Started};
use crate::server::pool::Pool;
use crate::server::running::{Registry, Running, RunningQuery};
use crate::server::spill::SpillSpace;
use crate::server::turns::{MAX_WAITING, Turns};
use crate::server::watch;
use crate::session::Session;
use crate::tokens;

/// Less would not do for one worker and its scan.
const MIN_SHARE_BYTES: usize = 64 << 20;
/// Room for the longest statement with the most parameters.
const MIN_HELD_BYTES: usize = 24 << 20;
/// A query has no more threads than can have this much of the share each.
const THREAD_BYTES: usize = 64 << 20;

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SqlOptions {
    pub timeout: Duration,
    /// Makes the command for a process that calls [`crate::run_worker`], given the share for queries in bytes.
    /// Without it, queries run on threads of this process, where nothing can stop one that takes too much.
    pub worker: Option<fn(usize) -> Command>,
    /// `None` is `spill` in the data directory.
    pub spill_directory: Option<PathBuf>,
    /// For all queries together. `None` is a quarter of that directory's disk.
    pub spill_bytes: Option<u64>,
}

impl Default for SqlOptions {
    fn default() -> SqlOptions {
        SqlOptions {
            timeout: Duration::from_secs(300),
            worker: None,
            spill_directory: None,
            spill_bytes: None,
        }
    }
}

#[derive(Clone)]
pub struct Sql {
    shared: Arc<Shared>,
    runtime: Handle,
}

/// What a statement would return, and what it takes.
pub(crate) struct Description {
    /// `None` for a statement that changes something.
    pub(crate) columns: Option<SchemaRef>,
    pub(crate) parameters: SchemaRef,
}

/// What became of a file.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Loaded {
    pub rows: u64,
    /// What a person should know of how it was read.
    pub notes: Vec<String>,
}

impl Sql {
    /// No worker starts before the first statement. `runtime` needs its timers and its I/O.
    pub fn start(engine: Engine, runtime: Handle, options: SqlOptions) -> Sql {
        let share_bytes = (engine.memory().queries * engine.shards().len()).max(MIN_SHARE_BYTES);
        let spill = SpillSpace::new(engine.clone(), options.spill_directory, options.spill_bytes);
        let setup = Setup {
            share_bytes,
            threads: std::thread::available_parallelism()
                .map_or(1, usize::from)
                .min(share_bytes / THREAD_BYTES),
            shards: engine.shards().len(),
            spill_directory: spill.directory.clone().into(),
        };
        let turns = Turns::new(share_bytes);
        let shared = Arc::new(Shared {
            engine,
            timeout: options.timeout,
            pool: Pool::new(options.worker, setup),
            registry: Registry::new(
                turns.count + MAX_WAITING,
                (share_bytes / 4).max(MIN_HELD_BYTES),
            )
            .into(),
            turns,
            spill,
            large_chunks: Semaphore::new(share_bytes >> 11).into(),
            started: Notify::new().into(),
        });
        runtime.spawn(keep_watching(Arc::downgrade(&shared), shared.started.clone()));
        Sql { shared, runtime }
    }

    pub(crate) fn engine(&self) -> &Engine {
        &self.shared.engine
    }

    /// Runs one statement in the principal's view, with its rights.
    pub async fn execute_in(
        &self,
        principal: &Principal,
        session: &Session,
        text: &str,
        format: Format,
    ) -> Result<Output, SqlError> {
        self.run(principal, session, text, Some(format), Vec::new()).await
    }

    /// A query takes one row of parameters. A change runs for each row, and commits once.
    pub(crate) async fn run(
        &self,
        principal: &Principal,
        session: &Session,
        text: &str,
        format: Option<Format>,
        parameters: Vec<Chunk>,
    ) -> Result<Output, SqlError> {
        let work = Work::Run { text: text.to_owned(), has_parameters: !parameters.is_empty() };
        let mut started =
            self.begin(principal, session, text, (work, format), Source::Parameters(parameters))?;
        match started.events.recv().await {
            Some(Event::Columns(schema)) => Ok(Output::of_query(schema, started)),
            _ => Output::of_change(started.end().await?, format),
        }
    }

    pub(crate) async fn describe(
        &self,
        principal: &Principal,
        session: &Session,
        text: &str,
    ) -> Result<Description, SqlError> {
        let work = (Work::Describe(text.to_owned()), None);
        match self
            .begin(principal, session, text, work, Source::Parameters(Vec::new()))?
            .end()
            .await?
            .outcome
        {
            Outcome::Described { columns, parameters } => Ok(Description {
                columns: columns.map(encoding::schema_from).transpose()?,
                parameters: encoding::schema_from(parameters)?,
            }),
            _ => Err(SqlError::Internal("it was run, not described".into())),
        }
    }

    /// Adds all the rows of a CSV, JSON Lines or Parquet file to a table, or none. A table that is missing is made.
    pub async fn load(
        &self,
        principal: &Principal,
        table: TableName,
        options: LoadOptions,
        file: impl Stream<Item = std::io::Result<Bytes>> + Send + 'static,
    ) -> Result<Loaded, SqlError> {
        let broke_off = |error| {
            SqlError::Invalid(format!("the file broke off, so nothing was loaded: {error}"))
        };
        let input = file
            .map(move |body| Ok(Chunk { header: Bytes::new(), body: body.map_err(broke_off)? }));
        let Ended { outcome, added_rows } = self
            .upload(principal, &table, Work::Load(table.clone(), options), input.boxed())
            .await?;
        let notes = if let Outcome::Finished(notes) = outcome { notes } else { Vec::new() };
        Ok(Loaded { rows: added_rows, notes })
    }

    /// The same for Flight's messages.
    pub(crate) async fn ingest(
        &self,
        principal: &Principal,
        name: TableName,
        creates: bool,
        existing: Option<Existing>,
        input: Input,
    ) -> Result<u64, SqlError> {
        let work = Work::Ingest { name: name.clone(), creates, existing };
        Ok(self.upload(principal, &name, work, input).await?.added_rows)
    }

    async fn upload(
        &self,
        principal: &Principal,
        table: &TableName,
        work: Work,
        input: Input,
    ) -> Result<Ended, SqlError> {
        // Whoever may not load the file gets no room on the disk for it.
        let catalog = self.engine().catalog();
        let rights = catalog.rights(principal)?;
        rights
            .check_table(Operation::Create, table)
            .or_else(|_| rights.check_table(Operation::Write, table))?;
        let text = format!("(loading {table})");
        self.begin(principal, &Session::default(), &text, (work, None), Source::Upload(input))?
            .end()
            .await
    }

    pub(super) fn begin(
        &self,
        principal: &Principal,
        session: &Session,
        text: &str,
        (work, format): (Work, Option<Format>),
        source: Source,
    ) -> Result<Started, SqlError> {
        tokens::check_size(text)?;
        let parameter_bytes: usize = match (&work, &source) {
            (Work::Postgres(request), _) => request.parameter_bytes(),
            (_, Source::Parameters(chunks)) => {
                chunks.iter().map(|chunk| chunk.header.len() + chunk.body.len()).sum()
            }
            (_, Source::Upload(_)) => 0,
        };
        let registered =
            self.shared.registry.admit(principal, text, text.len() + parameter_bytes)?;
        self.shared.started.notify_one();
        let ((sender, events), mut task) = (mpsc::channel(1), JoinSet::new());
        let statement =
            Statement { work, catalog: String::new(), time_zone: session.time_zone(), format };
        let execution = Execution {
            shared: self.shared.clone(),
            statement,
            session: session.clone(),
            events: sender,
        };
        let running = Arc::downgrade(&registered.1);
        task.spawn_on(execution.run(registered, source), &self.runtime);
        Ok(Started { events, task, running })
    }

    /// An admin controls all the statements of its view, and anybody else their own.
    fn controls(&self, principal: &Principal, running: &Running) -> bool {
        let is_admin = self
            .engine()
            .catalog()
            .rights(principal)
            .is_ok_and(|rights| rights.check_admin().is_ok());
        running.principal.view() == principal.view()
            && (is_admin || running.principal.user() == principal.user())
    }

    /// The statements on this server that the principal may know of, oldest first.
    pub fn queries(&self, principal: &Principal) -> Vec<RunningQuery> {
        let all = self.shared.registry.all().into_iter();
        all.filter(|running| self.controls(principal, running))
            .map(|running| running.describe())
            .collect()
    }

    /// False if [`Sql::queries`] does not have it. A change that is already committing goes on.
    pub fn cancel(&self, principal: &Principal, id: u64) -> bool {
        let found =
            self.shared.registry.find(id).filter(|running| self.controls(principal, running));
        found.map(|running| running.stop(SqlError::Cancelled)).is_some()
    }
}

async fn keep_watching(shared: Weak<Shared>, started: Arc<Notify>) {
    started.notified().await;
    let Some(mut overdraft) = shared.upgrade().map(|shared| shared.engine.overdraft()) else {
        return;
    };
    loop {
        tokio::time::sleep(watch::BUSY_INTERVAL).await;
        let look = |shared: Arc<Shared>| {
            watch::look(
                &shared.pool,
                &shared.registry,
                &shared.spill,
                &shared.turns,
                &mut overdraft,
            )
        };
        match shared.upgrade().map(look) {
            Some(true) => {}
            Some(false) => {
                drop(tokio::time::timeout(watch::IDLE_INTERVAL, started.notified()).await)
            }
            None => return,
        }
    }
}
