//! Reads some columns of a table's stored rows, in pieces that any number of threads take in turn.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use arrow::array::{AsArray, RecordBatch};
use arrow::compute::{concat_batches, filter_record_batch};
use arrow::datatypes::{Schema, SchemaRef};
use arrow::error::ArrowError;
use stoa_format::{
    BlockEntry, BlockLocation, DataFile, FieldId, Footer, RowsBlock, Run, SegmentNumber, Summary,
    field,
};
use stoa_io::StorageError;

use crate::read::files::{Contents, RowRange};
use crate::read::filters::is_among;
use crate::read::joined::{self, Joined};
use crate::read::snapshot::Snapshot;
use crate::read::wanted::{Share, Wanted};
use crate::read::zones::{self, Prune};

const BATCH_ROWS: usize = 8192;
pub(crate) const BATCH_BYTES: u64 = 4 << 20;

type Batches = Box<dyn Iterator<Item = Result<RecordBatch, StorageError>> + Send>;

/// Only committed rows are read. One thread alone gets each partition in order.
pub(crate) struct StoredScan {
    schema: SchemaRef,
    /// The same with [`Wanted::columns`] after it, for where only some rows are wanted.
    with_ids: SchemaRef,
    wanted: Arc<Wanted>,
    prune: Option<Arc<dyn Prune>>,
    batch_bytes: u64,
    pieces: Mutex<VecDeque<(Arc<Snapshot>, Piece)>>,
}

enum Piece {
    /// Not opened yet.
    DataFile(DataFile),
    RowGroup(Arc<Footer>, usize),
    Blocks(SegmentNumber, Vec<BlockLocation>),
    Joined(Joined),
}

impl StoredScan {
    /// `schema` is any selection of the table's stored fields.
    pub(crate) fn new(
        snapshots: &[Arc<Snapshot>],
        schema: SchemaRef,
        wanted: Wanted,
        prune: Option<Arc<dyn Prune>>,
    ) -> Arc<StoredScan> {
        StoredScan::in_batches_of(BATCH_BYTES, snapshots, (schema, wanted), prune)
    }

    /// A batch still has at least one block or row.
    pub(crate) fn in_batches_of(
        batch_bytes: u64,
        snapshots: &[Arc<Snapshot>],
        (schema, wanted): (SchemaRef, Wanted),
        prune: Option<Arc<dyn Prune>>,
    ) -> Arc<StoredScan> {
        let ids = snapshots.first().map(|snapshot| wanted.columns(&snapshot.table));
        let with_ids = schema.fields().iter().chain(ids.iter().flat_map(|ids| ids.fields()));
        let with_ids = Arc::new(Schema::new(Vec::from_iter(with_ids.cloned())));
        let (wanted, batch_bytes) = (wanted.into(), batch_bytes.min(BATCH_BYTES));
        let scan =
            StoredScan { schema, with_ids, wanted, prune, batch_bytes, pieces: Mutex::default() };
        let pieces = snapshots.iter().flat_map(|snapshot| {
            scan.pieces_of(snapshot).into_iter().map(|piece| (snapshot.clone(), piece))
        });
        let pieces = Mutex::new(pieces.collect());
        Arc::new(StoredScan { pieces, ..scan })
    }

    fn pieces_of(&self, snapshot: &Snapshot) -> Vec<Piece> {
        let (prune, pages) = (self.prune.as_deref(), snapshot.files.list.pages().iter());
        let pages = pages.filter_map(|page| Some((page.files(), page.statistics().summary?)));
        let is_wanted = |summary: &Summary| self.wanted.may_overlap(snapshot, summary);
        let pages = pages.filter(|(_, summary)| is_wanted(summary));
        let files = passing(prune, pages).flatten().map(|file| (file, file.summary));
        let kept = passing(prune, files.filter(|(_, summary)| is_wanted(summary)));
        let (segment, blocks) = &snapshot.active;
        let active = self.segment_pieces(snapshot, *segment, blocks, snapshot.keyed.tail_position);
        kept.map(|data_file| Piece::DataFile(*data_file)).chain(active).collect()
    }

    /// `blocks` are all the table's durable ones there. None before `tail_position` has unresolved rows.
    fn segment_pieces(
        &self,
        snapshot: &Snapshot,
        segment: SegmentNumber,
        blocks: &[BlockEntry],
        tail_position: u64,
    ) -> Vec<Piece> {
        let start = if matches!(*self.wanted, Wanted::Unresolved) { tail_position } else { 0 };
        let is_wanted = |block: &BlockEntry| {
            block.location.position >= start && self.wanted.may_overlap(snapshot, &block.summary)
        };
        let wants_values =
            matches!(*self.wanted, Wanted::Live(_) | Wanted::Latest(..) | Wanted::Only(_))
                && self.prune.as_deref().and_then(Prune::keys).is_none();
        let mut pieces = Vec::new();
        for (group, is_joined) in joined::groups(snapshot, blocks, self.batch_bytes, wants_values) {
            let wanted = Vec::from_iter(group.iter().copied().filter(is_wanted));
            let own = block_pieces(self.prune.as_deref(), segment, &wanted, self.batch_bytes);
            match is_joined && !own.is_empty() {
                true => pieces.push(Piece::Joined(Joined { segment, blocks: group.to_vec() })),
                false => pieces.extend(own),
            }
        }
        pieces
    }

