//! Follows a result's column to where it comes from, to find its mark. DataFusion keeps a field's metadata only
//! while nothing is computed from it.

use arrow::datatypes::Field;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{Expr, ExprSchemable, JoinType, LogicalPlan, ScalarUDF};

use crate::postgres::types::{Base, Type, item_of};
use crate::worker::postgres::functions::takes_json;

/// The plan's column, with the mark of its type if it has one.
pub(super) fn field(plan: &LogicalPlan, position: usize) -> Field {
    let own = Field::clone(plan.schema().field(position));
    let mark = of_column(plan, position).map(|kind| kind.mark(own.data_type()));
    own.with_metadata(mark.unwrap_or_default())
}

/// Marks again each argument that is JSON, of the functions that would take it for a string. `convert` is the cast.
pub(super) fn restore_json(plan: LogicalPlan, convert: &ScalarUDF) -> Result<LogicalPlan> {
    let restored = plan.transform_up_with_subqueries(|node| {
        let Some(input) = node.inputs().first().copied().cloned() else {
            return Ok(Transformed::no(node));
        };
        let names = NamePreserver::new(&node);
        let mark = |mut expr: Expr| {
            let Expr::ScalarFunction(call) = &mut expr else { return Ok(Transformed::no(expr)) };
            let count = if takes_json(call.name()) { call.args.len() } else { 0 };
            for argument in &mut call.args[..count] {
                if let Some(kind) = of_expr(argument, &input).filter(|kind| kind.base.is_json())
                    && argument
                        .get_type(input.schema())
                        .is_ok_and(|own| Base::of(item_of(&own).unwrap_or(&own)) == Base::Text)
                {
                    let field = kind.field("", "");
                    let wanted = Expr::Literal(
                        ScalarValue::try_new_null(field.data_type())?,
                        Some((&field).into()),
                    );
                    *argument = convert.call(vec![std::mem::take(argument), wanted]);
                }
            }
            Ok(Transformed::new_transformed(expr, count > 0))
        };
        node.map_expressions(|expr| {
            let name = names.save(&expr);
            Ok(expr.transform_up(mark)?.update_data(|expr| name.restore(expr)))
        })
    });
    Ok(restored?.data)
}

fn of_column(plan: &LogicalPlan, position: usize) -> Option<Type> {
    use JoinType::{Full, Inner, Left, Right};
    use LogicalPlan::{Distinct, Filter, Limit, RecursiveQuery, Sort, SubqueryAlias, Union};
    match plan {
        LogicalPlan::Projection(projection) => {
            of_expr(projection.expr.get(position)?, &projection.input)
        }
        LogicalPlan::Aggregate(aggregate)
            if !matches!(aggregate.group_expr[..], [Expr::GroupingSet(_)]) =>
        {
            of_expr(
                aggregate.group_expr.iter().chain(&aggregate.aggr_expr).nth(position)?,
                &aggregate.input,
            )
        }
        LogicalPlan::Join(join) if matches!(join.join_type, Inner | Left | Right | Full) => {
            match position.checked_sub(join.left.schema().fields().len()) {
                Some(position) => of_column(&join.right, position),
                None => of_column(&join.left, position),
            }
        }
        Distinct(datafusion::logical_expr::Distinct::All(_))
        | Filter(_)
        | Limit(_)
        | RecursiveQuery(_)
        | Sort(_)
        | SubqueryAlias(_)
        | Union(_) => of_column(plan.inputs().first()?, position),
        _ => Type::of_mark(plan.schema().fields().get(position)?),
    }
}

fn of_expr(expr: &Expr, input: &LogicalPlan) -> Option<Type> {
    match expr {
        Expr::Alias(alias) => of_expr(&alias.expr, input),
        Expr::Column(column) => of_column(input, input.schema().maybe_index_of_column(column)?),
        Expr::ScalarSubquery(subquery) => of_column(&subquery.subquery, 0),
        Expr::Case(case) => {
            let mut results =
                case.when_then_expr.iter().map(|(_, result)| result).chain(&case.else_expr);
            of_expr(
                results.find(|result| {
                    !result.get_type(input.schema()).is_ok_and(|kind| kind.is_null())
                })?,
                input,
            )
        }
        Expr::AggregateFunction(call) => {
            match (call.func.name(), of_expr(call.params.args.first()?, input)?) {
                ("array_agg", item) => Some(item.base.array()),
                ("min" | "max", kind) => Some(kind),
                _ => None,
            }
        }
        Expr::ScalarFunction(call) if matches!(call.name(), "coalesce" | "nullif") => {
            of_expr(call.args.first()?, input)
        }
        Expr::ScalarFunction(call) if call.name() == "make_array" => {
            Some(of_expr(call.args.first()?, input)?.base.array())
        }
        Expr::ScalarFunction(call) if call.name() == "->" => Some(Base::Jsonb.one()),
        // It would pass on its operand's.
        Expr::Cast(_) => None,
        _ => Type::of_mark(&expr.to_field(input.schema()).ok()?.1),
    }
}
