//! Replaces neighbouring sealed files with one that holds the rows worth keeping.

use super::budget::{Budget, MAX_HELD_SLABS};
use super::slab::LastSlab;
use super::{Maintainer, Outcome, ShardAccess, Survey};
use crate::error::StorageError;
use crate::ids::PartitionId;
use crate::read::{Snapshot, Stretch};
use crate::sealed::{SealedExtent, SealedWriter};
use crate::shard::Edit;
use crate::source::Source;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Unreadable {
    Fail,
    /// For a repair, which accepts the loss.
    Omit,
}

impl<A: ShardAccess> Maintainer<A> {
    /// Only rows before their partition's start are left out.
    pub(crate) fn replace(
        &self,
        survey: &Survey,
        sources: &[Source],
        unreadable: Unreadable,
    ) -> Outcome {
        let budget = Budget::for_rewriting(&survey.snapshot, sources)?;
        let permit = self.store().memory.work.acquire_blocking(budget.total_bytes);
        let edit = self.rewrite(survey, sources, budget, unreadable, |_, _| true)?;
        // Applying it may wait for a bucket.
        drop(permit);
        self.apply(survey, edit)
    }

    /// The caller has a permit for `budget`. `keep` gets a row's place in its slab.
    pub(super) fn rewrite(
        &self,
        survey: &Survey,
        sources: &[Source],
        budget: Budget,
        unreadable: Unreadable,
        keep: impl Fn(&SealedExtent, usize) -> bool,
    ) -> Outcome<Edit> {
        let table = &survey.snapshot.table;
        let mut writer = SealedWriter::new(
            self.store(),
            table,
            self.new_file_id(table.id)?,
            budget.largest_bytes,
        );
        copy_rows(&survey.snapshot, sources, &mut writer, unreadable, |_| true, keep)?;
        let add = writer.finish(sources[0].origin)?.into_iter().collect();
        Ok(Edit { remove: sources.to_vec(), add, ..Edit::default() })
    }
}

/// Pushes the live rows of sealed `sources`, of the partitions that are `wanted`.
pub(crate) fn copy_rows(
    snapshot: &Snapshot,
    sources: &[Source],
    writer: &mut SealedWriter<'_>,
    unreadable: Unreadable,
    wanted: impl Fn(PartitionId) -> bool,
    keep: impl Fn(&SealedExtent, usize) -> bool,
) -> Result<(), StorageError> {
    let (store, table) = (&snapshot.files.store, &snapshot.table);
    let contents = sources.iter().map(|source| snapshot.files.contents(source));
    let contents = contents.collect::<Result<Vec<_>, _>>()?;
    let of_file = contents
        .iter()
        .enumerate()
        .flat_map(|(file, contents)| contents.stretches().map(move |stretch| (file, stretch)));
    let mut stretches: Vec<_> =
        of_file.filter(|(_, stretch)| wanted(stretch.extent().partition)).collect();
    stretches.sort_by_key(|(_, stretch)| stretch.extent().partition);

    let (mut slabs, mut loaded) = (vec![LastSlab::new(table.schema().clone()); sources.len()], 0);
    for (file, stretch) in stretches {
        let Stretch::Sealed(footer, sealed) = stretch else {
            unreachable!("only sealed files are rewritten")
        };
        let start = snapshot.start(sealed.extent.partition);
        if sealed.extent.end <= start {
            continue;
        }
        if !slabs[file].holds(sealed.slab) {
            loaded += 1;
            if loaded % MAX_HELD_SLABS == 0 {
                writer.write_slab()?;
            }
        }
        let batch = match slabs[file].read(store, footer, sealed.slab) {
            Err(error) if unreadable == Unreadable::Omit && error.is_loss() => continue,
            batch => batch?,
        };
        let live = sealed.rows().skip(stretch.rows_before(start, store, table)?);
        writer.push(batch, &sealed.extent, live.filter(|row| keep(sealed, *row)))?;
    }
    Ok(())
}
