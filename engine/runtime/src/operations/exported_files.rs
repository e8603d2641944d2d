//! Reads what a table's exports name, on any node and without asking a shard.

use std::io::ErrorKind;
use std::sync::Arc;

use stoa_catalog::{Denied, Operation, Principal, Table};
use stoa_format::{Download, FileRole, Footer, SealedFile, TableId, read_export};
use stoa_io::{Access, At, StorageError};
use stoa_storage::{Export, FileAddress, Store};

use crate::engine::Engine;

/// The files of one table, by their addresses. Each call blocks, and gives `None` for a file that is gone.
#[derive(Clone, Debug)]
pub struct ExportedFiles {
    engine: Engine,
    table: TableId,
}

impl Engine {
    pub fn exported_files_as(
        &self,
        principal: &Principal,
        table: &Table,
    ) -> Result<ExportedFiles, Denied> {
        self.catalog().rights(principal)?.check_on(Operation::Read, table)?;
        Ok(ExportedFiles { engine: self.clone(), table: table.id })
    }
}

impl ExportedFiles {
    fn read<T>(
        &self,
        address: FileAddress,
        role: FileRole,
        read: impl FnOnce(&Store, SealedFile) -> Result<T, StorageError>,
    ) -> Result<Option<T>, StorageError> {
        let store = self.engine.0.stores.get(usize::from(address.shard().0));
        match store.map(|store| read(store, address.file(self.table, role))).transpose() {
            Err(StorageError::Io { cause, .. }) if cause.kind() == ErrorKind::NotFound => Ok(None),
            outcome => outcome,
        }
    }

    pub fn has_export(&self, address: FileAddress) -> Result<bool, StorageError> {
        let length = self.read(address, FileRole::Export, |store, file| {
            let path = store.sealed_path(file.id);
            store.disk.open(&path, Access::Cached).and_then(|opened| opened.length()).at(&path)
        });
        Ok(length? == Some(address.length()))
    }

    pub fn export(&self, address: FileAddress) -> Result<Option<Export>, StorageError> {
        self.read(address, FileRole::Export, |store, file| {
            read_export(&*store.disk, &store.sealed_path(file.id), file)
        })
    }

    /// For an address that is in an export. It goes past the cache, which one look at each file would empty.
    pub fn footer(&self, address: FileAddress) -> Result<Option<Arc<Footer>>, StorageError> {
        self.read(address, FileRole::Rows, |store, file| store.load_footer(file).map(Arc::new))
    }

    /// For any address that a reader gives.
    pub fn download(&self, address: FileAddress) -> Result<Option<Download>, StorageError> {
        let opened = self.read(address, FileRole::Rows, |store, file| {
            store.footer_if_alike(file)?.map(|footer| Download::open(&footer)).transpose()
        });
        opened.map(Option::flatten)
    }
}