    fn next_piece(&self) -> Result<Option<Batches>, StorageError> {
        let mut pieces = self.pieces.lock().expect("no holder panics");
        while let Some((snapshot, piece)) = pieces.pop_front() {
            match piece {
                // The lock is held, or other threads would take the empty queue for the end.
                Piece::DataFile(data_file) => {
                    self.open(&snapshot, &data_file)?
                        .into_iter()
                        .rev()
                        .for_each(|piece| pieces.push_front((snapshot.clone(), piece)));
                }
                Piece::RowGroup(footer, group) => {
                    drop(pieces);
                    return self.read_row_group(&snapshot, &footer, group).map(Some);
                }
                Piece::Blocks(segment, locations) => {
                    drop(pieces);
                    return self.read_blocks(snapshot, segment, &locations).map(Some);
                }
                Piece::Joined(joined) => {
                    drop(pieces);
                    return self.read_joined(snapshot, &joined).map(Some);
                }
            }
        }
        Ok(None)
    }

    /// The batches of the pieces that no other thread takes first. The iterator blocks.
    pub(crate) fn batches(
        self: Arc<Self>,
    ) -> impl Iterator<Item = Result<RecordBatch, StorageError>> {
        let pieces = std::iter::from_fn(move || self.next_piece().transpose());
        pieces.flat_map(|piece| piece.unwrap_or_else(|error| Box::new(std::iter::once(Err(error)))))
    }

    fn open(&self, snapshot: &Snapshot, data_file: &DataFile) -> Result<Vec<Piece>, StorageError> {
        Ok(match snapshot.files.contents(data_file)? {
            Contents::Sealed(footer) => {
                let groups =
                    zones::keep_row_groups(self.prune.as_deref(), &footer).into_iter().enumerate();
                groups
                    .filter(|(_, keep)| *keep)
                    .map(|(group, _)| Piece::RowGroup(footer.clone(), group))
                    .collect()
            }
            Contents::Segments { indexes, table } => {
                let own = indexes
                    .iter()
                    .filter_map(|(number, index)| Some((*number, index.tables.get(&table)?)));
                let pieces = own.flat_map(|(number, index)| {
                    let is_durable =
                        |block: &BlockEntry| snapshot.durable.covers(number, block.location);
                    let blocks = Vec::from_iter(index.blocks.iter().copied().filter(is_durable));
                    let is_needed = matches!(*self.wanted, Wanted::Unresolved);
                    let tail_position =
                        if is_needed { snapshot.keyed.tail_position_in(index) } else { 0 };
                    self.segment_pieces(snapshot, number, &blocks, tail_position)
                });
                pieces.collect()
            }
        })
    }

    fn read_row_group(
        &self,
        snapshot: &Arc<Snapshot>,
        footer: &Arc<Footer>,
        number: usize,
    ) -> Result<Batches, StorageError> {
        let keys = snapshot.table.key_field().zip(self.prune.as_deref().and_then(Prune::keys));
        if let Some((field, keys)) = keys
            && !footer.may_have_keys(number, field, keys)?
        {
            return Ok(Box::new(std::iter::empty()));
        }
        let directory = &footer.directory;
        let group = footer.row_groups().nth(number).expect("the footer listed it");
        let (mut skipped, mut event_bytes, mut is_mixed) = (Vec::new(), 1, false);
        let before = directory
            .extents
            .partition_point(|at| directory.slab_rows(at.slab).start < group.start);
        for sealed in directory.extents[before..]
            .iter()
            .take_while(|at| directory.slab_rows(at.slab).start < group.end)
        {
            let start = snapshot.start(sealed.extent.partition);
            let share = self.wanted.share_of(snapshot, &sealed.extent)?;
            is_mixed |= share == Share::Some;
            let dead = match share {
                Share::None => sealed.extent.rows as usize,
                _ => RowRange::Sealed(footer, sealed).rows_before(start, &snapshot.table)?,
            };
            let first = directory.slab_rows(sealed.slab).start + sealed.row as usize;
            skipped.extend((dead > 0).then_some(first..first + dead));
            event_bytes += sealed.extent.event_bytes;
        }
        if let Some(prune) = self.prune.as_deref() {
            let pages = prune
                .fields()
                .iter()
                .filter_map(|field| zones::ruled_out_pages(prune, footer, number, field));
            skipped.extend(
                pages.flatten().map(|page| group.start + page.start..group.start + page.end),
            );
        }
        let batch_rows =
            (group.len() as u64 * self.batch_bytes / event_bytes).clamp(1, BATCH_ROWS as u64);
        let mut rows = subtract(group, skipped);
        if let Some((field, keys)) = keys.filter(|_| !rows.is_empty()) {
            let batches =
                footer.read(&Schema::new([field.clone()]).into(), &rows, batch_rows as usize)?;
            rows = rows_with_keys(batches, rows, keys)?;
        }
        if rows.is_empty() {
            return Ok(Box::new(std::iter::empty()));
        }
        let schema = if is_mixed { &self.with_ids } else { &self.schema };
        Ok(self.filtered(snapshot, footer.read(schema, &rows, batch_rows as usize)?, is_mixed))
    }

