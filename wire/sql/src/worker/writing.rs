//! Sends the rows of a change to the server, in the types that their table stores.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Field, Schema, SchemaRef};
use stoa_engine::catalog::{Declared, Table, TableName};

use crate::change::Change;
use crate::encoding;
use crate::messages::{Call, Failure, Found};
use crate::worker::link::Link;
use crate::worker::types::{cast_batch, in_zone};

pub(crate) fn stored_schema(columns: &[Declared]) -> SchemaRef {
    let fields =
        columns.iter().map(|column| Field::new(&column.name, column.kind.data_type(), true));
    Arc::new(Schema::new(fields.collect::<Vec<_>>()))
}

/// The columns of an ordinary table. `None` if it is missing, or hidden from the statement's sender.
pub(crate) fn columns_of(link: &Link, name: &TableName) -> Result<Option<Vec<Declared>>, Failure> {
    let declared = |table: &Table| {
        table
            .columns()
            .iter()
            .map(|column| Declared::new(&column.name, column.kind.clone()))
            .collect()
    };
    match link.call(Call::Find(name.clone()))? {
        _ if name.is_topic() => Err(Failure::invalid(
            "SQL cannot write to a topic. Produce with a Kafka client or `stoa produce`",
        )),
        Some(Found::Table(table)) => Ok(Some(declared(&table))),
        Some(Found::SqlView(_)) => {
            Err(Failure::Invalid(format!("{name} is a SQL view, which cannot be written to")))
        }
        None => Ok(None),
    }
}

/// The batches have `columns`, in that order. A timestamp without a zone is taken to be in `zone`.
pub(crate) fn write(
    link: &Link,
    change: Change,
    (columns, zone): (&[Declared], &str),
    batches: impl Iterator<Item = Result<RecordBatch, Failure>>,
) -> Result<(), Failure> {
    if !link.call::<bool>(Call::Begin(change))? {
        return Ok(());
    }
    let stored = stored_schema(columns);
    let local = in_zone(&stored, zone);
    let batches = batches.map(|batch| Ok(cast_batch(&cast_batch(&batch?, &local)?, &stored)?));
    encoding::encode(None, &stored, batches, |chunk| link.send_rows(chunk))
}
