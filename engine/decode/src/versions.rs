//! The columns that a keyed table's rows have besides an expansion's: the key, and what orders its versions.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, BinaryBuilder, Int8Builder, Int32Builder, Int64Builder, ListBuilder, RecordBatch,
    StringBuilder,
};
use arrow::datatypes::{FieldRef, Schema};
use siphasher::sip128::SipHasher13;
use stoa_catalog::Table;
use stoa_format::PartitionId;
use stoa_format::versions::RowKind;

/// What these columns take in a row, besides its key.
pub(crate) const VERSION_BYTES: usize = 16;

/// What an event does to its key.
#[derive(Clone, Debug)]
pub(crate) struct Version {
    pub(crate) kind: RowKind,
    pub(crate) log_position: Option<i64>,
    pub(crate) committed_us: Option<i64>,
    pub(crate) left_out: Vec<String>,
}

impl Version {
    pub(crate) fn of(kind: RowKind) -> Version {
        Version { kind, log_position: None, committed_us: None, left_out: Vec::new() }
    }
}

#[derive(Debug)]
pub(crate) struct VersionColumns {
    /// In the order of the builders.
    fields: Vec<FieldRef>,
    salt: (u64, u64),
    keys: BinaryBuilder,
    hashes: (Int64Builder, Int32Builder),
    kinds: Int8Builder,
    of_debezium: Option<([Int64Builder; 2], ListBuilder<StringBuilder>)>,
}

impl VersionColumns {
    /// `None` unless the table is keyed.
    pub(crate) fn new(target: &Table) -> Option<VersionColumns> {
        let salt = u128::from_le_bytes(target.filling().keys.as_ref()?.salt);
        let fields = [target.key_field()?].into_iter().chain(target.version_fields());
        Some(VersionColumns {
            fields: fields.cloned().collect(),
            salt: (salt as u64, (salt >> 64) as u64),
            keys: BinaryBuilder::with_capacity(0, 0),
            hashes: (Int64Builder::with_capacity(0), Int32Builder::with_capacity(0)),
            kinds: Int8Builder::with_capacity(0),
            of_debezium: target.filling().options.is_debezium().then(Default::default),
        })
    }

    /// Adds a row. Without a `version`, it replaces nothing.
    #[inline]
    pub(crate) fn push(
        &mut self,
        partition: PartitionId,
        key: Option<&[u8]>,
        version: Option<&Version>,
    ) {
        // Stored rows depend on this hash, so it must not change.
        let hasher = SipHasher13::new_with_keys(self.salt.0 ^ partition.0 as u64, self.salt.1);
        let hash = version.and(key).map(|key| hasher.hash(key));
        self.keys.append_option(key);
        self.hashes.0.append_option(hash.map(|hash| hash.h1 as i64));
        self.hashes.1.append_option(hash.map(|hash| hash.h2 as i32));
        self.kinds.append_option(version.and_then(|version| version.kind.stored()));
        if let Some(([positions, times], left_out)) = &mut self.of_debezium {
            positions.append_option(version.and_then(|version| version.log_position));
            times.append_option(version.and_then(|version| version.committed_us));
            let names = version.map(|version| &version.left_out).filter(|names| !names.is_empty());
            left_out.append_option(names.map(|names| names.iter().map(Some)));
        }
    }

    /// Takes the rows so far, and puts them beside their other columns.
    pub(crate) fn finish(&mut self, rows: RecordBatch) -> RecordBatch {
        let mut own: Vec<ArrayRef> = vec![
            Arc::new(self.keys.finish()),
            Arc::new(self.hashes.0.finish()),
            Arc::new(self.hashes.1.finish()),
            Arc::new(self.kinds.finish()),
        ];
        if let Some((numbers, left_out)) = &mut self.of_debezium {
            own.extend(numbers.iter_mut().map(|numbers| Arc::new(numbers.finish()) as ArrayRef));
            own.push(Arc::new(left_out.finish()));
        }
        let fields = [&rows.schema_ref().fields()[..], &self.fields[..own.len()]].concat();
        RecordBatch::try_new(Arc::new(Schema::new(fields)), [rows.columns(), &own].concat())
            .expect("every column got every row")
    }
}