    /// If `batches` are mixed, they have the columns of `with_ids`.
    fn filtered(
        &self,
        snapshot: &Arc<Snapshot>,
        batches: impl Iterator<Item = Result<RecordBatch, StorageError>> + Send + 'static,
        is_mixed: bool,
    ) -> Batches {
        if !is_mixed {
            return Box::new(batches);
        }
        let (snapshot, wanted) = (snapshot.clone(), self.wanted.clone());
        let own = Vec::from_iter(0..self.schema.fields().len());
        let filtered = batches.map(move |batch| {
            let batch = batch?;
            let mask = wanted.mask(&snapshot, &batch, own.len())?;
            let kept =
                batch.project(&own).and_then(|batch| filter_record_batch(&batch, &mask.into()));
            Ok(kept.expect("the mask was made for it"))
        });
        Box::new(filtered.filter(|batch| !batch.as_ref().is_ok_and(|batch| batch.num_rows() == 0)))
    }

    fn read_joined(
        &self,
        snapshot: Arc<Snapshot>,
        joined: &Joined,
    ) -> Result<Batches, StorageError> {
        let store = &snapshot.files.store;
        if let Some(keys) =
            snapshot.table.key_field().zip(self.prune.as_deref().and_then(Prune::keys))
        {
            let locations = joined.blocks_with(store, keys)?;
            return self.read_blocks(snapshot, joined.segment, &locations);
        }
        let is_mixed = !self.wanted.is_everything(&snapshot);
        let batch = joined.columns(store, if is_mixed { &self.with_ids } else { &self.schema });
        Ok(self.filtered(&snapshot, std::iter::once(batch), is_mixed))
    }

    fn read_blocks(
        &self,
        snapshot: Arc<Snapshot>,
        segment: SegmentNumber,
        locations: &[BlockLocation],
    ) -> Result<Batches, StorageError> {
        let blocks = snapshot.files.store.read_blocks(segment, locations)?;
        let in_directory = |id| matches!(id, Some(field::PARTITION | field::OFFSET | field::TIME));
        let needs_records =
            !self.schema.fields().iter().all(|field| in_directory(FieldId::of(field)));
        let is_mixed = !self.wanted.is_everything(&snapshot);
        let schema = if is_mixed { &self.with_ids } else { &self.schema };
        let has_time = schema.fields().iter().any(|field| FieldId::of(field) == Some(field::TIME));
        let (own, path) =
            ((snapshot.clone(), schema.clone()), snapshot.files.store.segment_path(segment));
        let parts = blocks.into_iter().flat_map(move |block| {
            // The times of a mirror's events follow from their timestamps.
            let has_own_times =
                has_time && block.runs().iter().any(|run| run.mirrored_ms.is_some());
            visible_parts(own.0.clone(), block, own.1.clone(), needs_records || has_own_times)
        });
        let batches = Coalesce { parts, schema: schema.clone() };
        let batches =
            batches.map(move |batch| batch.map_err(|error| StorageError::damaged(&path, error)));
        Ok(self.filtered(&snapshot, batches, is_mixed))
    }
}

/// Those of `rows` that have one of `keys`. `batches` are the keys of all of `rows`.
fn rows_with_keys(
    batches: impl Iterator<Item = Result<RecordBatch, StorageError>>,
    rows: Vec<Range<usize>>,
    keys: &[Vec<u8>],
) -> Result<Vec<Range<usize>>, StorageError> {
    let (mut rows, mut found) = (rows.into_iter().flatten(), Vec::<Range<usize>>::new());
    for batch in batches {
        for (key, row) in batch?.column(0).as_binary::<i32>().iter().zip(&mut rows) {
            match found.last_mut() {
                _ if !key.is_some_and(|key| is_among(key, keys)) => {}
                Some(last) if last.end == row => last.end += 1,
                _ => found.push(row..row + 1),
            }
        }
    }
    Ok(found)
}

