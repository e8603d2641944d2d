//! Where in its file each row is that an export hides.

use std::sync::Arc;

use arrow::array::AsArray;
use arrow::datatypes::Int64Type;
use stoa_format::{Extent, Footer, Offset, field};
use stoa_io::StorageError;

use crate::export::contents::Export;

impl Export {
    /// The rows of one of its files that do not count, counted in the file and in order. It blocks.
    pub fn hidden_positions(&self, footer: &Arc<Footer>) -> Result<Vec<i64>, StorageError> {
        let (mut positions, schema) = (Vec::new(), self.table.project(&[field::OFFSET]));
        for extents in footer.directory.extents.chunk_by(|one, next| one.slab == next.slab) {
            let (number, mut slab) = (extents[0].slab, None);
            for sealed in extents {
                let Extent { partition, first, end, rows, .. } = sealed.extent;
                let covered = self.offsets.get(&partition).cloned().unwrap_or_default();
                let hidden = self.hidden.within(partition, first..end);
                if hidden.is_empty() && covered.start <= first && end <= covered.end {
                    continue;
                }
                let offsets: Vec<i64> = if end - first == i64::from(rows) {
                    (first.0..end.0).collect()
                } else {
                    let slab = match &mut slab {
                        Some(slab) => slab,
                        unread => unread.insert(footer.read_slab(&schema, number)?),
                    };
                    slab.column(0).as_primitive::<Int64Type>().values()[sealed.rows()].to_vec()
                };
                let is_hidden =
                    |offset| !covered.contains(&offset) || hidden.contains(partition, offset);
                let start = footer.directory.slab_rows(number).start + sealed.rows().start;
                let rows =
                    (start as i64..).zip(offsets).filter(|(_, offset)| is_hidden(Offset(*offset)));
                positions.extend(rows.map(|(position, _)| position));
            }
        }
        Ok(positions)
    }
}
