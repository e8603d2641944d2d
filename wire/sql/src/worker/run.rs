//! Runs one statement to its end.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use bytes::Bytes;
use datafusion::common::{DataFusionError, Result, ScalarValue};
use datafusion::execution::{SendableRecordBatchStream, SessionState};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::{ExecutionPlan, execute_stream};
use futures::{StreamExt, TryStreamExt};
use tokio::runtime::Handle;

use crate::change::Change;
use crate::messages::{Call, Failure, Outcome, Statement, ToServer, Work};
use crate::worker::context::Context;
use crate::worker::plan::{Planned, bind};
use crate::worker::types::Strings;
use crate::worker::{compact, deletions, frugal, types, writing};
use crate::{columns, dialect, encoding, load};

type Batches<'a> = Box<dyn Iterator<Item = Result<RecordBatch, Failure>> + 'a>;

/// It fails only if the server has gone.
pub(super) fn statement(context: &Context, statement: Statement) -> io::Result<()> {
    let outcome =
        catch_unwind(AssertUnwindSafe(|| work(context, &statement))).unwrap_or_else(|panic| {
            let message = panic
                .downcast_ref::<String>()
                .map(String::as_str)
                .or(panic.downcast_ref::<&str>().copied());
            Err(Failure::of_panic(message.unwrap_or_default()))
        });
    context.link.send(&outcome.map_or_else(ToServer::Failed, ToServer::Done), &Bytes::new())?;
    context.await_tasks();
    context.spill.forget_grants();
    context.link.send(&ToServer::Idle, &Bytes::new())
}

fn work(context: &Context, statement: &Statement) -> Result<Outcome, Failure> {
    match &statement.work {
        Work::Describe(text) => {
            let planned =
                context.runtime.block_on(Planned::new(context, statement, text, Strings::Views))?;
            let columns = planned.columns().as_deref().map(encoding::schema_bytes).transpose()?;
            return Ok(Outcome::Described {
                columns,
                parameters: encoding::schema_bytes(&*planned.parameters()?)?,
            });
        }
        Work::Run { text, has_parameters } => {
            let sets = if *has_parameters { parameters(context)? } else { vec![Vec::new()] };
            let plan = |strings| {
                context.runtime.block_on(Planned::to_run(context, statement, text, strings))
            };
            run(context, statement, &plan, sets)?
        }
        Work::Load(name, options) => {
            return load::file(&context.link, &context.spill, name, options).map(Outcome::Finished);
        }
        Work::Ingest { name, creates, existing } => {
            load::ingest(&context.link, name, *creates, *existing)?
        }
    }
    Ok(Outcome::Finished(Vec::new()))
}

/// At least one set.
fn parameters(context: &Context) -> Result<Vec<Vec<ScalarValue>>, Failure> {
    let mut sets = Vec::new();
    for batch in load::flight_batches(&context.link)?.1 {
        let batch = batch?;
        for row in 0..batch.num_rows() {
            sets.push(
                batch
                    .columns()
                    .iter()
                    .map(|column| ScalarValue::try_from_array(column, row))
                    .collect::<Result<_>>()?,
            );
        }
    }
    sets.extend(sets.is_empty().then(Vec::new));
    Ok(sets)
}

fn run(
    context: &Context,
    statement: &Statement,
    plan: &dyn Fn(Strings) -> Result<Planned, Failure>,
    sets: Vec<Vec<ScalarValue>>,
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
        link.send(&ToServer::Columns(encoding::schema_bytes(&schema)?), &Bytes::new())?;
        let batches = batches.map(|batch| Ok(types::cast_batch(&batch?, &schema)?));
        return encoding::encode(statement.format, &schema, batches, |chunk| link.send_rows(chunk));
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