/// The items whose rows the filter may want.
fn passing<T, I: Iterator<Item = (T, Summary)>>(
    prune: Option<&dyn Prune>,
    items: I,
) -> impl Iterator<Item = T> + use<T, I> {
    let (items, summaries): (Vec<_>, Vec<_>) = items.unzip();
    items
        .into_iter()
        .zip(zones::keep_summaries(prune, &summaries))
        .filter_map(|(item, keep)| keep.then_some(item))
}

/// Groups the blocks that the filter keeps into pieces of about one batch.
fn block_pieces(
    prune: Option<&dyn Prune>,
    segment: SegmentNumber,
    blocks: &[BlockEntry],
    batch_bytes: u64,
) -> Vec<Piece> {
    let summaries: Vec<_> = blocks.iter().map(|block| block.summary).collect();
    let mut pieces = Vec::new();
    for (block, _) in
        blocks.iter().zip(zones::keep_summaries(prune, &summaries)).filter(|(_, keep)| *keep)
    {
        match pieces.last_mut() {
            Some(Piece::Blocks(_, locations))
                if block.location.end() - locations[0].position <= batch_bytes =>
            {
                locations.push(block.location)
            }
            _ => pieces.push(Piece::Blocks(segment, vec![block.location])),
        }
    }
    pieces
}

/// What remains of `whole` without the ranges in `skipped`, which may overlap.
fn subtract(whole: Range<usize>, mut skipped: Vec<Range<usize>>) -> Vec<Range<usize>> {
    skipped.sort_unstable_by_key(|range| range.start);
    skipped.push(whole.end..whole.end);
    let mut from = whole.start;
    let gaps = skipped.into_iter().map(|range| {
        let gap = from..range.start;
        from = from.max(range.end);
        gap
    });
    gaps.filter(|gap| !gap.is_empty()).collect()
}

type Part = Result<RecordBatch, ArrowError>;

fn visible_parts(
    snapshot: Arc<Snapshot>,
    block: RowsBlock,
    schema: SchemaRef,
    needs_records: bool,
) -> Box<dyn Iterator<Item = Part> + Send> {
    let hidden_rows = move |run: &Run| {
        let (visibility, transaction) = (snapshot.visibility(run.partition), run.transaction());
        let uncommitted = visibility.is_aborted(transaction, run.first)
            || visibility.is_open(transaction, run.first);
        let from = if uncommitted { run.end() } else { visibility.bounds.start };
        (from - run.first).clamp(0, run.rows.into()) as usize
    };
    if block.holds_batches() && needs_records {
        return Box::new((0..block.runs().len()).flat_map(move |at| {
            let (run, schema) = (&block.runs()[at], schema.clone());
            let from = run.first + hidden_rows(run) as i64;
            let (pieces, failure) = match (from < run.end()).then(|| block.decode_batch(run, from))
            {
                Some(Err(error)) => (None, Some(Err(error))),
                pieces => (pieces.and_then(Result::ok), None),
            };
            pieces.into_iter().flatten().map(move |piece| piece?.columns(&schema)).chain(failure)
        }));
    }
    let batch = match block.columns(&schema) {
        Ok(batch) => batch,
        Err(error) => return Box::new(std::iter::once(Err(error))),
    };
    let runs = block.runs().iter().enumerate();
    let skipped =
        runs.map(|(at, run)| block.rows_of(at).start..block.rows_of(at).start + hidden_rows(run));
    let kept = subtract(0..batch.num_rows(), skipped.filter(|range| !range.is_empty()).collect());
    Box::new(kept.into_iter().map(move |rows| Ok(batch.slice(rows.start, rows.len()))))
}

/// Joins small parts, because a query pays for each batch.
struct Coalesce<I> {
    parts: I,
    schema: SchemaRef,
}

impl<I: Iterator<Item = Part>> Iterator for Coalesce<I> {
    type Item = Part;

    fn next(&mut self) -> Option<Part> {
        let (mut gathered, mut rows, mut bytes) = (Vec::new(), 0, 0);
        while rows < BATCH_ROWS / 8 && bytes < BATCH_BYTES as usize / 8 {
            let part = match self.parts.next() {
                Some(Ok(part)) => part,
                Some(failed) => return Some(failed),
                None => break,
            };
            rows += part.num_rows();
            bytes += part
                .columns()
                .iter()
                .map(|column| column.to_data().get_slice_memory_size().unwrap_or(0))
                .sum::<usize>();
            gathered.push(part);
        }
        if gathered.len() > 1 {
            Some(concat_batches(&self.schema, &gathered))
        } else {
            gathered.pop().map(Ok)
        }
    }
}
