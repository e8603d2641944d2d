//! Stores the pages of a table's list of files again, so that checkpoints stay small.

use std::ops::Range;
use std::sync::Arc;

use stoa_format::{DataFile, FileId, FileRole, PageIndex, SealedFile, TableId, write_page};
use stoa_io::At;

use crate::edit::Edit;
use crate::file_list::page::Page;
use crate::file_list::{FileList, NewPages};
use crate::maintenance::Maintainer;
use crate::maintenance::error::JobResult;
use crate::maintenance::target::{JobSnapshot, ShardAccess};

/// A page is stored again once a sixteenth of what it can hold has come or gone.
fn is_due(page: &Page, page_files: usize) -> bool {
    page.changes() >= page_files.div_ceil(16)
        || page.stored().is_some() && page.statistics().sealed_files == 0
}

impl<A: ShardAccess> Maintainer<A> {
    /// Stores each page again that has gathered enough changes.
    pub fn store_pages(&self, table: TableId) -> JobResult {
        loop {
            let job = self.job_snapshot(table)?;
            let pages = job.rows.files.list.pages();
            let Some(due) = pages.iter().position(|page| is_due(page, self.page_files)) else {
                return Ok(());
            };
            // A neighbour joins it if both fit in one page.
            let fits = |other: &usize| {
                pages.get(*other).is_some_and(|other| {
                    other.statistics().sealed_files + pages[due].statistics().sealed_files
                        <= self.page_files
                })
            };
            let other = [due.wrapping_sub(1), due + 1].into_iter().find(fits).unwrap_or(due);
            self.store_again(&job, due.min(other)..due.max(other) + 1)?;
        }
    }

    /// Stores each page of `lists` again that has a damaged copy, before the other is lost too.
    pub(super) fn mend_pages(&self, lists: &[(TableId, FileList)]) -> JobResult {
        let all = lists.iter().flat_map(|(_, list)| list.pages()).filter_map(|page| page.stored());
        for stored in all {
            if self.store().verify_page(stored).is_err_and(|error| error.is_loss()) {
                self.mend_page(stored)?;
            }
        }
        Ok(())
    }

    /// Stores a page again, unless its list no longer has it.
    pub fn mend_page(&self, stored: SealedFile) -> JobResult {
        let job = self.job_snapshot(stored.id.table)?;
        let at = job.rows.files.list.pages().iter().position(|page| page.stored() == Some(stored));
        let Some(at) = at else { return Ok(()) };
        tracing::warn!(path = %self.store().sealed_path(stored.id).display(), "a damaged page of a list of files is written again");
        self.store_again(&job, at..at + 1)
    }

    /// Stores the pages at these positions again, from what the shard has of them in memory.
    pub fn store_again(&self, job: &JobSnapshot, replaced: Range<usize>) -> JobResult {
        let (store, old) = (self.store(), &job.rows.files.list.pages()[replaced.clone()]);
        let all = old.iter().flat_map(|page| page.files().iter().map(move |file| (page, *file)));
        let sealed: Vec<_> = all.filter(|(_, file)| file.sealed().is_some()).collect();
        let mut written = Vec::new();
        let pages = sealed.chunks(self.page_files).map(|chunk| {
            let id = FileId { role: FileRole::Page, ..self.new_file_id(job.rows.table.id)? };
            let (path, files) = (
                written.push_mut(store.sealed_path(id)),
                chunk.iter().map(|(_, file)| *file).collect::<Vec<_>>(),
            );
            let stored = write_page(&*store.disk, path, id, &files, self.index_of(chunk).as_ref())?;
            Ok(Page::stored_in(stored, files))
        });
        let pages = pages.collect::<JobResult<Vec<_>>>().and_then(|pages| {
            store.disk.flush_directory(&store.directory).at(&store.directory)?;
            Ok(pages)
        });
        let pages = pages
            .inspect_err(|_| written.iter().for_each(|path| drop(store.disk.discard(path))))?;
        let released = old.iter().map(|page| page.stored()).collect();
        self.apply(
            job,
            Edit { pages: Some(NewPages { replaced, released, pages }), ..Edit::default() },
        )
    }

    /// `None` if that would take reading the files of format 1, which may be a great many, or if
    /// something cannot be read. Readers then look at each file.
    fn index_of(&self, files: &[(&Arc<Page>, DataFile)]) -> Option<PageIndex> {
        let (mut index, mut merged) = (PageIndex::default(), None);
        for (page, file) in files {
            match page.stored().filter(|_| page.is_stored(file)) {
                Some(stored) if merged == Some(stored) => {}
                Some(stored) => {
                    index.merge((*self.store().page_index(*merged.insert(stored)).ok()?).as_ref()?)
                }
                None if file.max_producer_ms == i64::MAX => return None,
                None => {
                    let footer = self.store().footer(file.sealed()?).ok()?;
                    footer.directory.extents.iter().for_each(|sealed| index.add(&sealed.extent));
                }
            }
        }
        Some(index)
    }
}
