//! Constants of any type, and casts as PostgreSQL makes them.
//!
//! SQL has no spelling for most of Arrow's types. So a constant is kept here, and stands in the statement as a
//! call with its number until the statement is planned. A cast is a call with a null of the type that is wanted.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use arrow::array::{ArrayRef, AsArray, Int64Array, ListArray, StringArray};
use arrow::compute::{CastOptions, cast, cast_with_options};
use arrow::datatypes::{DataType, Field, FieldRef, Float64Type};
use datafusion::common::metadata::FieldMetadata;
use datafusion::common::{Result, ScalarValue, exec_datafusion_err, plan_datafusion_err};
use datafusion::logical_expr::{Expr, ReturnFieldArgs, ScalarUDF, Volatility};
use datafusion::sql::sqlparser::ast;

use crate::postgres::literals;
use crate::postgres::types::{Base, Type, item_of};
use crate::postgres::values::Values;
use crate::worker::postgres::build;
use crate::worker::postgres::closure::{Call, function};
use crate::worker::postgres::scope::Scope;

pub(super) const CONSTANT: &str = "pg constant";
pub(super) const CONVERT: &str = "pg cast";

pub(super) const NUMERIC: &str = "pg numeric";

type Constant = (ScalarValue, Type);

/// Equal constants have one number, so that `GROUP BY` finds its expression among the columns.
#[derive(Debug, Default)]
pub(super) struct Constants(Mutex<(Vec<Constant>, HashMap<Constant, usize>)>);

impl Constants {
    pub(super) fn add(&self, value: ScalarValue, kind: Type) -> ast::Expr {
        let (all, numbers) = &mut *self.0.lock().expect("no holder panics");
        let number = numbers.entry((value, kind)).or_insert_with_key(|constant| {
            all.push(constant.clone());
            all.len() - 1
        });
        build::call(CONSTANT, [build::number(number)])
    }

    fn get(&self, number: Option<&ScalarValue>) -> Result<Constant> {
        let all = &self.0.lock().expect("no holder panics").0;
        let found = match number {
            Some(ScalarValue::Int64(Some(number))) => all.get(*number as usize),
            _ => None,
        };
        found.cloned().ok_or_else(|| plan_datafusion_err!("there is no such constant"))
    }

    /// If `expr` stands for a constant.
    pub(super) fn type_of(&self, expr: &ast::Expr) -> Option<Type> {
        let ast::Expr::Function(call) = expr else { return None };
        let ast::FunctionArguments::List(list) = &call.args else { return None };
        let number = list.args.first().filter(|_| build::last_of(&call.name) == CONSTANT)?;
        Some(self.get(Some(&number.to_string().parse::<i64>().ok()?.into())).ok()?.1)
    }

    /// What a call stands for, if it is that of a constant.
    pub(super) fn literal(&self, expr: &Expr) -> Option<Expr> {
        let Expr::ScalarFunction(call) = expr else { return None };
        let number = call.args.first().filter(|_| call.name() == CONSTANT)?;
        let (value, kind) = self.get(number.as_literal()).ok()?;
        let mark = Some(kind.mark(&value.data_type())).filter(|mark| !mark.is_empty());
        Some(Expr::Literal(value, mark.map(FieldMetadata::from)))
    }

    pub(super) fn function(self: &Arc<Self>) -> Arc<ScalarUDF> {
        let (planning, running) = (self.clone(), self.clone());
        function(
            CONSTANT,
            Volatility::Immutable,
            move |arguments| {
                let (value, kind) =
                    planning.get(arguments.scalar_arguments.first().copied().flatten())?;
                let field = Field::new("", value.data_type(), true);
                Ok(field.with_metadata(kind.mark(&value.data_type())).into())
            },
            move |call| {
                let number = ScalarValue::try_from_array(&call.arguments[0], 0)?;
                running.get(Some(&number))?.0.to_array_of_size(call.rows)
            },
        )
    }
}

fn strings(array: &ArrayRef) -> Result<StringArray> {
    Ok(cast(array, &DataType::Utf8)?.as_string().clone())
}

/// The names that some OIDs stand for.
pub(super) fn names(scope: &Scope, oids: &ArrayRef, kind: Base) -> Result<ArrayRef> {
    let oids = strings(oids)?;
    let names = oids.iter().map(|oid| Some(scope.inventory().name_of(kind, oid?)));
    Ok(Arc::new(names.collect::<StringArray>()))
}

