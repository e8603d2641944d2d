//! Gives columns the names that PostgreSQL gives them, and constants in a result their types there.
//!
//! Two of a result's columns may have one name, and two of a plan's may not. So a name gets a suffix that is not shown.

use std::collections::HashSet;
use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    self, AccessExpr, BinaryOperator, Expr, Ident, OrderBy, OrderByKind, Query, Select, SelectItem,
    SetExpr, Statement, TrimWhereField, UnaryOperator, Value, VisitorMut,
};

use crate::columns::folded;
use crate::messages::Failure;
use crate::postgres::types::{Base, Type};
use crate::walk::{self, visit_expressions, visit_expressions_mut};
use crate::worker::postgres::build;
use crate::worker::postgres::reading::Reading;

/// It begins with an invisible letter, and reads well in a plan or an error.
const SUFFIX: &str = "\u{2063}#";
const NAMELESS: &str = "?column?";

pub(super) fn shown(name: &str) -> &str {
    let name = name.split_once(SUFFIX).map_or(name, |(name, _)| name);
    // It would end the name in a message.
    name.split_once('\0').map_or(name, |(name, _)| name)
}

pub(super) fn rewrite(reading: &Reading<'_>, statement: &mut Statement) -> Result<(), Failure> {
    if let Statement::Query(query) = statement {
        name_result(reading, query)?;
    }
    let _ = walk::rewrite(statement, &mut InnerNames::default());
    Ok(())
}

/// The name of a column or a function that gives an expression its own.
fn source_name(expr: &Expr) -> Option<String> {
    Some(match expr {
        Expr::Identifier(name) => folded(name),
        Expr::CompoundIdentifier(parts) => folded(parts.last()?),
        Expr::CompoundFieldAccess { root, access_chain } => {
            let field = |access: &AccessExpr| {
                if let AccessExpr::Dot(field) = access { source_name(field) } else { None }
            };
            access_chain.iter().rev().find_map(field).or_else(|| source_name(root))?
        }
        Expr::Function(call) => build::last_of(&call.name),
        Expr::Nested(inner)
        | Expr::Cast { expr: inner, .. }
        | Expr::Collate { expr: inner, .. } => source_name(inner)?,
        Expr::Case { else_result, .. } => source_name(else_result.as_ref()?)?,
        Expr::Subquery(query) => match query.body.as_select()?.projection.first()? {
            SelectItem::UnnamedExpr(expr) => name_of(expr),
            SelectItem::ExprWithAlias { alias, .. } => folded(alias),
            _ => return None,
        },
        Expr::Array(_) => "array".into(),
        Expr::AtTimeZone { .. } => "timezone".into(),
        Expr::Ceil { .. } => "ceil".into(),
        Expr::Exists { negated: false, .. } => "exists".into(),
        Expr::Extract { .. } => "extract".into(),
        Expr::Floor { .. } => "floor".into(),
        Expr::Position { .. } => "position".into(),
        Expr::Substring { shorthand, .. } => if *shorthand { "substr" } else { "substring" }.into(),
        Expr::Trim { trim_where: Some(TrimWhereField::Leading), .. } => "ltrim".into(),
        Expr::Trim { trim_where: Some(TrimWhereField::Trailing), .. } => "rtrim".into(),
        Expr::Trim { .. } => "btrim".into(),
        _ => return None,
    })
}

pub(super) fn name_of(expr: &Expr) -> String {
    let of_type = |kind: &ast::DataType| Some(Type::named(&kind.to_string())?.base.one().name());
    let own = || match expr {
        Expr::Cast { data_type, .. } => of_type(data_type),
        Expr::TypedString(typed) => of_type(&typed.data_type),
        Expr::Interval(_) => Some("interval".into()),
        Expr::Case { .. } => Some("case".into()),
        _ => None,
    };
    source_name(expr).or_else(own).unwrap_or_else(|| NAMELESS.into())
}

/// It keeps the spelling that its table has. `a.b` may also be a struct's field.
fn is_column(expr: &Expr) -> bool {
    matches!(expr, Expr::Identifier(name) if !name.value.eq_ignore_ascii_case("current_schema"))
}

fn own_name(item: &SelectItem) -> Option<String> {
    match item {
        SelectItem::ExprWithAlias { alias, .. } => Some(folded(alias)),
        SelectItem::UnnamedExpr(expr @ (Expr::Identifier(_) | Expr::CompoundIdentifier(_))) => {
            source_name(expr)
        }
        _ => None,
    }
}

fn has_wildcard(select: &Select) -> bool {
    select
        .projection
        .iter()
        .any(|item| matches!(item, SelectItem::Wildcard(_) | SelectItem::QualifiedWildcard(..)))
}

fn name_result(reading: &Reading<'_>, query: &mut Query) -> Result<(), Failure> {
    // In a UNION, a decimal would make decimals of another part's floats.
    let has_decimals = !matches!(*query.body, SetExpr::SetOperation { .. });
    let (mut bodies, mut renamed) = (vec![&mut *query.body], Vec::new());
    while let Some(body) = bodies.pop() {
        match body {
            SetExpr::Query(inner) => name_result(reading, inner)?,
            SetExpr::SetOperation { left, right, .. } => bodies.extend([&mut **right, &mut **left]),
            SetExpr::Select(select) if select.into.is_none() => {
                renamed.push(name_columns(reading, select, has_decimals)?)
            }
            _ => {}
        }
    }
    // An ORDER BY knows the names of the first SELECT.
    if let (Some(OrderBy { kind: OrderByKind::Expressions(keys), .. }), Some(renamed)) =
        (&mut query.order_by, renamed.first())
    {
        for key in keys {
            if let Expr::Identifier(name) = &mut key.expr
                && let Some(own) = renamed.iter().find(|own| shown(&own.value) == folded(name))
            {
                *name = own.clone();
            }
        }
    }
    Ok(())
}

