//! An event on its way into a table, whether it has just arrived or is stored.

use stoa_format::{Events, Headers, NO_TIMESTAMP, Offset, PartitionId, Record};

/// The event that a row comes from.
#[derive(Clone, Copy, Debug)]
pub struct Origin {
    pub partition: PartitionId,
    pub offset: Offset,
    pub broker_ms: i64,
}

#[derive(Clone, Copy)]
enum EventHeaders<'a> {
    None,
    InBatch(Headers<'a>),
    InRow(&'a Events<'a>, usize),
    Listed(&'a [(&'a [u8], Option<&'a [u8]>)]),
}

#[derive(Clone, Copy)]
pub struct Incoming<'a> {
    pub origin: Origin,
    pub key: Option<&'a [u8]>,
    /// Empty for a tombstone.
    pub value: &'a [u8],
    pub is_tombstone: bool,
    /// [`NO_TIMESTAMP`] if the producer set none.
    pub producer_ms: i64,
    headers: EventHeaders<'a>,
}

impl<'a> Incoming<'a> {
    /// With nothing but a value.
    pub fn new(value: &'a [u8]) -> Incoming<'a> {
        let origin = Origin { partition: PartitionId(0), offset: Offset(0), broker_ms: 0 };
        Incoming {
            origin,
            key: None,
            value,
            is_tombstone: false,
            producer_ms: NO_TIMESTAMP,
            headers: EventHeaders::None,
        }
    }

    pub(crate) fn with_headers(self, headers: &'a [(&'a [u8], Option<&'a [u8]>)]) -> Incoming<'a> {
        Incoming { headers: EventHeaders::Listed(headers), ..self }
    }

    /// `batch` is where the first event of its batch is.
    #[inline(always)]
    pub fn of_record(batch: Origin, record: &Record<'a>) -> Incoming<'a> {
        Incoming {
            origin: Origin { offset: batch.offset + record.offset_delta, ..batch },
            key: record.key,
            value: record.value.unwrap_or_default(),
            is_tombstone: record.value.is_none(),
            producer_ms: record.timestamp_ms,
            headers: if record.headers.is_empty() {
                EventHeaders::None
            } else {
                EventHeaders::InBatch(record.headers)
            },
        }
    }

    #[inline]
    pub fn stored(events: &'a Events<'a>, row: usize) -> Incoming<'a> {
        Incoming {
            origin: Origin {
                partition: events.partition(row),
                offset: events.offset(row),
                broker_ms: events.broker_ms(row),
            },
            key: events.key(row),
            value: events.value(row).unwrap_or_default(),
            is_tombstone: events.value(row).is_none(),
            producer_ms: events.producer_ms(row),
            headers: EventHeaders::InRow(events, row),
        }
    }

    /// The value of the last header of that name, if there is one.
    #[inline(always)]
    pub(crate) fn header(&self, name: &str) -> Option<Option<&'a [u8]>> {
        let own =
            |(key, value): (&[u8], Option<&'a [u8]>)| (key == name.as_bytes()).then_some(value);
        match self.headers {
            EventHeaders::None => None,
            EventHeaders::InBatch(headers) => headers.filter_map(own).last(),
            EventHeaders::InRow(events, row) => events.headers(row).filter_map(own).last(),
            EventHeaders::Listed(headers) => headers.iter().copied().rev().find_map(own),
        }
    }
}
