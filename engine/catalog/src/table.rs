//! A table's definition. A topic is a table whose columns are fixed.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, OnceLock};

use arrow::datatypes::{FieldRef, Schema, SchemaRef};
use serde::{Deserialize, Serialize};
use stoa_format::{
    BROKER_TIME, Column, ColumnType, Declared, FieldId, PartitionId, ShardId, TableId,
    TablePartition, ViewId, field, position_in, topic, topic_schema, versions, with_former_columns,
    with_nested_ids, without_former_columns,
};

use crate::columns::{check_columns, check_identifier, count_leaves};
use crate::error::CatalogError;
use crate::expansion::{Expansion, Rebuild, provenance};
use crate::filling::{Filling, Keys};
use crate::mirror::MirroredTopic;
use crate::names::TableName;
use crate::settings::TopicSettings;

/// An ordinary table's names for the columns that every table stores.
const HIDDEN: [(FieldId, &str, ColumnType); 3] = [
    (field::TIME, "_stoa_time", BROKER_TIME),
    (field::PARTITION, "_stoa_partition", ColumnType::Int32),
    (field::OFFSET, "_stoa_row", ColumnType::Int64),
];

/// In all the types that a table's columns have had before, counting the fields of structs.
const MAX_FORMER_FIELDS: usize = 20_000;

pub(crate) fn check_not_hidden(name: &str) -> Result<(), CatalogError> {
    let of_versions = versions::fields(true).iter().any(|field| field.name() == name);
    match of_versions || HIDDEN.iter().any(|(_, hidden, _)| *hidden == name) {
        true => Err(CatalogError::invalid_name(name, "Stoa keeps it for itself")),
        false => Ok(()),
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
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) rebuild: Option<Rebuild>,
    /// For the draft that a rebuild fills, the topic's name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) rebuilds: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) mirrored: Option<Arc<MirroredTopic>>,
    /// For an expansion's target.
    #[serde(default, skip_serializing_if = "Filling::is_plain")]
    pub(crate) filling: Filling,
    /// The tables that this topic was expanded into before, which have rows of its events.
    pub(crate) former_targets: BTreeSet<TableId>,
    /// Every topic that has been expanded into this table. Reading it takes the right to read them.
    pub(crate) expanded_from: BTreeSet<String>,
    pub(crate) made_by_expansion: bool,
    /// The shard of each partition.
    pub(crate) placement: Arc<[ShardId]>,
    /// Empty for a topic.
    columns: Vec<Column>,
    next_field: FieldId,
    /// For each nested column, the ID of the first field inside it. Format 1 gave those none.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    nested: BTreeMap<FieldId, FieldId>,
    /// For each column that has been widened, what it was before.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    former: BTreeMap<FieldId, Vec<Column>>,
    /// For a draft, when it was last known that somebody is filling it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) draft_renewed_ms: Option<i64>,
    #[serde(skip)]
    schema: OnceLock<SchemaRef>,
}

