//! Runs a subquery anew for each row, as PostgreSQL does, where it reads nothing but the catalog.
//!
//! DataFusion turns a subquery that refers to the query around it into a join, and refuses the many that it cannot
//! turn. Tools ask the catalog with just those. It is small, so planning one for each distinct row is cheap enough.

use std::cell::Cell;
use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, new_empty_array};
use arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, DFSchema, JoinType, Result, ScalarValue, exec_err};
use datafusion::datasource::source_as_provider;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, Volatility, lit};
use datafusion::physical_plan::collect;

use crate::dialect::{corrections, zones};
use crate::worker::catalog::{StoredSqlView, StoredTable};
use crate::worker::plan::has_node;
use crate::worker::postgres::closure::{Call, function};
use crate::worker::postgres::marks;

const STACK_BYTES: usize = 16 << 20;

pub(super) struct RowByRow {
    state: SessionState,
    count: Cell<usize>,
}

/// Most of the catalog's tables never have a row.
fn is_empty(plan: &LogicalPlan) -> bool {
    use LogicalPlan::{EmptyRelation, Filter, Join, Limit, Projection, Sort, SubqueryAlias};
    match plan {
        EmptyRelation(relation) => !relation.produce_one_row,
        Join(join) if join.join_type != JoinType::Inner => false,
        Filter(_) | Join(_) | Limit(_) | Projection(_) | Sort(_) | SubqueryAlias(_) => {
            plan.inputs().into_iter().any(is_empty)
        }
        _ => false,
    }
}

fn is_stored(node: &LogicalPlan) -> bool {
    let LogicalPlan::TableScan(scan) = node else { return false };
    source_as_provider(&scan.source).is_ok_and(|table| {
        table.downcast_ref::<StoredTable>().is_some()
            || table.downcast_ref::<StoredSqlView>().is_some()
    })
}

/// Each column of a query further out that it refers to, with the reference.
fn outer_columns(plan: &LogicalPlan) -> Result<Vec<(Column, Expr)>> {
    let mut found = Vec::<(Column, Expr)>::new();
    let mut look = |expr: &Expr| {
        if let Expr::OuterReferenceColumn(_, column) = expr
            && found.iter().all(|(known, _)| known != column)
        {
            found.push((column.clone(), expr.clone()));
        }
        Ok(TreeNodeRecursion::Continue)
    };
    plan.apply_with_subqueries(|node| node.apply_expressions(|expr| expr.apply(&mut look)))?;
    Ok(found)
}

impl RowByRow {
    pub(super) fn new(state: &SessionState) -> RowByRow {
        RowByRow { state: state.clone(), count: Cell::new(0) }
    }

    /// `schema` is that of the rows around `expr`. The subqueries inside it have been replaced.
    pub(super) fn replace(&self, expr: &Expr, schema: &DFSchema) -> Result<Option<Expr>> {
        let Expr::ScalarSubquery(subquery) = expr else { return Ok(None) };
        let (plan, state) = (subquery.subquery.clone(), self.state.clone());
        let (columns, references): (Vec<_>, Vec<_>) = outer_columns(&plan)?.into_iter().unzip();
        if columns.is_empty() || has_node(&plan, is_stored)? {
            return Ok(None);
        }
        let field = Arc::new(marks::field(&plan, 0).with_nullable(true));
        if is_empty(&plan) {
            return Ok(Some(Expr::Literal(
                ScalarValue::try_new_null(field.data_type())?,
                Some((&*field).into()),
            )));
        }
        let argument = |(column, reference): (&Column, Expr)| {
            if schema.has_column(column) { Expr::Column(column.clone()) } else { reference }
        };
        let arguments = columns.iter().zip(references).map(argument).collect();
        // The thread that calls it is one of a runtime's, and may not wait for another plan there.
        let run = move |call: Call<'_>| {
            std::thread::scope(|threads| {
                let builder = std::thread::Builder::new().stack_size(STACK_BYTES);
                let thread = builder
                    .spawn_scoped(threads, || for_each_row(&state, &plan, &columns, call))?;
                thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            })
        };
        let name = format!("subquery {}", self.count.replace(self.count.get() + 1));
        Ok(Some(
            function(&name, Volatility::Stable, move |_| Ok(field.clone()), run).call(arguments),
        ))
    }
}

fn for_each_row(
    state: &SessionState,
    plan: &LogicalPlan,
    columns: &[Column],
    call: Call<'_>,
) -> Result<ArrayRef> {
    let runtime = tokio::runtime::Builder::new_current_thread().build()?;
    let (kind, mut known) =
        (call.result.data_type(), HashMap::<Vec<ScalarValue>, ScalarValue>::new());
    let value = |row| {
        let outer = call.arguments.iter().map(|values| ScalarValue::try_from_array(values, row));
        let outer = outer.collect::<Result<Vec<_>>>()?;
        if let Some(value) = known.get(&outer) {
            return Ok(value.clone());
        }
        let bound = corrections::replace(plan.clone(), zones::UTC, |expr, _| {
            Ok(match &expr {
                Expr::OuterReferenceColumn(_, column)
                    if let Some(at) = columns.iter().position(|own| own == column) =>
                {
                    Transformed::yes(lit(outer[at].clone()))
                }
                _ => Transformed::no(expr),
            })
        })?;
        let value = runtime.block_on(only_value(state, bound, kind))?;
        known.insert(outer, value.clone());
        Ok(value)
    };
    match (0..call.rows).map(value).collect::<Result<Vec<_>>>()? {
        none if none.is_empty() => Ok(new_empty_array(kind)),
        values => ScalarValue::iter_to_array(values),
    }
}

async fn only_value(
    state: &SessionState,
    plan: LogicalPlan,
    kind: &DataType,
) -> Result<ScalarValue> {
    let plan = LogicalPlanBuilder::from(plan).limit(0, Some(2))?.build()?;
    let batches = collect(state.create_physical_plan(&plan).await?, state.task_ctx()).await?;
    let mut rows =
        batches.iter().flat_map(|batch| (0..batch.num_rows()).map(move |row| (batch, row)));
    match (rows.next(), rows.next()) {
        (None, _) => ScalarValue::try_new_null(kind),
        (Some((batch, row)), None) => {
            ScalarValue::try_from_array(batch.column(0), row)?.cast_to(kind)
        }
        _ => exec_err!("a subquery that stands for a value returned more than one row"),
    }
}
