//! Takes one statement to its end, whatever kind of work it is.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};

use bytes::Bytes;
use datafusion::common::{Result, ScalarValue};

use crate::dialect::Source;
use crate::messages::{Failure, Outcome, Statement, ToServer, Work};
use crate::worker::context::Context;
use crate::worker::execute::run;
use crate::worker::plan::Planned;
use crate::worker::postgres;
use crate::worker::types::Strings;
use crate::{encoding, load};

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
            let planned = context.runtime.block_on(Planned::new(
                context,
                statement,
                Source::plain(text),
                Strings::Views,
            ))?;
            let columns = planned.columns().as_deref().map(encoding::schema_bytes).transpose()?;
            return Ok(Outcome::Described {
                columns,
                parameters: encoding::schema_bytes(&*planned.parameters()?)?,
            });
        }
        Work::Run { text, has_parameters } => {
            let sets = if *has_parameters { parameters(context)? } else { vec![Vec::new()] };
            let plan = |strings| {
                context.runtime.block_on(Planned::to_run(
                    context,
                    statement,
                    Source::plain(text),
                    strings,
                ))
            };
            let link = &context.link;
            run(context, &plan, sets, |schema, batches| {
                link.send(&ToServer::Columns(encoding::schema_bytes(&schema)?), &Bytes::new())?;
                encoding::encode(statement.format, &schema, batches, |chunk| link.send_rows(chunk))
            })?
        }
        Work::Postgres(request) => {
            return postgres::answer(context, statement, request).map(Outcome::Postgres);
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
