//! A query's second plan, for when the fastest one does not fit in memory. Each operator that cannot
//! spill makes way for a slower one that can.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{JoinType, Result};
use datafusion::execution::SessionState;
use datafusion::functions_aggregate::expr_fn::count;
use datafusion::logical_expr::{
    Aggregate, Expr, Join, LogicalPlan, LogicalPlanBuilder, ident, lit,
};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::limit::LocalLimitExec;
use datafusion::physical_plan::sorts::sort::SortExec;

use crate::worker::plan::has_node;

/// A sort for so few rows is not what has filled the memory.
const FEW_ROWS: usize = 1000;

pub(super) async fn plan(
    state: &SessionState,
    plan: &LogicalPlan,
) -> Result<Arc<dyn ExecutionPlan>> {
    let mut state = state.clone();
    let options = state.config_mut().options_mut();
    (options.optimizer.prefer_hash_join, options.optimizer.repartition_joins) = (false, true);
    // DataFusion plans a sort-merge join only for several threads.
    options.execution.target_partitions = options.execution.target_partitions.max(2);
    let plan = plan.clone().transform_up_with_subqueries(|node| match &node {
        LogicalPlan::Aggregate(aggregate) if can_be_split(aggregate)? => {
            split(aggregate).map(Transformed::yes)
        }
        _ => Ok(Transformed::no(node)),
    })?;
    let plan = state.optimize(&plan.data)?.transform_up_with_subqueries(|node| match &node {
        LogicalPlan::Join(join) if is_not_in(join) && can_be_read_twice(&join.right)? => {
            look_for_nulls_first(join).map(Transformed::yes)
        }
        _ => Ok(Transformed::no(node)),
    })?;
    let plan = state.query_planner().create_physical_plan(&plan.data, &state).await?;
    Ok(plan.transform_up(sort_everything)?.data)
}

fn can_be_read_twice(rows: &LogicalPlan) -> Result<bool> {
    Ok(!has_node(rows, |node| node.expressions().iter().any(Expr::is_volatile))?)
}

fn is_distinct(call: &Expr) -> bool {
    matches!(call.clone().unalias(), Expr::AggregateFunction(call) if call.params.distinct)
}

fn can_be_split(Aggregate { input, group_expr, aggr_expr, .. }: &Aggregate) -> Result<bool> {
    Ok(group_expr.is_empty() && aggr_expr.iter().any(is_distinct) && can_be_read_twice(input)?)
}

/// Reads the input once more for each DISTINCT. DataFusion turns one that is alone into a GROUP BY.
fn split(aggregate: &Aggregate) -> Result<LogicalPlan> {
    let (distinct, others): (Vec<_>, Vec<_>) =
        aggregate.aggr_expr.iter().cloned().partition(is_distinct);
    let parts = distinct.into_iter().map(|call| vec![call]).chain([others]);
    let mut joined = LogicalPlanBuilder::empty(true);
    for calls in parts.filter(|calls| !calls.is_empty()) {
        let part = Aggregate::try_new(aggregate.input.clone(), Vec::new(), calls)?;
        joined = joined.cross_join(LogicalPlan::Aggregate(part))?;
    }
    joined.project(aggregate.schema.columns().into_iter().map(Expr::Column))?.build()
}

fn is_not_in(join: &Join) -> bool {
    join.null_aware
        && join.join_type == JoinType::LeftAnti
        && join.on.len() == 1
        && join.filter.is_none()
}

/// Only a hash join knows that `NOT IN` is never true with a null on either side, unless the list is empty.
/// So a filter sees to that, and any join can do the rest.
fn look_for_nulls_first(join: &Join) -> Result<LogicalPlan> {
    let (value, listed) = join.on[0].clone();
    let (all, known) = ("values in the list", "values in the list that are not null");
    let counts = vec![count(lit(1)).alias(all), count(listed).alias(known)];
    let counts = Aggregate::try_new(join.right.clone(), Vec::new(), counts)?;
    let has_no_null = ident(all).eq(ident(known)).and(value.is_not_null());
    let left = LogicalPlanBuilder::from(LogicalPlan::Aggregate(counts))
        .cross_join(LogicalPlan::clone(&join.left))?
        .filter(ident(all).eq(lit(0_i64)).or(has_no_null))?
        .project(join.left.schema().columns().into_iter().map(Expr::Column))?;
    Ok(LogicalPlan::Join(Join { left: left.build()?.into(), null_aware: false, ..join.clone() }))
}

/// A sort with a limit keeps that many rows in memory.
fn sort_everything(node: Arc<dyn ExecutionPlan>) -> Result<Transformed<Arc<dyn ExecutionPlan>>> {
    Ok(match (node.downcast_ref::<SortExec>(), node.fetch()) {
        (Some(sort), Some(rows)) if rows > FEW_ROWS => {
            let all = SortExec::new(sort.expr().clone(), sort.input().clone())
                .with_preserve_partitioning(sort.preserve_partitioning());
            Transformed::yes(Arc::new(LocalLimitExec::new(Arc::new(all), rows)))
        }
        _ => Transformed::no(node),
    })
}
