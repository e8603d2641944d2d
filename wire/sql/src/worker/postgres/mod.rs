//! Answers the statements of PostgreSQL's port.
//!
//! | Step | Module |
//! | --- | --- |
//! | Parameters get their types | `parameters` |
//! | The statement is rewritten | `accent`, with `relations`, `assignments`, `names`, `expressions` and `views` |
//! | It is planned | `system` for the catalog's tables, `functions` and `conversions` |
//! | The plan is finished | `accent`, with `subqueries` and `operands` |
//! | Its columns get their types | `marks` |

mod accent;
mod assignments;
mod build;
mod closure;
mod conversions;
mod copy;
mod expressions;
mod functions;
mod inventory;
mod marks;
mod names;
mod operands;
mod parameters;
mod reading;
mod relations;
mod scope;
mod subqueries;
mod system;
mod views;

use std::cell::RefCell;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{FieldRef, Schema, SchemaRef};
use bytes::Bytes;
use datafusion::logical_expr::LogicalPlan;

use crate::change::Change;
use crate::messages::{Failure, Statement, ToServer};
use crate::postgres::request::{Action, Column, Ending, Layout, Note, Request};
use crate::postgres::rows::RowWriter;
use crate::postgres::types::{Base, Type, modifier_of};
use crate::postgres::values::Values;
use crate::worker::context::Context;
use crate::worker::execute::{self, Batches};
use crate::worker::plan::Planned;
use crate::worker::postgres::reading::{Bound, Reading};
use crate::worker::postgres::scope::Scope;
use crate::worker::types::Strings;

/// A `RowDescription` has 16 bits for their number.
const MAX_COLUMNS: usize = i16::MAX as usize;

pub(super) fn answer(
    context: &Context,
    statement: &Statement,
    request: &Request,
) -> Result<Ending, Failure> {
    let scope = Arc::new(Scope::new(context.link.clone(), statement, &request.client)?);
    let find_types =
        |oids: &[u32]| parameters::types(context, statement, &scope, &request.text, oids);
    let (reading, outcome);
    match &request.action {
        Action::CopyIn { table, columns, options } => {
            return copy::load(&scope, table, columns, options);
        }
        Action::Describe(oids) => {
            let types = find_types(oids);
            let nulls = types.iter().map(|kind| Bound::Known(*kind, None));
            reading = Reading::new(scope.clone(), &request.text, vec![nulls.collect()]);
            let told = |(oid, kind): (&u32, &Type)| {
                if parameters::is_given(*oid) { *oid } else { kind.oid() }
            };
            let parameter_types = oids.iter().zip(&types).map(told).collect();
            outcome = describe(context, statement, &reading)
                .map(|()| Ending { parameter_types, ..Ending::default() });
        }
        Action::Run(sets, layout) => {
            reading =
                Reading::new(scope.clone(), &request.text, parameters::bind(sets, find_types)?);
            outcome = run(context, statement, &reading, layout);
        }
    }
    if let Some(position) = outcome.as_ref().err().and_then(|failure| reading.position_of(failure))
    {
        context.link.send(&ToServer::Note(Note::Position(position)), &Bytes::new())?;
    }
    outcome
}

/// Tells the columns, and gives their types. `result` has the types that the plan's columns came to have.
fn announce(
    scope: &Scope,
    plan: &LogicalPlan,
    result: &Schema,
) -> Result<(Vec<Column>, Vec<Type>), Failure> {
    if result.fields().len() > MAX_COLUMNS {
        return Err(Failure::Invalid(format!("a result has at most {MAX_COLUMNS} columns")));
    }
    let column = |(position, field): (usize, &FieldRef)| {
        let kind = Type::marked(&marks::field(plan, position), field.data_type());
        let sent = if kind.base.is_reference() { Base::Text.one() } else { kind };
        let column = Column {
            name: names::shown(field.name()).to_owned(),
            type_oid: sent.oid(),
            type_size: sent.size(),
            type_modifier: modifier_of(field.data_type()),
        };
        (column, kind)
    };
    let (columns, types): (Vec<_>, _) = result.fields().iter().enumerate().map(column).unzip();
    scope.link.send(&ToServer::Note(Note::Columns(columns.clone())), &Bytes::new())?;
    Ok((columns, types))
}

fn describe(
    context: &Context,
    statement: &Statement,
    reading: &Reading<'_>,
) -> Result<(), Failure> {
    let planned = Planned::new(context, statement, reading.source(), Strings::Views);
    let planned = context.runtime.block_on(planned)?;
    if let (Some(rows), Some(result)) = (&planned.rows, planned.columns()) {
        announce(&reading.scope, rows, &result)?;
    }
    Ok(())
}

/// What PostgreSQL calls it, and whether it counts the rows.
fn tag(change: &Change) -> (&'static str, bool) {
    match change {
        Change::Insert(_) => ("INSERT 0", true),
        Change::Delete { is_update: true, .. } => ("UPDATE", true),
        Change::Delete { .. } => ("DELETE", true),
        Change::CreateTable { has_rows: true, .. } => ("SELECT", true),
        Change::CreateTable { .. } => ("CREATE TABLE", false),
        Change::CreateSchema { .. } => ("CREATE SCHEMA", false),
        Change::CreateSqlView { .. } => ("CREATE VIEW", false),
        Change::DropSchema { .. } => ("DROP SCHEMA", false),
        Change::DropTables { .. } => ("DROP TABLE", false),
        Change::DropSqlViews { .. } => ("DROP VIEW", false),
        Change::AlterTable { .. } => ("ALTER TABLE", false),
        Change::SetTimeZone(_) => ("SET", false),
    }
}

fn run(
    context: &Context,
    statement: &Statement,
    reading: &Reading<'_>,
    layout: &Layout,
) -> Result<Ending, Failure> {
    let (scope, seen) = (&reading.scope, RefCell::new((None, None)));
    let plan = |strings| {
        let planned = Planned::to_run(context, statement, reading.source(), strings);
        let planned = context.runtime.block_on(planned)?;
        match (&planned.change, layout) {
            (None, _) => {}
            (Some(_), Layout::Copy(_)) => {
                return Err(Failure::invalid("COPY of a change is not supported"));
            }
            (Some(_), _) => scope.check_may_change()?,
        }
        let query = planned.rows.clone().filter(|_| planned.change.is_none());
        seen.replace((planned.change.as_ref().map(tag), query));
        Ok(planned)
    };
    let send = |result: SchemaRef, batches: Batches<'_>| {
        let planned = seen.borrow().1.clone().expect("a query has a plan");
        let (columns, types) = announce(scope, &planned, &result)?;
        let mut writer = RowWriter::new(layout, &columns, |chunk| scope.link.send_rows(chunk))?;
        for batch in batches {
            let batch = batch?;
            writer.write(&values(scope, &batch, &types)?, batch.num_rows())?;
        }
        Ok(writer.finish()?)
    };
    execute::run(context, &plan, vec![Vec::new()], send)?;
    let (tag, _) = seen.take();
    Ok(Ending {
        change: tag.map(|(name, _)| name.to_owned()),
        rows: tag.and_then(|(_, is_counted)| is_counted.then_some(0)),

        ..Ending::default()
    })
}

fn values(scope: &Scope, batch: &RecordBatch, types: &[Type]) -> Result<Vec<Values>, Failure> {
    let column = |(array, kind): (_, &Type)| match kind.base.is_reference() {
        true => Ok(Values::new(&conversions::names(scope, array, kind.base)?, Base::Text.one())?),
        false => Ok(Values::new(array, *kind)?),
    };
    batch.columns().iter().zip(types).map(column).collect()
}
