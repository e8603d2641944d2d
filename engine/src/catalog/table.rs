//! A table's definition. A topic is a table whose columns are fixed.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::{Arc, LazyLock, OnceLock};

use arrow::datatypes::{Schema, SchemaRef};
use serde::{Deserialize, Serialize};

use super::column::write_identifier;
use super::{
    CatalogError, Column, ColumnType, Declared, Expansion, Precision, TOPICS_SCHEMA, TopicSettings,
};
use crate::ids::{FieldId, PartitionId, ShardId, TableId, TablePartition, ViewId};

/// The columns that every table stores, whether or not SQL shows them.
pub mod field {
    use crate::ids::FieldId;

    pub const PARTITION: FieldId = FieldId(1);
    pub const OFFSET: FieldId = FieldId(2);
    /// When the broker received the row.
    pub const TIME: FieldId = FieldId(3);
    pub(crate) const KEY: FieldId = FieldId(4);
    pub(crate) const VALUE: FieldId = FieldId(5);
    pub(crate) const PRODUCER_TIME: FieldId = FieldId(6);
    pub(crate) const HEADERS: FieldId = FieldId(7);
    pub(super) const FIRST_DECLARED: FieldId = FieldId(100);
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

pub(super) const BROKER_TIME: ColumnType = ColumnType::Timestamp(Precision::Milliseconds);
/// An ordinary table's names for the columns that every table stores.
const HIDDEN: [(FieldId, &str, ColumnType); 3] = [
    (field::TIME, "_stoa_time", BROKER_TIME),
    (field::PARTITION, "_stoa_partition", ColumnType::Int32),
    (field::OFFSET, "_stoa_row", ColumnType::Int64),
];

static TOPIC_SCHEMA: LazyLock<SchemaRef> = LazyLock::new(|| {
    let header =
        vec![Declared::new("key", ColumnType::String), Declared::new("value", ColumnType::Binary)];
    let columns = [
        (field::KEY, "key", ColumnType::Binary, true),
        (field::VALUE, "value", ColumnType::Binary, true),
        (field::TIME, "timestamp_broker", BROKER_TIME, false),
        (field::PRODUCER_TIME, "timestamp_producer", BROKER_TIME, true),
        (field::HEADERS, "headers", ColumnType::List(Box::new(ColumnType::Struct(header))), false),
        (FieldId(8), "external_offset", ColumnType::Int64, true),
        (FieldId(9), "compaction_process_seq_num", ColumnType::Int64, true),
        (FieldId(10), "extra_metadata", ColumnType::Binary, true),
        (field::PARTITION, "_partition", ColumnType::Int32, false),
        (field::OFFSET, "_offset", ColumnType::Int64, false),
    ];
    let fields = columns
        .map(|(id, name, kind, nullable)| Column { id, name: name.into(), kind }.field(nullable));
    Arc::new(Schema::new(fields.to_vec()))
});

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TableName {
    pub schema: String,
    pub table: String,
}

impl TableName {
    pub fn new(schema: &str, table: &str) -> TableName {
        TableName { schema: schema.to_owned(), table: table.to_owned() }
    }

    pub fn topic(name: &str) -> TableName {
        TableName::new(TOPICS_SCHEMA, name)
    }

    pub fn is_topic(&self) -> bool {
        self.schema == TOPICS_SCHEMA
    }
}

/// The SQL spelling.
impl fmt::Display for TableName {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_identifier(formatter, &self.schema)?;
        formatter.write_str(".")?;
        write_identifier(formatter, &self.table)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Table {
    pub id: TableId,
    pub view: ViewId,
    pub name: TableName,
    pub settings: TopicSettings,
    /// The rule that parses this topic's values into another table.
    pub expansion: Option<Expansion>,
    /// The tables that this topic was expanded into before, which have rows of its events.
    pub(crate) former_targets: BTreeSet<TableId>,
    /// Every topic that has been expanded into this table. Reading it takes the right to read them.
    pub(crate) expanded_from: BTreeSet<String>,
    pub(crate) made_by_expansion: bool,
    /// The shard of each partition.
    pub(super) placement: Arc<[ShardId]>,
    /// Empty for a topic.
    columns: Vec<Column>,
    next_field: FieldId,
    #[serde(skip)]
    schema: OnceLock<SchemaRef>,
}

impl Table {
    pub(super) fn new(
        id: TableId,
        view: ViewId,
        name: TableName,
        placement: Arc<[ShardId]>,
        settings: TopicSettings,
    ) -> Table {
        let (columns, next_field, schema) = (Vec::new(), field::FIRST_DECLARED, OnceLock::new());
        Table {
            id,
            view,
            name,
            settings,
            expansion: None,
            former_targets: BTreeSet::new(),
            expanded_from: BTreeSet::new(),
            made_by_expansion: false,
            placement,
            columns,
            next_field,
            schema,
        }
    }

