//! Turns record batches that were stored whole into columns, about a mebibyte at a time. All of a
//! batch's columns could take many times the size of its records.

use arrow::error::ArrowError;
use bytes::Bytes;
use stoa_io::AlignedBuffer;

use crate::batch::codec::Codec;
use crate::batch::error::BatchError;
use crate::batch::header::Batch;
use crate::batch::record::Records;
use crate::ids::{Offset, TableId};
use crate::mirrored::next_ms;
use crate::segment::columns::Body;
use crate::segment::rows::{BlockDirectory, RowsBlock, Run};
use crate::segment::transpose::Transposer;

const PIECE_BYTES: usize = 1 << 20;
const PIECE_ROWS: u32 = 16 << 10;
/// Room is reserved up to this, whatever a directory claims, and grows from there.
const MAX_RESERVED_BYTES: usize = 1 << 30;

/// The most that the records of a batch take uncompressed. A batch that takes more is refused, so
/// this can be told from an index.
pub fn max_records_bytes(event_bytes: u64, rows: u32) -> usize {
    3 * event_bytes as usize + 32 * rows as usize + (1 << 20)
}

fn failed(error: BatchError) -> ArrowError {
    ArrowError::ExternalError(Box::new(error))
}

/// Yields the rows of one run as blocks of columns, each with one run.
pub struct Pieces {
    table: TableId,
    /// What is left of the run, and its records.
    rest: Run,
    records: Bytes,
    base_timestamp_ms: i64,
    from: Offset,
}

impl RowsBlock {
    /// The rows of a run that is a whole batch, from the offset `from` on.
    pub fn decode_batch(&self, run: &Run, from: Offset) -> Result<Pieces, ArrowError> {
        let whole = self.batch_bytes(run);
        let batch = Batch::read(&mut &whole[..]).map_err(failed)?;
        let mut scratch = Vec::new();
        if batch.codec() != Codec::None && run.event_bytes as usize > PIECE_BYTES {
            // Growing would copy it. What is never written takes no memory.
            let most_bytes = max_records_bytes(run.event_bytes.into(), run.rows);
            scratch.reserve_exact(most_bytes.min(MAX_RESERVED_BYTES));
        }
        let records = batch.records(&mut scratch, i32::MAX as usize).map_err(failed)?.bytes();
        let records = match (batch.codec(), records.len()) {
            (Codec::None, _) => whole.slice_ref(records),
            (_, length) => Bytes::from(scratch).slice(..length),
        };
        let base_timestamp_ms = batch.base_timestamp_ms();
        Ok(Pieces { table: self.table(), rest: *run, records, base_timestamp_ms, from })
    }

    /// Some small whole batches of one table, which need not be of one block, as one block. It may
    /// have only the first of them, because an index does not tell how much their headers take.
    pub fn decode_some(runs: &[(&RowsBlock, &Run)]) -> Result<RowsBlock, ArrowError> {
        let size_bytes: usize =
            runs.iter().map(|(_, run)| run.event_bytes as usize + 40 * run.rows as usize).sum();
        let mut buffer = AlignedBuffer::with_capacity(MAX_RESERVED_BYTES.min(size_bytes + 256));
        let mut body = Body { buffer: &mut buffer, start: 0 };
        let (mut transposer, mut scratch) = (Transposer::default(), Vec::new());
        let (mut taken, mut records_bytes) = (Vec::new(), 0);
        for (block, run) in runs {
            let batch = Batch::read(&mut block.batch(run).unwrap_or_default()).map_err(failed)?;
            let records = batch.records(&mut scratch, i32::MAX as usize).map_err(failed)?;
            records_bytes += records.size_bytes();
            for record in records {
                transposer.push(&record.map_err(failed)?, &mut body);
            }
            taken.push(Run { batch: None, parts: None, ..**run });
            if records_bytes > 2 * PIECE_BYTES {
                break;
            }
        }
        let (table, runs, columns) = (runs[0].0.table(), taken, transposer.finish(&mut body));
        Ok(RowsBlock::new(Bytes::from_owner(buffer), BlockDirectory { table, runs, columns }))
    }
}

impl Pieces {
    /// The key and the value of the largest event that is left.
    pub fn largest_bytes(&self) -> usize {
        let length = |bytes: Option<&[u8]>| bytes.map_or(0, <[u8]>::len);
        let sizes = self.read().flatten().map(|record| length(record.key) + length(record.value));
        sizes.max().unwrap_or(0)
    }

    fn read(&self) -> Records<'_> {
        Records::new(&self.records, self.rest.rows as i32, self.base_timestamp_ms)
    }

    /// Moves past records until `is_enough` for their count and size. Returns their count, and them.
    fn pass(&mut self, is_enough: impl Fn(u32, usize) -> bool) -> Result<(u32, Bytes), BatchError> {
        let (mut records, mut rows, mut time_ms) = (self.read(), 0, self.rest.mirrored_ms);
        while !is_enough(rows, self.records.len() - records.size_bytes())
            && let Some(record) = records.next().transpose()?
        {
            rows += 1;
            time_ms = time_ms
                .map(|before_ms| next_ms(before_ms, record.timestamp_ms, self.rest.broker_ms));
        }
        let end = self.records.len() - records.size_bytes();
        self.rest.mirrored_ms = time_ms;
        (self.rest.first, self.rest.rows) = (self.rest.first + rows.into(), self.rest.rows - rows);
        // The last piece takes the records with it, so that they are freed once it has been made.
        let rest = self.records.slice(end..);
        Ok((rows, std::mem::replace(&mut self.records, rest).slice(..end)))
    }

    fn next_piece(&mut self) -> Result<Option<RowsBlock>, BatchError> {
        let unwanted = self.from - self.rest.first;
        self.pass(|rows, _| i64::from(rows) >= unwanted)?;
        let run = Run { batch: None, parts: None, ..self.rest };
        let (rows, records) =
            self.pass(|rows, bytes| rows == PIECE_ROWS || bytes >= PIECE_BYTES)?;
        if rows == 0 {
            return Ok(None);
        }
        let mut buffer = AlignedBuffer::with_capacity(records.len() + 24 * rows as usize + 256);
        let (mut body, mut transposer) =
            (Body { buffer: &mut buffer, start: 0 }, Transposer::default());
        for record in Records::new(&records, rows as i32, self.base_timestamp_ms) {
            transposer.push(&record?, &mut body);
        }
        let (runs, columns) = (vec![Run { rows, ..run }], transposer.finish(&mut body));
        let directory = BlockDirectory { table: self.table, runs, columns };
        Ok(Some(RowsBlock::new(Bytes::from_owner(buffer), directory)))
    }
}

impl Iterator for Pieces {
    type Item = Result<RowsBlock, ArrowError>;

    fn next(&mut self) -> Option<Self::Item> {
        let piece =
            self.next_piece().inspect_err(|_| (self.rest.rows, self.records) = (0, Bytes::new()));
        piece.map_err(failed).transpose()
    }
}
