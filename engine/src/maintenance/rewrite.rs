//! Replaces neighbouring sealed files with one that holds the rows worth keeping.

use arrow::array::RecordBatch;

use super::{Maintainer, Outcome, ShardAccess, Survey};
use crate::read::Stretch;
use crate::sealed::{SealedExtent, SealedWriter};
use crate::shard::Edit;
use crate::store::Source;

/// A slab that is read stays in memory until its last survivor is written, and they may be few.
const MAX_HELD_SLABS: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Unreadable {
    Fail,
    /// For a repair, which accepts the loss.
    Omit,
}

impl<A: ShardAccess> Maintainer<A> {
    /// Rows before their partition's start go in any case. `keep` gets a row's place in its slab.
    pub(crate) fn replace(
        &self,
        survey: &Survey,
        sources: &[Source],
        unreadable: Unreadable,
        keep: impl Fn(&SealedExtent, usize) -> bool,
    ) -> Outcome {
        let (store, snapshot, table) = (self.store(), &survey.snapshot, &survey.snapshot.table);
        let contents = sources
            .iter()
            .map(|source| snapshot.files.contents(source))
            .collect::<Result<Vec<_>, _>>()?;
        let of_file = contents
            .iter()
            .enumerate()
            .flat_map(|(file, contents)| contents.stretches().map(move |stretch| (file, stretch)));
        let mut stretches: Vec<_> = of_file.collect();
        stretches.sort_by_key(|(_, stretch)| stretch.extent().partition);

        let mut writer = SealedWriter::new(store, table, self.new_file_id(table.id)?);
        // Each file is read from its start to its end, so one slab of each is enough.
        let mut slabs: Vec<Option<(u32, Option<RecordBatch>)>> = vec![None; sources.len()];
        let mut loaded = 0;
        for (file, stretch) in stretches {
            let Stretch::Sealed(footer, sealed) = stretch else {
                unreachable!("only sealed files are rewritten")
            };
            let start = snapshot.start(sealed.extent.partition);
            if sealed.extent.end <= start {
                continue;
            }
            if slabs[file].as_ref().is_none_or(|(number, _)| *number != sealed.slab) {
                loaded += 1;
                if loaded % MAX_HELD_SLABS == 0 {
                    writer.write_slab()?;
                }
                slabs[file] = match footer.read_slab(store, table.schema(), sealed.slab) {
                    Err(error) if unreadable == Unreadable::Omit && error.is_loss() => {
                        Some((sealed.slab, None))
                    }
                    batch => Some((sealed.slab, Some(batch?))),
                };
            }
            if let Some((_, Some(batch))) = &slabs[file] {
                let live = sealed.rows().skip(stretch.rows_before(start, store, table)?);
                writer.push(batch, &sealed.extent, live.filter(|row| keep(sealed, *row)))?;
            }
        }
        let add = writer.finish(sources[0].origin)?.into_iter().collect();
        self.apply(survey, Edit { remove: sources.to_vec(), add, ..Edit::default() })
    }
}
