//! Turns Kafka records into a topic's Arrow columns.
//!
//! Values, which are most of the bytes, go straight to the start of the block's body, in the
//! buffer that the disk reads. The other columns gather here and follow when the block ends.
//!
//! ```text
//! a run's columns   flags u8 | times i64.. | ends(values) | strings(keys)? | headers?
//! headers           where each row's end, i32.. | strings(names) | strings(values)
//! strings           ends | bytes
//! ends              where each ends, i32.. | whether it is present, u8..
//! ```

use arrow::buffer::BooleanBuffer;
use arrow::datatypes::ToByteSlice;

use crate::batch::NO_TIMESTAMP;
use crate::batch::record::Record;
use crate::schema::field;
use crate::segment::columns::{Body, Node, Span, StoredColumn};

const HAS_KEYS: u8 = 1;
const HAS_HEADERS: u8 = 2;

/// A byte-string column whose bytes are elsewhere.
#[derive(Debug)]
struct Ends {
    /// Arrow's offsets: a zero, then where each row ends.
    offsets: Vec<i32>,
    present: Vec<bool>,
}

impl Default for Ends {
    fn default() -> Ends {
        Ends { offsets: vec![0], present: Vec::new() }
    }
}

impl Ends {
    #[inline(always)]
    fn push(&mut self, end: usize, present: bool) {
        self.offsets.push(end as i32);
        self.present.push(present);
    }

    fn clear(&mut self) {
        self.offsets.truncate(1);
        self.present.clear();
    }

    fn end(&self) -> i32 {
        self.offsets[self.present.len()]
    }

    fn write(&self, output: &mut Vec<u8>) {
        output.extend_from_slice(self.offsets[1..].to_byte_slice());
        output.extend(self.present.iter().map(|present| u8::from(*present)));
    }

    /// Adds the rows that [`Ends::write`] wrote, and returns the size of their bytes.
    fn read(&mut self, input: &mut &[u8], rows: usize) -> Option<usize> {
        let before = self.end();
        self.offsets
            .extend(numbers(input, rows)?.map(|end| before.wrapping_add(i32::from_le_bytes(end))));
        self.present.extend(input.split_off(..rows)?.iter().map(|present| *present != 0));
        usize::try_from(self.end().checked_sub(before)?).ok()
    }

    fn node(&self, data: Span, body: &mut Body<'_>) -> Node {
        let validity = validity(
            self.present.len(),
            self.present.contains(&false),
            |row| self.present[row],
            body,
        );
        let offsets = body.put(self.offsets.to_byte_slice());
        Node { rows: self.present.len() as u32, validity, buffers: [offsets, data] }
    }
}

/// Takes `count` numbers off the start of `input`.
fn numbers<'a, const N: usize>(
    input: &mut &'a [u8],
    count: usize,
) -> Option<impl Iterator<Item = [u8; N]> + use<'a, N>> {
    Some(input.split_off(..count.checked_mul(N)?)?.as_chunks().0.iter().copied())
}

fn validity(
    rows: usize,
    any_null: bool,
    present: impl Fn(usize) -> bool,
    body: &mut Body<'_>,
) -> Span {
    if any_null {
        body.put(BooleanBuffer::collect_bool(rows, present).values())
    } else {
        Span::default()
    }
}

#[derive(Debug, Default)]
struct Strings {
    ends: Ends,
    bytes: Vec<u8>,
}

impl Strings {
    #[inline(always)]
    fn push(&mut self, value: Option<&[u8]>) {
        if let Some(value) = value {
            self.bytes.extend_from_slice(value);
        }
        self.ends.push(self.bytes.len(), value.is_some());
    }

    fn clear(&mut self) {
        self.ends.clear();
        self.bytes.clear();
    }

    fn write(&self, output: &mut Vec<u8>) {
        self.ends.write(output);
        output.extend_from_slice(&self.bytes);
    }

    fn read(&mut self, input: &mut &[u8], rows: usize) -> Option<()> {
        let size_bytes = self.ends.read(input, rows)?;
        self.bytes.extend_from_slice(input.split_off(..size_bytes)?);
        Some(())
    }

    fn node(&self, body: &mut Body<'_>) -> Node {
        self.ends.node(body.put(&self.bytes), body)
    }
}

#[derive(Debug, Default)]
pub(super) struct Transposer {
    values: Ends,
    keys: Strings,
    timestamps_ms: Vec<i64>,
    /// Where each row's headers end.
    header_ends: Vec<i32>,
    header_keys: Strings,
    header_values: Strings,
}

impl Transposer {
    pub(super) fn rows(&self) -> usize {
        self.timestamps_ms.len()
    }

