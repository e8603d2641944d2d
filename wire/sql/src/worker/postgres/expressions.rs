//! Rewrites the expressions that PostgreSQL has and DataFusion lacks, and puts in the parameters.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    self, BinaryOperator, CastKind, Expr, FunctionArgumentClause, FunctionArguments, GroupByExpr,
    OrderByKind, Query, SelectItem, SetExpr, TableFactor, Value, VisitorMut,
};

use crate::columns::folded;
use crate::dialect::macros::{self, Macro};
use crate::messages::Failure;
use crate::postgres::literals;
use crate::postgres::types::{Base, Type};
use crate::worker::postgres::build::{self, call, take};
use crate::worker::postgres::conversions::NUMERIC;
use crate::worker::postgres::reading::{Bound, Reading};
use crate::worker::postgres::relations::widen_floats;
use crate::worker::postgres::system::definitions::{CATALOG, INFORMATION};

/// In DataFusion, ranks and lengths are unsigned, and would be sent as `numeric`.
#[rustfmt::skip]
const MACROS: [Macro; 15] = [
    (&["row_number"], 0, "CAST(ROW_NUMBER() AS BIGINT)"),
    (&["rank"], 0, "CAST(RANK() AS BIGINT)"),
    (&["dense_rank"], 0, "CAST(DENSE_RANK() AS BIGINT)"),
    (&["ntile"], 1, "CAST(NTILE($1) AS INT)"),
    (&["cardinality"], 1, "CAST(cardinality($1) AS INT)"),
    (&["array_upper"], 2, "CAST(nullif(array_length($1, $2), 0) AS INT)"),
    (&["array_lower"], 2, "CASE WHEN array_length($1, $2) > 0 THEN CAST(1 AS INT) END"),
    (&["generate_subscripts"], 2, "unnest(generate_series(1, CAST(array_length($1, $2) AS BIGINT)))"),
    (&["_pg_expandarray"], 1, "named_struct('x', unnest($1), 'n', unnest(generate_series(1, CAST(array_length($1) AS BIGINT))))"),
    (&["json_agg"], 1, "to_json(ARRAY_AGG($1))"),
    (&["jsonb_agg"], 1, "to_jsonb(ARRAY_AGG($1))"),
    (&["transaction_timestamp", "statement_timestamp"], 0, "now()"),
    (&["jsonb_array_elements", "json_array_elements"], 1, "unnest(jsonb_items($1))"),
    (&["jsonb_array_elements_text", "json_array_elements_text"], 1, "unnest(jsonb_texts($1))"),
    (&["jsonb_object_keys", "json_object_keys"], 1, "unnest(jsonb_keys($1))"),
];
const COUNTS: [&str; 3] = ["array_length", "array_ndims", "array_position"];

pub(super) struct Rewriter<'a>(pub(super) &'a Reading<'a>);

impl VisitorMut for Rewriter<'_> {
    type Break = Failure;

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Failure> {
        if let Expr::Cast { expr: operand, data_type, .. } = expr {
            widen_floats(data_type);
            if let Some(kind) =
                build::parameter_of(operand).and_then(|_| Type::named(&data_type.to_string()))
            {
                self.0
                    .want(operand, if kind.base.is_reference() { Base::Text.one() } else { kind });
            }
        }
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Failure> {
        match self.replacement(expr) {
            Ok(Some(replaced)) => *expr = replaced,
            Ok(None) => {}
            Err(failure) => return ControlFlow::Break(failure),
        }
        ControlFlow::Continue(())
    }
}

