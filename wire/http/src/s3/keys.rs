//! How a view's sealed files are named as objects.

use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use s3s::dto::{ETag, Timestamp};
use s3s::{S3Error, S3Result, s3_error};
use stoa_engine::access::{Denied, Operation, Principal};
use stoa_engine::catalog::{Table, View};
use stoa_engine::host::{Engine, TableSnapshot};
use stoa_engine::read::{Published, misleads_plain_readers};

use super::internal;

/// A view, as one client sees it.
pub(super) struct Bucket {
    pub(super) engine: Engine,
    pub(super) view: Arc<View>,
    pub(super) principal: Principal,
}

/// `SCHEMA/TABLE/`. A slash in a name is escaped, so that no table's files lie under another's.
pub(super) fn folder(table: &Table) -> String {
    let escape = |name: &str| name.replace('%', "%25").replace('/', "%2F");
    format!("{}/{}/", escape(&table.name.schema), escape(&table.name.table))
}

pub(super) fn tag(checksum: u32, length: u64) -> ETag {
    // The dash tells clients that this is no MD5.
    ETag::Strong(format!("{checksum:08x}{length:024x}-1"))
}

pub(super) fn modified(file: &Published) -> Timestamp {
    (UNIX_EPOCH + Duration::from_secs(file.newest_ms.max(0) as u64 / 1000)).into()
}

pub(crate) fn maintain_command(table: &Table) -> String {
    match table.is_topic() {
        true => format!("topic maintain {}", table.name.table),
        false => format!("table maintain {}", table.name),
    }
}

pub(super) fn misleading(table: &Table) -> S3Error {
    let command = maintain_command(table);
    s3_error!(
        InvalidObjectState,
        "the files of {} have rows that are deleted or replaced. Plain Parquet cannot say which, as a table format such as \
         Iceberg can. Run `stoa {command}` first, or read it through SQL or the Iceberg catalog",
        table.name
    )
}

impl Bucket {
    pub(super) fn check(&self, table: &Table) -> Result<(), Denied> {
        self.view.rights(&self.principal).check_table(Operation::Read, &table.name)
    }

    /// With whether its files would mislead who reads them as they are.
    pub(super) async fn snapshot(&self, table: &Arc<Table>) -> S3Result<(TableSnapshot, bool)> {
        let snapshots =
            self.engine.snapshots_as(&self.principal, std::slice::from_ref(table)).await;
        let snapshots = snapshots
            .map_err(|denied| s3s::s3_error!(AccessDenied, "{denied}"))?
            .map_err(internal)?;
        let parts = snapshots.concat();
        let check = move || misleads_plain_readers(&parts).map(|misleads| (parts, misleads));
        self.engine.offload(check).await.map_err(internal)
    }

    pub(super) async fn file(&self, key: &str) -> S3Result<Published> {
        let missing = || s3_error!(NoSuchKey, "no live file has this key; list the table again");
        let (asked, name) = key.split_at(key.rfind('/').map_or(0, |at| at + 1));
        let table = self.view.tables().find(|table| folder(table) == asked);
        let table = table
            .filter(|table| self.view.rights(&self.principal).sees(table))
            .ok_or_else(missing)?;
        match self.check(table) {
            Ok(()) => match self.snapshot(table).await? {
                (_, true) => Err(misleading(table)),
                (parts, false) => {
                    parts.iter().find_map(|part| part.sealed_file_named(name)).ok_or_else(missing)
                }
            },
            Err(denied) => Err(s3_error!(AccessDenied, "{denied}")),
        }
    }
}
