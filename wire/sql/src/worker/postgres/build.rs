//! Makes and takes apart small pieces of a parsed statement.

use datafusion::sql::sqlparser::ast::{
    self, CastKind, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArgumentList,
    FunctionArguments, Ident, ObjectName, Query, Select, SetExpr, TableAlias, TableAliasColumnDef,
    Value,
};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::Parser;

use crate::columns::folded;

pub(super) fn name(text: &str) -> Ident {
    Ident::with_quote('"', text)
}

pub(super) fn string(text: &str) -> Expr {
    Expr::value(Value::SingleQuotedString(text.to_owned()))
}

pub(super) fn number(number: impl ToString) -> Expr {
    Expr::value(Value::Number(number.to_string(), false))
}

pub(super) fn null() -> Expr {
    Expr::value(Value::Null)
}

pub(super) fn take(expr: &mut Expr) -> Expr {
    std::mem::replace(expr, null())
}

pub(super) fn cast(expr: Expr, data_type: ast::DataType) -> Expr {
    Expr::Cast { kind: CastKind::Cast, expr: expr.into(), data_type, format: None }
}

pub(super) fn call(function: &str, arguments: impl IntoIterator<Item = Expr>) -> Expr {
    call_with(function, arguments, Vec::new())
}

pub(super) fn call_with(
    function: &str,
    arguments: impl IntoIterator<Item = Expr>,
    clauses: Vec<ast::FunctionArgumentClause>,
) -> Expr {
    let args =
        arguments.into_iter().map(|argument| FunctionArg::Unnamed(FunctionArgExpr::Expr(argument)));
    Expr::Function(Function {
        name: name(function).into(),
        uses_odbc_syntax: false,
        parameters: FunctionArguments::None,
        args: FunctionArguments::List(FunctionArgumentList {
            duplicate_treatment: None,
            args: args.collect(),
            clauses,
        }),
        within_group: Vec::new(),
        filter: None,
        null_treatment: None,
        over: None,
    })
}

pub(super) fn alias(table: Ident, column: Ident) -> TableAlias {
    let columns = vec![TableAliasColumnDef { name: column, data_type: None }];
    TableAlias { explicit: true, name: table, columns, at: None }
}

/// The query in `text`, which is one `SELECT`, as `change` leaves it.
pub(super) fn select(text: &str, change: impl FnOnce(&mut Select)) -> Box<Query> {
    let parser = Parser::new(&GenericDialect).try_with_sql(text);
    let mut query = parser.and_then(|mut parser| parser.parse_query()).expect("it is SQL");
    if let SetExpr::Select(select) = &mut *query.body {
        change(select);
    }
    query
}

pub(super) fn text_of(expr: &Expr) -> Option<&str> {
    match expr {
        Expr::Value(value) if let Value::SingleQuotedString(text) = &value.value => Some(text),
        Expr::Nested(inner) => text_of(inner),
        _ => None,
    }
}

/// That of `$1` is 0.
pub(super) fn parameter_of(expr: &Expr) -> Option<usize> {
    match expr {
        Expr::Value(value) if let Value::Placeholder(name) = &value.value => {
            name.strip_prefix('$')?.parse::<usize>().ok()?.checked_sub(1)
        }
        Expr::Nested(inner) => parameter_of(inner),
        _ => None,
    }
}

pub(super) fn parts_of(name: &ObjectName) -> Vec<String> {
    name.0.iter().filter_map(|part| part.as_ident()).map(folded).collect()
}

/// Without its schema.
pub(super) fn last_of(name: &ObjectName) -> String {
    parts_of(name).pop().unwrap_or_default()
}
