use bytes::Bytes;
use kafka_protocol::records::RecordBatchDecoder;

use crate::batch::builder::{BatchBuilder, Event};
use crate::batch::codec::Codec;
use crate::batch::error::BatchError;
use crate::batch::header::{self, Batch, HEADER_BYTES, set, set_checksum};
use crate::batch::record::Record;
use crate::ids::Offset;

type Owned = (i64, Option<Vec<u8>>, Option<Vec<u8>>, Vec<(Vec<u8>, Option<Vec<u8>>)>);

fn random_events(random: &mut fastrand::Rng) -> Vec<Owned> {
    let bytes = |random: &mut fastrand::Rng| match random.u8(..4) {
        0 => None,
        1 => Some(Vec::new()),
        _ => Some((0..random.usize(..400)).map(|_| random.u8(..4)).collect()),
    };
    let event = |_| {
        let headers =
            (0..random.usize(..3)).map(|_| (vec![b'a' + random.u8(..2)], bytes(random))).collect();
        (random.i64(-1..1 << 50), bytes(random), bytes(random), headers)
    };
    (0..20).map(event).collect()
}

fn build(codec: Codec, events: &[Owned]) -> Vec<u8> {
    let mut builder = BatchBuilder::new(codec);
    for ((timestamp_ms, key, value, headers), offset) in events.iter().zip(0..) {
        let event = Event {
            offset: Offset(offset),
            timestamp_ms: *timestamp_ms,
            key: key.as_deref(),
            value: value.as_deref(),
        };
        builder.push(event, headers.iter().map(|(key, value)| (&key[..], value.as_deref())));
    }
    builder.finish()
}

fn read(bytes: &[u8], limit_bytes: usize) -> Result<Vec<Owned>, BatchError> {
    let own = |record: Record<'_>| {
        let headers =
            record.headers.map(|(key, value)| (key.to_vec(), value.map(<[u8]>::to_vec))).collect();
        (
            record.timestamp_ms,
            record.key.map(<[u8]>::to_vec),
            record.value.map(<[u8]>::to_vec),
            headers,
        )
    };
    Batch::produced(bytes)?
        .records(&mut Vec::new(), limit_bytes)?
        .map(|record| record.map(own))
        .collect()
}

#[test]
fn every_codec_keeps_nulls_empties_and_repeated_headers() {
    let mut random = fastrand::Rng::with_seed(1);
    for codec in Codec::ALL.into_iter().cycle().take(50) {
        let events = random_events(&mut random);
        assert_eq!(read(&build(codec, &events), 1 << 20), Ok(events));
    }
}

#[test]
fn another_decoder_reads_the_same_records() {
    let events = random_events(&mut fastrand::Rng::with_seed(2));
    let theirs =
        RecordBatchDecoder::decode(&mut Bytes::from(build(Codec::None, &events))).unwrap().records;
    let theirs = theirs
        .iter()
        .map(|record| (record.timestamp, record.key.as_deref(), record.value.as_deref()));
    assert!(theirs.eq(events.iter().map(|(timestamp_ms, key, value, _)| (
        *timestamp_ms,
        key.as_deref(),
        value.as_deref()
    ))));
}

#[test]
fn snappy_is_read_raw_and_written_with_big_endian_versions() {
    let events = random_events(&mut fastrand::Rng::with_seed(3));
    assert_eq!(
        build(Codec::Snappy, &events)[HEADER_BYTES..][..16],
        *b"\x82SNAPPY\0\0\0\0\x01\0\0\0\x01"
    );
    let plain = build(Codec::None, &events);
    let mut raw = [
        &plain[..HEADER_BYTES],
        &snap::raw::Encoder::new().compress_vec(&plain[HEADER_BYTES..]).unwrap(),
    ]
    .concat();
    let length = (raw.len() - header::LEADER_EPOCH) as i32;
    set(&mut raw, header::LENGTH, length.to_be_bytes());
    set(&mut raw, header::ATTRIBUTES, [0, Codec::Snappy as u8]);
    set_checksum(&mut raw);
    assert_eq!(read(&raw, 1 << 20), Ok(events));
}

#[test]
fn lz4_is_written_in_independent_blocks() {
    const INDEPENDENT: u8 = 0x20;
    assert_ne!(
        build(Codec::Lz4, &[(0, None, Some(vec![0; 200_000]), Vec::new())])[HEADER_BYTES + 4]
            & INDEPENDENT,
        0
    );
}

#[test]
fn no_codec_expands_past_the_limit() {
    for codec in &Codec::ALL[1..] {
        let bomb = build(*codec, &[(0, None, Some(vec![0; 1 << 20]), Vec::new())]);
        assert_eq!(read(&bomb, 1000), Err(BatchError::ExpandsTooFar { limit_bytes: 1000 }));
    }
}

#[test]
fn a_batch_that_no_producer_may_send_is_invalid() {
    let sound = build(Codec::None, &random_events(&mut fastrand::Rng::with_seed(4)));
    let changed = |at: usize, byte: u8| {
        let mut bytes = sound.clone();
        bytes[at] = byte;
        set_checksum(&mut bytes);
        bytes
    };
    let (control, base_offset) = (changed(header::ATTRIBUTES + 1, 1 << 5), changed(7, 1));
    let (no_records, wrong_delta) =
        (changed(header::RECORD_COUNT + 3, 0), changed(header::LAST_OFFSET_DELTA + 3, 30));
    for bytes in
        [sound.repeat(2), control, base_offset, no_records, wrong_delta, sound[..100].to_vec()]
    {
        assert!(matches!(read(&bytes, 1 << 20), Err(BatchError::Invalid(_))));
    }
}

#[test]
fn a_changed_byte_fails_the_checksum_and_never_panics_behind_it() {
    let mut random = fastrand::Rng::with_seed(5);
    for codec in Codec::ALL {
        let sound = build(codec, &random_events(&mut random));
        let refused = (0..300).filter(|_| {
            let mut bytes = sound.clone();
            bytes[random.usize(header::ATTRIBUTES..sound.len())] ^= random.u8(1..);
            assert!(matches!(read(&bytes, 1 << 20), Err(BatchError::Corrupt(_))));
            set_checksum(&mut bytes);
            read(&bytes, 1 << 20).is_err()
        });
        assert!(refused.count() > 0);
    }
}
