//! A consumer of one partition among many, in segments that are not sealed yet.

use stoa_format::Codec;
use stoa_storage::JobTarget;

use crate::bench::{Bench, batch};
use crate::disk::SimulatedDisk;

const PARTITIONS: i32 = 200;
const COMMITS: usize = 8;

fn written(codec: Codec, value_bytes: usize) -> Bench {
    let (mut bench, mut random) =
        (Bench::on(SimulatedDisk::new(0), 64 << 20), fastrand::Rng::with_seed(1));
    bench.create("t", PARTITIONS, &[]);
    for _ in 0..COMMITS {
        for partition in 0..PARTITIONS {
            let noise: String =
                std::iter::repeat_with(|| random.alphanumeric()).take(value_bytes).collect();
            let value = format!("<{partition}>{noise}");
            bench.append("t", partition, &batch(codec, None, &[("k", Some(&value))])).unwrap();
        }
        bench.settle();
    }
    bench.shard().close_active_segment();
    bench.settle();
    // So the index, too, comes from the disk.
    bench.restart().unwrap();
    bench
}

#[test]
fn it_reads_little_more_than_its_own_bytes() {
    for codec in [Codec::None, Codec::Lz4] {
        for (value_bytes, most_times) in [(1000, 16), (16_000, 2)] {
            let bench = written(codec, value_bytes);
            let traffic = bench.disk.traffic_of(|| {
                let rows = bench.consume_by("t", 77, 1 << 20).unwrap();
                assert!(
                    rows.len() == COMMITS
                        && rows
                            .iter()
                            .all(|(.., value)| value.as_ref().unwrap().starts_with("<77>"))
                );
            });
            assert!(
                traffic.read_bytes <= (most_times * value_bytes * COMMITS) as u64,
                "{codec:?}, {value_bytes}: {traffic:?}"
            );
        }
    }
}

#[test]
fn it_notices_damage_to_its_own_rows_and_is_not_stopped_by_that_to_others() {
    let bench = written(Codec::None, 1000);
    bench.disk.tamper(&bench.files(".segment")[0], |bytes| {
        let at = bytes.windows(4).position(|window| window == b"<77>").unwrap();
        bytes[at + 100] ^= 1;
    });
    let error = bench.consume_by("t", 77, 1 << 20).unwrap_err();
    assert!(error.is_loss(), "{error}");
    assert_eq!(bench.consume_by("t", 78, 1 << 20).unwrap().len(), COMMITS);
}