    pub fn is_topic(&self) -> bool {
        self.name.is_topic()
    }

    pub fn partition_count(&self) -> usize {
        self.placement.len()
    }

    /// Every partition, with the shard that holds it.
    pub fn partitions(&self) -> impl Iterator<Item = (PartitionId, ShardId)> {
        (0..).map(PartitionId).zip(self.placement.iter().copied())
    }

    pub(crate) fn partitions_on(&self, shard: ShardId) -> impl Iterator<Item = PartitionId> {
        self.partitions().filter(move |(_, owner)| *owner == shard).map(|(partition, _)| partition)
    }

    pub fn shard_of(&self, partition: PartitionId) -> Option<ShardId> {
        self.placement.get(usize::try_from(partition.0).ok()?).copied()
    }

    pub fn at(&self, partition: PartitionId) -> TablePartition {
        TablePartition { table: self.id, partition }
    }

    /// An ordinary table's columns, as SQL shows them.
    pub fn columns(&self) -> &[Column] {
        &self.columns
    }

    pub(crate) fn topic_schema() -> &'static SchemaRef {
        &TOPIC_SCHEMA
    }

    /// The stored columns. The first [`Table::visible_columns`] of them are the ones SQL shows.
    pub fn schema(&self) -> &SchemaRef {
        if self.is_topic() {
            return &TOPIC_SCHEMA;
        }
        self.schema.get_or_init(|| {
            let hidden =
                HIDDEN.map(|(id, name, kind)| Column { id, name: name.into(), kind }.field(false));
            let declared = self.columns.iter().map(|column| column.field(true));
            Arc::new(Schema::new(declared.chain(hidden).collect::<Vec<_>>()))
        })
    }

    pub fn visible_columns(&self) -> usize {
        if self.is_topic() { TOPIC_SCHEMA.fields().len() } else { self.columns.len() }
    }

    /// Where one of the columns in [`field`] stands in the schema.
    pub(crate) fn position_of(&self, id: FieldId) -> usize {
        let position =
            self.schema().fields().iter().position(|field| FieldId::of(field) == Some(id));
        position.expect("every table has this column")
    }

    /// A schema of some of the columns in [`field`].
    pub(crate) fn project(&self, ids: &[FieldId]) -> SchemaRef {
        let fields = ids.iter().map(|id| self.schema().fields()[self.position_of(*id)].clone());
        Arc::new(Schema::new(fields.collect::<Vec<_>>()))
    }

    pub(super) fn insert_columns(
        &mut self,
        at: usize,
        added: &[Declared],
    ) -> Result<(), CatalogError> {
        if let Some(taken) =
            added.iter().find(|new| HIDDEN.iter().any(|(_, name, _)| *name == new.name))
        {
            return Err(CatalogError::invalid_name(&taken.name, "Stoa keeps it for itself"));
        }
        let present =
            self.columns.iter().map(|column| Declared::new(&column.name, column.kind.clone()));
        Declared::check_all(&present.chain(added.iter().cloned()).collect::<Vec<_>>())?;
        let columns = added.iter().cloned().zip(self.next_field.0..);
        self.columns.splice(
            at..at,
            columns.map(|(Declared { name, kind }, id)| Column { id: FieldId(id), name, kind }),
        );
        self.next_field.0 += added.len() as u32;
        self.schema = OnceLock::new();
        Ok(())
    }

    pub(super) fn remove_column(&mut self, id: FieldId) {
        self.columns.retain(|column| column.id != id);
        self.schema = OnceLock::new();
    }
}
