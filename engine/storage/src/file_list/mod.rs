//! The list of a table's data files on one shard, oldest first.
//!
//! The list is cut into pages. Most of a page is in a file of its own, which never changes, and a
//! checkpoint holds only that file's name and what has changed since. So a roll and an edit cost
//! about as much with half a million files as with a few hundred. Maintenance stores a page again
//! once it has gathered some changes.

pub(crate) mod page;

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use stoa_format::{DataFile, SealedFile, SegmentNumber};

use crate::file_list::page::{ListStatistics, Page};

/// A clone is cheap, and never changes.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct FileList(Arc<Vec<Arc<Page>>>);

/// Pages that have just been stored, in the place of some neighbouring ones.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NewPages {
    /// The position of each page that they replace.
    pub replaced: Range<usize>,
    /// The files of those pages.
    pub released: Vec<Option<SealedFile>>,
    pub pages: Vec<Page>,
}

impl FileList {
    pub fn pages(&self) -> &[Arc<Page>] {
        &self.0
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &DataFile> + Clone {
        self.0.iter().flat_map(|page| page.files())
    }

    /// The files that pass `is_wanted`, which is first tried on each page as a whole.
    pub(crate) fn matching(
        &self,
        is_wanted: impl Fn(&ListStatistics) -> bool + Copy,
    ) -> impl DoubleEndedIterator<Item = &DataFile> {
        let pages = self.0.iter().filter(move |page| is_wanted(page.statistics()));
        pages.flat_map(|page| page.files()).filter(move |file| is_wanted(&ListStatistics::of(file)))
    }

    /// Those whose rows are in segments.
    pub fn unsealed(&self) -> impl DoubleEndedIterator<Item = &DataFile> {
        let pages = self.0.iter().filter(|page| page.statistics().unsealed_files > 0);
        pages.flat_map(|page| page.added()).filter(|file| file.sealed().is_none())
    }

    pub fn statistics(&self) -> ListStatistics {
        self.0
            .iter()
            .map(|page| *page.statistics())
            .reduce(ListStatistics::merge)
            .unwrap_or_default()
    }

    /// The position of the page that has the file with this origin, or would have.
    pub(crate) fn page_of(&self, origin: SegmentNumber) -> usize {
        self.0.partition_point(|page| page.first <= origin).saturating_sub(1)
    }

    /// The file whose oldest rows came from segment `origin`.
    pub fn find(&self, origin: SegmentNumber) -> Option<&DataFile> {
        self.0.get(self.page_of(origin))?.find(origin)
    }

    /// The files with this origin or a later one.
    pub(crate) fn since_origin(
        &self,
        origin: SegmentNumber,
    ) -> impl Iterator<Item = &DataFile> + Clone {
        self.0[self.page_of(origin)..].iter().flat_map(move |page| {
            &page.files()[page.files().partition_point(|file| file.origin < origin)..]
        })
    }

    pub fn replace(&mut self, remove: &[DataFile], add: &[DataFile]) {
        let touched: BTreeSet<_> =
            remove.iter().chain(add).map(|file| self.page_of(file.origin)).collect();
        for position in touched {
            let is_here = |file: &&DataFile| self.page_of(file.origin) == position;
            let remove = remove.iter().filter(is_here).map(|file| file.origin).collect();
            let add: Vec<_> = add.iter().filter(is_here).copied().collect();
            let pages = Arc::make_mut(&mut self.0);
            pages.resize_with(pages.len().max(1), Arc::default);
            Arc::make_mut(&mut pages[position]).replace(&remove, &add);
        }
    }

    /// Gives new pages what has changed since the job that stored them took its snapshot. Returns
    /// false if the pages that they replace are no longer there.
    pub fn catch_up(&self, new: &mut NewPages) -> bool {
        let Some(old @ [oldest, ..]) = self.0.get(new.replaced.clone()) else { return false };
        if !old.iter().map(|page| page.stored).eq(new.released.iter().copied()) {
            return false;
        }
        let mut files: Vec<_> = old.iter().flat_map(|page| page.files()).copied().collect();
        new.pages.resize_with(new.pages.len().max((!files.is_empty()).into()), Page::default);
        for (position, page) in new.pages.iter_mut().enumerate().rev() {
            let start = if position == 0 {
                0
            } else {
                files.partition_point(|file| file.origin < page.first)
            };
            page.become_list(&files.split_off(start));
            page.first = if position == 0 { oldest.first } else { page.first };
        }
        true
    }

    /// Returns the files of the pages that have gone.
    pub fn replace_pages(
        &mut self,
        NewPages { replaced, released, pages }: NewPages,
    ) -> Vec<SealedFile> {
        // They are others only if a repair has lost an earlier edit. The old pages then stay.
        let are_expected =
            |old: &&[Arc<Page>]| old.iter().map(|page| page.stored).eq(released.iter().copied());
        let Some(old) = self.0.get(replaced.clone()).filter(are_expected) else {
            return Vec::new();
        };
        // A recovery closes the old segment before it repeats that segment's last commit. So the list
        // can have rows in a segment that the new pages know nothing of.
        let unsealed: Vec<_> = old
            .iter()
            .flat_map(|page| page.added())
            .filter(|file| file.sealed().is_none())
            .copied()
            .collect();
        Arc::make_mut(&mut self.0).splice(replaced, pages.into_iter().map(Arc::new));
        // If a repair has lost the edit that sealed one, it takes the place of that stored file.
        self.replace(&unsealed, &unsealed);
        released.into_iter().flatten().collect()
    }

    /// Completes a list that came from a checkpoint. `read` returns `None` for a page that is lost.
    pub fn load<E>(
        &mut self,
        mut read: impl FnMut(SealedFile) -> Result<Option<Vec<DataFile>>, E>,
    ) -> Result<(), E> {
        for page in Arc::make_mut(&mut self.0) {
            if let Some(stored) = page.stored {
                Arc::make_mut(page).load(read(stored)?);
            }
        }
        Ok(())
    }
}

/// A list of which nothing is stored.
impl FromIterator<DataFile> for FileList {
    fn from_iter<I: IntoIterator<Item = DataFile>>(files: I) -> FileList {
        FileList(Arc::new(vec![Arc::new(Page::of(files.into_iter().collect()))]))
    }
}