/// Reads texts as values of `kind`, which a query holds as `data_type`.
pub(super) fn read(
    scope: &Scope,
    texts: &StringArray,
    kind: Type,
    data_type: &DataType,
) -> Result<ArrayRef> {
    if kind == Base::Uuid.one() {
        return texts
            .iter()
            .map(|text| text.map(uuid).transpose())
            .collect::<Result<StringArray>>()
            .map(|all| Arc::new(all) as _);
    } else if !kind.base.is_reference() {
        return literals::read(texts, data_type).map_err(|cause| exec_datafusion_err!("{cause}"));
    }
    let oid = |name: &str| {
        let oid = name.parse().ok().or_else(|| scope.inventory().oid_of(kind.base, name));
        let what = match kind.base {
            Base::Regclass => "table",
            Base::Regtype => "type",
            _ => "schema",
        };
        oid.map(i64::from).ok_or_else(|| exec_datafusion_err!("there is no {what} named {name}"))
    };
    Ok(Arc::new(
        texts.iter().map(|name| name.map(oid).transpose()).collect::<Result<Int64Array>>()?,
    ))
}

fn uuid(text: &str) -> Result<String> {
    let hex = text.replace(['-', '{', '}'], "").to_ascii_lowercase();
    match hex.len() == 32 && hex.bytes().all(|digit| digit.is_ascii_hexdigit()) {
        true => Ok([&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-")),
        false => Err(exec_datafusion_err!("cannot read '{text}' as UUID")),
    }
}

pub(super) fn type_of(field: &FieldRef) -> Type {
    Type::marked(field, field.data_type())
}

fn convert(scope: &Scope, call: Call<'_>) -> Result<ArrayRef> {
    let (values, from, to) = (&call.arguments[0], type_of(&call.fields[0]), type_of(call.result));
    let (source, target) = (values.data_type(), call.result.data_type());
    // A cast spells these in its own way: `true`, and bytes as the text that they are.
    let is_spelt =
        !source.is_string() && (from.is_array || !matches!(from.base, Base::Bool | Base::Bytea));
    if target.is_string() && from.base.is_reference() {
        names(scope, values, from.base)
    } else if target.is_string() && is_spelt {
        let write = if to.base.is_json() { Values::json } else { Values::text };
        Ok(Arc::new(Values::new(values, from)?.strings(call.rows, write)))
    } else if source.is_string() {
        read(scope, &strings(values)?, to, target)
    } else {
        Ok(cast_with_options(
            &rounded(values, target)?,
            target,
            &CastOptions { safe: false, ..CastOptions::default() },
        )?)
    }
}

pub(super) fn converter(scope: Arc<Scope>) -> Arc<ScalarUDF> {
    function(
        CONVERT,
        Volatility::Stable,
        |arguments| match arguments.arg_fields {
            [_, wanted] => Ok(Field::clone(wanted).with_nullable(true).into()),
            _ => Err(plan_datafusion_err!("a cast takes a value and a type")),
        },
        move |call| convert(&scope, call),
    )
}

/// A cast to `numeric` without digits. It keeps those of a decimal that has more after the point than it would.
pub(super) fn to_numeric(scope: Arc<Scope>) -> Arc<ScalarUDF> {
    let result = |arguments: ReturnFieldArgs<'_>| {
        let usual = Base::Numeric.one().data_type("");
        let kind = match (arguments.arg_fields.first().map(|field| field.data_type()), &usual) {
            (
                Some(own @ (DataType::Decimal128(_, scale) | DataType::Decimal256(_, scale))),
                DataType::Decimal128(_, least),
            ) if scale > least => own.clone(),
            _ => usual,
        };
        Ok(Field::new("", kind, true).into())
    };
    function(NUMERIC, Volatility::Stable, result, move |call| convert(&scope, call))
}

/// Arrow would cut off the fractions of a list's items.
fn rounded(values: &ArrayRef, target: &DataType) -> Result<ArrayRef> {
    let (Some(list), Some(true)) =
        (values.as_list_opt::<i32>(), item_of(target).map(DataType::is_integer))
    else {
        return Ok(values.clone());
    };
    let (field, offsets, items, nulls) = list.clone().into_parts();
    let items: ArrayRef = match field.data_type() {
        kind if kind.is_decimal() => cast(&items, &DataType::Decimal128(38, 0))?,
        kind if kind.is_floating() => Arc::new(
            cast(&items, &DataType::Float64)?
                .as_primitive::<Float64Type>()
                .unary::<_, Float64Type>(f64::round),
        ),
        _ => items,
    };
    Ok(Arc::new(ListArray::try_new(
        Field::new_list_field(items.data_type().clone(), true).into(),
        offsets,
        items,
        nulls,
    )?))
}
