//! Rewrites what the parser makes of a statement, where DataFusion would refuse it or misread it.

use std::collections::HashMap;
use std::ops::ControlFlow;

use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::{
    self, AccessExpr, BinaryOperator, Distinct, Expr, FunctionArg, FunctionArgExpr, Ident, Join,
    JoinConstraint, JoinOperator, LimitClause, OrderBy, OrderByKind, Query, Select, SelectItem,
    SetExpr, ShowCreateObject, TableFactor, Value, VisitorMut,
};

use crate::columns::folded;
use crate::dialect::aggregates::DESCENDING;
use crate::dialect::{Accent, long_numbers, macros};
use crate::messages::Failure;
use crate::walk::{self, visit_expressions};

/// With `names_all`, every column without a name gets its own text as one. That is for a statement in which
/// DataFusion's names clash, as those of `at` and `CAST(at AS DATE)` do.
pub(super) fn rewrite(
    statement: &mut Statement,
    accent: Option<&dyn Accent>,
    names_all: bool,
) -> Result<(), Failure> {
    match statement {
        Statement::Explain(explain) => rewrite(&mut explain.statement, accent, names_all),
        Statement::Statement(statement) => {
            if let ast::Statement::ShowCreate { obj_type: kind @ ShowCreateObject::View, .. } =
                &mut **statement
            {
                *kind = ShowCreateObject::Table;
            }
            accent.map_or(Ok(()), |accent| accent.rewrite(statement))?;
            walk::rewrite(statement, &mut Rewriter { names_all })
        }
        _ => Ok(()),
    }
}

struct Rewriter {
    names_all: bool,
}

impl Rewriter {
    /// A column is named after what was written, not after what that stands for.
    fn name_columns(&self, select: &mut Select) {
        let mut counts = HashMap::<String, usize>::new();
        for item in &mut select.projection {
            let SelectItem::UnnamedExpr(expr) = item else { continue };
            let is_rewritten = |part: &Expr| {
                macros::is_call(part) || long_numbers::as_cast(part).is_some() || is_arrow(part)
            };
            let stops = |part: &Expr| {
                if is_rewritten(part) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
            };
            if !self.names_all
                && (matches!(expr, Expr::Value(_)) || visit_expressions(expr, stops).is_continue())
            {
                continue;
            }
            let text = expr.to_string();
            let name =
                match *counts.entry(text.clone()).and_modify(|count| *count += 1).or_insert(1) {
                    1 if matches!(expr, Expr::Identifier(_) | Expr::CompoundIdentifier(_)) => {
                        continue;
                    }
                    1 => text,
                    count => format!("{text}_{count}"),
                };
            *item = SelectItem::ExprWithAlias {
                alias: Ident::with_quote('"', name),
                expr: expr.clone(),
            };
        }
    }
}

impl VisitorMut for Rewriter {
    type Break = Failure;

