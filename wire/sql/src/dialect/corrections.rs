//! Replaces the expressions for which DataFusion gives a wrong answer, or none.

use arrow::datatypes::{DECIMAL128_MAX_PRECISION, DataType, TimeUnit};
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, Result, ScalarValue, plan_err};
use datafusion::functions::datetime::expr_fn::to_local_time;
use datafusion::functions_nested::expr_fn::array_length;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{
    Between, BinaryExpr, Cast, Expr, ExprSchemable, LogicalPlan, Operator, TryCast, cast, lit,
};
use datafusion::optimizer::AnalyzerRule;

use crate::dialect::arithmetic::{self, ROUND_TO_EVEN, SAME, WITHIN_PRECISION};
use crate::dialect::events::TEXT;
use crate::dialect::long_numbers::make_exact;
use crate::dialect::text::BYTES_AS_LETTERS;
use crate::dialect::{dates, formats, intervals, zones};

const LONG_LIST: usize = 500;

/// These may change an expression's type.
pub(super) const BEFORE_COERCION: Corrections =
    Corrections("correct_before_coercion", before_coercion);
/// These see the operands of an operator with one type, and keep an expression's.
pub(super) const AFTER_COERCION: Corrections =
    Corrections("correct_after_coercion", after_coercion);

#[derive(Debug)]
pub(super) struct Corrections(&'static str, fn(Expr, &Scope<'_>) -> Result<Transformed<Expr>>);

pub(crate) struct Scope<'a> {
    pub(crate) schema: &'a DFSchema,
    zone: &'a str,
}

impl Scope<'_> {
    /// What has no type is left for DataFusion to refuse.
    pub(crate) fn type_of(&self, expr: &Expr) -> DataType {
        expr.get_type(self.schema).unwrap_or(DataType::Null)
    }
}

impl AnalyzerRule for Corrections {
    fn name(&self) -> &str {
        self.0
    }

    fn analyze(&self, plan: LogicalPlan, config: &ConfigOptions) -> Result<LogicalPlan> {
        let zone = config
            .execution
            .time_zone
            .as_ref()
            .map_or_else(|| zones::UTC.to_owned(), ToString::to_string);
        replace(plan, &zone, self.1)
    }
}

/// Gives `replacement` each expression, the innermost first. Columns keep their names.
pub(crate) fn replace(
    plan: LogicalPlan,
    zone: &str,
    replacement: impl Fn(Expr, &Scope<'_>) -> Result<Transformed<Expr>>,
) -> Result<LogicalPlan> {
    let mut has_changed = false;
    let corrected = plan.transform_up_with_subqueries(|node| {
        let (schema, names) = (merge_schema(&node.inputs()), NamePreserver::new(&node));
        let scope = Scope { schema: &schema, zone };
        let correct = |expr: Expr| {
            let name = names.save(&expr);
            Ok(expr
                .transform_up(|part| replacement(part, &scope))?
                .update_data(|expr| name.restore(expr)))
        };
        let node = node.map_expressions(|expr| match expr {
            Expr::GroupingSet(_) => expr.map_children(correct),
            _ => correct(expr),
        })?;
        has_changed |= node.transformed;
        if has_changed { node.map_data(LogicalPlan::recompute_schema) } else { Ok(node) }
    });
    Ok(corrected?.data)
}

fn before_coercion(expr: Expr, scope: &Scope<'_>) -> Result<Transformed<Expr>> {
    let Expr::ScalarFunction(call) = &expr else { return Ok(prepare_operands(expr, scope)) };
    let types: Vec<_> = call.args.iter().map(|argument| scope.type_of(argument)).collect();
    let replaced = match (call.name(), &types[..]) {
        // An instant is in the session's zone, whichever zone it was written in.
        ("timezone", _) if let DataType::Timestamp(unit, Some(_)) = scope.type_of(&expr) => {
            Some(cast(expr.clone(), DataType::Timestamp(unit, Some(scope.zone.into()))))
        }
        // DataFusion would measure the list's text.
        ("character_length", [DataType::List(_)]) => {
            Some(cast(array_length(call.args[0].clone()), DataType::Int32))
        }
        // It would give all of the hours, and not those beyond whole days.
        ("date_part", [_, DataType::Duration(_)]) => {
            let interval = intervals::IN_DAYS_AND_HOURS.call(vec![call.args[1].clone()]);
            Some(call.func.call(vec![call.args[0].clone(), interval]))
        }
        _ => formats::translate(call)?
            .or_else(|| dates::from_number(&expr, |part| scope.type_of(part), scope.zone)),
    };
    Ok(replaced.map_or(Transformed::no(expr), Transformed::yes))
}

fn prepare_operands(mut expr: Expr, scope: &Scope<'_>) -> Transformed<Expr> {
    let has_floats = compare_as_floats(&mut expr, scope);
    let has_exact_numbers = match &mut expr {
        Expr::Cast(Cast { expr: operand, field }) if field.data_type().is_decimal() => {
            make_exact(operand)
        }
        _ => {
            let operands = operands(&mut expr);
            operands.iter().any(|operand| scope.type_of(operand).is_decimal())
                && operands.into_iter().map(make_exact).filter(|is_made| *is_made).count() > 0
        }
    };
    let has_changed = match &mut expr {
        // DataFusion compares each value of a column's list with every other, as it plans.
        Expr::InList(list)
            if list.list.len() > LONG_LIST && matches!(*list.expr, Expr::Column(_)) =>
        {
            *list.expr = SAME.call(vec![std::mem::take(&mut list.expr)]);
            true
        }
        // A date would lose the interval's hours.
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::Plus | Operator::Minus, right }) => {
            let (date, other) =
                if scope.type_of(left) == DataType::Date32 { (left, right) } else { (right, left) };
            let may_have_hours = matches!(scope.type_of(other), DataType::Interval(_))
                && dates::interval_of(other).is_none_or(|interval| interval.nanoseconds != 0);
            let is_cut = may_have_hours && scope.type_of(date) == DataType::Date32;
            if is_cut {
                **date =
                    cast(std::mem::take(date), DataType::Timestamp(TimeUnit::Microsecond, None));
            }
            is_cut
        }
        Expr::Like(like) | Expr::SimilarTo(like) => {
            match_bytes(&mut like.expr, &mut like.pattern, scope)
        }
        _ => false,
    };
    Transformed::new_transformed(expr, has_changed || has_exact_numbers || has_floats)
}

