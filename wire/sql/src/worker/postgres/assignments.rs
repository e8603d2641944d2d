//! The values of an `INSERT` or an `UPDATE`, which get their types from the table's columns.

use std::ops::ControlFlow;

use arrow::datatypes::{DataType, SchemaRef};
use datafusion::sql::sqlparser::ast::{
    AssignmentTarget, Expr, Insert, ObjectName, SelectItem, SetExpr, Statement, TableFactor,
    TableObject, Value, Values,
};

use crate::messages::{Failure, Found};
use crate::postgres::types::Type;
use crate::walk::visit_expressions_mut;
use crate::worker::postgres::build;
use crate::worker::postgres::reading::{Bound, Reading};
use crate::worker::{changes, types};

/// `None` leaves the complaint to the planner.
fn columns_of(reading: &Reading<'_>, table: &ObjectName) -> Option<SchemaRef> {
    match reading.scope.find(&changes::named(&reading.scope.database, table).ok()?)? {
        Found::Table(table) => {
            Some(types::in_zone(&types::visible_schema(&table), &reading.scope.zone))
        }
        Found::SqlView(_) => None,
    }
}

fn type_of<'a>(columns: &'a SchemaRef, name: &ObjectName) -> Option<&'a DataType> {
    let (name, mut fields) = (build::last_of(name), columns.fields().iter());
    let exact = fields.clone().find(|field| *field.name() == name);
    exact
        .or_else(|| fields.find(|field| field.name().eq_ignore_ascii_case(&name)))
        .map(|field| field.data_type())
}

pub(super) fn rewrite(reading: &Reading<'_>, statement: &mut Statement) -> Result<(), Failure> {
    match statement {
        Statement::Insert(Insert {
            table: TableObject::TableName(table),
            columns: names,
            source: Some(source),
            ..
        }) => {
            let rows: Vec<Vec<&mut Expr>> = match &mut *source.body {
                SetExpr::Values(values) => {
                    repeat_for_each_set(reading, values);
                    values.rows.iter_mut().map(|row| row.content.iter_mut().collect()).collect()
                }
                SetExpr::Select(select) => {
                    vec![select.projection.iter_mut().map_while(expr_of).collect()]
                }
                _ => Vec::new(),
            };
            let Some(columns) = columns_of(reading, table) else { return Ok(()) };
            let types: Vec<_> = match &names[..] {
                [] => columns.fields().iter().map(|field| Some(field.data_type())).collect(),
                names => names.iter().map(|name| type_of(&columns, name)).collect(),
            };
            let mut all = rows.into_iter().flat_map(|row| row.into_iter().zip(&types));
            all.try_for_each(|(value, kind)| assign(reading, value, *kind))
        }
        _ if reading.sets > 1 => {
            Err(Failure::invalid("only an INSERT with VALUES takes several sets of parameters"))
        }
        Statement::Update(update)
            if let TableFactor::Table { name, .. } = &update.table.relation
                && let Some(columns) = columns_of(reading, name) =>
        {
            update.assignments.iter_mut().try_for_each(|assignment| {
                match (&assignment.target, &mut assignment.value) {
                    (AssignmentTarget::ColumnName(name), value) => {
                        assign(reading, value, type_of(&columns, name))
                    }
                    (AssignmentTarget::Tuple(names), Expr::Tuple(values)) => {
                        names.iter().zip(values).try_for_each(|(name, value)| {
                            assign(reading, value, type_of(&columns, name))
                        })
                    }
                    _ => Ok(()),
                }
            })
        }
        _ => Ok(()),
    }
}

fn expr_of(item: &mut SelectItem) -> Option<&mut Expr> {
    match item {
        SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. } => Some(expr),
        _ => None,
    }
}

fn repeat_for_each_set(reading: &Reading<'_>, values: &mut Values) {
    let (rows, count) = (values.rows.len(), reading.parameters.len() / reading.sets);
    for set in 1..reading.sets {
        for row in 0..rows {
            let mut row = values.rows[row].clone();
            let _ = visit_expressions_mut(&mut row.content, |expr| {
                if let (Expr::Value(_), Some(number)) = (&*expr, build::parameter_of(expr)) {
                    *expr =
                        Expr::value(Value::Placeholder(format!("${}", set * count + number + 1)));
                }
                ControlFlow::<()>::Continue(())
            });
            values.rows.push(row);
        }
    }
}

fn assign(
    reading: &Reading<'_>,
    value: &mut Expr,
    column: Option<&DataType>,
) -> Result<(), Failure> {
    let Some(column) = column else { return Ok(()) };
    let kind = Type::of(column);
    // Drivers say that their text is JSON or an array, and the column says what is in it.
    if let Expr::Cast { expr: operand, data_type, .. } = value
        && let Some(named) = Type::named(&data_type.to_string()).filter(|_| column.is_nested())
        && (named.base.is_json()
            || build::text_of(operand).is_some()
            || build::parameter_of(operand).is_some())
    {
        reading.want(operand, named);
        *value = match (build::take(operand), named.is_array) {
            (known @ Expr::Value(_), _) => known,
            (Expr::Array(list), true) => {
                let mut items = Expr::Array(list);
                return assign_items(reading, &mut items, column).map(|()| *value = items);
            }
            (other, _) => reading.converted(other, kind, column)?,
        };
    }
    reading.want(value, kind);
    let is_special = column.is_nested()
        || column.is_binary()
        || matches!(column, DataType::Date32 | DataType::Time64(_));
    let text = match build::parameter_of(value).and_then(|number| reading.parameters.get(number)) {
        Some(Bound::Known(_, None)) => None,
        _ if matches!(value, Expr::Identifier(word) if word.quote_style.is_none() && word.value.eq_ignore_ascii_case("default")) => {
            None
        }
        Some(Bound::Known(own, Some(text)))
            if column.is_nested() || is_special && own.base.is_text() =>
        {
            Some(&**text)
        }
        _ if let Some(text) = build::text_of(value).filter(|_| is_special) => Some(text),
        _ => return assign_items(reading, value, column),
    };
    *value = match text {
        Some(_) => {
            reading.constants.add(reading.at(value, reading.value(text, kind, column))?, kind)
        }
        None => build::null(),
    };
    Ok(())
}

/// For `ARRAY[…]`.
fn assign_items(reading: &Reading<'_>, value: &mut Expr, column: &DataType) -> Result<(), Failure> {
    let (Expr::Array(list), DataType::List(item)) = (value, column) else { return Ok(()) };
    list.elem.iter_mut().try_for_each(|value| assign(reading, value, Some(item.data_type())))
}