/// Gives the new names that no column has without a suffix.
fn name_columns(
    reading: &Reading<'_>,
    select: &mut Select,
    has_decimals: bool,
) -> Result<Vec<Ident>, Failure> {
    let (has_wildcard, mut taken, mut renamed) = (has_wildcard(select), HashSet::new(), Vec::new());
    for (position, item) in select.projection.iter_mut().enumerate() {
        let (expr, name, keeps_name) = match item {
            SelectItem::UnnamedExpr(expr) => {
                let (name, keeps_name) = (name_of(expr), is_column(expr) && !has_wildcard);
                (expr, name, keeps_name)
            }
            SelectItem::ExprWithAlias { expr, alias } => (expr, folded(alias), true),
            _ => continue,
        };
        if is_constant(expr) {
            type_numbers(reading, expr, has_decimals)?;
        }
        if !keeps_name || !taken.insert(name.clone()) {
            let alias = build::name(&format!("{name}{SUFFIX}{position}"));
            // As a column of the input, it is found by its own name.
            renamed.extend((!matches!(expr, Expr::Identifier(_))).then(|| alias.clone()));
            *item = SelectItem::ExprWithAlias { expr: build::take(expr), alias };
        }
    }
    renamed.retain(|alias| !taken.contains(shown(&alias.value)));
    Ok(renamed)
}

fn is_constant(expr: &Expr) -> bool {
    use BinaryOperator::{Minus, Multiply, Plus};
    match expr {
        Expr::Value(value) => matches!(value.value, Value::Number(..) | Value::Null),
        Expr::Nested(inner) | Expr::UnaryOp { op: UnaryOperator::Minus, expr: inner } => {
            is_constant(inner)
        }
        Expr::BinaryOp { left, op: Plus | Minus | Multiply, right } => {
            is_constant(left) && is_constant(right)
        }
        Expr::Array(list) => list.elem.iter().all(is_constant),
        _ => false,
    }
}

/// `1` is an `integer` and `1.5` a `numeric`. Inside a query they stay a `BIGINT` and a `DOUBLE`.
fn type_numbers(reading: &Reading<'_>, expr: &mut Expr, has_decimals: bool) -> Result<(), Failure> {
    let typed = visit_expressions_mut(expr, |part| {
        let Expr::Value(ast::ValueWithSpan { value: Value::Number(digits, _), .. }) = part else {
            return ControlFlow::Continue(());
        };
        if digits.parse::<i32>().is_ok() {
            *part = build::cast(build::take(part), ast::DataType::Int(None));
        } else if has_decimals
            && digits.parse::<i64>().is_err()
            && digits.len() <= 38
            && !digits.contains(['e', 'E'])
        {
            match reading.constant(Some(digits), Base::Numeric.one()) {
                Ok(exact) => *part = exact,
                Err(failure) => return ControlFlow::Break(failure),
            }
        }
        ControlFlow::Continue(())
    });
    typed.break_value().map_or(Ok(()), Err)
}

/// Names the columns of subqueries and of new tables, where no two would get one name.
#[derive(Default)]
struct InnerNames {
    /// Those of a query's columns, and those in its ORDER BY and HAVING, which DataFusion would take for the result's.
    in_use: HashSet<String>,
}

impl InnerNames {
    fn note(&mut self, expr: &Expr) {
        let _ = visit_expressions(expr, |part| {
            self.in_use.extend(
                matches!(part, Expr::Identifier(_) | Expr::CompoundIdentifier(_))
                    .then(|| source_name(part))
                    .flatten(),
            );
            ControlFlow::<()>::Continue(())
        });
    }
}

impl VisitorMut for InnerNames {
    type Break = Failure;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Failure> {
        self.in_use.clear();
        if let Some(OrderBy { kind: OrderByKind::Expressions(keys), .. }) = &query.order_by {
            keys.iter()
                .filter(|key| !matches!(key.expr, Expr::Identifier(_)))
                .for_each(|key| self.note(&key.expr));
        }
        let mut body = &mut *query.body;
        while let SetExpr::SetOperation { left, .. } = body {
            body = left;
        }
        let SetExpr::Select(select) = body else { return ControlFlow::Continue(()) };
        select.having.iter().chain(&select.qualify).for_each(|condition| self.note(condition));
        if has_wildcard(select) {
            return ControlFlow::Continue(());
        }
        self.in_use.extend(select.projection.iter().filter_map(own_name));
        for item in &mut select.projection {
            if let SelectItem::UnnamedExpr(expr) = item
                && let name = name_of(expr)
                && self.in_use.insert(name.clone())
            {
                *item = SelectItem::ExprWithAlias {
                    expr: build::take(expr),
                    alias: build::name(&name),
                };
            }
        }
        ControlFlow::Continue(())
    }
}