impl Rewriter<'_> {
    fn replacement(&self, expr: &mut Expr) -> Result<Option<Expr>, Failure> {
        Ok(match expr {
            Expr::Value(_) if let Some(number) = build::parameter_of(expr) => {
                match self.0.parameters.get(number) {
                    Some(Bound::Known(kind, text)) => {
                        Some(self.0.constant(text.as_deref(), *kind)?)
                    }
                    Some(Bound::Unknown) => None,
                    None => {
                        let missing =
                            Failure::Invalid(format!("the parameter ${} has no value", number + 1));
                        return self.0.at(expr, Err(missing));
                    }
                }
            }
            Expr::Identifier(name)
                if name.quote_style.is_none() && folded(name) == "current_schema" =>
            {
                Some(call("current_schema", []))
            }
            Expr::Cast {
                kind: CastKind::Cast | CastKind::DoubleColon,
                expr: operand,
                data_type,
                format: None,
            } => self.cast(operand, &data_type.to_string())?,
            Expr::TypedString(typed) => {
                self.cast(&mut Expr::Value(typed.value.clone()), &typed.data_type.to_string())?
            }
            Expr::Collate { expr: text, collation } => match &*build::last_of(collation) {
                "default" | "C" | "POSIX" => Some(take(text)),
                _ => {
                    return Err(Failure::invalid(
                        "that collation is not supported; text is sorted by its bytes",
                    ));
                }
            },
            Expr::Like { pattern, escape_char, .. } | Expr::ILike { pattern, escape_char, .. } => {
                if let Some(escape) = escape_char.take() {
                    **pattern = call("like_escape", [take(pattern), *escape]);
                }
                None
            }
            Expr::Interval(ast::Interval { value, leading_field: None, .. }) => {
                if let Some(text) = build::text_of(value) {
                    **value = build::string(&literals::interval(text));
                }
                None
            }
            Expr::BinaryOp { op, .. } if *op == BinaryOperator::Custom("||".into()) => {
                *op = BinaryOperator::StringConcat;
                None
            }
            // The parser binds it less tightly than `+`, and DataFusion takes it for the exclusive or.
            Expr::BinaryOp { left, op: BinaryOperator::BitwiseXor, right } => {
                if [&left, &right].iter().any(|side| matches!(****side, Expr::BinaryOp { .. })) {
                    return Err(Failure::invalid(
                        "^ beside other operators is not supported; write (a ^ b), or power(a, b)",
                    ));
                }
                Some(call(
                    "power",
                    [left, right]
                        .map(|side| build::cast(take(side), ast::DataType::DoublePrecision)),
                ))
            }
            Expr::AnyOp { left, compare_op: BinaryOperator::Eq, right, .. } => {
                among(left, right, false)
            }
            Expr::AllOp { left, compare_op: BinaryOperator::NotEq, right } => {
                among(left, right, true)
            }
            Expr::BinaryOp {
                left,
                op: op @ (BinaryOperator::HashArrow | BinaryOperator::HashLongArrow),
                right,
            } => {
                let json = self.0.converted(
                    take(left),
                    Base::Jsonb.one(),
                    &arrow::datatypes::DataType::Utf8,
                )?;
                let function = if *op == BinaryOperator::HashArrow {
                    "jsonb_at_path"
                } else {
                    "jsonb_text_at_path"
                };
                let path = self.cast(right, "text[]")?.expect("it is one of PostgreSQL's types");
                Some(call(function, [json, path]))
            }
            Expr::Function(function) => {
                let name = build::last_of(&function.name);
                if build::parts_of(&function.name)
                    .first()
                    .is_some_and(|schema| schema == INFORMATION || schema == CATALOG)
                {
                    function.name = build::name(&name).into();
                }
                match &mut function.args {
                    FunctionArguments::Subquery(query) if name == "array" => Some(array_of(query)?),
                    FunctionArguments::None if name == "localtimestamp" => Some(build::cast(
                        call("now", []),
                        ast::DataType::Timestamp(Some(6), ast::TimezoneInfo::None),
                    )),
                    FunctionArguments::List(list)
                        if name == "convert_from"
                            && list.args.last().is_some_and(|encoding| {
                                ["'utf8'", "'utf-8'"]
                                    .contains(&&*encoding.to_string().to_lowercase())
                            }) =>
                    {
                        list.args.pop();
                        function.name = build::name("text").into();
                        None
                    }
                    _ if COUNTS.contains(&&*name) => {
                        Some(build::cast(take(expr), ast::DataType::Int(None)))
                    }
                    _ => macros::expand(&MACROS, function)?,
                }
            }
            _ => None,
        })
    }

    fn numeric(&self, operand: Expr) -> Result<Expr, Failure> {
        let exact = match &operand {
            Expr::Value(value) if let Value::Number(digits, _) = &value.value => {
                self.0.constant(Some(digits), Base::Numeric.one())?
            }
            _ => operand,
        };
        Ok(call(NUMERIC, [exact]))
    }

    /// `None` leaves it to DataFusion.
    fn cast(&self, operand: &mut Expr, type_name: &str) -> Result<Option<Expr>, Failure> {
        if type_name.eq_ignore_ascii_case("regproc") {
            return Ok(Some(call("to_regproc", [take(operand)])));
        }
        let has_digits = |kind: &Type| type_name.contains('(') && !kind.base.is_text();
        let Some(kind) = Type::named(type_name).filter(|kind| !has_digits(kind)) else {
            return Ok(None);
        };
        let kind = if kind.base.is_text() { Type { base: Base::Text, ..kind } } else { kind };
        if let Some(text) = build::text_of(operand) {
            return self.0.at(operand, self.0.constant(Some(text), kind)).map(Some);
        }
        let data_type = kind.data_type(&self.0.scope.zone);
        if kind.is_array && kind.base.is_reference() {
            return Ok(None);
        } else if kind.is_array || data_type.is_string() || Type::of(&data_type) != kind {
            return self.0.converted(take(operand), kind, &data_type).map(Some);
        }
        if kind.base == Base::Numeric {
            return self.numeric(take(operand)).map(Some);
        }
        // DataFusion's own would give a parameter a shorter range of years.
        let is_exact = matches!(kind.base, Base::Timestamp | Base::Timestamptz);
        Ok((is_exact && self.0.constants.type_of(operand) == Some(kind)).then(|| take(operand)))
    }
}

