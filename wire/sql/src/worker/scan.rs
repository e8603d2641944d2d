//! The leaf of a query's plan: a table's snapshot, whose pieces the plan's partitions take in turn.

use std::fmt;
use std::sync::{Arc, Mutex};

use arrow::datatypes::SchemaRef;
use datafusion::common::stats::Precision;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{DataFusionError, Result, Statistics};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricBuilder, MetricsSet};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties, StatisticsArgs,
};
use stoa_engine::catalog::Table;
use stoa_engine::read::{DetachedStores, Scan, Snapshot};

use crate::messages::{Call, TableSize};
use crate::worker::link::Link;
use crate::worker::prune::Filter;
use crate::worker::types::cast_batch;

/// Below this, one thread reads the table, and its rows come in order.
const PARALLEL_ROWS: u64 = 100_000;

/// A table whose snapshot the server holds.
#[derive(Clone)]
pub(super) struct PinnedTable {
    pub(super) table: Arc<Table>,
    pub(super) size: TableSize,
    pub(super) link: Arc<Link>,
    pub(super) stores: Arc<DetachedStores>,
    pub(super) batch_bytes: u64,
}

impl PinnedTable {
    fn snapshot(&self) -> std::io::Result<Vec<Arc<Snapshot>>> {
        let part = |number| {
            let ((), detached) = self.link.call_for_body(Call::Part(self.table.id, number))?;
            self.stores
                .attach(&self.table, &detached)
                .map(Arc::new)
                .ok_or(std::io::ErrorKind::InvalidData.into())
        };
        (0..self.size.parts).map(part).collect()
    }
}

#[derive(Clone)]
pub(super) struct ScanExec {
    pinned: PinnedTable,
    /// The same columns as the plan's schema, with their field IDs.
    stored: SchemaRef,
    filter: Option<Arc<Filter>>,
    properties: Arc<PlanProperties>,
    scan: Arc<Mutex<Option<Arc<Scan>>>>,
    metrics: ExecutionPlanMetricsSet,
}

impl ScanExec {
    pub(super) fn new(
        pinned: PinnedTable,
        shown: SchemaRef,
        stored: SchemaRef,
        filter: Option<Arc<Filter>>,
        threads: usize,
    ) -> ScanExec {
        let partitioning =
            Partitioning::UnknownPartitioning(if pinned.size.stored_rows < PARALLEL_ROWS {
                1
            } else {
                threads
            });
        let properties = PlanProperties::new(
            EquivalenceProperties::new(shown),
            partitioning,
            EmissionType::Incremental,
            Boundedness::Bounded,
        );
        ScanExec {
            pinned,
            stored,
            filter,
            properties: Arc::new(properties),
            scan: Arc::default(),
            metrics: Default::default(),
        }
    }
}

impl ExecutionPlan for ScanExec {
    fn name(&self) -> &str {
        "ScanExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        Vec::new()
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(
        self: Arc<Self>,
        _: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(self)
    }

    /// A recursive query reads the table again for each step.
    fn reset_state(self: Arc<Self>) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(ScanExec { scan: Arc::default(), ..ScanExec::clone(&self) }))
    }

    fn execute(&self, partition: usize, _: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let scan = match &mut *self.scan.lock().expect("no holder panics") {
            Some(scan) => scan.clone(),
            none => {
                let filter = self.filter.clone().map(|filter| filter as _);
                none.insert(Arc::new(Scan::in_batches_of(
                    self.pinned.batch_bytes,
                    &self.pinned.snapshot()?,
                    self.stored.clone(),
                    filter,
                )))
                .clone()
            }
        };
        let (schema, rows_read) =
            (self.schema(), MetricBuilder::new(&self.metrics).output_rows(partition));
        let batches = scan.batches().map(move |batch| {
            let batch = batch.map_err(|error| DataFusionError::External(Box::new(error)))?;
            rows_read.add(batch.num_rows());
            Ok(cast_batch(&batch, &schema)?)
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), futures::stream::iter(batches))))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }

    /// An exact count lets DataFusion answer `count(*)` without reading.
    fn statistics_from_inputs(
        &self,
        _: &[Arc<Statistics>],
        arguments: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        let known = self.pinned.size.rows;
        let num_rows =
            match known.filter(|_| self.filter.is_none() && arguments.partition().is_none()) {
                Some(rows) => Precision::Exact(rows as usize),
                None => Precision::Inexact(self.pinned.size.stored_rows as usize),
            };
        Ok(Arc::new(Statistics { num_rows, ..Statistics::new_unknown(&self.schema()) }))
    }
}

impl DisplayAs for ScanExec {
    fn fmt_as(&self, _: DisplayFormatType, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, formatter)
    }
}

impl fmt::Debug for ScanExec {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let columns: Vec<_> = self.stored.fields().iter().map(|field| field.name()).collect();
        write!(
            formatter,
            "ScanExec: table={}, columns={columns:?}, skips={}",
            self.pinned.table.name,
            self.filter.is_some()
        )
    }
}
