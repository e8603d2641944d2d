//! What a worker keeps from one statement to the next.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use datafusion::execution::disk_manager::DiskManagerBuilder;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::prelude::SessionConfig;
use stoa_engine::read::DetachedStores;
use tokio::runtime::Runtime;

use crate::dialect;
use crate::messages::{Setup, TableSize};
use crate::worker::event_json;
use crate::worker::link::Link;
use crate::worker::memory::QueryMemory;
use crate::worker::spill::SpillDirectory;
use crate::worker::window::SpillWindows;

/// Room for the deepest statement that is accepted. Only what is used takes memory.
pub(super) const STACK_BYTES: usize = 128 << 20;
const MAX_BATCH_ROWS: u64 = 8192;
/// At once. Each has a few batches in memory.
const MERGED_FILES: usize = 8;

pub(super) struct Context {
    pub(super) link: Arc<Link>,
    pub(super) runtime: Runtime,
    pub(super) template: SessionState,
    pub(super) stores: Arc<DetachedStores>,
    pub(super) memory: Arc<QueryMemory>,
    pub(super) spill: SpillDirectory,
    pub(super) batch_bytes: u64,
}

impl Context {
    /// All its threads are there when it returns.
    pub(super) fn new(link: Arc<Link>, setup: &Setup) -> io::Result<Context> {
        let mut builder = tokio::runtime::Builder::new_multi_thread();
        let runtime = builder
            .worker_threads(setup.threads)
            .thread_name("stoa-query")
            .thread_stack_size(STACK_BYTES)
            .enable_time()
            .build()?;
        let (memory, spill) = (
            Arc::new(QueryMemory::default()),
            SpillDirectory::new(link.clone(), setup.spill_directory.clone().into()),
        );
        let environment = RuntimeEnvBuilder::new()
            .with_memory_pool(memory.clone())
            .with_disk_manager_builder(
                DiskManagerBuilder::default()
                    .with_max_spill_merge_fan_in(MERGED_FILES)
                    .with_temp_file_factory(Arc::new(spill.clone())),
            )
            .build_arc()?;
        // It knows no file format and no object store.
        let builder =
            SessionStateBuilder::new().with_config(config(setup)).with_runtime_env(environment);
        let template = dialect::install(
            builder.with_physical_optimizer_rule(Arc::new(SpillWindows)),
            event_json::functions(&link),
        )?;
        let stores = DetachedStores::new(link.clone(), setup.share_bytes / 8 / setup.shards).into();
        let batch_bytes = (setup.share_bytes / 128 / setup.threads) as u64;
        Ok(Context { link, runtime, template, stores, memory, spill, batch_bytes })
    }

    /// Each operator holds a few batches, whatever their size. So wide rows go in shorter ones.
    pub(super) fn batch_rows<'a>(&self, tables: impl Iterator<Item = &'a TableSize>) -> usize {
        let large = tables.filter(|table| table.stored_bytes > 8 * self.batch_bytes);
        let rows = large
            .map(|table| self.batch_bytes / (table.stored_bytes / table.stored_rows.max(1)).max(1));
        rows.fold(MAX_BATCH_ROWS, u64::min).max(1) as usize
    }

    /// Waits for the tasks that a plan has left behind.
    pub(super) fn await_tasks(&self) {
        while self.runtime.metrics().num_alive_tasks() > 0 {
            std::thread::sleep(Duration::from_micros(200));
        }
    }
}

fn config(setup: &Setup) -> SessionConfig {
    let mut config = SessionConfig::new()
        .with_information_schema(true)
        .with_create_default_catalog_and_schema(false)
        .with_target_partitions(setup.threads);
    let options = config.options_mut();
    // A scan spreads its own work.
    options.optimizer.enable_round_robin_repartition = false;
    // A hash join then has all of its table before it gives a row, so it can still make way for one that spills.
    options.optimizer.repartition_joins = false;
    options.execution.sort_spill_reservation_bytes = setup.share_bytes / 64 / setup.threads;
    config
}
