//! The zigzag variable-length integers of Kafka's records.

const MAX_BYTES: usize = 10;

#[inline(always)]
pub(super) fn read(input: &mut &[u8]) -> Option<i64> {
    let (raw, rest) = match *input {
        [low, rest @ ..] if *low < 0x80 => (u64::from(*low), rest),
        [low, high, rest @ ..] if *high < 0x80 => {
            (u64::from(low & 0x7f) | u64::from(*high) << 7, rest)
        }
        longer => read_long(longer)?,
    };
    *input = rest;
    Some((raw >> 1) as i64 ^ -((raw & 1) as i64))
}

fn read_long(input: &[u8]) -> Option<(u64, &[u8])> {
    let mut raw = 0;
    for (index, byte) in input.iter().take(MAX_BYTES).enumerate() {
        raw |= u64::from(byte & 0x7f) << (7 * index);
        if *byte < 0x80 {
            return Some((raw, &input[index + 1..]));
        }
    }
    None
}

/// Reads a length and that many bytes. The inner `None` is a null.
#[inline(always)]
pub(super) fn read_bytes<'a>(input: &mut &'a [u8]) -> Option<Option<&'a [u8]>> {
    match read(input)? {
        -1 => Some(None),
        length => input.split_off(..usize::try_from(length).ok()?).map(Some),
    }
}

fn zigzag(value: i64) -> u64 {
    (value << 1 ^ value >> 63) as u64
}

#[inline]
pub(crate) fn write(output: &mut Vec<u8>, value: i64) {
    let mut raw = zigzag(value);
    while raw >= 0x80 {
        output.push(raw as u8 | 0x80);
        raw >>= 7;
    }
    output.push(raw as u8);
}

#[inline]
pub(super) fn write_bytes(output: &mut Vec<u8>, bytes: Option<&[u8]>) {
    write(output, bytes.map_or(-1, |bytes| bytes.len() as i64));
    output.extend_from_slice(bytes.unwrap_or_default());
}

#[inline]
pub(super) fn size(value: i64) -> usize {
    (zigzag(value) | 1).ilog2() as usize / 7 + 1
}

#[inline]
pub(super) fn size_of_bytes(bytes: Option<&[u8]>) -> usize {
    bytes.map_or(1, |bytes| size(bytes.len() as i64) + bytes.len())
}
