//! How the first release ran queries: on threads of the calling program, with decoded results.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use futures::Stream;
use stoa_engine::access::Principal;
use stoa_engine::host::Engine;
use tokio::runtime::Runtime;

use crate::error::SqlError;
use crate::messages::Failure;
use crate::server::output::Output;
use crate::server::service::{Sql, SqlOptions};
use crate::session::Session;

/// Owns the threads that watch over queries. Dropping it abandons whatever is running.
pub struct QueryThreads(Option<Runtime>);

impl QueryThreads {
    pub fn start() -> io::Result<QueryThreads> {
        let mut builder = tokio::runtime::Builder::new_multi_thread();
        Ok(QueryThreads(Some(
            builder.worker_threads(1).thread_name("stoa-query").enable_all().build()?,
        )))
    }
}

impl Drop for QueryThreads {
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

impl Sql {
    /// Its queries run in this process, where nothing can stop one that takes too much. See [`Sql::start`].
    pub fn new(engine: Engine, threads: &QueryThreads, timeout: Duration) -> Sql {
        let runtime = threads.0.as_ref().expect("it has not been dropped").handle().clone();
        Sql::start(engine, runtime, SqlOptions { timeout, ..SqlOptions::default() })
    }

    /// Runs one statement in the principal's view, with its rights.
    pub async fn execute(&self, principal: &Principal, text: &str) -> Result<Results, SqlError> {
        self.run(principal, &Session::default(), text, None, Vec::new()).await.map(Results)
    }
}

/// A statement's rows as they are made. For a change, one row with the `count` of rows added.
pub struct Results(Output);

impl Results {
    pub fn schema(&self) -> SchemaRef {
        self.0.schema()
    }
}

impl Stream for Results {
    type Item = Result<RecordBatch, SqlError>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let schema = self.schema();
        self.0
            .poll_chunk(context)
            .map(|chunk| Some(chunk?.and_then(|chunk| Ok(chunk.rows(schema)?))))
    }
}

impl From<datafusion::error::DataFusionError> for SqlError {
    fn from(error: datafusion::error::DataFusionError) -> SqlError {
        Failure::from(error).into()
    }
}
