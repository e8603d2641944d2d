//! The names of a table's objects in its view's bucket. A name says all that it takes to find its object.

use stoa_engine::export::FileAddress;
use stoa_engine::ids::TableId;

/// No plain listing has keys as deep as those under it.
const ROOT: &str = "_iceberg";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Key {
    pub(crate) table: TableId,
    pub(crate) name: Name,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Name {
    Data(FileAddress),
    /// Of the export that is stored there.
    Metadata(FileAddress, Part),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Part {
    Table,
    List,
    /// By the number of their group of files.
    DataManifest(usize),
    DeleteManifest(usize),
    /// By the position of its data file in the export.
    Deletes(usize),
}

/// Where a table's objects are.
pub(crate) fn location(bucket: &str, table: TableId) -> String {
    format!("s3://{bucket}/{ROOT}/{table}")
}

impl Key {
    /// `None` if it is no key of an Iceberg table.
    pub fn parse(key: &str) -> Option<Key> {
        let (table, name) = match Vec::from_iter(key.splitn(5, '/'))[..] {
            [ROOT, table, "data", file] => {
                (table, Name::Data(FileAddress::parse(file.strip_suffix(".parquet")?)?))
            }
            [ROOT, table, "metadata", export, part] => {
                (table, Name::Metadata(FileAddress::parse(export)?, Part::parse(part)?))
            }
            _ => return None,
        };
        Some(Key { table: TableId(u128::from_str_radix(table, 16).ok()?.to_be_bytes()), name })
    }

    pub fn table(&self) -> TableId {
        self.table
    }
}

impl Name {
    /// `location` is the table's.
    pub(crate) fn url(self, location: &str) -> String {
        match self {
            Name::Data(file) => format!("{location}/data/{file}.parquet"),
            Name::Metadata(export, part) => format!("{location}/metadata/{export}/{}", part.name()),
        }
    }
}

impl Part {
    fn name(self) -> String {
        match self {
            Part::Table => "0-table.metadata.json".into(),
            Part::List => "0-list.avro".into(),
            Part::DataManifest(group) => format!("{group}-data.avro"),
            Part::DeleteManifest(group) => format!("{group}-deletes.avro"),
            Part::Deletes(file) => format!("{file}-deletes.parquet"),
        }
    }

    fn parse(name: &str) -> Option<Part> {
        let number = name.split_once('-')?.0.parse().ok()?;
        let numbered =
            [Part::DataManifest, Part::DeleteManifest, Part::Deletes].map(|part| part(number));
        [Part::Table, Part::List].into_iter().chain(numbered).find(|part| part.name() == name)
    }
}
