//! Shows Stoa's tables as Iceberg tables of format 2, over the sealed files that they already have.
//!
//! Loading a table has the engine make an *export*: a stored list of files, with the rows that do not count.
//! That is one Iceberg snapshot. Its manifests and its files of position deletes are never stored. They are
//! made from the export when a reader asks for them, and come out the same on every node and after a restart.
//!
//! ```text
//! table's metadata ─► manifest list ─┬► data manifests ───► sealed files
//!   (snapshot.rs)    (manifests.rs)  └► delete manifests ─► position deletes (deletes.rs)
//! ```
//!
//! `stoa-http` has the routes of the REST catalog, and the S3 gateway that serves these objects.

mod avro;
mod bounds;
mod deletes;
mod error;
mod java;
mod keys;
mod manifests;
mod objects;
mod schema;
mod service;
mod snapshot;
mod turns;

pub use error::IcebergError;
pub use keys::Key;
pub use objects::Object;
pub use service::{Iceberg, LoadedTable};