pub(crate) fn is_comparison(expr: &Expr) -> bool {
    use Operator::{Eq, Gt, GtEq, IsDistinctFrom, IsNotDistinctFrom, Lt, LtEq, NotEq};
    match expr {
        Expr::BinaryExpr(binary) => matches!(
            binary.op,
            Eq | NotEq | Lt | LtEq | Gt | GtEq | IsDistinctFrom | IsNotDistinctFrom
        ),
        _ => matches!(expr, Expr::Between(_) | Expr::InList(_)),
    }
}

/// DataFusion would make decimals of a column of floats, which keeps 15 digits after the point.
fn compare_as_floats(expr: &mut Expr, scope: &Scope<'_>) -> bool {
    let mut operands = if is_comparison(expr) { operands(expr) } else { return false };
    if !operands
        .iter()
        .any(|operand| operand.any_column_refs() && scope.type_of(operand).is_floating())
    {
        return false;
    }
    let decimals = operands.iter_mut().filter(|operand| scope.type_of(operand).is_decimal());
    decimals.map(|decimal| **decimal = cast(std::mem::take(*decimal), DataType::Float64)).count()
        > 0
}

/// The values that an expression brings to one type.
pub(crate) fn operands(expr: &mut Expr) -> Vec<&mut Expr> {
    match expr {
        Expr::BinaryExpr(BinaryExpr { left, right, .. }) => vec![left, right],
        Expr::Between(Between { expr, low, high, .. }) => vec![expr, low, high],
        Expr::InList(list) => list.list.iter_mut().chain([&mut *list.expr]).collect(),
        _ => Vec::new(),
    }
}

/// DataFusion would cast bytes to text, which fails for a single event that is not UTF-8.
fn match_bytes(text: &mut Expr, pattern: &mut Expr, scope: &Scope<'_>) -> bool {
    let wrap = |expr: &mut Expr, function: &datafusion::logical_expr::ScalarUDF| {
        *expr = function.call(vec![std::mem::take(expr)])
    };
    match (scope.type_of(text).is_binary(), scope.type_of(pattern).is_binary()) {
        (true, true) => [text, pattern].into_iter().for_each(|expr| wrap(expr, &BYTES_AS_LETTERS)),
        (true, false) => wrap(text, &TEXT),
        (false, _) => return false,
    }
    true
}

