//! `stoa restore` and `stoa upload`, which move data between a directory and a bucket.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use stoa_engine::catalog::Catalog;
use stoa_engine::replica::RestoreOptions;

use crate::serve::bucket;

#[derive(Args)]
pub(crate) struct Restore {
    /// What the old server had as --replicate-to
    #[arg(value_name = "s3://BUCKET/PREFIX")]
    replica: String,
    /// An empty directory
    #[arg(long, value_name = "DIR")]
    data_dir: PathBuf,
    /// Groups get no offsets, so consumers start from their auto.offset.reset
    #[arg(long)]
    forget_offsets: bool,
    /// Sealed files stay in the bucket, and are read from there. Quick, and needs little disk
    #[arg(long)]
    leave_sealed: bool,
}

#[derive(Args)]
pub(crate) struct Upload {
    /// What the nodes will have as --cluster. It must hold no cluster and no replica
    #[arg(value_name = "s3://BUCKET/PREFIX")]
    cluster: String,
    /// The directory of a server that is stopped
    #[arg(long, value_name = "DIR")]
    data_dir: PathBuf,
}

pub(super) fn contents(catalog: &Catalog) -> String {
    let topics = catalog.tables().filter(|table| table.is_topic()).count();
    let (views, tables) = (catalog.views().count(), catalog.tables().count() - topics);
    format!("shards: {}, views: {views}, topics: {topics}, tables: {tables}", catalog.shards)
}

pub(crate) fn restore(
    Restore { replica, data_dir, forget_offsets, leave_sealed }: Restore,
) -> Result<()> {
    let catalog = stoa_engine::replica::restore(
        bucket(&replica)?,
        &data_dir,
        RestoreOptions { forget_offsets, leave_sealed },
    )?;
    let (contents, directory) = (contents(&catalog), data_dir.display());
    Ok(writeln!(
        io::stdout(),
        "Restored ({contents}). The old server can no longer write the replica. Next:\n  \
         stoa serve --data-dir {directory} --replicate-to {replica}"
    )?)
}

pub(crate) fn upload(Upload { cluster, data_dir }: Upload) -> Result<()> {
    let contents = contents(&*stoa_engine::cluster::upload(&data_dir, bucket(&cluster)?)?);
    Ok(writeln!(
        io::stdout(),
        "Uploaded ({contents}). Next, on each node, with another --data-dir:\n  stoa serve --cluster {cluster}"
    )?)
}
