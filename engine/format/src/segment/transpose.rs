//! Turns Kafka records into a topic's Arrow columns.
//!
//! Values, which are most of the bytes, go straight to the start of the block's body, in the
//! buffer that the disk reads. The other columns gather here and follow when the block ends.

use arrow::buffer::BooleanBuffer;
use arrow::datatypes::ToByteSlice;

use crate::batch::NO_TIMESTAMP;
use crate::batch::record::Record;
use crate::schema::field;
use crate::segment::columns::{Body, Node, Span, StoredColumn};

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

    /// Keeps `rows` rows, and returns where they end.
    fn truncate(&mut self, rows: usize) -> usize {
        self.offsets.truncate(rows + 1);
        self.present.truncate(rows);
        self.offsets[rows] as usize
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

    fn truncate(&mut self, rows: usize) {
        self.bytes.truncate(self.ends.truncate(rows));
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

    /// Roughly what [`Transposer::finish`] will add to the body.
    pub(super) fn pending_bytes(&self) -> usize {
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

    /// Forgets every row after the first `rows`, and returns where their values end in the body.
    pub(super) fn truncate(&mut self, rows: usize) -> usize {
        self.keys.truncate(rows);
        self.timestamps_ms.truncate(rows);
        self.header_ends.truncate(rows);
        let headers = self.header_ends.last().map_or(0, |end| *end as usize);
        self.header_keys.truncate(headers);
        self.header_values.truncate(headers);
        self.values.truncate(rows)
    }

    /// Writes the columns after the values, and is empty again.
    pub(super) fn finish(&mut self, body: &mut Body<'_>) -> Vec<StoredColumn> {
        let rows = self.rows();
        let value_bytes = Span { start: 0, length: body.length() as u32 };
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

        // One huge batch must not keep its memory for good.
        if self.pending_bytes() > 4 << 20 {
            *self = Transposer::default();
        }
        self.truncate(0);
        columns
    }
}
