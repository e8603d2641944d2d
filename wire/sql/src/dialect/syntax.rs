//! Rewrites what the parser makes of a statement, where DataFusion would refuse it or misread it.

use std::ops::ControlFlow;

use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::{
    AccessExpr, BinaryOperator, CastKind, DataType, ExactNumberInfo, Expr, Ident, Select,
    SelectItem, Value, VisitMut, VisitorMut, visit_expressions,
};

use crate::columns::folded;
use crate::dialect::macros;
use crate::messages::Failure;

pub(super) fn rewrite(statement: &mut Statement) -> Result<(), Failure> {
    match statement {
        Statement::Explain(explain) => rewrite(&mut explain.statement),
        Statement::Statement(statement) => {
            statement.visit(&mut Rewriter).break_value().map_or(Ok(()), Err)
        }
        _ => Ok(()),
    }
}

struct Rewriter;

impl VisitorMut for Rewriter {
    type Break = Failure;

    /// A column is named after what was written, not after what that stands for.
    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Failure> {
        for item in &mut select.projection {
            let is_rewritten = |part: &Expr| {
                macros::is_call(part) || exact_number(part).is_some() || is_arrow(part)
            };
            if let SelectItem::UnnamedExpr(expr) = item
                && !matches!(expr, Expr::Value(_))
                && visit_expressions(expr, |part| {
                    if is_rewritten(part) {
                        ControlFlow::Break(())
                    } else {
                        ControlFlow::Continue(())
                    }
                })
                .is_break()
            {
                *item = SelectItem::ExprWithAlias {
                    alias: Ident::with_quote('"', expr.to_string()),
                    expr: expr.clone(),
                };
            }
        }
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Failure> {
        match expr {
            Expr::CompoundFieldAccess { root, access_chain } => name_fields(root, access_chain),
            Expr::BinaryOp { .. } => bind_arrow_first(expr),
            Expr::Value(_) if let Some(exact) = exact_number(expr) => *expr = exact,
            Expr::Function(call) => match macros::expand(call) {
                Ok(Some(expanded)) => *expr = expanded,
                Ok(None) => {}
                Err(failure) => return ControlFlow::Break(failure),
            },
            _ => {}
        }
        ControlFlow::Continue(())
    }
}

/// DataFusion takes `.sku` in `items[1].sku` only as a string.
fn name_fields(root: &Expr, chain: &mut [AccessExpr]) {
    let is_name = |access: &&mut AccessExpr| {
        matches!(root, Expr::Identifier(_))
            && matches!(access, AccessExpr::Dot(Expr::Identifier(_)))
    };
    for access in chain.iter_mut().skip_while(is_name) {
        if let AccessExpr::Dot(Expr::Identifier(name)) = access {
            *access = AccessExpr::Dot(Expr::value(Value::SingleQuotedString(folded(name))));
        }
    }
}

fn is_arrow(expr: &Expr) -> bool {
    matches!(expr, Expr::BinaryOp { op: BinaryOperator::Arrow | BinaryOperator::LongArrow, .. })
}

/// The parser reads `v ->> 'a' || 'b'` as `v ->> ('a' || 'b')`.
fn bind_arrow_first(expr: &mut Expr) {
    if is_arrow(expr)
        && let Expr::BinaryOp { left, op, right } = expr
        && let Expr::BinaryOp { left: key, op: joining @ BinaryOperator::StringConcat, right: rest } =
            &mut **right
    {
        // ((left) op (key joining rest)) becomes ((left op key) joining rest).
        std::mem::swap(op, joining);
        std::mem::swap(key, rest);
        std::mem::swap(left, key);
        std::mem::swap(left, right);
        bind_arrow_first(left);
    }
}

/// A number with a point is a DOUBLE. This makes a DECIMAL of one whose digits that would change.
fn exact_number(expr: &Expr) -> Option<Expr> {
    let Expr::Value(value) = expr else { return None };
    let Value::Number(text, _) = &value.value else { return None };
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let digits = whole.trim_start_matches('0').len() + fraction.len();
    if !(16..=38).contains(&digits) || text.contains(['e', 'E']) || text.parse::<u64>().is_ok() {
        return None;
    }
    let significant = |text: &str| text.replace('.', "").trim_matches('0').to_owned();
    (significant(&text.parse::<f64>().ok()?.to_string()) != significant(text)).then(|| Expr::Cast {
        kind: CastKind::Cast,
        expr: Expr::value(Value::SingleQuotedString(text.clone())).into(),
        data_type: DataType::Decimal(ExactNumberInfo::PrecisionAndScale(
            digits as u64,
            fraction.len() as i64,
        )),
        format: None,
    })
}
