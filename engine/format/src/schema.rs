//! The columns that Stoa itself gives a table: all of a topic's, and three of any other.

use std::sync::{Arc, LazyLock};

use arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};
use parquet::arrow::PARQUET_FIELD_ID_META_KEY;

use crate::column::{Column, ColumnType, Declared, Precision};
use crate::ids::FieldId;

/// The columns with fixed IDs. Every table stores the partition, the offset and the time, whether or not SQL shows them.
/// The others are a topic's.
pub mod field {
    use crate::ids::FieldId;

    pub const PARTITION: FieldId = FieldId(1);
    pub const OFFSET: FieldId = FieldId(2);
    /// When the broker received the row.
    pub const TIME: FieldId = FieldId(3);
    pub const KEY: FieldId = FieldId(4);
    pub(crate) const VALUE: FieldId = FieldId(5);
    pub(crate) const PRODUCER_TIME: FieldId = FieldId(6);
    pub(crate) const HEADERS: FieldId = FieldId(7);
    /// Of an event that a mirror has copied.
    pub(crate) const EXTERNAL_OFFSET: FieldId = FieldId(8);
    /// Of the fields inside a topic's `headers`.
    pub const FIRST_IN_HEADERS: FieldId = FieldId(11);
    pub const FIRST_DECLARED: FieldId = FieldId(100);
}

/// The positions of a topic's columns.
pub mod topic {
    pub const KEY: usize = 0;
    pub const VALUE: usize = 1;
    pub const TIME: usize = 2;
    pub(crate) const PRODUCER_TIME: usize = 3;
    pub(crate) const HEADERS: usize = 4;
    pub const PARTITION: usize = 8;
    pub const OFFSET: usize = 9;
}

pub const BROKER_TIME: ColumnType = ColumnType::Timestamp(Precision::Milliseconds);

static TOPIC_SCHEMA: LazyLock<SchemaRef> = LazyLock::new(|| {
    let header =
        vec![Declared::new("key", ColumnType::String), Declared::new("value", ColumnType::Binary)];
    let columns = [
        (field::KEY, "key", ColumnType::Binary, true),
        (field::VALUE, "value", ColumnType::Binary, true),
        (field::TIME, "timestamp_broker", BROKER_TIME, false),
        (field::PRODUCER_TIME, "timestamp_producer", BROKER_TIME, true),
        (field::HEADERS, "headers", ColumnType::List(Box::new(ColumnType::Struct(header))), false),
        (field::EXTERNAL_OFFSET, "external_offset", ColumnType::Int64, true),
        (FieldId(9), "compaction_process_seq_num", ColumnType::Int64, true),
        (FieldId(10), "extra_metadata", ColumnType::Binary, true),
        (field::PARTITION, "_partition", ColumnType::Int32, false),
        (field::OFFSET, "_offset", ColumnType::Int64, false),
    ];
    let fields = columns
        .map(|(id, name, kind, nullable)| Column { id, name: name.into(), kind }.field(nullable));
    Arc::new(Schema::new(fields.to_vec()))
});

/// The columns of every topic.
pub fn topic_schema() -> &'static SchemaRef {
    &TOPIC_SCHEMA
}

/// Where one of the columns in [`field`] stands in a table's schema.
pub fn position_in(schema: &Schema, id: FieldId) -> usize {
    let position = schema.fields().iter().position(|field| FieldId::of(field) == Some(id));
    position.expect("every table has this column")
}

/// `field` with an ID on each field inside it, counting up from `next`. A map's entries get none,
/// because Parquet's readers do not take them for a field.
pub fn with_nested_ids(field: &Field, next: &mut FieldId) -> Field {
    let mut number = |inner: &FieldRef| {
        let id = (PARQUET_FIELD_ID_META_KEY.to_owned(), next.to_string());
        next.0 += 1;
        Arc::new(with_nested_ids(inner, next).with_metadata(std::collections::HashMap::from([id])))
    };
    let data_type = match field.data_type() {
        DataType::List(item) => DataType::List(number(item)),
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(number).collect()),
        DataType::Map(entries, sorted) => {
            DataType::Map(Arc::new(with_nested_ids(entries, next)), *sorted)
        }
        plain => plain.clone(),
    };
    field.clone().with_data_type(data_type)
}
