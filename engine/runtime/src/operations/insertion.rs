//! Adds any number of rows to an ordinary table, all of them or none, in bounded memory.
//!
//! | Rows for | Become visible | After a crash |
//! | --- | --- | --- |
//! | A table that exists, if they are few | With their one commit | They are there or not |
//! | A table that exists | When their transaction is decided | The transaction times out |
//! | A new table | When its draft gets its name | The draft is dropped |

use std::sync::Arc;
use std::time::Duration;

use arrow::array::RecordBatch;
use stoa_catalog::{CatalogError, Denied, NewTable, Operation, Principal, Table};
use stoa_format::{Declared, stored_bytes};
use stoa_io::MINUTE_MS;
use stoa_shard::AppendError;
use tokio::task::{JoinHandle, JoinSet};

use crate::engine::Engine;
use crate::operations::statement_transaction::{RENEW_EVERY, StatementTransaction};

const RENEW_DRAFT_EVERY: Duration = Duration::from_secs(120);
/// In a cluster, a draft that nobody has renewed for this long is dropped.
const DRAFT_TIMEOUT_MS: i64 = 15 * MINUTE_MS;

/// Dropping it gives up the rows.
pub struct Insertion {
    engine: Engine,
    principal: Principal,
    table: Arc<Table>,
    pending: Option<Pending>,
    /// Tells others that the pending rows are not abandoned.
    renewal: JoinSet<()>,
    gathered: Vec<RecordBatch>,
    gathered_bytes: usize,
    /// The rows before those, on their way to the disk.
    writing: Option<JoinHandle<Result<(), AppendError>>>,
}

/// What keeps the rows that are stored so far from being seen.
enum Pending {
    Transaction(StatementTransaction),
    Draft(NewTable),
}

impl Engine {
    pub fn begin_insert_as(
        &self,
        principal: &Principal,
        table: Arc<Table>,
    ) -> Result<Insertion, Denied> {
        self.catalog().rights(principal)?.check_on(Operation::Write, &table)?;
        Ok(Insertion::new(self, principal, table, None))
    }

    /// For a table that appears with its rows.
    pub async fn begin_table_as(
        &self,
        principal: &Principal,
        new: NewTable,
        columns: Vec<Declared>,
    ) -> Result<Insertion, CatalogError> {
        let (view, engine, principal) = (principal.view(), self.clone(), principal.clone());
        // Whatever would refuse the table at the end does so before any row is made.
        self.rehearse(|next, clock| {
            let draft = next.create_draft(view, &columns, clock)?;
            stoa_catalog::CatalogEditor::new(next, &principal).publish_draft(&draft, &new)
        })?;
        // A task of its own, so that the draft is dropped even if the caller stops waiting.
        let begun = tokio::spawn(async move {
            let draft = engine
                .change_catalog(move |next, clock| next.create_draft(view, &columns, clock))
                .await?;
            let mut insertion =
                Insertion::new(&engine, &principal, draft.clone(), Some(Pending::Draft(new)));
            insertion.renewal.spawn(async move {
                loop {
                    tokio::time::sleep(RENEW_DRAFT_EVERY).await;
                    let draft = draft.clone();
                    // If the draft is lost by this, it cannot be published.
                    let _ = engine
                        .change_catalog(move |next, clock| next.renew_draft(&draft, clock))
                        .await;
                }
            });
            Ok(insertion)
        });
        begun.await.unwrap_or_else(|_| Err(CatalogError::Refused("the server is stopping".into())))
    }

    /// Drops the drafts that a crash has left. In a cluster, another node may still be filling one.
    pub(crate) async fn keep_dropping_drafts(self, started_ms: i64) {
        let timeout_ms = if self.0.node.is_some() { DRAFT_TIMEOUT_MS } else { 0 };
        let mut abandoned = self.catalog().drafts_before(started_ms - timeout_ms);
        loop {
            for draft in abandoned {
                self.drop_draft(draft).await;
            }
            tokio::time::sleep(RENEW_DRAFT_EVERY).await;
            abandoned = self.catalog().drafts_before(self.0.clock.wall_ms() - DRAFT_TIMEOUT_MS);
        }
    }

    /// If that fails, the draft times out.
    async fn drop_draft(&self, draft: Arc<Table>) {
        let _ = self.change_catalog(move |next, _| next.drop_table(draft.view, &draft.name)).await;
    }
}

impl Insertion {
    fn new(
        engine: &Engine,
        principal: &Principal,
        table: Arc<Table>,
        pending: Option<Pending>,
    ) -> Insertion {
        Insertion {
            engine: engine.clone(),
            principal: principal.clone(),
            table,
            pending,
            renewal: JoinSet::new(),
            gathered: Vec::new(),
            gathered_bytes: 0,
            writing: None,
        }
    }

