//! DataFusion does not sort by `x IN (SELECT …)` or `EXISTS`, so such a key becomes a column first.

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, SortExpr, ident};

fn has_subquery(key: &SortExpr) -> bool {
    let is_subquery = |part: &Expr| {
        Ok(matches!(part, Expr::InSubquery(_) | Expr::Exists(_) | Expr::SetComparison(_)))
    };
    key.expr.exists(is_subquery).unwrap_or(false)
}

pub(super) fn compute_first(plan: LogicalPlan) -> Result<LogicalPlan> {
    let replace = |node| match node {
        LogicalPlan::Sort(mut sort) if sort.expr.iter().any(has_subquery) => {
            let own = Vec::from_iter(sort.input.schema().columns().into_iter().map(Expr::Column));
            let mut columns = own.clone();
            for key in sort.expr.iter_mut().filter(|key| has_subquery(key)) {
                let name = format!("sort key {}", columns.len());
                columns.push(std::mem::replace(&mut key.expr, ident(&name)).alias(name));
            }
            let sorted = LogicalPlanBuilder::from(sort.input)
                .project(columns)?
                .sort_with_limit(sort.expr, sort.fetch)?;
            sorted.project(own)?.build().map(Transformed::yes)
        }
        other => Ok(Transformed::no(other)),
    };
    Ok(plan.transform_up_with_subqueries(replace)?.data)
}