/// `x = ANY('{a,b}')` as `x IN ('a', 'b')`, where the items get their type from `x`.
fn among(value: &mut Expr, list: &mut Expr, negated: bool) -> Option<Expr> {
    let list = match list {
        Expr::Array(list) => std::mem::take(&mut list.elem),
        _ => {
            let items = literals::list(build::text_of(list)?)?.into_iter();
            items.map(|item| item.as_deref().map_or_else(build::null, build::string)).collect()
        }
    };
    Some(match list.is_empty() {
        true => Expr::value(Value::Boolean(negated)),
        false => Expr::Nested(Expr::InList { expr: take(value).into(), list, negated }.into()),
    })
}

/// `ARRAY(SELECT …)`.
fn array_of(query: &Query) -> Result<Expr, Failure> {
    let mut query = Box::new(query.clone());
    match (query.order_by.take().map(|order| order.kind), &mut *query.body) {
        (None, _) => {
            let alias = Some(build::alias(build::name("items"), build::name("item")));
            let items =
                TableFactor::Derived { lateral: false, subquery: query, alias, sample: None };
            query = build::select("SELECT array_agg(item) FROM items", |select| {
                select.from[0].relation = items
            });
        }
        (Some(OrderByKind::Expressions(mut keys)), SetExpr::Select(select))
            if query.limit_clause.is_none()
                && select.distinct.is_none()
                && select.group_by == GroupByExpr::Expressions(Vec::new(), Vec::new())
                && let [
                    SelectItem::UnnamedExpr(item) | SelectItem::ExprWithAlias { expr: item, .. },
                ] = &select.projection[..] =>
        {
            let alias = if let SelectItem::ExprWithAlias { alias, .. } = &select.projection[0] {
                Some(folded(alias))
            } else {
                None
            };
            let is_item = |key: &Expr| {
                key.to_string() == "1"
                    || matches!(key, Expr::Identifier(name) if Some(folded(name)) == alias)
            };
            keys.iter_mut()
                .filter(|key| is_item(&key.expr))
                .for_each(|key| key.expr = item.clone());
            let all = build::call_with(
                "array_agg",
                [item.clone()],
                vec![FunctionArgumentClause::OrderBy(keys)],
            );
            select.projection = vec![SelectItem::UnnamedExpr(all)];
        }
        _ => {
            return Err(Failure::invalid(
                "this ARRAY(…) is not supported; write array_agg(x ORDER BY y)",
            ));
        }
    }
    Ok(call("coalesce", [Expr::Subquery(query), call("make_array", [])]))
}
