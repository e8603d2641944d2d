//! Functions of PostgreSQL and DuckDB that are short to write with DataFusion's.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    Expr, Function, FunctionArg, FunctionArgExpr, FunctionArguments, Value,
};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::Parser;

use crate::columns::folded;
use crate::messages::Failure;
use crate::walk::visit_expressions_mut;

/// Names, the number of arguments, and what a call stands for. The function in capitals, if there is one,
/// gets the call's DISTINCT, FILTER and OVER.
pub(crate) type Macro = (&'static [&'static str], usize, &'static str);

pub(super) const MACROS: [Macro; 35] = [
    (&["count_if", "countif"], 1, "COUNT(CASE WHEN $1 THEN 1 END)"),
    (
        &["arg_max", "argmax", "max_by"],
        2,
        "get_field(MAX(CASE WHEN $1 IS NOT NULL AND $2 IS NOT NULL THEN named_struct('by', $2, 'value', $1) END), 'value')",
    ),
    (
        &["arg_min", "argmin", "min_by"],
        2,
        "get_field(MIN(CASE WHEN $1 IS NOT NULL AND $2 IS NOT NULL THEN named_struct('by', $2, 'value', $1) END), 'value')",
    ),
    (&["every"], 1, "BOOL_AND($1)"),
    (&["variance"], 1, "VAR_SAMP($1)"),
    (&["approx_count_distinct"], 1, "APPROX_DISTINCT($1)"),
    (&["quantile_disc"], 2, "PERCENTILE_DISC($1, $2)"),
    (&["if", "iif"], 3, "CASE WHEN $1 THEN $2 ELSE $3 END"),
    (&["mod"], 2, "$1 % $2"),
    (&["sign"], 1, "signum($1)"),
    (&["ceiling"], 1, "ceil($1)"),
    (&["string_split", "split"], 2, "string_to_array($1, $2)"),
    (&["json_extract"], 2, "$1 -> $2"),
    (&["json_extract_string"], 2, "$1 ->> $2"),
    (&["datediff"], 3, "date_diff($1, $2, $3)"),
    (&["strftime"], 2, "to_char($1, $2)"),
    (&["epoch"], 1, "date_part('epoch', $1)"),
    (&["date"], 1, "CAST($1 AS DATE)"),
    (&["year"], 1, "date_part('year', $1)"),
    (&["quarter"], 1, "date_part('quarter', $1)"),
    (&["month"], 1, "date_part('month', $1)"),
    (&["week"], 1, "date_part('week', $1)"),
    (&["day"], 1, "date_part('day', $1)"),
    (&["hour"], 1, "date_part('hour', $1)"),
    (&["minute"], 1, "date_part('minute', $1)"),
    (&["second"], 1, "date_part('second', $1)"),
    (&["dayofweek"], 1, "date_part('dow', $1)"),
    (&["dayname"], 1, "to_char($1, '%A')"),
    (&["monthname"], 1, "to_char($1, '%B')"),
    (
        &["last_day"],
        1,
        "CAST(date_trunc('month', $1) AS DATE) + INTERVAL '1 month' - INTERVAL '1 day'",
    ),
    (&["strptime"], 2, "to_timestamp($1, $2)"),
    (&["date_add"], 2, "$1 + $2"),
    (&["len"], 1, "length($1)"),
    (&["list"], 1, "ARRAY_AGG($1)"),
    (&["gen_random_uuid"], 0, "uuid()"),
];

fn find(macros: &[Macro], call: &Function) -> Option<(usize, &'static str)> {
    let [name] = &call.name.0[..] else { return None };
    let name = folded(name.as_ident()?);
    macros
        .iter()
        .find(|(names, ..)| names.contains(&&*name))
        .map(|(_, count, text)| (*count, *text))
}

pub(super) fn is_call(expr: &Expr) -> bool {
    matches!(expr, Expr::Function(call) if find(&MACROS, call).is_some())
}

/// `None` for any other function.
pub(crate) fn expand(macros: &[Macro], call: &Function) -> Result<Option<Expr>, Failure> {
    let (Some((count, text)), FunctionArguments::List(list)) = (find(macros, call), &call.args)
    else {
        return Ok(None);
    };
    let plain = list.args.iter().filter_map(|argument| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => Some(expr),
        _ => None,
    });
    let arguments: Vec<_> = plain.collect();
    let mut expanded = Parser::new(&GenericDialect)
        .try_with_sql(text)
        .and_then(|mut parser| parser.parse_expr())
        .expect("it is SQL");
    let mut is_aggregate = false;
    let outcome = visit_expressions_mut(&mut expanded, |part| {
        match part {
            Expr::Value(value) if let Value::Placeholder(name) = &value.value => {
                match arguments.get(usize::from(name.as_bytes()[1] - b'1')) {
                    Some(argument) => *part = Expr::Nested(Box::new((*argument).clone())),
                    None => return ControlFlow::Break(()),
                }
            }
            Expr::Function(inner) if inner.name.to_string().starts_with(char::is_uppercase) => {
                (inner.filter, inner.over, is_aggregate) =
                    (call.filter.clone(), call.over.clone(), true);
                if let FunctionArguments::List(own) = &mut inner.args {
                    own.duplicate_treatment = list.duplicate_treatment;
                    own.clauses.clone_from(&list.clauses);
                }
            }
            _ => {}
        }
        ControlFlow::Continue(())
    });
    let aggregates = call.filter.is_some()
        || call.over.is_some()
        || list.duplicate_treatment.is_some()
        || !list.clauses.is_empty();
    match outcome.is_continue() && list.args.len() == count && call.within_group.is_empty() {
        true if is_aggregate || !aggregates => Ok(Some(Expr::Nested(expanded.into()))),
        true => Err(Failure::Invalid(format!("{} is not an aggregate", call.name))),
        false => Err(Failure::Invalid(format!(
            "{} takes {count} argument{}",
            call.name,
            if count == 1 { "" } else { "s" }
        ))),
    }
}
