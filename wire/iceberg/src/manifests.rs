//! Manifests and their list, with the fields and the IDs of Iceberg's format 2.
//!
//! An entry has no snapshot ID and no sequence number. It inherits the list's, so one manifest serves many snapshots.

use std::sync::LazyLock;

use apache_avro::types::Value;
use bytes::Bytes;
use serde_json::json;

use crate::avro::{Layout, field, maybe, optional, record, values};
use crate::bounds::Measures;
use crate::deletes::PATH_ID;
use crate::error::Result;
use crate::snapshot::{SEQUENCE_NUMBER, Snapshot};

const ADDED: i32 = 1;

/// The numbers are Iceberg's.
#[derive(Clone, Copy)]
pub(crate) enum Content {
    Data = 0,
    Deletes = 1,
}

/// An object that has been made, with how many files and rows it stands for.
#[derive(Clone, Default)]
pub(crate) struct Made {
    pub(crate) bytes: Bytes,
    pub(crate) files: usize,
    pub(crate) rows: u64,
}

pub(crate) struct Entry {
    pub(crate) url: String,
    pub(crate) rows: u64,
    pub(crate) size_bytes: u64,
    pub(crate) measures: Vec<Measures>,
    /// For deletes: the one file that they are of.
    pub(crate) data_url: Option<String>,
}

static MANIFEST: LazyLock<Layout> = LazyLock::new(|| {
    let by_column = |id, name, key: i32, kind| {
        let pair = [field(key, "key", "int"), field(key + 1, "value", kind)];
        let pair = record(&format!("k{key}_v{}", key + 1), &pair);
        optional(id, name, json!({ "type": "array", "logicalType": "map", "items": pair }))
    };
    let file = [
        field(134, "content", "int"),
        field(100, "file_path", "string"),
        field(101, "file_format", "string"),
        field(102, "partition", record("r102", &[])),
        field(103, "record_count", "long"),
        field(104, "file_size_in_bytes", "long"),
        by_column(109, "value_counts", 119, "long"),
        by_column(110, "null_value_counts", 121, "long"),
        by_column(137, "nan_value_counts", 138, "long"),
        by_column(125, "lower_bounds", 126, "bytes"),
        by_column(128, "upper_bounds", 129, "bytes"),
        optional(143, "referenced_data_file", "string"),
    ];
    let entry = [
        field(0, "status", "int"),
        optional(1, "snapshot_id", "long"),
        optional(3, "sequence_number", "long"),
        optional(4, "file_sequence_number", "long"),
        field(2, "data_file", record("r2", &file)),
    ];
    Layout::new(&record("manifest_entry", &entry))
});

static LIST: LazyLock<Layout> = LazyLock::new(|| {
    let fields = [
        field(500, "manifest_path", "string"),
        field(501, "manifest_length", "long"),
        field(502, "partition_spec_id", "int"),
        field(517, "content", "int"),
        field(515, "sequence_number", "long"),
        field(516, "min_sequence_number", "long"),
        field(503, "added_snapshot_id", "long"),
        field(504, "added_files_count", "int"),
        field(505, "existing_files_count", "int"),
        field(506, "deleted_files_count", "int"),
        field(512, "added_rows_count", "long"),
        field(513, "existing_rows_count", "long"),
        field(514, "deleted_rows_count", "long"),
    ];
    Layout::new(&record("manifest_file", &fields))
});

impl Entry {
    pub(crate) fn of_deletes(url: String, deletes: &Made, data_url: String) -> Entry {
        // Older readers find the data file by these bounds.
        let bounds = Some([data_url.clone().into(), data_url.clone().into()]);
        let path = Measures {
            id: PATH_ID,
            values: deletes.rows as i64,
            nulls: Some(0),
            nans: None,
            bounds,
        };
        let size_bytes = deletes.bytes.len() as u64;
        Entry {
            url,
            rows: deletes.rows,
            size_bytes,
            measures: vec![path],
            data_url: Some(data_url),
        }
    }

    fn into_value(self, content: Content) -> Value {
        let by_column = |value: &dyn Fn(&Measures) -> Option<Value>| {
            let pair =
                |own: &Measures| Some(values([("key", own.id.into()), ("value", value(own)?)]));
            maybe(Some(Value::Array(self.measures.iter().filter_map(pair).collect())))
        };
        let bound =
            |side: usize| by_column(&|own| Some(Value::Bytes(own.bounds.as_ref()?[side].clone())));
        let file = values([
            ("content", (content as i32).into()),
            ("file_path", self.url.as_str().into()),
            ("file_format", "PARQUET".into()),
            ("partition", values([])),
            ("record_count", (self.rows as i64).into()),
            ("file_size_in_bytes", (self.size_bytes as i64).into()),
            ("value_counts", by_column(&|own| Some(own.values.into()))),
            ("null_value_counts", by_column(&|own| own.nulls.map(Value::Long))),
            ("nan_value_counts", by_column(&|own| own.nans.map(Value::Long))),
            ("lower_bounds", bound(0)),
            ("upper_bounds", bound(1)),
            ("referenced_data_file", maybe(self.data_url.map(Value::String))),
        ]);
        values([
            ("status", ADDED.into()),
            ("snapshot_id", maybe(None)),
            ("sequence_number", maybe(None)),
            ("file_sequence_number", maybe(None)),
            ("data_file", file),
        ])
    }
}

pub(crate) fn manifest(
    snapshot: &Snapshot,
    content: Content,
    entries: impl Iterator<Item = Result<Entry>>,
) -> Result<Made> {
    let (schema, schema_id) = (snapshot.schema.json.to_string(), snapshot.schema.id.to_string());
    let properties = [
        ("schema", &*schema),
        ("schema-id", &*schema_id),
        ("partition-spec", "[]"),
        ("partition-spec-id", "0"),
        ("format-version", "2"),
        ("content", ["data", "deletes"][content as usize]),
    ];
    let (mut files, mut rows) = (0, 0);
    let records = entries.map(|entry| {
        let entry = entry?;
        (files, rows) = (files + 1, rows + entry.rows);
        Ok(entry.into_value(content))
    });
    Ok(Made { bytes: MANIFEST.file(&properties, records)?, files, rows })
}

/// Each manifest comes with its URL.
pub(crate) fn list(
    snapshot: &Snapshot,
    manifests: impl Iterator<Item = Result<(String, Content, Made)>>,
) -> Result<Made> {
    let records = manifests.map(|manifest| {
        let (url, content, Made { bytes, files, rows }) = manifest?;
        Ok(values([
            ("manifest_path", url.into()),
            ("manifest_length", (bytes.len() as i64).into()),
            ("partition_spec_id", Value::Int(0)),
            ("content", (content as i32).into()),
            ("sequence_number", SEQUENCE_NUMBER.into()),
            ("min_sequence_number", SEQUENCE_NUMBER.into()),
            ("added_snapshot_id", snapshot.id.into()),
            ("added_files_count", (files as i32).into()),
            ("existing_files_count", Value::Int(0)),
            ("deleted_files_count", Value::Int(0)),
            ("added_rows_count", (rows as i64).into()),
            ("existing_rows_count", Value::Long(0)),
            ("deleted_rows_count", Value::Long(0)),
        ]))
    });
    let (id, sequence_number) = (snapshot.id.to_string(), SEQUENCE_NUMBER.to_string());
    let properties =
        [("snapshot-id", &*id), ("sequence-number", &*sequence_number), ("format-version", "2")];
    Ok(Made { bytes: LIST.file(&properties, records)?, ..Made::default() })
}
