//! Reads a sealed file from its start to its end, decoding each slab once.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use stoa_format::Footer;
use stoa_io::StorageError;

/// The slab that was last read of one file.
#[derive(Clone)]
pub(super) struct LastSlab {
    schema: SchemaRef,
    kept: Option<(u32, Result<RecordBatch, StorageError>)>,
}

impl LastSlab {
    /// `schema` has the columns that are wanted.
    pub(super) fn new(schema: SchemaRef) -> LastSlab {
        LastSlab { schema, kept: None }
    }

    pub(super) fn holds(&self, slab: u32) -> bool {
        self.kept.as_ref().is_some_and(|(number, _)| *number == slab)
    }

    pub(super) fn read(
        &mut self,
        footer: &Arc<Footer>,
        slab: u32,
    ) -> Result<&RecordBatch, StorageError> {
        self.kept.take_if(|(number, _)| *number != slab);
        let (_, read) =
            self.kept.get_or_insert_with(|| (slab, footer.read_slab(&self.schema, slab)));
        read.as_ref().map_err(Clone::clone)
    }
}
