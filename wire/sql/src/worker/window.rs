//! Window functions that need the end of their partition, such as `count(*) OVER ()`.
//!
//! DataFusion holds all of its input for these. This holds one partition at a time. Of one that is too
//! large for that, the rows go to the disk, an aggregate of the whole partition is computed on the way, and
//! only the columns that the other functions look at stay in memory.

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use arrow::array::{ArrayRef, NullArray, RecordBatch, RecordBatchOptions, UInt32Array};
use arrow::compute::{concat, concat_batches, partition, take};
use arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Result, ScalarValue};
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{Accumulator, ColumnarValue};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr::window::{PlainAggregateWindowExpr, WindowExpr};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, SpillMetrics};
use datafusion::physical_plan::stream::{RecordBatchReceiverStream, RecordBatchStreamAdapter};
use datafusion::physical_plan::windows::WindowAggExec;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties, SpillManager,
};
use futures::{StreamExt, TryStreamExt};
use tokio::sync::mpsc::Sender;

/// Small partitions are evaluated together.
const GATHERED_ROWS: usize = 8192;

/// It comes after every rule that knows DataFusion's own operator.
#[derive(Debug)]
pub(super) struct SpillWindows;

impl PhysicalOptimizerRule for SpillWindows {
    fn optimize(
        &self,
        plan: Arc<dyn ExecutionPlan>,
        _: &ConfigOptions,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let replaced = plan.transform_up(|node| {
            Ok(match node.downcast_ref::<WindowAggExec>() {
                Some(window) => Transformed::yes(Arc::new(SpillingWindowExec(window.clone())) as _),
                None => Transformed::no(node),
            })
        });
        Ok(replaced?.data)
    }