impl Table {
    pub(crate) fn new(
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
            rebuild: None,
            rebuilds: None,
            mirrored: None,
            filling: Filling::default(),
            former_targets: BTreeSet::new(),
            expanded_from: BTreeSet::new(),
            made_by_expansion: false,
            placement,
            columns,
            next_field,
            nested: BTreeMap::new(),
            former: BTreeMap::new(),
            draft_renewed_ms: None,
            schema,
        }
    }

    pub fn is_topic(&self) -> bool {
        self.name.is_topic()
    }

    #[doc(hidden)]
    pub fn mirrored(&self) -> Option<&MirroredTopic> {
        self.mirrored.as_deref()
    }

    /// Whether it is a topic that only its mirror may write to.
    pub fn is_mirrored(&self) -> bool {
        self.mirrored.is_some()
    }

    /// Whether it is that, and has not been stopped.
    pub fn takes_copies(&self) -> bool {
        self.mirrored().is_some_and(|own| own.stopped.is_none())
    }

    /// Whether it is still being filled, and has no name yet.
    pub fn is_draft(&self) -> bool {
        self.draft_renewed_ms.is_some()
    }

    /// For a topic whose expansion is being rebuilt.
    pub fn rebuild(&self) -> Option<&Rebuild> {
        self.rebuild.as_ref()
    }

    /// For a topic: its expansion, and then that of its rebuild.
    pub fn expansions(&self) -> impl Iterator<Item = &Expansion> {
        self.expansion.iter().chain(self.rebuild.iter().map(|rebuild| &rebuild.rule))
    }

    /// For an expansion's target, how it is filled.
    pub fn filling(&self) -> &Filling {
        &self.filling
    }

    /// Whether it has one row for each key.
    pub fn is_keyed(&self) -> bool {
        self.filling.options.keying.is_some()
    }

    /// The last of a keyed table's stored columns.
    pub fn version_fields(&self) -> &'static [FieldRef] {
        if self.is_keyed() { versions::fields(self.filling.options.is_debezium()) } else { &[] }
    }

    /// The column with the keys of a topic or of a keyed table.
    pub fn key_field(&self) -> Option<&FieldRef> {
        let position =
            self.is_topic().then_some(topic::KEY).or(versions::key_position(self.schema()));
        position.map(|position| &self.schema().fields()[position])
    }

    /// The columns by which a `DELETE` or an `UPDATE` names a row: its partition and its offset, and then those of
    /// its event, if a rebuild could bring it back from that.
    pub fn deletion_fields(&self) -> Vec<FieldRef> {
        let of_event =
            [(provenance::PARTITION, ColumnType::Int32), (provenance::OFFSET, ColumnType::Int64)];
        let of_event = of_event.into_iter().map(|(name, kind)| {
            let found = self
                .schema()
                .fields()
                .find(name)
                .filter(|(_, own)| *own.data_type() == kind.data_type());
            found
                .filter(|_| !self.expanded_from.is_empty() && !self.is_keyed())
                .map(|(_, own)| own.clone())
        });
        let of_event: Vec<_> = of_event.collect::<Option<_>>().unwrap_or_default();
        [&self.project(&[field::PARTITION, field::OFFSET]).fields()[..], &of_event].concat()
    }

    /// The highest ID among its columns.
    pub fn newest_column(&self) -> FieldId {
        self.columns.iter().map(|column| column.id).max().unwrap_or(field::FIRST_DECLARED)
    }

    /// Whether a column has been widened since the table's newest was that. Whoever reads by such an
    /// earlier definition would take the column's new values for nulls.
    pub fn has_widened_since(&self, newest: FieldId) -> bool {
        self.former
            .iter()
            .any(|(id, former)| *id > newest && former.iter().any(|old| old.id <= newest))
    }

    pub fn partition_count(&self) -> usize {
        self.placement.len()
    }

    /// Every partition, with the shard that holds it.
    pub fn partitions(&self) -> impl Iterator<Item = (PartitionId, ShardId)> {
        (0..).map(PartitionId).zip(self.placement.iter().copied())
    }

    pub fn partitions_on(&self, shard: ShardId) -> impl Iterator<Item = PartitionId> {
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

    /// The stored columns. The first [`Table::visible_columns`] of them are the ones SQL shows.
    pub fn schema(&self) -> &SchemaRef {
        if self.is_topic() {
            return topic_schema();
        }
        self.schema.get_or_init(|| {
            let hidden =
                HIDDEN.map(|(id, name, kind)| Column { id, name: name.into(), kind }.field(false));
            let declared = self.columns.iter().map(|column| match self.former.get(&column.id) {
                Some(former) => with_former_columns(column.field(true), former),
                None => column.field(true),
            });
            let of_versions = self.version_fields().iter().map(|field| (**field).clone());
            Arc::new(Schema::new(Vec::from_iter(declared.chain(hidden).chain(of_versions))))
        })
    }

    /// [`Table::schema`] with an ID on every nested field too, as sealed files have it.
    pub fn numbered_schema(&self) -> Schema {
        let (nested, _) = self.nested_ids();
        let fields = self.schema().fields().iter().map(|field| {
            let first = FieldId::of(field).and_then(|id| nested.get(&id));
            with_nested_ids(
                &without_former_columns(field),
                &mut first.copied().unwrap_or(field::FIRST_IN_HEADERS),
            )
        });
        Schema::new(fields.collect::<Vec<_>>())
    }

    /// Those that are stored, with new ones for the columns that have none, and the next free ID.
    fn nested_ids(&self) -> (BTreeMap<FieldId, FieldId>, FieldId) {
        let (mut nested, mut next) = (self.nested.clone(), self.next_field);
        for column in self.columns.iter().filter(|column| column.kind.data_type().is_nested()) {
            nested.entry(column.id).or_insert_with(|| {
                let first = next;
                with_nested_ids(&column.field(true), &mut next);
                first
            });
        }
        (nested, next)
    }

    pub fn visible_columns(&self) -> usize {
        if self.is_topic() { topic_schema().fields().len() } else { self.columns.len() }
    }

    /// A schema of some of the columns in [`field`].
    pub fn project(&self, ids: &[FieldId]) -> SchemaRef {
        let fields =
            ids.iter().map(|id| self.schema().fields()[position_in(self.schema(), *id)].clone());
        Arc::new(Schema::new(fields.collect::<Vec<_>>()))
    }

    pub(crate) fn insert_columns(
        &mut self,
        at: usize,
        added: &[Declared],
    ) -> Result<(), CatalogError> {
        added.iter().try_for_each(|column| check_not_hidden(&column.name))?;
        let present =
            self.columns.iter().map(|column| Declared::new(&column.name, column.kind.clone()));
        check_columns(&present.chain(added.iter().cloned()).collect::<Vec<_>>())?;
        // Files may already have the IDs that a table of format 1 gets here.
        (self.nested, self.next_field) = self.nested_ids();
        let columns = added.iter().cloned().zip(self.next_field.0..);
        self.columns.splice(
            at..at,
            columns.map(|(Declared { name, kind }, id)| Column { id: FieldId(id), name, kind }),
        );
        self.next_field.0 += added.len() as u32;
        (self.nested, self.next_field) = self.nested_ids();
        self.schema = OnceLock::new();
        Ok(())
    }

    pub(crate) fn rename_column(&mut self, id: FieldId, name: &str) -> Result<(), CatalogError> {
        check_not_hidden(name)?;
        check_identifier(name)?;
        if self.columns.iter().any(|column| column.name == name) {
            return Err(CatalogError::Exists(format!("column {name:?}")));
        }
        self.columns
            .iter_mut()
            .filter(|column| column.id == id)
            .for_each(|column| column.name = name.into());
        self.schema = OnceLock::new();
        Ok(())
    }

    /// Gives a column a type to which its values can widen. Returns its new ID.
    pub(crate) fn widen_column(
        &mut self,
        id: FieldId,
        kind: ColumnType,
    ) -> Result<FieldId, CatalogError> {
        let at =
            self.columns.iter().position(|column| column.id == id).expect("the caller found it");
        if self.former.values().flatten().map(|old| count_leaves(&old.kind)).sum::<usize>()
            >= MAX_FORMER_FIELDS
        {
            return Err(CatalogError::Limit {
                what: "fields in a table's former types",
                limit: MAX_FORMER_FIELDS,
            });
        }
        let mut all = Vec::from_iter(
            self.columns.iter().map(|own| Declared::new(&own.name, own.kind.clone())),
        );
        all[at].kind = kind;
        check_columns(&all)?;
        let (old, rule) = (self.columns[at].clone(), self.filling.rules.get(&id).copied());
        let mut former = self.former.remove(&id).unwrap_or_default();
        former.push(old);
        self.remove_column(id);
        self.insert_columns(at, &all[at..=at])?;
        let new = self.columns[at].id;
        self.former.insert(new, former);
        self.filling.rules.extend(rule.map(|rule| (new, rule)));
        Ok(new)
    }

    /// Makes a new table a keyed one. All the versions of a key are then in one partition, through resharding too.
    pub(crate) fn share_partitions_of(&mut self, topic: &Table, keys: Keys) {
        (self.placement, self.filling.keys) = (topic.placement.clone(), Some(keys));
        self.schema = OnceLock::new();
    }

    /// For a table that has never had a row.
    pub(crate) fn forget_former_columns(&mut self) {
        self.former.clear();
        self.schema = OnceLock::new();
    }

    pub(crate) fn remove_column(&mut self, id: FieldId) {
        self.former.remove(&id);
        self.filling.rules.remove(&id);
        (self.nested, self.next_field) = self.nested_ids();
        self.nested.remove(&id);
        self.columns.retain(|column| column.id != id);
        self.schema = OnceLock::new();
    }
}
