//! What the catalog's one writer remembers from change to change.

use std::collections::BTreeSet;
use std::sync::Arc;

use stoa_catalog::Catalog;
use stoa_format::TableId;

#[derive(Default)]
pub(crate) struct CatalogWriter {
    /// The drops that every shard has committed, which the next catalog need not list.
    pub(crate) committed_drops: BTreeSet<TableId>,
    /// A catalog that a restart may or may not find. No shard commits until it is sure to.
    pub(crate) in_doubt: Option<Arc<Catalog>>,
}

impl CatalogWriter {
    /// For a catalog that every shard has committed.
    pub(crate) fn after(catalog: &Catalog) -> CatalogWriter {
        CatalogWriter { committed_drops: catalog.dropped.iter().copied().collect(), in_doubt: None }
    }
}