    fn name(&self) -> &str {
        "spill_windows"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

#[derive(Debug)]
struct SpillingWindowExec(WindowAggExec);

impl DisplayAs for SpillingWindowExec {
    fn fmt_as(&self, format: DisplayFormatType, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt_as(format, formatter)
    }
}

impl ExecutionPlan for SpillingWindowExec {
    fn name(&self) -> &str {
        "SpillingWindowExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.0.properties()
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        self.0.children()
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        self.0.apply_expressions(visit)
    }

    fn with_new_children(
        self: Arc<Self>,
        mut children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let is_partitioned = !self.0.partition_keys().is_empty();
        Ok(Arc::new(SpillingWindowExec(WindowAggExec::try_new(
            self.0.window_expr().to_vec(),
            children.remove(0),
            is_partitioned,
        )?)))
    }

    fn execute(
        &self,
        number: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let input = self.0.input().execute(number, context.clone())?;
        let metrics = SpillMetrics::new(&ExecutionPlanMetricsSet::new(), number);
        let mut output = RecordBatchReceiverStream::builder(self.schema(), 1);
        let windows = Windows {
            functions: self.0.window_expr().to_vec(),
            schema: self.schema(),
            spill: SpillManager::new(context.runtime_env(), metrics, input.schema()),
            memory: MemoryConsumer::new("window")
                .with_can_spill(true)
                .register(context.memory_pool()),
            output: output.tx(),
        };
        output.spawn(windows.run(input));
        Ok(output.build())
    }
}

struct Windows {
    /// They all have the same partitions, by which the input is sorted.
    functions: Vec<Arc<dyn WindowExpr>>,
    schema: SchemaRef,
    spill: SpillManager,
    memory: MemoryReservation,
    output: Sender<Result<RecordBatch>>,
}

/// The input, in batches that each say whether a partition begins with them.
struct Pieces {
    input: SendableRecordBatchStream,
    keys: Vec<Arc<dyn PhysicalExpr>>,
    last_key: Option<Vec<ScalarValue>>,
    waiting: Vec<(bool, RecordBatch)>,
}

fn keys_of(keys: &[Arc<dyn PhysicalExpr>], batch: &RecordBatch) -> Result<Vec<ArrayRef>> {
    keys.iter().map(|key| key.evaluate(batch)?.into_array(batch.num_rows())).collect()
}

/// The rows of each partition. There is at least one row.
fn partitions(keys: &[ArrayRef], rows: usize) -> Result<Vec<std::ops::Range<usize>>> {
    Ok(if keys.is_empty() { std::iter::once(0..rows).collect() } else { partition(keys)?.ranges() })
}

impl Pieces {
    /// A piece is a part of one partition, or several whole ones.
    async fn next(&mut self) -> Result<Option<(bool, RecordBatch)>> {
        while self.waiting.is_empty()
            && let Some(batch) = self.input.try_next().await?
        {
            let (keys, Some(last)) =
                (keys_of(&self.keys, &batch)?, batch.num_rows().checked_sub(1))
            else {
                continue;
            };
            let key_at = |row| {
                keys.iter()
                    .map(|key| ScalarValue::try_from_array(key, row))
                    .collect::<Result<Vec<_>>>()
            };
            let begins = self.last_key.replace(key_at(last)?) != Some(key_at(0)?);
            let ranges = partitions(&keys, batch.num_rows())?;
            let mut cuts = vec![
                0,
                ranges[0].end,
                ranges[ranges.len() - 1].start.max(ranges[0].end),
                batch.num_rows(),
            ];
            cuts.dedup();
            self.waiting.extend(
                cuts.windows(2)
                    .rev()
                    .map(|cut| (begins || cut[0] > 0, batch.slice(cut[0], cut[1] - cut[0]))),
            );
        }
        Ok(self.waiting.pop())
    }
}

impl Windows {
    async fn run(self, input: SendableRecordBatchStream) -> Result<()> {
        let (keys, schema) = (self.functions[0].partition_by().to_vec(), input.schema());
        // It is asked again after its end.
        let input = Box::pin(RecordBatchStreamAdapter::new(schema, input.fuse()));
        let mut pieces = Pieces { input, keys, last_key: None, waiting: Vec::new() };
        // The last partition in `held` starts with the piece at `open`, and may go on.
        let (mut held, mut open, mut rows) = (Vec::<RecordBatch>::new(), 0, 0);
        while let Some((begins, piece)) = pieces.next().await? {
            if begins && rows >= GATHERED_ROWS {
                self.evaluate(std::mem::take(&mut held), &pieces.keys).await?;
                rows = 0;
            }
            open = if begins { held.len() } else { open };
            rows += piece.num_rows();
            // It is copied once, to be evaluated.
            let is_too_large =
                !begins && self.memory.try_grow(2 * piece.get_array_memory_size()).is_err();
            held.push(piece);
            if is_too_large {
                let large = held.split_off(open);
                self.evaluate(std::mem::take(&mut held), &pieces.keys).await?;
                self.evaluate_large(large, &mut pieces).await?;
                (open, rows) = (0, 0);
            }
        }
        self.evaluate(held, &pieces.keys).await
    }

    /// For whole partitions.
    async fn evaluate(&self, held: Vec<RecordBatch>, keys: &[Arc<dyn PhysicalExpr>]) -> Result<()> {
        let Some(first) = held.first() else { return Ok(()) };
        let all = concat_batches(first.schema_ref(), &held)?;
        drop(held);
        let (ranges, mut columns) =
            (partitions(&keys_of(keys, &all)?, all.num_rows())?, all.columns().to_vec());
        for function in &self.functions {
            let parts =
                ranges.iter().map(|range| function.evaluate(&all.slice(range.start, range.len())));
            let parts = parts.collect::<Result<Vec<_>>>()?;
            columns.push(concat(&parts.iter().map(AsRef::as_ref).collect::<Vec<_>>())?);
        }
        let all = RecordBatch::try_new(self.schema.clone(), columns)?;
        for first in (0..all.num_rows()).step_by(GATHERED_ROWS) {
            self.send(all.slice(first, GATHERED_ROWS.min(all.num_rows() - first))).await;
        }
        self.memory.free();
        Ok(())
    }

    /// For one partition, which begins with `held`.
    async fn evaluate_large(&self, held: Vec<RecordBatch>, pieces: &mut Pieces) -> Result<()> {
        let mut wholes = self
            .functions
            .iter()
            .map(|function| of_whole(&**function))
            .collect::<Result<Vec<_>>>()?;
        let by_row = self.functions.iter().zip(&wholes).filter(|(_, whole)| whole.is_none());
        let needed: HashSet<_> = by_row
            .flat_map(|(function, _)| columns_of(&**function, held[0].num_columns()))
            .collect();
        let (mut file, mut narrow, mut held) =
            (self.spill.create_in_progress_file("window")?, Vec::new(), held.into_iter());
        loop {
            let piece = match held.next() {
                Some(piece) => piece,
                None => match pieces.next().await? {
                    Some((false, piece)) => piece,
                    next => break pieces.waiting.extend(next),
                },
            };
            for (function, whole) in self.functions.iter().zip(&mut wholes) {
                if let Some(accumulator) = whole {
                    accumulator.update_batch(&function.evaluate_args(&piece)?)?;
                }
            }
            file.append_batch(&piece)?;
            narrow.push(only(&piece, &needed)?);
        }
        self.memory.free();
        let all = concat_batches(narrow[0].schema_ref(), &narrow)?;
        drop(narrow);
        let values = self.functions.iter().zip(&mut wholes).map(|(function, whole)| match whole {
            Some(accumulator) => accumulator.evaluate().map(ColumnarValue::Scalar),
            None => function.evaluate(&all).map(ColumnarValue::Array),
        });
        let values = values.collect::<Result<Vec<_>>>()?;
        let (mut spilled, mut first) =
            (self.spill.read_spill_as_stream(file.finish()?.expect("it has rows"), None)?, 0);
        while let Some(batch) = spilled.try_next().await? {
            let mut columns = batch.columns().to_vec();
            for value in &values {
                columns.push(match value {
                    ColumnarValue::Scalar(value) => value.to_array_of_size(batch.num_rows())?,
                    ColumnarValue::Array(values) => values.slice(first, batch.num_rows()),
                });
            }
            first += batch.num_rows();
            self.send(RecordBatch::try_new(self.schema.clone(), columns)?).await;
        }
        Ok(())
    }

    /// If nobody wants it, this task is about to be dropped.
    async fn send(&self, batch: RecordBatch) {
        let _ = self.output.send(Ok(batch)).await;
    }
}

/// DataFusion shows a function's FILTER clause only in its name.
fn may_have_filter(function: &dyn WindowExpr) -> bool {
    function.name().contains("FILTER")
}

/// An accumulator, if the function is an aggregate that has one value for the whole partition.
fn of_whole(function: &dyn WindowExpr) -> Result<Option<Box<dyn Accumulator>>> {
    let frame = function.get_window_frame();
    let is_whole = frame.start_bound.is_unbounded()
        && frame.end_bound.is_unbounded()
        && !may_have_filter(function);
    let aggregate =
        function.as_any().downcast_ref::<PlainAggregateWindowExpr>().filter(|_| is_whole);
    aggregate.map(|aggregate| aggregate.get_aggregate_expr().create_accumulator()).transpose()
}

/// The positions of the columns that a function looks at, within one partition.
fn columns_of(function: &dyn WindowExpr, width: usize) -> Vec<usize> {
    if may_have_filter(function) {
        return (0..width).collect();
    }
    let all = function
        .expressions()
        .into_iter()
        .chain(function.order_by().iter().map(|key| key.expr.clone()));
    all.flat_map(|expression| collect_columns(&expression)).map(|column| column.index()).collect()
}

/// The other columns keep their places, and take no memory.
fn only(batch: &RecordBatch, needed: &HashSet<usize>) -> Result<RecordBatch> {
    // A column that was read from a spill file shares its buffer with all the others.
    let rows = UInt32Array::from_iter_values(0..batch.num_rows() as u32);
    let columns = batch.columns().iter().enumerate().map(|(position, column)| {
        match needed.contains(&position) {
            true => take(column, &rows, None),
            false => Ok(Arc::new(NullArray::new(batch.num_rows())) as _),
        }
    });
    let columns = columns.collect::<Result<Vec<ArrayRef>, _>>()?;
    let fields = batch
        .schema_ref()
        .fields()
        .iter()
        .zip(&columns)
        .map(|(field, column)| Field::new(field.name(), column.data_type().clone(), true));
    let (schema, options) = (
        Schema::new(fields.collect::<Vec<_>>()),
        RecordBatchOptions::new().with_row_count(Some(batch.num_rows())),
    );
    Ok(RecordBatch::try_new_with_options(schema.into(), columns, &options)?)
}
