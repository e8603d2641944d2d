//! A `CREATE VIEW`. Its query is kept as it is written and read without the accent, so it must not depend on that.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    self, CreateView, ExactNumberInfo, Expr, SelectItem, SetExpr, ViewColumnDef,
};

use crate::columns::folded;
use crate::messages::Failure;
use crate::walk::visit_expressions;
use crate::worker::postgres::{build, names};

/// What to write instead, if it would mean something else.
fn advice(expr: &Expr) -> Option<&'static str> {
    match expr {
        Expr::Cast {
            data_type:
                ast::DataType::Float(ExactNumberInfo::None | ExactNumberInfo::Precision(25..)),
            ..
        } => Some("FLOAT is not supported in a SQL view; write DOUBLE PRECISION"),
        Expr::Cast { expr, data_type: ast::DataType::Array(_), .. }
            if build::text_of(expr).is_some() =>
        {
            Some("a list as a string is not supported in a SQL view; write ARRAY[…]")
        }
        Expr::BinaryOp { op: ast::BinaryOperator::BitwiseXor, .. } => {
            Some("^ is not supported in a SQL view; write power(a, b)")
        }
        _ => {
            let digits = build::text_of(expr)?.strip_prefix("\\x")?;
            digits
                .bytes()
                .all(|digit| digit.is_ascii_hexdigit())
                .then_some("'\\x…' is not supported in a SQL view; write decode('…', 'hex')")
        }
    }
}

pub(super) fn prepare(view: &mut CreateView) -> Result<(), Failure> {
    let found = visit_expressions(&view.query, |expr| {
        advice(expr).map_or(ControlFlow::Continue(()), ControlFlow::Break)
    });
    found.break_value().map_or(Ok(()), |advice| Err(Failure::invalid(advice)))?;
    let mut body = &*view.query.body;
    while let SetExpr::SetOperation { left, .. } = body {
        body = left;
    }
    let name = |item: &SelectItem| match item {
        SelectItem::UnnamedExpr(Expr::Identifier(column)) => Some(column.value.clone()),
        SelectItem::UnnamedExpr(expr) => Some(names::name_of(expr)),
        SelectItem::ExprWithAlias { alias, .. } => Some(folded(alias)),
        _ => None,
    };
    let is_plain = |item: &SelectItem| !matches!(item, SelectItem::UnnamedExpr(expr) if !matches!(expr, Expr::Identifier(_)));
    let items = body.as_select().map_or(&[][..], |select| &select.projection);
    // Columns that need no new name keep the spelling of their tables.
    let count = items.iter().rposition(|item| !is_plain(item)).map_or(0, |last| last + 1);
    let unnamed = items[..count].iter().map_while(name).skip(view.columns.len());
    view.columns.extend(unnamed.map(|name| ViewColumnDef {
        name: build::name(&name),
        data_type: None,
        options: None,
    }));
    Ok(())
}
