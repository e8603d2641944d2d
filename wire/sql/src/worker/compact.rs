//! Gives a sort small batches that own their bytes.
//!
//! A slice, or a string view, keeps a much larger buffer alive. A sort counts that buffer again for each
//! batch that it makes, and then fails for lack of memory that it is not using.

use std::fmt;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, UInt32Array};
use arrow::compute::take_record_batch;
use arrow::datatypes::DataType;
use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::execution::{SendableRecordBatchStream, SessionState, TaskContext};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use futures::{TryStreamExt, stream};

/// Each sort's merge holds a number of batches, so with more sorts than threads the batches are shorter.
pub(super) fn for_sorts(
    plan: Arc<dyn ExecutionPlan>,
    state: &SessionState,
    threads: usize,
) -> Result<(Arc<dyn ExecutionPlan>, TaskContext)> {
    let mut sorts = 0;
    let changed = plan.transform_up(|node| match node.downcast_ref::<SortExec>() {
        Some(sort) if sort.fetch().is_none() && !sort.schema().fields().is_empty() => {
            sorts += sort.properties().partitioning.partition_count();
            let input = Arc::new(CompactExec(sort.input().clone()));
            Ok(Transformed::yes(Arc::new(
                SortExec::new(sort.expr().clone(), input)
                    .with_preserve_partitioning(sort.preserve_partitioning()),
            ) as _))
        }
        _ => Ok(Transformed::no(node)),
    })?;
    let rows = state.config().batch_size().div_ceil((sorts / threads).max(1));
    let config = state.config().clone().with_batch_size(rows);
    Ok((changed.data, TaskContext::from(state).with_session_config(config)))
}

#[derive(Debug)]
struct CompactExec(Arc<dyn ExecutionPlan>);

impl DisplayAs for CompactExec {
    fn fmt_as(&self, _: DisplayFormatType, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.name())
    }
}

impl ExecutionPlan for CompactExec {
    fn name(&self) -> &str {
        "CompactExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.0.properties()
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.0]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(
        self: Arc<Self>,
        mut children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(CompactExec(children.remove(0))))
    }

    fn execute(
        &self,
        number: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let most = context.session_config().batch_size();
        let pieces = self.0.execute(number, context)?.map_ok(move |batch| {
            let rows = batch.num_rows();
            stream::iter(
                (0..rows).step_by(most).map(move |at| copy(&batch, at..rows.min(at + most))),
            )
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), pieces.try_flatten())))
    }
}

fn copy(batch: &RecordBatch, rows: std::ops::Range<usize>) -> Result<RecordBatch> {
    let taken =
        take_record_batch(batch, &UInt32Array::from_iter_values(rows.map(|row| row as u32)))?;
    let owned = |column: &ArrayRef| -> ArrayRef {
        match column.data_type() {
            DataType::Utf8View => Arc::new(column.as_string_view().gc()),
            DataType::BinaryView => Arc::new(column.as_binary_view().gc()),
            _ => column.clone(),
        }
    };
    Ok(RecordBatch::try_new(batch.schema(), taken.columns().iter().map(owned).collect())?)
}
