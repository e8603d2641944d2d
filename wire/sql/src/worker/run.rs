//! Runs one statement to its end.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use bytes::Bytes;
use datafusion::common::{DataFusionError, Result, ScalarValue};
use datafusion::execution::{SendableRecordBatchStream, SessionState};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::execute_stream;
use futures::{StreamExt, TryStreamExt};

use crate::change::Change;
use crate::messages::{Call, Failure, Outcome, Statement, ToServer, Work};
use crate::worker::context::Context;
use crate::worker::memory::HASH_JOIN;
use crate::worker::plan::{Planned, bind};
use crate::worker::{types, writing};
use crate::{columns, dialect, encoding, load};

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
    let plan = |text| context.runtime.block_on(Planned::new(context, statement, text));
    match &statement.work {
        Work::Describe(text) => {
            let planned = plan(text)?;
            let columns = planned.columns().as_deref().map(encoding::schema_bytes).transpose()?;
            return Ok(Outcome::Described {
                columns,
                parameters: encoding::schema_bytes(&*planned.parameters()?)?,
            });
        }
        Work::Run { text, has_parameters } => {
            let mut planned = plan(text)?;
            context.runtime.block_on(planned.pin())?;
            run(
                context,
                statement,
                planned,
                if *has_parameters { parameters(context)? } else { vec![Vec::new()] },
            )?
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
    planned: Planned,
    sets: Vec<Vec<ScalarValue>>,
) -> Result<(), Failure> {
    let (Planned { state, tables, change, rows }, link) = (planned, &context.link);
    let Some(rows) = rows else {
        return Ok(change.map_or(Ok(false), |change| link.call(Call::Begin(change))).map(drop)?);
    };
    let Some(mut change) = change else {
        let [values] = &sets[..] else {
            return Err(Failure::invalid("a query takes one row of parameters"));
        };
        let (schema, batches) = start(context, &state, &bind(rows, values)?)?;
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
        _ => Vec::new(),
    };
    let batches = sets.iter().flat_map(|values| -> Box<dyn Iterator<Item = _>> {
        match bind(rows.clone(), values).and_then(|plan| start(context, &state, &plan)) {
            Ok((_, batches)) => Box::new(batches),
            Err(failure) => Box::new(std::iter::once(Err(failure))),
        }
    });
    writing::write(link, change, (&columns, &tables.zone), batches)
}

/// Runs a plan as far as its first rows.
///
/// A hash join cannot spill. If one runs out of memory, the plan is made again with joins that sort.
fn start<'a>(
    context: &'a Context,
    state: &SessionState,
    plan: &LogicalPlan,
) -> Result<(SchemaRef, impl Iterator<Item = Result<RecordBatch, Failure>> + use<'a>), Failure> {
    let (first, mut stream) = match context.runtime.block_on(first_rows(state, plan)) {
        Err(error) if matches!(error.find_root(), DataFusionError::ResourcesExhausted(what) if what.contains(HASH_JOIN)) =>
        {
            context.await_tasks();
            let mut state = state.clone();
            let options = state.config_mut().options_mut();
            (options.optimizer.prefer_hash_join, options.optimizer.repartition_joins) =
                (false, true);
            // DataFusion plans such a join only for several threads.
            options.execution.target_partitions = options.execution.target_partitions.max(2);
            context.runtime.block_on(first_rows(&state, plan))?
        }
        outcome => outcome?,
    };
    let schema = stream.schema();
    let rest = first
        .is_some()
        .then(|| std::iter::from_fn(move || context.runtime.block_on(stream.next())));
    Ok((
        schema,
        first.map(Ok).into_iter().chain(rest.into_iter().flatten()).map(|batch| Ok(batch?)),
    ))
}

async fn first_rows(
    state: &SessionState,
    plan: &LogicalPlan,
) -> Result<(Option<RecordBatch>, SendableRecordBatchStream)> {
    let mut stream = execute_stream(state.create_physical_plan(plan).await?, state.task_ctx())?;
    loop {
        match stream.try_next().await? {
            Some(batch) if batch.num_rows() == 0 => {}
            first => return Ok((first, stream)),
        }
    }
}
