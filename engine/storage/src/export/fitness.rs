//! Which sealed files have the types that their table's view asks for.

use stoa_catalog::Table;
use stoa_format::DataFile;

use crate::file_list::FileList;

/// The files to write again. Iceberg's readers also need each column under the ID that it has today.
pub fn unfit_files<'a>(
    list: &'a FileList,
    table: &'a Table,
    is_for_iceberg: bool,
) -> impl Iterator<Item = &'a DataFile> {
    // The rest are usually all fit, which it would take a look at each to tell.
    let pages = list.pages().iter();
    let pages = pages.filter(move |page| is_for_iceberg || page.statistics().iceberg_files > 0);
    pages.flat_map(|page| page.files()).filter(move |file| match file.for_iceberg {
        Some(newest) => !is_for_iceberg || table.has_widened_since(newest),
        None => is_for_iceberg && file.sealed().is_some(),
    })
}