    fn size_bytes(&self) -> usize {
        let strings = [&self.keys, &self.header_keys, &self.header_values];
        20 * self.rows()
            + 8 * self.header_count()
            + strings.map(|column| column.bytes.len()).iter().sum::<usize>()
    }

    fn header_count(&self) -> usize {
        self.header_keys.ends.present.len()
    }

    #[inline(always)]
    pub(super) fn push(&mut self, record: &Record<'_>, body: &mut Body<'_>) {
        body.buffer.extend(record.value.unwrap_or_default());
        self.values.push(body.length(), record.value.is_some());
        self.keys.push(record.key);
        self.timestamps_ms.push(record.timestamp_ms);
        if !record.headers.is_empty() {
            for (key, value) in record.headers {
                self.header_keys.push(Some(key));
                self.header_values.push(value);
            }
        }
        self.header_ends.push(self.header_count() as i32);
    }

    pub(super) fn clear(&mut self) {
        // One huge batch must not keep its memory for good.
        if self.size_bytes() > 4 << 20 {
            *self = Transposer::default();
        }
        [&mut self.keys, &mut self.header_keys, &mut self.header_values]
            .into_iter()
            .for_each(Strings::clear);
        self.values.clear();
        self.timestamps_ms.clear();
        self.header_ends.clear();
    }

    /// Writes the rows as the columns of one run, but for the bytes of the values, and is empty again.
    pub(super) fn finish_run(&mut self, output: &mut Vec<u8>) {
        let (has_keys, has_headers) =
            (self.keys.ends.present.contains(&true), self.header_count() > 0);
        output.push((u8::from(has_keys) * HAS_KEYS) | (u8::from(has_headers) * HAS_HEADERS));
        output.extend_from_slice(self.timestamps_ms.to_byte_slice());
        self.values.write(output);
        if has_keys {
            self.keys.write(output);
        }
        if has_headers {
            output.extend_from_slice(self.header_ends.to_byte_slice());
            self.header_keys.write(output);
            self.header_values.write(output);
        }
        self.clear();
    }

    /// Adds what [`Transposer::finish_run`] wrote of a run whose values take `value_bytes`. `None`
    /// if the sizes do not fit. Arrow checks the rest when the columns are decoded.
    pub(super) fn add_run(
        &mut self,
        mut input: &[u8],
        rows: usize,
        value_bytes: usize,
    ) -> Option<()> {
        let (input, before) = (&mut input, self.header_count() as i32);
        let flags = *input.split_off_first()?;
        self.timestamps_ms.extend(numbers(input, rows)?.map(i64::from_le_bytes));
        self.values.read(input, rows).filter(|read_bytes| *read_bytes == value_bytes)?;
        match flags & HAS_KEYS {
            0 => (0..rows).for_each(|_| self.keys.push(None)),
            _ => self.keys.read(input, rows)?,
        }
        if flags & HAS_HEADERS == 0 {
            self.header_ends.resize(self.rows(), before);
        } else {
            self.header_ends.extend(
                numbers(input, rows)?.map(|end| before.wrapping_add(i32::from_le_bytes(end))),
            );
            let headers = usize::try_from(self.header_ends.last()?.checked_sub(before)?).ok()?;
            self.header_keys.read(input, headers)?;
            self.header_values.read(input, headers)?;
        }
        input.is_empty().then_some(())
    }

    /// Writes the columns but for the bytes of the values, and is empty again.
    pub(super) fn finish(&mut self, body: &mut Body<'_>) -> Vec<StoredColumn> {
        let rows = self.rows();
        let value_bytes = Span { start: 0, length: self.values.end() as u32 };
        let mut columns = vec![StoredColumn {
            field: field::VALUE,
            nodes: vec![self.values.node(value_bytes, body)],
        }];
        if self.keys.ends.present.contains(&true) {
            columns.push(StoredColumn { field: field::KEY, nodes: vec![self.keys.node(body)] });
        }

        let times = &self.timestamps_ms;
        let validity =
            validity(rows, times.contains(&NO_TIMESTAMP), |row| times[row] != NO_TIMESTAMP, body);
        let buffers = [body.put(times.to_byte_slice()), Span::default()];
        let nodes = vec![Node { rows: rows as u32, validity, buffers }];
        columns.push(StoredColumn { field: field::PRODUCER_TIME, nodes });

        if self.header_count() > 0 {
            self.header_ends.insert(0, 0);
            let buffers = [body.put(self.header_ends.to_byte_slice()), Span::default()];
            let list = Node { rows: rows as u32, buffers, ..Node::default() };
            let entries = Node { rows: self.header_count() as u32, ..Node::default() };
            let nodes =
                vec![list, entries, self.header_keys.node(body), self.header_values.node(body)];
            columns.push(StoredColumn { field: field::HEADERS, nodes });
        }

        self.clear();
        columns
    }
}
