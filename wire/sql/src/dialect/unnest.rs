//! `UNNEST` in `FROM`, over the lists of the rows to its left.
//!
//! DataFusion plans the right side of a join alone. So `UNNEST` is first planned as one row of markers, and
//! then the join with that row becomes the unnesting of its left side.

use std::sync::{Arc, LazyLock};

use arrow::array::{Array, AsArray, ListArray};
use arrow::datatypes::{DataType, Int64Type};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{
    Column, DFSchema, JoinType, NullHandling, Result, TableReference, UnnestOptions, internal_err,
    plan_err,
};
use datafusion::functions_nested::expr_fn::map_entries;
use datafusion::logical_expr::planner::{
    PlannedRelation, RelationPlanner, RelationPlannerContext, RelationPlanning,
};
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{
    Expr, ExprSchemable, Join, LogicalPlan, LogicalPlanBuilder, Projection, ScalarFunctionArgs,
    ScalarUDF, lit,
};
use datafusion::sql::sqlparser::ast::{self, AccessExpr, TableFactor};

use crate::columns::{folded, type_name};
use crate::dialect::function::{Function, arrays};

/// The marker: it stands for each element of its list in turn.
static ELEMENT: LazyLock<Arc<ScalarUDF>> = LazyLock::new(|| {
    let item = |types: &[DataType]| match &types[0] {
        DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _) => {
            Ok(item.data_type().clone())
        }
        other => plan_err!("UNNEST takes a list or a map, not {}", type_name(other)),
    };
    Function::new("element", item, |_| internal_err!("UNNEST was not planned")).build()
});

/// The numbers from 1 to the length of the longest of some lists.
static POSITIONS: LazyLock<Arc<ScalarUDF>> = LazyLock::new(|| {
    let run = |call: &ScalarFunctionArgs| {
        let lengths = arrays(call)?.into_iter().map(|list| {
            arrow::compute::cast(&arrow::compute::kernels::length::length(&list)?, &DataType::Int64)
        });
        let lengths = lengths.collect::<Result<Vec<_>, _>>()?;
        let longest = |row| {
            lengths
                .iter()
                .filter(|of| of.is_valid(row))
                .map(|of| of.as_primitive::<Int64Type>().value(row))
                .max()
        };
        let lists = (0..lengths[0].len()).map(|row| Some((1..=longest(row)?).map(Some)));
        Ok(Arc::new(ListArray::from_iter_primitive::<Int64Type, _, _>(lists)) as _)
    };
    Function::new("positions", |_| Ok(DataType::new_list(DataType::Int64, true)), run).build()
});

#[derive(Debug)]
pub(super) struct UnnestPlanner;

impl RelationPlanner for UnnestPlanner {
    fn plan_relation(
        &self,
        relation: TableFactor,
        context: &mut dyn RelationPlannerContext,
    ) -> Result<RelationPlanning> {
        let TableFactor::UNNEST { alias, array_exprs, with_offset: false, with_ordinality, .. } =
            &relation
        else {
            return Ok(RelationPlanning::Original(relation.into()));
        };
        let lists =
            array_exprs.iter().map(|list| plan_list(list, context)).collect::<Result<Vec<_>>>()?;
        let has_names = alias.as_ref().is_none_or(|alias| !alias.columns.is_empty());
        if lists.is_empty()
            || has_names && !with_ordinality && !lists.iter().any(Expr::contains_outer)
        {
            return Ok(RelationPlanning::Original(relation.into()));
        }
        let table = alias.as_ref().map_or_else(|| "unnest".to_owned(), |alias| folded(&alias.name));
        let mut names: Vec<_> = (1..=lists.len())
            .map(|number| if lists.len() == 1 { table.clone() } else { format!("unnest_{number}") })
            .collect();
        let positions = with_ordinality.then(|| POSITIONS.call(lists.clone()));
        names.extend(positions.iter().map(|_| "ordinality".to_owned()));
        let given = alias.iter().flat_map(|alias| &alias.columns);
        if given.clone().count() > names.len() {
            return plan_err!("{table} names more columns than UNNEST gives");
        }
        names.iter_mut().zip(given).for_each(|(name, given)| *name = folded(&given.name));
        let markers = lists
            .into_iter()
            .chain(positions)
            .zip(names)
            .map(|(list, name)| ELEMENT.call(vec![list]).alias(name));
        let plan = LogicalPlanBuilder::empty(true)
            .project(markers)?
            .alias(TableReference::bare(table))?
            .build()?;
        Ok(RelationPlanning::Planned(PlannedRelation::new(plan, None).into()))
    }
}

fn plan_list(list: &ast::Expr, context: &mut dyn RelationPlannerContext) -> Result<Expr> {
    let (none, mut root, mut fields) = (DFSchema::empty(), list.clone(), Vec::new());
    let mut planned = context.sql_to_expr(list.clone(), &none);
    // DataFusion does not find the fields of a struct that is outside the relation, as in `t.buyer.tags`.
    while planned.is_err()
        && let ast::Expr::CompoundIdentifier(names) = &mut root
        && names.len() > 1
        && let Some(last) = names.pop()
    {
        fields.insert(
            0,
            AccessExpr::Dot(ast::Expr::value(ast::Value::SingleQuotedString(folded(&last)))),
        );
        let column = if let [only] = &names[..] {
            ast::Expr::Identifier(only.clone())
        } else {
            root.clone()
        };
        let access = ast::Expr::CompoundFieldAccess {
            root: ast::Expr::Nested(column.into()).into(),
            access_chain: fields.clone(),
        };
        planned = context.sql_to_expr(access, &none).or(planned);
    }
    let planned = planned?;
    Ok(if matches!(planned.get_type(&none)?, DataType::Map(..)) {
        map_entries(planned)
    } else {
        planned
    })
}