    /// `FETCH FIRST n ROWS ONLY` is a LIMIT.
    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Failure> {
        order_by_position(query);
        let has_limit = !matches!(
            query.limit_clause,
            None | Some(LimitClause::LimitOffset { limit: None, .. })
        );
        if let Some(fetch) =
            query.fetch.take_if(|fetch| !fetch.with_ties && !fetch.percent && !has_limit)
            && let LimitClause::LimitOffset { limit, .. } =
                query.limit_clause.get_or_insert(LimitClause::LimitOffset {
                    limit: None,
                    offset: None,
                    limit_by: Vec::new(),
                })
        {
            *limit = fetch.quantity.or(Some(Expr::value(Value::Number("1".into(), false))));
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Failure> {
        // DataFusion would give `FROM t` no columns.
        if select.projection.is_empty() && select.flavor == ast::SelectFlavor::FromFirstNoSelect {
            select.projection.push(SelectItem::Wildcard(Default::default()));
            select.flavor = ast::SelectFlavor::Standard;
        }
        self.name_columns(select);
        // In `t, UNNEST(t.items) JOIN other`, the UNNEST must meet `t` first.
        for next in std::mem::take(&mut select.from) {
            match select.from.last_mut() {
                Some(last)
                    if matches!(next.relation, TableFactor::UNNEST { .. })
                        && !next.joins.is_empty() =>
                {
                    last.joins.push(Join {
                        relation: next.relation,
                        global: false,
                        join_operator: JoinOperator::CrossJoin(JoinConstraint::None),
                    });
                    last.joins.extend(next.joins);
                }
                _ => select.from.push(next),
            }
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<Failure> {
        match factor {
            // DataFusion would read all the rows.
            TableFactor::Table { sample: Some(_), .. }
            | TableFactor::Derived { sample: Some(_), .. } => {
                return ControlFlow::Break(Failure::invalid(
                    "TABLESAMPLE is not supported; filter by random() < 0.1",
                ));
            }
            TableFactor::Function { name, args, with_ordinality, alias, .. }
                if name.to_string().eq_ignore_ascii_case("unnest") =>
            {
                let list = |argument: &FunctionArg| {
                    if let FunctionArg::Unnamed(FunctionArgExpr::Expr(list)) = argument {
                        Some(list.clone())
                    } else {
                        None
                    }
                };
                if let Some(array_exprs) = args.iter().map(list).collect() {
                    let (alias, with_ordinality) = (alias.take(), *with_ordinality);
                    *factor = TableFactor::UNNEST {
                        alias,
                        array_exprs,
                        with_offset: false,
                        with_offset_alias: None,
                        with_ordinality,
                    };
                }
            }
            _ => {}
        }
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Failure> {
        if self.names_all {
            tell_casts_apart(expr);
        }
        match expr {
            Expr::CompoundFieldAccess { root, access_chain } => name_fields(root, access_chain),
            Expr::BinaryOp { .. } => bind_arrow_first(expr),
            Expr::Value(_) if let Some(exact) = long_numbers::as_cast(expr) => *expr = exact,
            Expr::Function(call)
                if call
                    .within_group
                    .first()
                    .is_some_and(|key| key.options.to_string().contains("DESC"))
                    && let name @ ("mode" | "percentile_disc") =
                        &*call.name.to_string().to_lowercase() =>
            {
                call.name = Ident::new(format!("{name}{DESCENDING}")).into();
            }
            Expr::Function(call) => match macros::expand(&macros::MACROS, call) {
                Ok(Some(expanded)) => *expr = expanded,
                Ok(None) => {}
                Err(failure) => return ControlFlow::Break(failure),
            },
            _ => {}
        }
        ControlFlow::Continue(())
    }
}

/// DataFusion gives `avg(n)` and `avg(CAST(n AS REAL))` one name. A `CASE` that changes nothing gives them two.
fn tell_casts_apart(expr: &mut Expr) {
    let Expr::Function(ast::Function { args: ast::FunctionArguments::List(list), .. }) = expr
    else {
        return;
    };
    for argument in &mut list.args {
        if let FunctionArg::Unnamed(FunctionArgExpr::Expr(cast)) = argument
            && let Expr::Cast { expr: operand, data_type, .. } = &*cast
            && !matches!(**operand, Expr::Value(_))
        {
            let name = Box::new(Expr::value(Value::SingleQuotedString(data_type.to_string())));
            let when = ast::CaseWhen { condition: Expr::IsNotNull(name), result: cast.clone() };
            let none = ast::helpers::attached_token::AttachedToken::empty;
            *cast = Expr::Case {
                case_token: none(),
                end_token: none(),
                operand: None,
                conditions: vec![when],
                else_result: None,
            };
        }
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

/// DataFusion does not find an expression of an ORDER BY among those of a SELECT DISTINCT.
fn order_by_position(query: &mut Query) {
    let (SetExpr::Select(select), Some(OrderBy { kind: OrderByKind::Expressions(keys), .. })) =
        (&*query.body, &mut query.order_by)
    else {
        return;
    };
    let is_name = |expr: &Expr| matches!(expr, Expr::Identifier(_) | Expr::Value(_));
    for key in keys.iter_mut().filter(|key| !is_name(&key.expr)) {
        let mut columns = select.projection.iter().map_while(|item| match item {
            SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. } => Some(expr),
            _ => None,
        });
        if let Some(position) = columns.position(|expr| *expr == key.expr)
            && select.distinct == Some(Distinct::Distinct)
        {
            key.expr = Expr::value(Value::Number((position + 1).to_string(), false));
        }
    }
}
