//! Reading any bytes as a record batch never panics, and what was read survives being written again.

#![no_main]

use stoa_engine::batch::{Batch, BatchBuilder, Event, HEADER_BYTES, Record};
use stoa_engine::ids::Offset;

const LIMIT_BYTES: usize = 1 << 20;

fn same(one: &Record<'_>, other: &Record<'_>) -> bool {
    (one.timestamp_ms, one.key, one.value) == (other.timestamp_ms, other.key, other.value)
        && one.headers.eq(other.headers)
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let _ = Batch::produced(input);

    // A true length, magic and checksum let the fuzzer reach the codecs and the records.
    let mut bytes = input.to_vec();
    bytes.resize(bytes.len().max(HEADER_BYTES), 0);
    let (length, checksum) = (bytes.len() as u32 - 12, crc32c::crc32c(&bytes[21..]));
    bytes[8..12].copy_from_slice(&length.to_be_bytes());
    bytes[16] = 2;
    bytes[17..21].copy_from_slice(&checksum.to_be_bytes());
    let (mut scratch, mut second_scratch) = (Vec::new(), Vec::new());
    let Ok(batch) = Batch::read(&mut &bytes[..]) else { return };
    let Ok(records) = batch.records(&mut scratch, LIMIT_BYTES) else { return };
    let records: Vec<_> = records.map_while(Result::ok).collect();
    if records.is_empty() {
        return;
    }

    let mut builder = BatchBuilder::new(batch.codec());
    for (&Record { timestamp_ms, key, value, headers, .. }, offset) in records.iter().zip(0..) {
        builder.push(Event { offset: Offset(offset), timestamp_ms, key, value }, headers);
    }
    let rebuilt = builder.finish();
    let again = Batch::produced(&rebuilt).unwrap().records(&mut second_scratch, usize::MAX);
    let again: Vec<_> = again.unwrap().map(Result::unwrap).collect();
    assert_eq!(again.len(), records.len());
    assert!(records.iter().zip(&again).all(|(one, other)| same(one, other)));
});
