//! Plans `->` and `->>`, `~` on bytes, multiples of intervals, the fields of structs whatever their case, and some more names of types.

use arrow::datatypes::{DataType, Field, FieldRef, TimeUnit};
use datafusion::common::{Column, DFSchema, Result, ScalarValue, TableReference};
use datafusion::functions::core::expr_fn::get_field;
use datafusion::functions_nested::expr_fn::array_element;
use datafusion::logical_expr::planner::{
    ExprPlanner, PlannerResult, RawBinaryExpr, RawFieldAccessExpr, TypePlanner,
};
use datafusion::logical_expr::{Expr, ExprSchemable, GetFieldAccess, cast, lit, when};
use datafusion::sql::sqlparser::ast::{self, BinaryOperator};

use crate::dialect::events::{JSON_PART, JSON_TEXT, TEXT};
use crate::dialect::intervals::{SCALED, is_interval};
use crate::dialect::names::only_spelling;

#[derive(Debug)]
pub(super) struct Operators;

/// The name that a struct has for a field, and that field's type.
fn field_of<'a>(kind: &'a DataType, name: &'a str) -> (&'a str, Option<&'a DataType>) {
    let DataType::Struct(fields) = kind else { return (name, None) };
    let name =
        only_spelling(name, fields.iter().map(|field| field.name())).map_or(name, String::as_str);
    (name, fields.find(name).map(|(_, field)| field.data_type()))
}

fn scale_interval(
    RawBinaryExpr { op, left, right }: &RawBinaryExpr,
    schema: &DFSchema,
) -> Option<Expr> {
    let [left_type, right_type] = match op {
        BinaryOperator::Multiply | BinaryOperator::Divide => {
            [left.get_type(schema).ok()?, right.get_type(schema).ok()?]
        }
        _ => return None,
    };
    let (left, right) = (left.clone(), right.clone());
    let arguments = match op {
        BinaryOperator::Multiply if left_type.is_numeric() && is_interval(&right_type) => {
            vec![right, left]
        }
        _ if !is_interval(&left_type) || !right_type.is_numeric() => return None,
        BinaryOperator::Multiply => vec![left, right],
        _ => vec![left, lit(1.0) / cast(right, DataType::Float64)],
    };
    Some(SCALED.call(arguments))
}

impl ExprPlanner for Operators {
    fn plan_binary_op(
        &self,
        mut expr: RawBinaryExpr,
        schema: &DFSchema,
    ) -> Result<PlannerResult<RawBinaryExpr>> {
        if let Some(scaled) = scale_interval(&expr, schema) {
            return Ok(PlannerResult::Planned(scaled));
        }
        use BinaryOperator::{PGRegexIMatch, PGRegexMatch, PGRegexNotIMatch, PGRegexNotMatch};
        let as_text = match expr.op {
            BinaryOperator::Arrow => false,
            BinaryOperator::LongArrow => true,
            PGRegexMatch | PGRegexIMatch | PGRegexNotMatch | PGRegexNotIMatch
                if expr.left.get_type(schema)?.is_binary() =>
            {
                expr.left = TEXT.call(vec![expr.left]);
                return Ok(PlannerResult::Original(expr));
            }
            _ => return Ok(PlannerResult::Original(expr)),
        };
        let RawBinaryExpr { left, right, .. } = expr;
        let part = match (left.get_type(schema)?, right.as_literal()) {
            (DataType::Struct(_) | DataType::Map(..), Some(name)) => get_field(left, name.clone()),
            // As in JSON, the first has the index 0.
            (DataType::List(_), _) => array_element(
                left,
                when(right.clone().lt(lit(0_i64)), right.clone()).otherwise(right + lit(1_i64))?,
            ),
            _ => {
                return Ok(PlannerResult::Planned(
                    if as_text { &JSON_TEXT } else { &JSON_PART }.call(vec![left, right]),
                ));
            }
        };
        Ok(PlannerResult::Planned(if as_text { cast(part, DataType::Utf8) } else { part }))
    }

    fn plan_field_access(
        &self,
        mut access: RawFieldAccessExpr,
        schema: &DFSchema,
    ) -> Result<PlannerResult<RawFieldAccessExpr>> {
        if let GetFieldAccess::NamedStructField { name } = &mut access.field_access
            && let (Ok(kind), Some(Some(wanted))) =
                (access.expr.get_type(schema), name.try_as_str())
        {
            *name = ScalarValue::from(field_of(&kind, wanted).0);
        }
        Ok(PlannerResult::Original(access))
    }

    fn plan_compound_identifier(
        &self,
        field: &Field,
        qualifier: Option<&TableReference>,
        names: &[String],
    ) -> Result<PlannerResult<Vec<Expr>>> {
        let (mut expr, mut kind) =
            (Expr::Column(Column::new(qualifier.cloned(), field.name())), Some(field.data_type()));
        let mut is_respelt = false;
        for wanted in names {
            let name;
            (name, kind) = kind.map_or((&**wanted, None), |kind| field_of(kind, wanted));
            is_respelt |= name != wanted;
            expr = get_field(expr, name);
        }
        Ok(if is_respelt {
            PlannerResult::Planned(expr)
        } else {
            PlannerResult::Original(Vec::new())
        })
    }
}

impl TypePlanner for Operators {
    fn plan_type_field(&self, kind: &ast::DataType) -> Result<Option<FieldRef>> {
        let kind = match kind {
            ast::DataType::JSON | ast::DataType::JSONB | ast::DataType::CharacterVarying(_) => {
                DataType::Utf8
            }
            ast::DataType::Blob(_) | ast::DataType::Binary(_) | ast::DataType::Varbinary(_) => {
                DataType::Binary
            }
            ast::DataType::Datetime(None) => DataType::Timestamp(TimeUnit::Nanosecond, None),
            _ => return Ok(None),
        };
        Ok(Some(Field::new("", kind, true).into()))
    }
}
