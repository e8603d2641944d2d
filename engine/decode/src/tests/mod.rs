//! Events go in, and their rows are compared as text.

mod avro;
mod debezium;
mod json;
mod options;
mod protobuf;

use arrow::array::RecordBatch;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use stoa_catalog::{
    Catalog, ColumnChoice, Compatibility, ExpandedColumn, ExpansionOptions, ExpansionRequest,
    SchemaContent, TableName,
};
use stoa_format::{ColumnType, Declared, ViewId};
use stoa_io::SystemClock;
use stoa_schemas::SchemaFormat;

use crate::event::Incoming;
use crate::expander::Expander;

const VIEW: ViewId = ViewId(0);

/// A catalog with the topic `t`.
struct Rig {
    catalog: Catalog,
    options: ExpansionOptions,
    delimiter: Option<String>,
    notes: Vec<String>,
}

impl Rig {
    fn new() -> Rig {
        let clock = SystemClock::default();
        let mut catalog = Catalog::new(1, &clock);
        catalog.create_topic(VIEW, "t", Some(1), &Default::default(), &clock).unwrap();
        catalog
            .configure_registry(
                VIEW,
                None,
                |own| own.compatibility = Some(Compatibility::None),
                false,
            )
            .unwrap();
        Rig { catalog, options: ExpansionOptions::default(), delimiter: None, notes: Vec::new() }
    }

    /// Schemas get the IDs 1, 2 and so on.
    fn register(&mut self, subject: &str, format: SchemaFormat, text: &str) {
        let mut content = SchemaContent::default();
        (content.format, content.text) = (format, text.into());
        let candidate =
            self.catalog.view(VIEW).unwrap().registry().candidate(subject, content, false).unwrap();
        self.catalog.register_schema(VIEW, candidate).unwrap();
    }

    fn create(&mut self, columns: ColumnChoice) -> Expander {
        let (into, delimiter) = (TableName::new("s", "t"), self.delimiter.clone());
        let request = ExpansionRequest {
            into,
            columns: Vec::new(),
            delimiter,
            copy_source: false,
            backfill: false,
        };
        let created = self.catalog.create_expansion_with(
            VIEW,
            "t",
            &request,
            (&columns, &self.options),
            &SystemClock::default(),
        );
        self.notes = created.unwrap();
        self.expander()
    }

    fn given(&mut self, columns: Vec<ExpandedColumn>) -> Expander {
        self.create(ColumnChoice::Given(columns))
    }

    fn following(&mut self) -> Expander {
        self.options.follows_registry = true;
        self.create(ColumnChoice::Registry)
    }

    fn expander(&self) -> Expander {
        let (rule, target) = self.catalog.expansion(VIEW, "t").unwrap();
        Expander::new(
            &self.catalog,
            self.catalog.view(VIEW).unwrap().topic("t").unwrap(),
            (rule, target),
        )
    }

    fn columns(&self) -> String {
        let (rule, target) = self.catalog.expansion(VIEW, "t").unwrap();
        Vec::from_iter(target.expanded_columns(rule).iter().map(ToString::to_string)).join(", ")
    }
}

fn column(name: &str, kind: ColumnType) -> ExpandedColumn {
    Declared::new(name, kind).into()
}

/// Each row's columns that are not null, as `name=value`, without those of its origin and `_value`.
fn shown(blocks: &[RecordBatch]) -> Vec<String> {
    let options = FormatOptions::new().with_null("null");
    let show = |(batch, row): (&RecordBatch, usize)| {
        assert_eq!(
            batch["_value"].is_valid(row),
            batch["_error"].is_valid(row),
            "a bad value is kept"
        );
        let all = batch.schema_ref().fields().iter().map(|field| field.name()).zip(batch.columns());
        let shown = all.filter(|(name, column)| {
            column.is_valid(row)
                && !["_partition", "_offset", "_timestamp", "_value"].contains(&name.as_str())
        });
        let each = shown.map(|(name, column)| {
            format!("{name}={}", ArrayFormatter::try_new(column, &options).unwrap().value(row))
        });
        Vec::from_iter(each).join(" ")
    };
    blocks
        .iter()
        .flat_map(|batch| (0..batch.num_rows()).map(move |row| (batch, row)))
        .map(show)
        .collect()
}

/// With ` | ` between them, if there are several.
fn row(expander: &mut Expander, value: impl AsRef<[u8]>) -> String {
    expander.push(&Incoming::new(value.as_ref()));
    shown(&expander.finish()).join(" | ")
}

fn framed(id: u8, parts: &[&[u8]]) -> Vec<u8> {
    [&[0, 0, 0, 0, id], &parts.concat()[..]].concat()
}

pub(crate) fn varint(mut number: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    while number >= 0x80 {
        bytes.push(number as u8 | 0x80);
        number >>= 7;
    }
    [bytes, vec![number as u8]].concat()
}
