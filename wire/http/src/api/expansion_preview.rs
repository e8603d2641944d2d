//! The rows that a topic's recent events would give, for an expansion that does not exist yet.

use std::ops::ControlFlow;

use arrow::array::RecordBatch;
use serde::Serialize;
use stoa_engine::access::Operation;
use stoa_engine::catalog::Catalog;
use stoa_engine::expansion::{Expander, Incoming};
use stoa_sql::cells::{self, Column, Row};
use utoipa::ToSchema;

use super::error::ApiError;
use super::request::Scope;

const MAX_ROWS: usize = 20;
/// Larger events are left out.
const MAX_EVENT_BYTES: usize = 256 << 10;

/// As the format `cells` has a query's result.
#[derive(Serialize, ToSchema)]
pub(super) struct Preview {
    #[schema(value_type = Vec<Object>)]
    columns: Vec<Column>,
    #[schema(value_type = Vec<Vec<Option<String>>>)]
    rows: Vec<Row>,
}

/// `rehearsed` is a catalog in which the topic has the expansion.
pub(super) async fn preview(scope: &Scope, rehearsed: Catalog) -> Result<Preview, ApiError> {
    let (engine, topic) = (scope.engine(), scope.table(Operation::Read)?);
    let partitions = engine.status(&topic).await?.partitions.into_iter();
    let filled = Vec::from_iter(
        partitions.filter(|(_, own)| own.start < own.last_stable).take(MAX_ROWS / 2),
    );
    // At least two, because the last offset may be a marker.
    let each = MAX_ROWS / filled.len().max(1);
    let from = filled
        .iter()
        .map(|(at, own)| (*at, own.start.max(own.last_stable + -(each as i64))))
        .collect();
    let readers = engine
        .readers_as(&scope.principal, &topic, from, true, MAX_ROWS * MAX_EVENT_BYTES)
        .await??;
    let (view, name) = (scope.view().id, scope.name.clone());
    let expand = move |_permit| {
        let (rule, target) = rehearsed.expansion(view, &name)?;
        let mut expander =
            Expander::new(&rehearsed, rehearsed.view(view)?.topic(&name)?, (rule, target));
        let mut blocks = Vec::new();
        for reader in readers {
            reader.read(|events, row| {
                if events.size_bytes(row) as usize <= MAX_EVENT_BYTES {
                    expander.push(&Incoming::stored(events, row));
                    // One event may be exploded into many rows.
                    blocks.extend(expander.finish().into_iter().take(1));
                }
                if blocks.iter().map(RecordBatch::num_rows).sum::<usize>() >= MAX_ROWS {
                    return ControlFlow::Break(());
                }
                ControlFlow::Continue(())
            })?;
        }
        let declared = target.expanded_columns(rule).into_iter().map(|column| column.declared.name);
        lay_out(declared.collect(), &blocks)
    };
    engine.offload_with_memory(4 * MAX_ROWS * MAX_EVENT_BYTES, expand).await
}

/// The columns in `names` come first, and then any others that a block has.
fn lay_out(mut names: Vec<String>, blocks: &[RecordBatch]) -> Result<Preview, ApiError> {
    for field in blocks.iter().flat_map(|block| block.schema_ref().fields()) {
        if !names.contains(field.name()) && !field.name().starts_with("_stoa") {
            names.push(field.name().clone());
        }
    }
    let mut rows = Vec::new();
    for block in blocks {
        let block = block.slice(0, block.num_rows().min(MAX_ROWS - rows.len()));
        let column = |name: &String| match block.schema_ref().fields().find(name) {
            Some((at, field)) => cells::texts(field, block.column(at)).map_err(ApiError::invalid),
            None => Ok(vec![None; block.num_rows()]),
        };
        let columns: Vec<Row> = names.iter().map(column).collect::<Result<_, _>>()?;
        rows.extend(
            (0..block.num_rows()).map(|row| columns.iter().map(|own| own[row].clone()).collect()),
        );
    }
    let columns = names.into_iter().map(|name| Column { name, kind: "other" }).collect();
    Ok(Preview { columns, rows })
}
