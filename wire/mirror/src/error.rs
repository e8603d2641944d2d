//! Why something that concerns a mirror has failed.

use stoa_engine::catalog::CatalogError;
use stoa_engine::host::MaintenanceError;
use stoa_engine::shard::Unavailable;

/// No message has a secret of the source's.
#[derive(Clone, Debug, thiserror::Error)]
pub enum MirrorError {
    /// What the user gave is wrong.
    #[error("{0}")]
    Invalid(String),
    /// The source cannot be reached, or has refused.
    #[error("{0}")]
    Source(String),
    /// It would go wrong as things are.
    #[error("{0}")]
    Refused(String),
    #[error(transparent)]
    Catalog(#[from] CatalogError),
    #[error(transparent)]
    Unavailable(#[from] Unavailable),
    #[error(transparent)]
    Storage(#[from] MaintenanceError),
}

pub(crate) type Result<T, E = MirrorError> = std::result::Result<T, E>;
