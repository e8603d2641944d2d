//! `export`: a table's live rows as one ordinary Parquet file.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use clap::Args;
use parquet::arrow::ArrowWriter;
use parquet::basic::{Compression, ZstdLevel};
use parquet::file::properties::WriterProperties;
use stoa_engine::read::Scan;

const ROW_GROUP_ROWS: usize = 256 << 10;
const ROW_GROUP_BYTES: usize = 64 << 20;

#[derive(Args)]
pub(crate) struct Options {
    dir: PathBuf,
    /// A topic's name, or SCHEMA.TABLE
    #[arg(long, visible_alias = "topic")]
    table: String,
    /// The file to write. It must not exist
    #[arg(long, short, value_name = "FILE")]
    output: PathBuf,
    #[command(flatten)]
    scope: crate::Scope,
}

pub(crate) fn run(options: &Options) -> Result<()> {
    let (directory, table) = options.scope.open(&options.dir, &options.table)?;
    let schema = Arc::new(table.schema().project(&Vec::from_iter(0..table.visible_columns()))?);
    let scan = Arc::new(Scan::new(&directory.snapshots(&table)?, schema.clone(), None));
    let file = File::create_new(&options.output)
        .with_context(|| format!("cannot create {}", options.output.display()))?;
    let write = || {
        let properties =
            WriterProperties::builder().set_compression(Compression::ZSTD(ZstdLevel::default()));
        let mut writer = ArrowWriter::try_new(
            file,
            schema,
            Some(properties.set_max_row_group_row_count(Some(ROW_GROUP_ROWS)).build()),
        )?;
        for batch in scan.batches() {
            writer.write(&batch?)?;
            if writer.in_progress_size() >= ROW_GROUP_BYTES {
                writer.flush()?;
            }
        }
        let rows = writer.finish()?.file_metadata().num_rows();
        writer.inner().sync_all()?;
        anyhow::Ok(rows)
    };
    // Half a table must not be taken for the whole.
    let rows = write().inspect_err(|_| drop(fs::remove_file(&options.output)))?;
    Ok(writeln!(
        io::stdout(),
        "Wrote {rows} rows of {} to {}",
        table.name,
        options.output.display()
    )?)
}
