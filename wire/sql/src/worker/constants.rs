//! Answers a query that reads no table, without the optimiser and the operators. Pools and drivers send many.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Field, Schema};
use datafusion::execution::SessionState;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::optimizer::simplify_expressions::ExprSimplifier;

use crate::dialect;

fn columns(plan: &LogicalPlan) -> Option<&[Expr]> {
    let LogicalPlan::Projection(projection) = plan else { return None };
    matches!(&*projection.input, LogicalPlan::EmptyRelation(input) if input.produce_one_row)
        .then_some(&projection.expr)
}

/// `None` unless each column is a constant. An error is left for the whole plan to meet.
pub(super) fn only_row(state: &SessionState, plan: &LogicalPlan) -> Option<RecordBatch> {
    let plan = columns(plan).and_then(|_| dialect::analyse(state, plan).ok())?;
    let context = SimplifyContext::builder()
        .with_config_options(state.config_options().clone())
        .with_query_execution_start_time(state.execution_props().query_execution_start_time);
    let simplifier = ExprSimplifier::new(context.build());
    let column = |(expr, field): (&Expr, &Arc<Field>)| {
        let value =
            simplifier.simplify(expr.clone().unalias()).ok()?.as_literal()?.to_array().ok()?;
        Some((Field::clone(field).with_nullable(true), value))
    };
    let all = columns(&plan)?.iter().zip(plan.schema().fields());
    let (fields, values): (Vec<_>, Vec<_>) = all.map(column).collect::<Option<_>>()?;
    RecordBatch::try_new(Schema::new(fields).into(), values).ok()
}
