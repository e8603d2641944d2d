//! CRC-32C, which Kafka and all of Stoa's files use.
//!
//! An event is checksummed three times on its way to the disk. `crc-fast` does that several times as
//! fast as `crc32c` where the processor has wide carry-less multiplication, but takes longer to start.

use crc_fast::{CrcAlgorithm, Digest};

const LONG_BYTES: usize = 1 << 10;

pub(crate) fn of(bytes: &[u8]) -> u32 {
    extend(0, bytes)
}

/// The checksum of some earlier bytes, which is `before`, and then these.
pub(crate) fn extend(before: u32, bytes: &[u8]) -> u32 {
    if bytes.len() < LONG_BYTES {
        return crc32c::crc32c_append(before, bytes);
    }
    let mut digest = Digest::new_with_init_state(CrcAlgorithm::Crc32Iscsi, (!before).into());
    digest.update(bytes);
    digest.finalize() as u32
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_is_the_same_checksum_for_any_length_alignment_and_start() {
        let (mut bytes, mut random) = (vec![0; 70_000], fastrand::Rng::with_seed(1));
        random.fill(&mut bytes);
        for _ in 0..500 {
            let (before, some) =
                (random.u32(..), &bytes[random.usize(..100)..random.usize(100..70_000)]);
            assert_eq!(extend(before, some), crc32c::crc32c_append(before, some));
        }
    }
}
