//! Runs statements on the query threads, within the limits.

use std::io;
use std::pin::Pin;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll};
use std::time::Duration;

use arrow::array::{Int64Array, RecordBatch};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::ScalarValue;
use datafusion::execution::disk_manager::{DiskManagerBuilder, DiskManagerMode};
use datafusion::execution::memory_pool::GreedyMemoryPool;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::execution::{
    SendableRecordBatchStream, SessionState, SessionStateBuilder, SessionStateDefaults,
};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::execute_stream;
use datafusion::prelude::SessionConfig;
use futures::{Stream, TryStreamExt};
use stoa_engine::access::Principal;
use stoa_engine::host::Engine;
use tokio::runtime::{Handle, Runtime};
use tokio::sync::{Semaphore, mpsc, oneshot};
use tokio::task::JoinSet;

use crate::error::SqlError;
use crate::statement::{Action, Planned, bind};
use crate::{functions, guards, update, views};

/// More wait for their turn, up to [`MAX_WAITING`].
const MAX_RUNNING: usize = 16;
const MAX_WAITING: usize = 256;
/// Room for the deepest statement that is accepted. Only what is used takes memory.
const STACK_BYTES: usize = 128 << 20;
const QUERY_NICE: i32 = 10;

/// Owns the threads that run queries. Dropping it abandons whatever is running.
pub struct QueryThreads(Option<Runtime>);

impl QueryThreads {
    pub fn start() -> io::Result<QueryThreads> {
        // Where this is refused, queries run at the usual priority.
        let yield_to_shards = || {
            rustix::process::setpriority_process(Some(rustix::thread::gettid()), QUERY_NICE)
                .unwrap_or_default()
        };
        let mut builder = tokio::runtime::Builder::new_multi_thread();
        builder
            .thread_name("stoa-query")
            .thread_stack_size(STACK_BYTES)
            .on_thread_start(yield_to_shards)
            .enable_time();
        Ok(QueryThreads(Some(builder.build()?)))
    }
}

impl Drop for QueryThreads {
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

#[derive(Clone)]
pub struct Sql(Arc<Shared>);

struct Shared {
    engine: Engine,
    threads: Handle,
    timeout: Duration,
    /// Made for the first query, so that a server that runs none does not pay for it.
    template: OnceLock<SessionState>,
    running: Semaphore,
    admitted: Arc<Semaphore>,
}

/// A statement's rows as they are made. For a change, one row with the `count` of rows added.
pub struct Results {
    schema: SchemaRef,
    is_update: bool,
    batches: mpsc::Receiver<RecordBatch>,
    task: JoinSet<Result<(), SqlError>>,
}

/// What a statement would return, and what it takes.
pub(crate) struct Description {
    /// `None` for a statement that changes something.
    pub(crate) columns: Option<SchemaRef>,
    pub(crate) parameters: Schema,
}

impl Sql {
    pub fn new(engine: Engine, threads: &QueryThreads, timeout: Duration) -> Sql {
        let threads = threads.0.as_ref().expect("it has not been dropped").handle().clone();
        let (running, admitted) =
            (Semaphore::new(MAX_RUNNING), Arc::new(Semaphore::new(MAX_RUNNING + MAX_WAITING)));
        Sql(Arc::new(Shared {
            engine,
            threads,
            timeout,
            template: OnceLock::new(),
            running,
            admitted,
        }))
    }

    pub(crate) fn engine(&self) -> &Engine {
        &self.0.engine
    }

    /// Runs one statement in the principal's view, with its rights.
    pub async fn execute(&self, principal: &Principal, text: &str) -> Result<Results, SqlError> {
        self.execute_with(principal, text, Vec::new()).await
    }

    /// A query takes one set of parameters. A change runs for each set, and commits once.
    pub(crate) async fn execute_with(
        &self,
        principal: &Principal,
        text: &str,
        mut sets: Vec<Vec<ScalarValue>>,
    ) -> Result<Results, SqlError> {
        let ((announce, announced), (output, batches)) = (oneshot::channel(), mpsc::channel(1));
        sets.extend(sets.is_empty().then(Vec::new));
        let sender = principal.clone();
        let mut task =
            self.spawn(principal, text, true, |shared, Planned { state, action }| async move {
                match action {
                    Action::Query(_) if sets.len() > 1 => {
                        return Err(SqlError::invalid("a query takes one row of parameters"));
                    }
                    Action::Query(plan) => {
                        let mut stream = start(&state, bind(plan, &sets[0])?).await?;
                        let schema = views::result_schema(&stream.schema());
                        let _ = announce.send((schema.clone(), false));
                        while let Some(batch) = stream.try_next().await?
                            && output.send(views::result_batch(&batch, &schema)?).await.is_ok()
                        {
                        }
                    }
                    Action::Update(update) => {
                        let (mut rows, mut left_bytes) =
                            (Vec::new(), shared.engine.memory().requests);
                        for (plan, values) in update.rows.iter().cycle().zip(&sets) {
                            update::gather(
                                start(&state, bind(plan.clone(), values)?).await?,
                                &mut rows,
                                &mut left_bytes,
                            )
                            .await?;
                        }
                        let count =
                            count_batch(update.apply(&shared.engine, sender, rows).await? as i64);
                        let _ = announce.send((count.schema(), true));
                        let _ = output.send(count).await;
                    }
                }
                Ok(())
            })?;
        match announced.await {
            Ok((schema, is_update)) => Ok(Results { schema, is_update, batches, task }),
            Err(_) => Err(outcome(task.join_next().await)
                .expect_err("a statement that succeeds announces its columns")),
        }
    }

