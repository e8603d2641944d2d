//! `EXCEPT ALL` and `INTERSECT ALL`, in which each row of the right side matches only one of the left.
//!
//! DataFusion lets it match all of them. So equal rows are numbered on both sides, and matched with their numbers.

use datafusion::common::tree_node::Transformed;
use datafusion::common::{Column, JoinType, NullEquality, Result};
use datafusion::functions_window::expr_fn::row_number;
use datafusion::logical_expr::{Distinct, Expr, ExprFunctionExt, LogicalPlan, LogicalPlanBuilder};

/// For a plan as it is first made, in which only a set operation is such a join.
pub(super) fn count_matches(plan: LogicalPlan) -> Result<LogicalPlan> {
    let counted = plan.transform_up_with_subqueries(|node| match &node {
        LogicalPlan::Join(join)
            if matches!(join.join_type, JoinType::LeftSemi | JoinType::LeftAnti)
                && join.null_equality == NullEquality::NullEqualsNull
                && !matches!(*join.left, LogicalPlan::Distinct(Distinct::All(_))) =>
        {
            let ((left, left_keys), (right, right_keys)) =
                (numbered(&join.left, "left copy")?, numbered(&join.right, "right copy")?);
            let joined = LogicalPlanBuilder::from(left).join_detailed(
                right,
                join.join_type,
                (left_keys, right_keys),
                None,
                join.null_equality,
            )?;
            joined
                .project(join.left.schema().columns().into_iter().map(Expr::Column))?
                .build()
                .map(Transformed::yes)
        }
        _ => Ok(Transformed::no(node)),
    });
    Ok(counted?.data)
}

/// With its columns.
fn numbered(rows: &LogicalPlan, name: &str) -> Result<(LogicalPlan, Vec<Column>)> {
    let number = row_number()
        .partition_by(rows.schema().columns().into_iter().map(Expr::Column).collect())
        .build()?;
    let plan = LogicalPlanBuilder::from(rows.clone()).window([number.alias(name)])?.build()?;
    let columns = plan.schema().columns();
    Ok((plan, columns))
}
