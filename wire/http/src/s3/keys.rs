//! How a view's sealed files are named as objects.

use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use s3s::dto::{ETag, Timestamp};
use s3s::{S3Error, S3Result, s3_error};
use stoa_engine::access::{Denied, Operation, Principal};
use stoa_engine::catalog::{Table, View};
use stoa_engine::host::Engine;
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

pub(super) fn tag(file: &Published) -> ETag {
    // The dash tells clients that this is no MD5.
    ETag::Strong(format!("{:08x}{:024x}-1", file.checksum(), file.length()))
}

pub(super) fn modified(file: &Published) -> Timestamp {
    (UNIX_EPOCH + Duration::from_secs(file.newest_ms.max(0) as u64 / 1000)).into()
}

pub(super) fn misleading(table: &Table) -> S3Error {
    let command = if table.is_topic() {
        format!("topic maintain {}", table.name.table)
    } else {
        format!("table maintain {}", table.name)
    };
    s3_error!(
        InvalidObjectState,
        "the files of {} have rows that are deleted or replaced. Plain Parquet cannot say which, as a table format such as \
         Iceberg can. Run `stoa {command}` first, or read it through SQL",
        table.name
    )
}

impl Bucket {
    pub(super) fn check(&self, table: &Table) -> Result<(), Denied> {
        self.view.rights(&self.principal).check_table(Operation::Read, &table.name)
    }

    /// With whether they would mislead who reads them as they are.
    pub(super) async fn files(&self, table: &Arc<Table>) -> S3Result<(Vec<Published>, bool)> {
        let snapshots =
            self.engine.snapshots_as(&self.principal, std::slice::from_ref(table)).await;
        let snapshots = snapshots
            .map_err(|denied| s3s::s3_error!(AccessDenied, "{denied}"))?
            .map_err(internal)?;
        let parts = snapshots.concat();
        let files = parts.iter().flat_map(|part| part.sealed_files()).collect();
        Ok((
            files,
            self.engine.offload(move || misleads_plain_readers(&parts)).await.map_err(internal)?,
        ))
    }

    pub(super) async fn file(&self, key: &str) -> S3Result<Published> {
        let missing = || s3_error!(NoSuchKey, "no live file has this key; list the table again");
        let (asked, name) = key.split_at(key.rfind('/').map_or(0, |at| at + 1));
        let table = self.view.tables().find(|table| folder(table) == asked);
        let table = table
            .filter(|table| self.view.rights(&self.principal).sees(table))
            .ok_or_else(missing)?;
        match self.check(table) {
            Ok(()) => match self.files(table).await? {
                (_, true) => Err(misleading(table)),
                (files, false) => {
                    files.into_iter().find(|file| file.name() == name).ok_or_else(missing)
                }
            },
            Err(denied) => Err(s3_error!(AccessDenied, "{denied}")),
        }
    }
}