    pub(crate) async fn describe(
        &self,
        principal: &Principal,
        text: &str,
    ) -> Result<Description, SqlError> {
        let mut task = self.spawn(principal, text, false, |_, planned| async move {
            let columns = match &planned.action {
                // Types are coerced in analysis, and that can change a result's.
                Action::Query(plan) => {
                    let analysed = planned.state.analyzer().execute_and_check(
                        plan.clone(),
                        planned.state.config_options(),
                        |_, _| {},
                    );
                    Some(views::result_schema(analysed.as_ref().unwrap_or(plan).schema().inner()))
                }
                Action::Update(_) => None,
            };
            Ok(Description { columns, parameters: planned.parameters()? })
        })?;
        outcome(task.join_next().await)
    }

    /// Plans a statement and hands it to `work`. Dropping the returned set stops both.
    fn spawn<T: Send + 'static, F: Future<Output = Result<T, SqlError>> + Send>(
        &self,
        principal: &Principal,
        text: &str,
        to_run: bool,
        work: impl FnOnce(Arc<Shared>, Planned) -> F + Send + 'static,
    ) -> Result<JoinSet<Result<T, SqlError>>, SqlError> {
        let admitted = self.0.admitted.clone().try_acquire_owned().map_err(|_| SqlError::Busy)?;
        let (shared, principal, text, timeout) =
            (self.0.clone(), principal.clone(), text.to_owned(), self.0.timeout);
        let statement = async move {
            let _turn = (admitted, shared.running.acquire().await);
            let state = shared.template.get_or_init(|| template(&shared.engine)).clone();
            work(
                shared.clone(),
                Planned::new(&shared.engine, state, &principal, &text, to_run).await?,
            )
            .await
        };
        let mut task = JoinSet::new();
        task.spawn_on(
            async move {
                tokio::time::timeout(timeout, statement)
                    .await
                    .map_err(|_| SqlError::TimedOut(timeout))?
            },
            &self.0.threads,
        );
        Ok(task)
    }
}

fn outcome<T>(
    joined: Option<Result<Result<T, SqlError>, tokio::task::JoinError>>,
) -> Result<T, SqlError> {
    joined.expect("the set has its task").map_err(|error| SqlError::Internal(error.to_string()))?
}

pub(crate) fn count_batch(count: i64) -> RecordBatch {
    let schema = Schema::new(vec![Field::new("count", DataType::Int64, true)]);
    RecordBatch::try_new(schema.into(), vec![Arc::new(Int64Array::from(vec![count]))])
        .expect("the column has that type")
}

async fn start(
    state: &SessionState,
    plan: LogicalPlan,
) -> Result<SendableRecordBatchStream, SqlError> {
    Ok(execute_stream(state.create_physical_plan(&plan).await?, state.task_ctx())?)
}

/// It knows no file format and no object store, and never spills to the disk.
fn template(engine: &Engine) -> SessionState {
    let runtime = RuntimeEnvBuilder::new()
        .with_memory_pool(Arc::new(GreedyMemoryPool::new(
            engine.memory().queries * engine.shards().len(),
        )))
        .with_disk_manager_builder(
            DiskManagerBuilder::default().with_mode(DiskManagerMode::Disabled),
        )
        .build_arc();
    let mut config = SessionConfig::new()
        .with_information_schema(true)
        .with_create_default_catalog_and_schema(false);
    // A parameter that is cast to VARCHAR must have a type that every Arrow client knows.
    config.options_mut().sql_parser.map_string_types_to_utf8view = false;
    // A scan spreads its own work, and a sort has nowhere to spill to.
    config.options_mut().optimizer.enable_round_robin_repartition = false;
    config.options_mut().execution.sort_spill_reservation_bytes = 0;
    let scalars = SessionStateDefaults::default_scalar_functions()
        .into_iter()
        .filter_map(guards::guard)
        .chain(functions::all());
    SessionStateBuilder::new()
        .with_config(config)
        .with_runtime_env(runtime.expect("nothing in it can fail"))
        .with_expr_planners(SessionStateDefaults::default_expr_planners())
        .with_scalar_functions(scalars.collect())
        .with_higher_order_functions(SessionStateDefaults::default_higher_order_functions())
        .with_aggregate_functions(SessionStateDefaults::default_aggregate_functions())
        .with_window_functions(SessionStateDefaults::default_window_functions())
        .with_table_function_list(SessionStateDefaults::default_table_functions())
        .build()
}

impl Results {
    pub fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    pub(crate) fn is_update(&self) -> bool {
        self.is_update
    }
}

impl Stream for Results {
    type Item = Result<RecordBatch, SqlError>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        match std::task::ready!(self.batches.poll_recv(context)) {
            Some(batch) => Poll::Ready(Some(Ok(batch))),
            None => self
                .task
                .poll_join_next(context)
                .map(|joined| outcome(Some(joined?)).err().map(Err)),
        }
    }
}
