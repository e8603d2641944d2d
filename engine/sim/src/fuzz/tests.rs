//! The fuzz targets on seeded inputs.

use crate::tests::seeds;

fn try_random(target: fn(&[u8]), inputs: u64, length: usize) {
    for seed in seeds(inputs) {
        let mut input = vec![0; length];
        fastrand::Rng::with_seed(seed).fill(&mut input);
        let outcome = std::panic::catch_unwind(|| target(&input));
        assert!(outcome.is_ok(), "seed {seed}");
    }
}

#[test]
fn any_operations_match_the_model() {
    try_random(super::operations, 10, 100);
}

#[test]
fn no_damage_to_a_segment_panics_or_changes_a_row_unseen() {
    try_random(super::damage::segment, 150, 5);
    try_random(super::damage::segment, 50, 33);
}

#[test]
fn no_damage_to_a_sealed_file_panics_or_changes_a_row_unseen() {
    try_random(super::damage::sealed_file, 150, 5);
    try_random(super::damage::sealed_file, 50, 33);
}

#[test]
fn no_damage_to_files_of_format_1_panics_or_changes_a_row_unseen() {
    let format_1 = |input: &[u8]| [&[input[0] | 224], &input[1..]].concat();
    for seed in seeds(12) {
        let input = format_1(&std::array::from_fn::<_, 5, _>(|at| {
            fastrand::Rng::with_seed(5 * seed + at as u64).u8(..)
        }));
        super::damage::segment(&input);
        super::damage::sealed_file(&input);
    }
}

#[test]
fn any_value_expands_as_serde_json_reads_it() {
    try_random(super::expansion::expansion, 300, 3);
}

#[test]
fn a_negative_position_in_parquets_footer_is_an_error() {
    super::damage::sealed_file(&[35, 1, 198, 199]);
}

#[test]
fn a_manifest_with_an_impossible_length_or_commit_is_damage() {
    super::damage::segment(&[207, 207, 50, 255, 253, 255, 35, 255, 6]);
    // Every bit is set in one field of one slot, and the checksum is forged.
    for file in [1, 3] {
        for field in [16, 24, 48, 56] {
            super::damage::segment(&[file, field, 0, 255, 7]);
        }
    }
}

#[test]
fn a_shard_that_was_idle_for_weeks_matches_the_model() {
    super::operations(&[&[242, 246, 191, 242][..], &[11; 30], &[246, 191]].concat());
}

#[test]
fn any_bytes_decode_as_the_crates_of_avro_and_protobuf_read_them() {
    // Small numbers are lengths and branches that fit, and the others are tags of the message's fields.
    const LIKELY: &[u8] = &[
        0, 0, 0, 1, 2, 2, 2, 3, 4, 6, 8, 16, 26, 34, 40, 42, 50, 56, 66, 74, 80, 88, 98, 109, 122,
        255,
    ];
    for seed in seeds(3000) {
        let mut random = fastrand::Rng::with_seed(seed);
        let choices = &LIKELY[..random.usize(6..=LIKELY.len())];
        let input =
            Vec::from_iter((0..random.usize(..14)).map(|_| *random.choice(choices).unwrap()));
        for target in [super::decoders::avro, super::decoders::protobuf] {
            assert!(std::panic::catch_unwind(|| target(&input)).is_ok(), "seed {seed}: {input:?}");
        }
    }
}