    /// For the rows that an `UPDATE` adds. It keeps the transaction open, and ends it.
    pub(super) fn within(
        engine: &Engine,
        principal: &Principal,
        table: Arc<Table>,
        transaction: StatementTransaction,
    ) -> Insertion {
        let mut insertion = Insertion::new(engine, principal, table, None);
        insertion.join(transaction);
        insertion
    }

    fn join(&mut self, transaction: StatementTransaction) {
        let engine = self.engine.clone();
        self.pending = Some(Pending::Transaction(transaction.clone()));
        self.renewal.spawn(async move {
            loop {
                tokio::time::sleep(RENEW_EVERY).await;
                // If it times out by this, its commit is refused.
                let _ = transaction.renew(&engine).await;
            }
        });
    }

    pub fn table(&self) -> &Arc<Table> {
        &self.table
    }

    /// The fields of `batch` are those of [`Insertion::table`].
    pub async fn push(&mut self, batch: RecordBatch) -> Result<(), AppendError> {
        self.gathered_bytes += stored_bytes(&batch) + 256 * batch.num_columns();
        self.gathered.push(batch);
        if self.gathered_bytes < self.engine.memory().write_buffers / 8 {
            return Ok(());
        }
        if self.pending.is_none() {
            self.join(StatementTransaction::open(&self.engine, &self.table).await?);
        }
        let is_large = self.gathered_bytes > self.engine.memory().write_buffers;
        self.write_gathered().await?;
        if is_large { self.finish_writing().await } else { Ok(()) }
    }

    async fn write_gathered(&mut self) -> Result<(), AppendError> {
        self.finish_writing().await?;
        let transaction = match &self.pending {
            Some(Pending::Transaction(transaction)) => Some(transaction.producer),
            _ => None,
        };
        let (engine, table, batches) =
            (self.engine.clone(), self.table.id, std::mem::take(&mut self.gathered));
        if std::mem::take(&mut self.gathered_bytes) > 0 {
            self.writing =
                Some(tokio::spawn(
                    async move { engine.insert_in(transaction, table, batches).await },
                ));
        }
        Ok(())
    }

    async fn finish_writing(&mut self) -> Result<(), AppendError> {
        let Some(writing) = self.writing.take() else { return Ok(()) };
        let outcome =
            writing.await.unwrap_or_else(|error| Err(AppendError::Reported(error.to_string())));
        match outcome {
            // Rows that are pending are never seen, whether or not these were stored.
            Err(AppendError::Unavailable(cause)) if self.pending.is_some() => {
                Err(AppendError::Reported(format!("no row was added: {cause}")))
            }
            outcome => outcome,
        }
    }

    /// Returns once the next query sees all the rows. Rights are checked again, as they are now.
    pub async fn commit(self) -> Result<Result<(), AppendError>, CatalogError> {
        if !matches!(self.pending, Some(Pending::Draft(_))) {
            let catalog = self.engine.catalog();
            let table = catalog
                .table(self.table.id)
                .ok_or_else(|| CatalogError::UnknownTable(self.table.name.clone()))?;
            catalog.rights(&self.principal)?.check_on(Operation::Write, table)?;
        }
        self.finish().await
    }

    pub(super) async fn finish(mut self) -> Result<Result<(), AppendError>, CatalogError> {
        if let Err(error) = self.write_gathered().await.and(self.finish_writing().await) {
            return Ok(Err(error));
        }
        if let Some(Pending::Draft(new)) = &self.pending {
            let (draft, new) = (self.table.clone(), new.clone());
            self.engine
                .change_catalog_as(&self.principal, move |editor, _| {
                    editor.publish_draft(&draft, &new)
                })
                .await?;
        }
        Ok(match self.pending.take() {
            Some(Pending::Transaction(transaction)) => transaction.end(&self.engine, true).await,
            _ => Ok(()),
        })
    }
}

impl Drop for Insertion {
    fn drop(&mut self) {
        let Some(pending) = self.pending.take() else { return };
        let (engine, table) = (self.engine.clone(), self.table.clone());
        // Without a runtime the server is stopping, which is as good as a crash.
        let Ok(runtime) = tokio::runtime::Handle::try_current() else { return };
        runtime.spawn(async move {
            match pending {
                // If this fails, it times out.
                Pending::Transaction(transaction) => drop(transaction.end(&engine, false).await),
                Pending::Draft(_) => engine.drop_draft(table).await,
            }
        });
    }
}
