//! Reads the records of a batch in place.

use crate::batch::error::BatchError;
use crate::batch::varint;

const MALFORMED: BatchError = BatchError::Invalid("a record's fields do not fill its length");

#[derive(Clone, Copy, Debug)]
pub struct Record<'a> {
    pub offset_delta: i64,
    pub timestamp_ms: i64,
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    pub headers: Headers<'a>,
}

/// A record's headers, already checked, in order.
#[derive(Clone, Copy, Debug)]
pub struct Headers<'a>(&'a [u8]);

impl Headers<'_> {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl<'a> Iterator for Headers<'a> {
    type Item = (&'a [u8], Option<&'a [u8]>);

    fn next(&mut self) -> Option<Self::Item> {
        Some((varint::read_bytes(&mut self.0)??, varint::read_bytes(&mut self.0)?))
    }
}

/// Yields as many records as the batch declares, and an error if its bytes say otherwise.
#[derive(Clone, Debug)]
pub struct Records<'a> {
    bytes: &'a [u8],
    remaining: i32,
    base_timestamp_ms: i64,
}

impl<'a> Records<'a> {
    pub(crate) fn new(bytes: &'a [u8], count: i32, base_timestamp_ms: i64) -> Records<'a> {
        Records { bytes, remaining: count.max(0), base_timestamp_ms }
    }

    /// The size of the records not yet read, uncompressed.
    pub fn size_bytes(&self) -> usize {
        self.bytes.len()
    }

    /// The records not yet read, uncompressed.
    pub fn bytes(&self) -> &'a [u8] {
        self.bytes
    }

    /// The next record, and how many headers it says that it has.
    #[inline(always)]
    fn fields(&mut self) -> Option<(Record<'a>, i64)> {
        let mut record = varint::read_bytes(&mut self.bytes)??;
        let _attributes = record.split_off_first()?;
        let timestamp_ms = self.base_timestamp_ms.wrapping_add(varint::read(&mut record)?);
        let offset_delta = varint::read(&mut record)?;
        let key = varint::read_bytes(&mut record)?;
        let value = varint::read_bytes(&mut record)?;
        let header_count = varint::read(&mut record)?;
        Some((
            Record { offset_delta, timestamp_ms, key, value, headers: Headers(record) },
            header_count,
        ))
    }

    #[inline(always)]
    fn read(&mut self) -> Result<Record<'a>, BatchError> {
        let (record, header_count) = self.fields().ok_or(MALFORMED)?;
        if header_count != 0 || !record.headers.is_empty() {
            check_headers(record.headers, header_count)?;
        }
        Ok(record)
    }
}

fn check_headers(mut headers: Headers<'_>, count: i64) -> Result<(), BatchError> {
    for _ in 0..count {
        let (key, _) = headers.next().ok_or(MALFORMED)?;
        if !key.is_ascii() && std::str::from_utf8(key).is_err() {
            return Err(BatchError::Invalid("a header's key is not UTF-8"));
        }
    }
    if count < 0 || !headers.is_empty() { Err(MALFORMED) } else { Ok(()) }
}

impl<'a> Iterator for Records<'a> {
    type Item = Result<Record<'a>, BatchError>;

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        let result = match (self.remaining, self.bytes) {
            (0, []) => return None,
            (0, _) | (_, []) => Err(BatchError::Invalid("its record count is wrong")),
            _ => self.read(),
        };
        match result {
            Ok(_) => self.remaining -= 1,
            Err(_) => (self.remaining, self.bytes) = (0, &[]),
        }
        Some(result)
    }
}
