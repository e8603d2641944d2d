//! Runs a statement's plan: a query's, or that of the rows of a change.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::common::{DataFusionError, Result, ScalarValue};
use datafusion::execution::{SendableRecordBatchStream, SessionState};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::{ExecutionPlan, execute_stream};
use futures::{StreamExt, TryStreamExt};
use tokio::runtime::Handle;

use crate::change::Change;
use crate::messages::{Call, Failure};
use crate::worker::context::Context;
use crate::worker::plan::{Planned, bind};
use crate::worker::types::Strings;
use crate::worker::{compact, constants, deletions, frugal, types, writing};
use crate::{columns, dialect};

pub(super) type Batches<'a> = Box<dyn Iterator<Item = Result<RecordBatch, Failure>> + 'a>;

/// `send` gets a query's result. There is at least one of the `sets` of parameters.
pub(super) fn run(
    context: &Context,
    plan: &dyn Fn(Strings) -> Result<Planned, Failure>,
    sets: Vec<Vec<ScalarValue>>,
    send: impl FnOnce(SchemaRef, Batches<'_>) -> Result<(), Failure>,
) -> Result<(), Failure> {
    let (Planned { state, tables, change, rows }, link) = (plan(Strings::Views)?, &context.link);
    let Some(rows) = rows else {
        return Ok(change.map_or(Ok(false), |change| link.call(Call::Begin(change))).map(drop)?);
    };
    let start = |values: &[ScalarValue]| {
        start(context, &state, &bind(rows.clone(), values)?, || {
            let Planned { state, rows, .. } = plan(Strings::Plain)?;
            Ok((state, bind(rows.expect("the same text had rows"), values)?))
        })
    };
    let Some(mut change) = change else {
        let [values] = &sets[..] else {
            return Err(Failure::invalid("a query takes one row of parameters"));
        };
        let (schema, batches) = start(values)?;
        let schema = types::result_schema(&schema);

        let batches = batches.map(|batch| Ok(types::cast_batch(&batch?, &schema)?));
        return send(schema.clone(), Box::new(batches));
    };
    let columns = match &mut change {
        Change::CreateTable { columns, .. } => {
            *columns = columns::for_schema(
                dialect::analyse(&state, &bind(rows.clone(), &sets[0])?)?.schema().inner(),
            )?;
            columns.clone()
        }
        Change::Insert(name) => writing::columns_of(link, name)?
            .ok_or_else(|| Failure::Invalid(format!("{name} cannot be written to")))?,
        // They would all read one snapshot, and so miss each other's changes.
        Change::Delete { is_update: true, .. } if sets.len() > 1 => {
            return Err(Failure::invalid(
                "an UPDATE takes one row of parameters; run it once for each, or join a table with FROM",
            ));
        }
        Change::Delete { is_update, .. } => {
            deletions::columns(tables.target.get().expect("it was planned"), *is_update)?
        }
        _ => Vec::new(),
    };
    let batches = sets.iter().flat_map(|values| match start(values) {
        Ok((_, batches)) => batches,
        Err(failure) => Box::new(std::iter::once(Err(failure))),
    });
    writing::write(link, change, (&columns, &tables.zone), batches)
}

/// Runs a plan as far as its first rows. Until then, it can make way for one that needs less memory.
fn start<'a>(
    context: &'a Context,
    state: &SessionState,
    plan: &LogicalPlan,
    plan_again: impl FnOnce() -> Result<(SessionState, LogicalPlan), Failure>,
) -> Result<(SchemaRef, Batches<'a>), Failure> {
    if let Some(row) = constants::only_row(state, plan) {
        return Ok((row.schema(), Box::new(std::iter::once(Ok(row)))));
    }
    context.memory.set_can_start_again(true);
    let fastest = context.runtime.block_on(first_rows(state, state.create_physical_plan(plan)));
    let is_exhausted = |error: &DataFusionError| {
        matches!(error.find_root(), DataFusionError::ResourcesExhausted(_))
    };
    let starts_again = fastest.as_ref().is_err_and(is_exhausted);
    if starts_again {
        // Its other threads must be refused too, or they would go on growing.
        context.await_tasks();
    }
    context.memory.set_can_start_again(false);
    let (first, mut stream) = if starts_again {
        let (state, plan) = plan_again()?;
        context.runtime.block_on(first_rows(&state, frugal::plan(&state, &plan)))?
    } else {
        fastest?
    };
    let schema = stream.schema();
    let rest = first
        .is_some()
        .then(|| std::iter::from_fn(move || context.runtime.block_on(stream.next())));
    Ok((
        schema,
        Box::new(
            first.map(Ok).into_iter().chain(rest.into_iter().flatten()).map(|batch| Ok(batch?)),
        ),
    ))
}

async fn first_rows(
    state: &SessionState,
    plan: impl Future<Output = Result<Arc<dyn ExecutionPlan>>>,
) -> Result<(Option<RecordBatch>, SendableRecordBatchStream)> {
    let (plan, context) =
        compact::for_sorts(plan.await?, state, Handle::current().metrics().num_workers())?;
    let mut stream = execute_stream(plan, context.into())?;
    loop {
        match stream.try_next().await? {
            Some(batch) if batch.num_rows() == 0 => {}
            first => return Ok((first, stream)),
        }
    }
}