fn after_coercion(mut expr: Expr, scope: &Scope<'_>) -> Result<Transformed<Expr>> {
    if let Expr::Cast(Cast { expr: operand, field }) = &expr
        && *field.data_type() == DataType::Date32
        && is_date_without_quotes(operand)
    {
        return plan_err!("a date needs quotes and dashes, as in '2026-01-31'");
    }
    let is_comparison = is_comparison(&expr);
    let operands = operands(&mut expr);
    if is_comparison
        && operands.first().is_some_and(|first| intervals::is_interval(&scope.type_of(first)))
    {
        operands
            .into_iter()
            .for_each(|operand| *operand = intervals::LENGTH.call(vec![std::mem::take(operand)]));
        return Ok(Transformed::yes(expr));
    }
    Ok(correct_arithmetic(expr, scope))
}

/// DataFusion would take 2026-01-31, which is 1994, or 20260131 for that many days since 1970.
fn is_date_without_quotes(expr: &Expr) -> bool {
    match expr {
        Expr::Literal(ScalarValue::Int64(Some(number)), _) => {
            (19_000_101..=21_001_231).contains(number)
        }
        Expr::Cast(inner) => is_date_without_quotes(&inner.expr),
        Expr::ScalarFunction(call) => {
            let is_made_of_constants = !expr.any_column_refs() && !expr.is_volatile();
            call.name() == "subtract"
                && is_made_of_constants
                && matches!(&call.args[0], Expr::ScalarFunction(inner) if inner.name() == "subtract")
        }
        _ => false,
    }
}

fn correct_arithmetic(mut expr: Expr, scope: &Scope<'_>) -> Transformed<Expr> {
    use Operator::{Divide, Minus, Multiply, Plus};
    match &mut expr {
        Expr::BinaryExpr(BinaryExpr {
            left,
            op: op @ (Plus | Minus | Multiply | Divide),
            right,
        }) => {
            if let Some(shifted) = dates::add_days(left, *op, right, &scope.type_of(left)) {
                return Transformed::yes(shifted);
            }
            let kind = scope.type_of(right);
            if kind.is_integer()
                && scope.type_of(left) == kind
                && let Some(function) = arithmetic::checked(*op)
            {
                return Transformed::yes(
                    function.call(vec![std::mem::take(left), std::mem::take(right)]),
                );
            }
            match kind.is_decimal()
                && matches!(scope.type_of(&expr), DataType::Decimal128(DECIMAL128_MAX_PRECISION, _))
            {
                true => Transformed::yes(WITHIN_PRECISION.call(vec![expr])),
                false => Transformed::no(expr),
            }
        }
        Expr::Negative(operand)
            if let (Ok(zero), Some(subtract)) =
                (ScalarValue::new_zero(&scope.type_of(operand)), arithmetic::checked(Minus))
                && zero.data_type().is_integer() =>
        {
            Transformed::yes(subtract.call(vec![lit(zero), std::mem::take(operand)]))
        }
        Expr::Cast(Cast { expr: operand, field })
        | Expr::TryCast(TryCast { expr: operand, field }) => {
            let has_changed = prepare_cast(operand, field.data_type(), scope);
            Transformed::new_transformed(expr, has_changed)
        }
        _ => Transformed::no(expr),
    }
}

/// Changes `operand` so that Arrow's cast of it is right.
fn prepare_cast(operand: &mut Expr, to: &DataType, scope: &Scope<'_>) -> bool {
    let written = if let Expr::Literal(ScalarValue::Float64(Some(number)), _) = operand {
        Some(*number)
    } else {
        None
    };
    let from = std::mem::take(operand);
    let (prepared, has_changed) = match (scope.type_of(&from), written) {
        // A number that is written with a point is rounded as the decimal that it looks like.
        (_, Some(number)) if to.is_integer() => (lit(number.round()), true),
        (_, Some(number)) if to.is_decimal() && number.is_finite() => {
            (lit(number.to_string()), true)
        }
        (kind, _) if kind.is_floating() && to.is_integer() => {
            (ROUND_TO_EVEN.call(vec![from]), true)
        }
        (DataType::Decimal128(_, 1..), _) if to.is_integer() => {
            (cast(from, DataType::Decimal128(DECIMAL128_MAX_PRECISION, 0)), true)
        }
        (DataType::Timestamp(_, Some(zone)), _)
            if matches!(to, DataType::Timestamp(_, None)) && *zone != *zones::UTC =>
        {
            (to_local_time(vec![from]), true)
        }
        (kind, _)
            if kind.is_string()
                && matches!(to, DataType::Timestamp(_, None))
                && scope.zone != zones::UTC =>
        {
            (dates::WITHOUT_OFFSET.call(vec![from]), true)
        }
        _ => (from, false),
    };
    *operand = prepared;
    has_changed
}
