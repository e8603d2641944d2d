//! Where the operands of an operator decide what it means: it gives a constant the type of what it is compared
//! with, and a quotient more digits.

use arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::tree_node::Transformed;
use datafusion::common::{Result, ScalarValue, plan_datafusion_err, plan_err};
use datafusion::logical_expr::{BinaryExpr, Expr, Operator, cast, lit};

use crate::dialect::corrections::{Scope, is_comparison, operands};
use crate::postgres::literals;

pub(super) fn type_operands(mut expr: Expr, scope: &Scope<'_>) -> Result<Transformed<Expr>> {
    // A quotient has four more places than its dividend, and `a / b::numeric` asks for more than four.
    if let Expr::BinaryExpr(BinaryExpr { left, op: Operator::Divide, right }) = &mut expr
        && scope.type_of(left).is_integer()
        && scope.type_of(right).is_decimal()
    {
        **left = cast(std::mem::take(left), DataType::Decimal128(28, 8));
        return Ok(Transformed::yes(expr));
    }
    if !is_comparison(&expr) {
        return Ok(Transformed::no(expr));
    }
    let is_ordering = !matches!(
        &expr,
        Expr::InList(_)
            | Expr::BinaryExpr(BinaryExpr {
                op: Operator::Eq
                    | Operator::NotEq
                    | Operator::IsDistinctFrom
                    | Operator::IsNotDistinctFrom,
                ..
            })
    );
    if is_ordering
        && operands(&mut expr)
            .iter()
            .any(|operand| matches!(operand, Expr::ScalarFunction(call) if call.name() == "->"))
    {
        return plan_err!("ordering JSON is not supported; write (value ->> 'name')::numeric");
    }
    let is_open = |operand: &&mut Expr| {
        matches!(
            operand.as_literal(),
            Some(ScalarValue::Utf8(Some(_)) | ScalarValue::TimestampMicrosecond(Some(_), _))
        )
    };
    let (constants, others): (Vec<_>, Vec<_>) = operands(&mut expr).into_iter().partition(is_open);
    let (mut has_changed, other) =
        (false, others.first().filter(|_| !constants.is_empty()).map(|other| scope.type_of(other)));
    for constant in constants {
        let typed = match (constant.as_literal(), &other) {
            // As in `key = '\x6162'`.
            (
                Some(ScalarValue::Utf8(text)),
                Some(kind @ (DataType::Binary | DataType::List(_))),
            ) => {
                let values = literals::read(&vec![text.clone()].into(), kind)
                    .map_err(|cause| plan_datafusion_err!("{cause}"))?;
                ScalarValue::try_from_array(&values, 0)?
            }
            // Programs write the year 9999 for "no end", and nanoseconds end in 2262.
            (
                Some(ScalarValue::TimestampMicrosecond(Some(time_us), zone)),
                Some(DataType::Timestamp(TimeUnit::Nanosecond, _)),
            ) if time_us.checked_mul(1000).is_none() => {
                ScalarValue::TimestampNanosecond(Some(time_us.saturating_mul(1000)), zone.clone())
            }
            _ => continue,
        };
        (*constant, has_changed) = (lit(typed), true);
    }
    Ok(Transformed::new_transformed(expr, has_changed))
}