/// The lists, if the plan is a row of markers.
fn lists_of(plan: &LogicalPlan) -> Option<Vec<Expr>> {
    let list = |expr: &Expr| match expr.clone().unalias() {
        Expr::ScalarFunction(mut call) if call.func == *ELEMENT => call.args.pop(),
        _ => None,
    };
    match plan {
        LogicalPlan::SubqueryAlias(alias) => lists_of(&alias.input),
        LogicalPlan::Subquery(subquery) => lists_of(&subquery.subquery),
        LogicalPlan::Projection(Projection { expr, input, .. })
            if matches!(**input, LogicalPlan::EmptyRelation(_)) && !expr.is_empty() =>
        {
            expr.iter().map(list).collect()
        }
        _ => None,
    }
}

/// Replaces every row of markers. With `keeps_outer`, a list may be a column of a query further out.
pub(super) fn join_to_rows(plan: LogicalPlan, keeps_outer: bool) -> Result<LogicalPlan> {
    let replaced = plan.transform_down_with_subqueries(|node| match &node {
        LogicalPlan::Join(join)
            if let Some(lists) =
                lists_of(&join.right).filter(|lists| lists.iter().any(Expr::contains_outer)) =>
        {
            join_lists(join, lists, keeps_outer).map(Transformed::yes)
        }
        _ if let Some(lists) = lists_of(&node) => {
            let one_row = LogicalPlanBuilder::empty(true).build()?;
            unnest(one_row, lists, node.schema(), NullHandling::Drop, keeps_outer)?
                .build()
                .map(Transformed::yes)
        }
        _ => Ok(Transformed::no(node)),
    })?;
    if !replaced.transformed {
        return Ok(replaced.data);
    }
    // A subquery seemed to refer to the query around it, where it referred only to the left of its own UNNEST.
    let recount = |mut expr: Expr| {
        let subquery = match &mut expr {
            Expr::ScalarSubquery(subquery) => subquery,
            Expr::Exists(exists) => &mut exists.subquery,
            Expr::InSubquery(within) => &mut within.subquery,
            Expr::SetComparison(compared) => &mut compared.subquery,
            _ => return Ok(Transformed::no(expr)),
        };
        subquery.outer_ref_columns = subquery.subquery.all_out_ref_exprs();
        Ok(Transformed::yes(expr))
    };
    Ok(replaced
        .data
        .transform_up_with_subqueries(|node| {
            node.map_expressions(|expr| expr.transform_up(recount))
        })?
        .data)
}

fn join_lists(join: &Join, lists: Vec<Expr>, keeps_outer: bool) -> Result<LogicalPlan> {
    let equalities = join.on.iter().map(|(left, right)| left.clone().eq(right.clone()));
    let condition = conjunction(
        equalities.chain(join.filter.clone()).filter(|condition| *condition != lit(true)),
    );
    let of_empty = match (join.join_type, &condition) {
        (JoinType::Inner, _) => NullHandling::Drop,
        (JoinType::Left, None) => NullHandling::PreserveAndExpandEmpty,
        _ => {
            return plan_err!(
                "UNNEST of a column goes in a CROSS JOIN, an inner JOIN, or a LEFT JOIN with ON true"
            );
        }
    };
    let rows =
        unnest(LogicalPlan::clone(&join.left), lists, join.right.schema(), of_empty, keeps_outer)?;
    condition.into_iter().try_fold(rows, LogicalPlanBuilder::filter)?.build()
}

/// The columns of `left`, and then those of `result`.
fn unnest(
    left: LogicalPlan,
    lists: Vec<Expr>,
    result: &DFSchema,
    of_empty: NullHandling,
    keeps_outer: bool,
) -> Result<LogicalPlanBuilder> {
    let to_column = |expr| match expr {
        Expr::OuterReferenceColumn(_, column) if left.schema().has_column(&column) => {
            Ok(Transformed::yes(Expr::Column(column)))
        }
        Expr::OuterReferenceColumn(_, column) if !keeps_outer => {
            plan_err!(
                "UNNEST({column}) must be joined to its own table, as in FROM t CROSS JOIN UNNEST(t.items) AS u(item)"
            )
        }
        other => Ok(Transformed::no(other)),
    };
    let own = || left.schema().columns().into_iter().map(Expr::Column);
    let names: Vec<_> = (0..lists.len())
        .map(|number| {
            Column::from_name(format!("unnest {}", left.schema().fields().len() + number))
        })
        .collect();
    let lists = lists
        .into_iter()
        .zip(&names)
        .map(|(list, column)| Ok(list.transform_up(to_column)?.data.alias(&column.name)));
    let elements = names.iter().zip(result.iter()).map(|(column, (table, field))| {
        Expr::Column(column.clone()).alias_qualified(table.cloned(), field.name())
    });
    let (before, after): (Vec<_>, Vec<_>) =
        (own().map(Ok).chain(lists).collect::<Result<_>>()?, own().chain(elements).collect());
    LogicalPlanBuilder::from(left)
        .project(before)?
        .unnest_columns_with_options(names, UnnestOptions::new().with_null_handling(of_empty))?
        .project(after)
}
