//! Walks over a statement's syntax tree.
//!
//! The parser's own functions compile the whole walk, half a megabyte of it, for each type of visitor and
//! each closure. These share three copies among all callers.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{self, Expr, Visit, VisitMut, VisitorMut};

use crate::messages::Failure;

pub(crate) fn rewrite(
    node: &mut impl VisitMut,
    visitor: &mut dyn VisitorMut<Break = Failure>,
) -> Result<(), Failure> {
    node.visit(&mut AnyVisitor(visitor)).break_value().map_or(Ok(()), Err)
}

/// The outermost first.
pub(crate) fn visit_expressions<B>(
    node: &impl Visit,
    mut visit: impl FnMut(&Expr) -> ControlFlow<B>,
) -> ControlFlow<B> {
    let mut found = None;
    let visit: &mut dyn FnMut(&Expr) -> _ =
        &mut |expr| visit(expr).map_break(|why| found = Some(why));
    let _ = ast::visit_expressions(node, visit);
    found.map_or(ControlFlow::Continue(()), ControlFlow::Break)
}

/// The innermost first.
pub(crate) fn visit_expressions_mut<B>(
    node: &mut impl VisitMut,
    mut visit: impl FnMut(&mut Expr) -> ControlFlow<B>,
) -> ControlFlow<B> {
    let mut found = None;
    let visit: &mut dyn FnMut(&mut Expr) -> _ =
        &mut |expr| visit(expr).map_break(|why| found = Some(why));
    let _ = ast::visit_expressions_mut(node, visit);
    found.map_or(ControlFlow::Continue(()), ControlFlow::Break)
}

struct AnyVisitor<'a>(&'a mut dyn VisitorMut<Break = Failure>);

macro_rules! forward {
    ($($hook:ident: $node:ident,)*) => {
        $(fn $hook(&mut self, node: &mut ast::$node) -> ControlFlow<Failure> {
            self.0.$hook(node)
        })*
    };
}

#[deny(clippy::missing_trait_methods)]
impl VisitorMut for AnyVisitor<'_> {
    type Break = Failure;

    forward! {
        pre_visit_query: Query,
        post_visit_query: Query,
        pre_visit_select: Select,
        post_visit_select: Select,
        pre_visit_relation: ObjectName,
        post_visit_relation: ObjectName,
        pre_visit_table_factor: TableFactor,
        post_visit_table_factor: TableFactor,
        pre_visit_expr: Expr,
        post_visit_expr: Expr,
        pre_visit_statement: Statement,
        post_visit_statement: Statement,
        pre_visit_value: ValueWithSpan,
        post_visit_value: ValueWithSpan,
        pre_visit_ident: Ident,
        post_visit_ident: Ident,
        pre_visit_order_by: OrderBy,
        post_visit_order_by: OrderBy,
        pre_visit_order_by_expr: OrderByExpr,
        post_visit_order_by_expr: OrderByExpr,
        pre_visit_group_by: GroupByExpr,
        post_visit_group_by: GroupByExpr,
    }
}
