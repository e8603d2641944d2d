//! A number with a point is a DOUBLE. One with more digits than that keeps is read exactly where it meets a
//! decimal, so it is planned as a cast of its text. Such a number without a point is always a decimal.

use arrow::datatypes::DataType;
use datafusion::logical_expr::{Cast, Expr, cast, lit};
use datafusion::sql::sqlparser::ast::{self, CastKind, ExactNumberInfo, Value};

/// The precision and the scale, if a DOUBLE would change the number.
fn digits(text: &str) -> Option<(u8, i8)> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let digits = whole.trim_start_matches('0').len() + fraction.len();
    let is_plain = whole.bytes().chain(fraction.bytes()).all(|byte| byte.is_ascii_digit());
    if !(16..=38).contains(&digits) || !is_plain || text.parse::<u64>().is_ok() {
        return None;
    }
    let significant = |text: &str| text.replace('.', "").trim_matches('0').to_owned();
    (significant(&text.parse::<f64>().ok()?.to_string()) != significant(text))
        .then_some((digits as u8, fraction.len() as i8))
}

pub(super) fn as_cast(expr: &ast::Expr) -> Option<ast::Expr> {
    let ast::Expr::Value(value) = expr else { return None };
    let Value::Number(text, _) = &value.value else { return None };
    digits(text).map(|(precision, scale)| ast::Expr::Cast {
        kind: CastKind::Cast,
        expr: ast::Expr::value(Value::SingleQuotedString(text.clone())).into(),
        data_type: match scale {
            0 => ast::DataType::Decimal(ExactNumberInfo::PrecisionAndScale(precision.into(), 0)),
            _ => ast::DataType::Double(ExactNumberInfo::None),
        },
        format: None,
    })
}

/// Makes a decimal of such a number. False for any other expression.
pub(super) fn make_exact(expr: &mut Expr) -> bool {
    match expr {
        Expr::Negative(operand) => make_exact(operand),
        Expr::Cast(Cast { expr: operand, field })
            if *field.data_type() == DataType::Float64
                && let Some(text) =
                    operand.as_literal().and_then(|value| value.try_as_str()?)
                && let Some((precision, scale)) = digits(text) =>
        {
            *expr = cast(lit(text), DataType::Decimal128(precision, scale));
            true
        }
        _ => false,
    }
}
